"""Keeps a reward right when its terms cancel, as in `reward 1000000.1; cost 1000000`.

Sums and products of decimals have a known number of places, so a sum that may cancel is rounded
back onto them. Any other sum is as uncertain as it would be with every term positive: its gross.
The step function notes that, and the solvers' bounds allow for it.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from mdpspec import flow, ir
from mdpspec.arrays import Array
from mdpspec.ir import REAL, Expr, Var

MOST_PLACES = 9
SHIFT = 1.5 * 2**52  # Adding this and taking it away rounds a real, and cannot overflow.


class Payments:
    """What the rewards of a step are made of. `places` is None if they are not all decimals."""

    def __init__(self, step: ir.Block) -> None:
        self.restored, self.gross = cache(self._restored), cache(self._gross)
        self._places = cache(self._find_places)
        self._locals: dict[Var, int | None] = {}
        statements = list(flow.walk(step))
        self._follow_locals([each for each in statements if isinstance(each, ir.Assign)])
        amounts = [s.amount for s in statements if isinstance(s, ir.Pay) and s.figure == 0]
        self.go_both_ways = len(amounts) > 1 and _differ_in_sign(amounts)
        self.places = _most(list(map(self._places, amounts))) if self.go_both_ways else None

    def _follow_locals(self, assignments: list[ir.Assign]) -> None:
        """Go over them until nothing changes, since a loop may set a local from itself."""
        settings = [each for each in assignments if each.target.role == "local"]
        known: object = None
        while known != self._locals:
            known = dict(self._locals)
            for var, value, *_ in settings:
                self._places.cache_clear()
                self._locals[var] = _most([self._locals.get(var, 0), self._places(value)])
        self._places.cache_clear()

    def _find_places(self, expr: Expr) -> int | None:
        if expr.type != REAL or expr.op == "real":
            return 0
        if expr.op in ("constant", "lookup"):
            return _decimal_places(np.atleast_1d(expr.payload))
        if expr.op == "read":
            return self._locals.get(expr.payload)
        if not (terms := expr.terms()) or (expr.op == "reduce" and expr.payload[0] == "multiply"):
            return None
        places = list(map(self._places, terms))
        if expr.op == "divide":
            inverse = np.atleast_1d(1 / terms[1].payload if terms[1].is_constant else np.nan)
            places[1] = _decimal_places(inverse)
        return _most(places, are_factors=expr.op in ("multiply", "divide"))

    def _restored(self, expr: Expr) -> Expr:
        """The same value, with each sum of decimals that may cancel made exact."""
        found = expr.with_terms(self.restored)
        is_doubtful = expr.op == "read" or _may_cancel(expr)
        return rounded(found, places) if is_doubtful and (places := self._places(expr)) else found

    def _gross(self, expr: Expr) -> Expr | None:
        """None if no terms but decimals can cancel."""
        terms = () if self._places(expr) is not None else expr.terms()
        inner = list(map(self.gross, terms))
        if not (any(inner) or (terms and _may_cancel(expr))):
            return None
        values = [Expr("abs", REAL, (_real("real", self.restored(term)),)) for term in terms]
        sizes = [size or value for size, value in zip(inner, values, strict=True)]
        match expr.op:
            case "add" | "subtract":
                return _real("add", *sizes)
            case "multiply":
                return _real("max", *map(_product, sizes, values[::-1]))
            case "divide":
                return _real("divide", sizes[0], values[1])
            case "min" | "max":  # As uncertain as the side that it takes.
                whole = self.restored(expr)
                taken = (Expr("equal", ir.BOOL, (whole, self.restored(term))) for term in terms)
                return _real("max", *map(_product, sizes, taken))
            case "reduce" if expr.payload[0] == "add":
                return Expr("reduce", REAL, (expr.operands[0], *sizes), expr.payload)
        return sizes[0] if len(sizes) == 1 else None


def rounded(value: Expr, places: int) -> Expr:
    scale, shift = (Expr("constant", REAL, (), number) for number in (10.0**places, SHIFT))
    whole = _real("subtract", _real("add", _product(value, scale), shift), shift)
    return Expr("divide", REAL, (whole, scale), None, (value.low, value.high))


def _may_cancel(expr: Expr) -> bool:
    match expr.op, expr.terms():
        case "add", (left, right):
            return left.low < 0 < right.high or right.low < 0 < left.high
        case "subtract", (left, right):
            return min(left.high, right.high) > 0 or max(left.low, right.low) < 0
        case "reduce", terms if terms and expr.payload[0] == "add":
            return _differ_in_sign(terms)
    return False


def _differ_in_sign(amounts: Sequence[Expr]) -> bool:
    return min(each.low for each in amounts) < 0 < max(each.high for each in amounts)


def _real(op: str, *operands: Expr) -> Expr:
    return Expr(op, REAL, operands)


def _product(left: Expr, right: Expr) -> Expr:
    return _real("multiply", left, right)


def _most(places: list[int | None], are_factors: bool = False) -> int | None:
    """The places of a sum or of a product."""
    known = [each for each in places if each is not None]
    found = sum(known) if are_factors else max(known, default=0)
    return found if len(known) == len(places) and found <= MOST_PLACES else None


def _decimal_places(numbers: Array) -> int | None:
    """Too large a number has no room for its places, so it does not count as a decimal."""
    largest = np.abs(numbers).max(initial=0)
    for places in range(MOST_PLACES + 1):
        if largest < 1e15 / 10**places and (numbers.round(places) == numbers).all():
            return places
    return None
