"""Rewrites a generated step function, statement for statement, in LLVM's assembly language.

Numba would take the same source, but its time grows faster than the text: half a minute for a
spec of 200 rules. The source is a small part of Python, on 64-bit integers and reals alone. A bool
is an integer, and every division and call has been checked before it runs.
"""

import ast
import itertools
import struct
from typing import NamedTuple

INTEGER, REAL = "i64", "double"

# Python rounds a quotient down, and gives a remainder the sign of the divisor.
PRELUDE = """
define internal i64 @remainder.i64(i64 %a, i64 %b) alwaysinline {
  %r = srem i64 %a, %b
  %signs = xor i64 %r, %b
  %differ = icmp slt i64 %signs, 0
  %some = icmp ne i64 %r, 0
  %wrong = and i1 %differ, %some
  %moved = add i64 %r, %b
  %result = select i1 %wrong, i64 %moved, i64 %r
  ret i64 %result
}
define internal i64 @quotient.i64(i64 %a, i64 %b) alwaysinline {
  %q = sdiv i64 %a, %b
  %r = srem i64 %a, %b
  %signs = xor i64 %r, %b
  %differ = icmp slt i64 %signs, 0
  %some = icmp ne i64 %r, 0
  %wrong = and i1 %differ, %some
  %less = sext i1 %wrong to i64
  %result = add i64 %q, %less
  ret i64 %result
}
define internal double @remainder.double(double %a, double %b) {
  %r = frem double %a, %b
  %below = fcmp olt double %r, 0.0
  %negative = fcmp olt double %b, 0.0
  %differ = xor i1 %below, %negative
  %some = fcmp one double %r, 0.0
  %wrong = and i1 %differ, %some
  %moved = fadd double %r, %b
  %result = select i1 %wrong, double %moved, double %r
  ret double %result
}
define internal double @quotient.double(double %a, double %b) {
  %r = frem double %a, %b
  %exact = fsub double %a, %r
  %q = fdiv double %exact, %b
  %wanted = call double @remainder.double(double %a, double %b)
  %wrong = fcmp one double %wanted, %r
  %less = sitofp i1 %wrong to double
  %near = fadd double %q, %less
  %down = call double @llvm.floor.f64(double %near)
  %gap = fsub double %near, %down
  %far = fcmp ogt double %gap, 0.5
  %more = uitofp i1 %far to double
  %result = fadd double %down, %more
  ret double %result
}
define internal i64 @power.i64(i64 %base, i64 %exponent) {
entry:
  br label %again
again:
  %left = phi i64 [%exponent, %entry], [%fewer, %again]
  %product = phi i64 [1, %entry], [%next, %again]
  %next = mul i64 %product, %base
  %fewer = sub i64 %left, 1
  %done = icmp sle i64 %left, 0
  br i1 %done, label %out, label %again
out:
  ret i64 %product
}
declare i64 @llvm.abs.i64(i64, i1)
declare double @llvm.pow.f64(double, double)
declare double @expm1(double)
""" + "".join(
    f"declare double @llvm.{name}.f64(double)\n"
    for name in ("fabs", "sqrt", "exp", "log", "floor", "ceil", "rint")
)

_INSTRUCTIONS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.BitAnd: "and",
    ast.BitOr: "or",
}
_ROUTINES = {ast.FloorDiv: "quotient", ast.Mod: "remainder", ast.Pow: "power"}
_ELEMENTS = {"int32": "i32", "int64": INTEGER, "float64": REAL}
_UNARY = {"abs": "llvm.fabs.f64", "round": "llvm.rint.f64", "expm1": "expm1"}
_TESTS = {
    ast.Eq: ("icmp eq", "fcmp oeq"),
    ast.NotEq: ("icmp ne", "fcmp une"),
    ast.Lt: ("icmp slt", "fcmp olt"),
    ast.LtE: ("icmp sle", "fcmp ole"),
    ast.Gt: ("icmp sgt", "fcmp ogt"),
}


class Value(NamedTuple):
    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def translate(source: str) -> str:
    """A module that defines `i64 @step(i64, ptr, ptr)`."""
    function = ast.parse(source).body[-1]
    assert isinstance(function, ast.FunctionDef)
    writer = _Writer()
    writer.segments(function.body)
    places = [f"%{name} = alloca {type}" for name, type in writer.locals.items()]
    opening = "define i64 @step(i64 %first, ptr %ints, ptr %reals) {"
    return "\n".join(
        [PRELUDE, opening, *places, "store i64 %first, ptr %label", *writer.lines, "}"]
    )


class _Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.locals = {"label": INTEGER}
        self._numbers = itertools.count()

    def segments(self, body: list[ast.stmt]) -> None:
        """The chain of `if label == n:` becomes one switch, which a jump forward comes back to."""
        segments = {each.test.comparators[0].value: each.body for each in body[:-1]}  # type: ignore[attr-defined]
        cases = " ".join(f"i64 {label}, label %segment{label}" for label in segments)
        self.lines += ["br label %choosing", "choosing:"]
        label = self._emit(INTEGER, "load i64, ptr %label")
        self.lines.append("store i64 -1, ptr %label")
        self.lines.append(f"switch {label}, label %otherwise [{cases}]")
        for label, block in segments.items():
            self._block(f"segment{label}", block, "choosing")
        self._block("otherwise", body[-1:], "choosing")

    def _fresh(self) -> str:
        return f"n{next(self._numbers)}"

    def _emit(self, type: str, instruction: str) -> Value:
        value = Value(type, f"%{self._fresh()}")
        self.lines.append(f"{value.name} = {instruction}")
        return value

    def _block(self, name: str, statements: list[ast.stmt], following: str) -> None:
        self.lines.append(f"{name}:")
        for statement in statements:
            self._statement(statement)
        self.lines.append(f"br label %{following}")

    def _fork(self, test: ast.expr) -> tuple[str, str]:
        holds = self._emit("i1", f"icmp ne {self._value(test)}, 0")
        yes, no = self._fresh(), self._fresh()
        self.lines.append(f"br {holds}, label %{yes}, label %{no}")
        return yes, no

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign([target], value):
                self._store(target, self._value(value))
            case ast.AugAssign(target, op, value):
                self._store(target, self._value(ast.BinOp(target, op, value)))
            case ast.Return(ast.expr() as value):
                self.lines += [f"ret {self._value(value)}", f"{self._fresh()}:"]
            case ast.If(test, body, otherwise):
                (yes, no), after = self._fork(test), self._fresh()
                self._block(yes, body, after)
                self._block(no, otherwise, after)
                self.lines.append(f"{after}:")
            case ast.While(test, body):
                head = self._fresh()
                self.lines += [f"br label %{head}", f"{head}:"]
                yes, no = self._fork(test)
                self._block(yes, body, head)
                self.lines.append(f"{no}:")
            case ast.For(counter, ast.Call(args=[count]), body):
                self._store(counter, Value(INTEGER, "0"))
                advance = ast.AugAssign(counter, ast.Add(), ast.Constant(1))  # type: ignore[arg-type]
                self._statement(
                    ast.While(ast.Compare(counter, [ast.Lt()], [count]), [*body, advance], [])
                )
            case _:
                assert isinstance(node, ast.Pass), ast.dump(node)

    def _place(self, node: ast.expr) -> Value:
        """A pointer, with the type of what it points at."""
        if isinstance(node, ast.Name):
            return Value(self.locals[node.id], f"%{node.id}")
        assert isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name)
        type, index = REAL if node.value.id == "reals" else INTEGER, self._value(node.slice)
        return self._emit(type, f"getelementptr {type}, ptr %{node.value.id}, {index}")

    def _store(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.locals.setdefault(target.id, value.type)
        place = self._place(target)
        value = self._real(value) if place.type == REAL else value
        assert value.type == place.type
        self.lines.append(f"store {value}, ptr {place.name}")

    def _real(self, value: Value) -> Value:
        return value if value.type == REAL else self._emit(REAL, f"sitofp {value} to double")

    def _whole(self, value: Value) -> Value:
        return value if value.type == INTEGER else self._emit(INTEGER, f"fptosi {value} to i64")

    def _pair(self, left: ast.expr, right: ast.expr, as_reals: bool = False) -> tuple[Value, Value]:
        one, other = self._value(left), self._value(right)
        if as_reals or one.type != other.type:
            return self._real(one), self._real(other)
        return one, other

    def _compare(self, op: type[ast.cmpop], left: Value, right: Value) -> Value:
        return self._emit("i1", f"{_TESTS[op][left.type == REAL]} {left}, {right.name}")

    def _value(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(float() as number):
                return Value(REAL, "0x" + struct.pack(">d", number).hex())
            case ast.Constant(int() as number):
                return Value(INTEGER, str(int(number)))
            case ast.UnaryOp(ast.Not(), operand):
                return self._value(ast.Compare(operand, [ast.Eq()], [ast.Constant(0)]))
            case ast.UnaryOp(ast.USub(), operand):
                value = self._value(operand)
                return self._emit(
                    value.type,
                    f"fneg {value}" if value.type == REAL else f"sub i64 0, {value.name}",
                )
            case ast.BinOp(left, op, right):
                return self._binary(type(op), *self._pair(left, right, isinstance(op, ast.Div)))
            case ast.Compare(left, [op], [right]):
                holds = self._compare(type(op), *self._pair(left, right))
                return self._emit(INTEGER, f"zext {holds} to i64")
            case ast.IfExp(test, yes, no):
                result = ast.Name(self._fresh())
                self._statement(
                    ast.If(test, [ast.Assign([result], yes)], [ast.Assign([result], no)])
                )
                return self._value(result)
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name), arguments):
                return self._call(name, arguments)
            case ast.Subscript(ast.Name(name), index) if name not in ("ints", "reals"):
                return self._look_up(name, self._value(index))
        place = self._place(node)
        return self._emit(place.type, f"load {place.type}, ptr {place.name}")

    def _look_up(self, table: str, index: Value) -> Value:
        kind, _, word = table.partition("_at_")
        type, holder = (
            _ELEMENTS[kind],
            self._emit("ptr", f"getelementptr i64, ptr %ints, i64 {word}"),
        )
        first = self._emit("ptr", f"load ptr, {holder}")
        place = self._emit("ptr", f"getelementptr {type}, {first}, {index}")
        found = self._emit(type, f"load {type}, {place}")
        return self._emit(INTEGER, f"sext {found} to i64") if kind == "int32" else found

    def _binary(self, op: type[ast.operator], left: Value, right: Value) -> Value:
        if op in _ROUTINES:
            return self._emit(
                left.type, f"call {left.type} @{_ROUTINES[op]}.{left.type}({left}, {right})"
            )
        return self._emit(
            left.type, f"{'f' * (left.type == REAL)}{_INSTRUCTIONS[op]} {left}, {right.name}"
        )

    def _call(self, name: str, arguments: list[ast.expr]) -> Value:
        if len(arguments) == 2:
            left, right = self._pair(arguments[0], arguments[1], as_reals=name == "pow")
            if name == "pow":
                return self._emit(REAL, f"call double @llvm.pow.f64({left}, {right})")
            is_right = self._compare(ast.Lt if name == "min" else ast.Gt, right, left)
            return self._emit(left.type, f"select {is_right}, {right}, {left}")
        value = self._value(arguments[0])
        if name in ("int", "float"):
            return self._whole(value) if name == "int" else self._real(value)
        if name == "abs" and value.type == INTEGER:
            return self._emit(INTEGER, f"call i64 @llvm.abs.i64({value}, i1 false)")
        routine = _UNARY.get(name, f"llvm.{name}.f64")
        result = self._emit(REAL, f"call double @{routine}({self._real(value)})")
        return self._whole(result) if name in ("floor", "ceil", "round") else result
