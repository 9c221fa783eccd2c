"""The default search for values, which picks its way by the problem's size and by its progress.

A small problem gets policy iteration with dense solves. A large one is first tried with `mixing`,
then with `windows`; each gives up early where it does not suit. What is left, slow in every
direction, gets policy iteration with sparse solves.
"""

from functools import partial

import numpy as np

from mdpspec.arrays import Reals
from mdpspec.solvers import graphs
from mdpspec.solvers.bounds import Goal, Search
from mdpspec.solvers.digraphs import Reach
from mdpspec.solvers.improving import Evaluator, improve
from mdpspec.solvers.linear import DENSE_STATES, evaluator_for
from mdpspec.solvers.problem import Problem
from mdpspec.solvers.residuals import Survey


def default_search(problem: Problem, reach: Reach | None) -> Search:
    """A search for problems with these transitions. `reach` is from the endings, if all can end.

    After its first call a search is given residual problems, for which 0 is a good start.
    """
    if problem.states <= DENSE_STATES:
        return _SmallSearch(problem, reach)
    from mdpspec.solvers.large import LargeSearch

    return LargeSearch(reach)


class _SmallSearch:
    def __init__(self, problem: Problem, reach: Reach | None) -> None:
        self.reach, self.evaluate, self.cold = reach, evaluator_for(problem), True

    def __call__(self, problem: Problem, goal: Goal) -> Survey:
        values = np.zeros(problem.states + 1)
        if self.cold:  # Rounds are cheap, so go on to the last digit.
            values, goal = first_values(problem, self.reach, self.evaluate), lambda _: 0
            values = _sweep_plainly(problem, values)
        sweep = partial(_sweep_plainly, problem) if self.cold else None
        self.cold = False
        return improve(problem, values, goal, self.evaluate, sweep)


def first_values(problem: Problem, reach: Reach | None, evaluate: Evaluator) -> Reals:
    """Where policy iteration starts: at zeros, or without a discount at a policy that ends."""
    values = np.zeros(problem.states + 1)
    if reach and problem.has_options():
        policy = graphs.heading(problem, reach.distance, np.ones(len(problem.reward), np.bool_))
        values[:-1] = evaluate(problem, policy, problem.reward[policy])
    return values


def _sweep_plainly(problem: Problem, values: Reals) -> Reals:
    """Value iteration while it changes the policy, for at most as long as a dense solve takes."""
    if not problem.has_options():
        return values
    owners, best = problem.owners(), None
    for number in range(min(problem.states**2 // (problem.size + 2000), 50)):
        worth = problem.q_values(values)
        values[:-1] = problem.over_choices(np.maximum, worth)
        if number % 3 == 0:
            before, best = best, worth == values[owners]
            if before is not None and (before == best).all():
                break
    return values
