"""Cuts a step into stages, so that what follows a draw is worked out once for all who get there.

Every definition moves up to just after the last draw that it depends on, and so does each part of
an expression. The values that are still live before a draw are then its post-decision state, and a
`Cut` marks the place. The next values that no draw touches pass through: they make an offset.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from mdpspec.core import distributions as laws
from mdpspec.core.states import Space
from mdpspec.ir import builder, traversal
from mdpspec.ir import nodes as ir
from mdpspec.ir.dataflow import (
    Definition,
    GuardedDraw,
    Interner,
    TooComplexError,
    conjunction,
    dataflow_of,
    is_size_check,
    is_total,
    masked,
    reads_of,
    statements_of,
)
from mdpspec.ir.nodes import BOOL, INTEGER, REAL, Expr, Var

# Sharing must save enough to pay for its lookups. All of these are compared with estimates.
LEAST_TRANSITIONS = 300_000
LEAST_OUTCOMES, LEAST_OUTCOMES_IN_STAGES, LEAST_OUTCOMES_OF_A_STAGE = 5, 16, 4
LEAST_SAVING, LEAST_SAVING_BY_OFFSETS = 2, 8  # Factors in the number of rows.
MANY_POST_STATES = 250_000  # From here on, offsets are worth more than post-decision states.
LARGEST_KEY_SPACE = 2**27  # Offsets need a slot for every combination of values.
MOST_DRAWS_REORDERED = 6
FLAGS_IN_A_WORD = 52


class Staged(NamedTuple):
    """A program whose `next` holds the words of the next state's key, less the offset."""

    program: ir.Program
    offset: Var | None
    counting: Var  # While it is set, the first stage checks its payments and does not make them.

    def driver_variables(self) -> list[Var]:
        return [self.counting, self.offset] if self.offset else [self.counting]


class _Stage(NamedTuple):
    """The definitions that can be made now, and those that are left, rewritten to read them."""

    now: list[Definition]
    later: list[Definition]
    known: frozenset[Var]


def staged(program: ir.Program) -> Staged | None:
    """None if the step has no structure that is worth sharing."""
    space = Space(program.variables)
    pairs = math.prod(space.sizes.tolist()) * len(program.action_names)
    if pairs * _most_outcomes(program.step) < LEAST_TRANSITIONS:
        return None
    try:
        return _Stager(program, space, pairs).result()
    except TooComplexError:
        return None


def _most_outcomes(block: ir.Block) -> float:
    count = 1.0
    for each in block:
        inner = max(map(_most_outcomes, traversal.inner_blocks(each)), default=1.0)
        count *= _outcomes(each) if isinstance(each, ir.Draw) else inner
        count *= inner ** min(each.rounds - 1, 8) if isinstance(each, ir.For) else 1
        count = min(count, 1e12)
    return count


def _outcomes(draw: ir.Draw) -> float:
    """A rough count of the values that matter."""
    if draw.law < laws.BERNOULLI:
        return draw.arguments[0].high + (draw.law == laws.WITH_REMAINDER)
    if draw.law in (laws.BERNOULLI, laws.BINOMIAL):
        return 2 if draw.law == laws.BERNOULLI else min(draw.arguments[0].high + 1, 1000)
    if draw.law >= laws.NORMAL and not draw.bins:
        return draw.cuts[1].high + 1 if draw.cuts else 1
    return 25


class _Stager:
    def __init__(self, program: ir.Program, space: Space, pairs: int) -> None:
        self.program, self.space, self.pairs = program, space, pairs
        self.flow, self.interner = dataflow_of(program), Interner()
        self.words = tuple(Var("key", INTEGER, "next") for _ in range(space.words))
        self.ended = Var("ended", BOOL, "local")
        self.sizes = _Sizes(program, space)

    def result(self) -> Staged | None:
        inputs = frozenset((*self.program.state, self.program.action, self.program.drawn))
        draws = list(filter(_branches, self.flow.definitions))
        outcomes = _most_outcomes(self.program.step)
        if not draws or outcomes < LEAST_OUTCOMES:
            return None
        whole = self._stage([*self.flow.definitions, *self._results(self.flow.following)], inputs)
        post_states, combinations = self.sizes.of(whole), math.prod(self.space.sizes.tolist())
        are_few = post_states * LEAST_SAVING <= self.pairs
        is_deep = len(draws) > 1 and outcomes >= LEAST_OUTCOMES_IN_STAGES
        may_pass = post_states > MANY_POST_STATES or not (are_few or is_deep)
        if may_pass and combinations <= LARGEST_KEY_SPACE:
            offset, first = self._with_offset(whole.known, inputs)
            if self.sizes.of(first) * LEAST_SAVING_BY_OFFSETS <= post_states:
                return self._program(first, offset, cuts_again=False)
        return self._program(whole, None, cuts_again=is_deep) if is_deep or are_few else None

    def _results(self, slots: Sequence[Expr]) -> list[Definition]:
        keys = [ir.Assign(var, self._word(slots, word)) for word, var in enumerate(self.words)]
        return [*keys, ir.Assign(self.ended, self.flow.ended)]

    def _word(self, slots: Sequence[Expr], word: int) -> Expr:
        terms = []
        for slot, size, holder, stride in zip(
            slots,
            *(each.tolist() for each in (self.space.sizes, self.space.word, self.space.stride)),
            strict=True,
        ):
            position = builder.apply("integer", INTEGER, slot, bounds=(0, size - 1))
            if not builder.is_value(self.flow.ended, 0):  # Then it has not always been checked.
                position = builder.apply("integer", INTEGER, slot)
                position = builder.extreme("max", position, builder.ZERO)
                position = builder.extreme("min", position, builder.constant(size - 1))
            if holder == word and not builder.is_value(position, 0):
                terms.append(builder.multiply(position, builder.constant(stride)))
        return reduce(builder.add, terms, builder.ZERO)

    def _with_offset(self, known: frozenset[Var], inputs: frozenset[Var]) -> tuple[Var, _Stage]:
        offset, slots = Var("offset", INTEGER, "shared"), self.flow.following
        passing = [slot if slot.reads <= known else builder.ZERO for slot in slots]
        drawn = [builder.ZERO if slot.reads <= known else slot for slot in slots]
        results = ir.Assign(offset, self._word(passing, 0)), *self._results(drawn)
        return offset, self._stage([*self.flow.definitions, *results], inputs)

    def _stage(self, definitions: Iterable[Definition], known: frozenset[Var]) -> _Stage:
        """Results are set only in the last stage, since the rows of each stage carry no others."""
        hoister, later = _Hoister(self.interner, known), []
        for each in _split_payments(definitions, hoister.known):
            is_result = isinstance(each, ir.Assign) and each.target.role == "next"
            if reads_of(each) <= hoister.known and not (_branches(each) or is_result):
                hoister.define(each)
            else:
                later.append(each)
        later = [hoister.rewritten(each) for each in later]
        self.sizes.note(hoister.now)
        return _Stage(hoister.now, later, frozenset(hoister.known))

    def _after(self, stage: _Stage, draw: GuardedDraw) -> _Stage:
        rest = [each for each in stage.later if each is not draw]
        self.sizes.note([draw])
        following = self._stage(rest, stage.known | {draw.draw.target})
        return following._replace(now=[draw, *following.now])

    def _next_stage(self, stage: _Stage) -> _Stage:
        """Of the draws that are ready, the one that leaves the fewest post-decision states."""
        draws = [each for each in stage.later if isinstance(each, GuardedDraw) and _branches(each)]
        ready = [each for each in draws if reads_of(each) <= stage.known]
        if len(ready) == 1 or len(draws) > MOST_DRAWS_REORDERED:
            return self._after(stage, ready[0])
        return min((self._after(stage, draw) for draw in ready), key=self.sizes.of)

    def _program(self, stage: _Stage, offset: Var | None, cuts_again: bool) -> Staged:
        counting = Var("counting", BOOL, "shared")
        step = [each for definition in stage.now for each in _unless_counting(definition, counting)]
        outcomes = math.inf
        while any(map(_branches, stage.later)):
            if outcomes == math.inf or (cuts_again and outcomes >= LEAST_OUTCOMES_OF_A_STAGE):
                step, outcomes = [*step, *_cut(tuple(step), stage)], 1
            stage = self._next_stage(stage)
            outcomes *= _outcomes(stage.now[0].draw)  # type: ignore[union-attr]
            step += [each for definition in stage.now for each in statements_of(definition)]
        step += [each for definition in stage.later for each in statements_of(definition)]
        if not builder.is_value(self.flow.ended, 0):
            step.append(ir.If(((builder.read(self.ended), (ir.Stop("ended"),)),)))
        program = self.program._replace(step=tuple(step), next=self.words, start=(), policies={})
        return Staged(program, offset, counting)


def _cut(before: ir.Block, stage: _Stage) -> list[ir.Statement]:
    """Live flags cross the cut as the bits of a few words."""
    live = frozenset[Var]().union(*map(reads_of, stage.later))
    flags = [var for var in traversal.targets(before) if var in live and var.type == BOOL]
    packing, unpacking = list[ir.Statement](), list[ir.Statement]()
    for first in range(0, len(flags) if len(flags) > 4 else 0, FLAGS_IN_A_WORD):
        word, some = Var("flags", INTEGER, "local"), flags[first : first + FLAGS_IN_A_WORD]
        bits = [builder.retyped(builder.read(var), INTEGER) for var in some]
        terms = [builder.multiply(bit, builder.constant(2**at)) for at, bit in enumerate(bits)]
        packing.append(ir.Assign(word, reduce(builder.add, terms)))
        packed = builder.read(word, None, (0, 2 ** len(some) - 1))
        digits = (builder.digit(packed, 2**at, 2) for at in range(len(some)))
        tests = (builder.compare("!=", digit, builder.ZERO) for digit in digits)
        unpacking += map(ir.Assign, some, tests)
    return [*packing, ir.Cut(), *unpacking]


def _unless_counting(definition: Definition, counting: Var) -> ir.Block:
    if not isinstance(definition, ir.Pay):
        return statements_of(definition)
    checks = (ir.Verify(definition.amount),) if definition.amount.can_fail else ()
    return (ir.If(((builder.read(counting), checks), (builder.TRUE, (definition,)))),)


def _branches(definition: Definition) -> bool:
    """A draw that counts by its mean has one outcome, and moves like any definition."""
    return isinstance(definition, GuardedDraw) and (
        definition.draw.law < laws.NORMAL or definition.draw.tells_apart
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
        if self._can_name(expr, position):
            return self._named(expr, position.mask)
        first, *others = expr.operands or (expr,)
        if expr.op in ("add", "subtract") and expr.type == INTEGER and expr.reads - self.known:
            return self._regrouped(expr, position)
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
        """`stock - demand + n` needs only `stock + n`."""
        early, late = builder.ZERO, builder.ZERO
        for add, term in _signed_terms(expr, self.known):
            if self._can_name(term, position):
                early = self.interner.shared(add(early, term))
            else:
                late = add(late, self._hoisted(term, position))
        total = builder.add(late, self._named(early, position.mask) if early.reads else early)
        return builder.retyped(total, INTEGER, (expr.low, expr.high)) if total.reads else total


def _signed_terms(
    expr: Expr, known: set[Var], sign: int = 1
) -> Iterator[tuple[Callable[[Expr, Expr], Expr], Expr]]:
    is_sum = expr.op in ("add", "subtract") and expr.type == INTEGER
    if expr.op == "same" and expr.operands[0].type == INTEGER and not expr.reads <= known:
        yield from _signed_terms(expr.operands[0], known, sign)
    elif is_sum and not expr.reads <= known:
        yield from _signed_terms(expr.operands[0], known, sign)
        yield from _signed_terms(expr.operands[1], known, -sign if expr.op == "subtract" else sign)
    else:
        yield builder.add if sign > 0 else builder.subtract, expr


class _Sizes:
    """Estimates how many post-decision states a stage leaves.

    A live value counts by its own range, or else by the inputs and draws that it is made of.
    """

    def __init__(self, program: ir.Program, space: Space) -> None:
        self.counts: dict[object, float] = {program.action: len(program.action_names)}
        self.sources: dict[Var, frozenset[object]] = {program.drawn: frozenset()}
        self.ranges: dict[Var, float] = {}
        sizes = iter(space.sizes.tolist())
        for var in program.state:
            slots = [(var, at) for at in range(1 if var.length is None else var.length)]
            self.counts |= zip(slots, sizes, strict=False)
            self.sources[var] = frozenset(slots)
        self.sources[program.action] = frozenset((program.action,))

    def note(self, definitions: Iterable[Definition]) -> None:
        for each in definitions:
            if isinstance(each, ir.Assign):
                self.sources[each.target] = self._sources(each.value)
                self.ranges[each.target] = self._range(each.value)
            elif isinstance(each, GuardedDraw):
                target = each.draw.target
                self.counts[target] = _outcomes(each.draw)
                given = [] if _branches(each) else [self.sources[var] for var in reads_of(each)]
                self.sources[target] = frozenset((target,)).union(*given)

    def of(self, stage: _Stage) -> float:
        live = stage.known & frozenset().union(*map(reads_of, stage.later))
        sources = {source for var in live for source in self.sources[var]}
        by_range: frozenset[Var] = frozenset()
        best = self._count(live, by_range)
        while trials := [by_range | {v for v in live if s in self.sources[v]} for s in sources]:
            found = min([*trials, live], key=lambda trial: self._count(live, trial))
            if not self._count(live, found) < best:
                break
            best, by_range = self._count(live, found), found
        return best

    def _count(self, live: frozenset[Var], by_range: frozenset[Var]) -> float:
        def product(sources: Iterable[object]) -> float:
            return math.prod(float(self.counts[source]) for source in sources)

        rest = frozenset[object]().union(*(self.sources[var] for var in live - by_range))
        own = (min(self.ranges.get(v, math.inf), product(self.sources[v] - rest)) for v in by_range)
        return product(rest) * math.prod(own)

    def _sources(self, expr: Expr) -> frozenset[object]:
        found, waiting, seen = set[object](), [expr], {expr}
        while waiting:
            part = waiting.pop()
            if part.op == "read" and part.payload.role == "state" and is_total(part):
                found.add((part.payload, part.operands[0].payload if part.operands else 0))
            elif part.op == "read":
                found |= self.sources.get(part.payload, frozenset())
            waiting += [each for each in part.operands if each not in seen]
            seen.update(part.operands)
        return frozenset(found)

    def _range(self, expr: Expr) -> float:
        if expr.op == "read":
            own = self.ranges.get(expr.payload, self.counts.get(expr.payload, math.inf))
        else:
            own = math.prod(map(self._range, expr.operands)) if expr.size < 500 else math.inf
        is_counted = expr.type != REAL and not expr.type.symbols
        return min(own, expr.high - expr.low + 1) if is_counted else own
