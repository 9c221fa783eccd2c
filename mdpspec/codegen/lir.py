"""The low-level IR: the step function as typed, structured code, from which both targets print.

Its only types are the 64-bit integer, which also holds a bool, and the real. Conversions are
explicit, and no value can fail or loop: checks and loops are statements. It holds no text of the
spec. Addresses and the numbers of labels are filled in by `code.Code`, once liveness is known.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol, TypeAlias

Type: TypeAlias = Literal["integer", "real"]
TableKind: TypeAlias = Literal["int32", "int64", "float64"]


class Constant(NamedTuple):
    type: Type
    number: int | float


class Variable:
    """A scalar: a word of the machine's memory if it has an address, else a register."""

    __slots__ = ("address", "number", "type")

    def __init__(self, type: Type, number: int = -1, address: int | None = None) -> None:
        self.type, self.number, self.address = type, number, address


class Table:
    """Constants outside the machine's memory. The word at `address` points to them."""

    __slots__ = ("address", "kind", "type")

    def __init__(self, kind: TableKind) -> None:
        self.kind, self.address = kind, -1
        self.type: Type = "real" if kind == "float64" else "integer"

    @property
    def name(self) -> str:
        return f"{self.kind}_at_{self.address}"


class Element(NamedTuple):
    """An entry of a table, or of the array in memory that begins at a variable."""

    type: Type
    array: Variable | Table
    position: "Value"
    size: int


class Apply(NamedTuple):
    """`op` is a key of `OPERATORS`, whose operands then have one type; or one of these:

    promote   an integer as a real, where Python would convert it by itself
    select    condition, yes, no: only the one chosen is evaluated
    """

    type: Type
    op: str
    operands: tuple["Value", ...]
    size: int


Value: TypeAlias = Constant | Variable | Element | Apply


class Target(Protocol):
    """A label."""

    number: int


class Set(NamedTuple):
    place: Variable | Element
    value: Value


class If(NamedTuple):
    test: Value
    yes: "Block"
    no: "Block"


class While(NamedTuple):
    test: Value
    body: "Block"


class For(NamedTuple):
    """Counts from 0."""

    counter: Variable
    rounds: Value
    body: "Block"


class Return(NamedTuple):
    """Gives the driver a status, or a label at which to resume."""

    result: int | Target

    @property
    def number(self) -> int:
        return self.result if isinstance(self.result, int) else self.result.number


class Jump(NamedTuple):
    """Goes on at a later label. Nothing follows it on its path through the segment."""

    target: Target


Statement: TypeAlias = Set | If | While | For | Return | Jump
Block: TypeAlias = list[Statement]
Function: TypeAlias = dict[int, Block]  # The segment of each label that has one, in order.

_TESTS = frozenset(("equal", "unequal", "less", "at_most", "not"))
_TO_INTEGER = frozenset(("floor", "ceil", "round", "integer"))
_ON_BOTH_TYPES = _TESTS | _TO_INTEGER | {"add", "subtract", "multiply", "quotient", "remainder"}
_ON_BOTH_TYPES |= {"power", "negate", "abs", "min", "max", "and", "or", "bit_and", "real"}


def integer(number: int) -> Constant:
    return Constant("integer", number)


def size(value: Value) -> int:
    """The number of nodes in a value."""
    return value.size if isinstance(value, Apply | Element) else 1


def element(array: Variable | Table, position: Value) -> Element:
    return Element(array.type, array, position, 1 + size(position))


def converted(value: Value, type: Type) -> Value:
    if value.type == type:
        return value
    assert type == "real", "only rounding makes an integer of a real"
    return Apply(type, "promote", (value,), size(value))


def apply(op: str, *operands: Value) -> Apply:
    """An operator, with its operands promoted to one type. A function of reals is the default."""
    common = _common_type(operands) if op in _ON_BOTH_TYPES else "real"
    result = "integer" if op in _TESTS or op in _TO_INTEGER else "real" if op == "real" else common
    promoted = tuple(converted(each, common) for each in operands)
    return Apply(result, op, promoted, 1 + sum(map(size, operands)))


def select(test: Value, yes: Value, no: Value) -> Apply:
    type = _common_type((yes, no))
    operands = test, converted(yes, type), converted(no, type)
    return Apply(type, "select", operands, 1 + sum(map(size, operands)))


def _common_type(values: Sequence[Value]) -> Type:
    return "real" if "real" in [each.type for each in values] else "integer"
