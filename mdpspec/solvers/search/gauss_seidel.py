"""Gauss-Seidel value iteration (Puterman 1994, section 6.3.3).

    v(s) <- max over a of Q(s, a), in place, for one state after another

It runs on a copy of the equations in the order of the sweep. There a choice is repeated until it
moves, so that no row refers to its own state. A large problem is copied a span of states at a time.

`slide` is for problems with a direction of travel, where a state's value hardly depends on states
much farther from the goal. It sweeps a window that takes in one more level of states each time, and
lets go of the levels that have converged. Each state is then swept a few dozen times, in the
processor's cache, however long the way to the goal is.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mdpspec.solvers.bellman import dot
from mdpspec.solvers.graph.digraphs import Reach
from mdpspec.solvers.problem import UNDERFLOW, Problem, offsets, unsigned
from mdpspec.solvers.scheduling import LONG_WORK, run, run_shared
from mdpspec.support import jit
from mdpspec.support.arrays import Array, Ints, Reals
from mdpspec.support.floats import UNIT
from mdpspec.support.progress import report

SPAN_WORK = 1_000_000  # About 10 MB of rows.
# A state is swept once for each level of the window's width. Once wide, the window is given up
# unless its last level is so nearly settled that it should not have to grow past the widest.
WIDE, WIDEST, SWEEPS_A_DIGIT = 50, 350, 35
MOST_SPANS = 12  # In a window, unless that is under a quarter of the problem.
SWEEPS = 30  # Between two evaluations of a policy, which take about as long.
MARGIN = 4  # Levels with rows on either side of the window.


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


class Levels(NamedTuple):
    """The states by strongly connected component, in topological order, then by distance."""

    order: Array
    first: Array  # Where each level begins in `order`, and where the last one ends.
    most_in_a_component: int


def levels_of(component: Array, reach: Reach) -> Levels:
    order = reach.order[reach.order < len(component) - 1]
    component = component[order]
    if (component[1:] < component[:-1]).any():
        sorting = np.argsort(component, kind="stable")
        order, component = order[sorting], component[sorting]
    distance, begins = reach.distance[order], np.ones(len(order) + 1, np.bool_)
    begins[1:-1] = (component[1:] != component[:-1]) | (distance[1:] != distance[:-1])
    first = unsigned(np.flatnonzero(begins))
    return Levels(order, first, int(np.bincount(component[first[:-1]]).max()))


def swept(problem: Problem, order: Array, values: Reals, goal: float) -> Reals:
    """Symmetric Gauss-Seidel, in place: each span is swept to and fro while it is in the cache."""
    ordering = Ordering(problem, order)
    values[:-1], spans = values[order], ordering.spans
    for first, last in pairwise(len(order) * part // spans for part in range(spans + 1)):
        equations = ordering.equations(first, last)
        for number in range(SWEEPS):
            if sweep_once(equations, values, backwards=number % 2 == 0) <= goal:
                break
        del equations
    values[:] = values[ordering.place]
    return values


def slide(problem: Problem, levels: Levels, residual: float) -> tuple[Reals, bool]:
    """Values in the order of the levels, and whether they settled in a window narrow enough."""
    ordering, first, level_count = (
        Ordering(problem, levels.order),
        levels.first,
        len(levels.first) - 1,
    )
    values, low, high, guessed = np.zeros(problem.states + 1), 0, 0, 0
    most_spans = max(MOST_SPANS, ordering.spans // 4)
    while low < level_count:
        # The rows of the window, of a few levels behind it and of a good stretch ahead.
        behind, front = max(low - MARGIN, 0), int(first[min(high + MARGIN, level_count)])
        if (front - int(first[behind])) * ordering.spans > most_spans * problem.states:
            return values[:-1], False
        stretch = max(-(-problem.states // ordering.spans), (front - int(first[behind])) // 2)
        ahead = min(front + stretch, problem.states)
        beyond = int(np.searchsorted(first, np.uint32(ahead)))
        rows = ordering.equations(int(first[behind]), int(first[beyond]), cut=True)
        edges, budget = (
            first[behind : beyond + 1] - first[behind],
            min(20 * rows.size + 1, LONG_WORK),
        )
        while low < level_count and (beyond == level_count or high + MARGIN <= beyond):
            report("sweeping", first[low] / problem.states)
            window = (
                low - behind,
                high - behind,
                min(guessed, beyond) - behind,
                level_count - behind,
            )
            moved = run(_slide, budget, rows, edges, values, *window, residual, budget)
            low, high, guessed = moved[0] + behind, moved[1] + behind, beyond
            if moved[2]:
                low = high = beyond  # Only guesses are left to make.
                residual = math.inf
        del rows
    return values[:-1], residual < math.inf


def _slide(
    rows: Equations,
    first: Array,
    values: Reals,
    low: int,
    high: int,
    guessed: int,
    levels: int,
    residual: float,
    budget: int,
) -> tuple[int, int, bool]:
    """Move the window over the levels from `low` up to `high`, as far as rows and budget allow.

    Also tells whether it has been given up.
    """
    held = len(first) - 1
    guess(rows, values, first[guessed] + 0, first[held] + 0)
    if residual == np.inf:
        return held, held, True
    while low < levels and budget > 0 and (held == levels or high + MARGIN <= held):
        high += 1
        guess(rows, values, first[min(high - 1, held)] + 0, first[min(high + 1, held)] + 0)
        unsettled, excess = high, 0.0
        for level in range(low, min(high, held)):
            begin, end = first[level] + 0, first[level + 1] + 0
            change, noise = sweep(rows, values, begin, end, False), values[rows.base + begin]
            if unsettled == high and change > max(residual, 8 * UNIT * abs(noise)):
                unsettled, excess = level, change / max(residual, 8 * UNIT * abs(noise), UNDERFLOW)
            budget -= rows.first_transition[rows.first_row[end]] + end
            budget += rows.first_transition[rows.first_row[begin]] + begin
        low = max(unsettled - 1, 0) if unsettled < levels else levels
        expected = high - low + SWEEPS_A_DIGIT * math.log10(excess + 1)
        if high - low > min(WIDE, levels + 10) and expected > WIDEST:
            guess(rows, values, first[min(high, held)] + 0, first[held] + 0)
            return low, high, True
    return low, high, False


@jit.jitable
def guess(rows: Equations, values: Reals, first: int, last: int) -> None:
    """A sweep that takes every later state to be worth as much as the one in hand."""
    first_row, reward, first_transition, target, weight, _, base = rows
    for state in range(first, last):
        best = -np.inf
        for row in range(first_row[state], first_row[state + 1]):
            total, known = reward[row], 1.0
            for at in range(first_transition[row], first_transition[row + 1]):
                if base + state < target[at] < len(values) - 1:
                    known -= weight[at]
                else:
                    total += weight[at] * values[target[at]]
            if known > 1e-13:
                best = max(best, total / known)
        if best > -np.inf:
            values[base + state] = best
