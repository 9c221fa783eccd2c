"""The problem that is left for some states once the values of the others are known.

    r'(s, a) = r(s, a) + discount * sum over the known t of p(t) * v(t)

and a step to a known state ends the episode. It is taken at most once, so an error of e in the
known values moves those of the subproblem by at most e.
"""

import numpy as np

from mdpspec.solvers.bellman import backup_error, reward_error
from mdpspec.solvers.problem import Answer, Problem, picked, restricted
from mdpspec.solvers.scheduling import run_shared
from mdpspec.support.arrays import Array, Bools, Ints, Reals


def subproblem(problem: Problem, states: Bools, known: Reals) -> tuple[Problem, Ints]:
    """Of flat rows with no misplaced probability. Also gives the old number of each choice.

    A choice that may lead to a state worth -inf becomes a loop that loses.
    """
    part, origin = restricted(problem, states, np.ones(len(problem.reward), np.bool_))
    part = part._replace(reward_error=np.empty(len(origin)))
    run_shared(_add_known_values, part.size, part.states, problem, origin, known, part)
    return part, origin


def widened(problem: Problem, kept: Bools, origin: Ints, answer: Answer, other: float) -> Answer:
    """An answer for the kept states as one for all; the rest take their first choice."""
    values = np.full(problem.states + 1, other)
    values[np.append(kept, True)] = answer.values
    policy = problem.first_choice[:-1].astype(np.int32)
    policy[kept] = picked(origin, answer.policy)
    return answer._replace(values=values, policy=policy)


def _add_known_values(
    first: int, last: int, problem: Problem, origin: Array, known: Reals, part: Problem
) -> None:
    end, termination = len(part.first_choice) - 1, problem.termination
    for state in range(first, last):
        for choice in range(part.first_choice[state], part.first_choice[state + 1]):
            row = range(part.first_transition[choice] + 0, part.first_transition[choice + 1] + 0)
            shift = problem.first_transition[origin[choice]] - row.start
            total = size = 0.0
            for at in row:
                if part.target[at] == end:
                    term = part.probability[at] * known[problem.target[at + shift]]
                    total, size = total + term, size + abs(term)
            error, reward = reward_error(problem, origin[choice]), part.reward[choice]
            if total == -np.inf:
                part.reward[choice], error = -1.0, 0.0
                for at in row:
                    part.target[at] = state
            elif size:
                part.reward[choice] = reward + (1 - termination) * total
                error += backup_error(problem.errors, termination, len(row), reward, 0.0, size, 0.0)
            part.reward_error[choice] = error
