"""State variables: their domains, and the way between a value and its position in the domain."""

import math
from collections.abc import Callable, Sequence

from mdpspec.core.domains import Domain, Variable
from mdpspec.ir import builder as sc
from mdpspec.ir import traversal
from mdpspec.ir.nodes import (
    INTEGER,
    SHOWN,
    Assign,
    Block,
    Expr,
    Fault,
    For,
    Statement,
    Type,
    Var,
    Verify,
)
from mdpspec.lang.check import expressions, literals
from mdpspec.lang.check import type_checks as expect
from mdpspec.lang.check.containers import Constants, Series, Value
from mdpspec.lang.check.context import Context, Scope
from mdpspec.lang.check.positions import find
from mdpspec.lang.syntax import nodes as syntax
from mdpspec.support.diagnostics import Span, error
from mdpspec.support.limits import require_within


def domain_of(node: syntax.Expression, scope: Scope) -> Constants:
    """A set that a variable or an argument ranges over. Its type names just its own symbols."""
    value = expressions.value(node, scope)
    if not (isinstance(value, Series) and value.is_set):
        raise expect.mismatch(value, node.span, "a set", "write it as `0..n` or `{a, b}`")
    members = literals.constants(scope.context, value, node.span, "a domain")
    if not members.most:
        raise error(f"the domain {expect.quoted(node.span)} is empty", node.span)
    if members.type.kind == "real":
        hint = "count in whole units, such as cents, and scale them where they are used"
        raise error("a domain cannot hold real numbers", node.span, hint)
    if not members.type.symbols:
        return members
    symbols = members.type.symbols.intersection(members.array.tolist())
    return Constants(members.data, Type(members.type.kind, symbols), is_set=True)


def public_domain(context: Context, members: Constants) -> Domain:
    kind = members.type.kind
    assert kind != "real" and kind != "action"
    return Domain(members.data, kind, *context.vocabulary)


def for_domain(context: Context, value: Value, domain: Constants, span: Span) -> Expr:
    """The value with the domain's type. Whether a number or a cell is a member is left open."""
    wanted = f"one of {public_domain(context, domain)}" if domain.type.symbols else None
    return expect.of_type(value, domain.type, span, wanted)


class StateVariable:
    def __init__(
        self, context: Context, name: str, domain: Constants, indices: Sequence[Constants] = ()
    ) -> None:
        self.context, self.name, self.domain, self.indices = context, name, domain, indices
        self.length = math.prod(index.most for index in indices) if indices else None
        self.state = Var(name, INTEGER, "state", self.length)
        self.next = Var(name, domain.type, "next", self.length)

    @staticmethod
    def declared(node: syntax.State, context: Context) -> "StateVariable":
        scope = Scope(context, "none", {}, "a domain")
        indices = [domain_of(index, scope) for index in node.indices]
        variable = StateVariable(context, node.name.text, domain_of(node.domain, scope), indices)
        require_within("nodes", variable.length or 1, "this array has {} elements", node.span)
        return variable

    def public(self) -> Variable:
        domain, *indices = (public_domain(self.context, s) for s in (self.domain, *self.indices))
        return Variable(self.name, domain, tuple(indices))

    def value(self, is_next: bool) -> Value:
        return self.nested(self._next_value if is_next else self._start_value)

    def nested(
        self, at: Callable[[Expr | None], Value], depth: int = 0, offset: Expr = sc.ZERO
    ) -> Value:
        """Lists as deep as the array, over its elements in reading order."""
        if depth == len(self.indices):
            return at(offset if depth else None)
        size = self.indices[depth].length
        first = sc.multiply(offset, size)
        series = Series(size, lambda index: self.nested(at, depth + 1, sc.add(first, index)))
        series.indices = self.indices[depth]
        return series

    def for_each(self, make: Callable[[Expr | None], Block]) -> Block:
        """The statements for each element."""
        if self.length is None:
            return make(None)
        counter, index = sc.counter(self.length)
        return (For(counter, self.length, body),) if (body := make(index)) else ()

    def decoding(self) -> Block:
        """Turns the position that `next` begins with into a value."""
        return self.for_each(lambda index: self._convert(self._start_value(index), index))

    def encoding(self) -> Block:
        return self.for_each(
            lambda at: self._convert(find(self.domain, self._next_value(at))[1], at)
        )

    def guarded(self, block: Block, prime: str) -> tuple[Block, Block]:
        """The block, noting which assignment left the domain; and the check to run after it."""
        spans = list(
            dict.fromkeys(s.span for s in traversal.walk(block) if self._may_leave(s) and s.span)
        )
        if not spans:
            return block, ()
        culprit = Var("culprit", INTEGER, "local")
        if len(spans) > 1:
            block = Assign(culprit, sc.ZERO), *self._noting(block, spans, culprit)
        blame = [sc.read(culprit)] if len(spans) > 1 else []
        return block, self.for_each(lambda index: (self._check(index, prime, spans, blame),))

    def _start_value(self, index: Expr | None) -> Expr:
        return self.domain.at(sc.read(self.state, index, (0, self.domain.most - 1)))

    def _next_value(self, index: Expr | None) -> Expr:
        return self.context.read(self.next, index)

    def _convert(self, value: Expr, index: Expr | None) -> Block:
        is_own_position = isinstance(self.domain.data, range) and self.domain.data == range(
            self.domain.most
        )
        return () if is_own_position else (Assign(self.next, value, index),)

    def _may_leave(self, statement: Statement) -> bool:
        if not (isinstance(statement, Assign) and statement.target is self.next):
            return False
        return not sc.is_value(find(self.domain, statement.value)[0], 1)

    def _noting(self, block: Block, spans: list[Span], culprit: Var) -> Block:
        noted: list[Statement] = []
        for statement in block:
            if isinstance(statement, Assign) and statement.span and self._may_leave(statement):
                inside, number = find(self.domain, statement.value)[0], spans.index(statement.span)
                noted.append(
                    Assign(culprit, sc.choose(inside, sc.read(culprit), sc.constant(number)))
                )
            inner = [
                self._noting(each, spans, culprit) for each in traversal.inner_blocks(statement)
            ]
            noted.append(traversal.with_blocks(statement, inner))
        return tuple(noted)

    def _check(
        self, index: Expr | None, prime: str, spans: list[Span], blame: list[Expr]
    ) -> Verify:
        value, stride, shown = self._next_value(index), self.length or 1, []
        for members in self.indices:
            stride //= members.most
            shown.append(members.at(sc.digit(index or sc.ZERO, stride, members.most)))
        name = self.name + prime + f"[{SHOWN}]" * len(shown)
        message = f"`{name}` would be {SHOWN}, outside its domain {self.public().domain}"
        hint = "widen the domain, or hold the value inside it with `min`, `max` or a guard"
        operands = find(self.domain, value)[0], sc.ZERO, *shown, value, *blame
        return Verify(Expr("check", INTEGER, operands, Fault(tuple(spans), message, hint)))
