"""The best policy whose tracked figures keep to limits (Altman 1999), by column generation.

Write each limit as figure <= limit. For any prices >= 0, no policy that keeps to them earns more
than the optimum for `reward - prices . figures`, plus `prices . limits`: the upper bound, from one
plain solve. That solve's policy is a new column for the master problem, whose dual values are the
next prices. With each column's errors counted against it, the master problem gives the lower bound.

A mix of columns is a coin tossed once at the start. The policy that takes each choice in proportion
to its occupancy under the mix earns the same. It is evaluated afresh before it is returned.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import combinations, permutations
from typing import Literal

import numpy as np

from mdpspec.core.model import Model
from mdpspec.core.tables import Constraint
from mdpspec.questions.derived import (
    MixedSolution,
    Optimal,
    paying,
    policy_of,
    quietly,
    require_common_discount,
)
from mdpspec.questions.master import Mix, best_mix
from mdpspec.solvers import chains
from mdpspec.solvers.choice_weights import Policy, of_actions
from mdpspec.solvers.evaluation import Evaluation
from mdpspec.solvers.graph.reachability import reached_from
from mdpspec.solvers.policies import as_policy
from mdpspec.solvers.problem import Problem, largest, problem_of
from mdpspec.solvers.solution import Solution, solve
from mdpspec.solvers.valuation import TOLERANCE, check_input
from mdpspec.support.arrays import Bools, Ints, Reals
from mdpspec.support.diagnostics import SpecError, error, listing
from mdpspec.support.floats import UNIT
from mdpspec.support.progress import report

MOST_ROUNDS = 2000
PENALTY_GROWTH, MOST_PENALTY = 30.0, 1e15  # Relative to the rewards and the figure.
ENDLESS = 1e30  # Stands for an infinite figure in the master problem.
NEVER = 1e-14  # A smaller share of the largest occupancy may be rounding noise.


class Column:
    """A policy with its reward and its figures, each with a bound on its error."""

    def __init__(
        self,
        search: "_Search",
        policy: Policy,
        actions: Ints | None = None,
        priced: Solution | None = None,
    ) -> None:
        """`priced` is the solution at the current prices, if this is its policy."""
        self.model, self.policy, self.actions = search.model, policy, actions
        self.accuracy = accuracy = search.tolerance / 50
        self.figures, self.errors = np.zeros((2, len(search.limits)))
        for k, amounts in enumerate(search.amounts):
            wanted = accuracy / len(search.limits) / max(search.prices[k], 1)
            wanted = max(min(wanted, 1e-8 * largest(amounts)), 1e-12 * largest(amounts), 1e-200)
            found = Evaluation(paying(self.model, -amounts), policy, wanted)
            self.figures[k], self.errors[k] = min(-found.value, ENDLESS), found.error_bound
        self.reward_error = math.inf
        if priced and self.figures.max() < ENDLESS:  # That spares an evaluation.
            terms = search.prices * self.figures
            self.reward = priced.value + float(terms.sum())
            self.reward_error = priced.error_bound + float(search.prices @ self.errors)
            self.reward_error += (len(terms) + 2) * UNIT * (abs(priced.value) + abs(terms).sum())
        if self.reward_error > 4 * accuracy:
            self.reward = self.model.objective.sign * self.evaluation.value
            self.reward_error = self.evaluation.error_bound
        if not math.isfinite(self.reward):
            word = self.model.objective.reward_word
            raise error(f"every policy has an infinite total {word}", self.model.name)
        if not math.isfinite(self.reward_error + self.errors.sum()):
            hint = "add a `discount` below 1, a `horizon` or `objective average`"
            raise error("no bound on a policy's totals can be proven", self.model.name, hint)

    @cached_property
    def evaluation(self) -> MixedSolution:
        return MixedSolution(self.model, self.policy, self.accuracy)

    @cached_property
    def chain(self) -> Problem:
        problem = problem_of(self.model.tables, self.model.objective)
        return chains.chain_of(problem, self.policy.weights(range(1))[0])[0]

    @cached_property
    def visited(self) -> Bools:
        """Where `visits` is positive. For a sum without a horizon, the graph alone tells."""
        if self.model.objective.stages or self.model.objective.average:
            return self.visits > 0
        return reached_from(self.chain, self.model.start > 0)[None]

    @cached_property
    def visits(self) -> Reals:
        """Steps x states; without a horizon, one row. Endless visits count as none."""
        model = self.model
        if stages := model.objective.stages:
            steps = chains.distributions(
                problem_of(model.tables), self.policy.weights, model.start, stages
            )
            return np.array(list(steps))
        find = chains.long_run_shares if model.objective.average else chains.expected_visits
        visits = np.nan_to_num(find(self.chain, model.start), posinf=0)
        return np.where(visits > NEVER * visits.max(), visits, 0)[None]

    def disputed(self, other: "Column") -> Ints:
        """Where both policies go and take different actions, as places in `visits.flat`."""
        return np.flatnonzero(self.visited & other.visited & (self.actions != other.actions))


class _Search:
    def __init__(self, model: Model, method: str | None, tolerance: float) -> None:
        self.model, self.method, self.tolerance = model, method, tolerance
        constraints = model.constraints
        self.amounts = [each.sign * model.tables.tracked[each.name] for each in constraints]
        self.limits = np.array([each.sign * each.limit for each in constraints])
        self.prices, self.upper = np.zeros(len(constraints)), math.inf
        # A limit may be broken at a penalty, which grows until none is. A first phase without the
        # rewards would not do: its policies may never end, and cost infinitely much.
        paid = largest(model.tables.reward) or 1.0
        self.penalties = np.array([paid / (largest(each) or 1.0) for each in self.amounts])
        self.largest_penalties = MOST_PENALTY * self.penalties
        self.columns: list[Column] = []

    def run(self) -> None:
        mix = None
        for number in range(MOST_ROUNDS):
            report(f"keeping to the limits: round {number + 1}")
            column = self._best_response()
            worth = column.reward + self.prices @ (self.limits - column.figures + column.errors)
            noise = 2 * (column.reward_error + self.prices @ column.errors) + self.tolerance / 100
            if mix is None or worth > mix.value + noise:
                self.columns.append(column)
            elif mix.excess.any():
                self._require_feasible()
                self.penalties = self.penalties * PENALTY_GROWTH
            else:
                return
            mix = self.mix(self.columns, 1)
            if not mix.excess.any() and np.array_equal(mix.prices, self.prices):
                return
            self.prices = mix.prices
        raise error(f"the limits were not settled in {MOST_ROUNDS:,} rounds", self.model.name)

    def mix(self, columns: Sequence[Column], luck: Literal[-1, 1]) -> Mix:
        """With every error in our favour, or against us."""
        rewards = [each.reward + min(luck, 0) * each.reward_error for each in columns]
        figures = np.array([each.figures - luck * each.errors for each in columns])
        limits = self.limits + luck * 2 * UNIT * np.abs(self.limits)
        return best_mix(rewards, figures, limits, self.penalties * (1 if luck > 0 else 1e3))

    def _priced(self, prices: Reals, with_reward: bool) -> Solution:
        tables = self.model.tables
        reward = tables.reward * with_reward
        size = np.abs(reward)
        for price, amounts in zip(prices, self.amounts, strict=True):
            reward, size = reward - price * amounts, size + price * np.abs(amounts)
        errors = (tables.accuracy.reward + (len(prices) + 2) * UNIT) * size
        if with_reward and tables.reward_error is not None:
            errors += tables.reward_error
        tolerance = max(self.tolerance / 25, 1e-12 * largest(size))
        priced = paying(self.model, reward, errors, with_reward)
        return solve(priced, method=self.method, tolerance=tolerance)

    def _best_response(self) -> Column:
        found, terms = self._priced(self.prices, True), self.prices * self.limits
        rounding = (len(terms) + 4) * UNIT * (np.abs(terms).sum() + abs(found.value))
        self.upper = min(self.upper, found.value + terms.sum() + found.error_bound + rounding)
        steps = range(self.model.objective.stages or 1)
        return self.column(np.array([found.policy_at(step) for step in steps]), found)

    def column(self, actions: Ints, priced: Solution | None = None) -> Column:
        def at(steps: range) -> Ints:
            return actions[steps.start : steps.stop] if len(actions) > 1 else actions

        return Column(self, of_actions(self.model, at), actions, priced)

    def _least(self, prices: Reals) -> tuple[float, bool]:
        """The least that a weighted sum of the figures can be, and whether that is too much."""
        with suppress(SpecError):  # It falls without limit.
            found = self._priced(prices, False)
            limit = prices @ self.limits + 8 * UNIT * (prices @ np.abs(self.limits))
            return -found.value, bool(-found.value - found.error_bound > limit)
        return -math.inf, False

    def _require_feasible(self) -> None:
        constraints, priced = self.model.constraints, np.flatnonzero(self.prices)
        if not self._least(self.prices / self.prices.max())[1]:
            if (self.penalties < self.largest_penalties).all():
                return
            message = "only a policy with an infinite total can keep to the limits"
            raise error(message, constraints[priced[0]].place)
        alone = {k: self._least(np.eye(len(constraints))[k]) for k in priced}
        for k, (least, is_too_much) in alone.items():
            if is_too_much:
                message = f"no policy keeps to `{constraints[k]}`: {_best(constraints[k], least)}"
                raise error(message, constraints[k].place)
        names = listing([f"`{constraints[k]}`" for k in priced])
        notes = [f"alone, {_best(constraints[k], least)}" for k, (least, _) in alone.items()]
        place = constraints[priced[-1]].place
        raise error(f"no policy keeps to {names} at once", place, notes=notes)

    def basis(self, columns: Sequence[Column]) -> tuple[list[Column], Reals, float]:
        """The columns in use, heaviest first, their weights, and a lower bound on the optimum."""
        if (mix := self.mix(columns, -1)).excess.any():
            # A limit is as tight as any policy can keep, as far as the bounds can tell.
            mix = self.mix(columns, 1)
            errors = [each.reward_error + 2 * mix.prices @ each.errors for each in columns]
            mix = mix._replace(value=-math.inf if mix.excess.any() else mix.value)
            mix = mix._replace(value=mix.value - float(mix.weights @ errors))
        used = [j for j in np.argsort(-mix.weights) if mix.weights[j] > 0]
        return [columns[j] for j in used], mix.weights[used], mix.value - 4 * UNIT * abs(mix.value)

    def keeps_limits(self, column: Column, slack: float) -> bool:
        room = 2 * column.errors + slack + 8 * UNIT * np.abs(self.limits)
        return bool((column.figures <= self.limits + room).all())


def _best(constraint: Constraint, least: float) -> str:
    word = "least" if constraint.is_upper else "most"
    return f"the {word} that `{constraint.name}` can be is {constraint.sign * least:z.7g}"


def _closer(search: _Search, columns: list[Column], lower: float) -> list[Column] | None:
    """Columns that earn as much and disagree in fewer states, if a hybrid of two gives such.

    All are optimal at the final prices, so a hybrid is too. For two columns this is bisection.
    """

    def disagreement(some: list[Column]) -> int:
        return sum(len(first.disputed(second)) for first, second in combinations(some, 2))

    for first, second in permutations(columns, 2):
        if len(disputed := first.disputed(second)) < 2:
            continue
        assert first.actions is not None and second.actions is not None
        actions = np.where(second.visited & ~first.visited, second.actions, first.actions)
        half = disputed[: len(disputed) // 2]
        actions.flat[half] = second.actions.flat[half]
        with suppress(SpecError):  # Without a discount, a hybrid may never end.
            hybrid = search.column(actions)
            for dropped in columns:
                kept, _, value = search.basis([c for c in columns if c is not dropped] + [hybrid])
                if value >= lower and disagreement(kept) < disagreement(columns):
                    return kept
    return None


def _by_occupancy(columns: list[Column], layers: Sequence[Sequence[Reals]]) -> Policy:
    """Each layer has each column's weighted visits, and decides the states that are still open.

    The states that none visits follow the first column.
    """
    model = columns[0].model
    owners = model.tables.choice_states()

    def chances_at(step: int) -> Reals:
        taken = [each.policy.weights(range(step, step + 1))[0] for each in columns]
        chances = taken[0]
        for layer in reversed(layers):
            mass = sum(v[step][owners] * t for v, t in zip(layer, taken, strict=True))
            total = np.bincount(owners, mass)[owners]
            chances = np.divide(mass, total, out=chances.copy(), where=total > 0)
        return np.asarray(chances)

    return policy_of(chances_at, model)


def _policies(search: _Search, columns: list[Column], weights: Reals) -> Iterator[Policy]:
    """Policies of the state that may earn what the mix does."""
    model = search.model
    visits = [weight * each.visits for weight, each in zip(weights, columns, strict=True)]
    yield _by_occupancy(columns, [visits])
    if not model.objective.average:
        return
    # The columns settle in different recurrent classes. Either the way there decides which,
    transient = [
        weight * np.nan_to_num(chains.expected_visits(each.chain, model.start), posinf=0)[None]
        for weight, each in zip(weights, columns, strict=True)
    ]
    yield _by_occupancy(columns, [visits, transient])
    # or rare random actions join the classes into one.
    wandering = Column(search, as_policy(model, "random"))
    spread = 1 + max(largest(model.tables.reward), *map(largest, search.amounts))
    rare = search.tolerance / 100 / spread * wandering.visits
    yield _by_occupancy([*columns, wandering], [[*visits, rare], [*transient, 0 * rare]])


def _candidates(search: _Search, columns: list[Column], lower: float) -> Iterator[Column]:
    """Those that mix least come first."""
    if search.keeps_limits(columns[0], 0):
        yield columns[0]
    closest, lower = columns, lower - search.tolerance / 10
    while closer := _closer(search, closest, lower):
        closest = closer
    for some in [closest] if closest is columns else [closest, columns]:
        for policy in _policies(search, *search.basis(some)[:2]):
            with suppress(SpecError):
                if search.keeps_limits(column := Column(search, policy), search.tolerance / 10):
                    yield column


def optimum_of(model: Model) -> Optimal:
    """Within the model's limits, if it has any."""
    return solve_constrained(model) if model.constraints else solve(model)


def solve_constrained(
    model: Model, method: str | None = None, tolerance: float | None = None
) -> MixedSolution:
    check_input(model, tolerance)
    for each in model.constraints:
        require_common_discount(model, each.name, "a limit")
    search, sign = _Search(model, method, tolerance or TOLERANCE), model.objective.sign
    with quietly():
        search.run()
        columns, _, lower = search.basis(search.columns)
        for column in _candidates(search, columns, lower):
            if column.reward + 2 * column.reward_error >= lower - search.tolerance / 2:
                break
        else:
            message = "no policy of the state alone was found that earns the constrained optimum"
            note = f"{sign * lower:z.7g} is earned by drawing one of several policies at the start"
            hint = "add a first step that records such a choice in the state, or use a `discount`"
            raise error(message, model.constraints[0].place, hint, [note])
        solution = column.evaluation
    reward = sign * solution.value
    solution.error_bound = float(max(solution.error_bound, search.upper - reward, reward - lower))
    solution.prices = prices = dict.fromkeys((each.name for each in model.constraints), 0.0)
    for constraint, price in zip(model.constraints, search.prices.tolist(), strict=True):
        prices[constraint.name] += price
    solution.warn_if_wide(tolerance, "the errors of the figures count at their prices")
    return solution
