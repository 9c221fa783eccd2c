"""Bounds on the gain, the long-run reward per step, in each of some end components.

    min over s of A(s, policy(s))  <=  the policy's gain  <=  the best gain  <=  max of A(s, a)

for the advantages A of any values, since they have the same long-run mean as the rewards (Odoni
1969; Puterman 1994, section 8.5). Values that make the two ends meet come from problems with a
discount very near 1, each shaped by the values of the last. That needs no aperiodicity.
"""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from mdpspec.solvers.bellman import reward_error
from mdpspec.solvers.certificates.bounds import Search
from mdpspec.solvers.certificates.residuals import shaped, shaped_in_two_doubles
from mdpspec.solvers.objectives.request import Request
from mdpspec.solvers.problem import EMPTY, Problem, largest
from mdpspec.solvers.scheduling import run
from mdpspec.support.arrays import Ints, Reals
from mdpspec.support.floats import UNIT

TERMINATIONS = (1e-8, 1e-12)

# Shapes a problem by the values of these rewards, which are its own less a guess of the gain.
Shaper = Callable[[Problem, Reals], Problem]


class Gains(NamedTuple):
    """For each component, bounds on its gain; the policy gains at least `low`."""

    low: Reals
    high: Reals
    policy: Ints
    error: float  # The most that rounding adds to either side.
    left: Problem  # Its rewards are the advantages that gave the bounds.

    @property
    def width(self) -> float:
        return float((self.high - self.low).max())

    def meet(self, tolerance: float) -> bool:
        """Whether the gap is within the tolerance, or is mostly error, which no search removes."""
        return self.width <= max(2 * tolerance, 8 * self.error)


def _narrowest(*found: Gains) -> Gains:
    return min(found, key=attrgetter("width"))


def gains_of(problem: Problem, label: Ints, request: Request) -> Gains:
    """To the tolerance either way. `label` numbers the components from 0."""
    search, tolerance = request.method(problem, None), request.tolerance
    gains = gains_in_doubles(problem, label, tolerance, search)
    if gains.width > 2 * tolerance and len(gains.left.reward_error):
        gains = _narrowest(gains, _weighed(gains.left, label, tolerance, search))
    # A long-run share is a ratio of sums of products of fewer than n probabilities (the Markov
    # chain tree theorem). So their errors move no gain by more than this.
    moved = 2.25 * problem.states * problem.errors.probability * largest(problem.reward)
    may_help = gains.width > 4 * moved or not gains.meet(tolerance)
    is_first_order = problem.states * problem.errors.probability < 0.05
    if gains.width > 2 * tolerance and may_help and is_first_order and request.allows_decimals:
        given = problem.reward_error if len(problem.reward_error) else 0
        problem = problem._replace(reward_error=np.full(len(problem.reward), moved) + given)
        gains = _in_decimals(problem, label, tolerance, gains)
    return gains


def gains_in_doubles(problem: Problem, label: Ints, tolerance: float, search: Search) -> Gains:
    gains = _bounded(problem, label)
    for termination in TERMINATIONS:
        shaper = partial(_shaped_by_bias, search, termination, tolerance)
        gains = _narrowed(gains, label, tolerance, shaper)
    return gains


def _weighed(left: Problem, label: Ints, tolerance: float, search: Search) -> Gains:
    """Errors are large where values are steep, but such states are seldom visited. To weigh errors
    by visits, bound the gain once with all of them against us and once with all of them for us."""
    ends = (left.reward + side * 2 * left.reward_error for side in (-1, 1))
    worst, best = (
        gains_in_doubles(
            left._replace(reward=end, reward_error=EMPTY), label, tolerance / 2, search
        )
        for end in ends
    )
    return worst._replace(high=best.high)


def _in_decimals(problem: Problem, label: Ints, tolerance: float, best: Gains) -> Gains:
    """For values too steep for doubles. The rewards' errors must cover those of the rows."""
    from mdpspec.solvers import decimals

    solver, start = decimals.DecimalSolver(problem), _bounded(problem, label)
    shaper = partial(solver.shaped_by_bias, goal=tolerance / 2)
    for length in decimals.LENGTHS if decimals.is_affordable(problem) else ():
        with solver.precision(length):
            found = _narrowed(start, label, tolerance, shaper)
            best = _narrowest(best, found)
            if found.meet(tolerance):
                break
    return best


def _narrowed(gains: Gains, label: Ints, tolerance: float, shaper: Shaper) -> Gains:
    """Go on while each round halves the gap."""
    while not gains.meet(tolerance):
        left = gains.left
        # Taking out a guess of the gain keeps the discounted values small.
        guess = np.bincount(label, left.reward[gains.policy]) / np.bincount(label)
        offset = guess if len(guess) == 1 else left.per_choice(guess[label])
        before, gains = gains, _bounded(shaper(left, left.reward - offset), label)
        if not gains.width < before.width / 2:
            return _narrowest(before, gains)
        del before
    return gains


def _shaped_by_bias(
    search: Search, termination: float, tolerance: float, left: Problem, centred: Reals
) -> Problem:
    discounted = left._replace(reward=centred, termination=termination)
    values = search(discounted, lambda _: tolerance / 2).values
    del discounted, centred
    found = shaped(left, values)
    if largest(found.reward_error) < tolerance / 4:
        return found
    del found
    return shaped_in_two_doubles(left, values)


def _bounded(left: Problem, label: Ints) -> Gains:
    """The bounds from the rewards alone, which are the advantages of the values 0."""
    low, high = np.full(label.max() + 1, np.inf), np.full(label.max() + 1, -np.inf)
    policy = np.empty(left.states, np.int32)
    return Gains(
        low, high, policy, run(_bound, len(left.reward), left, label, low, high, policy), left
    )


def _bound(left: Problem, label: Ints, low: Reals, high: Reals, policy: Ints) -> float:
    """Gives the largest error of the policy's rewards."""
    worst = 0.0
    for state in range(len(policy)):
        part, chosen, best, its_error = label[state], -1, 0.0, 0.0
        for choice in range(left.first_choice[state] + 0, left.first_choice[state + 1]):
            reward = left.reward[choice]
            error = (left.errors.reward + 4 * UNIT) * abs(reward) + left.errors.step
            error += (1 + 4 * UNIT) * reward_error(left, choice)
            high[part] = max(high[part], reward + error) if error < np.inf else np.inf
            if chosen < 0 or reward > best + 4 * UNIT * abs(best):
                chosen, best, its_error = choice, reward, error
        low[part] = min(low[part], best - its_error) if its_error < np.inf else -np.inf
        policy[state], worst = chosen, max(worst, its_error)
    return worst
