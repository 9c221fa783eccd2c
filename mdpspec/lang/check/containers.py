"""Lists, sets and tables. None exists at run time: each makes an expression for its elements."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from mdpspec.data.maps import Map
from mdpspec.ir import balls as precise
from mdpspec.ir import builder as sc
from mdpspec.ir.nodes import INTEGER, REAL, Expr, Type, Var
from mdpspec.support.arrays import Array
from mdpspec.support.limits import require_within

WRITTEN_OUT_COST = 100  # An element made on its own takes as long as this many array operations.
TOO_LONG = "going through a list or set takes {} operations"


class Series:
    """A list or a set. Its length is constant, unless it is a row picked from unequal rows."""

    is_set = False
    keep: "Series | None" = None  # Under `sum` and the like, a filter that reads the state.
    unscaled: "Series | None" = None  # From `normalize`: the weights, which a draw can sum once.
    indices: "Series | None" = None  # For an array of state variables, what indexes it.
    picked_by = sc.ZERO  # For a row, its index, which can fail even if no element is needed.

    def __init__(self, length: Expr, at: "Callable[[Expr], Value]") -> None:
        self.length, self._at = length, at

    @property
    def most(self) -> int:
        return int(self.length.high)

    def at(self, index: Expr) -> "Value":
        """The element at an index that is known to be in range."""
        return self._at(index)

    @cached_property
    def generic(self) -> "tuple[Var, Expr, Value]":
        """A loop variable, its value, and the element there. It is kept, or each level of nested
        comprehensions would check the levels inside it again.
        """
        counter, index = sc.counter(self.most)
        return counter, index, self.at(index)

    def elements(self) -> "list[Value]":
        require_within("operations", self.most * WRITTEN_OUT_COST, TOO_LONG)
        return [self.at(sc.constant(index)) for index in range(self.most)]


class Constants(Series):
    """Scalars of one type, all known. Reals that were worked out have a table of `balls`."""

    def __init__(
        self, data: range | Array, type: Type, is_set: bool = False, balls: Array | None = None
    ) -> None:
        self.data, self.type, self.is_set, self.balls = data, type, is_set, balls
        self.length = sc.constant(len(data))

    @cached_property
    def array(self) -> Array:
        data = self.data
        require_within("operations", len(data), TOO_LONG)
        return np.arange(data.start, data.stop, data.step) if isinstance(data, range) else data

    @cached_property
    def bounds(self) -> sc.Bounds:
        if isinstance(self.data, range) and self.data and not self.type.symbols:
            return min(self.data[0], self.data[-1]), max(self.data[0], self.data[-1])
        return sc.array_bounds(self.array)

    def at(self, index: Expr) -> Expr:
        data = self.data
        if not len(data):
            return sc.constant(0, self.type)
        if not isinstance(data, range):
            return sc.lookup(data, index, self.type, self.bounds, self.balls)
        value = sc.add(sc.multiply(index, sc.constant(data.step)), sc.constant(data.start))
        return sc.retyped(value, self.type, self.bounds if self.type.symbols else None)


class Numbers(Constants):
    """Reals and integers side by side. An integer stays one where a constant index picks it."""

    def __init__(self, numbers: Sequence[float]) -> None:
        super().__init__(np.array(numbers, np.float64), REAL)
        self._numbers = tuple(numbers)

    def at(self, index: Expr) -> Expr:
        return sc.constant(self._numbers[index.payload]) if index.is_constant else super().at(index)


class Derived(Constants):
    """Reals that were worked out one by one, and keep their precise values."""

    def __init__(self, items: Sequence[Expr]) -> None:
        self._precise = list(map(precise.of, items))
        data = np.array([item.payload for item in items], np.float64)
        super().__init__(data, REAL, balls=precise.table_of(self._precise))

    def at(self, index: Expr) -> Expr:
        found = super().at(index)
        found.precise = self._precise[index.payload] if index.is_constant else self.balls
        return found


class Matrix(Series):
    """Numbers in two or more dimensions."""

    def __init__(self, data: Array, type: Type, balls: Array | None = None) -> None:
        self.data, self.type, self.length, self.balls = data, type, sc.constant(len(data)), balls
        flat = None if balls is None else balls.reshape(data.size, -1)
        self._flat = Constants(data.ravel(), type, balls=flat)

    def at(self, index: Expr) -> "Value":
        if not index.is_constant:
            return shaped(self.data.shape[1:], self._flat.at, index)
        row = self.data[index.payload]
        balls = None if self.balls is None else self.balls[index.payload]
        return (Matrix if row.ndim > 1 else Constants)(row, self.type, balls=balls)


class Items(Series):
    """Values written out one by one."""

    def __init__(self, items: "Sequence[Value]") -> None:
        self.items, self.length = items, sc.constant(len(items))

    def at(self, index: Expr) -> "Value":
        return self.items[index.payload] if index.is_constant else select(self.items, index)


class Table(NamedTuple):
    keys: Series
    values: Series


Value: TypeAlias = Expr | Series | Table | Map


class MixedItems(Exception):
    """One of several values must be picked at run time, but no type holds them all."""


def shaped(shape: Sequence[int], at: Callable[[Expr], Value], offset: Expr = sc.ZERO) -> Value:
    """Nested lists over elements that are numbered in reading order."""
    if not shape:
        return at(offset)
    size, first = sc.constant(shape[0]), sc.multiply(offset, sc.constant(shape[0]))
    return Series(size, lambda index: shaped(shape[1:], at, sc.add(first, index)))


def reads(value: Value) -> frozenset[Var]:
    """The variables that any part of the value depends on."""
    if isinstance(value, Expr):
        return value.reads
    if isinstance(value, Table):
        return reads(value.keys) | reads(value.values)
    if not isinstance(value, Series) or not value.most:
        return frozenset()
    if isinstance(value, Items):
        return frozenset[Var]().union(*map(reads, value.items))
    try:
        return value.length.reads | reads(value.at(sc.counter(value.most)[1]))
    except MixedItems:
        return value.length.reads.union(*map(reads, value.elements()))


def series_of(items: Sequence[Value]) -> Series:
    """A list. Integers among reals stay integers until one is picked at run time."""
    kinds = {item.type.kind if isinstance(item, Expr) else None for item in items}
    return (len(kinds - {"symbol"}) <= 1 and packed(items)) or Items(items)


def packed(items: Sequence[Value]) -> Constants | None:
    """The items as one array, if they are constant scalars that share a type."""
    scalars = [item for item in items if isinstance(item, Expr) and item.is_constant]
    type = sc.joined([item.type for item in scalars]) if items else INTEGER
    if len(scalars) < len(items) or type is None:
        return None
    if any(item.precise is not None for item in scalars):
        return Derived(scalars)
    number = np.float64 if type.kind == "real" else np.int64
    return Constants(np.array([item.payload for item in scalars], number), type)


def as_set(data: Array, type: Type, balls: Array | None = None) -> Constants:
    """A set of these distinct values; evenly spaced ones need no table."""
    steps = np.diff(data)
    if type.kind != "real" and len(data) and (steps == steps[:1]).all():
        step = int(steps[0]) if len(steps) else 1
        if type.kind == "symbol" or not type.symbols:
            return Constants(range(data[0], data[-1] + step, step), type, is_set=True)
    return Constants(data, type, is_set=True, balls=balls)


def select(items: Sequence[Value], index: Expr) -> Value:
    """The item at an index that is known only at run time."""
    if all(isinstance(item, Expr) for item in items):
        return _select_scalar(items, index)  # type: ignore[arg-type]
    if all(isinstance(item, Series) for item in items):
        return _select_series(items, index)  # type: ignore[arg-type]
    keys, values = zip(*map(_as_table, items), strict=True)
    return Table(_select_series(keys, index), _select_series(values, index))


def _as_table(item: Value) -> Table:
    """`{}` is an empty table as well as an empty set."""
    if isinstance(item, Series) and not item.most:
        return Table(EMPTY, EMPTY)
    if not isinstance(item, Table):
        raise MixedItems
    return item


def _select_scalar(items: Sequence[Expr], index: Expr) -> Expr:
    if constants := packed(items):
        return constants.at(index)
    if sc.joined([item.type for item in items]) is None:
        raise MixedItems
    first = items[0]
    if all(_is_element_beside(item, first) for item in items):  # Pick the index instead.
        inner = _select_scalar([item.operands[0] for item in items], index)
        bounds = min(item.low for item in items), max(item.high for item in items)
        return Expr(first.op, first.type, (inner,), first.payload, bounds)
    return sc.switch(index, items)


def _is_element_beside(item: Expr, first: Expr) -> bool:
    """Whether both read the same array, and convert what they read alike."""
    if item.op != first.op or item.payload is not first.payload or item.type != first.type:
        return False
    if item.op in ("integer", "same"):
        return _is_element_beside(item.operands[0], first.operands[0])
    return item.op == "read" and bool(item.operands)


def _select_series(rows: Sequence[Series], index: Expr) -> Series:
    first = rows[0]
    if not index.can_fail and all(_is_same(row, first) for row in rows):
        return first
    lengths = [row.length for row in rows]
    is_even = all(length.is_constant and length.payload == first.most for length in lengths)
    length = first.length if is_even else _select_scalar(lengths, index)
    picked = Series(length, lambda column: _select_element(rows, index, column, is_even))
    indices = [row.indices or Constants(range(row.most), INTEGER) for row in rows]
    if any(row.indices for row in rows) and not all(map(_counts_from_0, indices)):
        picked.indices = _select_series(indices, index)
    return picked


def _is_same(one: Series, other: Series) -> bool:
    if not (isinstance(one, Constants) and isinstance(other, Constants)) or one.type != other.type:
        return one is other
    if isinstance(one.data, range) and isinstance(other.data, range):
        return one.data == other.data
    return np.array_equal(one.array, other.array) and np.array_equal(one.balls, other.balls)  # type: ignore[arg-type]


def _counts_from_0(indices: Series) -> bool:
    return _is_same(indices, Constants(range(indices.most), INTEGER))


def _select_element(rows: Sequence[Series], index: Expr, column: Expr, is_even: bool) -> Value:
    if is_even and column.is_constant:  # A column can have a type of its own.
        return select([row.at(column) for row in rows], index)
    starts = np.cumsum([0, *(row.most for row in rows[:-1])])
    place = sc.add(sc.lookup(starts, index, INTEGER), column)
    if not is_even:  # Thresholds are listed for every round, also past the end of a short row.
        place = sc.extreme("min", place, sc.constant(max(sum(row.most for row in rows) - 1, 0)))
    arrays = [row for row in rows if isinstance(row, Constants) and row.most]
    if len(arrays) == sum(row.most > 0 for row in rows):
        type = sc.joined([row.type for row in arrays]) if arrays else INTEGER
        if type is None:
            raise MixedItems
        return _concatenated(arrays or [EMPTY], type).at(place)
    return select([element for row in rows for element in row.elements()], place)


def _concatenated(rows: Sequence[Constants], type: Type) -> Constants:
    data = np.concatenate([row.array for row in rows])
    if all(row.balls is None for row in rows):
        return Constants(data, type)
    tables = [precise.table_of_data(row.array) if row.balls is None else row.balls for row in rows]
    return Constants(data, type, balls=np.concatenate(tables))


EMPTY = Constants(range(0), INTEGER)
