"""Error-free transformations: the rounded result of an operation, and exactly what it lacks."""

from mdpspec.support.jit import inlined

UNIT = 2.0**-53  # The unit roundoff: the relative error of one operation on doubles.
SPLITTER = 2.0**27 + 1
SHIFT = 1.5 * 2**52  # Adding this and taking it away rounds a real of up to 2^51 to an integer.


@inlined
def two_sum(left: float, right: float) -> tuple[float, float]:
    """Knuth's algorithm."""
    rounded = left + right
    added = rounded - left
    return rounded, (left - (rounded - added)) + (right - added)


@inlined
def two_product(left: float, right: float) -> tuple[float, float]:
    """Dekker's algorithm."""
    rounded, first, second = left * right, SPLITTER * left, SPLITTER * right
    first, second = first - (first - left), second - (second - right)
    lacking = first * second - rounded + first * (right - second) + (left - first) * second
    return rounded, lacking + (left - first) * (right - second)
