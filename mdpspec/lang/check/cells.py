"""Applies the `cell` lines to a layout: kinds, walls, rewards, jumps and the spec's attributes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mdpspec.core.grid import Grid, Kind
from mdpspec.ir import balls as precise
from mdpspec.ir import builder as sc
from mdpspec.ir import evaluation
from mdpspec.ir.nodes import BOOL, REAL, Expr
from mdpspec.lang.check import expressions, marks
from mdpspec.lang.check import type_checks as expect
from mdpspec.lang.check.boards import Attribute, Board, Reward
from mdpspec.lang.check.context import Context, Scope, not_constant
from mdpspec.lang.check.functions import text_of
from mdpspec.lang.check.names import is_constant
from mdpspec.lang.syntax import nodes as syntax
from mdpspec.support.arrays import Array, Bools
from mdpspec.support.diagnostics import Span, SpecError, error, suggestion

FLAGS = ("wall", "start", "terminal")
ATTRIBUTES = (*FLAGS, "reward", "cost", "jump", "color", "row", "col")


def build_board(context: Context, grid: syntax.Command, cells: Sequence[syntax.Cell]) -> Board:
    assert grid.value is not None
    scope = Scope(context, "none", {}, "a grid")
    form: Any = grid.text
    layout = marks.read_layout(grid.value, form, scope)
    painter = _Painter(scope._replace(place="a `cell` line"), layout.mark.shape, cells)
    for cell, matched in zip(cells, marks.match_marks(layout, cells, scope), strict=True):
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
        tuple(map(marks.mark_name, layout.marks)),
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
    )


def _require_no_start_picked(cells: Sequence[syntax.Cell]) -> None:
    """A legend may name a mark that this map lacks, but a `where` that finds nothing is a slip."""
    for cell in cells:
        if cell.where and any(each.name.text == "start" for each in cell.attributes):
            hint = "rows and columns count from 0, and a wall cannot be a start"
            raise error("no open cell is picked to start in", cell.where.span, hint)


class _Painter:
    """Each line paints over those before it."""

    def __init__(self, scope: Scope, shape: tuple[int, ...], cells: Sequence[syntax.Cell]) -> None:
        self.scope, self.context, self.shape = scope, scope.context, shape
        self.kind_names = [cell.name.text for cell in cells]
        (row, self.row), (col, self.col) = sc.counter(shape[0], "row"), sc.counter(shape[1], "col")
        self.loops = dict(zip((row, col), np.indices(shape, sparse=True), strict=True))
        self.kinds: list[Kind] = []
        self.flags = {flag: np.zeros(shape, bool) for flag in FLAGS}
        self.reward = np.zeros(shape)
        self.reward_balls: Array | None = None
        self.rewards: list[Reward] = []
        self.own: dict[str, Attribute] = {}
        self.jumping: list[tuple[Bools, syntax.Name]] = []

    def picked(self, cell: syntax.Cell) -> Bools:
        assert cell.where is not None
        test = expressions.typed(cell.where, self._at(self.row, self.col), BOOL)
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
            else:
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
            value = expressions.typed(node, self._at(row, col), REAL)
            return sc.multiply(value, sc.constant(sign))

        value = amount(self.row, self.col)
        is_drawn = self.context.drawn in value.reads
        self.rewards = [each._replace(mask=each.mask & ~mask) for each in self.rewards]
        self.rewards.append(Reward(mask, node.span, amount if is_drawn else None))
        known = self._evaluate(sc.ZERO if is_drawn else value, node.span, mask)
        paid = sc.ZERO if is_drawn else value
        self.reward_balls = self._balls(paid, mask, self.reward, self.reward_balls)
        np.copyto(self.reward, known, where=mask)

    def _paint_own(self, name: syntax.Name, node: syntax.Expression, mask: Bools) -> None:
        if name.text in ATTRIBUTES:
            hint = "choose another name" if name.text in ("row", "col") else "leave out the `=`"
            raise error(f"`{name.text}` is a built-in attribute", name.span, hint)
        value = expressions.value(node, self._at(self.row, self.col))
        if not (isinstance(value, Expr) and value.type == BOOL):
            value = expect.number(value, node.span)
        earlier = self.own.get(name.text, Attribute(np.zeros(self.shape, np.int64), value.type))
        painted = np.where(mask, self._evaluate(value, node.span, mask), earlier.values)
        self.own[name.text] = Attribute(
            painted,
            sc.joined([earlier.type, value.type]) or REAL,
            self._balls(value, mask, earlier.values, earlier.balls),
        )

    def _balls(self, value: Expr, mask: Bools, before: Array, balls: Array | None) -> Array | None:
        """An attribute's balls once the value is painted over it, if its doubles say too little."""
        new = self.context.balls(value, self.loops, self.shape)
        if new is None and balls is None:
            return None
        if new is None:
            new = precise.table_of_data(evaluation.evaluate(value, self.loops, mask))
        return np.where(
            mask[..., None], new, precise.table_of_data(before) if balls is None else balls
        )

    def _at(self, row: Expr, col: Expr) -> Scope:
        """`row` and `col` give way to the spec's own constants of those names."""
        built_in = {"row": row, "col": col}
        return self.scope._replace(
            locals={
                text: at for text, at in built_in.items() if not is_constant(text, self.context)
            }
        )

    def _evaluate(self, value: Expr, span: Span, mask: Any) -> Array:
        if others := value.reads - self.loops.keys():
            raise not_constant(frozenset(others), span, "a `cell` line")
        return np.broadcast_to(self.context.evaluate(value, self.loops, span, mask), self.shape)
