"""The right side of `~`: lowers a distribution to a draw, and an expression for what was drawn."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from mdpspec.core import distributions as laws
from mdpspec.core.domains import FIRST_SYMBOL
from mdpspec.ir import builder as sc
from mdpspec.ir.nodes import BOOL, INTEGER, REAL, Assign, Block, Draw, Expr, For, If, Var
from mdpspec.lang.check import expressions, literals
from mdpspec.lang.check import type_checks as expect
from mdpspec.lang.check.containers import Constants, Items, MixedItems, Series, Table, Value
from mdpspec.lang.check.context import Context, DataError, Scope
from mdpspec.lang.syntax import nodes as syntax
from mdpspec.support.diagnostics import Diagnostic, Span, error, suggestion

Drawn = tuple[Block, Expr]


def is_distribution(node: syntax.Expression) -> bool:
    if isinstance(node, syntax.Operation) and node.operator == "if":
        return any(map(is_distribution, node.operands[1:]))
    return isinstance(node, syntax.Call) and node.function.text in laws.LAWS


def draw(node: syntax.Expression, scope: Scope) -> Drawn:
    if isinstance(node, syntax.Operation) and node.operator == "if" and is_distribution(node):
        return _conditional(node, scope)
    if not isinstance(node, syntax.Call) or node.function.text not in laws.LAWS:
        raise _not_a_distribution(node)
    law = laws.LAWS[node.function.text]
    if law.number in (laws.UNIFORM, laws.CATEGORICAL) and len(node.arguments) > 1:
        hint = "write `uniform(1..6)`, `uniform_real(0, 1)` or `categorical([0.3, 0.7])`"
        raise error(f"`{node.function.text}` takes all of its values as one", node.span, hint)
    expressions.require_arguments(node, len(law.parameters), len(law.parameters))
    if law.number not in (laws.UNIFORM, laws.CATEGORICAL):
        return _with_parameters(law, node, scope)
    argument = node.arguments[0]
    over = expressions.value(argument, scope)
    try:
        if law.number == laws.CATEGORICAL:
            return _categorical(scope.context, over, argument.span, node.span)
        if isinstance(over, Table):
            raise expect.mismatch(over, argument.span, "a list or a set", "use `categorical`")
        return uniform(expect.series(over, argument.span), node.span)
    except MixedItems:
        raise expect.mixed(argument.span) from None


def uniform(members: Series, span: Span) -> Drawn:
    message = "there is nothing to draw from: this is empty"
    if not members.most:
        raise DataError(Diagnostic(message, span))
    if sc.is_value(members.length, 1):
        return (), expect.scalar(members.at(sc.ZERO), span)
    target, index = _position(members.most)
    count = sc.check(sc.within(members.length, 1, math.inf), members.length, span, message)
    statement = Draw(target, laws.UNIFORM, (count,), span)
    return (statement,), expect.scalar(members.at(index), span)


def weighted(
    context: Context, weights: Series, law: int, span: Span, rest: Expr | None = None
) -> Drawn:
    """A position in the weights; with a remainder, also the one past the last."""
    target, index = _position(weights.most + (law == laws.WITH_REMAINDER))
    numbers = Series(weights.length, lambda at: expect.of_type(weights.at(at), REAL, span))
    prepare, address = stored(
        context, Items(numbers.elements()) if isinstance(weights, Items) else numbers, span
    )
    return (Draw(target, law, (weights.length, address), span, prepare, rest=rest),), index


def remainder(chances: Sequence[Expr]) -> Expr:
    return sc.subtract(sc.constant(1.0), reduce(sc.add, chances, sc.ZERO))


def stored(context: Context, numbers: Series, span: Span) -> Drawn:
    """Statements that put reals in memory, and their address. Constants are there already."""
    try:
        known = literals.settle(context, numbers, span)
    except DataError:  # Kept for the run, which may never get here.
        known = numbers
    if isinstance(known, Constants):
        address = Expr("address", INTEGER, (), known.array.astype(np.float64))
        address.precise = known.balls
        return (), address
    scratch = Var("weights", REAL, "shared", numbers.most)
    address = Expr("address", INTEGER, (), scratch)

    def store(index: Expr) -> Assign:
        exists = sc.TRUE if numbers.length.is_constant else sc.compare("<", index, numbers.length)
        value = sc.choose(exists, expect.scalar(numbers.at(index), span), sc.ZERO)
        return Assign(scratch, value, index)

    if isinstance(numbers, Items):
        return tuple(store(sc.constant(index)) for index in range(numbers.most)), address
    counter, index = sc.counter(numbers.most)
    return (For(counter, numbers.most, (store(index),)),), address


def _position(count: int) -> tuple[Var, Expr]:
    target = Var("pick", INTEGER, "local")
    return target, sc.read(target, None, (0, max(count - 1, 0)))


def _categorical(context: Context, over: Value, argument: Span, span: Span) -> Drawn:
    weights = over.values if isinstance(over, Table) else over
    if not isinstance(weights, Series) or weights.is_set:
        hint = "write `{a: 0.3, b: 0.7}` or `[0.3, 0.7]`; for equal chances, use `uniform`"
        raise expect.mismatch(over, argument, "a table or a list of probabilities", hint)
    law = laws.PROPORTIONAL if weights.unscaled else laws.CATEGORICAL
    block, index = weighted(context, weights.unscaled or weights, law, span)
    return block, expect.scalar(over.keys.at(index), span) if isinstance(over, Table) else index


def _with_parameters(law: laws.Law, node: syntax.Call, scope: Scope) -> Drawn:
    arguments = tuple(
        expressions.typed(argument, scope, INTEGER if name in law.whole else REAL)
        for name, argument in zip(law.parameters, node.arguments, strict=True)
    )
    bounds: sc.Bounds = 0, max(arguments[0].high, 0) if law.whole else laws.UNBOUNDED
    type = INTEGER
    if law.number == laws.BERNOULLI:
        type, bounds = BOOL, (0, 1)
    elif law.is_continuous:
        type, bounds = REAL, (-laws.LARGEST_DRAW, laws.LARGEST_DRAW)
    target = Var(node.function.text, type, "local")
    rest = remainder(arguments[-1:]) if law.parameters[-1] == "p" else None
    statement = Draw(target, law.number, arguments, node.span, rest=rest)
    return (statement,), sc.read(target, None, bounds)


def _conditional(node: syntax.Operation, scope: Scope) -> Drawn:
    """`d1 if c else d2`, where either side may also be a plain value."""
    test = expressions.typed(node.operands[0], scope, BOOL)

    def side(option: syntax.Expression, is_ruled_out: bool) -> Drawn | None:
        drawn = expressions.unless_ruled_out(is_ruled_out, lambda: _draw_or_value(option, scope))
        return None if is_ruled_out else drawn

    yes, no = (side(node.operands[at], sc.is_value(test, at - 1)) for at in (1, 2))
    if not (yes and no):
        return yes or no or ((), test)
    type = sc.joined([yes[1].type, no[1].type])
    if type is None:
        raise error(
            f"one branch is {expect.noun(yes[1])}, and the other {expect.noun(no[1])}", node.span
        )
    result = Var("either", type, "local")
    blocks = [(*block, Assign(result, sc.retyped(value, type))) for block, value in (yes, no)]
    bounds = min(yes[1].low, no[1].low), max(yes[1].high, no[1].high)
    return (If(((test, blocks[0]), (sc.TRUE, blocks[1]))),), sc.read(result, None, bounds)


def _draw_or_value(node: syntax.Expression, scope: Scope) -> Drawn:
    if is_distribution(node):
        return draw(node, scope)
    return (), expect.scalar(expressions.value(node, scope), node.span)


def _not_a_distribution(node: syntax.Expression) -> Exception:
    if isinstance(node, syntax.Call):
        hint = suggestion(node.function.text, laws.LAWS) or "to set a value, use `=`"
        return error(f"`{node.function.text}` is not a distribution", node.function.span, hint)
    hint = "draw into a name first, and compute with that; to set a value, use `=`"
    return error("`~` needs one distribution, such as `uniform(...)`", node.span, hint)


def drawn_parameter(node: syntax.Expression, scope: Scope, setup: list[Block]) -> Value:
    """The value of a `param ~`: each distribution in it reads an element of `context.drawn`."""
    if isinstance(node, syntax.Display):
        return literals.display(
            node, scope, lambda item, inner: drawn_parameter(item, inner, setup), write_out=True
        )
    if not is_distribution(node):
        return expressions.value(node, scope)
    (block, value), drawn = draw(node, scope), scope.context.drawn
    if value.type.symbols and value.type.kind != "symbol":
        raise expect.mismatch(value, node.span, "values of one kind")
    # All are kept as reals, which are too coarse for the codes of symbols.
    base = sc.constant(FIRST_SYMBOL if value.type.symbols else 0)
    number = value if value.type == REAL else sc.subtract(sc.retyped(value, INTEGER), base)
    place, drawn.length = sc.constant(len(setup)), len(setup) + 1
    setup.append((*block, Assign(drawn, sc.retyped(number, REAL), place)))
    kept = sc.read(drawn, place)
    kept = kept if value.type == REAL else sc.add(sc.apply("integer", INTEGER, kept), base)
    return sc.retyped(kept, value.type, (value.low, value.high))
