"""Bellman's step in plain doubles, for value iteration and for horizons that need no more."""

import numpy as np

from mdpspec.solvers.problem import Problem
from mdpspec.solvers.running import batches, run_steps
from mdpspec.support.arrays import Ints, Reals


def back_up(problem: Problem, steps: range, values: Reals, policy: Ints, grain: float = 0) -> None:
    """Take the steps from last to first. Step t makes row t of `values` from row t + 1, where rows
    are counted round and round, so that two are enough.

    It also writes row t of `policy`, if there is one. There a later choice must be better by the
    share `grain` of its size.
    """
    tables = values.ravel(), policy.ravel(), float(grain)
    for some in batches(steps, problem.size):
        work = problem.size * len(some)
        run_steps(_back_up, work, problem.states, some, problem, *tables)


def _back_up(
    first: int,
    last: int,
    first_step: int,
    last_step: int,
    problem: Problem,
    values: Reals,
    policy: Ints,
    grain: float,
) -> None:
    first_choice, reward, first_transition, target, probability, leak, _, _ = problem
    count, discount = len(first_choice) - 1, 1 - leak
    for step in range(last_step - 1, first_step - 1, -1):
        # `max` tells the compiler that no index is negative.
        now = max(step * (count + 1) % len(values), 0)
        later = max((step + 1) * (count + 1) % len(values), 0)
        row = max(step * count, 0)
        choosing = row < len(policy)
        for state in range(max(first, 0), last):
            chosen, best, to_beat = -1, -np.inf, -np.inf
            for choice in range(first_choice[state], first_choice[state + 1]):
                total = 0.0
                for at in range(first_transition[choice], first_transition[choice + 1]):
                    total += probability[at] * values[later + target[at]]
                worth = reward[choice] + discount * total
                best = max(best, worth)
                if choosing and worth - grain * (abs(reward[choice]) + abs(total)) > to_beat:
                    chosen, to_beat = choice + 0, worth
            values[now + state] = best if first_choice[state] < first_choice[state + 1] else 0.0
            if choosing:
                policy[row + state] = chosen
