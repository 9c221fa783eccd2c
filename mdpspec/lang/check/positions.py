"""Finds a value in a set, among the keys of a table, or in a list."""

import numpy as np

from mdpspec.core.domains import FIRST_SYMBOL
from mdpspec.ir import builder as sc
from mdpspec.ir.nodes import BOOL, INTEGER, Expr, Type
from mdpspec.lang.check.containers import Constants, MixedItems, Series
from mdpspec.support.arrays import Array

SMALL_TABLE = 4096
SPARSEST = 64  # A table is worth its memory while it has at most this many entries a member.


def find(members: Series, value: Expr) -> tuple[Expr, Expr]:
    """Whether the value is a member, and its position, which has a meaning only if it is."""
    is_whole = not value.type.symbols and value.type.kind != "real"
    if is_whole and isinstance(members, Constants) and isinstance(members.data, range):
        return _find_in_range(members.data, sc.retyped(value, INTEGER))
    if value.type.symbols and isinstance(members, Constants) and not members.type.symbols:
        return _find_unless_symbol(members, value)
    position = _position(members, value)
    return sc.within(position, 0, members.most), position


def is_symbol(value: Expr) -> Expr:
    if value.type.kind == "symbol" or not value.type.symbols:
        return sc.constant(value.type.kind == "symbol")
    return sc.compare(">=", sc.retyped(value, INTEGER, (value.low, 2 * FIRST_SYMBOL)), _FIRST)


_FIRST = sc.constant(FIRST_SYMBOL)


def _find_unless_symbol(members: Constants, value: Expr) -> tuple[Expr, Expr]:
    is_ruled_out = is_symbol(value)
    if sc.is_value(is_ruled_out, 1):
        return sc.FALSE, sc.ZERO
    found, position = find(members, sc.retyped(value, INTEGER))
    return sc.choose(is_ruled_out, sc.FALSE, found), position


def _find_in_range(members: range, value: Expr) -> tuple[Expr, Expr]:
    if not members:
        return sc.FALSE, sc.ZERO
    found = sc.within(value, *sorted((members[0], members[-1])))
    offset = sc.subtract(value, sc.constant(members.start))
    if members.step == 1:
        return found, offset
    step, reach = sc.constant(members.step), sc.magnitude(offset) + 1
    is_on_step = sc.compare("==", sc.apply("remainder", INTEGER, offset, step), sc.ZERO)
    position = sc.apply("quotient", INTEGER, offset, step, bounds=(-reach, reach))
    return sc.both(found, is_on_step), position


def _position(members: Series, value: Expr) -> Expr:
    """The position of the value, or -1."""
    if not isinstance(members, Constants):
        return _scanned(members, value)
    codes = members.array
    if value.is_constant:
        return sc.constant(int(next(iter(np.flatnonzero(codes == value.payload)), -1)))
    if "real" in (value.type.kind, members.type.kind):
        return _searched(codes, value)
    if not value.type.symbols:
        return _among_numbers(codes, sc.retyped(value, INTEGER))
    symbols = np.array(sorted(value.type.symbols))
    table = _table(codes, symbols[0], symbols[-1])
    offset = sc.subtract(sc.retyped(value, INTEGER), sc.constant(int(symbols[0])))
    as_symbol = sc.lookup(table, offset, INTEGER, sc.array_bounds(table[symbols - symbols[0]]))
    if value.type.kind == "symbol":
        return as_symbol
    as_number = _among_numbers(codes, sc.retyped(value, Type("integer")))
    return sc.choose(is_symbol(value), as_symbol, as_number)


def _among_numbers(codes: Array, value: Expr) -> Expr:
    roomiest = max(SMALL_TABLE, SPARSEST * len(codes))
    low, high = int(value.low), int(value.high)
    if not 0 <= high - low < roomiest:
        low, high = map(int, sc.array_bounds(codes))
    if not 0 <= high - low < roomiest:
        return _searched(codes, value)
    position = sc.lookup(_table(codes, low, high), sc.subtract(value, sc.constant(low)), INTEGER)
    return sc.choose(sc.within(value, low, high), position, sc.constant(-1))


def _table(codes: Array, low: int, high: int) -> Array:
    table = np.full(high - low + 1, -1, np.int64)
    inside = np.flatnonzero((low <= codes) & (codes <= high))
    table[codes[inside] - low] = inside
    return table


def _searched(codes: Array, value: Expr) -> Expr:
    if not len(codes):
        return sc.constant(-1)
    order = np.argsort(codes)
    rank = Expr("search", INTEGER, (value,), codes[order], (-1, len(codes) - 1))
    return sc.lookup(np.append(-1, order), sc.add(rank, sc.ONE), INTEGER)


def _scanned(members: Series, value: Expr) -> Expr:
    counter, index = sc.counter(members.most)
    member = members.at(index)
    if not isinstance(member, Expr):
        raise MixedItems
    term = sc.choose(sc.apply("equal", BOOL, member, value), index, sc.constant(-1))
    operands = members.length, sc.constant(-1), term
    return Expr("reduce", INTEGER, operands, ("max", counter), (-1, members.most - 1))
