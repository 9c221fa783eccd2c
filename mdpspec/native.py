"""Compiles kernels with Numba. Small jobs never import this."""

import hashlib
import sys
import threading
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from numba import types
from numba.extending import intrinsic, overload, register_jitable

from mdpspec import jit, threads
from mdpspec.native_cache import Cache

# Kernels allocate nothing, so they need no reference counts, which are slow to compile and to run.
OPTIONS = {"_nrt": False, "error_model": "numpy"}
STEP = types.int64(types.int64, types.CPointer(types.int64), types.CPointer(types.float64))
WAIT = "compiling a kernel; later runs will find it in the cache"

lock = threading.RLock()


def register(helper: Callable[..., Any], inline: bool) -> None:
    unwrapped = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # Only kernels call it.
    register_jitable(forceinline=inline, **unwrapped, **OPTIONS)(helper)


def compile_kernel(kernel: Callable[..., Any]) -> Any:
    dispatcher = numba.njit(nogil=True, **OPTIONS)(kernel)
    dispatcher._cache = Cache(
        kernel.__qualname__.encode() + _digest(kernel.__module__), jit.cache_mark(kernel)
    )
    # LLVM calls back into Python, where an interrupt would be printed and lost.
    dispatcher.compile = partial(threads.interruptibly, dispatcher.compile, saying=WAIT)
    return dispatcher


@cache
def _digest(module: str) -> bytes:
    """Of this file, the module's, and all of the package's that it takes anything from."""
    digest, found, waiting = hashlib.sha256(module.encode()), {__name__}, [module]
    while waiting:
        name = waiting.pop()
        if name not in found and (name == module or name.startswith("mdpspec.")):
            found.add(name)
            waiting += [_home(value) for value in vars(sys.modules[name]).values()]
    for name in sorted(found):
        digest.update(Path(sys.modules[name].__file__ or "").read_bytes())
        # An imported number does not say where it is from, yet it is frozen into the code.
        names = vars(sys.modules[name]).items()
        digest.update(repr([(k, v) for k, v in names if isinstance(v, int | float)]).encode())
    return digest.digest()


def _home(value: Any) -> str:
    return (
        value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "") or ""
    )


@intrinsic  # type: ignore[untyped-decorator]
def _call_address(_: Any, address: Any, point: Any, integers: Any, reals: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        pointer = context.get_function_pointer_type(types.ExternalFunctionPointer(STEP, int))
        return builder.call(builder.inttoptr(arguments[0], pointer), arguments[1:])

    return types.int64(types.int64, *STEP.args), generate


@intrinsic  # type: ignore[untyped-decorator]
def _pointer(_: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), generate


_INLINE = {"jit_options": {"forceinline": True, **OPTIONS}, "strict": False}
overload(jit.call_step, **_INLINE)(lambda *_: lambda s, p, i, r: _call_address(s, p, i, r))
overload(jit.raw, **_INLINE)(lambda _: lambda array: _pointer(array))
