"""Gauss-Seidel in a window that slides away from the goal, for problems with a direction of travel.

A state's value hardly depends on states much farther from the goal. So the window takes in one more
level of states with each sweep, and lets go of the levels that have settled. Each state is then
swept a few dozen times, in the processor's cache, however long the way to the goal is. Only the
rows in and around the window are laid out at any time.
"""

import math
from typing import NamedTuple

import numpy as np

from mdpspec.solvers.graph import reachability
from mdpspec.solvers.graph.digraphs import Reach
from mdpspec.solvers.problem import UNDERFLOW, Problem, unsigned
from mdpspec.solvers.scheduling import LONG_WORK, run
from mdpspec.solvers.search.sweeps import Layout, Rows, sweep
from mdpspec.support import jit
from mdpspec.support.arrays import Array, Reals
from mdpspec.support.floats import UNIT
from mdpspec.support.progress import report

# A state is swept once for each level of the window's width. Once wide, the window is given up
# unless its last level is so nearly settled that it should not have to grow past the widest.
WIDE, WIDEST, SWEEPS_A_DIGIT = 50, 350, 35
MOST_SPANS = 12  # In a window, unless that is under a quarter of the problem.
MARGIN = 4  # Levels with rows on either side of the window.


class Levels(NamedTuple):
    """The states by strong component, those that lead nowhere else first, then by distance."""

    order: Array
    first: Array  # Where each level begins in `order`, and where the last one ends.


def levels_of(problem: Problem, reach: Reach) -> Levels:
    component = reachability.components(problem)
    order = reach.order[reach.order < problem.states]
    component = component[order]
    if (component[1:] < component[:-1]).any():
        sorting = np.argsort(component, kind="stable")
        order, component = order[sorting], component[sorting]
    distance, begins = reach.distance[order], np.ones(len(order) + 1, np.bool_)
    begins[1:-1] = (component[1:] != component[:-1]) | (distance[1:] != distance[:-1])
    return Levels(order, unsigned(np.flatnonzero(begins)))


def slide(problem: Problem, levels: Levels, residual: float) -> tuple[Reals, bool]:
    """Values in the order of the levels, and whether they settled in a window narrow enough."""
    layout, first, level_count = Layout(problem, levels.order), levels.first, len(levels.first) - 1
    values, low, high, guessed = np.zeros(problem.states + 1), 0, 0, 0
    most_spans = max(MOST_SPANS, layout.spans // 4)
    while low < level_count:
        # The rows of the window, of a few levels behind it and of a good stretch ahead.
        floor, front = max(low - MARGIN, 0), int(first[min(high + MARGIN, level_count)])
        if (front - int(first[floor])) * layout.spans > most_spans * problem.states:
            return values[:-1], False
        stretch = max(-(-problem.states // layout.spans), (front - int(first[floor])) // 2)
        ahead = min(front + stretch, problem.states)
        roof = int(np.searchsorted(first, np.uint32(ahead)))
        rows = layout.rows(int(first[floor]), int(first[roof]), cut=True)
        edges, budget = first[floor : roof + 1] - first[floor], min(20 * rows.size + 1, LONG_WORK)
        while low < level_count and (roof == level_count or high + MARGIN <= roof):
            report("sweeping", first[low] / problem.states)
            window = low - floor, high - floor, min(guessed, roof) - floor, level_count - floor
            moved = run(_slide, budget, rows, edges, values, *window, residual, budget)
            low, high, guessed = moved[0] + floor, moved[1] + floor, roof
            if moved[2]:
                low = high = roof  # Only guesses are left to make.
                residual = math.inf
        del rows
    return values[:-1], residual < math.inf


def _slide(
    rows: Rows,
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
    _guess(rows, values, first[guessed] + 0, first[held] + 0)
    if residual == np.inf:
        return held, held, True
    while low < levels and budget > 0 and (held == levels or high + MARGIN <= held):
        high += 1
        _guess(rows, values, first[min(high - 1, held)] + 0, first[min(high + 1, held)] + 0)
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
            _guess(rows, values, first[min(high, held)] + 0, first[held] + 0)
            return low, high, True
    return low, high, False


@jit.jitable
def _guess(rows: Rows, values: Reals, first: int, last: int) -> None:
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
