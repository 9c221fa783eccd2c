"""Keeps the digits that doubles would drop from a chance or a payment.

In doubles, what is left of 1 after `1 - 1 / 300000` is wrong from its eleventh digit, and a long
episode multiplies the error. So constants take their precise values here, and a difference from 1
is rewritten so that nothing cancels. Comparisons and `floor` still see the doubles of Python.
"""

from collections.abc import Sequence
from functools import cache, reduce

import numpy as np

from mdpspec.frontend import precise
from mdpspec.frontend import scalars as sc
from mdpspec.ir import INTEGER, REAL, Expr

SMALL_EXPONENT = 0.25  # Beyond this, 1 - exp(x) loses too little to matter.


def meant(expr: Expr) -> Expr:
    """The same number, nearer to what its text means."""

    @cache  # Parts that are shared must stay so.
    def improved(part: Expr) -> Expr:
        if part.is_constant and part.precise is not None:
            return sc.constant(float(part.precise))
        if part.precise is not None:
            return sc.lookup(np.array(part.precise, np.float64), part.operands[0], REAL)
        is_rest = part.op == "subtract" and part.type == REAL and _is_one(part.operands[0])
        return (is_rest and _rest(part.operands[1])) or part.with_terms(improved)

    return improved(expr)


def remainder(chances: Sequence[Expr]) -> Expr | None:
    """1 less these chances, if there is a better way to it than subtracting doubles."""
    if all(chance.is_constant for chance in chances):
        return _rest(reduce(sc.add, chances, sc.ZERO))
    return _rest(chances[0]) if len(chances) == 1 else None


def _rest(chance: Expr) -> Expr | None:
    match chance.op, chance.operands:
        case "constant", _:
            return meant(sc.subtract(sc.constant(1.0), chance))
        case "lookup", (index,) if chance.precise is not None:
            return sc.lookup(np.array(list(map(precise.rest, chance.precise))), index, REAL)
        case "subtract", (one, other) if _is_one(one):
            return sc.retyped(meant(other), REAL)
        case "divide", (part, whole) if part.type == whole.type == INTEGER:
            return _like(chance, "divide", sc.subtract(whole, part), whole)
        case "exp", (exponent,):
            return _below_one(chance, meant(exponent))
        case "real_power", (base, exponent) if base.is_constant and base.payload > 0:
            log = precise.result("log", [base])
            return None if log is None else _below_one(chance, _times(exponent, float(log)))
        case "check", (holds, value, *shown) if rest := _rest(value):
            return Expr("check", REAL, (holds, rest, *shown), chance.payload, (rest.low, rest.high))
        case "choose", (condition, yes, no):
            rests = [_rest(each) or sc.subtract(sc.constant(1.0), each) for each in (yes, no)]
            return sc.choose(condition, *rests)
    return None


def _is_one(expr: Expr) -> bool:
    return expr.is_constant and precise.value(expr) == 1


def _times(exponent: Expr, factor: float) -> Expr:
    return sc.multiply(meant(exponent), sc.constant(factor))


def _below_one(chance: Expr, exponent: Expr) -> Expr:
    is_small = sc.compare("<", sc.absolute(exponent), sc.constant(SMALL_EXPONENT))
    small = _like(chance, "negate", sc.apply("expm1", REAL, exponent))
    return sc.choose(is_small, small, sc.subtract(sc.constant(1.0), chance))


def _like(chance: Expr, op: str, *operands: Expr) -> Expr:
    """An operator that gives 1 less the chance."""
    return sc.apply(op, REAL, *operands, bounds=(1 - chance.high, 1 - chance.low))
