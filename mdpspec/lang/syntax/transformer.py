"""Makes a syntax node for each rule of the grammar, as the parser completes it."""

import math
import re
from typing import Any

from mdpspec.core.domains import LARGEST_INTEGER
from mdpspec.lang.syntax import nodes as s
from mdpspec.lang.syntax.scanner import Token
from mdpspec.support.diagnostics import Span, error

Parts = list[Any]


def _name(token: Token) -> s.Name:
    return s.Name(token.text, token.span)


def _over(first: Any, last: Any) -> Span:
    return Span(first.span.source, first.span.start, last.span.end)


def _definition(keyword: str, name: Token, value: s.Expression) -> s.Definition:
    return s.Definition(keyword, _name(name), (), False, value, name.span)


def _display(shape: str, parts: Parts) -> s.Display:
    opening, content, closing = parts
    items, clauses = content if isinstance(content, list) else (content or (), ())
    keys = ()
    if shape == "table":
        keys, items = zip(*items, strict=True)
    return s.Display(shape, items, keys, clauses, _over(opening, closing))


def _string(token: Token) -> str:
    if token.text.startswith('"""'):
        return token.text[3:-3]
    return re.sub(r'\\(["\\])', r"\1", token.text[1:-1])


class SyntaxBuilder:
    """Each method gets the parts of the rule with its name; absent options are None."""

    def _as_tuple(self, parts: Parts) -> tuple[Any, ...]:
        return tuple(parts)

    block = items = pairs = pair = first = attributes = _as_tuple

    def start(self, parts: Parts) -> s.Section:
        return s.Section("start", parts[1], parts[0].span)

    def each_step(self, parts: Parts) -> s.Section:
        return s.Section("each step", parts[1], parts[0].span)

    def action(self, parts: Parts) -> s.Action:
        keyword, name, arguments, guard, body = parts
        return s.Action(keyword.text, (_name(name),), arguments, guard, body, name.span)

    def moves(self, parts: Parts) -> s.Action:
        keyword, names, *body = parts
        return s.Action("moves", names, (), None, body[0] if body else (), keyword.span)

    def param(self, parts: Parts) -> s.Definition:
        name, sign, value = parts
        return _definition("param", name, value)._replace(draws=sign.text == "~")

    def let(self, parts: Parts) -> s.Definition:
        return _definition("let", parts[1], parts[-1])

    def policy(self, parts: Parts) -> s.Definition:
        return _definition("policy", parts[0], parts[-1])

    def function(self, parts: Parts) -> s.Definition:
        return _definition("def", parts[0], parts[-1])._replace(parameters=parts[2] or ())

    def state(self, parts: Parts) -> s.State:
        name, indices, domain, first = parts
        draws, value = (first[0].text == "~", first[1]) if first else (False, None)
        return s.State(_name(name), indices, domain, draws, value, name.span)

    def setting(self, parts: Parts) -> s.Command:
        return s.Command(parts[0].text, parts[1], _over(*parts))

    terminal = require = setting

    def final(self, parts: Parts) -> s.Command:
        return s.Command("final", parts[2], _over(parts[0], parts[2]), parts[1].text)

    def switch(self, parts: Parts) -> s.Command:
        return s.Command(parts[0].text, None, _over(parts[0], parts[-1]))

    word = switch

    def grid(self, parts: Parts) -> s.Command:
        keyword, form, layout = parts
        return s.Command("grid", layout, keyword.span, form.text if form else "plain")

    def cell(self, parts: Parts) -> s.Cell:
        name, *picked, attributes = parts
        marks, where = ((), picked[1]) if len(picked) == 2 else (picked[0], None)
        return s.Cell(_name(name), marks, where, attributes or (), name.span)

    def attribute(self, parts: Parts) -> s.Labelled:
        return s.Labelled(_name(parts[0]), parts[-1] if parts[1:] else None, len(parts) == 3)

    def slip(self, parts: Parts) -> s.Slip:
        return s.Slip(parts[1], _over(parts[0], parts[1][-1].value))

    def slips(self, parts: Parts) -> tuple[s.Labelled, ...]:
        return tuple(self.argument(parts[at : at + 2]) for at in range(0, len(parts), 2))

    def names(self, parts: Parts) -> tuple[s.Name, ...]:
        return tuple(map(_name, parts))

    def arguments(self, parts: Parts) -> tuple[s.Labelled, ...]:
        return tuple(parts[1:-1])

    def argument(self, parts: Parts) -> s.Labelled:
        return s.Labelled(_name(parts[0]), parts[1])

    def indices(self, parts: Parts) -> tuple[s.Expression, ...]:
        return tuple(parts[1::3])

    def if_statement(self, parts: Parts) -> s.Choice:
        *tested, _, otherwise = parts
        branches = [s.Branch(*pair) for pair in zip(tested[1::3], tested[2::3], strict=True)]
        last = [s.Branch(None, otherwise)] if otherwise else []
        return s.Choice("if", (*branches, *last), _over(parts[0], parts[1]))

    def chance(self, parts: Parts) -> s.Choice:
        keyword, *weighed, _, otherwise = parts
        branches = [s.Branch(*pair) for pair in zip(weighed[::2], weighed[1::2], strict=True)]
        last = [s.Branch(None, otherwise)] if otherwise else []
        return s.Choice("chance", (*branches, *last), keyword.span)

    def for_statement(self, parts: Parts) -> s.Loop:
        keyword, name, _, source, body = parts
        return s.Loop(_name(name), source, body, _over(keyword, source))

    def while_statement(self, parts: Parts) -> s.Loop:
        keyword, condition, body = parts
        return s.Loop(None, condition, body, _over(keyword, condition))

    def assign(self, parts: Parts) -> s.Assignment:
        target, indices, sign, value = parts
        return s.Assignment("", target, indices, sign.text == "~", value, _over(target, value))

    def local(self, parts: Parts) -> s.Assignment:
        keyword, name, sign, value = parts
        span = _over(keyword, value)
        return s.Assignment(keyword.text, _name(name), (), sign.text == "~", value, span)

    def pay(self, parts: Parts) -> s.Payment:
        keyword, tilde, amount = parts
        return s.Payment(keyword.text, None, tilde is not None, amount, _over(keyword, amount))

    def track(self, parts: Parts) -> s.Payment:
        keyword, name, _, amount = parts
        return s.Payment("track", _name(name), False, amount, _over(keyword, amount))

    def assertion(self, parts: Parts) -> s.Command:
        keyword, condition, text = parts
        return s.Command("assert", condition, _over(keyword, condition), text and _string(text))

    def conditional(self, parts: Parts) -> s.Operation:
        yes, _, condition, _, no = parts
        return s.Operation("if", (condition, yes, no), _over(yes, no))

    def binary(self, parts: Parts) -> s.Operation:
        left, operator, right = parts
        return s.Operation(operator.text, (left, right), _over(left, right))

    def unary(self, parts: Parts) -> s.Operation:
        return s.Operation(parts[0].text, (parts[1],), _over(*parts))

    def comparison(self, parts: Parts) -> s.Comparison:
        operators = tuple(" ".join(token.text.split()) for token in parts[1::2])
        return s.Comparison(operators, tuple(parts[::2]), _over(parts[0], parts[-1]))

    def number(self, parts: Parts) -> s.Literal:
        _, text, span = parts[0]
        if text.replace("_", "").isdigit():
            if float(text) > 2 * LARGEST_INTEGER or int(text.lstrip("0_") or 0) > LARGEST_INTEGER:
                raise error("this integer is beyond 2^53", span, "write it as a real, as in 1e20")
            return s.Literal(int(text.lstrip("0_") or 0), span)
        if math.isinf(float(text)):
            raise error("this number is not finite", span, "reals go up to about 1.8e308")
        return s.Literal(float(text), span)

    def text(self, parts: Parts) -> s.Literal:
        return s.Literal(_string(parts[0]), parts[0].span)

    def truth(self, parts: Parts) -> s.Literal:
        return s.Literal(parts[0].text == "true", parts[0].span)

    def group(self, parts: Parts) -> s.Expression:
        opening, inner, closing = parts
        if isinstance(inner, s.Literal):  # A map finds its rows by its own span.
            return inner
        return inner._replace(span=_over(opening, closing))  # type: ignore[no-any-return]

    def reference(self, parts: Parts) -> s.Name:
        name, prime = parts
        return s.Name(name.text, _over(name, prime or name), prime is not None)

    def call(self, parts: Parts) -> s.Call:
        name, _, content, closing = parts
        arguments = (_display("list", parts[1:]),) if isinstance(content, list) else content or ()
        return s.Call(_name(name), arguments, _over(name, closing))

    def list_display(self, parts: Parts) -> s.Display:
        return _display("list", parts)

    def set_display(self, parts: Parts) -> s.Display:
        return _display("set", parts)

    def table_display(self, parts: Parts) -> s.Display:
        return _display("table", parts)

    def generator(self, parts: Parts) -> list[Any]:
        return [(parts[0],), tuple(parts[1:])]

    pair_generator = generator

    def clause(self, parts: Parts) -> s.Clause:
        return s.Clause(_name(parts[1]), parts[3], tuple(parts[5::2]))

    def index(self, parts: Parts) -> s.Operation:
        return s.Operation("[]", (parts[0], parts[2]), _over(parts[0], parts[3]))

    def field(self, parts: Parts) -> s.Field:
        return s.Field(parts[0], _name(parts[1]), _over(*parts))
