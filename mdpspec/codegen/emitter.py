"""Writes IR expressions as Python. No text of the spec gets in: only numbers and fixed words."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mdpspec.codegen import memory
from mdpspec.ir.nodes import Expr, Var
from mdpspec.ir.operators import OPERATORS

MARK = "\x01"  # Encloses the number of something whose address is not yet known.
LONGEST_INLINE = 160


class Emitter:
    """Collects lines. An expression's checks and loops become lines before its use."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.depth = 0
        self.things: list[Any] = []  # Variables, constants, arrays and labels, as first met.
        self.checks: list[Expr] = []
        self.rounds = 1  # How often the current line runs in one call,
        self.work = 0  # and how many lines run in all.
        self._numbers: dict[int, int] = {}
        self._known: dict[Expr, str] = {}
        self._uses: Counter[Expr] = Counter()
        self._temporaries = 0
        self._lenient = False

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)
        self.work += self.rounds

    @contextmanager
    def indented(self, header: str, rounds: int = 1) -> Iterator[None]:
        self.line(header)
        known, count, outer = dict(self._known), len(self.lines), self.rounds
        self.depth, self.rounds = self.depth + 1, outer * max(rounds, 1)
        yield
        if len(self.lines) == count:
            self.line("pass")
        self.depth, self.rounds, self._known = self.depth - 1, outer, known

    def mark(self, thing: object) -> str:
        if id(thing) not in self._numbers:
            self._numbers[id(thing)] = len(self.things)
            self.things.append(thing)
        return f"{MARK}{self._numbers[id(thing)]}{MARK}"

    def place(self, var: Var, index: str | None = None) -> str:
        if index is None:
            return self.mark(var)
        return f"{view(var)}[{self.mark(var)} + {index}]"

    def temporary(self) -> str:
        self._temporaries += 1
        return f"t{self._temporaries}"

    def values(self, *exprs: Expr) -> list[str]:
        """The expressions of one statement, which may share their parts."""
        self._known, self._uses, waiting = {}, Counter(), list(exprs)
        while waiting:
            expr = waiting.pop()
            self._uses[expr] += 1
            waiting += expr.operands if self._uses[expr] == 1 else ()
        return [self._value(expr) for expr in exprs]

    def _value(self, expr: Expr) -> str:
        if expr not in self._known:
            text = self._write(expr)
            is_shared = self._uses[expr] > 1 and expr.size > 1
            self._known[expr] = (
                self.named(text) if is_shared or len(text) > LONGEST_INLINE else text
            )
        return self._known[expr]

    def named(self, text: str) -> str:
        if text.isidentifier():
            return text
        name = self.temporary()
        self.line(f"{name} = {text}")
        return name

    def _write(self, expr: Expr) -> str:
        match expr.op:
            case "constant":  # Other numbers are data, so that a new value needs no new code.
                return (
                    f"({expr.payload})"
                    if expr.payload == -1
                    else repr(expr.payload)
                    if expr.payload in (0, 1)
                    else self.mark(expr)
                )
            case "read":
                return self.place(expr.payload, *map(self._value, expr.operands))
            case "lookup":
                index = self._value(expr.operands[0])
                return f"{self.mark(expr.payload)}[{index}]"
            case "search":
                return self._search(expr)
            case "choose":
                return self._choose(*expr.operands)
            case "switch":
                return self._switch(*expr.operands)
            case "reduce":
                return self._reduce(expr)
            case "check":
                return self._check(expr)
            case "lenient":
                before, self._lenient = self._lenient, True
                text, self._lenient = self._value(expr.operands[0]), before
                return text
        return OPERATORS[expr.op].code.format(*map(self._value, expr.operands))

    def _choose(self, condition: Expr, yes: Expr, no: Expr) -> str:
        test, result, start, texts = self._value(condition), self.temporary(), len(self.lines), []
        for header, option in ((f"if {test}:", yes), ("else:", no)):
            with self.indented(header):
                texts.append(self._value(option))
                self.line(f"{result} = {texts[-1]}")
        if len(self.lines) > start + 4:
            return result
        del self.lines[start:]
        return f"({texts[0]} if {test} else {texts[1]})"

    def _switch(self, index: Expr, *options: Expr) -> str:
        number, result = self.named(self._value(index)), self.temporary()

        def bisect(low: int, high: int) -> None:
            if high - low == 1:
                self.line(f"{result} = {self._value(options[low])}")
                return
            with self.indented(f"if {number} < {(low + high) // 2}:"):
                bisect(low, (low + high) // 2)
            with self.indented("else:"):
                bisect((low + high) // 2, high)

        bisect(0, len(options))
        return result

    def _reduce(self, expr: Expr) -> str:
        (op, counter), (count, first, term) = expr.payload, expr.operands
        result = self.temporary()
        self.line(f"{result} = {self._value(first)}")
        header = f"for {self.mark(counter)} in range({self._value(count)}):"
        with self.indented(header, int(count.high)):
            self.line(f"{result} = {OPERATORS[op].code.format(result, self._value(term))}")
        return result

    def _search(self, expr: Expr) -> str:
        wanted, low, count = (
            self.named(self._value(expr.operands[0])),
            self.temporary(),
            self.temporary(),
        )
        array = f"{self.mark(expr.payload)}["
        self.line(f"{low} = 0")
        self.line(f"{count} = {len(expr.payload)}")
        with self.indented(f"while {count} > 1:"):
            self.line(f"{low} += {count} // 2 * ({array}{low} + {count} // 2] <= {wanted})")
            self.line(f"{count} -= {count} // 2")
        return f"({low} if {array}{low}] == {wanted} else -1)"

    def _check(self, expr: Expr) -> str:
        holds, value, *shown = expr.operands
        if self._lenient:
            test, result = self._value(holds), self.temporary()
            self.line(f"{result} = {_some_value(expr)}")
            with self.indented(f"if {test}:"):
                self.line(f"{result} = {self._value(value)}")
            return result
        with self.indented(f"if not {self._value(holds)}:"):
            texts = [self._value(each) for each in shown]
            for place, (each, text) in enumerate(zip(shown, texts, strict=True)):
                self.line(f"{view(each)}[{memory.SHOWN + place}] = {text}")
            self.line(f"return {memory.FIRST_CHECK - len(self.checks)}")
            self.checks.append(expr)
        return self._value(value)


def view(thing: Var | Expr) -> str:
    return "reals" if thing.type.kind == "real" else "ints"


def _some_value(expr: Expr) -> str:
    """A number within the expression's bounds, of its type. It may be a divisor, so not 0."""
    if expr.type.kind == "symbol":
        return str(min(expr.type.symbols))
    value = min(max(1, expr.low), expr.high) or max(-1, expr.low)
    return repr(float(value) if expr.type.kind == "real" else math.ceil(value))
