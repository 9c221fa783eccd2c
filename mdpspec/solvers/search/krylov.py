"""BiCGSTAB (van der Vorst 1992) for x = b + M x, where only the product with M is known.

The caller makes the products (reverse communication), so kernels and Python share the method: after
`begin`, it applies M in place to `vectors[PRODUCT]` and calls `advance`, in turn.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpspec.solvers.scheduling import run
from mdpspec.support.arrays import Reals
from mdpspec.support.jit import jitable

SOLUTION, RESIDUAL, DIRECTION, MOVED, PRODUCT = range(5)
SCALE, FIRST_NORM, OVERLAP, LENGTH = range(4)


class Krylov(NamedTuple):
    vectors: Reals
    scalars: Reals

    @classmethod
    def of_length(cls, count: int) -> "Krylov":
        return cls(np.zeros((5, count)), np.zeros(4))


def bicgstab(
    multiply: Callable[[Reals], object], right: Reals, reduction: float, rounds: int
) -> Reals | None:
    """None unless the residual shrinks by `reduction`. `multiply` applies M in place."""
    count = len(right)
    krylov = Krylov.of_length(count)
    krylov.vectors[RESIDUAL] = right
    left = run(begin, count, krylov, count)
    for turn in range(2 * rounds):
        if not left > reduction:
            break
        multiply(krylov.vectors[PRODUCT])
        left = run(advance, 3 * count, krylov, count, turn)
    return krylov.vectors[SOLUTION] * krylov.scalars[SCALE] if left <= reduction else None


@jitable
def _shadow(index: int) -> float:
    """A fixed vector with no structure that a residual could share."""
    return 1.0 + ((index * 40503) & 1023)


@jitable
def begin(krylov: Krylov, count: int) -> float:
    """b is in `vectors[RESIDUAL]`. Like `advance`, it gives the share of the residual left."""
    vectors, scalars = krylov
    scale = norm = overlap = 0.0
    for at in range(count):
        scale = max(scale, abs(vectors[RESIDUAL, at]))
    for at in range(count):
        residual = vectors[RESIDUAL, at] / scale if scale else 0.0
        vectors[RESIDUAL, at] = vectors[DIRECTION, at] = vectors[PRODUCT, at] = residual
        vectors[SOLUTION, at] = 0.0
        norm, overlap = norm + residual * residual, overlap + _shadow(at) * residual
    scalars[SCALE], scalars[FIRST_NORM], scalars[OVERLAP] = scale, norm, overlap
    return 1.0 if scale else 0.0


@jitable
def advance(krylov: Krylov, count: int, turn: int) -> float:
    """Gives nan after a breakdown. The solution is then `SCALE` times `vectors[SOLUTION]`."""
    norm = _minimise(krylov, count) if turn & 1 else _project(krylov, count)
    return (norm / krylov.scalars[FIRST_NORM]) ** 0.5 if norm < 1e100 else np.nan


@jitable
def _project(krylov: Krylov, count: int) -> float:
    """The step of BiCG."""
    vectors, scalars = krylov
    slope = norm = 0.0
    for at in range(count):
        vectors[MOVED, at] = moved = vectors[DIRECTION, at] - vectors[PRODUCT, at]
        slope += _shadow(at) * moved
    if not slope:
        return np.nan
    scalars[LENGTH] = length = scalars[OVERLAP] / slope
    for at in range(count):
        vectors[SOLUTION, at] += length * vectors[DIRECTION, at]
        residual = vectors[RESIDUAL, at] - length * vectors[MOVED, at]
        vectors[RESIDUAL, at] = vectors[PRODUCT, at] = residual
        norm += residual * residual
    return norm


@jitable
def _minimise(krylov: Krylov, count: int) -> float:
    """The step of least residual, and the next direction."""
    vectors, scalars = krylov
    along = square = norm = overlap = 0.0
    for at in range(count):
        vectors[PRODUCT, at] = turned = vectors[RESIDUAL, at] - vectors[PRODUCT, at]
        along, square = along + turned * vectors[RESIDUAL, at], square + turned * turned
    if not (along and square and along / square * scalars[OVERLAP]):
        return np.nan
    weight = along / square
    for at in range(count):
        vectors[SOLUTION, at] += weight * vectors[RESIDUAL, at]
        vectors[RESIDUAL, at] = residual = vectors[RESIDUAL, at] - weight * vectors[PRODUCT, at]
        norm, overlap = norm + residual * residual, overlap + _shadow(at) * residual
    factor = overlap * scalars[LENGTH] / (weight * scalars[OVERLAP])
    scalars[OVERLAP] = overlap
    for at in range(count):
        direction = vectors[DIRECTION, at] - weight * vectors[MOVED, at]
        vectors[DIRECTION, at] = vectors[PRODUCT, at] = vectors[RESIDUAL, at] + factor * direction
    return norm
