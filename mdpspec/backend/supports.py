"""Lists the values of a draw with their probabilities, for enumeration and sampling alike."""

import math
from typing import Any

from mdpspec import distributions as laws
from mdpspec.backend import memory as m
from mdpspec.jit import inlined, jitable

TAIL = 1e-15  # An infinite support is cut where the rest weighs less.
SUM_TOLERANCE = 1e-9
ONE_ROUNDING = 4e-16  # A total this close to 1 is left alone, so that 0.8 stays 0.8.
UNDERFLOW = 1e-300


@inlined
def list_support(ints: Any, reals: Any, record: int) -> int:
    """Have the draw's (value, probability) pairs at `pairs_of`. Gives their number, or a fault."""
    first = listing = ints[record + m.LISTING]
    while not _holds(ints, reals, listing, record):
        listing = ints[listing + m.FOLLOWING]
        if listing == first:
            return _refill(ints, reals, record)
    ints[record + m.LISTING] = listing
    return ints[listing + m.COUNT]  # type: ignore[no-any-return]


@inlined
def pairs_of(ints: Any, record: int) -> int:
    return ints[ints[record + m.LISTING] + m.PAIRS]  # type: ignore[no-any-return]


@inlined
def _holds(ints: Any, reals: Any, listing: int, record: int) -> bool:
    holds = ints[listing + m.OWNER] == record
    for at in range(3):
        holds &= reals[listing + m.LISTED_FOR + at] == reals[record + m.PARAMETERS + at]
    return holds  # type: ignore[no-any-return]


@inlined
def _refill(ints: Any, reals: Any, record: int) -> int:
    listing = ints[record + m.LISTING]
    if ints[listing + m.FOLLOWING] != listing:
        listing = ints[record + m.LISTING] = ints[m.OLDEST]
        ints[m.OLDEST] = ints[listing + m.FOLLOWING]
    count = ints[listing + m.COUNT] = _list_anew(ints, reals, record)
    ints[listing + m.OWNER] = record if count > 0 and not ints[record + m.USES_SCRATCH] else 0
    for at in range(3):
        reals[listing + m.LISTED_FOR + at] = reals[record + m.PARAMETERS + at]
    return count


@jitable
def _list_anew(ints: Any, reals: Any, record: int) -> int:
    law, at = ints[record + m.KIND], record + m.PARAMETERS
    a, b, c, out = reals[at], reals[at + 1], reals[at + 2], pairs_of(ints, record)
    if law < laws.BERNOULLI:
        return _weighted(reals, law, int(a), int(b), c, out)
    if not laws.is_valid(law, a, b, c):
        return m.BAD_PARAMETERS
    if law == laws.BERNOULLI:
        p = _as_meant(min(max(a, 0.0), 1.0))
        _put(reals, out, 0, 0.0, 0.0 if 1 - p < ONE_ROUNDING else _rest(p, c))
        _put(reals, out, 1, 1.0, p)
        return 2
    if law < laws.NORMAL:
        return _counts(
            reals, law, a, b, _rest(b, c) if law == laws.BINOMIAL else c, out, ints[m.MOST_VALUES]
        )
    style = ints[record + m.STYLE]
    if style == m.BY_MEAN or laws.is_certain(law, a, b):
        _put(reals, out, 0, laws.mean(law, a, b), 1.0)
        return 1 if abs(reals[out]) <= laws.LARGEST_DRAW else m.HUGE_DRAW
    if style == m.BY_CUTS:
        return _between_cuts(reals, law, a, b, int(reals[at + 3]), int(reals[at + 4]), out)
    return _in_bins(reals, law, a, b, reals[at + 3], reals[at + 4], out, ints[m.MOST_VALUES])


@jitable
def _as_meant(chance: float) -> float:
    """Undo the rounding in a remainder: 1 - 0.999999 is 1e-6, though doubles are off in digit 11.

    A remainder shows by having no bits below those of a number near 1. It is restored if it lies
    within a rounding of such a number from a decimal of twelve places.
    """
    if not 0 < chance < 0.5 or chance * 2.0**54 != math.floor(chance * 2.0**54):
        return chance
    decimal = math.floor(chance * 1e12 + 0.5) / 1e12
    return decimal if decimal > 0 and abs(chance - decimal) <= ONE_ROUNDING else chance


@jitable
def _rest(chance: float, known: float) -> float:
    """1 less the chance. The front end gives it as `known` where it can do better, else 0."""
    return known if known > 0 else _as_meant(1 - chance)


@inlined
def _put(reals: Any, out: int, index: int, value: float, probability: float) -> None:
    reals[out + 2 * index] = value
    reals[out + 2 * index + 1] = probability


@inlined
def _scale(reals: Any, out: int, count: int, total: float) -> None:
    if abs(total - 1) > ONE_ROUNDING:
        for index in range(count):
            reals[out + 2 * index + 1] /= total


@inlined
def _weighted(reals: Any, law: int, count: int, weights: int, rest: float, out: int) -> int:
    total = 0.0
    for index in range(count):
        weight = reals[weights + index]
        if weight < -laws.ROUNDING:
            reals[m.SHOWN] = weight
            return m.BAD_WEIGHT
        _put(reals, out, index, float(index), _as_meant(weight) if weight > 0 else 0.0)
        total += reals[out + 2 * index + 1]
    rest = _rest(total, rest) if law == laws.WITH_REMAINDER else 0.0
    if rest >= laws.ROUNDING:
        _put(reals, out, count, float(count), rest)
        return count + 1
    if not (0 < total < math.inf if law == laws.PROPORTIONAL else abs(total - 1) <= SUM_TOLERANCE):
        reals[m.SHOWN] = total
        return m.BAD_TOTAL
    _scale(reals, out, count, total)
    return count


@jitable
def _counts(reals: Any, law: int, a: float, b: float, c: float, out: int, most: int) -> int:
    """Weights relative to the mode's, by the ratios of neighbours; so nothing overflows."""
    low, mode, high = laws.extent(law, a, b, c)
    value, weight = mode, 1.0
    while value > low and weight > UNDERFLOW:
        if mode - value >= most:
            return m.TOO_MANY_VALUES
        lower = weight / laws.step_ratio(law, a, b, c, value - 1)
        if lower <= UNDERFLOW:
            break
        value, weight = value - 1, lower
    count, total, rest = 0, 0.0, 0.0
    while weight > UNDERFLOW:
        if count == most:
            return m.TOO_MANY_VALUES
        _put(reals, out, count, value, weight)
        count, total = count + 1, total + weight
        ratio = laws.step_ratio(law, a, b, c, value) if value < high else 0.0
        value, weight = value + 1, weight * ratio
        if high == math.inf and weight < (1 - ratio) * total * TAIL / 100:
            rest = weight / (1 - ratio)
            break
    total += rest
    while high == math.inf and rest + reals[out + 2 * count - 1] < TAIL * total:
        count, rest = count - 1, rest + reals[out + 2 * count - 1]
    reals[out + 2 * count - 1] += rest
    _scale(reals, out, count, total)
    return count


@jitable
def _mass(law: int, a: float, b: float, low: float, high: float) -> float:
    """P(low < X <= high), from whichever tail loses no digits."""
    upper = low > -math.inf and laws.tail(law, a, b, low, False) > 0.5
    near = laws.tail(law, a, b, low, upper) if low > -math.inf else 0.0
    far = laws.tail(law, a, b, high, upper) if high < math.inf else 0.0 if upper else 1.0
    return max(near - far if upper else far - near, 0.0)


@jitable
def _between_cuts(reals: Any, law: int, a: float, b: float, cuts: int, count: int, out: int) -> int:
    """One value from inside each interval stands for all of it."""
    low, found = -math.inf, 0
    while low < math.inf:
        high = math.inf
        for index in range(count):
            if low < reals[cuts + index] < high:
                high = reals[cuts + index]
        inside = -math.inf if low == -math.inf else low / 2 + high / 2
        _put(reals, out, found, inside, _mass(law, a, b, low, high))
        low, found = high, found + 1
    return found


@jitable
def _in_bins(
    reals: Any, law: int, a: float, b: float, width: float, offset: float, out: int, most: int
) -> int:
    centre = laws.mean(law, a, b)
    if not abs(centre) <= laws.LARGEST_DRAW / 4:
        return m.HUGE_DRAW
    edge = offset + (centre - offset) // width * width
    if laws.tail(law, a, b, edge + most * width, True) >= TAIL:
        return m.TOO_MANY_VALUES
    while laws.tail(law, a, b, edge, False) >= TAIL:
        edge -= width
        if centre - edge > most * width:
            return m.TOO_MANY_VALUES
    for count in range(most):
        is_last = laws.tail(law, a, b, edge + width, True) < TAIL
        low, high = edge if count else -math.inf, math.inf if is_last else edge + width
        _put(reals, out, count, edge + width / 2, _mass(law, a, b, low, high))
        if is_last:
            return count + 1
        edge += width
    return m.TOO_MANY_VALUES
