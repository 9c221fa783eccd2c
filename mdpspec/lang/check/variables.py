"""State variables, and the code that encodes a value as its position in the domain."""

import math
from collections.abc import Callable, Sequence

from mdpspec.core.domains import Domain, Variable
from mdpspec.ir import builder, traversal
from mdpspec.ir.nodes import (
    INTEGER,
    SHOWN,
    Assign,
    Block,
    Expr,
    Fault,
    For,
    Statement,
    Var,
    Verify,
)
from mdpspec.lang.check import type_checks
from mdpspec.lang.check.containers import Constants, Series, Value, find
from mdpspec.lang.check.symbols import Symbols
from mdpspec.support.diagnostics import Span


def public_domain(symbols: Symbols, members: Constants) -> Domain:
    kind = members.type.kind
    assert kind != "real" and kind != "action"
    return Domain(members.data, kind, *symbols.vocabulary)


def for_domain(symbols: Symbols, value: Value, domain: Constants, span: Span) -> Expr:
    """Convert a value to the domain's type. Membership is checked later, by `guarded`."""
    wanted = f"one of {public_domain(symbols, domain)}" if domain.type.symbols else None
    return type_checks.of_type(value, domain.type, span, wanted)


class StateVariable:
    def __init__(
        self, symbols: Symbols, name: str, domain: Constants, indices: Sequence[Constants] = ()
    ) -> None:
        self.symbols, self.name, self.domain, self.indices = symbols, name, domain, indices
        self.length = math.prod(index.most for index in indices) if indices else None
        self.state = Var(name, INTEGER, "state", self.length)
        self.next = Var(name, domain.type, "next", self.length)

    def public(self) -> Variable:
        domain, *indices = (public_domain(self.symbols, s) for s in (self.domain, *self.indices))
        return Variable(self.name, domain, tuple(indices))

    def value(self, is_next: bool) -> Value:
        return self.nested(self._next_value if is_next else self._start_value)

    def nested(
        self, at: Callable[[Expr | None], Value], depth: int = 0, offset: Expr = builder.ZERO
    ) -> Value:
        """Lists as deep as the array, over its elements in reading order."""
        if depth == len(self.indices):
            return at(offset if depth else None)
        size = self.indices[depth].length
        first = builder.multiply(offset, size)
        series = Series(size, lambda index: self.nested(at, depth + 1, builder.add(first, index)))
        series.indices = self.indices[depth]
        return series

    def for_each(self, make: Callable[[Expr | None], Block]) -> Block:
        """The statements for each element."""
        if self.length is None:
            return make(None)
        counter, index = builder.counter(self.length)
        return (For(counter, self.length, body),) if (body := make(index)) else ()

    def decoding(self) -> Block:
        """Turns the position that `next` begins with into a value."""
        return self.for_each(lambda index: self._convert(self._start_value(index), index))

    def encoding(self) -> Block:
        return self.for_each(
            lambda at: self._convert(find(self.domain, self._next_value(at))[1], at)
        )

    def guarded(self, block: Block, prime: str) -> tuple[Block, Block]:
        """The block, recording which assignment left the domain; and the check to follow it."""
        spans = list(
            dict.fromkeys(s.span for s in traversal.walk(block) if self._may_leave(s) and s.span)
        )
        if not spans:
            return block, ()
        culprit = Var("culprit", INTEGER, "local")
        if len(spans) > 1:
            block = Assign(culprit, builder.ZERO), *self._recording(block, spans, culprit)
        blame = [builder.read(culprit)] if len(spans) > 1 else []
        return block, self.for_each(lambda index: (self._check(index, prime, spans, blame),))

    def _start_value(self, index: Expr | None) -> Expr:
        return self.domain.at(builder.read(self.state, index, (0, self.domain.most - 1)))

    def _next_value(self, index: Expr | None) -> Expr:
        return self.symbols.read(self.next, index)

    def _convert(self, value: Expr, index: Expr | None) -> Block:
        is_own_position = isinstance(self.domain.data, range) and self.domain.data == range(
            self.domain.most
        )
        return () if is_own_position else (Assign(self.next, value, index),)

    def _may_leave(self, statement: Statement) -> bool:
        if not (isinstance(statement, Assign) and statement.target is self.next):
            return False
        return not builder.is_value(find(self.domain, statement.value)[0], 1)

    def _recording(self, block: Block, spans: list[Span], culprit: Var) -> Block:
        noted: list[Statement] = []
        for statement in block:
            if isinstance(statement, Assign) and statement.span and self._may_leave(statement):
                inside, number = find(self.domain, statement.value)[0], spans.index(statement.span)
                noted.append(
                    Assign(
                        culprit,
                        builder.choose(inside, builder.read(culprit), builder.constant(number)),
                    )
                )
            inner = [
                self._recording(each, spans, culprit) for each in traversal.inner_blocks(statement)
            ]
            noted.append(traversal.with_blocks(statement, inner))
        return tuple(noted)

    def _check(
        self, index: Expr | None, prime: str, spans: list[Span], blame: list[Expr]
    ) -> Verify:
        value, stride, shown = self._next_value(index), self.length or 1, []
        for members in self.indices:
            stride //= members.most
            shown.append(members.at(builder.digit(index or builder.ZERO, stride, members.most)))
        name = self.name + prime + f"[{SHOWN}]" * len(shown)
        message = f"`{name}` would be {SHOWN}, outside its domain {self.public().domain}"
        hint = "widen the domain, or hold the value inside it with `min`, `max` or a guard"
        operands = find(self.domain, value)[0], builder.ZERO, *shown, value, *blame
        return Verify(Expr("check", INTEGER, operands, Fault(tuple(spans), message, hint)))
