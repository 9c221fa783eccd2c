"""Puts a step into static single assignment form, with no control flow left.

Loops are unrolled, arrays of next values become scalars, and branches become conditional
expressions (if-conversion). The order of the statements then means nothing beyond what each one
reads, so `staging` is free to move them past the draws.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple, TypeAlias

from mdpspec.ir import builder, traversal
from mdpspec.ir import nodes as ir
from mdpspec.ir.arithmetic import BEYOND, NOT_FINITE
from mdpspec.ir.nodes import BOOL, INTEGER, REAL, Expr, Var
from mdpspec.ir.operators import OPERATORS

MOST_NODES = 20_000
LONGEST_UNROLLED_SUM = 32
LARGEST_INLINED = 12
_TOTAL = {"add", "subtract", "multiply", "negate", "abs", "min", "max", "integer", "real", "choose"}
_TOTAL |= {"equal", "unequal", "less", "at_most", "not", "and", "or", "constant"}
_WITH_BOUNDS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "add": builder.add,
    "subtract": builder.subtract,
    "multiply": builder.multiply,
    "min": partial(builder.extreme, "min"),
    "max": partial(builder.extreme, "max"),
}

Values: TypeAlias = dict[Var, tuple[Expr, ...]]  # A scalar has one element.


class TooComplexError(Exception):
    """The step has a `while`, or is too long once it is unrolled."""


class GuardedDraw(NamedTuple):
    guard: Expr
    draw: ir.Draw


Definition: TypeAlias = ir.Assign | ir.Verify | ir.Pay | GuardedDraw


class Dataflow(NamedTuple):
    definitions: list[Definition]  # Each comes after those that it reads.
    following: list[Expr]  # The next state's position in each slot.
    ended: Expr


def dataflow_of(program: ir.Program) -> Dataflow:
    converter = _Converter()
    values: Values = {
        following: tuple(map(converter.shared, _elements(state, len(variable.domain))))
        for state, following, variable in zip(
            program.state, program.next, program.variables, strict=True
        )
    }
    converter.block(program.step, values, builder.TRUE)
    slots = [slot for following in program.next for slot in values[following]]
    return Dataflow(converter.definitions, slots, converter.ended)


def _elements(state: Var, size: int) -> Iterator[Expr]:
    indices = [None] if state.length is None else map(builder.constant, range(state.length))
    return (builder.read(state, index, (0, size - 1)) for index in indices)


def statements_of(definition: Definition) -> ir.Block:
    if not isinstance(definition, GuardedDraw):
        return (definition,)
    guard, draw = definition
    if guard.is_constant and guard.payload:
        return (draw,)
    unset = ir.Assign(draw.target, builder.constant(0, draw.target.type))
    return (ir.If(((guard, (draw,)), (builder.TRUE, (unset,)))),)


def reads_of(definition: Definition | ir.Statement) -> frozenset[Var]:
    block = statements_of(definition) if isinstance(definition, GuardedDraw) else (definition,)
    return frozenset(var for var in traversal.reads(block) if var.role != "loop")


def is_size_check(expr: Expr) -> bool:
    """Such a check on a sum of payments can go, since tables hold their sums as reals."""
    return expr.op == "check" and expr.payload.message in (BEYOND, NOT_FINITE)


def is_total(expr: Expr) -> bool:
    """Whether the expression is safe, and within its bounds, wherever it is evaluated."""
    if expr.op == "read":
        return all(index.is_constant for index in expr.operands)
    if expr.op == "same":
        inner = expr.operands[0]
        return expr.low <= inner.low and inner.high <= expr.high and is_total(inner)
    return expr.op in _TOTAL and expr.size < 200 and all(map(is_total, expr.operands))


def masked(guard: Expr, value: Expr) -> Expr:
    """The value where the guard holds, and elsewhere a constant of its type."""
    if guard.is_constant and guard.payload:
        return value
    if value.type.kind == "symbol":
        filler = builder.constant(min(value.type.symbols), value.type)
    else:
        filler = builder.constant(min(max(0, value.low), value.high), value.type)
    return Expr("choose", value.type, (guard, value, filler), None, (value.low, value.high))


def conjunction(left: Expr, right: Expr) -> Expr:
    return right if builder.is_value(left, 1) else builder.both(left, right)


class Interner:
    """Hash consing: expressions that are written alike become one object."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], Expr] = {}

    def shared(self, expr: Expr) -> Expr:
        if len(self._known) > MOST_NODES:
            raise TooComplexError
        payload = expr.payload if expr.is_constant and expr.precise is None else id(expr.payload)
        if expr.op == "read" and expr.operands and expr.operands[0].is_constant:
            return self._known.setdefault((payload, expr.operands[0].payload, expr.high), expr)
        key = expr.op, expr.type, payload, id(expr.precise), expr.low, expr.high, *expr.operands
        return self._known.setdefault(key, expr)


class _Converter(Interner):
    def __init__(self) -> None:
        super().__init__()
        self.definitions: list[Definition] = []
        self.ended = builder.FALSE
        self._statements = 0

    def block(self, block: ir.Block, values: Values, guard: Expr) -> None:
        for statement in block:
            self._statements += 1
            if self._statements > MOST_NODES:
                raise TooComplexError
            self._statement(statement, values, guard)

    def _statement(self, statement: ir.Statement, values: Values, guard: Expr) -> None:
        match statement:
            case ir.Assign(target, value, position):
                found = self._named(self._value(value, values), guard, target.name)
                index = position and self._named(self._value(position, values), guard, "index")
                values[target] = self._stored(values.get(target, ()), found, index)
            case ir.Verify(checked) if (found := self._value(checked, values)).can_fail:
                self.definitions.append(ir.Verify(masked(self._running(guard), found)))
            case ir.Pay(amount=amount):
                nothing = builder.constant(0.0)
                paid = builder.choose(self._running(guard), self._value(amount, values), nothing)
                self.definitions.append(ir.Pay(statement.figure, paid, statement.span))
            case ir.Draw():
                self._draw(statement, values, guard)
            case ir.Stop():
                self.ended = self._defined(builder.either(self.ended, guard), "ended")
            case ir.If(branches):
                self._branches(branches, values, guard)
            case ir.For(counter, rounds, body):
                for round in range(rounds):
                    values[counter] = (builder.constant(round),)
                    self.block(body, values, guard)
            case ir.While():
                raise TooComplexError

    def _running(self, guard: Expr) -> Expr:
        return conjunction(builder.negation(self.ended), guard)

    def _named(self, value: Expr, guard: Expr, name: str) -> Expr:
        """What cannot fail needs no guard. A small sum is left open, to be regrouped."""
        if not is_total(value):
            return self._defined(masked(self._running(guard), value), name)
        is_small = value.size <= LARGEST_INLINED and value.type != REAL
        is_open = is_small and value.op in ("add", "subtract", "same", "integer")
        return value if is_open else self._defined(value, name)

    def _defined(self, value: Expr, name: str) -> Expr:
        if value.is_constant or (value.op == "read" and is_total(value)):
            return value
        var = Var(name, value.type, "local")
        self.definitions.append(ir.Assign(var, value))
        return builder.read(var, None, (value.low, value.high))

    def _stored(self, held: Sequence[Expr], value: Expr, index: Expr | None) -> tuple[Expr, ...]:
        if index is None:
            return (value,)
        if not held:  # An array of the step's own, or an empty one.
            raise TooComplexError
        places = (builder.compare("==", index, builder.constant(at)) for at in range(len(held)))
        return tuple(self._merged(at, value, old) for at, old in zip(places, held, strict=True))

    def _merged(self, condition: Expr, yes: Expr, no: Expr) -> Expr:
        if yes is no or condition.is_constant:
            return yes if yes is no or condition.payload else no
        return self._defined(self.shared(_selection("choose", condition, (yes, no))), "merged")

    def _branches(
        self, branches: Sequence[tuple[Expr, ir.Block]], values: Values, guard: Expr
    ) -> None:
        taken, left = [], guard
        for test, block in branches:
            holds = self._defined(self._named(self._value(test, values), left, "test"), "test")
            if not builder.is_value(holds, 0):
                taken.append((holds, dict(values)))
                self.block(block, taken[-1][1], self._defined(conjunction(left, holds), "guard"))
            if builder.is_value(holds, 1):
                break
            left = self._defined(conjunction(left, builder.negation(holds)), "guard")
        for holds, changed in reversed(taken):
            for var, new in changed.items():
                pairs = zip(new, values.get(var, new), strict=True)
                is_kept = var.role != "loop"
                values[var] = tuple(self._merged(holds, *p) for p in pairs) if is_kept else new

    def _draw(self, draw: ir.Draw, values: Values, guard: Expr) -> None:
        target = Var(draw.target.name, draw.target.type, "local")
        changed = traversal.with_expressions(draw, lambda expr: self._value(expr, values))
        assert isinstance(changed, ir.Draw)
        running = self._defined(self._running(guard), "guard")
        self.definitions.append(GuardedDraw(running, changed._replace(target=target)))
        values[draw.target] = (builder.read(target),)

    def _value(self, expr: Expr, values: Values) -> Expr:
        return Substitution(self, values).of(expr)


class Substitution:
    """Replaces variables by their present values, and folds what becomes constant."""

    def __init__(self, interner: Interner, values: Values) -> None:
        self.interner, self.values = interner, values
        self.done: dict[Expr, Expr] = {}

    def of(self, expr: Expr) -> Expr:
        if expr not in self.done:
            self.done[expr] = self.interner.shared(self._substituted(expr))
        return self.done[expr]

    def _substituted(self, expr: Expr) -> Expr:
        match expr.op:
            case "read" if expr.payload in self.values:
                return self._read(expr)
            case "choose" | "switch" if (index := self.of(expr.operands[0])).is_constant:
                options = expr.operands[:0:-1] if expr.op == "choose" else expr.operands[1:]
                return self.of(options[min(max(index.payload, 0), len(options) - 1)])
            case "check":  # What the fault shows is left out: the plain step reports it.
                holds, value = map(self.of, expr.operands[:2])
                return value if builder.is_value(holds, 1) else _bare_check(expr, holds, value)
            case "reduce" if expr.operands[0].is_constant and expr.type != REAL:
                if 0 < expr.operands[0].payload <= LONGEST_UNROLLED_SUM:
                    return self._unrolled(expr)
        operands = [self.of(each) for each in expr.operands]
        if operands and all(each.is_constant for each in operands):
            if expr.op in OPERATORS:
                return builder.apply(expr.op, expr.type, *operands)
            if expr.op == "lookup" and 0 <= operands[0].payload < len(expr.payload):
                return builder.lookup(expr.payload, operands[0], expr.type, balls=expr.precise)
        return _tightened(expr.replace(operands)) if operands else expr

    def _read(self, expr: Expr) -> Expr:
        held, index = self.values[expr.payload], self.of((*expr.operands, builder.ZERO)[0])
        if not held:
            raise TooComplexError
        if index.is_constant:
            value = held[min(max(index.payload, 0), len(held) - 1)]
        else:
            value = _selection("switch", index, held)
        if value.op == "read" and expr.high - expr.low < value.high - value.low:
            return Expr("read", value.type, value.operands, value.payload, (expr.low, expr.high))
        return value

    def _unrolled(self, expr: Expr) -> Expr:
        (op, counter), (count, _, term) = expr.payload, expr.operands
        rounds = ({**self.values, counter: (builder.constant(at),)} for at in range(count.payload))
        terms = [Substitution(self.interner, values).of(term) for values in rounds]

        def combined(left: Expr, right: Expr) -> Expr:
            if op == "add":
                return builder.add(left, right)
            return builder.apply(op, expr.type, left, right, bounds=(expr.low, expr.high))

        return (
            reduce(combined, terms)
            if op != "multiply"
            else expr.replace(
                [count, expr.operands[1], _selection("switch", builder.read(counter), terms)]
            )
        )


def _tightened(expr: Expr) -> Expr:
    """A variable's bounds were the widest that it could have; those of its value are narrower."""
    is_plain = all(each.type == INTEGER for each in (expr, *expr.operands))
    if is_plain and expr.op in _WITH_BOUNDS:
        found = _WITH_BOUNDS[expr.op](*expr.operands)
        low, high = max(expr.low, found.low), min(expr.high, found.high)
        expr.low, expr.high = (low, high) if low <= high else (expr.low, expr.high)
    return expr


def _bare_check(check: Expr, holds: Expr, value: Expr) -> Expr:
    fault = check.payload
    fault = fault._replace(spans=fault.spans[:1]) if len(fault.spans) > 1 else fault
    return Expr("check", check.type, (holds, value), fault, (check.low, check.high))


def _selection(op: str, index: Expr, options: Sequence[Expr]) -> Expr:
    """A next value is a position at first and at last, and in between a member of its domain."""
    type = builder.joined([option.type for option in options]) or INTEGER
    if type == REAL:
        options = [builder.retyped(option, REAL) for option in options]
    bounds = min(option.low for option in options), max(option.high for option in options)
    return Expr(op, BOOL if type == BOOL else type, (index, *options), None, bounds)
