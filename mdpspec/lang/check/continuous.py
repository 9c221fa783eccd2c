"""Finds how each continuous draw is used, so that the model can hold exact figures for it.

Added linearly to a reward, it counts with its mean. Compared with thresholds or rounded, it needs
only the probability of each interval between them.
"""

from mdpspec.core.distributions import NORMAL
from mdpspec.ir import builder, traversal
from mdpspec.ir.arithmetic import BEYOND, NOT_FINITE
from mdpspec.ir.nodes import REAL, Assign, Block, Draw, Expr, For, Pay, Statement, Var, While
from mdpspec.lang.check import draws
from mdpspec.lang.check.containers import Items
from mdpspec.lang.check.context import Context
from mdpspec.support.diagnostics import SpecError, error, listing

HINT = "add it to the reward, compare it bare with a threshold, or pass it bare to `round`"
ADDED, COMPARED, ROUNDED = "added to the reward", "compared", "rounded"


def classify(context: Context, body: Block, block: Block | None = None) -> Block:
    """The block, by default the whole body, with the cuts or bins of each continuous draw."""
    classified: list[Statement] = []
    for statement in body if block is None else block:
        inner = [classify(context, body, each) for each in traversal.inner_blocks(statement)]
        if isinstance(statement, Draw) and statement.law >= NORMAL:
            classified.append(_Uses(context, body, statement).classified())
        else:
            classified.append(traversal.with_blocks(statement, inner))
    return tuple(classified)


class _Uses:
    def __init__(self, context: Context, body: Block, draw: Draw) -> None:
        self.context, self.draw, self.span = context, draw, draw.span
        self.ways: set[str] = set()
        self.roundings: set[str] = set()
        self.cuts: list[Expr] = []
        self.linear = {draw.target}  # The variables that are linear in the draw,
        self.copies = {draw.target}  # and those that are the draw itself.
        self.assigned = [s.target for s in traversal.walk(body) if isinstance(s, Assign)]
        self.definitions: dict[Var, list[Expr] | None] = {}  # Of variables set after the draw.
        self.is_drawn = False
        count = 0
        while count != len(self.linear):  # A fixed point, as loops carry values back.
            count, self.is_drawn, self.cuts, self.definitions = len(self.linear), False, [], {}
            self._block(body)

    def classified(self) -> Draw:
        if len(self.ways) > 1:
            ways = listing(sorted(self.ways))
            hint = "use it in one way only; for a payout with a threshold, round it to whole units"
            raise error(
                f"this continuous draw is used in more than one way: {ways}", self.draw.span, hint
            )
        if ROUNDED in self.ways:
            halves = "round" in self.roundings
            width = 0.5 if halves and len(self.roundings) > 1 else 1.0
            return self.draw._replace(
                bins=(builder.constant(width), builder.constant(0.5 * halves))
            )
        if not self.cuts:
            return self.draw
        cuts = [builder.retyped(cut, REAL) for cut in self.cuts]
        cuts = [Expr("lenient", REAL, (cut,)) if cut.can_fail else cut for cut in cuts]
        prepare, address = draws.stored(self.context, Items(cuts), self.draw.span)
        return self.draw._replace(prepare=prepare, cuts=(address, builder.constant(len(cuts))))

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
        carrying = [expr for expr in traversal.expressions(statement) if self._carries(expr)]
        match statement:
            case Pay() if carrying:
                self.ways.add(ADDED)
            case Assign(target, value) if carrying == [value] and target.role == "local":
                self._note_linear(statement)
            case _ if carrying:
                raise self._misuse()
        if isinstance(statement, Assign | Draw) and self.is_drawn:
            self._note_definition(statement)
        for inner in traversal.inner_blocks(statement):
            self._block(inner)

    def _note_linear(self, setting: Assign) -> None:
        """An assignment without a span is one side of `d1 if c else d2`, so it runs but once."""
        target, is_bare = setting.target, self._is_bare(setting.value)
        if target in self.copies and not is_bare:
            raise self._misuse()
        self.linear.add(target)
        if is_bare and (self.assigned.count(target) == 1 or setting.span is None):
            self.copies.add(target)

    def _note_definition(self, statement: Assign | Draw) -> None:
        """A `let` after the draw can be substituted, if all that it reads is known at the draw."""
        target, definition = statement.target, None
        if isinstance(statement, Assign) and self.assigned.count(target) == 1:
            definition = self._at_the_draw(statement.value) if target.role == "local" else None
        self.definitions[target] = definition

    def _is_bare(self, expr: Expr) -> bool:
        expr = expr.operands[1] if _is_size_check(expr) else expr
        return expr.op == "read" and expr.payload in self.copies

    def _carries(self, expr: Expr) -> bool:
        """Whether the value is linear in the draw, and not free of it. Other uses are noted."""
        if expr.op == "read" and expr.payload in self.linear:
            return True
        if not expr.reads & self.linear or self._note_bare_use(expr):
            return False
        if expr.op == "reduce":
            self.definitions[expr.payload[1]] = _rounds(int(expr.operands[0].high))
        operands = expr.operands[1:] if _is_size_check(expr) else expr.operands
        carrying = [self._carries(operand) for operand in operands]
        if any(carrying) and not _is_linear(expr, carrying):
            raise self._misuse()
        return any(carrying)

    def _note_bare_use(self, expr: Expr) -> bool:
        rest = [operand for operand in expr.operands if not self._is_bare(operand)]
        if expr.op in ("floor", "ceil", "round") and not rest:
            self.ways.add(ROUNDED)
            self.roundings.add(expr.op)
            return True
        if expr.op in ("less", "at_most") and len(rest) == 1:
            cuts = self._at_the_draw(rest[0])
            if cuts is None:
                message = "a continuous draw is compared with something not known when it is drawn"
                raise error(message, self.span, "work out the threshold first, and draw after it")
            self.ways.add(COMPARED)
            self.cuts += cuts
            return True
        return False

    def _at_the_draw(self, expr: Expr) -> list[Expr] | None:
        """The expression's possible values, in terms of what is known when the draw is made."""
        if expr.reads & self.linear:
            return None
        options = [expr]
        for var in [var for var in self.definitions if var in expr.reads]:
            if (definitions := self.definitions[var]) is None:
                return None
            self.context.spend(len(options) * len(definitions) * expr.size * 25, self.span)
            options = [_substituted(each, var, value) for each in options for value in definitions]
        return options

    def _misuse(self) -> SpecError:
        return error("a continuous draw cannot be used like this", self.span, HINT)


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
        case "choose" | "switch" | "then":
            return not carrying[0]
        case "check":
            return len(carrying) == 1 or not carrying[0]
        case "reduce":
            return bool(expr.payload[0] == "add")
    return False


def _rounds(count: int) -> list[Expr]:
    return [builder.constant(index) for index in range(count)]


def _substituted(expr: Expr, var: Var, value: Expr) -> Expr:
    if var not in expr.reads:
        return expr
    if expr.op == "read" and expr.payload is var:
        return value
    return expr.replace([_substituted(operand, var, value) for operand in expr.operands])
