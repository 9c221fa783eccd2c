"""Backward induction over the states, where none can be left and then visited again.

In such an order each state needs only values that are final, so one pass finds them and bounds
them, as in `horizon`. A choice is repeated until it moves: it is worth any v plus its advantage at
v (see `residuals`), divided by its chance of moving. The nearer v is to the truth, the less is lost
to rounding, so a first round finds a v for the second.
"""

import math

import numpy as np

from mdpspec.solvers import digraphs, graphs
from mdpspec.solvers.problem import UNDERFLOW, Answer, Problem, largest
from mdpspec.solvers.running import run
from mdpspec.support.arrays import Array, Ints, Reals
from mdpspec.support.floats import UNIT, two_sum


def solve_acyclic(problem: Problem) -> Answer | None:
    """None if there is a loop, or a choice that stays for ever and is not simply the worst."""
    order = digraphs.order_without_loops(graphs.graph_of(problem))
    if order is None:
        return None
    values, rests, errors = (np.zeros(problem.states + 1) for _ in range(3))
    policy = np.full(problem.states, -1, np.int32)
    most = largest(problem.reward) * problem.states  # Unless a state is stayed in for long.
    arguments = problem, np.ascontiguousarray(order), values, rests, errors, policy
    bound = run(_induct, 3 * problem.size, *arguments, problem.errors.absolute(most))
    if problem.errors.misplaced and (largest(values) > most or bound > 1e-12 * largest(values)):
        bound = run(
            _induct, 3 * problem.size, *arguments, problem.errors.absolute(2 * largest(values))
        )
    return Answer(values, policy, bound + UNDERFLOW) if bound < math.inf else None


def _induct(
    problem: Problem,
    order: Array,
    values: Reals,
    rests: Reals,
    errors: Reals,
    policy: Ints,
    absolute: float,
) -> float:
    """A state's truth is within its error of value + rest. Gives the largest without the rest."""
    first_choice, reward, first_transition, target, probability, leak, given, stated = problem
    worst = own = 0.0
    for state in order:
        chosen, best, error, high = -1, 0.0, 0.0, 0.0
        for _ in range(2 if first_choice[state] < first_choice[state + 1] else 0):
            own, chosen, high, to_beat = own + best, -1, -np.inf, -np.inf
            for choice in range(first_choice[state] + 0, first_choice[state + 1]):
                begin, end = first_transition[choice], first_transition[choice + 1]
                drift = spread = carried = moving = 0.0
                for at in range(begin, end):
                    to = target[at]
                    if to != state:
                        term = probability[at] * (values[to] - own + rests[to])
                        drift, spread = drift + term, spread + abs(term)
                        carried += probability[at] * errors[to]
                        moving += probability[at]
                moving = leak + (1 - leak) * moving
                if moving < 1e-100:
                    if moving or reward[choice] >= 0:
                        return np.inf
                    continue
                stay = 1 / moving
                gain = (reward[choice] + (1 - leak) * drift - leak * own) * stay
                size = abs(reward[choice]) + spread + abs(leak * own) + carried
                doubt = ((2 * (end - begin) + 20) * UNIT + 2 * stated.probability) * size + (
                    1 - leak
                ) * carried
                doubt += stated.reward * abs(reward[choice]) + absolute
                doubt += 4 * stated.leak * leak * (abs(own) + spread + carried + abs(gain))
                doubt = (doubt + given[choice] if len(given) else doubt) * stay
                high = max(high, gain + doubt)
                if gain > to_beat:
                    chosen, best, error = choice, gain, doubt
                    to_beat = gain + 4 * UNIT * (size * stay + abs(own))  # Noise breaks no ties.
            if chosen < 0 or not abs(best) + error < 1e290:
                return np.inf
        if chosen >= 0:
            values[state], rests[state] = two_sum(own, best)
            errors[state] = max(error, high - best) + 4 * UNIT * abs(rests[state])
            policy[state], worst = chosen, max(worst, errors[state] + 2 * UNIT * abs(values[state]))
    return worst
