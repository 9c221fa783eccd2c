"""Policy iteration as Newton's method (Puterman and Brumelle 1979).

    v <- v + (I - discount * P)^-1 A, for the greedy policy's transitions P and advantages A

In exact arithmetic the sum is that policy's value. In this form every round also corrects the
rounding of the last, and a linear solver need not be exact.
"""

import math
import zlib
from collections.abc import Callable

from mdpspec.solvers.certificates.bounds import Goal
from mdpspec.solvers.certificates.residuals import Residual, bellman_residual
from mdpspec.solvers.problem import Problem, largest
from mdpspec.support.arrays import Ints, Reals
from mdpspec.support.floats import UNIT
from mdpspec.support.progress import report

# The total of some rewards, one for each state, under a policy.
Evaluator = Callable[[Problem, Ints, Reals], Reals]

PATIENCE = 3


def policy_iteration(
    problem: Problem,
    values: Reals,
    goal: Goal,
    evaluate: Evaluator,
    sweep: Callable[[Reals], Reals] | None = None,
) -> Residual:
    """Go on until the goal is met or only rounding noise is left.

    `sweep` is value iteration between rounds. Without it, a round improves only the states next to
    those that have already changed.
    """
    centred, has_options = problem.never_ends(), problem.has_options()
    seen: dict[int, float] = {}
    smallest, stalls, policy = math.inf, 0, None
    while True:
        found = bellman_residual(problem, values, policy)
        norm, noise = found.norm(centred), 4 * UNIT * largest(values)
        report(f"policy iteration: residual {norm:.1e}")
        key = zlib.crc32(found.policy.data)
        is_repeated = norm > seen.get(key, math.inf) / 2
        stalls += is_repeated or smallest / 2 < norm < 10_000 * noise
        if not norm > max(goal(values), noise) or stalls >= PATIENCE:
            # Ties go to the first choice again, whichever way the search came.
            if not has_options or policy is None:
                return found
            del found, policy
            return bellman_residual(problem, values)
        seen[key], smallest, policy = norm, min(smallest, norm), found.policy
        values[:-1] += evaluate(problem, found.policy, found.advantage)
        del found
        if sweep and has_options and norm > 10_000 * noise:
            values = sweep(values)
