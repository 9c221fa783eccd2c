"""Walker's alias method: samples from any of many discrete distributions in constant time."""

from math import floor
from typing import NamedTuple

import numpy as np

from mdpspec.support.arrays import Ints, Reals
from mdpspec.support.jit import inlined, sized

SLOTS_PER_CHUNK = 20_000_000
# `number & INDEX` changes no index of a table, but shows the compiler that it is not negative.
# Counting from the end would otherwise take a third of a hot loop's time.
INDEX = 2**31 - 1


class AliasTable(NamedTuple):
    """A row of slots for each distribution. One is taken uniformly, and is kept or aliased."""

    first: Ints  # rows + 1
    keep: Reals  # slots: the probability of keeping it
    alias: Ints  # slots


def alias_table(first: Ints, probability: Reals) -> AliasTable:
    """The table whose row r gives `first[r]` up to `first[r + 1]` with these probabilities."""
    lengths = np.diff(first)
    keep = probability * np.repeat(lengths, lengths)
    table = AliasTable(first.astype(np.int32), keep, np.arange(len(keep), dtype=np.int32))
    if len(keep) == len(lengths) and lengths.all():  # Every row is deterministic.
        return table
    assign_aliases = sized(_assign_aliases, 3 * len(keep))
    breaks = np.searchsorted(first, range(0, len(keep), SLOTS_PER_CHUNK)).tolist()
    for begin, end in zip(breaks, [*breaks[1:], len(lengths)], strict=False):
        assign_aliases(table, begin, end)
    return table


@inlined
def draw(table: AliasTable, row: int, rng: np.random.Generator) -> int:
    """One slot of a row. A row of one slot uses no random number."""
    offsets = table.first
    first: int = offsets[row] & INDEX
    length = offsets[row + 1] - first
    if length == 1:
        return first
    point = rng.random() * length
    whole = floor(point)
    slot = (first + whole) & INDEX
    alias: int = table.alias[slot]
    return (slot if point - whole < table.keep[slot] else alias) & INDEX


def _assign_aliases(table: AliasTable, begin: int, end: int) -> None:
    """Fill each light slot up to weight 1 from a heavy one, which may then be light itself."""
    keep, alias = table.keep, table.alias
    for row in range(begin, end):
        heavy, last = table.first[row], table.first[row + 1]
        for slot in range(heavy, last):
            light = slot
            while light <= slot and keep[light] < 1:
                while heavy < last and keep[heavy] < 1:
                    heavy += 1
                if heavy == last:  # What is missing is rounding.
                    break
                alias[light] = heavy
                keep[heavy] -= 1 - keep[light]
                light = heavy
