"""Small moves in a machine's memory that every driver makes."""

from typing import Any

from mdpspec.codegen import memory as m
from mdpspec.core import distributions
from mdpspec.support.jit import call_step, inlined

POSITIVE = 2**63 - 1


@inlined
def enter(step: Any, ints: Any, reals: Any, label: int) -> int:
    """Begin a step or a start: nothing is paid yet, and each next value is the present one."""
    state, following = ints[m.STATE], ints[m.NEXT]
    for slot in range(ints[m.SLOTS]):
        ints[following + slot] = ints[state + slot]
    clear_figures(ints, reals)
    return call_step(step, label, ints, reals)


@inlined
def clear_figures(ints: Any, reals: Any) -> None:
    paid = ints[m.PAID]
    reals[paid - 2] = reals[paid - 1] = 0.0
    reals[paid] = 0.0  # Apart, since a loop would become a call of memset, and mostly this is all.
    for figure in range(1, ints[m.FIGURES]):
        reals[paid + figure] = 0.0


@inlined
def probe(step: Any, ints: Any, reals: Any, label: int) -> int:
    ints[m.PROBING] = 1
    status = call_step(step, label, ints, reals)
    ints[m.PROBING] = 0
    return status


@inlined
def set_drawn(ints: Any, reals: Any, record: int, value: float) -> None:
    if ints[record + m.KIND] >= distributions.NORMAL:
        reals[ints[record + m.TARGET]] = value
    else:
        ints[ints[record + m.TARGET]] = int(value)


@inlined
def unpack_state(ints: Any, keys: Any, number: int) -> None:
    """Make a state the present one, from flat keys."""
    first, state, shape, word, higher = number * ints[m.WORDS], ints[m.STATE], ints[m.SHAPE], 0, 0
    for slot in range(ints[m.SLOTS]):
        size, holder, stride = ints[shape], ints[shape + 1], ints[shape + 2]
        # The masks show the compiler that neither is negative, which spares it Python's rounding.
        quotient = (keys[first + holder] & POSITIVE) // (stride & POSITIVE)
        ints[state + slot] = quotient - (higher * size if holder == word else 0)
        shape, word, higher = shape + 3, holder, quotient


@inlined
def pack_key(ints: Any, positions: int, keys: Any, first: int) -> None:
    """Write at `keys[first]` the key of the positions that begin at an address."""
    key, word, shape = 0, 0, ints[m.SHAPE]
    for slot in range(ints[m.SLOTS]):
        if ints[shape + 3 * slot + 1] != word:
            keys[first + word], key, word = key, 0, word + 1
        key += ints[positions + slot] * ints[shape + 3 * slot + 2]
    keys[first + word] = key


@inlined
def mix(mixed: int, word: int) -> int:
    """Add a word to a hash. Masking gives Python the bits that a machine's wrapping leaves."""
    return ((mixed ^ (mixed >> 29) ^ word ^ (word >> 32)) * 0x2545F4914F6CDD1D) & (2**62 - 1)


@inlined
def spread(mixed: int) -> int:
    """The hash's best 31 bits."""
    return mixed >> 31
