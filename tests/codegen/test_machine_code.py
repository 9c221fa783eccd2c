"""Machine code must compute what Python computes, when both are printed from one function."""

import ctypes
import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdpspec.codegen import lir
from mdpspec.codegen.lir import apply, integer
from mdpspec.codegen.machine_code import step_address
from mdpspec.codegen.python_text import StepFunction
from mdpspec.ir.error_bounds import SPECIAL_ERROR
from mdpspec.ir.operators import OPERATORS

STEP = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
INTEGERS = st.integers(-9, 9) | st.integers(-(2**26), 2**26)
REALS = st.integers(-20, 20).map(lambda n: n / 2) | st.floats(-1e9, 1e9).filter(
    lambda x: abs(x) > 1e-6
)
LEFT_OUT = {"and", "or", "bit_and", "not", "power", "same", "then"}


def word(type, address):
    return lir.Variable(type, address=address)


def result(address, value):
    return lir.Set(word("real", address), lir.converted(value, "real"))


def both_ways(segments, ints, reals):
    """The reals after a run in Python, and after one in machine code."""
    step, namespace, interpreted = StepFunction(segments), {}, list(reals)
    exec(step.source, namespace)
    namespace["step"](3, list(ints), interpreted)
    ints, compiled = np.array(ints, np.int64), np.array(reals, np.float64)
    STEP(step_address(step))(3, ints.ctypes.data, compiled.ctypes.data)
    return interpreted, compiled.tolist()


@pytest.mark.parametrize("name", sorted(OPERATORS.keys() - LEFT_OUT))
@given(st.data())
def test_each_operator(name, data):
    ints, reals = ([data.draw(kind) for _ in range(3)] for kind in (INTEGERS, REALS))
    types = st.sampled_from(["integer", "real"])
    operands = [word(data.draw(types), 1 + at) for at in range(OPERATORS[name].code.count("{"))]
    try:
        interpreted, compiled = both_ways({3: [result(0, apply(name, *operands))]}, ints, reals)
    except (ArithmeticError, ValueError):  # Generated code checks for these first.
        return
    if name == "lgamma":  # Python has its own, not the C library's. The bound allows for either.
        interpreted = pytest.approx(interpreted, rel=SPECIAL_ERROR, abs=SPECIAL_ERROR)
    assert compiled == interpreted and math.isfinite(compiled[0])


@given(st.integers(-9, 9), st.integers(0, 15), st.booleans())
def test_powers_loops_logic_and_jumps(base, exponent, flag):
    given = [word("integer", address) for address in range(3)]
    total, counter = lir.Variable("integer", 1), lir.Variable("integer", 2)
    is_even = apply("not", apply("remainder", counter, integer(2)))
    is_early = apply("and", apply("less", counter, integer(3)), given[2])
    change = lir.If(
        apply("or", is_even, given[2]),
        [lir.Set(total, apply("subtract", total, lir.select(is_early, integer(1), integer(2))))],
        [lir.Set(total, apply("add", total, counter))],
    )
    third = lir.Set(total, apply("quotient", total, integer(3)))
    first = [
        lir.Set(total, integer(0)),
        lir.For(counter, given[1], [change]),
        lir.While(apply("less", integer(1), total), [third]),
        result(1, total),
        lir.Jump(SimpleNamespace(number=5)),
    ]
    segments = {3: first, 4: [lir.Return(0)], 5: [result(0, apply("power", *given[:2]))]}
    interpreted, compiled = both_ways(segments, [base, exponent, flag], [0.0, 0.0])
    assert compiled == interpreted and compiled[0] == base**exponent
