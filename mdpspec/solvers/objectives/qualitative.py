"""The states of probability 0 and 1, by graph analysis (Baier and Katoen 2008, section 10.6).

This is for a stochastic shortest path problem in which only a choice that may end can have a
positive reward. Call its reward, divided by its probability of ending, its prize. A total is then a
mean of prizes, less any costs on the way, however long the wait for one may be. So:

    a state from which a policy almost surely gets the best prize, for free, is worth that prize;
    a state from which every policy gets the worst prize, for free, is worth that one.

Where the prizes are 0 and 1, or 0 and -1, these are the states whose probability is 0 or 1.
"""

import numpy as np

from mdpspec.solvers import bellman
from mdpspec.solvers.graph import reachability
from mdpspec.solvers.graph.reachability import Topology
from mdpspec.solvers.problem import Answer
from mdpspec.support.floats import UNIT


def settle(topology: Topology, tolerance: float) -> Answer | None:
    """The states that are settled, if any, with the policy -1 in the others."""
    problem, errors = topology.problem, topology.problem.errors
    if problem.reward.all() or errors.absolute(1):
        return None
    given = problem.reward_error if len(problem.reward_error) else np.zeros(len(problem.reward))
    may_end = problem.may_end()
    if not may_end.any() or ((problem.reward + given > 0) & ~may_end).any():
        return None
    ending = bellman.expected(problem, np.append(~problem.acting(), True))[may_end]
    relative = (problem.longest_row() + 4) * UNIT + errors.probability + errors.reward
    if ending.min() < 1e-50:  # A prize might overflow.
        return None
    prize = problem.reward[may_end] / ending
    error = 1.01 * (relative * np.abs(prize) + given[may_end] / ending)
    least, most = prize - error, prize + error
    is_free = (problem.reward == 0) & (given == 0)
    values, policy = np.zeros(problem.states + 1), np.full(problem.states, -1, np.int32)
    bound = 0.0

    best = float(prize[least.argmax()])
    is_best = is_free.copy()
    is_best[may_end] = among = least >= least.max() - 4 * relative * abs(best)
    if (width := max(most.max() - best, best - least[among].min())) <= tolerance:
        reach, safe = topology.almost_surely_ending(is_best)
        if (settled := reach.distance[:-1] > 0).any():
            values[:-1][settled], bound = best, float(width)
            policy[settled] = reachability.attractor_policy(problem, reach.distance, safe)[settled]

    worst = float(prize[most.argmin()])
    is_worst = is_free
    is_worst[may_end] = among = most <= most.min() + 4 * relative * abs(worst)
    width = max(most[among].max() - worst, worst - least[among].min())
    if width <= tolerance and (policy[problem.acting()] < 0).any():
        others = problem.over_choices(np.logical_or, ~is_worst)
        settled = problem.acting() & (policy < 0) & ~topology.can_reach(others)
        if settled.any():
            values[:-1][settled], bound = worst, max(bound, float(width))
            policy[settled] = problem.first_choice[:-1][settled]
    return Answer(values, policy, bound) if policy.max() >= 0 else None
