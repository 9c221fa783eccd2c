"""The search for a large problem; see `searching`."""

from itertools import count, pairwise

import numpy as np

from mdpspec.solvers.certificates.bounds import Goal
from mdpspec.solvers.certificates.residuals import Survey, survey
from mdpspec.solvers.graph import reachability
from mdpspec.solvers.graph.digraphs import Reach
from mdpspec.solvers.problem import Problem, largest, unsigned
from mdpspec.solvers.search.gauss_seidel import Levels, levels_of, slide
from mdpspec.solvers.search.linear import SparseEvaluator
from mdpspec.solvers.search.modified_policy_iteration import mix
from mdpspec.solvers.search.policy_iteration import improve
from mdpspec.solvers.search.sweeps import Layout, sweep_once
from mdpspec.support.arrays import Array, Reals
from mdpspec.support.progress import report

SWEEPS = 30  # Between two evaluations, which take about as long.
MANY_CHOICES, UNSWEPT_ROUNDS = 10, 5


class LargeSearch:
    """Remembers the order of the states, and which ways have failed, from one call to the next."""

    def __init__(self, reach: Reach | None) -> None:
        self.reach, self.mixes, self.slides = reach, reach is None, True
        self.prepared: tuple[Levels, SparseEvaluator] | None = None

    def __call__(self, problem: Problem, goal: Goal) -> Survey:
        best = 0
        if self.mixes:
            values, self.mixes = mix(problem, goal)
            if self.mixes:
                return survey(problem, values)
            best = int(values[:-1].argmax())
            del values
        levels, solver = self.prepared = self.prepared or self._prepare(problem, best)
        values = np.zeros(problem.states + 1)
        if self.slides:
            expected = np.array([-largest(problem.reward) * len(levels.first)])
            values[levels.order], self.slides = slide(problem, levels, goal(expected) / 8)
        # Among many choices an evaluation is far quicker than a sweep, and a few mostly suffice.
        rounds = count(-UNSWEPT_ROUNDS * (len(problem.reward) > MANY_CHOICES * problem.states))

        def sweep(values: Reals) -> Reals:
            return values if next(rounds) < 0 else _swept(problem, levels.order, goal, values)

        return improve(problem, values, goal, solver, sweep)

    def _prepare(self, problem: Problem, best: int) -> tuple[Levels, SparseEvaluator]:
        """The goal is the best prize if there is one; else the endings, or the best state."""
        report("ordering the states")
        reach, prize = self.reach, problem.reward.max()
        if prize > 0 or reach is None:
            goals = endings = reachability.endings(problem)
            if prize > 0 and problem.leak:
                goals = np.array([best])
            elif prize > 0:
                goals = problem.owners()[problem.reward == prize]
            everyone = np.arange(problem.states, dtype=np.uint32)
            spares = np.append(unsigned(np.append(endings, best)), everyone)
            del everyone
            reach = reachability.reaching(problem, goals, spares=spares)
        levels = levels_of(problem, reach)
        return levels, SparseEvaluator(*levels)


def _swept(problem: Problem, order: Array, goal: Goal, values: Reals) -> Reals:
    """Each span is swept to and fro while it is in the processor's cache."""
    layout, settled = Layout(problem, order), goal(values) / 4
    values[:-1] = values[order]
    spans = layout.spans
    for first, last in pairwise(len(order) * part // spans for part in range(spans + 1)):
        rows = layout.rows(first, last)
        for number in range(SWEEPS):
            if sweep_once(rows, values, backwards=number % 2 == 0) <= settled:
                break
        del rows
    values[:] = values[layout.place]
    return values
