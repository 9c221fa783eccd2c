"""Evaluates many guards at once, and finds those that exclude each other.

Each guard is put in disjunctive normal form over terms: small integers, mostly variables. Each cube
(conjunction) gets a bit, and each term a table from its value to the cubes that allow that value.
The cubes that hold in a state are then the bitwise and of one entry for each term. This is the
bit-vector method that routers use to match packets against rules.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from mdpspec.ir import builder as sc
from mdpspec.ir.nodes import INTEGER, REAL, Expr, Var

BITS = 52  # In a word, which must stay an integer of the IR.
MOST_CUBES = 16  # For one guard. Past this, a part of it becomes a term of its own.
MOST_VALUES = 2**16  # Of a term.
SHORT_TABLE = 256  # A longer one is cut down to the part in which its entries differ.
_TESTS = ("equal", "unequal", "less", "at_most")

Cube = dict[Expr, int]  # For some terms, the set of values allowed: bit 0 is the term's lowest.
Cover = list[Cube]


class Word(NamedTuple):
    """Some cubes of a list of guards. Those of one guard have neighbouring bits."""

    holding: Expr  # The bits of the cubes that hold.
    bits: dict[int, int]  # By the guard's place in the list.


class Guards:
    def __init__(self) -> None:
        self._terms: dict[Hashable, Expr] = {}
        self._numbered: dict[Expr, Expr] = {}

    def cover(self, guard: Expr, wanted: bool = True) -> Cover:
        """The cubes in whose union the guard has the wanted truth value."""
        match guard.op, guard.operands:
            case "constant", _:
                return [{}] if bool(guard.payload) == wanted else []
            case "not", (operand,):
                return self.cover(operand, not wanted)
            case "and" | "or", (left, right):
                covers = self.cover(left, wanted), self.cover(right, wanted)
                if (guard.op == "or") == wanted:
                    union = _merged(covers[0] + covers[1])
                    return union if len(union) <= MOST_CUBES else self._whole(guard, wanted)
                if len(covers[0]) * len(covers[1]) <= MOST_CUBES:
                    return _product(*covers)
                if len(covers[0]) > len(covers[1]):
                    return _product(self._whole(left, wanted), covers[1])
                return _product(covers[0], self._whole(right, wanted))
            case "choose", (first, _, otherwise) if wanted and sc.is_value(otherwise, 0):
                # An `&` whose right side can fail, and so must wait for its left.
                return _product(self.cover(first), self._whole(guard, wanted))
            case op, (left, right) if op in _TESTS:
                return self._comparison(op, left, right, wanted)
        return self._whole(guard, wanted)

    def _whole(self, guard: Expr, wanted: bool) -> Cover:
        return self._atom(sc.retyped(guard, guard.type, (0, 1)), 1 << wanted)

    def _comparison(self, op: str, left: Expr, right: Expr, wanted: bool) -> Cover:
        """The term is the side that varies, or else the sign of the difference."""
        allowed = {"equal": 0b010, "unequal": 0b101, "less": 0b001, "at_most": 0b011}[op]
        allowed ^= 0 if wanted else 0b111  # Bits for below, equal and above.
        left, right = self._canonical(left), self._canonical(right)
        is_known = (_sign, right, left) in self._terms
        if left.is_constant or is_known:
            left, right, allowed = right, left, int(f"{allowed:03b}"[::-1], 2)
        if right.is_constant and REAL not in (left.type, right.type):
            left = _windowed(left, right.payload)
        is_small = REAL not in (left.type, right.type) and left.high - left.low < MOST_VALUES
        if not (right.is_constant and is_small):
            return self._atom(
                self._terms.setdefault((_sign, left, right), _sign(left, right)), allowed
            )
        count = int(left.high - left.low) + 1
        below, through = (
            (1 << min(max(right.payload - int(left.low) + more, 0), count)) - 1 for more in (0, 1)
        )
        sets = below, through ^ below, through ^ ((1 << count) - 1)
        return self._atom(left, sum(each for bit, each in enumerate(sets) if allowed >> bit & 1))

    def _atom(self, term: Expr, values: int) -> Cover:
        return [{self._canonical(term): values}] if values else []

    def _canonical(self, expr: Expr) -> Expr:
        """Value numbering: the first expression met that is written like this one."""
        if expr not in self._numbered:
            operands = tuple(map(self._canonical, expr.operands))
            if expr.op in ("add", "multiply"):
                operands = tuple(sorted(operands, key=id))
            payload = id(expr.payload) if expr.op == "lookup" else expr.payload
            key = expr.op, expr.type, operands, payload, expr.low, expr.high
            self._numbered[expr] = self._terms.setdefault(key, expr)
        return self._numbered[expr]


def _windowed(value: Expr, constant: int) -> Expr:
    """A wide integer compares with a constant near 0 as its clamped value does."""
    low = int(max(value.low, -MOST_VALUES // 2))
    high = low + MOST_VALUES - 1
    fits = (low == value.low or low < constant) and constant < high
    return _clamped(value, low, high) if fits and value.high - value.low >= MOST_VALUES else value


def _clamped(value: Expr, low: int, high: int) -> Expr:
    return sc.extreme("min", sc.extreme("max", value, sc.constant(low)), sc.constant(high))


def _sign(left: Expr, right: Expr) -> Expr:
    """0, 1 or 2, as the left is below, equal to or above the right."""
    tests = (sc.retyped(sc.compare(op, left, right), INTEGER) for op in (">=", ">"))
    return sc.add(*tests)


def _product(left: Cover, right: Cover) -> Cover:
    cubes = (
        one | {term: values & one.get(term, -1) for term, values in other.items()}
        for one in left
        for other in right
    )
    return [cube for cube in cubes if all(cube.values())]


def _merged(cover: Cover) -> Cover:
    """Cubes of the same single term become one."""
    single: dict[Expr, int] = defaultdict(int)
    for cube in cover:
        for term, values in cube.items() if len(cube) == 1 else ():
            single[term] |= values
    return [{term: each} for term, each in single.items()] + [c for c in cover if len(c) != 1]


def words(covers: Sequence[Cover]) -> Iterator[Word]:
    cubes: Cover = []
    bits: dict[int, int] = {}
    for place, cover in enumerate(covers):
        if len(cubes) + len(cover) > BITS:
            yield Word(_holding(cubes), bits)
            cubes, bits = [], {}
        bits[place] = ((1 << len(cover)) - 1) << len(cubes)
        cubes += cover
    yield Word(_holding(cubes), bits)


def _holding(cubes: Cover) -> Expr:
    everything, entries = (1 << len(cubes)) - 1, []
    for term, sets in _by_term(cubes).items():
        count = int(term.high - term.low) + 1
        # Each bit of `changes` marks a value that some set treats unlike the next value.
        changes = reduce(int.__or__, (each ^ each >> 1 for each in sets)) & ((1 << count - 1) - 1)
        first, index = 0, _index(term)
        if count > SHORT_TABLE:
            first, last = max((changes & -changes).bit_length() - 1, 0), changes.bit_length()
            index = sc.subtract(_clamped(index, first, last), sc.constant(first))
            count = last - first + 1
        table = np.full(count, everything - sum(sets.values()))
        for values, allowing in sets.items():
            digits = f"{values >> first & (1 << count) - 1:0{count}b}"[::-1]
            table += (np.frombuffer(digits.encode(), np.uint8) & 1).astype(np.int64) * allowing
        entries.append(sc.lookup(table, index, INTEGER, (0, everything)))
    return reduce(common_bits, entries) if entries else sc.constant(everything)


def common_bits(left: Expr, right: Expr) -> Expr:
    return sc.apply("bit_and", INTEGER, left, right, bounds=(0, min(left.high, right.high)))


def _index(term: Expr) -> Expr:
    if term.op == "add" and term.operands[1].is_constant:
        return _index(term.operands[0])
    return sc.subtract(sc.retyped(term, INTEGER), sc.constant(int(term.low)))


def _by_term(cubes: Cover) -> dict[Expr, dict[int, int]]:
    """For each term and each set of its values, the bits of the cubes that ask for that set."""
    found: dict[Expr, dict[int, int]] = defaultdict(lambda: defaultdict(int))
    for bit, cube in enumerate(cubes):
        for term, values in cube.items():
            found[term][values] |= 1 << bit
    return found


def _disjoint(sets: dict[int, int]) -> Iterator[tuple[int, int]]:
    """Each set of a term's values, with the cubes whose own set has none of them."""
    everyone = sum(sets.values())
    wide = {values: bits for values, bits in sets.items() if values.bit_count() > 1}
    for values, bits in sets.items():
        others = sets if values in wide else wide  # Single values meet no others like them.
        yield values, everyone & ~bits & ~sum(b for other, b in others.items() if other & values)


def exclusive_groups(covers: Sequence[Cover]) -> list[int]:
    """A group for each guard, so that no two of a group can hold at once: a greedy colouring."""
    excluded = {
        (term, values): bits
        for term, sets in _by_term([cube for cover in covers for cube in cover]).items()
        for values, bits in _disjoint(sets)
    }
    members: list[int] = []  # The cubes of each group.
    groups, first = [], 0
    for cover in covers:
        overlapping = 0
        for cube in cover:
            overlapping |= ~reduce(int.__or__, (excluded[pair] for pair in cube.items()), 0)
        free = (group for group, cubes in enumerate(members) if not cubes & overlapping)
        groups.append(next(free, len(members)))
        members += [0] * (groups[-1] == len(members))
        members[groups[-1]] |= ((1 << len(cover)) - 1) << first
        first += len(cover)
    return groups


def implied_ranges(condition: Expr) -> dict[Var, tuple[int, int]]:
    """Bounds on the variables that a condition compares with constants, wherever it holds."""
    match condition.op, condition.operands:
        case "and", (left, right):
            one, other = implied_ranges(left), implied_ranges(right)
            both = {var: (*one[var], *other[var]) for var in one.keys() & other.keys()}
            meets = {var: (max(a, c), min(b, d)) for var, (a, b, c, d) in both.items()}
            return one | other | {var: each for var, each in meets.items() if each[0] <= each[1]}
        case "or", (left, right):
            one, other = implied_ranges(left), implied_ranges(right)
            both = {var: (*one[var], *other[var]) for var in one.keys() & other.keys()}
            return {var: (min(a, c), max(b, d)) for var, (a, b, c, d) in both.items()}
        case "equal" | "less" | "at_most", (left, right) if REAL not in (left.type, right.type):
            gap = int(condition.op == "less")
            if condition.op == "equal":
                return _narrowed(left, right.low, right.high) | _narrowed(
                    right, left.low, left.high
                )
            above = _narrowed(right, left.low + gap, right.high)
            return above | _narrowed(left, left.low, right.high - gap)
    return {}


def _narrowed(value: Expr, low: float, high: float) -> dict[Var, tuple[int, int]]:
    if value.op == "add" and value.operands[1].is_constant:
        offset = value.operands[1].payload
        return _narrowed(value.operands[0], low - offset, high - offset)
    low, high = max(low, value.low), min(high, value.high)
    return {value.payload: (int(low), int(high))} if value.op == "read" and low <= high else {}
