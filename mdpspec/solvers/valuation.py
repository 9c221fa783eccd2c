"""What a solution and an evaluation have in common: proven values, in the user's sign."""

import math
import operator
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from mdpspec.arrays import Reals
from mdpspec.diagnostics import error
from mdpspec.model import Model
from mdpspec.solvers.objectives import Solved
from mdpspec.solvers.problem import problem_of
from mdpspec.solvers.ratios import UNIT

NEGLIGIBLE = 1e-9  # A larger rounding in the mean over the starts calls for an exact sum.


class Valuation:
    """`value` (from the start) and every entry of `values` lie within `error_bound` of the truth.

    Under a horizon, `values` and `q` are for step 0.
    """

    def __init__(self, model: Model, solved: Solved) -> None:
        self.model, self._solved = model, solved
        self.values: Reals = self.values_at(0)
        self.value, rounding = start_mean(model, self.values)
        self.error_bound: float = solved.answer.bound + rounding

    def __repr__(self) -> str:
        kind, name = type(self).__name__, self.model.name
        return f"<{kind} of {name}: value {self.value:.10g} within {self.error_bound:.1g}>"

    def _repr_html_(self) -> str:
        from mdpspec.render.display import valuation_html

        return valuation_html(self)

    def plot(
        self, ax: Any = None, *, at: Mapping[str, Any] | None = None, q: bool = False, step: int = 0
    ) -> Any:
        """Draw the values and the policy, or the Q-values, and return the Matplotlib axes."""
        from mdpspec.render.plots import plot_valuation

        return plot_valuation(self, ax, at, q, step)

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
        problem = problem_of(self.model.tables, self.model.objective.discount)
        later = self._rewards_to_come(self._checked(step, acting=True) + 1)
        if not self.model.objective.average:
            return problem.q_values(later)
        loss = self._solved.loss
        return problem.expected(later) - (0 if loss is None else loss)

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
    return mean, UNIT * (abs(mean) + roundings * float(np.abs(terms).sum()))
