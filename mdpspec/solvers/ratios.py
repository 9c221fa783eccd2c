"""Reads a double as the decimal or the simple ratio that it stands for.

Over a long episode the last digit of a chance can move a value by far more than a tolerance. But
0.1 and 1 / 3 were not meant to have an error there, and hardly any other number lies so close.
"""

import math
from functools import lru_cache

from mdpspec import jit

UNIT = 2.0**-53  # The relative error of one rounding.
DECIMAL, LARGEST_DENOMINATOR = 1e10, 2.0**20  # For a chance.
SPLITTER = 2.0**27 + 1


@lru_cache(64)
def leak_of(discount: float) -> tuple[float, float]:
    """1 - discount, and the share by which that may be off beyond its own rounding.

    A subtraction of doubles would lose digits that 0.9999, 1 / 1.000003 and exp(-1e-6) all have.
    """
    leak = 1 - discount
    if discount <= 0.5:
        return leak, 0.0
    if round(discount, 7) == discount or 1 - float(f"{leak:.2g}") == discount:
        return round(leak, 15) or leak, 0.0
    from fractions import Fraction

    ratio = 1 - Fraction(discount).limit_denominator(2 * 10**7)
    readings = [float(ratio)] * (ratio.numerator * ratio.denominator <= 10**9)
    if (rate := float(f"{-math.log(discount):.3g}")) >= 1e-7:
        readings.append(-math.expm1(-rate))
    if readings := [each for each in readings if abs(each - leak) <= 2 * UNIT and each]:
        return readings[0], (max(readings) - min(readings)) / readings[0]
    return (round(leak, 12), 0.0) if round(discount, 12) == discount else (leak, 2 * UNIT / leak)


@jit.jitable
def denominator(chance: float) -> float:
    """That of a decimal or a simple ratio within four roundings of the chance; or 0."""
    if _is_whole(chance * DECIMAL):
        return DECIMAL
    before, latest, left = 0.0, 1.0, chance  # The convergents of the continued fraction.
    while latest <= LARGEST_DENOMINATOR:
        if _is_whole(chance * latest):
            return latest
        if left * 2 * LARGEST_DENOMINATOR < 1:
            break
        whole = 1 / left // 1
        before, latest, left = latest, whole * latest + before, 1 / left - whole
    return 0.0


@jit.jitable
def shortfall(chance: float, denominator: float) -> float:
    """What the chance lacks of its ratio."""
    scaled, rest = product(chance, denominator)
    return (int(scaled + 0.5) - scaled - rest) / denominator


@jit.inlined
def total(left: float, right: float) -> tuple[float, float]:
    """The rounded sum, and exactly what it lacks (Knuth)."""
    rounded = left + right
    added = rounded - left
    return rounded, (left - (rounded - added)) + (right - added)


@jit.inlined
def product(left: float, right: float) -> tuple[float, float]:
    """The rounded product, and exactly what it lacks (Dekker)."""
    rounded, first, second = left * right, SPLITTER * left, SPLITTER * right
    first, second = first - (first - left), second - (second - right)
    lacking = first * second - rounded + first * (right - second) + (left - first) * second
    return rounded, lacking + (left - first) * (right - second)


@jit.inlined
def _is_whole(number: float) -> bool:
    return abs(number - int(number + 0.5)) <= 4 * UNIT * number
