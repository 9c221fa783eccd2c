"""The long-run reward per step, for any chain structure and any period (Puterman 1994, ch. 8, 9).

Mostly all states have the same gain. The bounds of `gains` then close on the whole problem, and
relative value iteration finds the values for them.

Otherwise: every policy comes to stay in a maximal end component, where the best gain is the same
from every state. Where to stay is a problem of total reward, in which each component is one state
that can stop and be paid its gain (Ashok and others 2017). That is a weighted mean of gains, so
their error carries over without growing.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from mdpspec.solvers import bellman
from mdpspec.solvers.certificates.bounds import WIDER
from mdpspec.solvers.certificates.residuals import bellman_residual
from mdpspec.solvers.expansion import flattened
from mdpspec.solvers.graph import reachability
from mdpspec.solvers.graph.reductions import lifted, quotient_of
from mdpspec.solvers.objectives.gains import gains_in_doubles, gains_of
from mdpspec.solvers.objectives.request import Request
from mdpspec.solvers.objectives.total import solve_shortest_path
from mdpspec.solvers.problem import EMPTY, Answer, Problem, largest, restricted
from mdpspec.solvers.search import default
from mdpspec.solvers.search.modified_policy_iteration import modified_policy_iteration
from mdpspec.support.arrays import Ints, Reals
from mdpspec.support.floats import UNIT

# Gives what each choice loses, once, against the best one that stays in its component.
Loss = Callable[[], Reals]


def solve_average(problem: Problem, request: Request) -> tuple[Answer, Loss]:
    may_be_one = request.is_default and not default.is_small(problem) and problem.never_ends()
    if may_be_one and (found := _common_gain(problem, request)):
        return found
    flat = flattened(problem, "the average of a model with several end components")
    answer, loss = _by_components(flat, request.scaled(1 / 2))
    return answer, partial(np.asarray, loss)


def _common_gain(problem: Problem, request: Request) -> tuple[Answer, Loss] | None:
    tolerance = request.tolerance
    values, has_converged = modified_policy_iteration(problem, lambda _: 0.9 * tolerance)
    if has_converged:
        *_, low, high = found = bellman_residual(problem, values)
        policy = found.policy
        del found
        if (answer := _between(low, high, policy)).bound <= tolerance:
            return answer, partial(_loss_at, problem, values, policy)
    if problem.is_shared and not default.may_expand(problem):
        one, search = np.zeros(problem.states, np.int32), request.method(problem, None)
        gains = gains_in_doubles(problem, one, tolerance, search)
        if gains.meet(tolerance):
            answer = _between(gains.low[0], gains.high[0], gains.policy)
            return answer, partial(_loss_at, gains.left, 0 * values, gains.policy)
    return None


def _between(low: float, high: float, policy: Ints) -> Answer:
    gain = np.full(len(policy) + 1, (low + high) / 2)
    gain[-1] = 0
    return Answer(gain, policy, float((high - low) / 2 + 2 * UNIT * abs(gain[0])) * WIDER)


def _loss_at(problem: Problem, values: Reals, policy: Ints) -> Reals:
    return _loss_of(problem, bellman.q_values(problem, values), policy)


def _loss_of(problem: Problem, q: Reals, policy: Ints) -> Reals:
    return np.asarray(np.maximum(problem.per_choice(q[policy]) - q, 0))


def _by_components(problem: Problem, request: Request) -> tuple[Answer, Reals]:
    """The gains and the choice among them may each use up the tolerance."""
    label, inside = reachability.end_components(problem, np.ones(len(problem.reward), np.bool_))
    staying = problem.over_choices(np.logical_or, inside)
    is_whole = inside.all() and staying.all()
    part, origin = (problem, None) if is_whole else restricted(problem, staying, inside)
    component = reachability.numbered(label[:-1][staying])
    gains = gains_of(part, component, request)
    gain, policy = np.zeros(problem.states + 1), np.full(problem.states, -1, np.int32)
    gain[:-1][staying] = ((gains.low + gains.high) / 2)[component]
    policy[staying] = gains.policy if origin is None else origin[gains.policy]
    bound = (gains.width / 2 + 2 * UNIT * largest(gain)) * WIDER
    answer = Answer(gain, policy, bound, cut_short=not gains.meet(request.tolerance))
    lost = _loss_of(part, gains.left.reward, gains.policy)
    del gains, part
    if is_whole:
        return answer, lost
    loss = np.zeros(len(inside))
    loss[origin] = lost
    quotient = quotient_of(problem.with_rewards(np.zeros(len(inside)), EMPTY), label, inside, gain)
    route = solve_shortest_path(quotient.problem, request)
    bound, cut_short = (route.bound + answer.bound) * WIDER, route.cut_short or answer.cut_short
    route = route._replace(bound=bound, cut_short=cut_short)
    loss[(quotient.origin[route.policy] >= 0)[quotient.label[problem.owners()]]] = 0
    return lifted(problem, inside, quotient, route, policy), loss
