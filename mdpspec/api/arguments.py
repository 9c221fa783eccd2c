"""The one parser of `name=value` arguments: --set, --with, --sweep, --at and `%%mdp`."""

import ast
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from mdpspec.core.model import Model
from mdpspec.ir import balls, builder
from mdpspec.ir.nodes import Expr
from mdpspec.lang.check import conversion, expressions, literals
from mdpspec.lang.check.containers import Constants
from mdpspec.lang.check.context import Context, Scope
from mdpspec.lang.check.declarations import Constant
from mdpspec.lang.check.files import SpecFile
from mdpspec.lang.syntax import nodes as syntax
from mdpspec.lang.syntax import parser
from mdpspec.support.diagnostics import Source, SpecError, error
from mdpspec.support.limits import require_within

_NOT_PYTHON = (ValueError, SyntaxError, TypeError, RecursionError)


def split_assignments(texts: Iterable[str], hint: str | None = None) -> dict[str, str]:
    """The text of each value, by name."""
    found: dict[str, str] = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals and value):
            raise error(f"write name=value, not `{text.strip()}`", hint=hint)
        if name in found:
            raise error(f"`{name}` is given twice")
        found[name] = value
    return found


def read_constant(name: str, text: str, option: str = "--set") -> Any:
    """The Python value of a constant outside any spec. A bare word there is a symbol."""
    source = Source(f"{option} {name}", text)
    context, node = Context(SpecFile(source, None)), parser.parse_expression(source)
    context.families = {word.text: frozenset() for word in _free_words(node)}
    checked = expressions.value(node, Scope(context, "none", {}))
    folded = literals.fold(context, checked, node.span)
    if isinstance(folded, Constants) and folded.ball_table is not None:
        return [balls.to_python(folded.at(builder.constant(at))) for at in range(folded.most)]
    if isinstance(folded, Expr) and folded.precise:
        return balls.to_python(folded)
    return conversion.to_python(context, folded)


def read_list(name: str, text: str) -> list[Any]:
    """The values of a `--sweep`."""
    match parser.parse_expression(Source(f"--sweep {name}", text)):
        case syntax.Collection("list", items, _, ()) if any(map(_reads_a_file, items)):
            return [Constant(item.span.text) for item in items]
    values = read_constant(name, text, "--sweep")
    values = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(values, list | range) or not values:
        place = Source(f"--sweep {name}", text).line_span(1)
        raise error("a sweep needs a list of values", place, f"write --sweep '{name}=[1, 2]'")
    require_within("actions", len(values), "the sweep has {} points")
    return list(values)


def _reads_a_file(node: syntax.Expression) -> bool:
    """Such a value is left for the spec to work out, since only a spec has a folder."""
    calls = (each for each in syntax.walk(node) if isinstance(each, syntax.Call))
    return any(call.function.text == "file" for call in calls)


def read_option(name: str, text: str) -> object:
    """An agent's option: a literal of Python, a constant, or else a text such as a schedule."""
    with suppress(*_NOT_PYTHON):
        return ast.literal_eval(text)
    with suppress(SpecError):
        value = read_constant(name, text, "--with")
        return float(value) if isinstance(value, float) else value
    return text


def read_option_list(name: str, text: str) -> list[Any]:
    """The values of a `--sweep` of an agent's option. Each item is read as `--with` reads it."""
    with suppress(*_NOT_PYTHON):
        if isinstance(listed := ast.parse(text, mode="eval").body, ast.List) and listed.elts:
            items = (ast.get_source_segment(text, item) or "" for item in listed.elts)
            return [read_option(name, item) for item in items]
    return read_list(name, text)


def read_values(text: str, option: str = "--at") -> dict[str, Any]:
    """`stock=3, pos=at(0, 2), up=[true, false]` by name. A cell may also be written `(0, 2)`."""
    values, parts = {}, re.split(r",(?=[^,=]*=)", text)
    for name, written in split_assignments(parts, "as in 'stock=3, day=0'").items():
        as_lists = re.sub(r"(?:\bat)?\(\s*([0-9]+\s*,\s*[0-9]+)\s*\)", r"[\1]", written)
        values[name] = read_constant(name, as_lists, option)
    return values


def read_state(model: Model, text: str, option: str = "--at") -> int:
    """The number of a state that is written as its number, or as states are printed."""
    if text.strip().isdecimal():
        return model.index(int(text))
    return model.index({} if text.strip() == "()" else read_values(text, option))


def _free_words(node: syntax.Expression) -> list[syntax.Name]:
    bound = {each.name.text for each in syntax.walk(node) if isinstance(each, syntax.Clause)}
    return [name for name in syntax.names_in(node) if name.text not in bound]
