"""The long-run reward per step, for any chain structure and any period.

Every policy comes to stay in an end component: a set whose states can all reach each other. There
the best gain is the same from every state. Advantages (see `residuals`) have the same long-run mean
as rewards, for any values and any policy. So the best gain is at most the largest advantage in the
component, and the greedy policy gains at least its own smallest one.

Values that make these two meet come from discounted problems with a very small leak, each solved
for the advantages that the last one left. Where to stay is then a problem of total reward: each
component becomes one state that can stop and be paid its gain. That is a weighted mean of gains, so
their error carries over without growing.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mdpspec.solvers import bellman
from mdpspec.solvers.certificates.bounds import WIDER, Search
from mdpspec.solvers.certificates.residuals import Details, finely_shaped, shaped, survey
from mdpspec.solvers.expansion import flattened
from mdpspec.solvers.graph import reachability
from mdpspec.solvers.graph.quotient import merge_sets, unmerged
from mdpspec.solvers.objectives.total import Method, solve_losing
from mdpspec.solvers.objectives.transient import in_earnest
from mdpspec.solvers.problem import NO_DOUBT, UNSHARED, Answer, Problem, largest, restricted
from mdpspec.solvers.search import default
from mdpspec.solvers.search.modified_policy_iteration import mix
from mdpspec.support.arrays import Array, Ints, Reals
from mdpspec.support.floats import UNIT

LEAKS = (1e-8, 1e-12)


class Gains(NamedTuple):
    """For each component, bounds on its gain; the policy gains at least `low`."""

    low: Reals
    high: Reals
    policy: Ints
    doubt: float  # The most that rounding adds to either side.
    residual: Problem  # Its rewards are the advantages that gave the bounds.

    @property
    def width(self) -> float:
        return float((self.high - self.low).max())


# Gives what each choice loses, once, against the best one that stays in its component.
Loss = Callable[[], Reals]


def solve_average(problem: Problem, tolerance: float, method: Method) -> tuple[Answer, Loss]:
    """Mostly all states have one gain, which needs no end components to be proven."""
    is_large = problem.shared.flat_size > default.TINY_FLAT_SIZE or (
        problem.states > default.DENSE_STATES and not problem.is_shared
    )
    if is_large and method is default.default_search and problem.endless():
        values, settled = mix(problem, lambda _: 0.9 * tolerance)
        if settled and (answer := _common_gain(problem, values)).bound <= tolerance:
            return answer, partial(_loss_at, problem, values, answer.policy)
        del values
        if problem.shared.flat_size > default.MODEST_FLAT_SIZE:
            one = np.zeros(problem.states, np.int32)
            gains = _in_doubles(problem, one, tolerance / 2, method(problem, None))
            if _finished(gains, tolerance / 2):
                answer = _between(gains.low[0], gains.high[0], gains.policy)
                return answer, partial(_loss_at, gains.residual, 0 * answer.values, gains.policy)
    flat = flattened(problem, "the average of a model with several end components")
    answer, loss = _by_components(flat, tolerance, method)
    return answer, partial(np.asarray, loss)


def _common_gain(problem: Problem, values: Reals) -> Answer:
    """Odoni's bounds: every state's gain lies within the range of the advantages."""
    found = survey(problem, values)
    return _between(found.low, found.high, found.policy)


def _between(low: float, high: float, policy: Ints) -> Answer:
    gain = np.full(len(policy) + 1, (low + high) / 2)
    gain[-1] = 0
    return Answer(gain, policy, float((high - low) / 2 + 2 * UNIT * abs(gain[0])) * WIDER)


def _loss_at(problem: Problem, values: Reals, policy: Ints) -> Reals:
    q = bellman.q_values(problem, values)
    return np.asarray(np.maximum(problem.per_choice(q[policy]) - q, 0))


def _by_components(problem: Problem, tolerance: float, method: Method) -> tuple[Answer, Reals]:
    label, inside = reachability.end_components(problem, np.ones(len(problem.reward), np.bool_))
    staying = problem.over_choices(np.logical_or, inside)
    whole = inside.all() and staying.all()
    part, origin = (problem, None) if whole else restricted(problem, staying, inside)
    component = reachability.numbered(label[:-1][staying])
    gains = gains_of(part, component, tolerance / 2, method)
    gain, policy = np.zeros(problem.states + 1), np.full(problem.states, -1, np.int32)
    gain[:-1][staying] = ((gains.low + gains.high) / 2)[component]
    policy[staying] = gains.policy if origin is None else origin[gains.policy]
    bound = (gains.width / 2 + 2 * UNIT * largest(gain)) * WIDER
    answer = Answer(gain, policy, bound, cut_short=not _finished(gains, tolerance / 2))
    advantage = gains.residual.reward
    loss = lost = np.maximum(part.per_choice(advantage[gains.policy]) - advantage, 0)
    del gains, advantage, part
    if not whole:
        loss = np.zeros(len(inside))
        loss[origin] = lost
        unpaid = problem._replace(
            reward=np.zeros(len(inside)), doubt=NO_DOUBT, errors=problem.errors._replace(step=0.0)
        )
        merger = merge_sets(unpaid, label, inside, gain)
        route = solve_losing(merger.problem, tolerance / 2, method)
        bound, cut_short = (route.bound + answer.bound) * WIDER, route.cut_short or answer.cut_short
        route = route._replace(bound=bound, cut_short=cut_short)
        answer = unmerged(problem, inside, merger, route, policy)
        loss[(merger.origin[route.policy] >= 0)[merger.label[problem.owners()]]] = 0
    return answer, loss


def gains_of(problem: Problem, label: Ints, tolerance: float, method: Method) -> Gains:
    """Bound the gains of a problem that consists of end components, to `tolerance` either way.

    `label` numbers the components from 0.
    """
    search = method(problem, None)
    gains = _in_doubles(problem, label, tolerance, search)
    if gains.width > 2 * tolerance and len(gains.residual.doubt):
        gains = min(gains, _weighed(gains.residual, label, tolerance, search), key=_width)
    # A long-run share is a ratio of sums of products of fewer than n chances (the Markov chain tree
    # theorem). So the errors of the chances move no gain by more than this.
    sway = 2.25 * problem.states * problem.errors.probability * largest(problem.reward)
    may_help = gains.width > 4 * sway or not _finished(gains, tolerance)
    if gains.width > 2 * tolerance and may_help and in_earnest.get():
        doubt = np.full(len(problem.reward), sway) + (problem.doubt if len(problem.doubt) else 0)
        gains = _in_decimals(problem._replace(doubt=doubt), label, tolerance, gains)
    return gains


def _width(gains: Gains) -> float:
    return gains.width


def _in_doubles(problem: Problem, label: Ints, tolerance: float, search: Search) -> Gains:
    gains = _bounded(problem, label)
    for leak in LEAKS:
        gains = _with_leak(gains, label, tolerance, search, leak)
    return gains


def _weighed(residual: Problem, label: Ints, tolerance: float, search: Search) -> Gains:
    """Doubt is large where values are steep, but such states are seldom visited. To weigh it by
    visits, bound the gain once with all doubts against us and once with all of them for us."""
    ends = (residual.reward + side * 2 * residual.doubt for side in (-1, 1))
    worst, best = (
        _in_doubles(residual._replace(reward=end, doubt=NO_DOUBT), label, tolerance / 2, search)
        for end in ends
    )
    return worst._replace(high=best.high)


def _in_decimals(problem: Problem, label: Ints, tolerance: float, best: Gains) -> Gains:
    """For values too steep for doubles. The problem's doubt must cover its chances' rounding."""
    from mdpspec.solvers import decimals

    search, start = decimals.PreciseSearch(), _bounded(problem, label)
    for length in decimals.LENGTHS:
        with decimals.precision(length):
            found = _with_leak(
                start, label, tolerance, search, decimals.number(10) ** (-length // 2)
            )
            best = min(best, found, key=_width)
            if _finished(found, tolerance):
                break
    return best


def _with_leak(gains: Gains, label: Ints, tolerance: float, search: Search, leak: Any) -> Gains:
    """Go on while each round halves the gap."""
    while not _finished(gains, tolerance):
        residual = gains.residual
        # Taking out a guess of the gain keeps the discounted values small.
        guess = np.bincount(label, residual.reward[gains.policy]) / np.bincount(label)
        reward = residual.reward - (guess if len(guess) == 1 else residual.per_choice(guess[label]))
        values = search(residual._replace(reward=reward, leak=leak), lambda _: tolerance / 2).values
        del reward
        before, gains = gains, _bounded(_left_by(residual, values, tolerance), label)
        if not gains.width < before.width / 2:
            return min(before, gains, key=_width)
        del before, values
    return gains


def _left_by(residual: Problem, values: Array, tolerance: float) -> Problem:
    """The residual problem, in arithmetic that is fine enough for the tolerance if any is."""
    if values.dtype == object:
        from mdpspec.solvers import decimals

        return decimals.rounded(shaped(residual, values, exact_chances=True))
    left = shaped(residual, values)
    if largest(left.doubt) < tolerance / 4:
        return left
    del left
    return finely_shaped(residual, values)


def _finished(gains: Gains, tolerance: float) -> bool:
    """Whether the gap is within the tolerance, or is mostly doubt, which no search can remove."""
    return gains.width <= max(2 * tolerance, 8 * gains.doubt)


def _bounded(residual: Problem, label: Ints) -> Gains:
    each = Details(low=np.empty(residual.states), high=np.empty(residual.states))
    # At values of 0 the transitions add nothing, so they are left out.
    no_rows = np.zeros(len(residual.reward) + 1, np.uint32)
    bare = residual._replace(first_transition=no_rows, target=residual.target[:0], shared=UNSHARED)
    found = survey(bare, np.zeros(residual.states + 1), details=each)
    low, high = np.full(label.max() + 1, np.inf), np.full(label.max() + 1, -np.inf)
    np.minimum.at(low, label, each.low)
    np.maximum.at(high, label, each.high)
    return Gains(low, high, found.policy, largest(found.step - each.low), residual)
