"""What a grid adds to a step: the move and its slip, the cell's reward, and a jump."""

import numpy as np

from mdpspec.core.distributions import CATEGORICAL
from mdpspec.core.grid import DIRECTIONS, TURNS
from mdpspec.ir import builder
from mdpspec.ir.nodes import CELL, INTEGER, REAL, Assign, Block, Expr, If, Pay, Type, Var
from mdpspec.lang.check import draws, expressions
from mdpspec.lang.check.boards import NO_DIAGONALS, Board, Heading
from mdpspec.lang.check.containers import Constants, Items, Series, select
from mdpspec.lang.check.context import Scope
from mdpspec.lang.syntax import nodes as syntax
from mdpspec.support.diagnostics import Span, error, listing, suggestion


def move(node: syntax.Action, which: Expr, slip: syntax.Slip | None, scope: Scope) -> Block:
    """Set `pos'` for the direction `node.names[which]`."""
    board = scope.context.require_board(node.span)
    position = scope.context.variables["pos"].get()
    intended = [_heading(name, board) for name in node.names]
    drawing, turn = _slip(slip, scope) if slip else ((), builder.ZERO)
    turns = [TURNS[each.name.text] for each in slip.turns] if slip else [TURNS["forward"]]
    actual = [turning(*heading) for heading in intended for turning in turns]
    headings = list(dict.fromkeys(actual))
    entry = builder.add(builder.multiply(which, builder.constant(len(turns))), turn)
    taken = builder.lookup(np.array([headings.index(each) for each in actual]), entry, INTEGER)
    origin = position.value(is_next=False)
    assert isinstance(origin, Expr)
    return *drawing, Assign(
        position.next, board.neighbour(origin, headings, taken), None, node.span
    )


def direction(node: syntax.Action, which: Expr, scope: Scope) -> Expr:
    """Where the move `node.names[which]` was aimed."""
    codes = [scope.context.code(name.text) for name in node.names]
    return builder.lookup(np.array(codes), which, Type("symbol", frozenset(codes)))


def _heading(name: syntax.Name, board: Board) -> Heading:
    if name.text not in DIRECTIONS:
        hint = suggestion(name.text, DIRECTIONS) or "declare other actions with `action`"
        raise error(f"`{name.text}` is not a direction", name.span, hint)
    if board.grid.framed and all(DIRECTIONS[name.text]):
        raise error(NO_DIAGONALS, name.span)
    return DIRECTIONS[name.text]


def _slip(slip: syntax.Slip, scope: Scope) -> draws.Drawn:
    seen, weights = set(), []
    for name, probability, _ in slip.turns:
        if name.text not in TURNS:
            hint = f"a slip is relative to the heading: {listing(TURNS, 'or')}"
            raise error(f"`{name.text}` is not a way to slip", name.span, hint)
        if name.text in seen:
            raise error(f"this line gives `{name.text}` twice", name.span)
        seen.add(name.text)
        assert probability is not None
        weights.append(expressions.typed(probability, scope._replace(place="`slip`"), REAL))
    return draws.weighted(scope.context, Items(weights), CATEGORICAL, slip.span)


def cell_reward(board: Board, cell: Expr) -> Block:
    amount = board.reward(cell)
    return () if amount is None else (Pay(0, amount, cell=cell),)


def jump(board: Board, position: Var, cell: Expr, span: Span) -> Block:
    """At most one jump from the cell that `position` holds."""
    if not board.jumps:
        return ()
    kinds = np.select([sources for sources, _ in board.jumps], range(1, len(board.jumps) + 1))
    kind = builder.lookup(board.per_cell(kinds), cell, INTEGER)
    targets = [Constants(board.cells_in(landing).array, CELL) for _, landing in board.jumps]
    which = builder.retyped(builder.subtract(kind, builder.ONE), INTEGER, (0, len(targets) - 1))
    landings = select(targets, which)
    assert isinstance(landings, Series)
    drawing, landing = draws.uniform(landings, span)
    return (
        If(((builder.compare(">", kind, builder.ZERO), (*drawing, Assign(position, landing))),)),
    )
