"""One source, two speeds: a kernel is a plain function that Numba can also compile.

Kernels take numbers, contiguous arrays, NumPy generators and named tuples of those. They allocate
nothing and touch arrays only by `len` and by one element at a time, so that the interpreter can run
them on memory views, which are quicker than arrays and yield Python numbers. Integers do not wrap
and a division by zero raises there, so a kernel must rely on neither.
"""

import os
import sys
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from mdpspec.storage import cache_folder
from mdpspec.threads import interruptibly

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

# About as many inner-loop rounds as the interpreter does while Numba compiles a kernel; and the
# shares of that time that it takes to import Numba, and to load a kernel from the cache.
INTERPRETED_WORK = 1_000_000
IMPORTING, LOADING = 1 / 5, 1 / 50

_helpers: list[tuple[Callable[..., Any], bool]] = []
_work_interpreted: dict[Callable[..., Any], float] = {}


def jitable(function: Function) -> Function:
    """Let compiled kernels call this function. It stays a plain function."""
    _helpers.append((function, False))
    return function


def inlined(function: Function) -> Function:
    """As `jitable`, for a function on a hot path: no call remains in the machine code."""
    _helpers.append((function, True))
    return function


def sized(kernel: Callable[Parameters, Result], work: float) -> Callable[Parameters, Result]:
    """The kernel at the speed that suits `work` rounds of its inner loop.

    Work adds up over calls, so that many small jobs also come to run compiled.
    """
    total = _work_interpreted[kernel] = _work_interpreted.get(kernel, 0) + work
    return compiled(kernel) if pays(kernel, total / INTERPRETED_WORK) else interpreted(kernel)


def pays(kernel: Callable[..., Any], work: float) -> bool:
    """Whether to compile for some work, given as a share of what would repay a first compile."""
    if not LOADING < work <= 1:
        return work > 1
    return (work > IMPORTING or "mdpspec.native" in sys.modules) and _was_cached(kernel)


def cache_mark(kernel: Callable[..., Any]) -> Path:
    """An empty file that tells, without Numba, that the kernel has been cached. It is a hint."""
    return cache_folder() / "code" / f"{kernel.__module__}.{kernel.__name__}"


@cache
def _was_cached(kernel: Callable[..., Any]) -> bool:
    return os.path.exists(cache_mark(kernel))


def interpreted(kernel: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    @wraps(kernel)
    def run(*arguments: Parameters.args, **named: Parameters.kwargs) -> Result:
        return kernel(*map(viewed, arguments), **named)

    return run


def compiled(kernel: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """The kernel as machine code, cached on disk. It releases the interpreter's lock."""
    dispatcher: Callable[Parameters, Result] = _dispatcher(kernel)
    return dispatcher


def viewed(value: Any) -> Any:
    """The value with a memory view in place of each array."""
    if isinstance(value, np.ndarray):
        return value.data
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(viewed, value))
    return value


def call_step(step: Any, point: int, integers: Any, reals: Any) -> int:
    """Call a generated step function on `raw` memory. A compiled kernel is given its address."""
    return step(point, integers, reals)  # type: ignore[no-any-return]


def raw(array: Any) -> Any:
    """The elements in one row. Compiled, a bare pointer: quick to pass, and never wrapping."""
    return array if array.ndim == 1 else array.cast("B").cast(array.format)


@cache
def _dispatcher(kernel: Callable[..., Any]) -> Any:
    return interruptibly(_prepare, kernel)  # An import cut short would leave Numba broken.


def _prepare(kernel: Callable[..., Any]) -> Any:
    from mdpspec import native

    with native.lock:
        while _helpers:
            native.register(*_helpers.pop())
        return native.compile_kernel(kernel)
