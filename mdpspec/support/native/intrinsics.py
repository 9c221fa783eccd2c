"""What kernels may call. `plain.py` tells Numba of each; here they run in the interpreter."""

from collections.abc import Callable
from typing import Any

# Functions that are yet to be registered with Numba, and whether each is inlined.
helpers: list[tuple[Callable[..., Any], bool]] = []


def call_step(step: Any, point: int, integers: Any, reals: Any) -> int:
    """Call a generated step function on `raw` memory. A compiled kernel is given its address."""
    return step(point, integers, reals)  # type: ignore[no-any-return]


def raw(array: Any) -> Any:
    """The elements in one row. Compiled, a bare pointer: quick to pass, and never wrapping."""
    return array if array.ndim == 1 else array.cast("B").cast(array.format)
