"""What the checker knows as it goes: the spec's names, the faults so far, and the work spent."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from mdpspec.core.domains import FIRST_SYMBOL
from mdpspec.core.grid import DIRECTIONS, Grid
from mdpspec.ir import balls as precise
from mdpspec.ir import builder as sc
from mdpspec.ir import evaluation
from mdpspec.ir.error_bounds import Analysis
from mdpspec.ir.nodes import Expr, Type, Var, Vocabulary
from mdpspec.lang.check.containers import Value
from mdpspec.lang.check.files import SpecFile
from mdpspec.lang.syntax import nodes as syntax
from mdpspec.support.arrays import Array
from mdpspec.support.diagnostics import Diagnostic, Span, SpecError, error, listing
from mdpspec.support.limits import Refusal, limit, refusal

if TYPE_CHECKING:
    from mdpspec.lang.check.boards import Board
    from mdpspec.lang.check.variables import StateVariable

T = TypeVar("T")

# How names read the state. In "state" a name is the value at the start of the step; "step" also
# has primes; in "latest" a name is the next value so far; "none" sees no state.
View: TypeAlias = Literal["state", "step", "latest", "none"]

_INSTEAD_OF_CONSTANT = {
    "a set": "the elements of a list may vary: write `[a, b]`",
    "a table's keys": "write a `chance:` block, or draw the change and then add it",
    "the length of a list": "only in `sum`, `min`, `len` and their like may a filter vary",
    "a `cell` line": "only a cell's `reward` or `cost` may depend on it",
}


class NeedsUnrolling(Exception):
    """A constant is needed and these loop variables are in the way. Their loop is written out."""

    def __init__(self, counters: frozenset[Var], otherwise: SpecError) -> None:
        self.counters, self.otherwise = counters, otherwise


class DataError(SpecError):
    """A fault in the values alone, which a branch that the parameters rule out may have."""


class Once(Generic[T]):
    """A declaration, checked on first use, so that they can come in any order."""

    def __init__(self, context: "Context", name: syntax.Name, make: Callable[[], T]) -> None:
        self.context, self.name, self.make = context, name, make
        self.made: list[T] = []
        self.failed = self.reads_state = False

    def get(self) -> T:
        context = self.context
        if not self.made and not self.failed:
            reads_before = context.state_reads
            with context.collecting(), context.entering(self.name):
                self.made.append(self.make())
            self.failed, self.reads_state = not self.made, context.state_reads > reads_before
        if self.failed:
            raise SpecError  # Its fault has been recorded.
        context.state_reads += self.reads_state
        return self.made[0]


class Scope(NamedTuple):
    """The names in sight. A `Var` among the locals can change; None failed to be defined."""

    context: "Context"
    view: View
    locals: dict[str, Value | Var | None]
    place: str = "this"  # What is being checked, for messages.
    calls: tuple[syntax.Name, ...] = ()  # The functions whose bodies these are.

    def binding(self, name: syntax.Name, value: Value | Var | None) -> "Scope":
        return self._replace(locals={**self.locals, name.text: value})


class Context:
    def __init__(self, file: SpecFile) -> None:
        self.file = file
        self.faults: list[Diagnostic] = []
        self.declared: dict[str, syntax.Name] = {}  # Every name of a value, where it is declared.
        self.constants: dict[str, Callable[[View], Once[Value]]] = {}
        self.variables: dict[str, Once[StateVariable]] = {}
        self.formulas: dict[str, syntax.Expression] = {}  # What each `let` says.
        self.functions: dict[str, syntax.Definition] = {}
        self.families: dict[str, frozenset[int]] = {}  # For a symbol, all that share a set with it.
        self.board: Once[Board] | None = None
        self.grid: Grid | None = None
        self.locals: dict[str, syntax.Name] = {}  # Every local met so far, in sight or not.
        self.texts: dict[str, Span] = {}  # Where each string was written.
        self.drawn = Var("drawn", Type("real"), "shared", 0)
        self.state_reads = 0
        self.inlined = 0  # The calls written out so far inside the outermost call of a `def`.
        self._symbols = {name: FIRST_SYMBOL + code for code, name in enumerate(DIRECTIONS)}
        self._entered: list[syntax.Name] = []
        self._operations_left = limit("operations")

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(tuple(self._symbols), self.grid)

    def code(self, name: str) -> int:
        return self._symbols.setdefault(name, FIRST_SYMBOL + len(self._symbols))

    def symbol(self, name: str) -> Expr:
        """A symbol, or a string, which is the same thing spelt in quotes."""
        code = self.code(name)
        return sc.constant(code, Type("symbol", self.families.get(name) or frozenset({code})))

    def read(self, var: Var, index: Expr | None = None) -> Expr:
        """The value of a variable that can change."""
        is_cell = var.type.kind == "cell" and self.grid is not None
        return sc.read(
            var, index, (0, len(self.grid.places) - 1) if is_cell and self.grid else None
        )

    def require_board(self, span: Span) -> "Board":
        if self.board is None:
            raise error(f"`{span.text}` needs a grid", span, "declare one with `grid`")
        return self.board.get()

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Record a fault and go on, so that independent ones are reported together."""
        try:
            yield
        except Refusal:
            raise
        except SpecError as problem:
            self.faults += problem.diagnostics

    @contextmanager
    def entering(self, name: syntax.Name) -> Iterator[None]:
        require_no_cycle(name, self._entered)
        self._entered.append(name)
        try:
            yield
        finally:
            self._entered.pop()

    def spend(self, operations: int, span: Span, ahead: int = 0) -> None:
        """Count work; refuse at once if the work that is known to lie `ahead` cannot fit."""
        self._operations_left -= operations
        if self._operations_left < ahead:
            needed = limit("operations") - self._operations_left + ahead
            finding = f"working out the constants takes at least {needed:,} operations"
            raise refusal("operations", finding, span)

    def evaluate(
        self, expr: Expr, loops: dict[Var, Array], span: Span, active: Any = True
    ) -> Array:
        """An expression of nothing but these loop variables, for all of their values."""
        size = np.broadcast(0, *(loops[var] for var in expr.reads)).size
        self.spend(size * max(1, evaluation.cost(expr)), span)
        try:
            return evaluation.evaluate(expr, loops, active)
        except evaluation.CheckFailed as failed:
            types = (operand.type for operand in failed.check.operands[2:])
            shown = list(map(self.vocabulary.value, types, failed.shown))
            notes = [
                f"{v.name} = {at}" for v, at in failed.where.items() if v.name in ("row", "col")
            ]
            notes = [f"where {' and '.join(notes)}"] if notes else []
            raise DataError(failed.check.payload.diagnostic(shown, notes)) from None

    def constant(self, expr: Expr, span: Span, what: str) -> Expr:
        """The expression's one value. `what` needs it: "a range"."""
        if expr.reads:
            raise not_constant(expr.reads, span, what)
        if expr.is_constant:
            return expr
        found = sc.constant(self.evaluate(expr, {}, span).item(), expr.type)
        if (ball := self.balls(expr, {}, ())) is not None:
            found.precise = precise.entry(ball)
        return found

    def balls(self, expr: Expr, loops: dict[Var, Array], shape: Sequence[int]) -> Array | None:
        """What `evaluate` rounds, as a table of balls; None if the doubles say as much."""
        if expr.type.kind != "real" or (expr.is_constant and precise.is_plain(expr)):
            return None
        if expr.is_constant:
            return np.broadcast_to(precise.table_of([precise.of(expr)])[0], (*shape, 4))
        found = Analysis({}).improved(expr)
        value, error = (
            evaluation.evaluate(e, loops, np.False_) for e in (found.value, found.error())
        )
        table = precise.table_of_doubles(value, error, found.denominator)
        return np.broadcast_to(np.nan_to_num(table), (*shape, 4))


def require_no_cycle(name: syntax.Name, entered: Sequence[syntax.Name]) -> None:
    if name in entered:
        first, *others = sorted(entered[entered.index(name) :], key=lambda each: each.span.start)
        through = f", through {listing(f'`{each.text}`' for each in others)}" if others else ""
        hint = "declarations cannot be recursive or form a cycle"
        raise error(f"`{first.text}` is defined in terms of itself{through}", first.span, hint)


def not_constant(reads: frozenset[Var], span: Span, what: str) -> Exception:
    causes = sorted({var.name for var in reads if var.role != "loop"})
    names = {"drawn": "a drawn parameter", "action": "the action"}
    cause = listing(names.get(name, f"`{name}`") for name in causes) or "a loop"
    hint = _INSTEAD_OF_CONSTANT.get(what) or (
        "take the widest constant set, and narrow it with a condition, a guard or weights"
    )
    problem = error(f"{what} must be constant, but this depends on {cause}", span, hint)
    return problem if causes else NeedsUnrolling(reads, problem)
