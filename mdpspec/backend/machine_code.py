"""Compiles a step function with llvmlite, the LLVM that Numba runs on. It takes milliseconds."""

from functools import cache

from mdpspec.backend.llvm_text import translate
from mdpspec.native import linking

LONGEST_OPTIMISED = 150_000  # Characters. Past this, optimising takes longer than most builds.


@cache
def step_address(source: str) -> int:
    text = translate(source)
    level = 2 if len(text) < LONGEST_OPTIMISED else 0
    return linking.address_of("step", [linking.object_code(text, level)])
