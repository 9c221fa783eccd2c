"""Builds the grid: reads the layout after `grid`, and applies the `cell` lines to it."""

import math
import re
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from mdpspec.core.domains import show
from mdpspec.core.grid import Grid, Kind
from mdpspec.data.maps import Form, Map, Mark, odd_one_out, read_text_map
from mdpspec.ir import balls, builder, evaluation
from mdpspec.ir.nodes import BOOL, CELL, INTEGER, REAL, Expr, Var
from mdpspec.lang.check import conversion, expressions, literals, type_checks
from mdpspec.lang.check.boards import Attribute, Board, Reward
from mdpspec.lang.check.containers import Series, Value, select
from mdpspec.lang.check.context import Context, Scope, not_constant
from mdpspec.lang.check.functions import text_of
from mdpspec.lang.check.names import is_constant
from mdpspec.lang.syntax import nodes as syntax
from mdpspec.support.arrays import Array, Bools, Ints
from mdpspec.support.diagnostics import Source, Span, SpecError, error, suggestion
from mdpspec.support.limits import require_within

FLAGS = ("wall", "start", "terminal")
ATTRIBUTES = (*FLAGS, "reward", "cost", "jump", "color", "row", "col")
COLOUR_TOLERANCE = 32
UNMARKED = ""


def build_board(
    context: Context, grid: syntax.Command, cells: Sequence[syntax.Cell], has_solid_corners: bool
) -> Board:
    assert grid.value is not None
    scope = Scope(context, "none", {}, "a grid")
    form = cast(Form, grid.text)
    layout = read_layout(grid.value, form, scope)
    painter = _Painter(scope._replace(place="a `cell` line"), layout, cells)
    for cell, matched in zip(cells, match_marks(layout, cells, scope), strict=True):
        with context.collecting():
            painter.paint(cell, matched[layout.mark] if cell.marks else painter.picked(cell))
    if len(painter.kinds) < len(cells):
        raise SpecError  # The faults have been recorded.
    is_open = ~painter.flags["wall"]
    if not is_open.any():
        raise error("every cell of the grid is a wall", grid.span)
    if not (painter.flags["start"] & is_open).any():
        _require_no_start_picked(cells)
    places = np.flatnonzero(is_open).astype(np.int32)
    number = np.full(is_open.shape, -1, np.int32)
    number[is_open] = np.arange(len(places), dtype=np.int32)
    context.grid = Grid(
        number,
        places,
        layout.mark,
        tuple(map(mark_name, layout.marks)),
        tuple(painter.kinds),
        painter.flags["start"] & is_open,
        painter.flags["terminal"] & is_open,
        painter.reward,
        layout.wall_right,
        layout.wall_below,
        layout.framed,
    )
    return Board(
        context.grid,
        painter.own,
        painter.rewards,
        painter.jumps(context.grid),
        painter.reward_balls,
        has_solid_corners,
    )


def shown_test(
    context: Context, cells: Sequence[syntax.Cell], number: Var
) -> tuple[Bools, Expr] | None:
    """The cells with `shown when`, and whether the one with this number is shown in the state."""
    lines = [
        (place, each.value)
        for place, cell in enumerate(cells)
        for each in cell.attributes
        if each.name.text == "shown" and each.value and not each.is_own
    ]
    if not (lines and context.board):
        return None
    board, test = context.board.get(), builder.TRUE
    cell = builder.retyped(builder.read(number), CELL, board.cells.bounds)
    built_in = {
        text: partial(board.field, cell, syntax.Name(text, lines[0][1].span))
        for text in ("row", "col")
    }
    scope = Scope(context, "state", {}, "`shown when`", built_in=built_in)
    for place, node in lines:
        is_here = board.is_in(board.grid.kinds[place].mask, cell)
        test = builder.choose(is_here, expressions.typed(node, scope, BOOL), test)
    return np.any([board.grid.kinds[place].mask for place, _ in lines], axis=0), test


def _require_no_start_picked(cells: Sequence[syntax.Cell]) -> None:
    """A legend may name a mark that this map lacks, but an empty `where` is a mistake."""
    for cell in cells:
        if cell.where and any(each.name.text == "start" for each in cell.attributes):
            hint = "rows and columns count from 0, and a wall cannot be a start"
            raise error("no open cell is picked to start in", cell.where.span, hint)


class _Painter:
    """Each line paints over those before it."""

    def __init__(self, scope: Scope, layout: Map, cells: Sequence[syntax.Cell]) -> None:
        self.layout, shape = layout, layout.mark.shape
        self.scope, self.context, self.shape = scope, scope.context, shape
        self.kind_names = [cell.name.text for cell in cells]
        (row, self.row), (col, self.col) = (
            builder.counter(shape[0], "row"),
            builder.counter(shape[1], "col"),
        )
        self.loops: dict[Var, Array] = dict(
            zip((row, col), np.indices(shape, sparse=True), strict=True)
        )
        self.kinds: list[Kind] = []
        self.flags = {flag: np.zeros(shape, bool) for flag in FLAGS}
        self.reward = np.zeros(shape)
        self.reward_balls: Array | None = None
        self.rewards: list[Reward] = []
        self.own: dict[str, Attribute] = {}
        self.jumping: list[tuple[Bools, syntax.Name]] = []

    def picked(self, cell: syntax.Cell) -> Bools:
        assert cell.where is not None
        test = expressions.typed(
            cell.where, self._at(self.row, self.col, np.ones(self.shape, bool)), BOOL
        )
        return self._evaluate(test, cell.where.span, np.True_).astype(bool)

    def paint(self, cell: syntax.Cell, mask: Bools) -> None:
        color, seen = None, set()
        for name, node, is_own in cell.attributes:
            if (key := name.text.replace("cost", "reward") if not is_own else name.text) in seen:
                raise error(f"this line gives `{key}` twice", name.span)
            seen.add(key)
            if node is None:
                self.flags[name.text] |= mask
            elif is_own:
                self._paint_own(name, node, mask)
            elif name.text == "color":
                color = text_of(self.context, expressions.value(node, self.scope), node.span)
            elif name.text == "jump":
                self.jumping = [(earlier & ~mask, to) for earlier, to in self.jumping]
                self.jumping.append((mask, self._kind_name(node)))
            elif name.text != "shown":
                self._paint_reward(node, -1 if name.text == "cost" else 1, mask)
        self.kinds.append(Kind(cell.name.text, mask, color))

    def jumps(self, grid: Grid) -> list[tuple[Bools, Bools]]:
        """The cells that jump, each with the cells that they may land on."""
        is_open, masks = grid.number >= 0, {kind.name: kind.mask for kind in self.kinds}
        jumps = [(mask & is_open, to) for mask, to in self.jumping if (mask & is_open).any()]
        for mask, to in jumps:
            targets = masks[to.text] & is_open
            if not targets.any():
                raise error(f"there is no open `{to.text}` cell to jump to", to.span)
            if (mask & grid.terminal).any():
                raise error("a cell that jumps cannot also be terminal", to.span)
            if any((targets & other).any() for other, _ in jumps):
                raise error(f"a `{to.text}` cell is the target of a jump, and jumps too", to.span)
        return [(mask, masks[to.text] & is_open) for mask, to in jumps]

    def _kind_name(self, node: syntax.Expression) -> syntax.Name:
        if not isinstance(node, syntax.Name) or node.text not in self.kind_names:
            hint = suggestion(node.span.text, self.kind_names)
            raise error("`jump to` needs the name of a kind of cell", node.span, hint)
        return node

    def _paint_reward(self, node: syntax.Expression, sign: int, mask: Bools) -> None:
        def amount(row: Expr, col: Expr) -> Expr:
            value = expressions.typed(node, self._at(row, col, mask), REAL)
            return builder.multiply(value, builder.constant(sign))

        value = amount(self.row, self.col)
        is_drawn = self.context.drawn in value.reads
        self.rewards = [each._replace(mask=each.mask & ~mask) for each in self.rewards]
        self.rewards.append(Reward(mask, node.span, amount if is_drawn else None))
        known = self._evaluate(builder.ZERO if is_drawn else value, node.span, mask)
        paid = builder.ZERO if is_drawn else value
        self.reward_balls = self._balls(paid, mask, self.reward, self.reward_balls)
        np.copyto(self.reward, known, where=mask)

    def _paint_own(self, name: syntax.Name, node: syntax.Expression, mask: Bools) -> None:
        if name.text in ATTRIBUTES:
            hint = "choose another name" if name.text in ("row", "col") else "leave out the `=`"
            raise error(f"`{name.text}` is a built-in attribute", name.span, hint)
        value = expressions.value(node, self._at(self.row, self.col, mask))
        if not (isinstance(value, Expr) and value.type == BOOL):
            value = type_checks.number(value, node.span)
        earlier = self.own.get(name.text, Attribute(np.zeros(self.shape, np.int64), value.type))
        painted = np.where(mask, self._evaluate(value, node.span, mask), earlier.values)
        self.own[name.text] = Attribute(
            painted,
            builder.joined([earlier.type, value.type]) or REAL,
            self._balls(value, mask, earlier.values, earlier.ball_table),
        )

    def _balls(
        self, value: Expr, mask: Bools, before: Array, ball_table: Array | None
    ) -> Array | None:
        """An attribute's balls with the value painted over them; None if the doubles suffice."""
        new = self.context.ball_table(value, self.loops, self.shape)
        if new is None and ball_table is None:
            return None
        if new is None:
            new = balls.table_of_data(evaluation.evaluate(value, self.loops, mask))
        return np.where(
            mask[..., None], new, balls.table_of_data(before) if ball_table is None else ball_table
        )

    def _at(self, row: Expr, col: Expr, mask: Bools) -> Scope:
        """`row` and `col` give way to the spec's own constants of those names."""
        built_in = {"row": row, "col": col}
        return self.scope._replace(
            locals={
                text: at for text, at in built_in.items() if not is_constant(text, self.context)
            },
            built_in={"mark": partial(self._mark, row, col, mask)},
        )

    def _mark(self, row: Expr, col: Expr, mask: Bools) -> Value:
        """A number where it is written as one. Only the marks under the mask decide the type."""
        used = np.flatnonzero(np.bincount(self.layout.mark[mask]))
        marks = [self._mark_value(mark_name(self.layout.marks[number])) for number in used]
        place = builder.add(builder.multiply(row, builder.constant(self.shape[1])), col)
        ranks = np.searchsorted(used, self.layout.mark.ravel()).clip(max=max(len(used) - 1, 0))
        return select(marks or [builder.ZERO], builder.lookup(ranks, place, INTEGER))

    def _mark_value(self, text: str) -> Expr:
        if re.fullmatch(r"[-+]?[0-9]{1,15}", text):
            return builder.constant(int(text))
        is_real = re.fullmatch(r"[-+]?[0-9]*\.?[0-9]+(e[-+]?[0-9]{1,2})?", text)
        return builder.constant(float(text)) if is_real else self.context.symbol(text)

    def _evaluate(self, value: Expr, span: Span, mask: evaluation.Mask) -> Array:
        if others := value.reads - self.loops.keys():
            raise not_constant(frozenset(others), span, "a `cell` line")
        return np.broadcast_to(self.context.evaluate(value, self.loops, span, mask), self.shape)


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
            value = literals.fold(context, expressions.value(layout, scope), span)
    if isinstance(value, Map):
        return value
    if isinstance(value, Expr) and value.type.kind == "symbol":
        text = text_of(context, value, span)
        return read_text_map(_written_at(text, context.texts.get(text)), form)
    if not isinstance(value, Series):
        raise type_checks.mismatch(value, span, "a map or a list of rows")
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
    value = literals.fold(scope.context, expressions.value(node, scope), node.span)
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
