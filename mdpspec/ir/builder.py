"""Builds scalar expressions of the IR, folding constants and tracking each one's bounds.

Bounds let a check that cannot fail be left out, which keeps generated code short.
"""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from mdpspec.core.domains import FIRST_SYMBOL
from mdpspec.ir.balls import entry, result
from mdpspec.ir.nodes import BOOL, INTEGER, REAL, Expr, Fault, Number, Type, Var
from mdpspec.ir.operators import OPERATORS, UNFOLDED
from mdpspec.support.arrays import Array
from mdpspec.support.diagnostics import Span

Bounds = tuple[Number, Number]
NO_NUMBERS: Bounds = (FIRST_SYMBOL, -FIRST_SYMBOL)


def constant(value: Number, type: Type | None = None) -> Expr:
    if type is None:
        type = BOOL if isinstance(value, bool) else REAL if isinstance(value, float) else INTEGER
    value = float(value) if type.kind == "real" else int(value)
    is_symbol = type.symbols and value >= FIRST_SYMBOL
    return Expr("constant", type, (), value, NO_NUMBERS if is_symbol else (value, value))


TRUE, FALSE, ZERO, ONE = constant(True), constant(False), constant(0), constant(1)


def read(var: Var, index: Expr | None = None, bounds: Bounds | None = None) -> Expr:
    return Expr("read", var.type, () if index is None else (index,), var, bounds)


def counter(count: int, name: str = "i") -> tuple[Var, Expr]:
    """A fresh loop variable, and its value."""
    var = Var(name, INTEGER, "loop")
    return var, read(var, None, (0, max(count - 1, 0)))


def apply(op: str, type: Type, *operands: Expr, bounds: Bounds | None = None) -> Expr:
    """An operator without checks. The caller knows that the operands suit it."""
    if op not in UNFOLDED and all(operand.is_constant for operand in operands):
        with np.errstate(all="ignore"):
            folded = constant(OPERATORS[op].compute(*(x.payload for x in operands)).item(), type)
        if type == REAL:
            folded.precise = result(op, operands, folded.payload)
        return folded
    return Expr(op, type, operands, None, bounds)


def retyped(value: Expr, type: Type, bounds: Bounds | None = None) -> Expr:
    """The same number under another type, or with bounds that the caller can vouch for."""
    if type == value.type and bounds is None:
        return value
    bounds = bounds or (value.low, value.high)
    if bounds[0] > bounds[1] and not type.symbols:  # It is never a number, so any bounds are true.
        bounds = 0, 0
    if type.kind == "real" and value.type.kind != "real":
        return apply("real", REAL, value, bounds=(float(bounds[0]), float(bounds[1])))
    op = "integer" if value.type.kind == "bool" and type.kind != "bool" else "same"
    return apply(op, type, value, bounds=bounds)


def after(first: Expr, value: Expr) -> Expr:
    """The value, with the faults of an operand that it turned out not to need."""
    if not first.can_fail:
        return value
    return Expr("then", value.type, (first, value), None, (value.low, value.high))


def number_type(*operands: Expr) -> Type:
    return REAL if any(operand.type.kind == "real" for operand in operands) else INTEGER


def is_value(expr: Expr, number: int) -> bool:
    return expr.is_constant and expr.payload == number and expr.type.kind != "real"


def add(left: Expr, right: Expr) -> Expr:
    if is_value(left, 0) or is_value(right, 0):
        return right if is_value(left, 0) else left
    bounds = left.low + right.low, left.high + right.high
    return apply("add", number_type(left, right), left, right, bounds=bounds)


def subtract(left: Expr, right: Expr) -> Expr:
    if is_value(right, 0):
        return left
    bounds = left.low - right.high, left.high - right.low
    return apply("subtract", number_type(left, right), left, right, bounds=bounds)


def multiply(left: Expr, right: Expr) -> Expr:
    if is_value(left, 1) or is_value(right, 1):
        return right if is_value(left, 1) else left
    corners = [a * b for a in (left.low, left.high) for b in (right.low, right.high)]
    bounds = min(corners), max(corners)
    return apply("multiply", number_type(left, right), left, right, bounds=bounds)


def negate(value: Expr) -> Expr:
    return apply("negate", value.type, value, bounds=(-value.high, -value.low))


def absolute(value: Expr) -> Expr:
    least = max(value.low, -value.high, 0)
    return apply("abs", value.type, value, bounds=(least, magnitude(value)))


def magnitude(value: Expr) -> Number:
    return max(abs(value.low), abs(value.high))


def extreme(op: str, left: Expr, right: Expr) -> Expr:
    """`op` is "min" or "max"."""
    pick, type = min if op == "min" else max, number_type(left, right)
    bounds = pick(left.low, right.low), pick(left.high, right.high)
    return apply(op, type, retyped(left, type), retyped(right, type), bounds=bounds)


def digit(number: Expr, stride: int, base: int) -> Expr:
    """`number // stride % base`, for a number that is not negative."""
    if stride > 1:
        number = apply(
            "quotient", INTEGER, number, constant(stride), bounds=(0, number.high // stride)
        )
    if number.high < base:
        return number
    return apply("remainder", INTEGER, number, constant(base), bounds=(0, base - 1))


def compare(operator: str, left: Expr, right: Expr) -> Expr:
    if operator in (">", ">="):
        left, right = right, left
    op = {"==": "equal", "!=": "unequal", "<": "less", ">": "less"}.get(operator, "at_most")
    return apply(op, BOOL, left, right)


def negation(value: Expr) -> Expr:
    return apply("not", BOOL, value)


def both(left: Expr, right: Expr) -> Expr:
    if left.is_constant or right.can_fail:
        return choose(left, right, FALSE)
    return left if is_value(right, 1) else apply("and", BOOL, left, right)


def either(left: Expr, right: Expr) -> Expr:
    if left.is_constant or right.can_fail:
        return choose(left, TRUE, right)
    return left if is_value(right, 0) else apply("or", BOOL, left, right)


def every(conditions: Sequence[Expr]) -> Expr:
    return reduce(both, conditions, TRUE)


def within(value: Expr, low: Number, high: Number) -> Expr:
    """`low <= value <= high`, without the sides that its bounds settle."""
    above = TRUE if value.low >= low else compare(">=", value, constant(low))
    below = TRUE if value.high <= high else compare("<=", value, constant(high))
    return apply("and", BOOL, above, below) if TRUE not in (above, below) else both(above, below)


def joined(types: Sequence[Type]) -> Type | None:
    """The type that holds all of these, if there is one."""
    symbols = frozenset[int]().union(*(type.symbols for type in set(types)))
    kinds = {type.kind for type in types} - {"symbol"}
    if len(kinds) > 1 and kinds <= {"bool", "integer", "real"}:
        kinds = {"real" if "real" in kinds else "integer"}
    if len(kinds) > 1 or (symbols and kinds - {"integer", "cell"}):
        return None
    return Type(kinds.pop() if kinds else "symbol", symbols)


def choose(condition: Expr, yes: Expr, no: Expr) -> Expr:
    """The options must have a `joined` type."""
    type, (yes, no), bounds = _alike([yes, no])
    if condition.is_constant:
        return yes if condition.payload else no
    return Expr("choose", type, (condition, yes, no), None, bounds)


def switch(index: Expr, options: Sequence[Expr]) -> Expr:
    if index.is_constant:
        return options[int(index.payload)]
    type, options, bounds = _alike(options)
    return Expr("switch", type, (index, *options), None, bounds)


def _alike(options: Sequence[Expr]) -> tuple[Type, list[Expr], Bounds]:
    type = joined([option.type for option in options])
    assert type is not None
    bounds = min(option.low for option in options), max(option.high for option in options)
    return type, [retyped(option, type) for option in options], bounds


def lookup(
    array: Array, index: Expr, type: Type, bounds: Bounds | None = None, balls: Array | None = None
) -> Expr:
    if index.is_constant:
        found = constant(array[index.payload].item(), type)
        found.precise = None if balls is None else entry(balls[index.payload])
    else:
        found = Expr("lookup", type, (index,), array, bounds or array_bounds(array))
        found.precise = balls
    return found


def array_bounds(array: Array) -> Bounds:
    if array.dtype.kind == "i" and array.max(initial=0) >= FIRST_SYMBOL:
        array = array[array < FIRST_SYMBOL]
    return (array.min().item(), array.max().item()) if array.size else NO_NUMBERS


def check(
    holds: Expr,
    value: Expr,
    span: Span,
    message: str,
    *shown: Expr,
    hint: str | None = None,
    bounds: Bounds = (-math.inf, math.inf),
) -> Expr:
    """The value where the condition holds, which puts it within `bounds`; else a fault.

    A constant condition that fails is kept for the run, since its branch may never be reached.
    """
    if is_value(holds, 1):
        return value
    low, high = bounds
    if value.low <= high and low <= value.high:
        low, high = max(value.low, low), min(value.high, high)
    elif math.isinf(low) or math.isinf(high):
        low = high = min(max(0, low), high)
    fault = Fault((span,), message, hint)
    return Expr("check", value.type, (holds, value, *shown), fault, (low, high))
