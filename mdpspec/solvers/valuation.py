"""What a solution and an evaluation have in common: proven values, in the user's sign."""

import math
import numbers
import operator
import warnings
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np

from mdpspec.core.model import Model
from mdpspec.solvers import bellman
from mdpspec.solvers.objectives.dispatch import Solved
from mdpspec.solvers.objectives.transient import FINEST, in_earnest
from mdpspec.solvers.problem import Answer, largest, problem_of
from mdpspec.support.arrays import Reals
from mdpspec.support.diagnostics import error
from mdpspec.support.floats import UNIT

TOLERANCE = 1e-6
LARGEST_REWARD = 1e250  # Leaves room for sums and for the search.
NEGLIGIBLE = 1e-9  # A larger rounding in the mean over the starts calls for an exact sum.
Found = TypeVar("Found", bound="Valuation")


class PrecisionWarning(UserWarning):
    """The bound that could be proven is wider than the tolerance."""


class Valuation:
    """`value` (from the start) and every entry of `values` lie within `error_bound` of the truth.

    Under a horizon, `values` and `q` are for step 0.
    """

    def __init__(self, model: Model, solved: Solved) -> None:
        self.model, self._solved = model, solved
        self.values: Reals = self.values_at(0)
        self.value, rounding = start_mean(model, self.values)
        self.error_bound: float = (
            solved.answer.bound + rounding + model.step_tables.accuracy.final_error
        )
        if solved.answer.unsure_loop:
            self.error_bound = math.inf

    def __repr__(self) -> str:
        kind, name = type(self).__name__, self.model.name
        return f"<{kind} of {name}: value {self.value:.10g} within {self.error_bound:.1g}>"

    def values_at(self, step: int) -> Reals:
        """Each state's value at a step from 0 to the horizon; without one, at any step."""
        return self._signed(self._rewards_to_come(step)[:-1])

    @cached_property
    def q(self) -> Reals:
        """States x actions: each action's value; the worst infinity if not on offer."""
        return self.q_at(0)

    def q_at(self, step: int) -> Reals:
        return self._signed(self.model.by_action(self._choice_values(step), -np.inf))

    def _choice_values(self, step: int) -> Reals:
        problem = problem_of(self.model.tables, self.model.objective)
        later = self._rewards_to_come(self._checked(step, acting=True) + 1)
        if not self.model.objective.average:
            return bellman.q_values(problem, later)
        loss = self._solved.loss
        return bellman.expected(problem, later) - (0 if loss is None else loss())

    def _rewards_to_come(self, step: int) -> Reals:
        stages, step = self._solved.stages, self._checked(step)
        return self._solved.answer.values if stages is None else stages.at(step)[0]

    def _checked(self, step: int, acting: bool = False) -> int:
        stages = self._solved.stages
        last = math.inf if stages is None else stages.horizon - acting
        if not 0 <= operator.index(step) <= last:
            raise error(f"there is no step {step}; they go from 0 to {last}")
        return int(step)

    def _signed(self, rewards: Reals) -> Reals:
        return 0.0 - rewards if self.model.objective.minimise else rewards + 0.0


def check_input(model: Model, tolerance: float | None) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"expected a model, as from mdpspec.load, not {type(model).__name__}")
    if not (
        tolerance is None or (isinstance(tolerance, numbers.Real) and 0 < tolerance < math.inf)
    ):
        raise error(f"the tolerance must be a positive number, not {tolerance!r}")
    if not (reward := largest(model.step_tables.reward)) <= LARGEST_REWARD:
        message = f"a reward of size {reward:g} is too large to add up"
        raise error(message, model.name, "use a larger unit")


def warn_if_wide(answer: Answer, bound: float, tolerance: float) -> None:
    """`bound` also covers the mean over the starts."""
    if bound <= tolerance:
        return
    size = largest(answer.values[np.isfinite(answer.values)])
    if answer.unsure_loop:
        cause = "a loop's rewards cancel as far as doubles can tell, and were taken to be 0"
    elif bound <= 2 * FINEST * size:
        cause = f"doubles hold too few digits for values as large as {size:.2g}"
    elif answer.cut_short:
        cause = "episodes are too long to prove more in a reasonable time"
    else:
        cause = "the rounding of the model's probabilities, rewards and discount adds up to more"
    message = f"the tolerance {tolerance:g} is out of reach: {cause}; "
    warnings.warn(f"{message}the bound reached is {bound:.2g}", PrecisionWarning, stacklevel=5)


def to_tolerance(find: Callable[[float], Found], tolerance: float | None) -> Found:
    """Without a tolerance: to 1e-6, and to six significant digits of a small start value."""
    found = find(tolerance or TOLERANCE)
    warn_if_wide(found._solved.answer, found.error_bound, tolerance or TOLERANCE)
    for _ in range(2 if tolerance is None and found.error_bound <= TOLERANCE else 0):
        if not abs(found.value) < 0.1:
            break
        least = max(abs(found.value) - found.error_bound, 1e-300)
        finest = 2 * FINEST * largest(found.values[np.isfinite(found.values)])
        wanted = max(0.4 * 10.0 ** (math.floor(math.log10(least)) - 5), finest, 1e-270)
        if found.error_bound <= wanted:
            break
        asked = in_earnest.set(False)
        try:
            before, found = found, min(found, find(wanted), key=lambda each: each.error_bound)
        finally:
            in_earnest.reset(asked)
        if found.error_bound > before.error_bound / 10:
            break
    return found


def start_mean(model: Model, values: Reals) -> tuple[float, float]:
    """The mean over the starts, and a bound on its rounding."""
    starts = np.flatnonzero(model.start > 0)
    at_starts = values[starts]
    if len(starts) == 1 or not np.isfinite(at_starts).all():
        with np.errstate(invalid="ignore"):
            return float(at_starts.sum()), 0.0
    terms = model.start[starts] * (at_starts - at_starts[0])
    mean = float(at_starts[0] + terms.sum())
    # NumPy sums pairwise, over blocks of 8 x 16.
    roundings = min(len(starts), 20 + math.log2(len(starts))) + 8
    if roundings * UNIT * float(np.abs(terms).sum()) > NEGLIGIBLE:
        terms, roundings = model.start[starts] * (at_starts - mean), 8
        mean += math.fsum(terms.data)
    moved = model.step_tables.accuracy.start * float(np.ptp(at_starts))
    return mean, UNIT * (abs(mean) + roundings * float(np.abs(terms).sum())) + moved
