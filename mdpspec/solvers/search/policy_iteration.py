"""Policy iteration, as Newton's method: add to v what the greedy policy's advantages are worth.

In exact arithmetic the sum is that policy's value. In this form every round also corrects the
rounding of the last, and a linear solver need not be exact.
"""

import math
import zlib
from collections.abc import Callable

from mdpspec.solvers.certificates.bounds import Goal
from mdpspec.solvers.certificates.residuals import Survey, survey, unit_of
from mdpspec.solvers.problem import Problem, largest
from mdpspec.support.arrays import Array, Ints
from mdpspec.support.progress import report

# The total of some rewards, one for each state, under a policy.
Evaluator = Callable[[Problem, Ints, Array], Array]

PATIENCE = 3


def improve(
    problem: Problem,
    values: Array,
    goal: Goal,
    evaluate: Evaluator,
    sweep: Callable[[Array], Array] | None = None,
) -> Survey:
    """Go on until the goal is met or only noise is left. `sweep` spreads news between rounds."""
    centred, options = problem.endless(), problem.has_options()
    seen: dict[int, float] = {}
    smallest, stalls, policy = math.inf, 0, None
    while True:
        found = survey(problem, values, policy)
        residual, noise = found.residual(centred), 4 * unit_of(values) * largest(values)
        report(f"policy iteration: residual {residual:.1e}")
        key = zlib.crc32(found.policy.data)
        repeated = residual > seen.get(key, math.inf) / 2
        stalls += repeated or smallest / 2 < residual < 10_000 * noise
        if not residual > max(goal(values), noise) or stalls >= PATIENCE:
            # Ties go to the first choice again, whichever way the search came.
            if not options or policy is None:
                return found
            del found, policy
            return survey(problem, values)
        seen[key], smallest, policy = residual, min(smallest, residual), found.policy
        values[:-1] += evaluate(problem, found.policy, found.step)
        del found
        if sweep and options and residual > 10_000 * noise:
            values = sweep(values)
