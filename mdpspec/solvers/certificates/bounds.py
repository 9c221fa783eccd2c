"""The proof that values v are near the optimum, whatever search found them.

It holds where every policy either ends or loses without limit. There, with advantages A as in
`residuals`:

    a ceiling: if no choice has A > 0, the values lie above the optimum;
    a floor: if a policy's choices all have A > 0, it ends, and the values lie below its own.

(With a discount every policy ends, and A >= 0 will do.) There are three ways to get both from v.

1. With a discount, adding x to every value takes leak * x from every A; more where an episode can
   end otherwise, so x must then have the safe sign. A chance of ending that every choice has will
   do in place of the leak.
2. If every choice costs at least c > 0, multiplying v by 1 - x takes x * (A + c) or more from A.
3. Otherwise, solve the residual problem twice: with each reward raised by a margin, for a ceiling,
   and lowered by it, for a floor. Then check the result, choice by choice.

The first two also hold for a sum of two doubles: v, and the values of its residual problem.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mdpspec.solvers import bellman
from mdpspec.solvers.certificates.residuals import Survey, shaped, survey, unit_of
from mdpspec.solvers.problem import NO_DOUBT, UNDERFLOW, Answer, Problem, largest
from mdpspec.support.arrays import Array, Ints, Reals
from mdpspec.support.floats import UNIT

# A goal tells a search what residual is small enough, given its values so far.
Goal = Callable[[Array], Any]
Search = Callable[[Problem, Goal], Survey]

GUESSED_STEPS = 4e4  # For a first goal, where the length of an episode is unknown.
WIDER = 1 + 16 * UNIT  # Covers the few roundings in working out a bound.
TRIES = 3
RAREST_ENDING = 1e-6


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


def least_ending(problem: Problem) -> float:
    """The leak; or without one, a chance of ending that every choice has, if it is of any use."""
    if problem.leak or not len(problem.reward):
        return problem.leak
    ends = np.append(~problem.acting(), True)
    glance = () if problem.is_shared else (0, len(problem.reward) // 2)  # It is mostly enough.
    for choice in glance:
        if not ends[problem.target[slice(*problem.first_transition[choice : choice + 2])]].any():
            return 0.0
    least = float(bellman.expected(problem, ends).min())
    least = least * (1 - 1e-6 - problem.errors.probability) - problem.errors.misplaced
    return least if least >= RAREST_ENDING else 0.0


def goal_for(problem: Problem, tolerance: float, ending: float) -> Goal:
    """The residual at which a proof should reach the tolerance. `ending` is `least_ending`."""
    if ending:
        return lambda _: 0.8 * tolerance * ending
    if (cost := _least_cost(problem)) > 0:
        return lambda values: 0.8 * tolerance * cost / max(largest(values), cost)
    return lambda _: tolerance / GUESSED_STEPS


def prove_directly(problem: Problem, found: Survey, ending: float) -> Answer:
    """The first or second way; the bound is infinite if neither applies.

    Only the bounds on the advantages must be those of the very values that `found` rounds.
    """
    low, high, leak = found.low, found.high, ending
    sway = 2 * problem.errors.leak if problem.errors.leak < 0.5 else math.inf
    if problem.leak and problem.endless():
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


class Side(NamedTuple):
    """A floor with its policy, or a ceiling; and what was added to the values to get it."""

    values: Reals
    policy: Ints
    added: Array


def prove_side(
    values: Array, residual: Problem, side: int, margin: Any, search: Search
) -> Side | None:
    """The third way: a ceiling (side 1) or a floor (side -1), if one is found."""
    margins, safe = margin + residual.doubt, on_the_safe_side(residual, side)
    hopeless = largest(values) + largest(residual.reward) + 1000 * largest(margins)

    def goal(more: Array) -> Any:
        return margin / 2 if more.max() <= hopeless else math.inf

    for _ in range(TRIES):
        shifted = safe._replace(reward=safe.reward + side * margins)
        more = uncentred(residual, search(shifted, goal))
        del shifted
        if proven := check_side(values, safe, side, more):
            return proven
        if not more.max() <= hopeless:
            break
        # Allow for the rounding in what was added.
        margins += 4 * shaped(safe, more).doubt
        margins += 64 * unit_of(more) * largest(more)
    return None


def on_the_safe_side(residual: Problem, side: int) -> Problem:
    """With each reward at the far end of its doubt."""
    return residual._replace(reward=residual.reward + side * residual.doubt, doubt=NO_DOUBT)


def check_side(values: Array, residual: Problem, side: int, more: Array) -> Side | None:
    """The side that these additions to the values make, if they do."""
    found = survey(residual, more)
    if not (found.high <= 0 if side > 0 else found.low > 0):
        return None
    total = (values + more).astype(np.float64, copy=False)
    total += side * 2 * UNIT * np.abs(total)
    return Side(total, found.policy, more)


def uncentred(problem: Problem, found: Survey) -> Array:
    """Where only the leak ends an episode, a search leaves out a shift common to all states."""
    values = found.values
    if problem.leak and problem.endless():
        leak = type(found.least)(problem.leak)
        values[:-1] += (found.least + found.most) / 2 / leak
    return values


def _least_cost(problem: Problem) -> float:
    highest = problem.reward + problem.doubt if len(problem.doubt) else problem.reward
    return -float(highest.max()) / (WIDER + problem.errors.reward) - problem.errors.step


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
