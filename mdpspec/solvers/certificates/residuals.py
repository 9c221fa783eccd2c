"""The Bellman residual of any values v: the range of their advantages, with its error bounded.

The advantages of v, taken as rewards, make a problem whose values are the old ones less v, for
every policy that ends. `shaped` builds it; solving it recovers the digits that v could not hold.
`finely_shaped` keeps what each operation rounds off. That leaves the errors of r and of the leak,
and those of the probabilities unless their common denominator is known.
"""

from typing import Any, NamedTuple

import numpy as np

from mdpspec.solvers import bellman
from mdpspec.solvers.bellman import Vector, advantage, contenders, row_of
from mdpspec.solvers.problem import NO_DOUBT, Problem, largest
from mdpspec.solvers.scheduling import run_shared
from mdpspec.support.arrays import Array, Ints, Reals
from mdpspec.support.floats import UNIT, two_product, two_sum


class Survey(NamedTuple):
    """Values, a greedy policy, and for each state what one more step would add."""

    values: Array
    policy: Ints
    step: Array  # The advantage of the policy's choice.
    least: Any  # The range of the steps.
    most: Any
    low: Any  # The true advantages of the policy's choices are at least this,
    high: Any  # and those of all choices are at most this.

    def residual(self, centred: bool = False) -> Any:
        """The largest step; or its distance from the mid-range, where a common shift is free."""
        return (self.most - self.least) / 2 if centred else max(self.most, -self.least)


class Details(NamedTuple):
    """What a survey can also write down. Each pair is empty if it is not wanted."""

    advantage: Array = NO_DOUBT  # For each choice.
    doubt: Array = NO_DOUBT
    low: Reals = NO_DOUBT  # For each state.
    high: Reals = NO_DOUBT


def survey(
    problem: Problem,
    values: Array,
    held: Ints | None = None,
    details: Details = Details(),  # noqa: B008
    exact_chances: bool = False,
) -> Survey:
    """Of choices that tie up to rounding, the one `held` is taken, or else the first.

    With decimal values, `exact_chances` leaves the chances' own rounding to the caller.
    """
    count = problem.states
    values[:-1][~problem.acting()] = values[-1] = 0  # Whatever a search has left there.
    policy = np.full(count, -1, np.int32) if held is None else held.copy()
    found = values, policy, np.empty(count, values.dtype)
    absolute = _absolute(problem, values)
    if values.dtype == object:
        from mdpspec.solvers import decimals

        return Survey(*found, *decimals.survey(problem, exact_chances, absolute, *found, details))
    gap = np.inf
    if not len(details.advantage) and len(problem.reward) > bellman.FEW_CHOICES * count:
        gap = 4 * bellman.plain_error(problem, largest(problem.reward), largest(values))
    vector = bellman.vector_of(problem, values, with_errors=True)
    parts = run_shared(
        _survey, problem.size, count, problem, vector, absolute, gap, *found, details
    )
    if len(parts) == 1:
        return Survey(*found, *parts[0])
    lowest, highest = np.min(parts, axis=0).tolist(), np.max(parts, axis=0).tolist()
    return Survey(*found, lowest[0], highest[1], lowest[2], highest[3])


def shaped(problem: Problem, values: Array, exact_chances: bool = False) -> Problem:
    """Its rewards are in the arithmetic of the values."""
    advantage, doubt = (np.empty(len(problem.reward), values.dtype) for _ in range(2))
    survey(problem, values, None, Details(advantage, doubt), exact_chances)
    return _with_rewards(problem, advantage, doubt)


def finely_shaped(problem: Problem, values: Reals) -> Problem:
    """The values must be 0 where there is no choice."""
    advantage, doubt = np.empty(len(problem.reward)), np.empty(len(problem.reward))
    arguments = problem, values, bellman.vector_of(problem, values, True), advantage, doubt
    run_shared(_shape, 10 * problem.size, problem.states, *arguments)
    doubt += _absolute(problem, values)
    return _with_rewards(problem, advantage, doubt)


def _with_rewards(problem: Problem, reward: Array, doubt: Array) -> Problem:
    errors = problem.errors._replace(reward=0.0, step=0.0)
    return problem._replace(reward=reward, doubt=doubt, errors=errors)


def _absolute(problem: Problem, values: Array) -> float:
    return problem.errors.absolute(float(largest(values)) if problem.errors.misplaced else 0.0)


def unit_of(values: Array) -> Any:
    """The relative error of one rounding in the arithmetic of these values."""
    if values.dtype != object:
        return UNIT
    from mdpspec.solvers import decimals

    return decimals.unit()


def _survey(
    first: int,
    last: int,
    problem: Problem,
    vector: Vector,
    absolute: float,
    gap: float,
    values: Reals,
    policy: Ints,
    step: Reals,
    details: Details,
) -> tuple[float, float, float, float]:
    least = lowest = np.inf
    most = highest = -np.inf
    spoilt = 0.0
    for state in range(max(first, 0), last):
        own, held, chosen = values[state], policy[state], -1
        best = low = high = to_beat = 0.0
        begin, end = contenders(problem, state, problem.reward, 0, vector.value, 0, gap)
        for choice in range(max(begin, 0), end):
            found, doubt, size = advantage(problem, choice, problem.reward[choice], own, vector, 0)
            doubt += absolute
            if len(details.advantage):
                details.advantage[choice], details.doubt[choice] = found, doubt
            high = found + doubt if chosen < 0 else max(high, found + doubt)
            spoilt += 0.0 * doubt  # An overflow must not get lost in `min` and `max`.
            noise = 4 * UNIT * (size + abs(own))
            score = found + 2 * noise if choice == held else found
            if chosen < 0 or score > to_beat:
                chosen, best, low, to_beat = choice, found, found - doubt, score + noise
        policy[state], step[state] = chosen, best
        if len(details.low):
            details.low[state], details.high[state] = low, high
        least, most = min(least, best), max(most, best)
        if chosen >= 0:
            lowest, highest = min(lowest, low), max(highest, high)
    return least + spoilt, most + spoilt, lowest + spoilt, highest + spoilt


def _shape(
    first: int,
    last: int,
    problem: Problem,
    values: Reals,
    vector: Vector,
    advantages: Reals,
    doubts: Reals,
) -> None:
    """Each rest is a rounding's worth of the size, and there are under 6 (n + 2) of them."""
    first_choice, rewards, first_transition, target, probability, leak, given, errors, _ = problem
    has_posts = len(vector.error) > 0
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
                    unsure = (end - begin + 10) * UNIT + errors.probability
                    read += probability[at] * (vector.error[to] + unsure * abs(lost))
                term, dropped = two_product(probability[at], rise)
                drift, spilt = two_sum(drift, term)
                rest, spread = rest + (probability[at] * lost + dropped + spilt), spread + abs(term)
                if parts:  # What the probability lacks of its fraction.
                    scaled, lost = two_product(probability[at], parts)
                    rest += (int(scaled + 0.5) - scaled - lost) / parts * rise
            leaked = leak * (own + drift + rest)
            found, spilt = two_sum(rewards[choice], drift)
            advantages[choice] = found = (found - leaked) + (rest + spilt)
            size = abs(rewards[choice]) + spread + abs(leaked)
            doubt = errors.reward * abs(rewards[choice]) + 5 * UNIT * abs(found)
            if not parts:  # The second term is for probabilities that sum to 1 only nearly.
                doubt += errors.probability * spread + (end - begin - 1) * UNIT * abs(drift)
            doubt += (9 * UNIT + errors.leak) * (abs(leaked) + leak * spread)
            doubt += (8 * (end - begin + 3) * UNIT + errors.probability) ** 2 * size
            doubt += (1.01 + errors.probability) * read
            doubts[choice] = doubt + given[choice] if len(given) else doubt
