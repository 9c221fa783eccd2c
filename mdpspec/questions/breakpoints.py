"""The ranges of a parameter over which one policy stays optimal (Eisner and Severance 1976).

Between two points with different policies, find where the two are worth the same, and solve there.
If nothing beats them, that is a breakpoint; otherwise the new policy splits the range in two.

Where the parameter enters only the rewards, and linearly, a policy that is optimal at both ends of
a range is so throughout, and nothing is missed. A grid of first points guards the other cases.
"""

import math
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mdpspec.core.model import Model
from mdpspec.questions.derived import quietly
from mdpspec.solvers.evaluation import evaluate
from mdpspec.solvers.problem import largest
from mdpspec.solvers.solution import Solution, solve
from mdpspec.support.arrays import Reals
from mdpspec.support.diagnostics import error
from mdpspec.support.progress import report

FIRST_POINTS, MOST_SOLVES = 9, 2000
ACCURACY = 1e-9  # Of values, and of breakpoints as a share of the whole range.


class PolicyRange(NamedTuple):
    low: float
    high: float
    low_value: float
    high_value: float
    solution: Solution  # At the middle of the range.


class _Parameter:
    def __init__(self, model: Model, name: str, width: float) -> None:
        self.name, self.finest, self.solves = name, ACCURACY * width, 0
        self.at = cache(lambda x: model.with_params(**{name: float(x)}))
        self.solved = cache(self._solve)

    def _solve(self, x: float) -> Solution:
        self.solves += 1
        if self.solves > MOST_SOLVES:
            raise error("the policy changes too often in this range", hint="try a narrower one")
        report(f"solving for {self.name} = {x:.6g}")
        return solve(self.at(x), tolerance=ACCURACY)

    def loss(self, policy: Solution, x: float) -> Reals:
        """What the policy loses in each state, beyond what the bounds allow."""
        best, found = self.solved(x), self._values(policy, x)
        values = np.clip(np.nan_to_num(best.model.objective.sign * best.values), -1e100, 1e100)
        noise = 10 * (ACCURACY * (1 + largest(values[abs(values) < 1e100])) + best.error_bound)
        return np.asarray(np.maximum(values - found - noise, 0))

    def _values(self, policy: Solution, x: float) -> Reals:
        model = self.at(x)
        if not np.array_equal(model.states.keys, policy.model.states.keys):
            message = f"the model's states change with `{self.name}`, as at {x:g}"
            raise error(message, model.name, "narrow the range, or add `states all`")
        values = evaluate(model, policy, tolerance=ACCURACY).values
        return np.asarray(np.clip(np.nan_to_num(model.objective.sign * values), -1e100, 1e100))

    def changes(
        self, low: float, first: Solution, high: float, last: Solution
    ) -> list[tuple[float, Solution]]:
        """Each breakpoint with the policy after it, from those that are optimal at the ends."""
        from scipy.optimize import brentq

        if not self.loss(first, high).any():
            return []
        if not self.loss(last, low).any() or high - low <= self.finest:
            return [(low, last)]

        @cache
        def lead(x: float) -> float:
            return float((self._values(first, x) - self._values(last, x)).sum())

        x = (low + high) / 2
        if lead(low) > 0 > lead(high):
            root = brentq(lead, low, high, xtol=self.finest / 1000, maxiter=500)
            if not (self.loss(first, root).any() or self.loss(last, root).any()):
                return [(root, last)]
            x = root if low + self.finest < root < high - self.finest else x
        found = self.changes(low, first, x, self.solved(x))
        return found + self.changes(x, found[-1][1] if found else first, high, last)


def policy_ranges(model: Model, name: str, low: float, high: float) -> list[PolicyRange]:
    if not -math.inf < low < high < math.inf:
        raise error(f"a range needs a lower end below its upper end, not {low:g}..{high:g}")
    if model.constraints:
        message = "under limits the policy's probabilities change all the time"
        raise error(message, model.constraints[0].place, "sweep the parameter instead")
    parameter = _Parameter(model, name, high - low)
    with quietly():
        found = [(float(low), parameter.solved(float(low)))]
        for left, right in pairwise(np.linspace(low, high, FIRST_POINTS).tolist()):
            found += parameter.changes(left, found[-1][1], right, parameter.solved(right))
        ends = [x for x, _ in found[1:] if min(x - low, high - x) > parameter.finest]
        solved = parameter.solved
        return [
            PolicyRange(a, b, solved(a).value, solved(b).value, solved((a + b) / 2))
            for a, b in pairwise([float(low), *dict.fromkeys(ends), float(high)])
        ]
