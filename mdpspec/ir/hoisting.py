"""Moves each definition, and each part of an expression, above the draws that it does not need."""

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import NamedTuple

from mdpspec.core import distributions
from mdpspec.ir import builder, traversal
from mdpspec.ir import nodes as ir
from mdpspec.ir.dataflow import (
    Definition,
    GuardedDraw,
    Interner,
    conjunction,
    is_size_check,
    is_total,
    masked,
    reads_of,
)
from mdpspec.ir.nodes import BOOL, INTEGER, REAL, Expr, Var


class Stage(NamedTuple):
    """The definitions that can be made now, and those that are left, rewritten to read them."""

    now: list[Definition]
    later: list[Definition]
    known: frozenset[Var]

    @property
    def live(self) -> frozenset[Var]:
        """The post-decision state."""
        return self.known & frozenset().union(*map(reads_of, self.later))


def hoisted(
    definitions: Iterable[Definition],
    before: frozenset[Var],
    new: Iterable[Var],
    interner: Interner,
) -> Stage:
    """The stage once the `new` variables are known too.

    Next values stay among the later definitions, but what they are set to is named at once.
    """
    hoister, later = _Hoister(interner, before.union(new)), []
    for each in _split_payments(definitions, hoister.known):
        is_result = isinstance(each, ir.Assign) and each.target.role == "next"
        if reads_of(each) <= hoister.known and not (branches(each) or is_result):
            hoister.define(each)
        else:
            later.append(each)
    fresh = hoister.known - before
    later = [hoister.rewritten(each) if reads_of(each) & fresh else each for each in later]
    return Stage(hoister.now, later, frozenset(hoister.known))


def branches(definition: Definition) -> bool:
    """A draw that counts by its mean has one outcome, and moves like any definition."""
    return isinstance(definition, GuardedDraw) and (
        definition.draw.law < distributions.NORMAL or definition.draw.tells_apart
    )


def _targets(definition: Definition) -> tuple[Var, ...]:
    if isinstance(definition, GuardedDraw):
        return (definition.draw.target,)
    return (definition.target,) if isinstance(definition, ir.Assign) else ()


def _split_payments(definitions: Iterable[Definition], known: set[Var]) -> Iterator[Definition]:
    """Pay now the terms that are known now. `known` grows as the caller takes definitions."""
    for each in definitions:
        if not isinstance(each, ir.Pay) or each.amount.reads <= known:
            yield each
            continue
        terms = list(_payment_terms(each.amount, known))
        early = [term for term in terms if term.reads <= known]
        late = [term for term in terms if not term.reads <= known]
        if any(term.reads for term in early):
            yield from (each._replace(amount=reduce(builder.add, part)) for part in (early, late))
        else:
            yield each


def _payment_terms(expr: Expr, known: set[Var]) -> Iterator[Expr]:
    """Reals that add up to the expression."""
    operands = expr.operands
    if expr.reads <= known:
        yield builder.retyped(expr, REAL)
    elif expr.op in ("add", "subtract", "negate", "real"):
        for at, operand in enumerate(operands):
            is_negated = expr.op == "negate" or (expr.op == "subtract" and at == 1)
            terms = _payment_terms(operand, known)
            yield from map(builder.negate, terms) if is_negated else terms
    elif is_size_check(expr):
        yield from _payment_terms(operands[1], known)
    elif expr.op == "multiply" and any(each.is_constant for each in operands):
        factor, other = operands if operands[0].is_constant else operands[::-1]
        yield from (builder.multiply(term, factor) for term in _payment_terms(other, known))
    elif expr.op == "choose" and operands[0].reads <= known and _is_zero(operands[2]):
        zero = builder.constant(0.0)
        yield from (
            builder.choose(operands[0], t, zero) for t in _payment_terms(operands[1], known)
        )
    else:
        yield builder.retyped(expr, REAL)


def _is_zero(expr: Expr) -> bool:
    return expr.is_constant and not expr.payload and expr.precise is None


class _Position(NamedTuple):
    """When a part of an expression is evaluated."""

    mask: Expr = builder.TRUE  # The conditions on the way to it that are known now.
    is_speculative: bool = False  # Whether there are others, so that it must be safe anywhere.


class _Hoister:
    """Names the largest parts of later definitions that are known now.

    Reals stay where they are, to keep their digits; the integers in them are named.
    """

    def __init__(self, interner: Interner, known: frozenset[Var]) -> None:
        self.interner, self.known = interner, set(known)
        self.now: list[Definition] = []
        self._names: dict[Expr, Expr] = {}
        self._firsts: dict[object, Expr] = {}  # The terms of sums, in the order that they keep.
        self._done: dict[tuple[Expr, _Position], Expr] = {}

    def define(self, definition: Definition) -> None:
        self.now.append(definition)
        self.known.update(_targets(definition))

    def rewritten(self, definition: Definition) -> Definition:
        if not isinstance(definition, GuardedDraw):
            return traversal.with_expressions(definition, self._hoisted)  # type: ignore[return-value]
        guard = self._hoisted(definition.guard)
        position = self._under(guard, _Position())
        is_loop = any(isinstance(each, ir.For) for each in definition.draw.prepare)
        position = position._replace(is_speculative=position.is_speculative or is_loop)
        draw = traversal.with_expressions(definition.draw, lambda e: self._hoisted(e, position))
        return GuardedDraw(guard, draw)  # type: ignore[arg-type]

    def _hoisted(self, expr: Expr, position: _Position = _Position()) -> Expr:  # noqa: B008
        if (expr, position) not in self._done:
            self._done[expr, position] = self._hoist(expr, position)
        return self._done[expr, position]

    def _hoist(self, expr: Expr, position: _Position) -> Expr:
        if not expr.reads:
            return expr
        is_sum = expr.op in ("add", "subtract") and expr.type == INTEGER
        if is_sum and (expr.reads - self.known or self._can_name(expr, position)):
            return self._regrouped(expr, position)
        if self._can_name(expr, position) and not _is_renaming(expr):
            return self._named(expr, position.mask)
        first, *others = expr.operands or (expr,)
        if expr.op == "choose":
            test = self._hoisted(first, position)
            sides = self._under(test, position), self._under(builder.negation(test), position)
            return expr.replace([test, *map(self._hoisted, others, sides)])
        if expr.op in ("switch", "check", "reduce", "lenient"):
            maybe = position._replace(is_speculative=True)
            places = [maybe if expr.op == "lenient" else position, *[maybe] * len(others)]
            return expr.replace(list(map(self._hoisted, expr.operands, places)))
        return expr.replace([self._hoisted(each, position) for each in expr.operands])

    def _can_name(self, expr: Expr, position: _Position) -> bool:
        is_known = expr.type != REAL and expr.reads <= self.known
        return is_known and (not position.is_speculative or is_total(expr))

    def _under(self, test: Expr, position: _Position) -> _Position:
        if not (test.reads <= self.known and is_total(test)):
            return position._replace(is_speculative=True)
        return position._replace(mask=self.interner.shared(conjunction(position.mask, test)))

    def _named(self, expr: Expr, mask: Expr) -> Expr:
        """Under a mask, a value that is not needed does not tell post-decision states apart."""
        if expr.op == "read" and not expr.operands and (mask.is_constant or expr.type == BOOL):
            return expr
        value = self.interner.shared(expr)
        value = value if mask.is_constant else self.interner.shared(masked(mask, value))
        if value not in self._names:
            var = Var("hoisted", expr.type, "local")
            self.define(ir.Assign(var, value))
            self._names[value] = builder.read(var, None, (expr.low, expr.high))
        return self._names[value]

    def _regrouped(self, expr: Expr, position: _Position) -> Expr:
        """`stock - demand + n` and `demand - n - stock` both need only `stock + n`."""
        early, total = dict[Expr, int](), builder.ZERO
        for sign, term in _signed_terms(expr):
            if term.reads and self._can_name(term, position):
                term = self._firsts.setdefault(_identity(term), term)
                early[term] = early.get(term, 0) + sign
            else:
                total = _plus(total, sign, self._hoisted(term, position))
        terms = [term for term in self._firsts.values() if early.get(term)] if early else []
        if len(terms) == 1:
            total = _plus(total, early[terms[0]], self._hoisted(terms[0], position))
        elif terms:
            sign, known = 1 if early[terms[0]] > 0 else -1, builder.ZERO
            for term in terms:
                known = self.interner.shared(_plus(known, sign * early[term], term))
            total = _plus(total, sign, self._named(known, position.mask))
        failing = (term for term, times in early.items() if term.can_fail and not times)
        total = reduce(lambda value, term: builder.after(term, value), failing, total)
        return builder.retyped(total, INTEGER, (expr.low, expr.high)) if total.reads else total


def _identity(term: Expr) -> object:
    """Reads of one variable differ in their bounds alone."""
    return (term.payload, None) if term.op == "read" and not term.operands else term


def _plus(total: Expr, times: int, term: Expr) -> Expr:
    scaled = builder.multiply(term, builder.constant(abs(times)))
    return builder.add(total, scaled) if times > 0 else builder.subtract(total, scaled)


def _is_renaming(expr: Expr) -> bool:
    """`price - 20` tells no fewer cases apart than `price`, and would be a second copy of it."""
    varying = [each for each in expr.operands if each.reads]
    if expr.op not in ("add", "subtract", "negate", "same", "integer") or len(varying) != 1:
        return False
    inner = varying[0]
    is_bounded = expr.high - expr.low >= inner.high - inner.low or expr.type.symbols
    return bool(is_bounded) and (inner.op == "read" or _is_renaming(inner))


def _signed_terms(expr: Expr, sign: int = 1) -> Iterator[tuple[int, Expr]]:
    if expr.op == "same" and expr.operands[0].type == INTEGER and expr.operands[0].op != "read":
        yield from _signed_terms(expr.operands[0], sign)
    elif expr.op in ("add", "subtract") and expr.type == INTEGER:
        yield from _signed_terms(expr.operands[0], sign)
        yield from _signed_terms(expr.operands[1], -sign if expr.op == "subtract" else sign)
    else:
        yield sign, expr
