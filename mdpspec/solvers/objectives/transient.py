"""Solves a problem in which every policy ends or loses without limit: search, then prove.

The direct proofs cost nothing and mostly suffice. Where they fall short, they are tried on values
of two doubles each. Otherwise a floor and a ceiling are sought with ever smaller margins, since a
margin adds up over the steps of an episode; at last with more digits.
"""

import math
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from mdpspec.solvers.certificates.bounds import (
    Bracket,
    Goal,
    Search,
    Side,
    check_side,
    goal_for,
    prove_directly,
    prove_side,
    uncentred,
)
from mdpspec.solvers.certificates.residuals import finely_shaped, shaped, survey
from mdpspec.solvers.expansion import flattened
from mdpspec.solvers.graph import reachability
from mdpspec.solvers.problem import NO_DOUBT, UNDERFLOW, Answer, Problem, largest
from mdpspec.support.arrays import Array, Reals
from mdpspec.support.floats import UNIT

MARGIN_SHARES = (1, 1e-4, 1e-8)
FINEST = 24 * UNIT  # Of the largest value: the roundings of the rewards, the leak and the answer.
# Whether the tolerance was asked for, and so is worth the time that decimals take.
in_earnest = ContextVar("in_earnest", default=True)


def solve_transient(
    problem: Problem,
    tolerance: float,
    search: Search,
    relax: Callable[[Reals], Reals] | None = None,
    ending: float = 0.0,
) -> Answer:
    """`relax` is another way from nearly optimal values to a ceiling.

    `ending` is a chance of ending that every choice has.
    """
    if not (problem.reward.any() or problem.doubt.any() or problem.errors.step):
        return Answer(np.zeros(problem.states + 1), problem.first_best(problem.reward), 0.0)
    ending = ending or problem.leak
    goal = goal_for(problem, tolerance, ending)
    found = search(problem, goal)
    direct = prove_directly(problem, found, ending)
    if finished(direct, tolerance):
        return direct
    noise = max(found.residual(), 8 * UNIT * largest(direct.values), largest(problem.doubt) / 1e9)
    del found
    if direct.bound < math.inf:
        direct = min(direct, _refined(problem, direct.values, search, goal, ending), key=_bound)
        if finished(direct, tolerance):
            return direct
    margin = min(5 * noise + UNDERFLOW, tolerance * max(problem.leak, 1e-4) / 4)
    if not problem.leak:  # Where every step costs, the values tell how long an episode can be.
        margin = min(margin, goal(direct.values) / 4)
    narrowing = _Narrowing(problem, tolerance, direct)
    narrowing.in_doubles(search, margin, relax)
    if not finished(narrowing.best, tolerance) and in_earnest.get():
        narrowing.in_decimals()
    return narrowing.best._replace(cut_short=not narrowing.stuck)


def _refined(problem: Problem, values: Reals, search: Search, goal: Goal, ending: float) -> Answer:
    """Prove the sum of the values and of what they lack, and only then round it."""
    residual = finely_shaped(problem, values)
    wanted = max(goal(values) / 4, largest(residual.doubt) / 4)
    more = uncentred(residual, search(residual._replace(doubt=NO_DOUBT), lambda _: wanted))
    found = survey(residual, more)
    more += values
    return prove_directly(problem, found, ending)


def _bound(answer: Answer) -> float:
    return answer.bound


def finished(answer: Answer, tolerance: float) -> bool:
    """Whether the bound is within the tolerance, or about as small as doubles can make it."""
    return answer.bound <= max(tolerance, FINEST * largest(answer.values))


class _Narrowing:
    """Keeps the best floor and the best ceiling so far, and the best answer."""

    def __init__(self, problem: Problem, tolerance: float, direct: Answer) -> None:
        self.problem, self.tolerance, self.best = problem, tolerance, direct
        floor, ceiling = (np.broadcast_to(x, direct.values.shape) for x in (-math.inf, math.inf))
        self.bracket = Bracket(floor, ceiling, direct.policy)
        self.stuck = False  # Whether smaller margins have stopped helping.
        self.width: Any = math.inf  # Of the latest bracket in decimals.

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
        from mdpspec.solvers import decimals

        if self.problem.shared.flat_size > decimals.MOST_OPERATIONS / 70:
            return
        self.problem = flattened(self.problem, "a proof in decimals")
        search, values = decimals.PreciseSearch(), decimals.numbers(self.best.values)
        for length in decimals.LENGTHS:
            with decimals.precision(length):
                values = search.improved(self.problem, values)
                size = decimals.number(max(largest(self.problem.reward), UNDERFLOW))
                margin = 10**14 * decimals.unit() * size
                if self._narrow(values, shaped(self.problem, values), search, margin):
                    return

    def _narrow(self, values: Array, residual: Problem, search: Search, margin: Any) -> bool:
        """Whether it is of no use to go on in this arithmetic."""
        before, guess = self.best.bound, values.astype(np.float64, copy=False)
        side = partial(prove_side, values, residual, margin=margin, search=search)
        has_ceiling = self.bracket.ceiling.max() < math.inf
        ceiling = None if has_ceiling else side(1)
        floor = self._mirrored(values, residual, ceiling) or side(-1)
        if floor and self.bracket.floor.sum() < floor.values.sum() < math.inf:
            self.bracket = self.bracket._replace(floor=floor.values, policy=floor.policy)
        if has_ceiling and self._settle(guess):
            return True
        if ceiling := side(1) if has_ceiling else ceiling:
            self._lower_ceiling(ceiling.values)
        hopeless = self._is_stuck(before, guess, floor if ceiling else None)
        return self._settle(guess) or hopeless

    def _mirrored(self, values: Array, residual: Problem, ceiling: Side | None) -> Side | None:
        """What lifts the values to a ceiling mostly also lowers them to a floor. But only a search
        of its own gives the floor a policy that shuns doubtful rewards."""
        if ceiling is None or self.problem.doubt.any():
            return None
        return check_side(values, residual, -1, -ceiling.added)

    def _is_stuck(self, before: float, guess: Reals, floor: Side | None) -> bool:
        """With a far smaller margin, only the doubt in the tables can have stayed as it was."""
        bound, size = self.bracket.answer(guess, self.tolerance).bound, largest(guess)
        surely = before / 2 < bound < 1e-9 * size
        if floor and floor.added.dtype == object:
            width, self.width = self.width, largest(floor.added)
            surely = surely or width / 2 < self.width
        self.stuck = surely or before / 2 < bound < size / 100
        return bool(surely)

    def _lower_ceiling(self, ceiling: Reals) -> None:
        ceiling = np.fmin(self.bracket.ceiling, ceiling)
        ceiling[reachability.endings(self.problem)] = 0
        self.bracket = self.bracket._replace(ceiling=ceiling)

    def _settle(self, guess: Reals) -> bool:
        answer = self.bracket.answer(guess, self.tolerance)
        self.best = answer if answer.bound <= self.best.bound else self.best
        return finished(self.best, self.tolerance)
