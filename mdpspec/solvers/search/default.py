"""The default search for values, which picks its way by the problem's size and by its progress.

A small problem gets policy iteration with dense solves. A large one is first tried with `mixing`,
then with `windows`; each gives up early where it does not suit. What is left, slow in every
direction, gets policy iteration with sparse solves.
"""

import numpy as np

from mdpspec.solvers.certificates.bounds import Goal, Search
from mdpspec.solvers.certificates.residuals import Survey, survey
from mdpspec.solvers.expansion import flattened
from mdpspec.solvers.graph import reachability
from mdpspec.solvers.graph.digraphs import Reach
from mdpspec.solvers.problem import EMPTY, Problem
from mdpspec.solvers.search.linear import DENSE_STATES as DENSE_STATES
from mdpspec.solvers.search.linear import SharedEvaluator, evaluator_for
from mdpspec.solvers.search.modified_policy_iteration import mix
from mdpspec.solvers.search.policy_iteration import Evaluator, improve
from mdpspec.support.arrays import Reals

FIRST_SWEEPS, MOST_SWEEPS = 4, 50
# Shared rows are expanded at once up to the first size. If a search stalls, they are up to the
# second, unless sharing saves more than a factor of the third in each backup.
TINY_FLAT_SIZE, MODEST_FLAT_SIZE, MOST_GROWTH = 50_000, 20_000_000, 10


def default_search(problem: Problem, reach: Reach | None) -> Search:
    """A search for problems with these transitions. `reach` is from the endings, if all can end.

    After its first call a search is given residual problems, for which 0 is a good start.
    """
    if problem.is_shared:
        return _SharedSearch(problem)
    if problem.states <= DENSE_STATES:
        return _SmallSearch(problem, reach)
    from mdpspec.solvers.search.large import LargeSearch

    return LargeSearch(reach)


class _SharedSearch:
    """Modified policy iteration; if that is slow, the flat search or else policy iteration."""

    def __init__(self, problem: Problem) -> None:
        self.mixes = problem.shared.flat_size > TINY_FLAT_SIZE
        self.flat: tuple[Problem, Search] | None = None
        self.evaluate = SharedEvaluator()

    def __call__(self, problem: Problem, goal: Goal) -> Survey:
        values = np.zeros(problem.states + 1)
        if self.mixes:
            values, self.mixes = mix(problem, goal)
            if self.mixes:
                return survey(problem, values)
        modest = max(min(MODEST_FLAT_SIZE, MOST_GROWTH * problem.size), TINY_FLAT_SIZE)
        if problem.shared.flat_size > modest:
            return improve(problem, values, goal, self.evaluate)
        if not self.flat:
            flat = flattened(problem, "this search")
            self.flat = flat, default_search(flat, None)
        flat, search = self.flat
        found = search(flat._replace(reward=problem.reward, leak=problem.leak, doubt=EMPTY), goal)
        return survey(problem, found.values)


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
        policy = reachability.heading(
            problem, reach.distance, np.ones(len(problem.reward), np.bool_)
        )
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
