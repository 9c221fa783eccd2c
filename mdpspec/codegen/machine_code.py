"""Compiles a step function with llvmlite, the LLVM that Numba runs on. It takes milliseconds."""

from functools import lru_cache
from typing import Any

from mdpspec.codegen.llvm_text import translate
from mdpspec.support import native
from mdpspec.support.threads import interruptibly

LONGEST_OPTIMISED = 150_000  # Characters. Past this, optimising takes longer than most builds.


@lru_cache(maxsize=64)
def step_address(source: str) -> Any:
    """What a `jit.compiled` kernel takes as its step function. It keeps its code alive."""
    if not native.is_usable():
        plain = native.load("mdpspec.support.native.plain", "numba")
        return interruptibly(plain.compile_step, source, saying="compiling the spec")
    linking = native.load("mdpspec.support.native.linking")
    text = translate(source)
    level = 2 if len(text) < LONGEST_OPTIMISED else 0
    return linking.address_of("step", [linking.object_code(text, level)])
