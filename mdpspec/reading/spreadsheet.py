"""CSV as spreadsheets save it, and the one writer of it.

sheet = read_sheet(source)
sheet.texts(sheet.find("action")), sheet.numbers(0), sheet.place(row, column)
write_csv(path, ["action", "value"], [Labels(model.actions, policy), values])
"""

import math
import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from itertools import chain, islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mdpspec.arrays import Array, Ints, Reals
from mdpspec.diagnostics import Source, Span, error, listing, suggestion
from mdpspec.reading.numerals import PLAIN, Habits, habits, readings, shapes
from mdpspec.reading.records import Cells, Record, Records, find_header
from mdpspec.storage import replacing

ROWS_AT_ONCE = 10_000
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?")
_NEEDS_QUOTES = re.compile(r'[",;\t\n\r]').search
_THREE_DECIMALS = re.compile(r"-?1[01]{0,2}\.[01]{3}").fullmatch
_TRUTHS = {"true": True, "false": False}

Wanted: TypeAlias = Callable[[str], bool] | None


class Sheet:
    """The named columns under a header. Rows count from 0, without the blank ones."""

    def __init__(self, records: Records, header: Record, wanted: Wanted = None) -> None:
        self.source, self._records, self._header = records.source, records, header
        self.header_place = records.span(header)
        names = [_as_meant(name) for name in header.cells]
        self._skipped = {at for at, name in enumerate(names) if wanted and not wanted(name)}
        cells = records.columns_after(header, self._skipped)
        self.row_count = len(cells[0].codes)
        if not self.row_count:
            raise error("there are no rows under this header", self.header_place)
        # Columns without a name are dropped if empty, or if they come first, as row numbers do.
        self._kept = [at for at, name in enumerate(names) if name]
        self.names = [names[at] for at in self._kept]
        self._shapes = cache(lambda column: shapes(cells[self._kept[column]].texts))
        self._cells = [cells[at] for at in self._kept]
        for at in range(self._kept[0], len(cells)):
            if at not in self._kept and any(cells[at].texts):
                row = int(cells[at].filled().argmax())
                hint = "name the column; a number or a text that holds a comma needs quotes"
                raise error("this cell has no name in the header", self._place(row, at), hint)

    def find(self, name: str) -> int:
        """The number of the column with this name."""
        if name not in self.names:
            hint = suggestion(name, self.names) or f"the columns are {listing(self.names)}"
            raise error(f"there is no column `{name}`", self.header_place, hint)
        if self.names.count(name) > 1:
            raise error(f"two columns are named `{name}`", self.header_place)
        return self.names.index(name)

    def place(self, row: int, column: int | None = None) -> Span:
        """Where a row or a cell is written. It reads the file again, so keep it for errors."""
        return self._place(row, None if column is None else self._kept[column])

    def titles(self) -> list[tuple[list[str], Span]]:
        """The cells and the place of each row above the header."""
        above = (record for record in self._records.sample if record.line < self._header.line)
        return [(record.cells, self._records.span(record)) for record in above]

    def cells(self, column: int) -> Cells:
        """A column of texts, in the compact form."""
        cells = self._cells[column]
        joined = "".join(cells.texts)
        return cells if joined.isascii() and "'" not in joined else cells.rewritten(_as_meant)

    def texts(self, column: int) -> list[str]:
        cells = self.cells(column)
        return list(cells.mapped(cells.texts, object))

    def numbers(self, column: int, blank: float | None = None, fractions: bool = False) -> Reals:
        """A column of finite numbers. `blank` stands for an empty cell; `fractions` allows 1/3."""
        cells, points = self._cells[column], set[str]()
        if all(map(self._is_plain, self._shapes(column))):
            return cells.mapped(map(float, cells.texts), float)
        values = (
            float(text) if PLAIN(text) else self._number(text, column, points, blank, fractions)
            for text in cells.texts
        )
        numbers = cells.mapped(values, float)
        if "," in points and ("." in points or any("." in t for t in filter(PLAIN, cells.texts))):
            odd = next(text for text in cells.texts if "," in text)
            raise self._fault(odd, column, "has another decimal sign than others in that column")
        return numbers

    def values(self, column: int) -> list[int] | list[float] | list[bool] | list[str]:
        """A column in its own type. If one cell is a number or a truth value, all must be."""
        cells = self._cells[column]
        found = [readings(shape) for shape in self._shapes(column)]
        if any(found):
            numbers = self.numbers(column)
            if (numbers % 1).any() or not all(any(r.whole for r in each) for each in found):
                return numbers.tolist()  # type: ignore[no-any-return]
            for row in np.flatnonzero(np.abs(numbers) >= 2**53)[:1]:
                raise error("this integer is too large to hold exactly", self.place(row, column))
            return numbers.astype(np.int64).tolist()  # type: ignore[no-any-return]
        if not any(text.lower() in _TRUTHS for text in cells.texts):
            return self.texts(column)
        for text in cells.texts:
            if text.lower() not in _TRUTHS:
                raise self._fault(text, column, "is neither true nor false")
        return list(map(bool, cells.mapped((_TRUTHS[t.lower()] for t in cells.texts), bool)))

    def _is_plain(self, shape: str) -> bool:
        """Whether `float` reads texts of this shape as the file means them."""
        if _THREE_DECIMALS(shape):
            settled = self._habits.settle(readings(shape))
            return settled is not None and settled.uses == "."
        return bool(PLAIN(shape))

    def _number(
        self, text: str, column: int, points: set[str], blank: float | None, fractions: bool
    ) -> float:
        """`points` gathers the decimal signs that the column has used."""
        if not text and blank is not None:
            return blank
        if fractions and (ratio := re.fullmatch(r"(-?[0-9]{1,15})/([1-9][0-9]{0,14})", text)):
            return int(ratio[1]) / int(ratio[2])
        choices = readings(_as_meant(text))
        if not choices:
            raise self._fault(text, column, "is not a number")
        reading = choices[0] if len(choices) == 1 else self._habits.settle(choices)
        if reading is None:
            meanings = " or ".join(f"{choice.value:.12g}" for choice in choices)
            hint = "save the numbers without thousands separators, or add a fourth decimal"
            raise self._fault(text, column, f"is ambiguous: it may mean {meanings}", hint)
        points.update(reading.uses)
        if not math.isfinite(reading.value):
            raise self._fault(text, column, "is too large")
        return reading.value

    @cached_property
    def _habits(self) -> Habits:
        usual_point = None if self._records.delimiter == ";" else "."
        if self._skipped:  # Those columns may be the ones that tell.
            return Sheet(self._records, self._header)._habits
        return habits(chain.from_iterable(map(self._shapes, range(len(self.names)))), usual_point)

    def _fault(self, text: str, column: int, finding: str, hint: str | None = None) -> Exception:
        place, name = self.place(self._cells[column].first_row(text), column), self.names[column]
        if not text:
            return error(f"the column `{name}` has an empty cell", place, "fill it in")
        return error(f"`{text[:40]}` in the column `{name}` {finding}", place, hint)

    def _place(self, row: int, at: int | None) -> Span:
        return self._records.span(next(islice(self._records.after(self._header), row, None)), at)


def read_sheet(
    source: Source, is_header: Callable[[list[str]], bool] | None = None, wanted: Wanted = None
) -> Sheet:
    """The table in a CSV file. `is_header` may recognise the header among the rows of a title.

    `wanted` may tell by name which columns will be read; the others' cells are then not kept.
    """
    records = Records(source)
    return Sheet(records, find_header(records, is_header), wanted)


def read_columns(source: Source) -> dict[str, list[int] | list[float] | list[bool] | list[str]]:
    """Each column by its name, in its own type."""
    sheet = read_sheet(source)
    first, last = sheet.cells(0), sheet.row_count - 1
    if last and re.fullmatch(
        r"(grand )?(totals?|sum):?", first.texts[first.codes[last]], re.IGNORECASE
    ):
        raise error("this row of totals would be read as data", sheet.place(last), "remove it")
    return {name: sheet.values(sheet.find(name)) for name in sheet.names}


class Labels(NamedTuple):
    """A column that holds `names[code]` for each code; a code of -1 leaves the cell empty."""

    names: Sequence[object]
    codes: Ints


Column: TypeAlias = Array | Labels | Sequence[object]


def write_csv(
    path: str | os.PathLike[str], header: Sequence[str], columns: Sequence[Column]
) -> None:
    """Replace a file with these columns. Numbers keep every digit; None and NaN stay empty."""
    names = {id(column.names): column.names for column in columns if isinstance(column, Labels)}
    texts = {key: np.array([*map(_cell, each), ""], object) for key, each in names.items()}
    rows = max((len(c.codes if isinstance(c, Labels) else c) for c in columns), default=0)
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(map(_cell, header)) + "\n")
        for first in range(0, rows, ROWS_AT_ONCE):
            block = [
                _texts(column, slice(first, first + ROWS_AT_ONCE), texts) for column in columns
            ]
            file.write("\n".join(map(",".join, zip(*block, strict=True))) + "\n")


def _texts(column: Column, rows: slice, labels: dict[int, Array]) -> Any:
    """`labels` holds the written names, by their identity, because columns often share them."""
    if isinstance(column, Labels):
        return labels[id(column.names)][column.codes[rows]].tolist()
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        texts = written(column[rows] + 0.0, repr)
        texts[np.isnan(column[rows])] = ""
        return texts.tolist()
    if isinstance(column, np.ndarray) and column.dtype.kind in "biu":
        return written(column[rows], _cell).tolist()
    return map(_cell, column[rows])


def written(numbers: Array, write: Callable[[Any], str]) -> Array:
    """Each number as text. Most columns repeat a few values, so each is written just once."""
    distinct = np.unique(numbers)
    if 2 * len(distinct) > len(numbers):
        return np.array(list(map(write, numbers.tolist())), object)
    codes = np.searchsorted(distinct, numbers)
    return np.array(list(map(write, distinct.tolist())), object)[codes]


def _cell(value: object) -> str:
    if isinstance(value, str):
        if _FORMULA.match(value) and not _PLAIN_NUMBER.fullmatch(value):
            value = "'" + value  # A spreadsheet would run it.
        return '"' + value.replace('"', '""') + '"' if _NEEDS_QUOTES(value) else value
    if isinstance(value, float):
        return float.__repr__(value + 0.0) if value == value else ""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    return (
        str(value)
        if isinstance(value, int | np.number)
        else _cell("" if value is None else str(value))
    )


def _as_meant(text: str) -> str:
    """Without the guard against formulas, and with accents composed in one way."""
    return unicodedata.normalize(
        "NFC", text[1:] if text[:1] == "'" and _FORMULA.match(text) else text
    )
