"""What experiments return. Every figure is in the user's sign: a cost where the spec has costs."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mdpspec.agents.failures import Failure, label_of
from mdpspec.core.domains import show
from mdpspec.core.model import Model
from mdpspec.render import PICTURE_ENDINGS, is_picture
from mdpspec.support.arrays import Array, Ints, Reals
from mdpspec.support.diagnostics import error
from mdpspec.support.storage import ending_of, replacing

CURVE_ENDINGS = (".csv", ".npz", *PICTURE_ENDINGS)
OutputPath = str | os.PathLike[str]


class Curve(NamedTuple):
    """A figure's mean over the runs, and the standard error of that mean (NaN for a single run)."""

    x: Ints  # The episodes or steps done, as the result's `axis` says.
    mean: Reals
    error: Reals


@dataclass(eq=False, repr=False, kw_only=True)
class Result:
    """All runs of one agent at one point of a sweep. A figure that is not known is None.

    `curves` holds a `Curve` under each of these names that applies:

    - `return` (axis "episode") or `reward` (axis "step"): the mean since the point before;
    - `mean_return` or `mean_reward`: the mean since the start;
    - `steps`: per episode, since the point before;
    - `regret`: the total since the start;
    - `optimal_share`: of the actions since the point before;
    - `tracked_NAME`: per episode or per step, since the point before;
    - `policy_value` and `policy_return`: of a learner's greedy policy, at the checkpoints only.
    """

    agent: str
    settings: dict[str, Any]  # The agent's options, and swept parameters.
    swept: dict[str, Any]  # Those that a sweep set.
    seed: int
    runs: int
    steps: int  # These three count all runs together.
    episodes: int
    truncated: int
    time_limit: int | None
    mean_return: float | None  # Undiscounted, per finished episode.
    standard_error: float | None
    mean_steps: float | None
    mean_reward: float  # Per step.
    reward_error: float | None
    regret: float | None  # Per run.
    optimal_share: float | None
    policy_value: float | None  # Exact; of a learner's last greedy policy, or of a fixed policy.
    policy_return: float | None  # Its exact mean return within the time limit.
    optimal_value: float | None
    tracked: dict[str, float | None]  # Per episode.
    notes: list[str]
    axis: str
    curves: dict[str, Curve]
    returns: Reals | None  # Of every finished episode, run after run; None if they are too many.
    given_model: Model  # As passed in: before the sweep, and the draw of `param ~`.
    # The rest is of the first run.
    model: Model
    policy: Any = None  # What was learnt or followed, in a form that `evaluate` takes.
    q: Reals | None = None  # [steps x] states x actions, for agents with values.

    def __repr__(self) -> str:
        figures = {"mean return": self.mean_return, "policy value": self.policy_value}
        shown = ", ".join(f"{k} {value:.6g}" for k, value in figures.items() if value is not None)
        return f"<Result of {self.label}: {shown or f'{self.steps:,} steps'}>"

    @property
    def label(self) -> str:
        """The agent and its place in the sweep: "sarsa alpha=0.5"."""
        return label_of(self.agent, self.swept)

    def summary(self) -> dict[str, Any]:
        """The figures without the curves and the policy."""
        left_out = ("swept", "seed", "axis", "curves", "given_model", "model", "policy", "q")
        return {name: value for name, value in vars(self).items() if name not in left_out}

    def save(self, path: OutputPath) -> None:
        """Write the curves; see `Experiment.save`."""
        Experiment([self], self.seed).save(path)

    def plot(self, curve: str | None = None, ax: Any = None) -> Any:
        """Draw the curves; see `Experiment.plot`."""
        return Experiment([self], self.seed).plot(curve, ax)

    def _repr_html_(self) -> str:
        return Experiment([self], self.seed)._repr_html_()

    def save_policy(self, path: OutputPath) -> None:
        """Write the first run's greedy policy as CSV, for `evaluate` and `solve --policy`."""
        from mdpspec.solvers.policy_files import write_policy

        ending_of(path, [".csv"])
        if not isinstance(self.policy, np.ndarray) or self.policy.dtype.kind not in "iu":
            raise error(f"`{self.agent}` has learnt no table of actions to save")
        write_policy(path, self.model, self.policy, q=self.q)


class Experiment(list[Result]):
    """A result for each agent and sweep point, but for the points in `failures`.

    If `interrupted`, the results hold the finished runs.
    """

    def __init__(
        self,
        results: Iterable[Result],
        seed: int,
        interrupted: bool = False,
        failures: Iterable[Failure] = (),
    ) -> None:
        super().__init__(results)
        self.seed, self.interrupted, self.failures = seed, interrupted, list(failures)

    def plot(self, curve: str | None = None, ax: Any = None) -> Any:
        """Draw one of the curves, "sweep", or else the usual few; return the Matplotlib axes."""
        from mdpspec.render.curves import draw_results
        from mdpspec.render.figures import Canvas

        return draw_results(Canvas(ax, shown=True), self, curve).result

    def _repr_html_(self) -> str:
        from mdpspec.render.display import results_html

        return results_html(self)

    def columns(self) -> dict[str, Array]:
        """All curves as one table, with a row for each result and point. A gap is NaN."""
        parts = [_columns(result) for result in self]
        names = dict.fromkeys(name for part in parts for name in part)
        labels = dict.fromkeys(["agent", *(_heading(k) for result in self for k in result.swept)])
        return {
            name: _joined([part.get(name, [None] * len(part["agent"])) for part in parts])
            for name in labels | names
        }

    def save(self, path: OutputPath) -> None:
        """Write `columns` as .csv or as NumPy's .npz; or `plot` as .png, .svg or .pdf."""
        if is_picture(path):
            from mdpspec.render.curves import save_results

            save_results(self, path)
        elif ending_of(path, CURVE_ENDINGS) == ".csv":
            from mdpspec.data.spreadsheet import write_csv

            columns = self.columns()
            write_csv(path, list(columns), list(columns.values()))
        else:
            with replacing(path) as scratch, scratch.open("wb") as file:
                np.savez(file, **self.columns())  # type: ignore[arg-type]


def _columns(result: Result) -> dict[str, Any]:
    x = next(iter(result.curves.values())).x
    columns: dict[str, Any] = {"agent": [result.agent] * len(x)}
    columns |= {_heading(name): [value] * len(x) for name, value in result.swept.items()}
    columns[result.axis] = x.tolist()
    for name, curve in result.curves.items():
        for heading, values in ((name, curve.mean), (f"{name}_error", curve.error)):
            columns[heading] = np.full(len(x), np.nan)
            columns[heading][np.searchsorted(x, curve.x)] = values + 0.0
    return columns


def _heading(setting: str) -> str:
    """A parameter may have the name of another column, or of an argument of `np.savez`."""
    taken = ("agent", "episode", "step", "steps", "return", "regret", "file", "allow_pickle")
    clashes = setting in taken or setting.endswith(("_error", "_return", "_reward", "_share"))
    return f"({setting})" if clashes or setting.startswith(("tracked_", "policy_")) else setting


def _joined(parts: list[Any]) -> Array:
    """Numbers if all are; else text."""
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    values = [value for part in parts for value in part]
    if all(value is None or isinstance(value, int | float | np.number) for value in values):
        return np.array([np.nan if value is None else value for value in values])
    return np.array(["" if value is None else show(value) for value in values])
