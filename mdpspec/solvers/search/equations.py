"""The Bellman equations, copied in the order of a Gauss-Seidel sweep, and that sweep.

A choice is repeated until it moves, so that no row refers to its own state (Jacobi's splitting;
Puterman 1994, section 6.3.3). A large problem can be copied a span of states at a time.
"""

from typing import NamedTuple

import numpy as np

from mdpspec.solvers.bellman import dot
from mdpspec.solvers.problem import Problem, offsets, unsigned
from mdpspec.solvers.scheduling import run, run_shared
from mdpspec.support import jit
from mdpspec.support.arrays import Array, Ints, Reals

SPAN_WORK = 1_000_000  # About 10 MB of rows.


class Equations(NamedTuple):
    """The value of a state is the best of its rows: reward + the weighted sum over targets."""

    first_row: Array
    reward: Reals
    first_transition: Array
    target: Array
    weight: Reals
    stay: Reals  # The expected, discounted number of steps that a row stands for, if wanted.
    base: int  # The place of the first state. Targets are places too.

    @property
    def size(self) -> int:
        return len(self.target) + len(self.reward)


class Ordering:
    """Some states in an order. They lead only to each other and to the end, which comes last."""

    def __init__(self, problem: Problem, order: Array) -> None:
        self.problem, self.order = problem, unsigned(order)
        self.place = np.full(problem.states + 1, len(order), np.uint32)
        self.place[order] = np.arange(len(order), dtype=np.uint32)
        self.spans = max(problem.size // SPAN_WORK, 1)

    def equations(
        self,
        first: int,
        last: int,
        policy: Ints | None = None,
        cut: bool = False,
        with_stays: bool = False,
    ) -> Equations:
        """For the places from `first` up to `last`: a row for each choice, or for the policy's,
        whose -1 makes a row worth 0. With `cut`, a step to a later place counts as staying."""
        problem, states = self.problem, self.order[first:last]
        if policy is None:
            first_row = offsets(problem.first_choice[1:][states] - problem.first_choice[states])
        else:
            first_row = np.arange(len(states) + 1, dtype=np.uint32)
        choices = unsigned(problem.first_choice if policy is None else policy).view(np.int32)
        count, end = int(first_row[-1]), len(self.order)
        # In the order of their numbers, the states are read from memory several times as quickly.
        source = problem, np.sort(states), self.place, choices, last if cut else end, end
        work = problem.size * count // max(len(problem.reward), 1)
        moves, stay = np.zeros(count + 1, np.uint32), np.zeros(count if with_stays else 0)
        rows = Equations(first_row, np.zeros(count), moves, moves[:0], stay[:0], stay, first)
        run_shared(_copy, work, len(states), *source, rows, True)
        np.cumsum(moves, out=moves)
        rows = rows._replace(target=np.empty(moves[-1], np.uint32), weight=np.empty(moves[-1]))
        run_shared(_copy, work, len(states), *source, rows, False)
        return rows


def equations_of(problem: Problem, order: Array, policy: Ints | None = None) -> Equations:
    return Ordering(problem, order).equations(0, len(order), policy, with_stays=True)


def sweep_once(rows: Equations, values: Reals, backwards: bool = False) -> float:
    """Update the rows' states, in place and in order; give the largest change."""
    return run(sweep, rows.size, rows, values, 0, len(rows.first_row) - 1, backwards)


def _copy(
    first: int,
    last: int,
    problem: Problem,
    states: Array,
    place: Array,
    choices: Ints,
    cut: int,
    end: int,
    rows: Equations,
    counting: bool,
) -> None:
    """Fill the rows; or just count their moves, into `first_transition`."""
    discount = 1 - problem.termination
    for number in range(first, last):
        state = states[number]
        own = place[state]
        begin, finish = rows.first_row[own - rows.base] + 0, rows.first_row[own - rows.base + 1]
        for row in range(begin, finish):
            choice = choices[state] + (row - begin)
            if choice < 0:
                continue
            to, moving = 0 if counting else rows.first_transition[row] + 0, problem.termination
            for at in range(problem.first_transition[choice], problem.first_transition[choice + 1]):
                target = place[problem.target[at]]
                if target != own and not cut <= target < end:
                    if not counting:
                        rows.target[to] = target
                        rows.weight[to] = discount * problem.probability[at]
                        moving += rows.weight[to]
                    to += 1
            if counting:
                rows.first_transition[row + 1] = to
                continue
            stay = stay_for(moving)
            for at in range(rows.first_transition[row], to):
                rows.weight[at] *= stay
            rows.reward[row] = problem.reward[choice] * stay
            if len(rows.stay):
                rows.stay[row] = stay


@jit.inlined
def stay_for(moving: float) -> float:
    return 1 / moving if moving > 1e-150 else 1e14  # Staying for ever is just very long.


@jit.jitable
def sweep(rows: Equations, values: Reals, first: int, last: int, backwards: bool) -> float:
    first_row, reward, first_transition, target, weight, _, base = rows
    change = 0.0
    for number in range(first, last):
        state = max(first + last - 1 - number if backwards else number, 0)
        best = 0.0 if first_row[state] == first_row[state + 1] else -np.inf
        for row in range(first_row[state], first_row[state + 1]):
            begin, end = first_transition[row], first_transition[row + 1]
            best = max(best, reward[row] + dot(target, weight, begin, end, values, 0))
        place = max(base + state, 0)
        change = max(change, abs(best - values[place]))
        values[place] = best
    return change
