"""Solves a problem in which every policy ends or loses without limit: search, then prove.

The direct proofs cost nothing and mostly suffice. Where they fall short, they are tried on values
of two doubles each. Otherwise a floor and a ceiling are sought with ever smaller margins, since a
margin adds up over the steps of an episode; at last with more digits.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mdpspec.arrays import Array, Reals
from mdpspec.solvers import graphs
from mdpspec.solvers.bounds import (
    Bracket,
    Goal,
    Search,
    goal_for,
    prove_directly,
    prove_side,
    uncentred,
)
from mdpspec.solvers.problem import NO_DOUBT, UNDERFLOW, Answer, Problem, largest
from mdpspec.solvers.ratios import UNIT
from mdpspec.solvers.residuals import finely_shaped, shaped, survey

MARGIN_SHARES = (1, 1e-4, 1e-8)
FINEST = 24 * UNIT  # Of the largest value: the roundings of the rewards, the leak and the answer.


def solve_transient(
    problem: Problem,
    tolerance: float,
    search: Search,
    relax: Callable[[Reals], Reals] | None = None,
) -> Answer:
    """`relax` is another way from nearly optimal values to a ceiling."""
    if not problem.reward.any() and not problem.doubt.any():
        return Answer(np.zeros(problem.states + 1), problem.first_best(problem.reward), 0.0)
    goal = goal_for(problem, tolerance)
    found = search(problem, goal)
    direct = prove_directly(problem, found)
    if finished(direct, tolerance):
        return direct
    margin = max(
        found.residual(), 8 * UNIT * largest(direct.values), largest(problem.doubt) / 1e9, UNDERFLOW
    )
    del found
    if direct.bound < math.inf:
        direct = min(direct, _refined(problem, direct.values, search, goal), key=_bound)
        if finished(direct, tolerance):
            return direct
    margin = min(margin, tolerance * max(problem.leak, 4e-5) / 4)
    if not problem.leak:  # Where every step costs, the values tell how long an episode can be.
        margin = min(margin, goal(direct.values) / 4)
    narrowing = _Narrowing(problem, tolerance, direct)
    narrowing.in_doubles(search, margin, relax)
    if not finished(narrowing.best, tolerance):
        narrowing.in_decimals()
    return narrowing.best._replace(cut_short=not narrowing.stuck)


def _refined(problem: Problem, values: Reals, search: Search, goal: Goal) -> Answer:
    """Prove the sum of the values and of what they lack, and only then round it."""
    residual = finely_shaped(problem, values)
    wanted = max(goal(values) / 4, largest(residual.doubt) / 4)
    more = uncentred(residual, search(residual._replace(doubt=NO_DOUBT), lambda _: wanted))
    found = survey(residual, more)
    more += values
    return prove_directly(problem, found)


def _bound(answer: Answer) -> float:
    return answer.bound


def finished(answer: Answer, tolerance: float) -> bool:
    """Whether the bound is within the tolerance, or about as small as doubles can make it."""
    return answer.bound <= max(tolerance, FINEST * largest(answer.values))


class _Narrowing:
    """Keeps the best floor and the best ceiling so far, and the best answer."""

    def __init__(self, problem: Problem, tolerance: float, direct: Answer) -> None:
        self.problem, self.tolerance, self.best = problem, tolerance, direct
        unknown = np.full(problem.states + 1, math.inf)
        self.bracket = Bracket(-unknown, unknown, direct.policy)
        self.stuck = False  # Whether smaller margins have stopped helping.

    def in_doubles(
        self, search: Search, margin: float, relax: Callable[[Reals], Reals] | None
    ) -> None:
        for share in MARGIN_SHARES:
            # Where a direct proof applies, plain doubles have already fallen short.
            shape = shaped if self.best.bound == math.inf and share == 1 else finely_shaped
            values = self.best.values
            if self._narrow(values, shape(self.problem, values), search, margin * share):
                return
            if relax and share == 1:
                self._lower_ceiling(relax(self.best.values))
                if self._settle(self.best.values):
                    return

    def in_decimals(self) -> None:
        from mdpspec.solvers import digits

        search, values = digits.PreciseSearch(), digits.numbers(self.best.values)
        for length in digits.LENGTHS:
            with digits.precision(length):
                values = search.improved(self.problem, values)
                size = digits.number(max(largest(self.problem.reward), UNDERFLOW))
                margin = 10**14 * digits.unit() * size
                if self._narrow(values, shaped(self.problem, values), search, margin):
                    return

    def _narrow(self, values: Array, residual: Problem, search: Search, margin: Any) -> bool:
        """Whether it is of no use to go on in this arithmetic."""
        before = self.best.bound
        floor = prove_side(values, residual, -1, margin, search)
        if floor and largest(floor[0]) < math.inf and floor[0].sum() > self.bracket.floor.sum():
            self.bracket = self.bracket._replace(floor=floor[0], policy=floor[1])
        guess = values.astype(np.float64)
        if self._settle(guess):
            return True
        if ceiling := prove_side(values, residual, 1, margin, search):
            self._lower_ceiling(ceiling[0])
        stuck = (
            before / 2 < self.bracket.answer(guess, self.tolerance).bound < 1e-9 * largest(guess)
        )
        self.stuck |= stuck
        return self._settle(guess) or stuck

    def _lower_ceiling(self, ceiling: Reals) -> None:
        ceiling = np.fmin(self.bracket.ceiling, ceiling)
        ceiling[graphs.endings(self.problem)] = 0
        self.bracket = self.bracket._replace(ceiling=ceiling)

    def _settle(self, guess: Reals) -> bool:
        answer = self.bracket.answer(guess, self.tolerance)
        self.best = answer if answer.bound <= self.best.bound else self.best
        return finished(self.best, self.tolerance)
