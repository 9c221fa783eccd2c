"""The default search for values, which picks its way by the problem's size and by its progress.

A small problem gets policy iteration with dense solves. A large one is first tried with `mixing`,
then with `windows`; each gives up early where it does not suit. What is left, slow in every
direction, gets policy iteration with sparse solves.
"""

import numpy as np

from mdpspec.solvers import graphs
from mdpspec.solvers.bounds import Goal, Search
from mdpspec.solvers.digraphs import Reach
from mdpspec.solvers.linear import DENSE_STATES, evaluator_for
from mdpspec.solvers.policy_iteration import Evaluator, improve
from mdpspec.solvers.problem import Problem
from mdpspec.solvers.residuals import Survey
from mdpspec.support.arrays import Reals

FIRST_SWEEPS, MOST_SWEEPS = 4, 50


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
        values, sweep = np.zeros(problem.states + 1), None
        if self.cold:  # Rounds are cheap, so go on to the last digit.
            values, goal = first_values(problem, self.reach, self.evaluate), lambda _: 0
            # About as many sweeps as take the time of a round.
            most = min((problem.states**2 + 20_000) // (problem.size + 2000), MOST_SWEEPS)
            if most and problem.has_options():
                values = (sweep := _PlainSweeps(problem, most))(values)
        self.cold = False
        return improve(problem, values, goal, self.evaluate, sweep)


def first_values(problem: Problem, reach: Reach | None, evaluate: Evaluator) -> Reals:
    """Where policy iteration starts: at zeros, or without a discount at a policy that ends."""
    values = np.zeros(problem.states + 1)
    if reach and problem.has_options():
        policy = graphs.heading(problem, reach.distance, np.ones(len(problem.reward), np.bool_))
        values[:-1] = evaluate(problem, policy, problem.reward[policy])
    return values


class _PlainSweeps:
    """Value iteration while it changes the policy; for longer with each round that is needed.

    NumPy does it, because so many sweeps in the interpreter would soon call for a compile.
    """

    def __init__(self, problem: Problem, most: int) -> None:
        self.reward, self.weight = problem.reward, (1 - problem.leak) * problem.probability
        self.target, self.owners = problem.target.astype(np.intp), problem.owners().astype(np.intp)
        self.acting = np.flatnonzero(problem.acting())
        self.rows = problem.first_transition[:-1].astype(np.intp)
        self.states = problem.first_choice[self.acting].astype(np.intp)
        self.sweeps, self.most = min(FIRST_SWEEPS, most), most

    def __call__(self, values: Reals) -> Reals:
        best = b""
        for number in range(self.sweeps):
            worth = self.reward + np.add.reduceat(self.weight * values[self.target], self.rows)
            values[self.acting] = np.maximum.reduceat(worth, self.states)
            if number % 3 == 0 and best == (best := (worth == values[self.owners]).tobytes()):
                break
        else:
            self.sweeps = min(2 * self.sweeps, self.most)
        return values
