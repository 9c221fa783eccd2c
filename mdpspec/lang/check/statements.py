"""Checks the statements of a block and lowers them to the IR."""

from collections.abc import Iterator
from functools import partial

from mdpspec.core import distributions as laws
from mdpspec.ir import balls as precise
from mdpspec.ir import builder as sc
from mdpspec.ir import nodes as ir
from mdpspec.ir import traversal
from mdpspec.lang.check import assignments, continuous, draws, expressions, names
from mdpspec.lang.check import type_checks as expect
from mdpspec.lang.check.containers import Items, MixedItems, Series, reads
from mdpspec.lang.check.context import Context, NeedsUnrolling, Scope
from mdpspec.lang.syntax import nodes as syntax
from mdpspec.support.diagnostics import Span, error
from mdpspec.support.limits import limit, refusal


class Widened(Exception):
    """A `var` was given a value of a wider type, so the body is checked again with that type."""


class Body:
    """The block of an action, of `each step` or of `start`. `tracked` gathers figures' names."""

    def __init__(self, context: Context, keyword: str, tracked: list[str]) -> None:
        self.context, self.keyword, self.tracked = context, keyword, tracked
        self.declared_at: dict[ir.Var, Span] = {}
        self.types: dict[Span, ir.Type] = {}
        self.ruled_out = False
        self.count = 0

    def lower(self, block: syntax.Block, scope: Scope) -> ir.Block:
        faults_before = len(self.context.faults)
        while True:
            try:
                lowered = self.block(block, scope)
                break
            except Widened:
                self.count = 0
                del self.context.faults[faults_before:]  # The narrow type may have caused them.
        return (
            lowered
            if self.context.faults[faults_before:]
            else continuous.classify(self.context, lowered)
        )

    def block(self, block: syntax.Block, scope: Scope) -> ir.Block:
        lowered: list[ir.Statement] = []
        for statement in block:
            self._count(statement.span)
            outer, scope = scope, _assuming_failure(statement, scope)
            with self.context.collecting():
                check = partial(self._statement, statement, outer)
                statements, scope = expressions.unless_ruled_out(self.ruled_out, check) or (
                    (),
                    scope,
                )
                lowered += statements
        return tuple(lowered)

    def _count(self, span: Span) -> None:
        self.count += 1
        if self.count > limit("nodes"):
            finding = f"this block has over {self.count - 1:,} statements once it is written out"
            raise refusal("nodes", finding, span)

    def _statement(self, node: syntax.Statement, scope: Scope) -> tuple[ir.Block, Scope]:
        match node:
            case syntax.Assignment():
                return self._assignment(node, scope)
            case syntax.Payment():
                return self._payment(node, scope), scope
            case syntax.Choice("if"):
                return _if(list(self._branches(node, scope)), node.span), scope
            case syntax.Choice():
                return self._chance(node, scope), scope
            case syntax.Loop(None, head, body, span):
                test, counter = expressions.typed(head, scope, ir.BOOL), sc.counter(0, "rounds")[0]
                lowered = self._branch(body, scope, sc.is_value(test, 0))
                return (ir.While(counter, test, lowered, span),), scope
            case syntax.Loop():
                return self._for(node, scope), scope
        return self._command(node, scope), scope

    def _assignment(self, node: syntax.Assignment, scope: Scope) -> tuple[ir.Block, Scope]:
        name = node.target
        if not node.keyword and name.text in self.context.variables:
            assignments.require_assignable(node, self.keyword, self.context)
            variable = self.context.variables[name.text].get()
            return assignments.to_state(variable, node.indices, node, scope), scope
        is_var = isinstance(scope.locals.get(name.text), ir.Var)
        if not node.keyword and (is_var or name.primed or node.indices or not node.draws):
            return self._to_var(node, assignments.changeable(node, scope), scope), scope
        names.bind(scope, name, None)
        if node.keyword == "var":
            before, value = assignments.right_side(node, scope)
            first = expect.scalar(value, node.value.span)
            type = sc.joined([first.type, self.types.get(name.span, first.type)]) or first.type
            var = ir.Var(name.text, type, "local")
            self.declared_at[var] = name.span
            declaring = ir.Assign(var, sc.retyped(first, type), None, node.span)
            return (*before, declaring), scope.binding(name, var)
        naming, value = assignments.named(node, scope)
        return naming, scope.binding(name, value)

    def _to_var(self, node: syntax.Assignment, var: ir.Var, scope: Scope) -> ir.Block:
        before, value = assignments.right_side(node, scope)
        value = expect.scalar(value, node.value.span)
        type = sc.joined([var.type, value.type])
        if type is None:
            raise expect.mismatch(value, node.value.span, expect.noun(var.type))
        if type != var.type:
            self.types[self.declared_at[var]] = type
            raise Widened
        return *before, ir.Assign(var, sc.retyped(value, type), None, node.span)

    def _payment(self, node: syntax.Payment, scope: Scope) -> ir.Block:
        self._require_a_step(node.keyword, node.span)
        before, value = draws.draw(node.amount, scope) if node.draws else ((), None)
        amount = expect.number(value or expressions.value(node.amount, scope), node.amount.span)
        if node.figure and node.figure.text not in self.tracked:
            self.tracked.append(node.figure.text)
        figure = 1 + self.tracked.index(node.figure.text) if node.figure else 0
        amount = sc.negate(amount) if node.keyword == "cost" else amount
        return *before, ir.Pay(figure, sc.retyped(amount, ir.REAL), node.span)

    def _command(self, node: syntax.Command, scope: Scope) -> ir.Block:
        if node.keyword == "end":
            self._require_a_step("end", node.span)
            return (ir.Stop("ended", node.span),)
        if node.value is None:
            return ()
        if node.keyword == "assert":
            return (assertion(node, scope),)
        if self.keyword != "start":
            hint = "an action takes a guard: `action name when condition:`"
            raise error("`require` belongs in the `start` block", node.span, hint)
        fails = sc.negation(expressions.typed(node.value, scope, ir.BOOL))
        return _if([(fails, (ir.Stop("rejected"),))], node.span)

    def _require_a_step(self, keyword: str, span: Span) -> None:
        if self.keyword == "start":
            raise error(f"`{keyword}` cannot be used in the `start` block", span)

    def _branch(self, block: syntax.Block, scope: Scope, is_ruled_out: bool) -> ir.Block:
        before, self.ruled_out = self.ruled_out, self.ruled_out or is_ruled_out
        try:
            lowered = self.block(block, scope)
        finally:
            self.ruled_out = before
        return () if is_ruled_out else lowered

    def _branches(self, node: syntax.Choice, scope: Scope) -> Iterator[tuple[ir.Expr, ir.Block]]:
        settled = False
        for test, body in node.branches:
            condition = sc.TRUE if test is None else sc.FALSE
            if test is not None:
                with self.context.collecting():
                    check = partial(expressions.typed, test, scope, ir.BOOL)
                    condition = (
                        expressions.unless_ruled_out(settled or self.ruled_out, check) or condition
                    )
            is_ruled_out = settled or sc.is_value(condition, 0)
            lowered = self._branch(body, scope, is_ruled_out)
            if not is_ruled_out:
                settled = condition.is_constant
                yield condition, lowered

    def _chance(self, node: syntax.Choice, scope: Scope) -> ir.Block:
        weights = [expressions.typed(test, scope, ir.REAL) for test, _ in node.branches if test]
        law = laws.CATEGORICAL if len(weights) == len(node.branches) else laws.WITH_REMAINDER
        rest = draws.remainder(weights) if law == laws.WITH_REMAINDER else None
        drawing, index = draws.weighted(self.context, Items(weights), law, node.span, rest)
        never = [each.is_constant and not precise.of(each).middle for each in weights] + [False]
        bodies = [self._branch(b.body, scope, never[at]) for at, b in enumerate(node.branches)]
        tests = [sc.compare("==", index, sc.constant(at)) for at in range(len(bodies) - 1)]
        return *drawing, ir.If(tuple(zip([*tests, sc.TRUE], bodies, strict=True)))

    def _for(self, node: syntax.Loop, scope: Scope) -> ir.Block:
        assert node.name is not None
        source = expect.series(expressions.value(node.head, scope), node.head.span)
        rounds = source.most
        self.context.spend(0, node.head.span, ahead=rounds)
        counter, index = sc.counter(rounds, node.name.text)
        if rounds:
            try:
                body = self._round(node, source, index, scope)
                return (ir.For(counter, rounds, body, node.span),)
            except NeedsUnrolling as need:
                if counter not in need.counters:
                    raise
            except MixedItems:
                pass
        written_out = (self._round(node, source, sc.constant(at), scope) for at in range(rounds))
        return tuple(statement for body in written_out for statement in body)

    def _round(self, node: syntax.Loop, source: Series, index: ir.Expr, scope: Scope) -> ir.Block:
        assert node.name is not None
        naming, element = assignments.named_element(node.name, source.at(index), node.head.span)
        body = *naming, *self.block(node.body, names.bind(scope, node.name, element))
        for changed in (source.length.reads | reads(source.at(index))) & traversal.writes(body):
            message = f"this loop changes `{changed.name}`, which its own list depends on"
            raise error(
                message, node.head.span, "loop over a copy made with `let`, or over indices"
            )
        is_there = sc.TRUE if source.length.is_constant else sc.compare("<", index, source.length)
        return _if([(is_there, body)], node.span)


def assertion(node: syntax.Command, scope: Scope) -> ir.Verify:
    assert node.value is not None
    holds = expressions.typed(node.value, scope, ir.BOOL)
    message = "this assertion fails" + (f": {node.text}".replace(ir.SHOWN, "") if node.text else "")
    return ir.Verify(sc.check(holds, sc.ZERO, node.value.span, message), node.span)


def _if(branches: list[tuple[ir.Expr, ir.Block]], span: Span) -> ir.Block:
    if branches and branches[0][0].is_constant:
        return branches[0][1] if branches[0][0].payload else ()
    return (ir.If(tuple(branches), span),) if branches else ()


def _assuming_failure(node: syntax.Statement, scope: Scope) -> Scope:
    """If a local's definition fails, its uses should not be reported as well."""
    if isinstance(node, syntax.Assignment) and not names.is_in_sight(node.target.text, scope):
        return scope if node.target.primed else scope.binding(node.target, None)
    return scope
