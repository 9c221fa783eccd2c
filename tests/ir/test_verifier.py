"""The front end's programs keep the IR's invariants, and the verifier finds each broken one."""

import pytest
from hypothesis import given
from lang.random_specs import specs
from support import SPECS

import mdpspec
from mdpspec.ir import builder
from mdpspec.ir import nodes as ir
from mdpspec.ir.verifier import InvalidProgramError, verify


@pytest.mark.parametrize("path", sorted(SPECS.glob("*.mdp")), ids=lambda path: path.stem)
def test_shipped_specs(path):
    verify(mdpspec.load(path).program)


@given(specs())
def test_generated_specs(spec):
    verify(mdpspec.loads(spec.text).program)


LOCAL, ARRAY = ir.Var("x", ir.INTEGER, "local"), ir.Var("xs", ir.INTEGER, "shared", 2)
HALF, UNKNOWN = builder.constant(0.5), builder.read(ir.Var("flag", ir.BOOL, "shared"))
SETTING, READING = ir.Assign(LOCAL, builder.ONE), ir.Pay(0, builder.read(LOCAL))
BROKEN = {
    "read before it is set": (ir.If(((UNKNOWN, (SETTING,)),)), READING),
    "is no real": (ir.Assign(LOCAL, HALF),),
    "read only": (ir.Assign(ir.Var("s", ir.INTEGER, "state"), builder.ONE),),
    "undeclared": (ir.Pay(0, builder.read(ir.Var("s", ir.INTEGER, "state"))),),
    "may leave": (ir.Assign(ARRAY, builder.ONE, builder.constant(2)),),
    "wrong rank": (ir.Assign(ARRAY, builder.ONE),),
    "no figure": (ir.Pay(1, builder.ONE),),
    "wrong type": (ir.Pay(0, ir.Expr("add", ir.INTEGER, (builder.ONE, HALF))),),
    "wrong arity": (ir.Pay(0, ir.Expr("add", ir.INTEGER, (builder.ONE,))),),
    "takes no reals": (ir.Verify(ir.Expr("and", ir.BOOL, (builder.TRUE, HALF))),),
    "empty bounds": (ir.Pay(0, builder.read(ARRAY, builder.ONE, (1, 0))),),
}


def with_step(step):
    return mdpspec.loads("action go: pass").program._replace(step=step)


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_invariant_is_named(message):
    with pytest.raises(InvalidProgramError, match=message):
        verify(with_step(BROKEN[message]))


def test_a_branch_that_stops_need_not_set_a_variable():
    verify(
        with_step((ir.If(((UNKNOWN, (SETTING,)), (builder.TRUE, (ir.Stop("ended"),)))), READING))
    )
