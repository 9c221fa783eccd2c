"""Rewrites 1 - p so that nothing cancels.

In doubles, what is left of 1 after `1 - 1 / 300000` is wrong from its eleventh digit, and a long
episode multiplies the error.
"""

from mdpspec.ir import balls, builder
from mdpspec.ir.nodes import INTEGER, REAL, Expr

SMALL_EXPONENT = 0.25  # Beyond this, 1 - exp(x) loses too little to matter.


def complement(probability: Expr) -> Expr | None:
    """1 minus the probability, if there is a better way to it than subtracting doubles."""
    match probability.op, probability.operands:
        case "lookup", (index,) if probability.precise is not None:
            ball_table = balls.complements(probability.precise)
            return builder.lookup(ball_table[:, balls.HIGH].copy(), index, REAL, balls=ball_table)
        case "subtract", (one, other) if is_one(one):
            return builder.retyped(other, REAL)
        case "divide", (part, whole) if part.type == whole.type == INTEGER:
            return _like(probability, "divide", builder.subtract(whole, part), whole)
        case "divide", (part, whole) if against := _other_term(whole, part):
            return _like(probability, "divide", builder.retyped(against, REAL), whole)
        case "exp", (exponent,):
            return _below_one(probability, exponent)
        case "real_power", (base, exponent) if base.is_constant and base.payload > 0:
            return _below_one(
                probability, builder.multiply(exponent, builder.apply("log", REAL, base))
            )
        case "check", (holds, value, *shown) if rest := complement(value):
            return Expr(
                "check", REAL, (holds, rest, *shown), probability.payload, (rest.low, rest.high)
            )
        case "choose", (condition, yes, no):
            return builder.choose(
                condition, *(builder.subtract(builder.constant(1.0), p) for p in (yes, no))
            )
    return None


def is_one(expr: Expr) -> bool:
    return expr.is_constant and balls.of(expr) == balls.of_number(1)


def _other_term(whole: Expr, part: Expr) -> Expr | None:
    """The b in a / (a + b), which is the form of a logistic function and of odds."""
    if (total := _bare(whole)).op == "add":
        for term, other in (total.operands, total.operands[::-1]):
            if _are_equal(term, part):
                return other
    return None


def _bare(expr: Expr) -> Expr:
    """Without the checks and changes of type around it."""
    if expr.op in ("check", "real", "same"):
        return _bare(expr.operands[expr.op == "check"])
    return expr


def _are_equal(left: Expr, right: Expr) -> bool:
    left, right = _bare(left), _bare(right)
    if left.is_constant and right.is_constant:
        return balls.of(left) == balls.of(right)
    is_alike = left.op == right.op and left.payload is right.payload
    return is_alike and all(map(_are_equal, left.operands, right.operands))


def _below_one(probability: Expr, exponent: Expr) -> Expr:
    is_small = builder.compare("<", builder.absolute(exponent), builder.constant(SMALL_EXPONENT))
    small = _like(probability, "negate", builder.apply("expm1", REAL, exponent, bounds=(-1, 1)))
    return builder.choose(
        is_small, small, builder.add(builder.constant(1.0), builder.negate(probability))
    )


def _like(probability: Expr, op: str, *operands: Expr) -> Expr:
    """An operator that gives 1 minus the probability."""
    return builder.apply(op, REAL, *operands, bounds=(1 - probability.high, 1 - probability.low))
