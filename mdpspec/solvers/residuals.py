"""How far any values v are from solving a problem: the only arithmetic that proofs rest on.

The advantage of a choice in state s is computed from differences:

    A = r + (1 - leak) * sum of p(t) * (v(t) - v(s)) - leak * v(s)

The chance of staying in s drops out, so it does not matter that stored probabilities sum to 1 only
up to rounding, and an exit of 1e-12 keeps all its digits. Let the size of a choice be the same sum
with every term positive. A term passes through at most n + 6 roundings, where n counts the targets,
and each stored number may stand for one that is 4 roundings away; a chance 8, since a mixed
policy adds its own. So the true advantage is within

    doubt = (n + 16) * 2^-53 * size

of A; the 2 to spare cover terms of second order and the rounding of the doubt itself. The doubts
that the problem states, of its rewards and of its leak, are added.

The advantages of v, taken as rewards, make a problem whose values are the old ones less v, for
every policy that ends. `shaped` builds it; solving it recovers the digits that v could not hold.
`finely_shaped` keeps what each operation rounds off. That leaves the 4 roundings of r and of the
leak, and those of the chances unless all in a row are simple ratios (see `ratios`).
"""

from typing import Any, NamedTuple

import numpy as np

from mdpspec.arrays import Array, Ints, Reals
from mdpspec.solvers.problem import NO_DOUBT, Problem
from mdpspec.solvers.ratios import UNIT, denominator, product, shortfall, total
from mdpspec.solvers.running import run_shared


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
    if values.dtype == object:
        from mdpspec.solvers import digits

        least_doubt = digits.least_doubt(problem, exact_chances)
        constants = digits.unit(), least_doubt, digits.number("inf")
        ranges = _survey(0, count, digits.widened(problem), *constants, *found, details)
        return Survey(*found, *ranges)
    parts = run_shared(
        _survey, problem.size, count, problem, UNIT, 16 * UNIT, np.inf, *found, details
    )
    if len(parts) == 1:
        return Survey(*found, *parts[0])
    lowest, highest = np.min(parts, axis=0).tolist(), np.max(parts, axis=0).tolist()
    return Survey(*found, lowest[0], highest[1], lowest[2], highest[3])


def shaped(problem: Problem, values: Array, exact_chances: bool = False) -> Problem:
    """Its rewards are in the arithmetic of the values."""
    advantage, doubt = (np.empty(len(problem.reward), values.dtype) for _ in range(2))
    survey(problem, values, None, Details(advantage, doubt), exact_chances)
    return problem._replace(reward=advantage, doubt=doubt)


def finely_shaped(problem: Problem, values: Reals) -> Problem:
    """The values must be 0 where there is no choice."""
    advantage, doubt = np.empty(len(problem.reward)), np.empty(len(problem.reward))
    run_shared(_shape, 10 * problem.size, problem.states, problem, values, advantage, doubt)
    return problem._replace(reward=advantage, doubt=doubt)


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
    least_doubt: Any,
    infinity: Any,
    values: Array,
    policy: Ints,
    step: Array,
    details: Details,
) -> tuple[Any, Any, Any, Any]:
    """Written without real literals, so that it also runs on decimals."""
    first_choice, rewards, first_transition, target, probability, leak, given, leak_doubt = problem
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
            doubt = ((end - begin) * unit + least_doubt) * size
            if leak_doubt:
                doubt += leak_doubt * (abs(leaked) + leak * spread)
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
    first_choice, rewards, first_transition, target, probability, leak, given, leak_doubt = problem
    for state in range(first, last):
        own = values[state]
        for choice in range(first_choice[state], first_choice[state + 1]):
            begin, end = first_transition[choice], first_transition[choice + 1]
            drift = rest = spread = lacking = 0.0
            parts = 1.0
            for at in range(begin, end):
                rise, lost = total(values[target[at]], -own)
                term, dropped = product(probability[at], rise)
                drift, spilt = total(drift, term)
                rest, spread = rest + (probability[at] * lost + dropped + spilt), spread + abs(term)
                parts = denominator(probability[at]) if parts else 0.0
                lacking += shortfall(probability[at], parts) * rise if parts else 0.0
            rest += lacking if parts else 0.0
            leaked = leak * (own + drift + rest)
            advantage, spilt = total(rewards[choice], drift)
            advantages[choice] = advantage = (advantage - leaked) + (rest + spilt)
            stored = abs(rewards[choice]) + (0.0 if parts else 2 * spread)
            size = abs(rewards[choice]) + spread + abs(leaked)
            doubt = 5 * UNIT * (stored + abs(advantage))
            doubt += (9 * UNIT + leak_doubt) * (abs(leaked) + leak * spread)
            doubt += (8 * (end - begin + 3) * UNIT) ** 2 * size
            doubts[choice] = doubt + given[choice] if len(given) else doubt
