"""Topological value iteration (Dai and others 2011), with Newton's method where it is slow.

Strongly connected components are solved one at a time, each after those that it leads to, so a
component is swept only as often as it needs, and mostly in the processor's cache. Gauss-Seidel
sweeps go on while they converge quickly. Otherwise the fixed point of the greedy policy's sweep is
found by BiCGSTAB, which makes this inexact policy iteration.
"""

from typing import NamedTuple

import numpy as np

from mdpspec.solvers.bellman import dot
from mdpspec.solvers.problem import Problem
from mdpspec.solvers.scheduling import run
from mdpspec.solvers.search import krylov
from mdpspec.solvers.search.gauss_seidel import Equations, Ordering, guess, sweep
from mdpspec.solvers.search.krylov import PRODUCT, RESIDUAL, SCALE, SOLUTION, Krylov
from mdpspec.support.arrays import Array, Reals
from mdpspec.support.floats import UNIT
from mdpspec.support.jit import jitable
from mdpspec.support.progress import report

FIRST_SWEEPS, SWEEPS_BETWEEN = 4, 3  # Before an evaluation: the first, and each later one.
FEW_SWEEPS = 20  # If no more are needed, an evaluation does not pay.
FIRST_TURNS, MOST_TURNS = 80, 640  # Of BiCGSTAB; each failure doubles them.
REDUCTION, LEAST_REDUCTION = 1e-2, 1e-6
ROUNDS_TO_HALVE = 10


class PolicyRows(NamedTuple):
    """The greedy rows of one component, with just the targets inside it, counted from its first."""

    first: Array
    target: Array
    weight: Reals


class ComponentSolver:
    """For problems with the transitions of one. `first` delimits the components in `order`."""

    def __init__(self, problem: Problem, order: Array, first: Array) -> None:
        self.ordering, self.first = Ordering(problem, order), first
        self.equations = self.ordering.equations(0, len(order), with_stays=True)
        lengths = np.diff(self.equations.first_row)
        shift = problem.first_choice[order] - self.equations.first_row[:-1]  # It may wrap.
        self.choices = np.repeat(shift, lengths) + np.arange(lengths.sum(), dtype=np.uint32)

    def solve(self, problem: Problem, goal: float) -> tuple[Reals, bool]:
        """Values, and whether each component met the goal or came down to rounding noise."""
        report("solving component by component")
        equations, most = self.equations, int(np.diff(self.first).max())
        np.multiply(problem.reward[self.choices], equations.stay, out=equations.reward)
        room = len(equations.target)  # What is never written takes no memory.
        policy = PolicyRows(
            np.zeros(most + 1, np.uint32), np.empty(room, np.uint32), np.empty(room)
        )
        values = np.zeros(problem.states + 1)
        arguments = equations, self.first, values, policy, Krylov.of_length(most), float(goal)
        # With only costs, values of 0 are too hopeful: their greedy policy may never end.
        are_costs = bool(problem.reward.max() <= 0)
        has_converged = run(_solve_all, 30 * equations.size, *arguments, are_costs)
        return values[self.ordering.place], has_converged


def _solve_all(
    equations: Equations,
    first: Array,
    values: Reals,
    policy: PolicyRows,
    room: Krylov,
    goal: float,
    are_costs: bool,
) -> bool:
    for number in range(len(first) - 1):
        begin, end = first[number] + 0, first[number + 1] + 0
        if are_costs and end - begin > 1:
            guess(equations, values, begin, end)
        change = sweep(equations, values, begin, end, False)
        if end - begin > 1 and not _solve(
            equations, begin, end, values, policy, room, goal, change
        ):
            return False
    return True


@jitable
def _solve(
    equations: Equations,
    begin: int,
    end: int,
    values: Reals,
    policy: PolicyRows,
    room: Krylov,
    goal: float,
    change: float,
) -> bool:
    """Gives up after a few rounds without progress, or once BiCGSTAB has failed at length."""
    sweeps, turns, stalls, smallest = FIRST_SWEEPS, FIRST_TURNS, 0, np.inf
    while stalls < ROUNDS_TO_HALVE and turns <= MOST_TURNS:
        noise = 0.0
        for state in range(begin, end):
            noise = max(noise, 4 * UNIT * abs(values[state]))
        wanted, before = max(goal, noise), change
        for _ in range(sweeps):
            if change <= wanted:
                return True
            before, change = change, sweep(equations, values, begin, end, False)
        if change <= wanted or not change < 1e280:
            return change <= wanted
        # Eisenstat and Walker's forcing term: a close evaluation pays once the policy settles.
        fall = change / smallest if change < smallest < np.inf else 1.0
        reduction = min(
            max(fall * fall, LEAST_REDUCTION, wanted / (10 * change + wanted)), REDUCTION
        )
        stalls, smallest = (stalls + 1, smallest) if change > smallest / 2 else (0, change)
        if stalls > 2 and change < 1000 * noise:
            return True
        sweeps = SWEEPS_BETWEEN
        if change >= before or change * (change / before) ** FEW_SWEEPS > wanted:
            if _evaluate(equations, begin, end, values, policy, room, turns, reduction):
                change = sweep(equations, values, begin, end, False)
                sweeps -= 1
            else:
                sweeps, turns = turns // 4, 2 * turns
    return False


@jitable
def _evaluate(
    equations: Equations,
    begin: int,
    end: int,
    values: Reals,
    policy: PolicyRows,
    room: Krylov,
    turns: int,
    reduction: float,
) -> bool:
    """Move the values to those of the greedy policy, if they can be found."""
    count, vectors = end - begin, room.vectors
    _take_greedy_rows(equations, begin, end, values, policy, vectors)
    left, turn = krylov.begin(room, count), 0
    while turn < turns and left > reduction:
        for state in range(count):
            total = 0.0
            for at in range(policy.first[state], policy.first[state + 1]):
                total += policy.weight[at] * vectors[PRODUCT, policy.target[at]]
            vectors[PRODUCT, state] = total
        left, turn = krylov.advance(room, count, turn), turn + 1
    if not left <= REDUCTION**0.5:
        return False
    for state in range(count):
        values[begin + state] += room.scalars[SCALE] * vectors[SOLUTION, state]
    return True


@jitable
def _take_greedy_rows(
    equations: Equations, begin: int, end: int, values: Reals, policy: PolicyRows, vectors: Reals
) -> None:
    """Also leaves in `vectors[RESIDUAL]` what a sweep of those rows would add to the values."""
    first_row, reward, first_transition, target, weight, _, _ = equations
    to = 0
    for state in range(begin, end):
        chosen, best = 0, -np.inf
        for row in range(first_row[state] + 0, first_row[state + 1]):
            start, stop = first_transition[row], first_transition[row + 1]
            q = reward[row] + dot(target, weight, start, stop, values, 0)
            if q > best:
                chosen, best = row, q
        added = best - values[state]
        for at in range(first_transition[chosen], first_transition[chosen + 1]):
            if begin <= target[at] < end:
                policy.target[to], policy.weight[to], to = target[at] - begin, weight[at], to + 1
                if target[at] < state:
                    added += weight[at] * vectors[RESIDUAL, target[at] - begin]
        vectors[RESIDUAL, state - begin], policy.first[state - begin + 1] = added, to
