"""How much of a reward may be lost when its terms cancel, as in `reward 1000000.1; cost 1000000`.

A sum is as uncertain as the same sum with every term positive: its gross. Where a total falls far
below its gross, the step function puts it back on the decimals that the spec pays in. If it lies on
none, the gross is noted, and the solvers' bounds allow for it.
"""

from collections.abc import Callable, Sequence

import numpy as np

from mdpspec import flow, ir
from mdpspec.arrays import Array
from mdpspec.backend import memory
from mdpspec.backend.emitter import Emitter
from mdpspec.ir import REAL, Expr, Var
from mdpspec.tables import CANCELLED

MOST_PLACES = 9
FINEST = 0.01 / CANCELLED  # With more decimal steps in a gross, one would be near by chance.
SAMPLED = 4096  # The entries of a table that tell its decimals. A miss only loosens the bound.


class Payments:
    """What the rewards of a step are made of."""

    def __init__(self, step: ir.Block) -> None:
        statements = list(flow.walk(step))
        amounts = [s.amount for s in statements if isinstance(s, ir.Pay) and s.figure == 0]
        self._settings: dict[Var, list[Expr]] = {}
        for each in statements:
            if isinstance(each, ir.Assign) and each.target.role == "local":
                self._settings.setdefault(each.target, []).append(each.value)
        self._known_places: dict[Var, int] = {}
        places = min(max(map(self._places, amounts), default=0), MOST_PLACES)
        self.scale = Expr("constant", REAL, (), 10.0**places)  # It makes every payment whole.
        self.go_both_ways = len(amounts) > 1 and _differ_in_sign(amounts)
        # The real locals that are paid, each with a place for its gross.
        self.shadows = {var: Var("gross", REAL, "local") for var in self._known_places}

    def changes(self, local: Var) -> bool:
        return len(self._settings[local]) > 1

    def _places(self, expr: Expr) -> int:
        if expr.type != REAL:
            return 0
        if expr.op in ("constant", "lookup"):
            return _decimal_places(np.atleast_1d(expr.payload))
        if expr.op == "read" and expr.payload in self._settings:
            return self._local_places(expr.payload)
        if expr.op == "divide" and expr.operands[1].is_constant:
            inverse = np.atleast_1d(1 / expr.operands[1].payload)
            return self._places(expr.operands[0]) + _decimal_places(inverse)
        places = list(map(self._places, _terms(expr)))
        return sum(places) if expr.op == "multiply" else max(places, default=0)

    def _local_places(self, var: Var) -> int:
        if var not in self._known_places:
            self._known_places[var] = 0  # For a `var` that is set from itself.
            self._known_places[var] = max(map(self._places, self._settings[var]))
        return self._known_places[var]


def gross(expr: Expr, of_local: Callable[[Var], Expr | None]) -> Expr | None:
    """The expression with every term positive; None if no terms can cancel."""
    if expr.op == "read":
        return of_local(expr.payload)
    terms = _terms(expr)
    inner = [gross(term, of_local) for term in terms]
    if not (any(inner) or _may_cancel(expr)):
        return None
    sizes = [size or _magnitude(term) for term, size in zip(terms, inner, strict=True)]
    match expr.op:
        case "add" | "subtract":
            return Expr("add", REAL, tuple(sizes))
        case "min" | "max":
            return _of_the_chosen(expr, *sizes)
        case "divide":  # An error in the divisor counts in proportion to it.
            ratio = Expr("divide", REAL, (sizes[0], _magnitude(terms[1])))
            return _product(ratio, Expr("divide", REAL, (sizes[1], _magnitude(terms[1]))))
        case "negate" | "abs" | "same" | "then" | "check":
            return sizes[0]
    operands = list(expr.operands)
    operands[ir.TERMS[expr.op]] = sizes
    is_extreme = expr.op == "reduce" and expr.payload[0] in ("min", "max")
    return None if is_extreme else Expr(expr.op, REAL, tuple(operands), expr.payload)


def restore(out: Emitter, total: str, gross: str, scale: str) -> None:
    """Write the lines that follow a payment: 0.3 less 0.1 less 0.2 is 0."""
    with out.indented(f"if {gross} > 2 * abs({total}):"):
        near, noted = out.temporary(), f"reals[{memory.GROSS}]"
        is_fine = f"{gross} * {scale} < {FINEST!r}"
        out.line(f"{near} = round({total} * {scale}) / {scale} if {is_fine} else 0.0")
        with out.indented(f"if abs({total} - {near}) <= {CANCELLED!r} * {gross}:"):
            out.line(f"{total} = {near}")
        with out.indented("else:"):
            out.line(f"{noted} = max({noted}, {gross})")


def _terms(expr: Expr) -> tuple[Expr, ...]:
    return expr.operands[ir.TERMS.get(expr.op, slice(0))] if expr.type == REAL else ()


def _may_cancel(expr: Expr) -> bool:
    match expr.op, _terms(expr):
        case "add", (left, right):
            return left.low < 0 < right.high or right.low < 0 < left.high
        case "subtract", (left, right):
            return min(left.high, right.high) > 0 or max(left.low, right.low) < 0
        case "reduce", terms if terms and expr.payload[0] == "add":
            return _differ_in_sign(terms)
    return False


def _differ_in_sign(amounts: Sequence[Expr]) -> bool:
    return min(each.low for each in amounts) < 0 < max(each.high for each in amounts)


def _magnitude(expr: Expr) -> Expr:
    real = expr if expr.type == REAL else Expr("real", REAL, (expr,))
    return real if expr.low >= 0 else Expr("abs", REAL, (real,))


def _product(left: Expr, right: Expr) -> Expr:
    return Expr("multiply", REAL, (left, right))


def _of_the_chosen(expr: Expr, of_left: Expr, of_right: Expr) -> Expr:
    """`min(price - cost, 1e9)` is as certain as the side that it takes."""
    is_left = Expr("equal", ir.BOOL, (expr, expr.operands[0]))
    return Expr("choose", REAL, (is_left, of_left, of_right))


def _decimal_places(numbers: Array) -> int:
    """How many places the numbers are written with; 0 if they are no short decimals."""
    sample = numbers[:: 1 + len(numbers) // SAMPLED]
    with np.errstate(all="ignore"):
        fits = (
            places for places in range(MOST_PLACES + 1) if (sample.round(places) == sample).all()
        )
        return next(fits, 0)
