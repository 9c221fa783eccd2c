"""Finds how each continuous draw is used, so that the model can hold exact figures for it.

Every value that carries the draw must be piecewise linear in it. The draw is cut wherever such a
value has a kink, meets a threshold or is rounded differently. Between two cuts all that depends on
the draw is constant or linear, so the conditional mean can stand for the whole interval.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from mdpspec.core.distributions import NORMAL
from mdpspec.ir import builder, traversal
from mdpspec.ir.arithmetic import BEYOND, NOT_FINITE
from mdpspec.ir.nodes import REAL, Assign, Block, Draw, Expr, For, Pay, Statement, Var, While
from mdpspec.lang.check import draws
from mdpspec.lang.check.containers import Constants, Items, Series, concatenation
from mdpspec.lang.check.context import Context
from mdpspec.support.diagnostics import Span, SpecError, error

HINT = (
    "it may pass through sums, products with known values, `min`, `max`, `abs` and `clamp`, "
    "and then be paid, compared, rounded or given to `nearest`"
)
MOST_ROUNDED_CUTS = 10_000
MOST_LINES = 1000
WIDE_BIN = 2.0**40  # For a slope of 0.
EVERYWHERE: builder.Bounds = (-math.inf, math.inf)


class Line(NamedTuple):
    """slope * draw + offset, in terms of what is known when the draw is made."""

    slope: Expr
    offset: Expr

    def __neg__(self) -> "Line":
        return Line(*(e if _is_zero(e) else builder.negate(e) for e in self))

    def plus(self, other: "Line") -> "Line":
        return Line(*map(builder.add, self, other))

    def times(self, factor: Expr) -> "Line":
        return Line(*(e if _is_zero(e) else builder.multiply(e, factor) for e in self))

    def over(self, divisor: Expr) -> "Line":
        return Line(*(e if _is_zero(e) else _quotient(e, divisor) for e in self))

    def reaches(self, level: Expr) -> Expr:
        """The draw at which the line has this level."""
        gap = builder.subtract(level, self.offset)
        return _lenient(builder.retyped(_quotient(gap, self.slope), REAL))


BARE = Line(builder.ONE, builder.ZERO)


class Rounding(NamedTuple):
    lines: list[Line]
    edge: float  # Where in each unit the result changes.
    results: builder.Bounds  # Beyond these, all results do the same.
    span: Span


def classify(context: Context, body: Block, hint: str = HINT, block: Block | None = None) -> Block:
    """The block, by default the whole body, with the cuts or bins of each continuous draw."""
    classified: list[Statement] = []
    for statement in body if block is None else block:
        inner = [classify(context, body, hint, each) for each in traversal.inner_blocks(statement)]
        if isinstance(statement, Draw) and statement.law >= NORMAL:
            classified.append(_Uses(context, body, statement, hint).classified())
        else:
            classified.append(traversal.with_blocks(statement, inner))
    return tuple(classified)


class _Uses:
    def __init__(self, context: Context, body: Block, draw: Draw, hint: str) -> None:
        self.context, self.draw, self.span, self.hint = context, draw, draw.span, hint
        self.is_paid = False
        self.carriers = {draw.target}  # The variables that carry the draw.
        self.settings: dict[Var, list[Assign]] = {}
        for setting in (each for each in traversal.walk(body) if isinstance(each, Assign)):
            self.settings.setdefault(setting.target, []).append(setting)
        count = 0
        while count != len(self.carriers):  # A fixed point, as loops carry values back.
            count = len(self.carriers)
            self._survey(body)

    def _survey(self, body: Block) -> None:
        self.is_drawn, self.is_bare = False, True
        self.thresholds: list[Expr] = []
        self.kinks: list[Expr] = []
        self.ladders: list[Series] = []  # Many thresholds each.
        self.roundings: list[Rounding] = []
        self.definitions: dict[Var, list[Expr] | None] = {}  # Of variables set after the draw.
        self.seen: dict[tuple[Expr, builder.Bounds], bool] = {}
        self._block(body)

    def classified(self) -> Draw:
        is_only_rounded = not (self.is_paid or self.thresholds or self.ladders)
        if self.roundings and is_only_rounded and (bins := self._bins()):
            return self.draw._replace(bins=bins)
        ladders = self.ladders + [cuts for each in self.roundings for cuts in _rounded_cuts(each)]
        singles = self.thresholds + self.kinks * self.is_paid
        if not (singles or ladders):
            return self.draw
        cuts = reduce(concatenation, [Items(singles)] * bool(singles) + ladders)
        prepare, address = draws.stored(self.context, cuts, self.draw.span)
        draw = self.draw._replace(prepare=prepare, cuts=(address, cuts.length))
        if self.is_paid:
            return draw._replace(pieces="paid")
        return draw if self.is_bare and not self.roundings else draw._replace(pieces="mean")

    def _bins(self) -> tuple[Expr, Expr] | None:
        """Equal intervals without end, if they serve every rounding."""
        lines = {line for each in self.roundings for line in each.lines}
        if len(lines) != 1:
            return None
        (line,), edges = lines, {each.edge for each in self.roundings}
        width = _quotient(builder.constant(1 / len(edges)), builder.absolute(line.slope))
        is_flat = builder.compare("==", line.slope, builder.ZERO)
        width = builder.choose(is_flat, builder.constant(WIDE_BIN), width)
        return _lenient(width), line.reaches(builder.constant(max(edges)))

    def _block(self, block: Block) -> None:
        for statement in block:
            self.span = statement.span or self.span
            self._statement(statement)
            self.is_drawn |= statement is self.draw

    def _statement(self, statement: Statement) -> None:
        if isinstance(statement, For | While) and self.is_drawn:
            self.definitions |= dict.fromkeys(traversal.writes(statement.body))
            if isinstance(statement, For):
                self.definitions[statement.counter] = _rounds(statement.rounds)
        self.seen.clear()
        carrying = [expr for expr in traversal.expressions(statement) if self._carries(expr)]
        match statement:
            case Pay() if carrying:
                self.is_paid = True
            case Assign(target, value) if carrying == [value] and target.role == "local":
                self.is_bare &= value.op == "read"
                self.carriers.add(target)
            case _ if carrying:
                raise self._misuse()
        if isinstance(statement, Assign | Draw) and self.is_drawn:
            self._note_definition(statement)
        for inner in traversal.inner_blocks(statement):
            self._block(inner)

    def _note_definition(self, statement: Assign | Draw) -> None:
        """A `let` after the draw can be substituted, if all that it reads is known at the draw."""
        target, definition = statement.target, None
        if isinstance(statement, Assign) and len(self.settings[target]) == 1:
            definition = self._at_the_draw(statement.value) if target.role == "local" else None
        self.definitions[target] = definition

    def _carries(self, expr: Expr, matters: builder.Bounds = EVERYWHERE) -> bool:
        """Whether the value is piecewise linear in the draw, and not piecewise constant.

        Its cuts are noted. Beyond the bounds in `matters`, the value makes no difference.
        """
        if not expr.reads & self.carriers:
            return False
        if (expr, matters) not in self.seen:
            self.seen[expr, matters] = (
                expr.payload in self.carriers
                if expr.op == "read" and not expr.operands
                else self._passes_on(expr, matters)
            )
        return self.seen[expr, matters]

    def _passes_on(self, expr: Expr, matters: builder.Bounds) -> bool:
        if _is_size_check(expr):
            return self._carries(expr.operands[1], matters)
        if expr.op == "reduce":
            self.definitions[expr.payload[1]] = _rounds(int(expr.operands[0].high))
        carrying = [
            self._carries(operand, _mattering(expr, at, matters))
            for at, operand in enumerate(expr.operands)
        ]
        if not any(carrying) or _is_linear(expr, carrying):
            return any(carrying)
        if expr.op in ("min", "max", "abs"):
            self.kinks += _crossings(self._differences(expr))
            self.is_bare = False
            return True
        self._note_steps(expr, matters)
        return False

    def _note_steps(self, expr: Expr, matters: builder.Bounds) -> None:
        """For an operator that makes a step function of what carries the draw."""
        if expr.op in ("less", "at_most", "equal", "unequal"):
            gaps = self._differences(expr)
            if expr.op.endswith("equal") and not any(_is_zero(gap.slope) for gap in gaps):
                raise self._misuse()
            self.thresholds += _crossings(gaps)
            return
        if expr.op not in ("rank", "floor", "ceil", "round"):
            raise self._misuse()
        lines = [line for line in self._lines(expr.operands[0]) if not _is_zero(line.slope)]
        if expr.op == "rank":
            self.ladders += [_ladder(line, Constants(expr.payload, REAL)) for line in lines]
        else:
            results = max(matters[0], expr.low), min(matters[1], expr.high)
            self.roundings.append(Rounding(lines, 0.5 * (expr.op == "round"), results, self.span))

    def _differences(self, expr: Expr) -> list[Line]:
        """The lines of the first operand less the second, if there is one."""
        lines = [self._lines(operand) for operand in expr.operands]
        return _sums(lines[0], [-line for line in lines[1]]) if lines[1:] else lines[0]

    def _lines(self, expr: Expr) -> list[Line]:
        """At every value of the draw, the expression lies on one of these."""
        if not self._carries(expr):
            return [Line(builder.ZERO, each) for each in self._known(expr)]
        lines = list(dict.fromkeys(self._carried_lines(expr)))
        if len(lines) > MOST_LINES:
            raise error("a continuous draw is cut in too many ways here", self.span)
        self.is_bare &= lines == [BARE]
        return lines

    def _carried_lines(self, expr: Expr) -> list[Line]:
        match expr.op, expr.operands:
            case "read", _:
                return self._lines_of_variable(expr.payload)
            case "add", (left, right):
                return _sums(self._lines(left), self._lines(right))
            case "subtract", _:
                return self._differences(expr)
            case "negate" | "abs", (only,):
                lines = self._lines(only)
                return [-line for line in lines] + lines * (expr.op == "abs")
            case "multiply", (left, right):
                carrier, factor = (left, right) if self._carries(left) else (right, left)
                return [a.times(b) for a in self._lines(carrier) for b in self._known(factor)]
            case "divide", (left, right):
                return [a.over(b) for a in self._lines(left) for b in self._known(right)]
            case "check" | "then", (_, value, *_):
                return self._lines(value)
            case "reduce", _:
                raise self._misuse()
        options = expr.operands[expr.op in ("choose", "switch") :]
        return [line for option in options for line in self._lines(option)]

    def _lines_of_variable(self, var: Var) -> list[Line]:
        """An assignment without a span is one side of `d1 if c else d2`, so it runs but once."""
        if var is self.draw.target:
            return [BARE]
        settings = self.settings[var]
        if settings[1:] and (var.name != "either" or any(each.span for each in settings)):
            hint = "name each stage with `let`, not with one `var`"
            raise error("a continuous draw cannot be used like this", self.span, hint)
        values = [each.value for each in settings if self._carries(each.value)]
        return [line for value in values for line in self._lines(value)]

    def _known(self, expr: Expr) -> list[Expr]:
        if (options := self._at_the_draw(expr)) is None:
            message = "a continuous draw is combined with something not known when it is drawn"
            raise error(message, self.span, "work that out first, and draw after it")
        return options

    def _at_the_draw(self, expr: Expr) -> list[Expr] | None:
        """The expression's possible values, in terms of what is known when the draw is made."""
        if expr.reads & self.carriers:
            return None
        options = [expr]
        for var in [var for var in self.definitions if var in expr.reads]:
            if (definitions := self.definitions[var]) is None:
                return None
            self.context.spend(len(options) * len(definitions) * expr.size * 25, self.span)
            options = [
                traversal.substituted(each, var, value) for each in options for value in definitions
            ]
        return options

    def _misuse(self) -> SpecError:
        return error("a continuous draw cannot be used like this", self.span, self.hint)


def _is_zero(expr: Expr) -> bool:
    return expr.is_constant and not expr.payload


def _lenient(expr: Expr) -> Expr:
    return Expr("lenient", REAL, (expr,)) if expr.can_fail else expr


def _quotient(part: Expr, whole: Expr) -> Expr:
    """0 where the divisor is 0, since a cut too many does no harm."""
    if builder.is_value(whole, 1):
        return part
    is_zero = builder.compare("==", whole, builder.ZERO)
    return builder.choose(
        is_zero, builder.constant(0.0), builder.apply("divide", REAL, part, whole)
    )


def _sums(left: list[Line], right: list[Line]) -> list[Line]:
    return [one.plus(other) for one in left for other in right]


def _crossings(lines: list[Line]) -> list[Expr]:
    return [line.reaches(builder.ZERO) for line in lines if not _is_zero(line.slope)]


def _ladder(line: Line, levels: Constants) -> Series:
    return Series(levels.length, lambda at: line.reaches(levels.at(at)))


def _rounded_cuts(rounding: Rounding) -> list[Series]:
    low, high = rounding.results
    if not high - low <= MOST_ROUNDED_CUTS:
        message = "a continuous draw that is also used in another way is rounded without bounds"
        hint = "give the result both bounds where it is rounded, as in `clamp(round(z), 0, n)`"
        raise error(message, rounding.span, hint)
    levels = Constants(np.arange(math.floor(low), max(high, low) + 1.0) + rounding.edge, REAL)
    return [_ladder(line, levels) for line in rounding.lines]


def _mattering(expr: Expr, place: int, matters: builder.Bounds) -> builder.Bounds:
    """The bounds beyond which an operand makes no difference, given those of the result."""
    low, high = matters
    other = expr.operands[place - 1]
    match expr.op:
        case "same" | "real":
            return matters
        case "min":
            return low, min(high, other.high)
        case "max":
            return max(low, other.low), high
        case "add":
            return low - other.high, high - other.low
        case "subtract":
            return (
                (other.low - high, other.high - low)
                if place
                else (low + other.low, high + other.high)
            )
    return EVERYWHERE


def _is_size_check(expr: Expr) -> bool:
    """Such a check compares the value with a bound, but the spec does not."""
    return expr.op == "check" and expr.payload.message in (NOT_FINITE, BEYOND)


def _is_linear(expr: Expr, carrying: list[bool]) -> bool:
    match expr.op:
        case "add" | "subtract" | "negate" | "same" | "real":
            return True
        case "multiply":
            return not all(carrying)
        case "divide":
            return not carrying[1]
        case "choose" | "switch" | "then" | "check":
            return not carrying[0]
        case "reduce":
            return bool(expr.payload[0] == "add")
    return False


def _rounds(count: int) -> list[Expr]:
    return [builder.constant(index) for index in range(count)]
