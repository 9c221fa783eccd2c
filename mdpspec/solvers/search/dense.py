"""Solves linear equations with LAPACK: as one dense matrix, or as dense blocks along a band."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np

from mdpspec.support.arrays import Ints, Reals

THREADED_STATES = 100  # From here on OpenBLAS would use its threads.
SMALLEST_BLOCK = 32
MOST_BLOCK_ENTRIES = 1_000_000

Solver = Callable[[Reals], Reals]

_limiting = threading.Lock()


def solve_dense(matrix: Reals, right: Reals) -> Reals:
    with _one_thread(len(right)):
        return np.asarray(np.linalg.solve(matrix, right))


def whole(count: int, row: Ints, column: Ints, weight: Reals, diagonal: float) -> Solver:
    """For the matrix that has `diagonal` and, off it, each weight negated."""
    flat = np.bincount(row * count + column, -weight, count**2).astype(np.float64, copy=False)
    flat[:: count + 1] += diagonal
    return partial(solve_dense, flat.reshape(count, count))


def in_blocks(count: int, row: Ints, column: Ints, weight: Reals, diagonal: float) -> Solver | None:
    """The same by block elimination, if blocks as wide as the band are many and fit in memory."""
    size = max(int(np.abs(row - column).max(initial=0)), SMALLEST_BLOCK)
    if 4 * size > count or size * count > MOST_BLOCK_ENTRIES:
        return None
    blocks = -(-count // size)
    cells = row * 3 * size + column - (row // size - 1) * size
    flat = np.bincount(cells, -weight, 3 * blocks * size**2).astype(np.float64, copy=False)
    before, own, after = np.split(flat.reshape(blocks, size, 3 * size), 3, axis=2)
    own += diagonal * np.eye(size)
    with _one_thread(2 * size):
        for at in range(blocks):  # The first `before` is all 0.
            own[at] = np.linalg.inv(own[at] - before[at] @ after[at - 1])
            after[at] = own[at] @ after[at]
    return partial(_substitute, before, own, after)


def _substitute(before: Reals, inverse: Reals, after: Reals, right: Reals) -> Reals:
    solved = np.zeros(inverse.shape[:2])
    solved.ravel()[: len(right)] = right
    with _one_thread(inverse.shape[1]):
        for at in range(len(solved)):
            solved[at] = inverse[at] @ (solved[at] - before[at] @ solved[at - 1])
        for at in reversed(range(len(solved) - 1)):
            solved[at] -= after[at] @ solved[at + 1]
    return solved.ravel()[: len(right)]


@contextmanager
def _one_thread(size: int) -> Iterator[None]:
    """On a busy machine, BLAS's threads make a small solve 100 times slower."""
    if size < THREADED_STATES:
        yield
        return
    with _limiting, _blas().limit(limits=1):
        yield


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
