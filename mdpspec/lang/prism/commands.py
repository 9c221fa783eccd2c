"""Lowers one command: its guard, and a block that draws an update and applies it."""

from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import numpy as np

from mdpspec.core import distributions as laws
from mdpspec.ir import balls
from mdpspec.ir import builder as sc
from mdpspec.ir import nodes as ir
from mdpspec.ir.nodes import BOOL, INTEGER, REAL, SHOWN, Expr
from mdpspec.lang.prism import nodes as syntax
from mdpspec.lang.prism.expressions import Scope, StateVariable
from mdpspec.lang.prism.guards import implied_ranges
from mdpspec.support.diagnostics import Span, error, suggestion

SUM_TOLERANCE = 1e-9

Effect = dict[StateVariable, ir.Assign]


class Command(NamedTuple):
    module: str
    label: str
    guard: Expr
    block: ir.Block
    writes: dict[StateVariable, Span]
    span: Span


def lower_command(node: syntax.Command, module: str, scope: Scope) -> Command:
    guard = scope.typed(node.guard, BOOL)
    # What the guard says of the variables spares most checks of their ranges.
    guarded = Scope(scope.names, scope.renamed, implied_ranges(guard))
    chances = [
        guarded.typed(update.probability, REAL) if update.probability else sc.constant(1.0)
        for update in node.updates
    ]
    effects = [_effect(update, module, guarded) for update in node.updates]
    span = node.updates[0].span.to(node.updates[-1].span)
    drawing, pick = _draw(chances, span)
    block = *_sum_check(chances, span), *drawing, *_applied(effects, pick, span)
    writes = {
        variable: each.span or span for effect in effects for variable, each in effect.items()
    }
    label = scope.renamed.get(node.action.label, node.action.label)
    return Command(module, label, guard, block, writes, node.action.span.to(node.guard.span))


def _effect(update: syntax.Update, module: str, scope: Scope) -> Effect:
    effect: Effect = {}
    variables = scope.names.variables
    for target, value, span in update.assignments:
        name = scope.renamed.get(target.text, target.text)
        if name not in variables:
            raise error(f"`{name}` is not a variable", target.span, suggestion(name, variables))
        variable = variables[name]
        if variable.owner not in (None, module):
            message = f"`{module}` cannot set `{name}`, which belongs to `{variable.owner}`"
            raise error(message, target.span, "synchronise on an action, or make it `global`")
        if variable in effect:
            raise error(f"this update sets `{name}` twice", target.span)
        position = variable.position(scope.typed(value, variable.type), span)
        effect[variable] = ir.Assign(variable.next, position, None, span)
    return effect


def _sum_check(chances: Sequence[Expr], span: Span) -> ir.Block:
    total = reduce(sc.add, chances)
    gap = sc.absolute(sc.subtract(total, sc.constant(1.0)))
    holds = sc.compare("<=", gap, sc.constant(SUM_TOLERANCE))
    message, hint = f"the probabilities sum to {SHOWN}, not 1", "write exact fractions such as 1/3"
    checked = sc.check(holds, sc.TRUE, span, message, total, hint=hint)
    return (ir.Verify(checked, span),) if checked.can_fail else ()


def _draw(chances: Sequence[Expr], span: Span) -> tuple[ir.Block, Expr]:
    """Statements that pick an update, and its place."""
    if len(chances) == 1:
        return (), sc.ZERO
    target, count = ir.Var("update", INTEGER, "local"), sc.constant(len(chances))
    pick = sc.read(target, None, (0, len(chances) - 1))
    if not all(each.is_constant for each in chances):
        weights = ir.Var("weights", REAL, "shared", len(chances))
        prepare = tuple(
            ir.Assign(weights, each, sc.constant(at)) for at, each in enumerate(chances)
        )
        address = Expr("address", INTEGER, (), weights)
        return (ir.Draw(target, laws.CATEGORICAL, (count, address), span, prepare),), pick
    exact = list(map(balls.of, chances))
    if set(exact) == {balls.Ball(Fraction(1, len(chances)))}:
        return (ir.Draw(target, laws.UNIFORM, (count,), span),), pick
    address = Expr("address", INTEGER, (), np.array([each.payload for each in chances]))
    address.precise = balls.table_of(exact)
    return (ir.Draw(target, laws.CATEGORICAL, (count, address), span),), pick


def _applied(effects: list[Effect], pick: Expr, span: Span) -> ir.Block:
    """A variable that every update sets to a constant is set from a table, which needs no code."""
    if len(effects) == 1:
        return tuple(effects[0].values())
    tabulated = []
    for variable, first in list(effects[0].items()):
        if all(variable in each and each[variable].value.is_constant for each in effects):
            positions = np.array([each.pop(variable).value.payload for each in effects])
            varies = len(set(positions.tolist())) > 1
            value = sc.lookup(positions, pick, INTEGER) if varies else first.value
            tabulated.append(first._replace(value=value, span=span))
    blocks = [tuple(effect.values()) for effect in effects]
    rest = dispatch(pick, list(enumerate(blocks)), span) if any(blocks) else ()
    return *tabulated, *rest


def dispatch(
    number: Expr, cases: Sequence[tuple[int, ir.Block]], span: Span | None = None
) -> ir.Block:
    """Run the block of the first case whose bound the number does not pass. The bounds rise."""
    if len(cases) == 1:
        return cases[0][1]
    tests = [sc.compare("<=", number, sc.constant(bound)) for bound, _ in cases[:-1]]
    branches = zip([*tests, sc.TRUE], (block for _, block in cases), strict=True)
    return (ir.If(tuple(branches), span, is_ordered=True),)
