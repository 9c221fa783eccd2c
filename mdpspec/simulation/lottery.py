"""Draws from many small distributions at once, each in constant time (Walker's alias method)."""

from math import floor
from typing import NamedTuple

import numpy as np

from mdpspec.support.arrays import Ints, Reals
from mdpspec.support.jit import inlined, sized

TICKETS_PER_CHUNK = 20_000_000
# `number & INDEX` changes no index of a table, but shows the compiler that it is not negative.
# Counting from the end would otherwise take a third of a hot loop's time.
INDEX = 2**31 - 1


class Lottery(NamedTuple):
    """Rows of tickets. One is taken uniformly, then kept or swapped for its other."""

    first: Ints  # rows + 1
    keep: Reals  # tickets
    other: Ints  # tickets


def lottery(first: Ints, probability: Reals) -> Lottery:
    """The lottery whose row r draws from `first[r]` up to `first[r + 1]` with these chances."""
    lengths = np.diff(first)
    keep = probability * np.repeat(lengths, lengths)
    made = Lottery(first.astype(np.int32), keep, np.arange(len(keep), dtype=np.int32))
    if len(keep) == len(lengths) and lengths.all():  # Nothing is left to chance.
        return made
    pair_up = sized(_pair_up, 3 * len(keep))
    breaks = np.searchsorted(first, range(0, len(keep), TICKETS_PER_CHUNK)).tolist()
    for begin, end in zip(breaks, [*breaks[1:], len(lengths)], strict=False):
        pair_up(made, begin, end)
    return made


@inlined
def draw(tickets: Lottery, row: int, rng: np.random.Generator) -> int:
    """One ticket of a row. A row of one ticket uses no random number."""
    first: int = tickets.first[row] & INDEX
    return first if tickets.first[row + 1] - first == 1 else pick(tickets, row, rng.random())


@inlined
def pick(tickets: Lottery, row: int, point: float) -> int:
    """The ticket of a row at a point from 0 up to 1."""
    first = tickets.first[row]
    point *= tickets.first[row + 1] - first
    return ticket_at(tickets.keep, tickets.other, first, point) & INDEX


@inlined
def ticket_at(keep: Reals, others: Ints, first: int, point: float) -> int:
    """The ticket at a point from 0 up to the length of the row that begins at `first`."""
    whole = floor(point)
    ticket = (first + whole) & INDEX
    other: int = others[ticket]
    return ticket if point - whole < keep[ticket] else other


def _pair_up(tickets: Lottery, begin: int, end: int) -> None:
    """Fill each light ticket up to weight 1 from a heavy one, which may then be light itself."""
    keep, other = tickets.keep, tickets.other
    for row in range(begin, end):
        heavy, last = tickets.first[row], tickets.first[row + 1]
        for ticket in range(heavy, last):
            light = ticket
            while light <= ticket and keep[light] < 1:
                while heavy < last and keep[heavy] < 1:
                    heavy += 1
                if heavy == last:  # What is missing is rounding.
                    break
                other[light] = heavy
                keep[heavy] -= 1 - keep[light]
                light = heavy
