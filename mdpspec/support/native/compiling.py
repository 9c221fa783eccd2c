"""Takes a kernel's object code from Numba. Only a run that misses the cache imports this."""

from collections.abc import Callable
from typing import Any

from numba.core.registry import cpu_target

from mdpspec.support.native import linking, plain
from mdpspec.support.native.cache import Compiled
from mdpspec.support.native.entry import entry_module

cpu_target.target_context  # noqa: B018  Making it defines Numba's own symbols.


def compile_kernel(kernel: Callable[..., Any], arguments: tuple[Any, ...], entry: str) -> Compiled:
    result = plain.compile_kernel(kernel, arguments)
    assert not result.library.has_dynamic_globals, "the code holds an address of this process"
    _, _, (code, _) = result.library.serialize_using_object_code()
    opening = entry_module(result, entry)
    declared = [*result.library.get_function(result.fndesc.mangled_name).module.functions]
    needs = {each.name for each in declared if each.is_declaration}
    needs |= {each.name for each in opening.functions if each.is_declaration}
    needs = {name for name in needs - {result.fndesc.mangled_name} if not name.startswith("llvm.")}
    return Compiled([code, linking.object_code(str(opening), 1)], sorted(needs))
