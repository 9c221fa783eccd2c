"""A problem in which every policy ends or loses without limit, such as any discounted one.

    v(s) = max over a of r(s, a) + discount * sum of p(t) * v(t)

has one solution there (Puterman 1994, chapters 6 and 7). A search comes near it, and `bounds`
proves how near. Its direct proofs cost nothing and mostly suffice. Where they fall short, they are
tried on values of two doubles each. Otherwise the third is tried with ever smaller margins, since a
margin adds up over the steps of an episode; at last in decimals.
"""

import math
from collections.abc import Callable
from functools import partial
from operator import attrgetter

import numpy as np

from mdpspec.solvers.certificates import bounds
from mdpspec.solvers.certificates.bounds import LOWER, UPPER, Bound, Bracket, Goal, Search
from mdpspec.solvers.certificates.residuals import bellman_residual, shaped, shaped_in_two_doubles
from mdpspec.solvers.graph import reachability
from mdpspec.solvers.objectives.request import Request
from mdpspec.solvers.problem import EMPTY, UNDERFLOW, Answer, Problem, largest
from mdpspec.support.arrays import Reals
from mdpspec.support.floats import UNIT

MARGIN_SHARES = (1, 1e-4, 1e-8)

# Another way from nearly optimal values to an upper bound.
Relaxation = Callable[[Reals], Reals]


def solve_transient(
    problem: Problem,
    request: Request,
    search: Search,
    relaxation: Relaxation | None = None,
    termination: float = 0.0,
) -> Answer:
    """`termination` is a probability of ending that every choice has."""
    may_pay = problem.reward.any() or problem.reward_error.any() or problem.errors.step
    if not (may_pay and len(problem.reward)):
        return Answer(np.zeros(problem.states + 1), problem.first_best(problem.reward), 0.0)
    termination = termination or problem.termination
    goal = bounds.goal_for(problem, request.tolerance, termination)
    found = search(problem, goal)
    direct = bounds.prove_directly(problem, found, termination)
    if request.is_met(direct):
        return direct
    noise = max(
        found.norm(), 2 * UNIT * largest(direct.values), largest(problem.reward_error) / 1e9
    )
    del found
    if direct.bound < math.inf:
        refined = _refined(problem, direct.values, search, goal, termination)
        if request.is_met(direct := min(direct, refined, key=attrgetter("bound"))):
            return direct
    margin = min(5 * noise + UNDERFLOW, request.tolerance * max(problem.termination, 1e-4) / 4)
    if not problem.termination:  # Where every step costs, values bound the length of an episode.
        margin = min(margin, goal(direct.values) / 4)
    narrowing = _Narrowing(problem, request, direct)
    narrowing.in_doubles(search, margin, relaxation)
    if not request.is_met(narrowing.best) and request.allows_decimals:
        narrowing.in_decimals()
    return narrowing.best._replace(cut_short=not narrowing.is_stuck)


def _refined(
    problem: Problem, values: Reals, search: Search, goal: Goal, termination: float
) -> Answer:
    """Iterative refinement: prove the sum of the values and of what they lack, then round it."""
    left = shaped_in_two_doubles(problem, values)
    wanted = max(goal(values) / 4, largest(left.reward_error) / 4)
    more = bounds.uncentred(left, search(left._replace(reward_error=EMPTY), lambda _: wanted))
    found = bellman_residual(left, more)
    more += values
    return bounds.prove_directly(problem, found, termination)


class _Narrowing:
    """Keeps the best lower and upper bounds so far, and the best answer."""

    def __init__(self, problem: Problem, request: Request, direct: Answer) -> None:
        self.problem, self.request, self.best = problem, request, direct
        lower, upper = (np.broadcast_to(x, direct.values.shape) for x in (-math.inf, math.inf))
        self.bracket = Bracket(lower, upper, direct.policy)
        self.is_stuck = False  # Whether smaller margins have stopped helping.

    def in_doubles(self, search: Search, margin: float, relaxation: Relaxation | None) -> None:
        for share in MARGIN_SHARES:
            # Where a direct proof applies, plain doubles have already fallen short.
            shape = shaped if self.best.bound == math.inf and share == 1 else shaped_in_two_doubles
            values = self.best.values
            if self._narrow(values, shape(self.problem, values), search, margin * share):
                return
            if relaxation and share == 1:
                self._take_upper(relaxation(self.best.values))
                if self._settle(self.best.values):
                    return

    def in_decimals(self) -> None:
        from mdpspec.solvers import decimals

        if not decimals.is_affordable(self.problem):
            return
        width = math.inf
        for values, lower, upper in decimals.attempts(self.problem, self.best.values):
            before, is_level = self.best.bound, False
            self._take_lower(lower)
            if upper:
                self._take_upper(upper.values)
            if lower and upper:
                is_level, width = width / 2 < largest(lower.added), largest(lower.added)
            if self._has_stalled(before, values, is_level) | self._settle(values):
                return

    def _narrow(self, values: Reals, left: Problem, search: Search, margin: float) -> bool:
        """Whether it is of no use to go on in doubles."""
        before = self.best.bound
        prove = partial(bounds.prove_with_margin, values, left, margin=margin, search=search)
        has_upper = self.bracket.upper.max() < math.inf
        upper = None if has_upper else prove(UPPER)
        self._take_lower(self._mirrored(values, left, upper) or prove(LOWER))
        if has_upper and self._settle(values):
            return True
        if upper := prove(UPPER) if has_upper else upper:
            self._take_upper(upper.values)
        return self._has_stalled(before, values) | self._settle(values)

    def _mirrored(self, values: Reals, left: Problem, upper: Bound | None) -> Bound | None:
        """What raises the values to an upper bound mostly also lowers them to a lower one. But only
        a search of its own gives a policy that shuns rewards with a large error."""
        slight = min(1000 * UNIT * largest(values), self.request.tolerance / 2000)
        if upper is None or largest(self.problem.reward_error) > slight:
            return None
        return bounds.check_bound(values, left, LOWER, -upper.added)

    def _has_stalled(self, before: float, guess: Reals, is_level: bool = False) -> bool:
        """With a far smaller margin, only the errors of the tables can have stayed as they were."""
        bound, size = self.bracket.answer(guess, self.request.tolerance).bound, largest(guess)
        surely = is_level or before / 2 < bound < 1e-9 * size
        self.is_stuck = surely or before / 2 < bound < size / 100
        return surely

    def _take_lower(self, lower: Bound | None) -> None:
        if lower and self.bracket.lower.sum() < lower.values.sum() < math.inf:
            self.bracket = self.bracket._replace(lower=lower.values, policy=lower.policy)

    def _take_upper(self, upper: Reals) -> None:
        upper = np.fmin(self.bracket.upper, upper)
        upper[reachability.endings(self.problem)] = 0
        self.bracket = self.bracket._replace(upper=upper)

    def _settle(self, guess: Reals) -> bool:
        answer = self.bracket.answer(guess, self.request.tolerance)
        self.best = answer if answer.bound <= self.best.bound else self.best
        return self.request.is_met(self.best)
