"""One program for several draws of `param ~`, so that they are built and solved together.

A new first variable says which draw a state belongs to, and no step changes it. The model is thus
the disjoint union of the draws' models, each with its states side by side in their usual order.
"""

from typing import Any

from mdpspec.core.distributions import UNIFORM
from mdpspec.core.domains import Domain, Variable
from mdpspec.ir import builder
from mdpspec.ir import nodes as ir

READERS = "assertions", "ending", "offered", "step", "final_reward", "final_error", "policies"


def batched(program: ir.Program, count: int) -> ir.Program:
    """Its `drawn` holds the values of `count` draws, one after another. It starts in any."""
    now, following = ir.Var("draw", ir.INTEGER, "state"), ir.Var("draw", ir.INTEGER, "next")
    length = program.drawn.length or 0
    drawn = ir.Var("drawn", ir.REAL, "shared", count * length)

    def reader(number: ir.Var) -> "_Redirection":
        first = builder.multiply(
            builder.read(number, None, (0, count - 1)), builder.constant(length)
        )
        return _Redirection(program.drawn, drawn, first)

    picked, value = builder.counter(count, "picked")
    picked.role = "local"
    pick = ir.Draw(picked, UNIFORM, (builder.constant(count),), program.start_span)
    in_step = reader(now)
    return program._replace(
        variables=(Variable("(draw)", Domain(range(count))), *program.variables),
        state=(now, *program.state),
        next=(following, *program.next),
        drawn=drawn,
        setup=(),
        start=(pick, ir.Assign(following, value), *reader(following).of(program.start)),
        **{name: in_step.of(getattr(program, name)) for name in READERS},
    )


class _Redirection:
    """Replaces each read of `old[i]` by one of `new[first + i]`."""

    def __init__(self, old: ir.Var, new: ir.Var, first: ir.Expr) -> None:
        self._old, self._new, self._first = old, new, first
        self._done: dict[ir.Expr, ir.Expr] = {}  # What was shared stays shared.

    def of(self, node: Any) -> Any:
        """Of an expression, or of any statement or collection that holds some."""
        if isinstance(node, ir.Expr):
            return self._expression(node)
        if isinstance(node, dict):
            return {key: self.of(each) for key, each in node.items()}
        return tuple.__new__(type(node), map(self.of, node)) if isinstance(node, tuple) else node

    def _expression(self, expr: ir.Expr) -> ir.Expr:
        if self._old in expr.reads and expr not in self._done:
            operands = [self._expression(each) for each in expr.operands]
            if expr.payload is self._old:
                place = builder.add(self._first, operands[0])
                self._done[expr] = builder.read(self._new, place, (expr.low, expr.high))
            else:
                self._done[expr] = expr.replace(operands)
        return self._done.get(expr, expr)
