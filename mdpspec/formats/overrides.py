"""Entries with wildcards, where a later entry replaces an earlier one, as in Cassandra's files.

Wildcards are never expanded just to be overwritten: `T: * : * : * 0` costs one entry.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mdpspec.arrays import Array, Ints, Reals

ANY = -1


class Group(NamedTuple):
    """The entries that have their wildcards in the same places, in the order of their keys."""

    wild: tuple[bool, ...]
    keys: Ints  # With 0 for each wildcard.
    members: Ints


class Overrides:
    """Values for the triples (state, action, target); 0 where none is given. A key is a triple."""

    def __init__(self, states: int, actions: int) -> None:
        self._shape = states, actions, states
        self._strides = actions * states, states, 1
        self._given: list[tuple[Array, ...]] = []
        self.set(ANY, ANY, ANY, 0.0, -1)

    def set(self, action: Any, state: Any, target: Any, value: Any, place: Any) -> None:
        """Numbers, or arrays of them. The latest place counts, and within it the latest call."""
        self._given.append(np.broadcast_arrays(state, action, target, np.atleast_1d(value), place))

    def size(self) -> int:
        """How many triples the entries that are not 0 cover, counting each entry's apart."""
        return sum(
            int(np.count_nonzero(self._columns[3][members])) * math.prod(self._extents(wild))
            for wild, _, members in self._groups
        )

    def support(self) -> Ints:
        """The key of every triple that some entry gives a value other than 0, in order."""
        found = [np.zeros(0, np.int64)]
        for wild, keys, members in self._groups:
            if len(paying := keys[self._columns[3][members] != 0]):
                spread = self._keys(np.ix_(*map(np.arange, self._extents(wild))))
                found.append(np.add.outer(paying, spread).ravel())
        ordered = np.sort(np.concatenate(found))
        return ordered[np.diff(ordered, prepend=-1) > 0]

    def indices(self, keys: Ints) -> tuple[Ints, ...]:
        pairs = keys // self._strides[1]
        states = pairs // self._shape[1]
        return states, pairs - states * self._shape[1], keys - pairs * self._strides[1]

    def look_up(self, keys: Ints) -> tuple[Reals, Ints]:
        """The value of each triple, and the place of the entry that gave it."""
        latest = np.zeros(len(keys), np.int64)
        for wild, given, members in self._groups:
            if all(wild):
                latest = np.maximum(latest, members[-1])
                continue
            wanted = self._keys(self.indices(keys), wild) if any(wild) else keys
            found = np.searchsorted(given, wanted, side="right") - 1
            latest = np.maximum(latest, members[found] * (given[found] == wanted))
        return self._columns[3][latest], self._columns[4][latest]

    @cached_property
    def _columns(self) -> list[Array]:
        kinds = np.int32, np.int32, np.int32, np.float64, np.int64
        columns = [
            np.concatenate(parts, dtype=kind)
            for kind, *parts in zip(kinds, *self._given, strict=True)
        ]
        self._given.clear()
        return _in_order_of(columns[4], *columns)

    @cached_property
    def _groups(self) -> list[Group]:
        triples, groups = self._columns[:3], []
        patterns = sum((each == ANY).view(np.int8) << bit for bit, each in enumerate(triples))
        for pattern in np.flatnonzero(np.bincount(patterns)).tolist():
            wild = tuple(bool(pattern >> bit & 1) for bit in range(3))
            members = np.flatnonzero(patterns == pattern)
            keys = self._keys([each[members] for each in triples], wild)
            groups.append(Group(wild, *_in_order_of(keys, keys, members)))
        return groups

    def _keys(self, triples: Any, wild: tuple[bool, ...] = (False,) * 3) -> Ints:
        weights = (np.int64(0 if any_ else n) for n, any_ in zip(self._strides, wild, strict=True))
        return np.asarray(sum(map(np.multiply, triples, weights)))

    def _extents(self, wild: tuple[bool, ...]) -> list[int]:
        return [size if any_ else 1 for size, any_ in zip(self._shape, wild, strict=True)]


def _in_order_of(keys: Ints, *columns: Array) -> list[Array]:
    if (keys[1:] >= keys[:-1]).all():
        return list(columns)
    order = np.argsort(keys, kind="stable")
    return [column[order] for column in columns]
