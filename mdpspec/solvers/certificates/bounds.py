"""The proof that values v are near the optimum, whatever search found them.

It holds where every policy either ends or loses without limit (Bertsekas and Tsitsiklis 1991).
There, with advantages A as in `bellman`:

    if no choice has A > 0, the values are an upper bound on the optimum;
    if a policy's choices all have A > 0, it ends, and the values are a lower bound on its own.

(With a discount every policy ends, and A >= 0 will do.) There are three ways to get both from v.

1. MacQueen's bounds. With a discount, adding x to every value takes (1 - discount) * x from every
   A; more where an episode can end otherwise, so x must then have the safe sign. A termination
   probability that every choice has will do in place of 1 - discount.
2. If every choice costs at least c > 0, multiplying v by 1 - x takes x * (A + c) or more from A.
3. Otherwise, solve the problem shaped by v with each reward raised by a margin, for an upper bound,
   and lowered by it, for a lower one. Then check the result, choice by choice.

The first two also hold for a sum of two doubles: v, and the values of the problem shaped by it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpspec.solvers import bellman
from mdpspec.solvers.certificates.residuals import Residual, bellman_residual, shaped
from mdpspec.solvers.problem import EMPTY, UNDERFLOW, Answer, Problem, largest
from mdpspec.support.arrays import Array, Ints, Reals
from mdpspec.support.floats import UNIT

# A goal tells a search what Bellman residual is small enough, given its values so far.
Goal = Callable[[Reals], float]
Search = Callable[[Problem, Goal], Residual]

GUESSED_STEPS = 4e4  # For a first goal, where the length of an episode is unknown.
WIDER = 1 + 16 * UNIT  # Covers the few roundings in working out a bound.
TRIES = 3
RAREST_TERMINATION = 1e-6
UPPER, LOWER = 1, -1


class Bound(NamedTuple):
    """An upper bound, or a lower one with its policy; and what was added to v to get it."""

    values: Reals
    policy: Ints
    added: Reals


class Bracket(NamedTuple):
    """The policy earns at least `lower`, and none earns more than `upper`."""

    lower: Reals
    upper: Reals
    policy: Ints

    def answer(self, guess: Reals, tolerance: float) -> Answer:
        """The middle; but the guess if it is good enough, or the bracket is of no use."""
        bound = self._distance(guess)
        if tolerance / 10 < bound < math.inf:
            middle = (self.lower + self.upper) / 2
            if (halved := self._distance(middle)) < max(largest(guess), bound / 4):
                guess, bound = middle, halved
        return Answer(guess, self.policy, bound)

    def _distance(self, values: Reals) -> float:
        bound = max(largest(self.upper - values), largest(values - self.lower))
        return bound * WIDER + UNDERFLOW if bound < math.inf else math.inf


def least_termination(problem: Problem) -> float:
    """1 - discount; or a termination probability that every choice has, if it is of any use."""
    if problem.termination or not len(problem.reward):
        return problem.termination
    ends = np.append(~problem.acting(), True)
    sample = (
        () if problem.is_shared else (0, len(problem.reward) // 2)
    )  # It mostly settles the matter.
    for choice in sample:
        if not ends[problem.target[slice(*problem.first_transition[choice : choice + 2])]].any():
            return 0.0
    least = float(bellman.expected(problem, ends).min())
    least = least * (1 - 1e-6 - problem.errors.probability) - problem.errors.misplaced
    return least if least >= RAREST_TERMINATION else 0.0


def goal_for(problem: Problem, tolerance: float, termination: float) -> Goal:
    """The residual at which a proof should reach the tolerance, given `least_termination`."""
    if termination:
        return lambda _: 0.8 * tolerance * termination
    if (cost := _least_cost(problem)) > 0:
        return lambda values: 0.8 * tolerance * cost / max(largest(values), cost)
    return lambda _: tolerance / GUESSED_STEPS


def prove_directly(problem: Problem, found: Residual, termination: float) -> Answer:
    """The first or second way; the bound is infinite if neither applies.

    Only the bounds on the advantages must be those of the very values that `found` rounds.
    """
    low, high = found.low, found.high
    relative = 2 * problem.errors.termination if problem.errors.termination < 0.5 else math.inf
    if problem.termination and problem.never_ends():
        return _between(found, low / termination, high / termination, None, relative)
    low, high = min(low, 0), max(high, 0)
    cost, values = _least_cost(problem), found.values
    first_way = (high - low) / termination if termination else math.inf
    if cost > -2 * low:
        down, up = low / (cost + low), high / (cost + high)
        if (up - down) * largest(values) < first_way:
            return _between(found, down, up, -values[:-1], 0)
    if termination:
        return _between(found, low / termination, high / termination, problem.acting(), relative)
    return Answer(values, found.policy, math.inf)


def prove_with_margin(
    values: Reals, left: Problem, side: int, margin: float, search: Search
) -> Bound | None:
    """The third way, if it succeeds. `left` is the problem shaped by the values."""
    margins, safe = margin + left.reward_error, _on_the_safe_side(left, side)
    hopeless = largest(values) + largest(left.reward) + 1000 * largest(margins)

    def goal(more: Reals) -> float:
        return margin / 2 if more.max() <= hopeless else math.inf

    for _ in range(TRIES):
        shifted = safe._replace(reward=safe.reward + side * margins)
        more = uncentred(left, search(shifted, goal))
        del shifted
        if proven := check_bound(values, safe, side, more):
            return proven
        if not more.max() <= hopeless:
            break
        # Allow for the rounding in what was added.
        margins += 4 * shaped(safe, more).reward_error + 64 * UNIT * largest(more)
    return None


def check_bound(values: Reals, left: Problem, side: int, more: Reals) -> Bound | None:
    """The bound that these additions to the values make, if they do."""
    found = bellman_residual(left, more)
    if not (found.high <= 0 if side == UPPER else found.low > 0):
        return None
    return Bound(rounded_outwards(values + more, side), found.policy, more)


def rounded_outwards(total: Reals, side: int) -> Reals:
    """Of sums that were rounded once, in place."""
    total += side * 2 * UNIT * np.abs(total)
    return total


def uncentred(problem: Problem, found: Residual) -> Reals:
    """Where only the discount ends an episode, a search leaves out a shift common to all states."""
    if problem.termination and problem.never_ends():
        found.values[:-1] += (found.least + found.most) / 2 / problem.termination
    return found.values


def _on_the_safe_side(problem: Problem, side: int) -> Problem:
    """With each reward at the far end of its error."""
    return problem._replace(reward=problem.reward + side * problem.reward_error, reward_error=EMPTY)


def _least_cost(problem: Problem) -> float:
    highest = problem.reward + problem.reward_error if len(problem.reward_error) else problem.reward
    return -float(highest.max()) * (1 - problem.errors.reward) / WIDER - problem.errors.step


def _between(
    found: Residual, down: float, up: float, scale: Array | None, relative: float
) -> Answer:
    """The answer for a truth between v + down * scale and v + up * scale; by default scale is 1.

    `relative` bounds the relative error of `down` and `up`.
    """
    longest = largest(scale) if scale is not None and scale.dtype != bool else 1.0
    reach = max(abs(down), abs(up)) * longest
    rounding = UNIT * largest(found.values) + UNDERFLOW
    if reach <= 1e4 * rounding:  # Values that are as good as exact keep their round figures.
        values, bound = found.values, reach * (1 + relative) + 2 * rounding
    else:
        values, shift = found.values.copy(), (down + up) / 2
        values[:-1] += shift if scale is None else shift * scale
        bound = (up - down) / 2 * longest + 3 * rounding + (8 * UNIT + relative) * reach
    return Answer(values, found.policy, bound * WIDER if bound < math.inf else math.inf)
