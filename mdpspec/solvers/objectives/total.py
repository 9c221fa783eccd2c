"""The undiscounted total reward, reduced to a problem that `transient` can solve.

    v(s) = max over policies of E[r(0) + r(1) + ...]               (Puterman 1994, chapter 7)

1. Each maximal end component of reward 0 becomes one state, which may also stop for 0 (de Alfaro
   1997). All its members have the same value.
2. Every loop that is left has a reward other than 0. If none of its rewards is positive, it loses.
   Otherwise its gain must be proven negative; if not, no total is defined.
3. So a policy that does not end loses without limit: this is a stochastic shortest path problem.
   States from which no policy ends with probability 1 are worth -inf; they are removed, with every
   choice that may lead to them. So are those that `qualitative` settles.

`solve_proper` is for the expected reachability reward of model checking, where no amount is
negative and a policy that may never end (an improper one) is worth infinity. With costs, staying in
a component of step 1 is given a cost. With rewards, a state that can reach an end component is
worth infinity, and in the rest every policy is proper.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpspec.solvers.expansion import with_posts_as_states
from mdpspec.solvers.graph import reachability
from mdpspec.solvers.graph.reachability import Topology
from mdpspec.solvers.graph.reductions import lifted, quotient_of, subproblem, widened
from mdpspec.solvers.objectives import qualitative
from mdpspec.solvers.objectives.gains import gains_of
from mdpspec.solvers.objectives.request import Request
from mdpspec.solvers.objectives.transient import solve_transient
from mdpspec.solvers.problem import Answer, Problem, largest, merged, picked, restricted
from mdpspec.support.arrays import Bools, Ints, Reals


class Loop(NamedTuple):
    choices: Ints
    gains: bool  # Otherwise its rewards average 0, as far as doubles can tell.


class UnboundedError(Exception):
    """A start can reach a loop that leaves the total undefined."""

    def __init__(self, loop: Loop) -> None:
        self.loop = loop


def solve_total(
    problem: Problem, starts: Bools, request: Request, topology: Topology | None = None
) -> Answer:
    """Where no start can reach an unbounded loop, the states that can are given the value nan."""
    if problem.is_shared:
        return _solve_shared(problem, starts, request)
    topology = topology or Topology(problem)
    if problem.reward.max(initial=-1) < 0:
        return solve_shortest_path(problem, request, topology)
    label, inside = topology.end_components(problem.reward == 0)
    if not inside.any():
        return _without_free_loops(problem, starts, request, topology)
    # A slight error in the pay for staying makes a way out that is as good the safer choice.
    error = min(request.tolerance, largest(problem.reward) or request.tolerance) / 1000
    quotient = quotient_of(problem, label, inside, np.zeros(problem.states), error)
    del topology
    try:
        starts = np.bincount(quotient.label[:-1], starts) > 0
        answer = _without_free_loops(quotient.problem, starts, request, Topology(quotient.problem))
    except UnboundedError as found:
        choices = quotient.origin[found.loop.choices]
        raise UnboundedError(found.loop._replace(choices=choices)) from None
    is_unproven = len(problem.reward_error) and problem.reward_error[inside].any()
    answer = answer._replace(has_unproven_loop=bool(is_unproven))
    return lifted(problem, inside, quotient, answer, problem.first_best(inside * 1.0))


def _solve_shared(problem: Problem, starts: Bools, request: Request) -> Answer:
    flat = with_posts_as_states(problem, "the total without a discount")
    try:
        answer = solve_total(flat, np.pad(starts, (0, flat.states - len(starts))), request)
    except UnboundedError as found:
        choices = found.loop.choices[found.loop.choices < len(problem.reward)]
        raise UnboundedError(found.loop._replace(choices=choices)) from None
    return answer.of_first(problem.states)


def _without_free_loops(
    problem: Problem, starts: Bools, request: Request, topology: Topology
) -> Answer:
    """Step 2. A choice that may end is in no loop."""
    if ((problem.reward > 0) & ~problem.may_end()).any():
        everything = np.ones(len(problem.reward), np.bool_)
        label, inside = topology.end_components(everything)
        mixed = np.isin(label[:-1], label[problem.owners()[inside & (problem.reward > 0)]])
        unbounded = _unbounded(problem, starts, label, inside, mixed) if mixed.any() else mixed
        if unbounded.any():
            defined = ~reachability.can_reach(problem, unbounded)
            part, origin = restricted(problem, defined, everything)
            return widened(problem, defined, origin, solve_shortest_path(part, request), math.nan)
    return solve_shortest_path(problem, request, topology)


def _unbounded(problem: Problem, starts: Bools, label: Ints, inside: Bools, mixed: Bools) -> Bools:
    """The states of the end components that cannot be proven to lose."""
    part, origin = restricted(problem, mixed, inside)
    component = reachability.numbered(label[:-1][mixed])
    for share in (1e-3, 1e-8, 1e-15):
        gains = gains_of(part, component, Request(share * largest(part.reward)))
        if ((gains.high < 0) | (gains.low > 0)).all():
            break
    unbounded = np.zeros(problem.states, np.bool_)
    unbounded[mixed] = gains.high[component] >= 0
    met = unbounded & reachability.reached_from(problem, starts) if unbounded.any() else unbounded
    if met.any():
        loop = _loop_of(part, gains.policy, met[mixed])
        is_gaining = bool(gains.low[component[part.owners()[loop[0]]]] > 0)
        raise UnboundedError(Loop(origin[loop], is_gaining))
    return unbounded


def _loop_of(problem: Problem, policy: Ints, among: Bools) -> Ints:
    """The choices of one recurrent class of a policy, in the order in which a walk meets them."""
    chosen = np.zeros(len(problem.reward), np.bool_)
    chosen[policy[among]] = True
    recurrent = reachability.end_components(problem, chosen)[1]
    walk = [int(np.argmax(np.where(recurrent, problem.reward, -np.inf)))]
    met = set(walk)
    for choice in walk:
        targets = problem.target[slice(*problem.first_transition[choice : choice + 2])]
        walk += sorted(set(policy[targets].tolist()) - met)
        met.update(policy[targets].tolist())
    return np.array(walk)


def solve_shortest_path(
    problem: Problem, request: Request, topology: Topology | None = None
) -> Answer:
    """Step 3."""
    topology = topology or Topology(problem)
    if not topology.all_can_end():
        reach, safe = topology.almost_surely_ending()
        finite = reach.distance[:-1] >= 0
        part, origin = restricted(problem, finite, safe)
        return widened(problem, finite, origin, solve_shortest_path(part, request), -math.inf)
    if not (known := qualitative.settle(topology, request.tolerance / 4)):
        return _solve_numerically(topology, request)
    del topology
    open_states = (known.policy < 0) & problem.acting()
    if not open_states.any():
        return known
    part, origin = subproblem(problem, open_states, known.values)
    rest = request._replace(tolerance=request.tolerance - known.bound)
    return known.completed(open_states, origin, _solve_numerically(Topology(part), rest))


def _solve_numerically(topology: Topology, request: Request) -> Answer:
    problem = topology.problem
    relaxation = partial(_by_aggregation, problem, request) if request.allows_aggregation else None
    return solve_transient(problem, request, request.method(problem, topology), relaxation)


def _by_aggregation(problem: Problem, request: Request, values: Reals) -> Reals:
    """An upper bound for a problem in which a policy can linger almost for free and for ever.

    No margin is small enough for such episodes. But merging any states into one, with all their
    choices, can only raise values, and hardly does so where the values are level.
    """
    owners, targets = problem.owners(), values[problem.target]
    lowest, highest = (problem.over_targets(pick, targets) for pick in (np.minimum, np.maximum))
    slope = np.maximum(highest - values[owners], values[owners] - lowest)
    is_level = (problem.reward == 0) & (slope <= request.tolerance / 100)
    label = reachability.components(problem, is_level)
    count = int(label.max())
    if count == problem.states:
        return np.full(len(values), math.inf)
    label = (label - 1) % (count + 1)  # The end comes last.
    leaving = label[problem.target] != problem.per_transition(label[owners])
    kept = problem.over_targets(np.logical_or, leaving) | (problem.reward > 0)
    relaxed = merged(problem, kept, label, count)[0]
    request = request.scaled(1 / 4)._replace(allows_aggregation=False)
    answer = solve_total(relaxed, np.zeros(count, np.bool_), request)
    return np.nextafter(answer.values + answer.bound, np.inf)[label]


def solve_proper(topology: Topology, are_costs: bool, request: Request) -> Answer:
    problem = topology.problem
    if problem.is_shared:
        topology = Topology(with_posts_as_states(problem, "the total without a discount"))
    return (_least_cost if are_costs else _most_reward)(topology, request).of_first(problem.states)


def _least_cost(topology: Topology, request: Request) -> Answer:
    problem = topology.problem
    label, inside = topology.end_components(problem.reward == 0)
    if not inside.any():
        return solve_shortest_path(problem, request, topology)
    cost = np.full(problem.states, -largest(problem.reward) or -1.0)
    quotient = quotient_of(problem, label, inside, cost)
    merged = quotient.problem
    stays = merged.per_transition(quotient.origin < 0)
    merged.target[stays] = merged.per_transition(merged.owners())[stays]
    answer = solve_shortest_path(merged, request)
    return lifted(problem, inside, quotient, answer, problem.first_best(inside * 1.0))


def _most_reward(topology: Topology, request: Request) -> Answer:
    problem = topology.problem
    everything = np.ones(len(problem.reward), np.bool_)
    inside = topology.end_components(everything)[1]
    if not inside.any():
        return solve_shortest_path(problem, request, topology)
    distance = reachability.reaching(problem, np.unique(problem.owners()[inside])).distance
    finite = distance[:-1] < 0
    towards = reachability.attractor_policy(
        problem, np.where(distance < 0, len(distance), distance), everything
    )
    policy = np.where(distance[:-1] == 0, problem.first_best(inside * 1.0), towards)
    values = np.append(np.full(problem.states, math.inf), 0)
    if not finite.any():
        return Answer(values, policy, 0.0)
    part, origin = restricted(problem, finite, everything)
    answer = solve_shortest_path(part, request)
    values[:-1][finite], policy[finite] = answer.values[:-1], picked(origin, answer.policy)
    return answer._replace(values=values, policy=policy)
