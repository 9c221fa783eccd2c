"""Entries with wildcards, where a later entry replaces an earlier one, as in Cassandra's files.

Wildcards are never expanded just to be overwritten: `T: * : * : * 0` costs one entry.
"""

import math
from functools import cached_property

import numpy as np

from mdpspec.support.arrays import Bools, Ints, Reals

ANY = -1


class Overrides:
    """A sparse array of any shape, 0 by default. A key is an index into the flattened array."""

    def __init__(self, *shape: int) -> None:
        self.shape = shape
        # For each entry: its indices, its value, and the number of the token that gave it.
        self._indices, self._values, self._tokens = [ANY] * len(shape), [0.0], [0]

    def set(self, indices: list[int], value: float, token: int) -> None:
        self._indices += indices
        self._values.append(value)
        self._tokens.append(token)

    def size(self) -> int:
        """How many elements the entries that are not 0 cover, counting each entry's apart."""
        return sum(
            int(np.count_nonzero(self._amounts[entries])) * math.prod(self._extents(wild))
            for wild, _, entries in self._patterns
        )

    def support(self) -> Ints:
        """The key of every element that some entry gives a value other than 0, in order."""
        found = [np.zeros(0, np.int64)]
        for wild, keys, entries in self._patterns:
            if len(nonzero := keys[self._amounts[entries] != 0]):
                grid = np.indices(self._extents(wild), sparse=True)
                found.append(np.add.outer(nonzero, np.ravel_multi_index(grid, self.shape)).ravel())
        ordered = np.sort(np.concatenate(found))
        return ordered[np.diff(ordered, prepend=-1) > 0]

    def look_up(self, keys: Ints) -> tuple[Reals, Ints]:
        """The value of each element, and the token that gave it."""
        latest, indices = np.zeros(len(keys), np.int64), np.unravel_index(keys, self.shape)
        for wild, given, entries in self._patterns:
            wanted = self._keys(np.array(indices), wild)
            found = np.searchsorted(given, wanted, side="right") - 1
            latest = np.maximum(latest, entries[found] * (given[found] == wanted))
        return self._amounts[latest], np.array(self._tokens)[latest]

    @cached_property
    def _amounts(self) -> Reals:
        return np.array(self._values)

    @cached_property
    def _patterns(self) -> list[tuple[Bools, Ints, Ints]]:
        """By where the wildcards are: the sorted keys, with 0 for a wildcard, and the entries."""
        indices = np.array(self._indices).reshape(-1, len(self.shape)).T
        codes, patterns = 2 ** np.arange(len(self.shape)) @ (indices == ANY), []
        for code in np.unique(codes):
            entries = np.flatnonzero(codes == code)
            wild = indices[:, entries[0]] == ANY
            keys = self._keys(indices[:, entries], wild)
            order = np.argsort(keys, kind="stable")
            patterns.append((wild, keys[order], entries[order]))
        return patterns

    def _keys(self, indices: Ints, wild: Bools) -> Ints:
        return np.asarray(np.ravel_multi_index(tuple(indices * ~wild[:, None]), self.shape))

    def _extents(self, wild: Bools) -> list[int]:
        return [size if is_wild else 1 for size, is_wild in zip(self.shape, wild, strict=True)]
