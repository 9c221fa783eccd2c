"""Decimal arithmetic of any length, for episodes so long that doubles cannot tell states apart.

In the chains of Haddad and Monmege, values differ in the 30th digit and those differences decide
the answer. Policy iteration and the proofs run unchanged on arrays of decimals; only the linear
solver is another one. It is slow, so it has a budget.
"""

import decimal
import heapq
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal

import numpy as np

from mdpspec.solvers.certificates.bounds import Goal, uncentred
from mdpspec.solvers.certificates.residuals import Details, Survey
from mdpspec.solvers.problem import UNDERFLOW, Errors, Problem
from mdpspec.solvers.search.policy_iteration import improve
from mdpspec.support.arrays import Array, Ints
from mdpspec.support.floats import UNIT

LENGTHS = (60, 180, 540, 1620, 4860)
SLOW_LENGTH = 600  # From here on, the digits cost more than the interpreter does.
MOST_OPERATIONS = 30_000_000

number = Decimal


def numbers(reals: Array) -> Array:
    return np.array(list(map(Decimal, reals.tolist())), object)


class TooSlowError(Exception):
    """The budget is spent."""


@contextmanager
def precision(length: int) -> Iterator[None]:
    """Compute with this many digits. The block is given up if the budget runs out."""
    with decimal.localcontext(decimal.Context(prec=length)), suppress(TooSlowError):
        yield


def unit() -> Decimal:
    return Decimal(10) ** (1 - decimal.getcontext().prec)


def widened(problem: Problem, exact_chances: bool = True) -> Problem:
    """In decimals. Probabilities with a known denominator become exact."""
    errors, (chances, codes) = problem.errors, np.unique(problem.probability, return_inverse=True)
    parts = int(errors.denominator)
    exact = [Decimal(round(p * parts)) / parts if parts else Decimal(p) for p in chances.tolist()]
    errors = errors._replace(
        leak=errors.leak + 2 * UNIT * isinstance(problem.leak, float),
        probability=0.0 if parts or exact_chances else errors.probability,
    )
    return problem._replace(
        reward=numbers(problem.reward),
        probability=np.array(exact, object)[codes],
        leak=Decimal(problem.leak),  # type: ignore[arg-type]
        doubt=numbers(problem.doubt),
        errors=Errors(*map(Decimal, errors)),  # type: ignore[arg-type]
    )


def survey(
    problem: Problem,
    exact_chances: bool,
    absolute: float,
    values: Array,
    policy: Ints,
    step: Array,
    details: Details,
) -> tuple[Decimal, Decimal, Decimal, Decimal]:
    """As `residuals.survey`, with the analysis of `bellman`."""
    wide, acting = widened(problem, exact_chances), problem.acting()
    own, leak, errors = wide.per_choice(values[:-1]), wide.leak, wide.errors
    terms = wide.probability * (values[wide.target] - wide.per_transition(own))
    spread, paid, ended = wide.over_targets(np.add, abs(terms)), abs(wide.reward), abs(leak * own)
    found = wide.reward + (1 - leak) * wide.over_targets(np.add, terms) - leak * own
    size, lengths = paid + spread + ended, np.diff(wide.first_transition).astype(object)
    doubt = (lengths + 10) * unit() * size + errors.probability * spread + Decimal(absolute)
    doubt += errors.reward * paid + errors.leak * (ended + leak * spread)
    doubt += wide.doubt if len(wide.doubt) else 0
    if len(details.advantage):
        details.advantage[:], details.doubt[:] = found, doubt
    score, held = found.copy(), policy[policy >= 0]
    score[held] += (8 * unit() * (size + abs(own)))[held]
    policy[:] = wide.first_best(score)
    step[:], step[acting] = Decimal(0), found[policy[acting]]
    return step.min(), step.max(), (found - doubt)[policy[acting]].min(), (found + doubt).max()


def rounded(problem: Problem) -> Problem:
    """With doubles for its rewards. One that is too low for them is raised."""
    hopeless = (problem.reward + problem.doubt < -1e200).astype(np.bool_)
    reward = np.where(hopeless, -1e200, problem.reward).astype(np.float64)
    doubt = np.where(hopeless, 0, problem.doubt).astype(np.float64)
    return problem._replace(reward=reward, doubt=doubt * (1 + 4 * UNIT) + UNDERFLOW)


class PreciseSearch:
    """Policy iteration. It evaluates by removing states one by one, the least connected first."""

    def __init__(self) -> None:
        self.operations = 0.0

    def __call__(self, problem: Problem, goal: Goal) -> Survey:
        self._spend(10 * problem.size)
        return improve(problem, numbers(np.zeros(problem.states + 1)), goal, self._evaluate)

    def improved(self, problem: Problem, values: Array) -> Array:
        if 70 * problem.size > MOST_OPERATIONS:  # A proof takes about that much.
            raise TooSlowError
        return uncentred(problem, improve(problem, values.copy(), lambda _: 0, self._evaluate))

    def _evaluate(self, problem: Problem, policy: Ints, rewards: Array) -> Array:
        self._spend(10 * problem.size)
        rows, paid = _rows(widened(problem), policy), rewards.tolist()
        values = [Decimal(0)] * (problem.states + 1)
        for state in reversed(self._eliminate(rows, paid)):
            values[state] = paid[state] + sum(p * values[t] for t, p in rows[state].items())
        return np.array(values[:-1], object)

    def _eliminate(self, rows: list[dict[int, Decimal]], paid: list[Decimal]) -> list[int]:
        """Rewrite each row in terms of the states removed after it, and give that order."""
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
                for target, chance in row.items():
                    rows[source][target] = rows[source].get(target, 0) + weight * chance
                    sources[target].add(source)
        return order

    def _spend(self, operations: int) -> None:
        self.operations += operations * (1 + (decimal.getcontext().prec / SLOW_LENGTH) ** 2)
        if self.operations > MOST_OPERATIONS:
            raise TooSlowError


def _rows(problem: Problem, policy: Ints) -> list[dict[int, Decimal]]:
    """Each state's targets. A trace of leak gives a value also to a policy that never ends."""
    end, leak, rows = problem.states, Decimal(problem.leak), []
    trace = 100 * unit()
    for choice in policy.tolist():
        row = {end: leak + trace if choice >= 0 else Decimal(1)}
        for at in range(*problem.first_transition[choice : choice + 2]) if choice >= 0 else ():
            target = int(problem.target[at])
            row[target] = row.get(target, 0) + (1 - leak) * problem.probability[at]
        rows.append(row)
    return rows
