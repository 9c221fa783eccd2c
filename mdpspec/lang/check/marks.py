"""Reads the layout after `grid`, and matches its marks with those of the `cell` lines."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mdpspec.core.domains import show
from mdpspec.data.maps import Form, Map, Mark, odd_one_out, read_text_map
from mdpspec.ir.nodes import Expr
from mdpspec.lang.check import conversion, expressions, literals
from mdpspec.lang.check import type_checks as expect
from mdpspec.lang.check.containers import Series
from mdpspec.lang.check.context import Scope
from mdpspec.lang.check.functions import text_of
from mdpspec.lang.syntax import nodes as syntax
from mdpspec.support.arrays import Bools, Ints
from mdpspec.support.diagnostics import Source, Span, SpecError, error
from mdpspec.support.limits import require_within

COLOUR_TOLERANCE = 32
UNMARKED = ""


def read_layout(layout: syntax.Expression, form: Form, scope: Scope) -> Map:
    context, span = scope.context, layout.span
    match layout:
        case syntax.Call(syntax.Name("blank"), sizes) if "blank" not in context.functions:
            expressions.require_arguments(layout, 2, 2)
            shape = [expressions.whole_constant(size, scope, "a grid's size") for size in sizes]
            if min(shape) < 1:
                raise error(f"a grid of {shape[0]} by {shape[1]} has no cells", span)
            require_within("cells", math.prod(shape), "the grid has {} cells", span)
            return _open_map(np.zeros(shape, np.int8), (UNMARKED,), span)
        case _:
            value = literals.settle(context, expressions.value(layout, scope), span)
    if isinstance(value, Map):
        return value
    if isinstance(value, Expr) and value.type.kind == "symbol":
        text = text_of(context, value, span)
        return read_text_map(_written_at(text, context.texts.get(text)), form)
    if not isinstance(value, Series):
        raise expect.mismatch(value, span, "a map or a list of rows")
    return _from_rows(conversion.to_python(context, value), form, span)


def _written_at(text: str, literal: Span | None = None) -> Span:
    """The text inside its quotes in the spec, or else as a source of its own."""
    if literal is not None and text in literal.text:
        start = literal.start + (len(literal.text) - len(text)) // 2
        return Span(literal.source, start, start + len(text))
    return Span(Source("<layout>", text), 0, len(text))


def _open_map(mark: Ints, marks: tuple[Mark, ...], span: Span) -> Map:
    no_walls = np.zeros(mark.shape, bool)
    return Map(mark, marks, no_walls, no_walls, False, lambda _row, _col: span)


def _from_rows(rows: Any, form: Form, span: Span) -> Map:
    if len(rows) and all(isinstance(row, str) for row in rows):
        return read_text_map(_written_at("\n".join(rows)), form)
    if not len(rows) or not all(isinstance(r, list | range | np.ndarray) and len(r) for r in rows):
        raise error("a layout is a list of rows, each a list of marks", span)
    if odd := odd_one_out(list(map(len, rows))):
        raise error(f"row {odd.row} has {odd.contrast('cell')}", span)
    require_within("cells", len(rows) * len(rows[0]), "the grid has {} cells", span)
    if isinstance(rows, np.ndarray):
        cells = rows.reshape(-1, *rows.shape[2:])
        distinct, mark = np.unique(cells, axis=0 if cells.ndim > 1 else None, return_inverse=True)
        marks = [_mark(each, span) for each in distinct.tolist()]
    else:
        numbers: dict[Mark, int] = {}
        found_marks = (_mark(each, span) for row in rows for each in row)
        mark = np.array([numbers.setdefault(each, len(numbers)) for each in found_marks])
        marks = list(numbers)
    return _open_map(mark.reshape(len(rows), -1), tuple(marks), span)


def _mark(written: Any, span: Span) -> Mark:
    if isinstance(written, str | int | float):
        return show(written)
    match list(written if written is not None else ()):
        case [red, green, blue] | [red, green, blue, _]:
            if all(isinstance(c, int | np.integer) and 0 <= c <= 255 for c in (red, green, blue)):
                return int(red), int(green), int(blue)
    hint = "a colour is three integers from 0 to 255"
    raise error(f"a mark is a string, a number or a colour, not {show(written)}", span, hint)


def mark_name(mark: Mark) -> str:
    return mark if isinstance(mark, str) else f"rgb{mark}"


def match_marks(layout: Map, cells: Sequence[syntax.Cell], scope: Scope) -> list[Bools]:
    """For each `cell` line, which of the layout's marks it names."""
    named = [[_named_mark(node, scope) for node in cell.marks] for cell in cells]
    colours = sorted({mark for marks in named for mark in marks if isinstance(mark, tuple)})
    taken = _nearest_colours(layout, colours)
    matches = [
        np.array([any(_is_same(ours, theirs) for ours in marks) for theirs in taken])
        for marks in named
    ]
    is_named = np.any([np.array([mark == UNMARKED for mark in taken]), *matches], axis=0)
    if faults := [_unnamed(layout, number) for number in np.flatnonzero(~is_named)[:5]]:
        raise SpecError(*(fault.diagnostics[0] for fault in faults))
    for cell in cells:
        if cell.marks and layout.marks == (UNMARKED,):
            hint = f"pick cells by position: `cell {cell.name.text} where ...`"
            raise error("a blank grid has no marks", cell.marks[0].span, hint)
    return matches


def _named_mark(node: syntax.Expression, scope: Scope) -> Mark | float:
    value = literals.settle(scope.context, expressions.value(node, scope), node.span)
    written = conversion.to_python(scope.context, value)
    return written if type(written) in (int, float) else _mark(written, node.span)


def _is_same(ours: Mark | float, theirs: Mark) -> bool:
    if isinstance(ours, str | tuple) or isinstance(theirs, tuple):
        return ours == theirs
    return theirs in (show(ours), f"+{show(ours)}", str(ours))


def _nearest_colours(layout: Map, colours: list[tuple[int, int, int]]) -> list[Mark]:
    """The layout's marks, with each pixel's colour replaced by the named one that is near it."""
    marks = list(layout.marks)
    numbers = [number for number, mark in enumerate(marks) if isinstance(mark, tuple)]
    if not (numbers and colours):
        return marks
    pixels = np.array([marks[number] for number in numbers], np.int16)
    distances = np.abs(pixels[:, None] - np.array(colours, np.int16)).max(axis=2)
    near, nearest = distances <= COLOUR_TOLERANCE, distances.argmin(axis=1)
    for at in np.flatnonzero((near.sum(axis=1) > 1) & (distances.min(axis=1) > 0))[:1]:
        rivals = " and ".join(mark_name(colours[other]) for other in np.flatnonzero(near[at]))
        raise _at_mark(layout, numbers[at], f"is close to both {rivals}", "paint it as one of them")
    for at in np.flatnonzero(near.any(axis=1)):
        marks[numbers[at]] = colours[nearest[at]]
    return marks


def _unnamed(layout: Map, number: int) -> SpecError:
    mark = layout.marks[number]
    written = f'"{mark}"' if isinstance(mark, str) else mark_name(mark)
    return _at_mark(layout, number, "has no `cell` line", f"add one, as in `cell name {written}`")


def _at_mark(layout: Map, number: int, fault: str, hint: str) -> SpecError:
    row, col = map(int, np.unravel_index(np.argmax(layout.mark == number), layout.mark.shape))
    mark = layout.marks[number]
    what = f'the mark "{mark}"' if isinstance(mark, str) else f"the pixel {mark_name(mark)}"
    return error(f"{what} at row {row}, column {col} {fault}", layout.locate(row, col), hint)
