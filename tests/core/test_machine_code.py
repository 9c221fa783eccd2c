"""Machine code must compute what Python computes from the same source."""

import ctypes
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdpspec.codegen.machine_code import step_address
from mdpspec.ir.operators import OPERATORS

STEP = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
INTEGERS = st.integers(-9, 9) | st.integers(-(2**26), 2**26)
REALS = st.integers(-20, 20).map(lambda n: n / 2) | st.floats(-1e9, 1e9).filter(
    lambda x: abs(x) > 1e-6
)
ON_BOOLS, ON_REALS_ALONE = {"and", "or", "not"}, {"floor", "ceil", "round", "real_power"}


def both_ways(body, ints, reals):
    """The memory after a run in Python, and after one in machine code."""
    source = f"import math\ndef step(label, ints, reals):\n    if label == 3:\n{body}\n    return 0"
    namespace, interpreted = {}, list(reals)
    exec(source, namespace)
    namespace["step"](3, list(ints), interpreted)
    ints, compiled = np.array(ints, np.int64), np.array(reals, np.float64)
    STEP(step_address(source))(3, ints.ctypes.data, compiled.ctypes.data)
    return interpreted, compiled.tolist()


@pytest.mark.parametrize("name", sorted(OPERATORS.keys() - ON_BOOLS - {"power"}))
@given(st.data())
def test_each_operator(name, data):
    ints, reals = ([data.draw(kind) for _ in range(3)] for kind in (INTEGERS, REALS))
    views = st.just("reals") if name in ON_REALS_ALONE else st.sampled_from(["ints", "reals"])
    code = OPERATORS[name].code.format(f"{data.draw(views)}[1]", f"{data.draw(views)}[2]")
    try:
        interpreted, compiled = both_ways(f"        reals[0] = {code}", ints, reals)
    except (ArithmeticError, ValueError):  # Generated code checks for these first.
        return
    assert compiled == interpreted and math.isfinite(compiled[0])


@given(st.integers(-9, 9), st.integers(0, 15), st.booleans())
def test_powers_loops_and_logic(base, exponent, flag):
    body = """
        reals[0] = ints[0] ** ints[1]
        t1 = 0
        for v1 in range(ints[1]):
            if not ((v1 % 2 == 0) | ints[2]):
                t1 += v1
            else:
                t1 -= (1 if (v1 < 3) & ints[2] else 2)
        while t1 > 1:
            t1 = t1 // 3
        reals[1] = t1"""
    interpreted, compiled = both_ways(body, [base, exponent, flag], [0.0, 0.0])
    assert compiled == interpreted
