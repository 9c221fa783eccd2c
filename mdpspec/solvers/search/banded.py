"""Solves x = b + Q x where states lead only to their neighbours in the order, and to a few hubs.

Queues, rings and chains with resets are like that. With the hubs put last, removing the states one
by one keeps every other row short. Each row is divided by the sum of its ways out, not by 1 less
its way back, so that nothing cancels (Grassmann, Taksar and Heyman).
"""

from typing import NamedTuple

import numpy as np

from mdpspec.solvers.scheduling import run
from mdpspec.solvers.search.sweeps import Rows
from mdpspec.support.arrays import Array, Reals

WIDEST, MOST_HUBS = 8, 8


class Band(NamedTuple):
    order: Array
    place: Array  # Of each state in the order, and of the end.
    width: int  # The most places that a step spans, unless it is from a hub or to one.
    hubs: int

    @property
    def work(self) -> int:
        return len(self.order) * (self.width + self.hubs + 2) ** 2


def band_of(rows: Rows) -> Band | None:
    count = len(rows.reward)
    middle = count // 2  # A glance there rules out most chains, without a pass over them.
    glance = rows.first_transition[middle : middle + 4 * MOST_HUBS]
    targets = set(rows.target[glance[0] : glance[-1]].tolist())
    if len(targets) > len(glance) + 2 * WIDEST + MOST_HUBS + 1:
        return None
    sources = np.repeat(np.arange(count, dtype=np.int32), np.diff(rows.first_transition))
    spans, is_hub = np.abs(sources - rows.target.view(np.int32)), np.zeros(count + 1, np.bool_)
    is_hub[rows.target[spans > WIDEST]] = is_hub[-1] = True
    if (hubs := int(np.count_nonzero(is_hub)) - 1) > MOST_HUBS:
        return None
    order, place = np.argsort(is_hub, kind="stable"), np.empty(count + 1, np.uint32)
    place[order] = np.arange(count + 1, dtype=np.uint32)
    width = int(spans.max(initial=0, where=~is_hub[rows.target]))
    return Band(order[:-1].astype(np.uint32), place, width, hubs)


def solve_banded(rows: Rows, band: Band, leak: float, trace: float) -> Reals:
    """`leak` is the problem's; `trace` is a further chance of ending after each row."""
    count = len(rows.reward)
    later, values = np.empty((count, band.width + band.hubs + 1)), np.empty(count + 1)
    run(_solve, band.work, rows, band, leak, trace, later, np.zeros(count + 1), values)
    return values[band.place[:-1]]


def _solve(
    rows: Rows,
    band: Band,
    leak: float,
    trace: float,
    later: Reals,
    weights: Reals,
    values: Reals,
) -> None:
    """Each row of `later` gets a state's chances of the next places, of the hubs and of the end.

    `weights` holds the row in hand, by place.
    """
    count, width = len(rows.reward), band.width
    plain, columns = count - band.hubs, width + band.hubs + 1
    for here in range(count):
        state, lowest = band.order[here], here
        paid, weights[count] = rows.reward[state], leak * rows.stay[state] + trace
        if rows.first_transition[state] == rows.first_transition[state + 1]:
            weights[count] = 1.0
        for at in range(rows.first_transition[state], rows.first_transition[state + 1]):
            there = band.place[rows.target[at]] + 0
            weights[there], lowest = weights[there] + rows.weight[at], min(lowest, there)
        for gone in range(lowest, here):
            weight, weights[gone] = weights[gone], 0.0
            paid += weight * values[gone]
            for column in range(columns):
                there = min(gone + 1 + column, count) if column < width else plain + column - width
                weights[there] += weight * later[gone, column]
        weights[here], moving = 0.0, 0.0
        for column in range(columns):
            there = min(here + 1 + column, count) if column < width else plain + column - width
            later[here, column], moving = weights[there], moving + weights[there]
            weights[there] = 0.0
        for column in range(columns):
            later[here, column] /= moving
        values[here] = paid / moving
    values[count] = 0.0
    for here in range(count - 1, -1, -1):
        for column in range(columns):
            there = min(here + 1 + column, count) if column < width else plain + column - width
            values[here] += later[here, column] * values[there]
