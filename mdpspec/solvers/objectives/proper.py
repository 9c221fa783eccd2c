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
from mdpspec.solvers.graph.quotient import merge_sets, unmerged
from mdpspec.solvers.objectives.total import Method, solve_total
from mdpspec.solvers.problem import Answer, Problem, largest, picked, restricted


def solve_proper(problem: Problem, are_costs: bool, tolerance: float, method: Method) -> Answer:
    flat = with_posts_as_states(problem, "the total without a discount")
    answer = (_least_cost if are_costs else _most_reward)(flat, tolerance, method)
    values = np.append(answer.values[: problem.states], 0)
    return answer._replace(values=values, policy=answer.policy[: problem.states])


def _total(problem: Problem, tolerance: float, method: Method) -> Answer:
    return solve_total(problem, np.ones(problem.states, np.bool_), tolerance, method)


def _least_cost(problem: Problem, tolerance: float, method: Method) -> Answer:
    label, inside = reachability.end_components(problem, problem.reward == 0)
    if not inside.any():
        return _total(problem, tolerance, method)
    cost = np.full(problem.states, -largest(problem.reward) or -1.0)
    merger = merge_sets(problem, label, inside, cost)
    merged = merger.problem
    stays = merged.per_transition(merger.origin < 0)
    merged.target[stays] = merged.per_transition(merged.owners())[stays]
    answer = _total(merged, tolerance, method)
    return unmerged(problem, inside, merger, answer, problem.first_best(inside * 1.0))


def _most_reward(problem: Problem, tolerance: float, method: Method) -> Answer:
    everything = np.ones(len(problem.reward), np.bool_)
    inside = reachability.end_components(problem, everything)[1]
    if not inside.any():
        return _total(problem, tolerance, method)
    distance = reachability.reaching(problem, np.unique(problem.owners()[inside])).distance
    finite = distance[:-1] < 0
    towards = reachability.heading(
        problem, np.where(distance < 0, len(distance), distance), everything
    )
    policy = np.where(distance[:-1] == 0, problem.first_best(inside * 1.0), towards)
    values = np.append(np.full(problem.states, math.inf), 0)
    if not finite.any():
        return Answer(values, policy, 0.0)
    part, origin = restricted(problem, finite, everything)
    answer = _total(part, tolerance, method)
    values[:-1][finite], policy[finite] = answer.values[:-1], picked(origin, answer.policy)
    return answer._replace(values=values, policy=policy)
