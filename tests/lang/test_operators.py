"""Each operator on awkward numbers, against Python: as a constant, interpreted and compiled."""

import itertools
import math

import pytest
from lang import naive

import mdpspec
from mdpspec.build.runner import Runner
from mdpspec.codegen import memory

INTEGERS = [0, 1, -1, 2, -3, 7, 94906266, 2**32, -(2**53), 2**53]
REALS = [0.0, 0.5, -0.5, 2.5, -1.5, 3.0, 0.1, 1e-308, 710.0, -1e308]
BINARY = {op: f"{{}} {op} {{}}" for op in ("+", "-", "*", "/", "//", "%")}
BINARY |= {"real power": "{} ** {}", "min": "min({}, {})", "max": "max({}, {})"}
UNARY = {op: op + "({})" for op in ("abs", "floor", "ceil", "round", "sqrt", "exp", "log")}


def in_python(op, operands):
    constants = tuple(naive.Node("constant", (each,), "") for each in operands)
    try:
        return float(naive.value(naive.Node(op, constants, ""), {}))
    except naive.Fault:
        return None


def assert_equal(op, found, operands):
    wanted = in_python(op, operands)
    is_rounded = op in ("real power", "exp", "log") and None not in (found, wanted)
    assert math.isclose(found, wanted, rel_tol=1e-14) if is_rounded else found == wanted, operands


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("op", BINARY | UNARY)
def test_on_the_state(op, is_compiled):
    form = (BINARY | UNARY)[op]
    for lists in itertools.product((INTEGERS, REALS), repeat=form.count("{}")):
        picks = [f"{numbers}[at[{place}]]" for place, numbers in enumerate(lists)]
        text = f"state at[range({len(lists)})]: 0..9\naction go: reward {form.format(*picks)}"
        runner = Runner(mdpspec.loads(text).code)
        runner.is_compiled = is_compiled
        for places in itertools.product(range(10), repeat=len(lists)):
            runner.renew()
            status, moved, _ = runner.outcomes(memory.STEP, list(places), 0)
            operands = [numbers[place] for numbers, place in zip(lists, places, strict=True)]
            assert_equal(op, None if status < 0 else moved.figures[0, 0], operands)


@pytest.mark.parametrize("op", BINARY | UNARY)
def test_on_constants(op):
    form = (BINARY | UNARY)[op]
    cases = list(itertools.product(INTEGERS + REALS, repeat=form.count("{}")))
    for operands in cases[:: 1 + len(cases) // 60]:
        try:
            text = form.format(*(f"(+{each})" for each in operands))
            found = mdpspec.loads(f"param result = {text}\naction go: pass").params["result"]
        except mdpspec.SpecError:
            found = None
        assert_equal(op, found, operands)
