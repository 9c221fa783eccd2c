"""The proof that values v are near the optimum, whatever search found them.

It holds where every policy either ends or loses without limit. There, with advantages A as in
`residuals`:

    a ceiling: if no choice has A > 0, the values lie above the optimum;
    a floor: if a policy's choices all have A > 0, it ends, and the values lie below its own.

(With a discount every policy ends, and A >= 0 will do.) There are three ways to get both from v.

1. With a discount, adding x to every value takes leak * x from every A; more where an episode can
   end otherwise, so x must then have the safe sign.
2. If every choice costs at least c > 0, multiplying v by 1 - x takes x * (A + c) or more from A.
3. Otherwise, solve the residual problem twice: with each reward raised by a margin, for a ceiling,
   and lowered by it, for a floor. Then check the result, choice by choice.

The first two also hold for a sum of two doubles: v, and the values of its residual problem.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mdpspec.arrays import Array, Ints, Reals
from mdpspec.solvers.problem import NO_DOUBT, UNDERFLOW, Answer, Problem, largest
from mdpspec.solvers.ratios import UNIT
from mdpspec.solvers.residuals import Survey, shaped, unit_of

# A goal tells a search what residual is small enough, given its values so far.
Goal = Callable[[Array], Any]
Search = Callable[[Problem, Goal], Survey]

GUESSED_STEPS = 1e4  # For a first goal, where the length of an episode is unknown.
WIDER = 1 + 16 * UNIT  # Covers the few roundings in working out a bound.
TRIES = 3


class Bracket(NamedTuple):
    """The policy earns at least the floor, and none earns more than the ceiling."""

    floor: Reals
    ceiling: Reals
    policy: Ints

    def answer(self, guess: Reals, tolerance: float) -> Answer:
        """The middle; but the guess if it is good enough, or the bracket is of no use."""
        bound = self._distance(guess)
        if tolerance / 10 < bound < math.inf:
            middle = (self.floor + self.ceiling) / 2
            if (halved := self._distance(middle)) < max(largest(guess), bound / 4):
                guess, bound = middle, halved
        return Answer(guess, self.policy, bound)

    def _distance(self, values: Reals) -> float:
        bound = max(largest(self.ceiling - values), largest(values - self.floor))
        return bound * WIDER + UNDERFLOW if bound < math.inf else math.inf


def goal_for(problem: Problem, tolerance: float) -> Goal:
    """The residual at which a proof should reach the tolerance."""
    if problem.leak:
        return lambda _: 0.8 * tolerance * problem.leak
    if (cost := _least_cost(problem)) > 0:
        return lambda values: 0.8 * tolerance * cost / max(largest(values), cost)
    return lambda _: tolerance / GUESSED_STEPS


def prove_directly(problem: Problem, found: Survey) -> Answer:
    """The first or second way; the bound is infinite if neither applies.

    Only the bounds on the advantages must be those of the very values that `found` rounds.
    """
    low, high, leak = found.low, found.high, problem.leak
    sway = 2 * problem.leak_doubt if problem.leak_doubt < 0.5 else math.inf
    if leak and problem.endless():
        return _between(found, low / leak, high / leak, None, sway)
    low, high = min(low, 0), max(high, 0)
    cost, values = _least_cost(problem), found.values
    by_leak = (high - low) / leak if leak else math.inf
    if cost > -2 * low:
        down, up = low / (cost + low), high / (cost + high)
        if (up - down) * largest(values) < by_leak:
            return _between(found, down, up, -values[:-1], 0)
    if leak:
        return _between(found, low / leak, high / leak, problem.acting(), sway)
    return Answer(values, found.policy, math.inf)


def prove_side(
    values: Array, residual: Problem, side: int, margin: Any, search: Search
) -> tuple[Reals, Ints] | None:
    """The third way: a ceiling (side 1) or a floor (side -1) with its policy, if one is found."""
    margins = margin + 2 * residual.doubt
    hopeless = largest(values) + largest(residual.reward) + 1000 * largest(margins)

    def goal(more: Array) -> Any:
        return margin / 2 if more.max() <= hopeless else math.inf

    for _ in range(TRIES):
        found = search(
            residual._replace(reward=residual.reward + side * margins, doubt=NO_DOUBT), goal
        )
        more = uncentred(residual, found)
        left = shaped(residual, more)
        worst = side * left.reward + left.doubt
        if (worst <= 0).all() if side > 0 else (worst[found.policy[found.policy >= 0]] < 0).all():
            total = (values + more).astype(np.float64)
            return total + side * 2 * UNIT * np.abs(total), found.policy
        if not more.max() <= hopeless:
            break
        # Allow for the rounding in what was added.
        margins += 4 * (left.doubt - residual.doubt) + 64 * unit_of(more) * largest(more)
    return None


def uncentred(problem: Problem, found: Survey) -> Array:
    """Where only the leak ends an episode, a search leaves out a shift common to all states."""
    values = found.values
    if problem.leak and problem.endless():
        leak = type(found.least)(problem.leak)
        values[:-1] += (found.least + found.most) / 2 / leak
    return values


def _least_cost(problem: Problem) -> float:
    highest = problem.reward + problem.doubt if len(problem.doubt) else problem.reward
    return -float(highest.max()) / WIDER


def _between(found: Survey, down: float, up: float, scale: Array | None, sway: float) -> Answer:
    """The answer for a truth between v + down * scale and v + up * scale; by default scale is 1.

    `down` and `up` may be off by the share `sway`.
    """
    longest = largest(scale) if scale is not None and scale.dtype != bool else 1.0
    reach = max(abs(down), abs(up)) * longest
    grain = UNIT * largest(found.values) + UNDERFLOW
    if reach <= 1e4 * grain:  # Values that are as good as exact keep their round figures.
        values, bound = found.values, reach * (1 + sway) + 2 * grain
    else:
        values, shift = found.values.copy(), (down + up) / 2
        values[:-1] += shift if scale is None else shift * scale
        bound = (up - down) / 2 * longest + 3 * grain + (8 * UNIT + sway) * reach
    return Answer(values, found.policy, bound * WIDER if bound < math.inf else math.inf)
