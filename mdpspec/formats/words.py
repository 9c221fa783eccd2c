"""A long text as an array of its words, so that each distinct word is read only once."""

import re
import struct
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from itertools import count, islice

import numpy as np

from mdpspec import progress
from mdpspec.arrays import Array, Ints, Reals
from mdpspec.diagnostics import Source, Span, error

NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_PIECE = re.compile(r"(?s:.{1,16384})\S*")
_WORD = re.compile(r"[^\s:]+")


class Words:
    """The words from `start` on, parted by spaces or colons. The first must not be a colon."""

    def __init__(self, source: Source, text: str, start: int) -> None:
        self._source, self._text, self._start = source, text, start
        numbers: dict[str, int] = defaultdict(count().__next__)
        codes = bytearray()
        for piece in _PIECE.finditer(text, start):
            progress.report("reading", piece.start() / len(text))
            found = piece[0].replace(" :", ":").replace(":", ": ").split()
            codes += struct.pack(f"{len(found)}i", *map(numbers.__getitem__, found))
        self._distinct, self._codes = list(numbers), np.frombuffer(codes, np.int32)
        has_colon = np.array([word[-1] == ":" for word in numbers])
        self.before_colon = has_colon[self._codes]
        if ":" in numbers:
            self._attach_colons(self._codes == numbers[":"])

    def __len__(self) -> int:
        return len(self._codes)

    def __getitem__(self, at: int) -> str:
        return self._distinct[int(self._codes[at])].removesuffix(":")

    def meanings(self, read: Callable[[str], float], dtype: type, places: Ints) -> Array:
        """What `read` makes of the word at each place."""
        table: Array = np.zeros(len(self._distinct), dtype)
        codes, used = self._codes[places], np.zeros(len(table), bool)
        used[codes] = True
        words = map(self._distinct.__getitem__, np.flatnonzero(used).tolist())
        table[used] = [read(word.removesuffix(":")) for word in words]
        return table[codes]

    def numbers(self, places: Ints | slice) -> Reals:
        """NaN for a word that is no number. Runs are many and short, so they share one table."""
        if isinstance(places, slice):
            found = self._numbers.take(self._codes[places])
        else:
            found = self.meanings(number_in, float, places)
        return np.where(self.before_colon[places], np.nan, found)

    @cached_property
    def _numbers(self) -> Reals:
        return np.array(list(map(number_in, self._distinct)))

    def span(self, at: int) -> Span:
        """It reads the text again, so keep it for errors."""
        word = next(islice(_WORD.finditer(self._text, self._start), at, None))
        return Span(self._source, *word.span())

    def _attach_colons(self, alone: Array) -> None:
        for at in np.flatnonzero(alone[1:] & self.before_colon[:-1])[:1]:
            raise error("two colons follow this", self.span(int((~alone[: at + 1]).sum()) - 1))
        self.before_colon[:-1] |= alone[1:]
        self._codes, self.before_colon = self._codes[~alone], self.before_colon[~alone]


def number_in(word: str) -> float:
    return float(word) if NUMBER.fullmatch(word) else np.nan
