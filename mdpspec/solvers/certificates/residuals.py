"""The Bellman residual of any values v, with its error bounded, and the problem that v leaves.

The residual of a state is its best advantage, max over a of Q(s, a) - v(s); see `bellman`.

The advantages, taken as rewards, make the problem shaped by the potential v (Ng, Harada and Russell
1999). Its values are the old ones less v, for every policy that ends. So solving it recovers the
digits that v could not hold, as in iterative refinement.

`shaped_in_two_doubles` takes the same sum as `bellman.advantage`, but keeps what each operation
rounds off (Ogita, Rump and Oishi 2005). That leaves the errors of the reward and the discount, and
those of the probabilities unless their common denominator is known.
"""

from typing import NamedTuple

import numpy as np

from mdpspec.solvers import bellman
from mdpspec.solvers.bellman import Vector, advantage, contenders, row_of
from mdpspec.solvers.problem import EMPTY, Problem, largest
from mdpspec.solvers.scheduling import run_shared
from mdpspec.support.arrays import Ints, Reals
from mdpspec.support.floats import UNIT, two_product, two_sum


class Residual(NamedTuple):
    """Values, a greedy policy, and for each state what one more backup would add."""

    values: Reals
    policy: Ints
    advantage: Reals  # Of the policy's choice, as computed;
    least: float  # and their range.
    most: float
    low: float  # The true advantages of the policy's choices are at least this,
    high: float  # and those of all choices are at most this.

    def norm(self, centred: bool = False) -> float:
        """The supremum norm; or half the span, where a common shift of the values is free."""
        return (self.most - self.least) / 2 if centred else max(self.most, -self.least)


class _EachChoice(NamedTuple):
    advantage: Reals = EMPTY
    error: Reals = EMPTY


def bellman_residual(problem: Problem, values: Reals, kept: Ints | None = None) -> Residual:
    """Of choices that tie up to rounding, that of the policy `kept` is taken, or else the first."""
    gap = np.inf
    if len(problem.reward) > bellman.FEW_CHOICES * problem.states:
        gap = 4 * bellman.plain_error(problem).at(largest(problem.reward) + largest(values))
    return _residual(problem, values, kept, gap, _EachChoice())


def shaped(problem: Problem, values: Reals) -> Problem:
    each = _EachChoice(np.empty(len(problem.reward)), np.empty(len(problem.reward)))
    _residual(problem, values, None, np.inf, each)
    return problem.with_rewards(*each)


def shaped_in_two_doubles(problem: Problem, values: Reals) -> Problem:
    """The values must be 0 where there is no choice."""
    each = _EachChoice(np.empty(len(problem.reward)), np.empty(len(problem.reward)))
    arguments = problem, values, bellman.vector_of(problem, values, with_errors=True), each
    run_shared(_shape, 10 * problem.size, problem.states, *arguments)
    each.error[:] += _absolute(problem, values)
    return problem.with_rewards(*each)


def _residual(
    problem: Problem, values: Reals, kept: Ints | None, gap: float, each: _EachChoice
) -> Residual:
    count = problem.states
    values[:-1][~problem.acting()] = values[-1] = 0  # Whatever a search has left there.
    policy = np.full(count, -1, np.int32) if kept is None else kept.copy()
    found = values, policy, np.empty(count)
    vector = bellman.vector_of(problem, values, with_errors=True)
    arguments = problem, vector, _absolute(problem, values), gap, *found, each
    parts = np.array(run_shared(_find_residual, problem.size, count, *arguments))
    lowest, highest = parts.min(axis=0).tolist(), parts.max(axis=0).tolist()
    return Residual(*found, lowest[0], highest[1], lowest[2], highest[3])


def _absolute(problem: Problem, values: Reals) -> float:
    return problem.errors.absolute(largest(values) if problem.errors.misplaced else 0.0)


def _find_residual(
    first: int,
    last: int,
    problem: Problem,
    vector: Vector,
    absolute: float,
    gap: float,
    values: Reals,
    policy: Ints,
    advantages: Reals,
    each: _EachChoice,
) -> tuple[float, float, float, float]:
    least = lowest = np.inf
    most = highest = -np.inf
    overflow = 0.0
    for state in range(max(first, 0), last):
        own, kept, chosen = values[state], policy[state], -1
        best = low = to_beat = 0.0
        begin, end = contenders(problem, state, problem.reward, 0, vector.value, 0, gap)
        for choice in range(max(begin, 0), end):
            found, error, size = advantage(problem, choice, problem.reward[choice], own, vector, 0)
            error += absolute
            if len(each.advantage):
                each.advantage[choice], each.error[choice] = found, error
            highest = max(highest, found + error)
            overflow += 0.0 * error  # A nan must not get lost in `min` and `max`.
            noise = 4 * UNIT * (size + abs(own))
            score = found + 2 * noise if choice == kept else found
            if chosen < 0 or score > to_beat:
                chosen, best, low, to_beat = choice, found, found - error, score + noise
        policy[state], advantages[state] = chosen, best
        least, most = min(least, best), max(most, best)
        if chosen >= 0:
            lowest = min(lowest, low)
    return least + overflow, most + overflow, lowest + overflow, highest + overflow


def _shape(
    first: int, last: int, problem: Problem, values: Reals, vector: Vector, each: _EachChoice
) -> None:
    """Each remainder is a rounding's worth of the size, and there are under 6 (n + 2) of them."""
    first_choice, rewards, first_transition, target, probability, _, _, _, _ = problem
    termination, errors, has_posts = problem.termination, problem.errors, len(vector.error) > 0
    parts = 0.0 if has_posts else errors.denominator
    for state in range(first, last):
        own = values[state]
        for choice in range(first_choice[state] + 0, first_choice[state + 1]):
            row, offset = row_of(problem, choice)
            begin, end = first_transition[row], first_transition[row + 1]
            drift = rest = spread = read = 0.0
            for at in range(begin, end):
                to = offset + target[at]
                rise, lost = two_sum(vector.value[to], -own)
                if has_posts:
                    lost += vector.remainder[to]
                    share = (end - begin + 10) * UNIT + errors.probability + errors.termination
                    read += probability[at] * (vector.error[to] + share * abs(lost))
                term, dropped = two_product(probability[at], rise)
                drift, spilt = two_sum(drift, term)
                rest, spread = rest + (probability[at] * lost + dropped + spilt), spread + abs(term)
                if parts:  # What the probability lacks of its fraction.
                    scaled, lost = two_product(probability[at], parts)
                    rest += (int(scaled + 0.5) - scaled - lost) / parts * rise
            ended = termination * (own + drift + rest)
            found, spilt = two_sum(rewards[choice], drift)
            each.advantage[choice] = found = (found - ended) + (rest + spilt)
            size = abs(rewards[choice]) + spread + abs(ended)
            error = errors.reward * abs(rewards[choice]) + 5 * UNIT * abs(found)
            if not parts:  # The second term is for probabilities that sum to 1 only nearly.
                error += errors.probability * spread + (end - begin - 1) * UNIT * abs(drift)
            error += (9 * UNIT + errors.termination) * (abs(ended) + termination * spread)
            error += (8 * (end - begin + 3) * UNIT + errors.probability) ** 2 * size
            error += (1.01 + errors.probability) * read
            each.error[choice] = error + bellman.reward_error(problem, choice)
