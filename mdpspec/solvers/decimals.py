"""Search and proof in decimals of any length, for episodes too long for two doubles.

In the chains of Haddad and Monmege (2018), values differ only in the 30th digit or later, and those
differences decide the answer. The proof is the third of `certificates.bounds`, with the advantages
of `bellman`. The search is policy iteration, which evaluates by state elimination. Nothing else in
the package computes in decimals. They are slow, so each run has a budget.
"""

import decimal
import heapq
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from mdpspec.solvers.certificates.bounds import LOWER, TRIES, UPPER, Bound, rounded_outwards
from mdpspec.solvers.expansion import flattened
from mdpspec.solvers.problem import UNDERFLOW, Problem, largest
from mdpspec.support.arrays import Array, Ints, Reals
from mdpspec.support.floats import UNIT
from mdpspec.support.progress import report

LENGTHS = (60, 180, 540, 1620, 4860)
SLOW_LENGTH = 600  # From here on, the digits cost more than the interpreter does.
MOST_OPERATIONS = 30_000_000
PROOF_OPERATIONS = 70  # For each transition, about.
PATIENCE = 3
ZERO = Decimal(0)


class TooSlowError(Exception):
    """The budget is spent."""


class Attempt(NamedTuple):
    """What one length of decimals gave, in doubles."""

    values: Reals
    lower: Bound | None
    upper: Bound | None


class Rewards(NamedTuple):
    """For each choice, a decimal and a bound on its error."""

    amount: Array
    error: Array


def is_affordable(problem: Problem) -> bool:
    return PROOF_OPERATIONS * max(problem.size, problem.shared.flat_size) <= MOST_OPERATIONS


def attempts(problem: Problem, guess: Reals) -> Iterator[Attempt]:
    """Bounds on the values, with more digits each time, until the budget is spent."""
    solver, values = DecimalSolver(problem), _decimals(guess)
    for length in LENGTHS:
        attempt = None
        with solver.precision(length):
            rewards = solver.rewards_of(problem)
            values = solver.improved(rewards, values, lambda _: ZERO)
            left = solver.advantages(rewards, values)
            margin = 10**14 * solver.unit * Decimal(max(largest(problem.reward), UNDERFLOW))
            lower, upper = (solver.bound(values, left, side, margin) for side in (LOWER, UPPER))
            attempt = Attempt(values.astype(np.float64), lower, upper)
        if attempt is None:
            return
        yield attempt
        if problem.errors.misplaced > 10**20 * solver.unit:  # More digits cannot make up for it.
            return


class DecimalSolver:
    """For problems with the transitions of one. Those with a known denominator become exact."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.operations = flattened(problem, "a proof in decimals"), 0.0
        self.unit = self.termination = ZERO
        self.probability = np.zeros(0, object)

    @contextmanager
    def precision(self, length: int) -> Iterator[None]:
        """Compute with this many digits. The block is given up if the budget runs out."""
        with decimal.localcontext(decimal.Context(prec=length)), suppress(TooSlowError):
            self.unit, self.termination = (
                Decimal(10) ** (1 - length),
                Decimal(self.problem.termination),
            )
            doubles, codes = np.unique(self.problem.probability, return_inverse=True)
            parts = int(self.problem.errors.denominator)
            exact = [Decimal(round(p * parts)) / parts if parts else Decimal(p) for p in doubles]
            self.probability = np.array(exact, object)[codes]
            yield

    def rewards_of(self, problem: Problem) -> Rewards:
        error = problem.errors.reward * np.abs(problem.reward) + problem.errors.step
        error += problem.reward_error if len(problem.reward_error) else 0
        return Rewards(_decimals(problem.reward), _decimals(error * (1 + 4 * UNIT)))

    def advantages(self, rewards: Rewards, values: Array, exact_rows: bool = False) -> Rewards:
        """`exact_rows` leaves the errors of the probabilities to the caller."""
        problem, errors, termination = self.problem, self.problem.errors, self.termination
        self._spend(5 * problem.size)
        own = problem.per_choice(values[:-1])
        terms = self.probability * (values[problem.target] - problem.per_transition(own))
        drift, spread = (problem.over_targets(np.add, each) for each in (terms, abs(terms)))
        ended, lengths = abs(termination * own), np.diff(problem.first_transition).astype(object)
        error = (lengths + 10) * self.unit * (abs(rewards.amount) + spread + ended) + rewards.error
        error += Decimal(0 if exact_rows or errors.denominator else errors.probability) * spread
        error += Decimal(errors.termination + 2 * UNIT) * (ended + termination * spread)
        error += 2 * Decimal(errors.misplaced) * abs(values).max()
        return Rewards(rewards.amount + (1 - termination) * drift - termination * own, error)

    def improved(self, rewards: Rewards, values: Array, goal: Callable[[Array], Decimal]) -> Array:
        """Policy iteration, until the Bellman residual meets the goal or only noise is left."""
        values, policy, stalls = values.copy(), np.full(self.problem.states, -1, np.int32), 0
        seen: dict[bytes, Decimal] = {}
        while True:
            found = self.advantages(rewards, values).amount
            noise, scores = 4 * self.unit * abs(values).max(), found.copy()
            scores[policy[policy >= 0]] += 4 * noise  # Noise must not change the policy.
            policy = self.problem.first_best(scores)
            step = np.append(found, _decimals(np.zeros(1)))[policy]
            residual = abs(step).max()
            report(f"policy iteration in decimals: residual {residual:.1e}")
            stalls += residual > seen.get(policy.tobytes(), Decimal("inf")) / 2
            if residual <= max(goal(values), noise) or stalls >= PATIENCE:
                return values
            seen[policy.tobytes()] = residual
            values[:-1] += self._evaluated(policy, step.tolist())

    def bound(self, values: Array, left: Rewards, side: int, margin: Decimal) -> Bound | None:
        """As `bounds.prove_with_margin`."""
        margins, exact = margin + left.error, ZERO * left.error
        safe = Rewards(left.amount + side * left.error, exact)
        hopeless = abs(values).max() + abs(left.amount).max() + 1000 * margins.max()

        def goal(more: Array) -> Decimal:
            return margin / 2 if more.max() <= hopeless else Decimal("inf")

        for _ in range(TRIES):
            more = self.improved(Rewards(safe.amount + side * margins, exact), ZERO * values, goal)
            found, error = self.advantages(safe, more)
            policy = self.problem.first_best(found - error)
            lowest = (found - error)[policy[policy >= 0]].min()
            if (found + error).max() <= 0 if side == UPPER else lowest > 0:
                total = rounded_outwards((values + more).astype(np.float64), side)
                return Bound(total, policy, more.astype(np.float64))
            if not more.max() <= hopeless:
                break
            margins = margins + 4 * error + 64 * self.unit * abs(more).max()
        return None

    def shaped_by_bias(self, left: Problem, centred: Reals, goal: float) -> Problem:
        """For `gains`: `left` shaped by the values of its `centred` rewards, barely discounted.

        The errors of the probabilities are left to the caller.
        """
        zeros = np.full(left.states + 1, ZERO)
        rewards, self.termination = self.rewards_of(left), self.unit.sqrt()
        values = self.improved(
            Rewards(_decimals(centred), rewards.error), zeros, lambda _: Decimal(goal)
        )
        self.termination = ZERO
        found, error = self.advantages(rewards, values, exact_rows=True)
        hopeless = (found + error < -1e200).astype(np.bool_)  # Too low for doubles, so raised.
        reward = np.where(hopeless, -1e200, found).astype(np.float64)
        error = np.where(hopeless, 0, error).astype(np.float64) + UNIT * np.abs(reward)
        return left.with_rewards(reward, error * (1 + 4 * UNIT) + UNDERFLOW)

    def _evaluated(self, policy: Ints, paid: list[Decimal]) -> Array:
        self._spend(5 * self.problem.size)
        rows, values = self._rows(policy), [ZERO] * (self.problem.states + 1)
        for state in reversed(self._eliminate(rows, paid)):
            values[state] = paid[state] + sum(p * values[t] for t, p in rows[state].items())
        return np.array(values[:-1], object)

    def _rows(self, policy: Ints) -> list[dict[int, Decimal]]:
        """Each state's targets. A slight discount gives a value to a policy that never ends."""
        problem, rows = self.problem, []
        for choice in policy.tolist():
            row = {
                problem.states: self.termination + 100 * self.unit if choice >= 0 else Decimal(1)
            }
            for at in range(*problem.first_transition[choice : choice + 2]) if choice >= 0 else ():
                target = int(problem.target[at])
                row[target] = row.get(target, 0) + (1 - self.termination) * self.probability[at]
            rows.append(row)
        return rows

    def _eliminate(self, rows: list[dict[int, Decimal]], paid: list[Decimal]) -> list[int]:
        """Rewrite each row in terms of the states removed after it, and give that order.

        The order is Markowitz's. Dividing by the sum of the ways out lets nothing cancel.
        """
        sources: list[set[int]] = [set() for _ in range(len(rows) + 1)]
        for state, row in enumerate(rows):
            for target in row:
                sources[target].add(state)
        order, waiting = [], [(0, state) for state in range(len(rows))]
        while waiting:
            expected, state = heapq.heappop(waiting)
            row, cost = rows[state], len(rows[state]) * len(sources[state])
            if cost > expected:
                heapq.heappush(waiting, (cost, state))
                continue
            self._spend(cost)
            order.append(state)
            row.pop(state, None)
            moving = sum(row.values())
            paid[state] /= moving
            for target in row:
                row[target] /= moving
                sources[target].discard(state)
            for source in sources[state] - {state}:
                weight = rows[source].pop(state)
                paid[source] += weight * paid[state]
                for target, onward in row.items():
                    rows[source][target] = rows[source].get(target, 0) + weight * onward
                    sources[target].add(source)
        return order

    def _spend(self, operations: int) -> None:
        self.operations += operations * (1 + (decimal.getcontext().prec / SLOW_LENGTH) ** 2)
        if self.operations > MOST_OPERATIONS:
            raise TooSlowError


def _decimals(reals: Reals) -> Array:
    return np.array(list(map(Decimal, reals.tolist())), object)
