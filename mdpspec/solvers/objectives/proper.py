"""The total up to the end, where a policy that may never end (an improper one) is worth infinity.

This is the expected reachability reward of probabilistic model checking. No amount is negative.

- Costs: a loop that is free must not be a place to stay. Each such maximal end component becomes
  one state, in which staying has a cost. Every improper policy then costs infinitely much.
- Rewards: a state that can reach an end component is worth infinity. In the rest, every policy
  is proper.
"""

import math

import numpy as np

from mdpspec.solvers.expansion import with_posts_as_states
from mdpspec.solvers.graph import reachability
from mdpspec.solvers.graph.quotient import lifted, quotient_of
from mdpspec.solvers.graph.reachability import Topology
from mdpspec.solvers.objectives.request import Request
from mdpspec.solvers.objectives.total import solve_shortest_path
from mdpspec.solvers.problem import Answer, largest, picked, restricted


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
