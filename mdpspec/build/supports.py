"""Lists the support of a draw, for enumeration and sampling alike.

Each entry is a value, its probability, and a bound on the relative error of that probability.
"""

import math
from typing import Any

from mdpspec.codegen import memory as m
from mdpspec.core import distributions
from mdpspec.support.floats import UNIT, two_sum
from mdpspec.support.jit import inlined, jitable

SUM_TOLERANCE = 1e-9
ONE_ROUNDING = 4e-16  # A total this close to 1 is left alone, so that 0.8 stays 0.8.
UNDERFLOW = 1e-300
VALUE, PROBABILITY, ERROR = range(m.ENTRY)
# After a law's parameters come their errors. For weights, B_ERROR is how far on their errors lie.
A_ERROR, B_ERROR, C_ERROR = range(3, m.PARAMETER_COUNT)


@inlined
def list_support(ints: Any, reals: Any, record: int) -> int:
    """Have the draw's entries at `entries_of`. Gives their number, or a fault."""
    first = listing = ints[record + m.LISTING]
    while not _holds(ints, reals, listing, record):
        listing = ints[listing + m.FOLLOWING]
        if listing == first:
            return _refill(ints, reals, record)
    ints[record + m.LISTING] = listing
    return ints[listing + m.COUNT]  # type: ignore[no-any-return]


@inlined
def entries_of(ints: Any, record: int) -> int:
    return ints[ints[record + m.LISTING] + m.ENTRIES]  # type: ignore[no-any-return]


@inlined
def _holds(ints: Any, reals: Any, listing: int, record: int) -> bool:
    holds = ints[listing + m.OWNER] == record
    for at in range(m.PARAMETER_COUNT):
        holds &= reals[listing + m.LISTED_FOR + at] == reals[record + m.PARAMETERS + at]
    return holds  # type: ignore[no-any-return]


@jitable
def _refill(ints: Any, reals: Any, record: int) -> int:
    listing = ints[record + m.LISTING]
    if ints[listing + m.FOLLOWING] != listing:
        listing = ints[record + m.LISTING] = ints[m.OLDEST]
        ints[m.OLDEST] = ints[listing + m.FOLLOWING]
    reals[listing + m.CUT_WEIGHT] = reals[listing + m.UNSURE_WEIGHT] = 0.0
    count, out = _list_anew(ints, reals, record, listing), ints[listing + m.ENTRIES]
    count = ints[listing + m.COUNT] = _capped(reals, out, count, reals[record + m.CAP])
    ints[listing + m.OWNER] = record if count > 0 and not ints[record + m.USES_SCRATCH] else 0
    for at in range(m.PARAMETER_COUNT):
        reals[listing + m.LISTED_FOR + at] = reals[record + m.PARAMETERS + at]
    for end in range(2 if count > 0 else 0):
        value = abs(reals[ints[listing + m.ENTRIES] + m.ENTRY * (count - 1) * end])
        reals[record + m.FARTHEST] = max(reals[record + m.FARTHEST], value)
    return count


@inlined
def _capped(reals: Any, out: int, count: int, cap: float) -> int:
    kept = count
    while kept > 1 and reals[out + m.ENTRY * (kept - 2)] >= cap:
        kept -= 1
    if kept < count:
        last = out + m.ENTRY * (kept - 1)
        reals[last + PROBABILITY], reals[last + ERROR] = _total(reals, last, count - kept + 1)
    return kept


@inlined
def _list_anew(ints: Any, reals: Any, record: int, listing: int) -> int:
    law, at, out = ints[record + m.KIND], record + m.PARAMETERS, ints[listing + m.ENTRIES]
    a, b, c = reals[at], reals[at + 1], reals[at + 2]
    if law < distributions.BERNOULLI:
        return _weighted(reals, law, at, listing, out)
    if not distributions.is_valid(law, a, b, c):
        return m.BAD_PARAMETERS
    if law == distributions.BERNOULLI:
        _put_weight(reals, listing, out, 0, min(c, 1.0), reals[at + C_ERROR])
        _put_weight(reals, listing, out, 1, min(a, 1.0), reals[at + A_ERROR])
        return 2
    if law < distributions.NORMAL:
        return _counts(ints, reals, record, listing)
    style = ints[record + m.STYLE]
    if style == m.BY_MEAN or distributions.is_certain(law, a, b):
        mean = distributions.mean(law, a, b)
        if style == m.BY_PIECE_ERROR:
            mean = max(abs(mean), 1.0) * (4 * UNIT + reals[at + 3] + reals[at + 4])
        _put(reals, out, 0, mean, 1.0, 0.0)
        return 1 if abs(reals[out]) <= distributions.LARGEST_DRAW else m.HUGE_DRAW
    if style != m.BY_BINS:
        return _between_cuts(reals, law, style, at, out)
    return _in_bins(ints, reals, record, listing)


@inlined
def _put(reals: Any, out: int, index: int, value: float, probability: float, error: float) -> None:
    entry = out + m.ENTRY * index
    reals[entry], reals[entry + PROBABILITY], reals[entry + ERROR] = value, probability, error


@jitable
def _put_weight(
    reals: Any, listing: int, out: int, index: int, weight: float, error: float
) -> None:
    """A weight that its own error hides counts as 0, and the bounds allow for it."""
    if weight > error:
        _put(reals, out, index, float(index), weight, error / (weight - error))
    else:
        _put(reals, out, index, float(index), 0.0, 0.0)
        reals[listing + m.UNSURE_WEIGHT] += max(weight + error, 0.0)


@jitable
def _total(reals: Any, out: int, count: int) -> tuple[float, float]:
    """The sum of the probabilities, and its relative error."""
    total = rest = error = 0.0
    for entry in range(out, out + m.ENTRY * count, m.ENTRY):
        total, lost = two_sum(total, reals[entry + PROBABILITY])
        rest, error = rest + lost, error + reals[entry + PROBABILITY] * reals[entry + ERROR]
    return total + rest, error / max(total, UNDERFLOW) + UNIT


@jitable
def _normalize(reals: Any, out: int, count: int, total: float, error: float) -> None:
    divisor = total if abs(total - 1) > ONE_ROUNDING else 1.0
    error += UNIT if divisor != 1 else abs(total - 1)
    for entry in range(out, out + m.ENTRY * count, m.ENTRY):
        reals[entry + PROBABILITY] /= divisor
        reals[entry + ERROR] += error


@inlined
def _weighted(reals: Any, law: int, at: int, listing: int, out: int) -> int:
    count, weights, rest = int(reals[at]), int(reals[at + 1]), reals[at + 2]
    errors = weights + int(reals[at + B_ERROR])
    for index in range(count):
        if reals[weights + index] < -distributions.ROUNDING:
            reals[m.SHOWN] = reals[weights + index]
            return m.BAD_WEIGHT
        _put_weight(reals, listing, out, index, reals[weights + index], reals[errors + index])
    if law == distributions.WITH_REMAINDER:
        _put_weight(reals, listing, out, count, rest, reals[at + C_ERROR])
        if rest >= 0:
            return count + 1
    total, error = _total(reals, out, count)
    if not (
        0 < total < math.inf
        if law == distributions.PROPORTIONAL
        else abs(total - 1) <= SUM_TOLERANCE
    ):
        reals[m.SHOWN] = total
        return m.BAD_TOTAL
    _normalize(reals, out, count, total, error)
    reals[listing + m.UNSURE_WEIGHT] /= total
    return count


@inlined
def _counts(ints: Any, reals: Any, record: int, listing: int) -> int:
    """Weights relative to the mode's, by the ratios of neighbours; so nothing overflows."""
    law, at, out = ints[record + m.KIND], record + m.PARAMETERS, ints[listing + m.ENTRIES]
    a, b, c, most = reals[at], reals[at + 1], reals[at + 2], ints[m.MOST_VALUES]
    low, mode, high = distributions.extent(law, a, b, c)
    each = distributions.ratio_error(
        law, a, b, c, reals[at + A_ERROR], reals[at + B_ERROR], reals[at + C_ERROR]
    )
    value, weight = mode, 1.0
    while value > low:
        if mode - value >= most:
            return m.TOO_MANY_VALUES
        lower = weight / distributions.step_ratio(law, a, b, c, value - 1)
        if lower <= UNDERFLOW:
            break
        value, weight = value - 1, lower
    count, total, rest = 0, 0.0, 0.0
    while weight > UNDERFLOW:
        if count == most:
            return m.TOO_MANY_VALUES
        _put(reals, out, count, value, weight, abs(value - mode) * each)
        count, total = count + 1, total + weight
        ratio = distributions.step_ratio(law, a, b, c, value) if value < high else 0.0
        value, weight = value + 1, weight * ratio
        slowest = max(ratio, c)  # The ratios of a negative binomial may rise towards c.
        if high == math.inf and weight < (1 - slowest) * total * reals[m.CUTOFF]:
            rest = weight / (1 - slowest)
            break
    if high == math.inf and count < most:
        count = _lump(reals, out, count, reals[m.FAR_VALUE], rest)
        reals[listing + m.CUT_WEIGHT] = max(rest / total, UNDERFLOW)
        reals[record + m.UPPER_CUT] = min(reals[record + m.UPPER_CUT], value - 1)
    total, error = _total(reals, out, count)
    _normalize(reals, out, count, total, error)
    return count


@jitable
def _lump(reals: Any, out: int, count: int, value: float, weight: float) -> int:
    """Give the weight of a cut tail to the last value, or to one beyond it."""
    last = out + m.ENTRY * (count - 1)
    if value > reals[last]:
        _put(reals, out, count, value, weight, 1.0)
        return count + 1
    reals[last + PROBABILITY] += weight
    return count


@jitable
def _put_mass(
    reals: Any, law: int, at: int, entry: int, value: float, low: float, high: float
) -> None:
    mass, error = distributions.mass(
        law, reals[at], reals[at + 1], reals[at + 3], reals[at + 4], low, high
    )
    _put(reals, entry, 0, value, mass, error)


@jitable
def _sorted_cuts(reals: Any, at: int, out: int) -> int:
    """Insertion sort into the entries' values. It is linear for cuts that are in order."""
    first, count = int(reals[at + m.PARAMETER_COUNT]), 0
    for address in range(first, first + int(reals[at + m.PARAMETER_COUNT + 1])):
        if abs(reals[address]) < math.inf:
            entry, count = out + m.ENTRY * count, count + 1
            while entry > out and reals[entry - m.ENTRY] > reals[address]:
                reals[entry], entry = reals[entry - m.ENTRY], entry - m.ENTRY
            reals[entry] = reals[address]
    reals[out + m.ENTRY * count] = math.inf
    return count + 1


@jitable
def _between_cuts(reals: Any, law: int, style: int, at: int, out: int) -> int:
    """One value from inside each interval stands for all of it."""
    a, b, da, db = reals[at], reals[at + 1], reals[at + 3], reals[at + 4]
    low, found = -math.inf, 0
    for index in range(_sorted_cuts(reals, at, out)):
        high = reals[out + m.ENTRY * index]
        if high == low or (style == m.BY_PIECE_ERROR and high < reals[at + 2]):
            low = high
            continue
        inside, error = -math.inf if low == -math.inf else low / 2 + high / 2, 0.0
        if style != m.BY_CUTS:
            inside, error = distributions.conditional_mean(law, a, b, da, db, low, high)
        if style == m.BY_PIECE_ERROR:
            _put(reals, out, 0, error, 1.0, 0.0)
            return 1
        _put_mass(reals, law, at, out + m.ENTRY * found, inside, low, high)
        low, found = high, found + 1
    return found


@inlined
def _in_bins(ints: Any, reals: Any, record: int, listing: int) -> int:
    """The first bin and the last also hold the tails beyond them."""
    law, at, out = ints[record + m.KIND], record + m.PARAMETERS, ints[listing + m.ENTRIES]
    a, b, most, cutoff = reals[at], reals[at + 1], ints[m.MOST_VALUES], reals[m.CUTOFF]
    width, offset = reals[at + m.PARAMETER_COUNT], reals[at + m.PARAMETER_COUNT + 1]
    centre = distributions.mean(law, a, b)
    if not abs(centre) <= distributions.LARGEST_DRAW / 4:
        return m.HUGE_DRAW
    edge = offset + (centre - offset) // width * width
    if distributions.tail(law, a, b, edge + most * width, True) >= cutoff:
        return m.TOO_MANY_VALUES
    while distributions.tail(law, a, b, edge, False) >= cutoff:
        edge -= width
        if centre - edge > most * width:
            return m.TOO_MANY_VALUES
    below = distributions.tail(law, a, b, edge, False)
    if below > 0 or law == distributions.NORMAL:
        reals[record + m.LOWER_CUT] = max(reals[record + m.LOWER_CUT], edge + width / 2)
    for count in range(most):
        above = distributions.tail(law, a, b, edge + width, True)
        low, high = edge if count else -math.inf, math.inf if above < cutoff else edge + width
        _put_mass(reals, law, at, out + m.ENTRY * count, edge + width / 2, low, high)
        if above < cutoff:
            if above > 0 or (law != distributions.BETA and law != distributions.UNIFORM_REAL):
                reals[listing + m.CUT_WEIGHT] = max(below + above, UNDERFLOW)
                reals[record + m.UPPER_CUT] = min(reals[record + m.UPPER_CUT], edge + width / 2)
            return count + 1
        edge += width
    return m.TOO_MANY_VALUES
