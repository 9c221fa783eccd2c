"""`run`, `compare` and the results that they return, which can be drawn and saved."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpspec.core.domains import show
from mdpspec.core.model import Model
from mdpspec.experiment import jobs, results
from mdpspec.experiment.results import Failure, joined
from mdpspec.experiment.timeline import POINTS, RunOptions, chosen_seed
from mdpspec.render import PICTURE_ENDINGS, is_picture
from mdpspec.support.arrays import Array
from mdpspec.support.diagnostics import counted, error
from mdpspec.support.storage import ending_of, replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CURVE_ENDINGS = (".csv", ".npz", *PICTURE_ENDINGS)
OutputPath = str | os.PathLike[str]


class FailureWarning(RuntimeWarning):
    """Some points of a sweep failed, and the experiment has no results for them."""


class Result(results.Result):
    __doc__ = results.Result.__doc__

    def save(self, path: OutputPath) -> None:
        """Write the curves; see `Experiment.save`."""
        Experiment([self], self.seed).save(path)

    def plot(self, curve: str | None = None, ax: "Axes | None" = None) -> Any:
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
        found: Iterable[Result],
        seed: int,
        interrupted: bool = False,
        failures: Iterable[Failure] = (),
    ) -> None:
        super().__init__(found)
        self.seed, self.interrupted, self.failures = seed, interrupted, list(failures)

    def plot(self, curve: str | None = None, ax: "Axes | None" = None) -> Any:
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


def run(model: Model, agent: Any = "random", **arguments: Any) -> Result:
    """Run one agent. The arguments are those of `compare`, but for `sweep`."""
    if arguments.get("sweep") or (isinstance(agent, list | tuple) and _are_agents(model, agent)):
        raise TypeError("`run` takes one agent and no sweep; `mdpspec.compare` takes several")
    return compare(model, [agent], **arguments)[0]


def compare(
    model: Model,
    agents: Sequence[Any] = ("random",),
    *,
    episodes: int | None = None,
    steps: int | None = None,
    runs: int = 1,
    seed: int | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    time_limit: int | None = None,
    checkpoints: int | None = None,
    points: int = POINTS,
    score: bool = True,
    build: bool = True,
    workers: int | None = None,
    scheduler: str | None = None,
    options: Mapping[str, Any] | None = None,
    **more_options: Any,
) -> Experiment:
    """Run each agent at each point of a sweep, and score it against the exact optimum.

    After Ctrl-C this warns and returns the finished runs, if there are any. It also warns if some
    points of a sweep fail, and lists them in `failures`; if all do, it raises.

    Args:
        agents: Names of agents or of the spec's policies; policies in any form that `evaluate`
            takes; classes or objects with a method `act`; or "file.py:Class".
        episodes: The length of each run, by default 10; or give it in `steps`.
        runs: How often each agent starts afresh, each time with a new draw of `param ~`.
        sweep: Lists of values for parameters and options, which make a full grid.
        time_limit: Replaces the spec's.
        checkpoints: How often in a run a learner's greedy policy is evaluated.
        points: The most points in a curve.
        score: Whether to solve the model, for regret and exact values.
        build: If false, `random` and the spec's policies are simulated without tables, as they
            are for a model past the limits.
        workers: The number of cores to use, by default all; or give a Dask `scheduler`'s address.
        options: For the agents that have them; they may also be given as keywords. A key such as
            "sarsa.alpha" is for one agent.
    """
    if not isinstance(model, Model):
        raise TypeError(f"expected a model, as from mdpspec.load, not {type(model).__name__}")
    requested = RunOptions(episodes, steps, time_limit, points, checkpoints).checked()
    agents = agents if isinstance(agents, list | tuple) else [agents]
    options, seed = {**(options or {}), **more_options}, chosen_seed(seed)
    request = jobs.Request(agents, options, sweep or {}, requested, runs, seed, build, score)
    found, failures, complete = jobs.carry_out(model, request, workers, scheduler)
    experiment = Experiment((Result(**vars(each)) for each in found), seed, not complete, failures)
    if not complete:
        _report_interruption(experiment)
    if failures:
        _report_failures(experiment)
    return experiment


def _report_failures(experiment: Experiment) -> None:
    problem = joined(experiment.failures)
    if not experiment:
        raise problem
    warnings.warn(f"part of the sweep failed:\n{problem}", FailureWarning, stacklevel=3)


def _report_interruption(experiment: Experiment) -> None:
    if not experiment:
        raise KeyboardInterrupt
    kept = counted(sum(result.runs for result in experiment), "finished run")
    warnings.warn(f"interrupted; kept {kept}", RuntimeWarning, stacklevel=3)


def _are_agents(model: Model, items: Sequence[Any]) -> bool:
    """Rather than a policy's actions."""
    return any(hasattr(x, "act") or (isinstance(x, str) and x not in model.actions) for x in items)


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
