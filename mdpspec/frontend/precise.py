"""Constant arithmetic to 40 digits, on the decimals that a spec writes.

None stands for a number that is known only as a double, such as Python's 1 / 3.
"""

import decimal
from collections.abc import Callable, Sequence
from decimal import Decimal

from mdpspec.ir import Expr

_DIGITS = decimal.Context(prec=40, traps=[])
_NOISE = Decimal("1e-35")  # Of its terms, what is left of a sum such as 1 / 3 + 2 / 3 - 1.
DECIMAL_DIGITS = 15  # Every decimal this short has a double of its own.


def _add(left: Decimal, right: Decimal) -> Decimal:
    total = _DIGITS.add(left, right)
    is_noise = total.copy_abs() < _DIGITS.multiply(_NOISE, left.copy_abs())
    return Decimal(0) if is_noise else total


_OPERATORS: dict[str, Callable[..., Decimal]] = {
    "add": _add,
    "subtract": lambda left, right: _add(left, right.copy_negate()),
    "multiply": _DIGITS.multiply,
    "divide": _DIGITS.divide,
    "real_power": _DIGITS.power,
    "negate": _DIGITS.minus,
    "abs": _DIGITS.abs,
    "min": _DIGITS.min,
    "max": _DIGITS.max,
    "sqrt": _DIGITS.sqrt,
    "exp": _DIGITS.exp,
    "log": _DIGITS.ln,
    "same": _DIGITS.plus,
}


def value(constant: Expr) -> Decimal | None:
    if isinstance(constant.precise, Decimal):
        return constant.precise
    written = _DIGITS.create_decimal(repr(constant.payload)).normalize(_DIGITS)
    is_short = len(written.as_tuple().digits) <= DECIMAL_DIGITS
    return written if is_short or isinstance(constant.payload, int) else None


def value_or_double(constant: Expr) -> Decimal:
    known = value(constant)
    return Decimal.from_float(constant.payload) if known is None else known


def rest(chance: Decimal) -> float:
    return float(_add(Decimal(1), chance.copy_negate()))


def result(op: str, constants: Sequence[Expr]) -> Decimal | None:
    if op not in _OPERATORS or None in (operands := list(map(value, constants))):
        return None
    found = _OPERATORS[op](*operands)
    return found if found.is_finite() and found.adjusted() < 308 else None
