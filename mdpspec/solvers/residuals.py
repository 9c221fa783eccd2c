"""How far any values v are from solving a problem: the only arithmetic that proofs rest on.

The advantage of a choice in state s is computed from differences:

    A = r + (1 - leak) * sum of p(t) * (v(t) - v(s)) - leak * v(s)

The chance of staying in s drops out, so it does not matter that stored probabilities sum to 1 only
up to rounding, and an exit of 1e-12 keeps all its digits. Let the size of a choice be the same sum
with every term positive. A term passes through at most n + 6 roundings, where n counts the targets.
So the advantage of the stored numbers is within

    doubt = (n + 10) * 2^-53 * size

of A; the rest covers the rounding of the leak and of the doubt itself, and second order. The errors
that the problem states, of its probabilities, its rewards and its leak, are added.

The advantages of v, taken as rewards, make a problem whose values are the old ones less v, for
every policy that ends. `shaped` builds it; solving it recovers the digits that v could not hold.
`finely_shaped` keeps what each operation rounds off. That leaves the errors of r and of the leak,
and those of the probabilities unless their common denominator is known.
"""

from typing import Any, NamedTuple

import numpy as np

from mdpspec.solvers.problem import NO_DOUBT, Problem, largest
from mdpspec.solvers.running import run_shared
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
        from mdpspec.solvers import digits

        constants = digits.unit(), digits.number(absolute), digits.number("inf")
        ranges = _survey(
            0, count, digits.widened(problem, exact_chances), *constants, *found, details
        )
        return Survey(*found, *ranges)
    parts = run_shared(
        _survey, problem.size, count, problem, UNIT, absolute, np.inf, *found, details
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
    run_shared(_shape, 10 * problem.size, problem.states, problem, values, advantage, doubt)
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
    from mdpspec.solvers import digits

    return digits.unit()


def _survey(
    first: int,
    last: int,
    problem: Problem,
    unit: Any,
    absolute: Any,
    infinity: Any,
    values: Array,
    policy: Ints,
    step: Array,
    details: Details,
) -> tuple[Any, Any, Any, Any]:
    """Written without real literals, so that it also runs on decimals."""
    first_choice, rewards, first_transition, target, probability, leak, given, errors = problem
    least = lowest = infinity
    most = highest = -infinity
    spoilt = zero = unit - unit
    for state in range(first, last):
        own = values[state]
        leaked, held, chosen = leak * own, policy[state], -1
        best = low = high = to_beat = zero
        for choice in range(first_choice[state] + 0, first_choice[state + 1]):
            begin, end = first_transition[choice], first_transition[choice + 1]
            drift = spread = zero
            for at in range(begin, end):
                term = probability[at] * (values[target[at]] - own)
                drift += term
                spread += abs(term)
            advantage = rewards[choice] + (1 - leak) * drift - leaked
            size = abs(rewards[choice]) + spread + abs(leaked)
            doubt = (end - begin + 10) * unit * size + errors.probability * spread + absolute
            doubt += errors.reward * abs(rewards[choice])
            doubt += errors.leak * (abs(leaked) + leak * spread)
            if len(given):
                doubt += given[choice]
            if len(details.advantage):
                details.advantage[choice], details.doubt[choice] = advantage, doubt
            high = advantage + doubt if chosen < 0 else max(high, advantage + doubt)
            spoilt += zero * doubt  # An overflow must not get lost in `min` and `max`.
            noise = 4 * unit * (size + abs(own))
            score = advantage + 2 * noise if choice == held else advantage
            if chosen < 0 or score > to_beat:
                chosen, best, low, to_beat = choice, advantage, advantage - doubt, score + noise
        policy[state], step[state] = chosen, best
        if len(details.low):
            details.low[state], details.high[state] = low, high
        least, most = min(least, best), max(most, best)
        if chosen >= 0:
            lowest, highest = min(lowest, low), max(highest, high)
    return least + spoilt, most + spoilt, lowest + spoilt, highest + spoilt


def _shape(
    first: int, last: int, problem: Problem, values: Reals, advantages: Reals, doubts: Reals
) -> None:
    """Each rest is a rounding's worth of the size, and there are under 6 (n + 2) of them."""
    first_choice, rewards, first_transition, target, probability, leak, given, errors = problem
    parts = errors.denominator
    for state in range(first, last):
        own = values[state]
        for choice in range(first_choice[state], first_choice[state + 1]):
            begin, end = first_transition[choice], first_transition[choice + 1]
            drift = rest = spread = 0.0
            for at in range(begin, end):
                rise, lost = two_sum(values[target[at]], -own)
                term, dropped = two_product(probability[at], rise)
                drift, spilt = two_sum(drift, term)
                rest, spread = rest + (probability[at] * lost + dropped + spilt), spread + abs(term)
                if parts:  # What the probability lacks of its fraction.
                    scaled, lost = two_product(probability[at], parts)
                    rest += (int(scaled + 0.5) - scaled - lost) / parts * rise
            leaked = leak * (own + drift + rest)
            advantage, spilt = two_sum(rewards[choice], drift)
            advantages[choice] = advantage = (advantage - leaked) + (rest + spilt)
            size = abs(rewards[choice]) + spread + abs(leaked)
            doubt = errors.reward * abs(rewards[choice]) + 5 * UNIT * abs(advantage)
            if not parts:  # The second term is for probabilities that sum to 1 only nearly.
                doubt += errors.probability * spread + (end - begin - 1) * UNIT * abs(drift)
            doubt += (9 * UNIT + errors.leak) * (abs(leaked) + leak * spread)
            doubt += (8 * (end - begin + 3) * UNIT + errors.probability) ** 2 * size
            doubts[choice] = doubt + given[choice] if len(given) else doubt
