"""The distribution of the state at each step, as in a cohort model."""

from typing import NamedTuple

import numpy as np

from mdpspec.core.domains import Value, show
from mdpspec.core.model import Model
from mdpspec.questions.derived import require_plain_steps
from mdpspec.questions.long_run import figures_of
from mdpspec.solvers import chains
from mdpspec.solvers.evaluation import Evaluation
from mdpspec.solvers.problem import problem_of
from mdpspec.support.arrays import Array, Reals
from mdpspec.support.diagnostics import error
from mdpspec.support.limits import require_within
from mdpspec.support.progress import report

MOST_STEPS, SETTLED = 1000, 1e-6  # Where a trace stops if nothing says how long it is.


class Marginal(NamedTuple):
    """The shares of one variable's values."""

    values: list[Value]
    shares: Reals  # ... x values

    @property
    def labels(self) -> list[str]:
        return [show(value) for value in self.values]

    def mean(self) -> Reals | None:
        """Over the share that has a value; None unless the values are numbers."""
        if not all(type(value) in (int, float) for value in self.values):
            return None
        with np.errstate(invalid="ignore"):
            return np.asarray(self.shares @ np.array(self.values) / self.shares.sum(axis=-1))


class Marginals:
    """Adds up the states' shares for each variable but the clock."""

    def __init__(self, model: Model) -> None:
        slots = model.space.slots[: -1 if model.objective.clocked else None]
        self.names, self.values, self._codes = [slot.name for slot in slots], [], []
        for number, slot in enumerate(slots):
            held, codes = np.unique(model.states.column(number), return_inverse=True)
            self.values.append([slot.domain[position] for position in held.tolist()])
            self._codes.append(codes)

    def sums(self, shares: Reals) -> list[Reals]:
        return [np.asarray(np.bincount(codes, shares), np.float64) for codes in self._codes]

    def named(self, sums: list[Reals]) -> dict[str, Marginal]:
        return dict(zip(self.names, map(Marginal, self.values, sums), strict=True))


class Trace(NamedTuple):
    """Row t is about the moment before step t. The last row is after the last step."""

    variables: dict[str, Marginal]  # Terminal states keep their share; `end` leaves no state.
    running: Reals  # The share of episodes that have not ended.
    figures: dict[str, Reals]  # The expected amounts of step t, without discount.
    states: Reals | None  # Rows x states, if asked for.

    def share(self, variable: str, value: object) -> Reals:
        """The share of one value, row by row."""
        if variable not in self.variables or show(value) not in self.variables[variable].labels:
            raise error(f"no state has {variable}={show(value)}")
        marginal = self.variables[variable]
        return marginal.shares[:, marginal.labels.index(show(value))]

    def columns(self) -> dict[str, Array]:
        """Everything by name, as in the CSV file."""
        found: dict[str, Array] = {}
        for name, marginal in self.variables.items():
            if (mean := marginal.mean()) is not None:
                found[f"mean {name}"] = mean
            names = (f"{name}={label}" for label in marginal.labels)
            found |= dict(zip(names, marginal.shares.T, strict=True))
        found |= self.figures
        step, running = (f"({name})" if name in found else name for name in ("step", "running"))
        return {step: np.arange(len(self.running)), running: self.running} | found


def trace(evaluation: Evaluation, steps: int | None = None, by_state: bool = False) -> Trace:
    model, horizon = evaluation.model, evaluation.model.objective.horizon
    require_plain_steps(model, "a trace")
    if steps is not None and not 0 < steps <= (horizon or steps):
        raise error(f"a trace has from 1 to {horizon or 'any number of'} steps, not {steps}")
    problem, marginals, amounts = problem_of(model.tables), Marginals(model), figures_of(model)
    last, acting, owners = steps or horizon or MOST_STEPS, problem.acting(), problem.owners()
    width = sum(map(len, marginals.values)) + len(amounts) + by_state * problem.states
    mass, chances, rows = model.start, evaluation.choice_chances(), []
    is_settled = False
    for step in range(last + 1):
        require_within("cells", (step + 1) * width, "the trace has {} numbers or more")
        report("tracing", step / last)
        row = marginals.sums(mass), mass[acting].sum(), mass if by_state else None
        if step == last or is_settled:
            rows.append((*row, [np.nan] * len(amounts)))
            break
        chances = evaluation.choice_chances(step) if model.objective.stages else chances
        taken = mass[owners] * chances
        rows.append((*row, [float(taken @ each) for each in amounts.values()]))
        before, mass = mass, chains.pushed(problem, taken) + mass * ~acting
        is_settled = not (steps or horizon) and np.abs(mass - before).sum() < SETTLED
    sums, running, states, figures = zip(*rows, strict=True)
    return Trace(
        marginals.named([np.array(each) for each in zip(*sums, strict=True)]),
        np.array(running),
        dict(zip(amounts, np.array(figures).T, strict=True)),
        np.array(states) if by_state else None,
    )
