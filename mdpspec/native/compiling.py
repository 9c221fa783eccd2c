"""Compiles kernels with Numba. Only a run that misses the cache imports this."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, overload, register_jitable

from mdpspec import jit
from mdpspec.native import linking
from mdpspec.native.cache import Compiled
from mdpspec.native.entry import entry_module

# Kernels allocate nothing, so they need no reference counts, which are slow to compile and to run.
OPTIONS = {"_nrt": False, "error_model": "numpy"}
UNWRAPPED = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **OPTIONS}
STEP = types.int64(types.int64, types.CPointer(types.int64), types.CPointer(types.float64))

cpu_target.target_context  # noqa: B018  Making it defines Numba's own symbols.


def compile_kernel(kernel: Callable[..., Any], arguments: tuple[Any, ...], entry: str) -> Compiled:
    while jit.helpers:
        helper, is_inlined = jit.helpers.pop()
        register_jitable(forceinline=is_inlined, **UNWRAPPED)(helper)
    dispatcher, signature = numba.njit(**UNWRAPPED)(kernel), tuple(map(_type_of, arguments))
    dispatcher.compile(signature)
    result = dispatcher.overloads[signature]
    assert not result.library.has_dynamic_globals, "the code holds an address of this process"
    _, _, (code, _) = result.library.serialize_using_object_code()
    opening = entry_module(result, entry)
    declared = [*result.library.get_function(result.fndesc.mangled_name).module.functions]
    needs = {each.name for each in declared if each.is_declaration}
    needs |= {each.name for each in opening.functions if each.is_declaration}
    needs = {name for name in needs - {result.fndesc.mangled_name} if not name.startswith("llvm.")}
    return Compiled([code, linking.object_code(str(opening), 1)], sorted(needs))


def _type_of(value: Any) -> Any:
    """As Numba's, but a read-only array runs on the same code as any other."""
    if isinstance(value, tuple):
        return types.BaseTuple.from_types(list(map(_type_of, value)), type(value))
    found = types.int64 if type(value) is int else numba.typeof(value)  # However large it is.
    if isinstance(value, np.ndarray):
        return types.Array(found.dtype, found.ndim, "C" if value.flags.c_contiguous else "A")
    return found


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
