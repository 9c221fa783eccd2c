"""From a file or a text to a model."""

import io
import os
import re
from pathlib import Path
from typing import Any, BinaryIO

from mdpspec import formats
from mdpspec.api.compiler import compile_spec
from mdpspec.api.imported import ImportedModel
from mdpspec.api.model import Model
from mdpspec.data.not_specs import not_a_spec
from mdpspec.data.text import decode
from mdpspec.ir import balls, builder
from mdpspec.ir.nodes import Expr
from mdpspec.lang.check import conversion, expressions, literals
from mdpspec.lang.check.containers import Constants
from mdpspec.lang.check.context import Context, Scope
from mdpspec.lang.check.declarations import Constant as Constant
from mdpspec.lang.check.files import SpecFile
from mdpspec.lang.syntax import nodes as syntax
from mdpspec.lang.syntax import parser
from mdpspec.support.diagnostics import Source, SpecError, error, suggestion
from mdpspec.support.limits import limit, require_within
from mdpspec.support.storage import input_file


def load(path: str | os.PathLike[str], /, **params: Any) -> Model:
    """Compile a spec, with these values for its parameters; or open a saved or foreign model."""
    path = os.fspath(path)
    if not os.path.exists(path):
        raise _missing(path)
    with input_file(path).open("rb") as file:
        if formats.holds_model(path, b""):  # By its ending alone.
            return open_stored(path, file, params)
        # Whole lines, and whole units of UTF-16, so that the head of a longer file is still text.
        content = file.read(limit("source")) + file.readline(limit("source"))
        content += file.read(len(content) % 2 * content.startswith((b"\xff\xfe", b"\xfe\xff")))
        if formats.holds_model(path, content):
            content += file.read()
        else:
            require_within(
                "source", max(len(content), os.path.getsize(path)), "the spec has {} bytes", path
            )
    return _model(path, content, Path(path).parent, params)


def loads(text: str, /, **params: Any) -> Model:
    """Compile the text of a spec. It has no folder, so it cannot use `file()`."""
    return _model("<spec>", text.encode(errors="replace"), None, params)


def _model(path: str, content: bytes, folder: Path | None, params: dict[str, Any]) -> Model:
    if formats.holds_model(path, content):
        return open_stored(path, io.BytesIO(content), params)
    try:
        file = SpecFile(decode(path, content), folder)
        return compile_spec(Path(path).stem.strip("<>"), file, params)
    except SpecError as problem:
        raise not_a_spec(path, content) or problem from None


def open_stored(path: str, file: BinaryIO, params: dict[str, Any]) -> Model:
    settings = {name: _setting(name, value) for name, value in params.items()}
    return ImportedModel(formats.read_model(path, file, settings))


def _setting(name: str, value: Any) -> Any:
    if name in ("rewards", "costs") and isinstance(value, Constant):  # A path needs no quotes.
        return value.text.strip('"')
    return read_constant(name, value)


def _missing(path: str) -> Exception:
    folder = Path(path).parent
    beside = os.listdir(folder) if folder.is_dir() else []
    hint = suggestion(Path(path).name, beside) or "`mdpspec examples` lists specs to start from"
    return error("there is no such file", path, hint)


def read_constant(name: str, value: Any, option: str = "--set") -> Any:
    """The Python value of a `Constant` outside any spec. A bare word there is a symbol."""
    if not isinstance(value, Constant):
        return value
    source = Source(f"{option} {name}", value.text)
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
    values = read_constant(name, Constant(text), "--sweep")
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


def read_values(text: str, option: str = "--at") -> dict[str, Any]:
    """`stock=3, pos=at(0, 2), up=[true, false]` by name. A cell may also be written `(0, 2)`."""
    values = {}
    for part in re.split(r",(?=[^,=]*=)", text):
        name, equals, written = (word.strip() for word in part.partition("="))
        if not (name and equals and written):
            raise error(
                f"write {option} as name=value, not `{part.strip()}`", hint="as in 'stock=3, day=0'"
            )
        as_lists = re.sub(r"(?:\bat)?\(\s*([0-9]+\s*,\s*[0-9]+)\s*\)", r"[\1]", written)
        values[name] = read_constant(name, Constant(as_lists), option)
    return values


def read_state(model: Model, text: str, option: str = "--at") -> int:
    """The number of a state that is written as its number, or as states are printed."""
    if text.strip().isdecimal():
        return model.index(int(text))
    return model.index({} if text.strip() == "()" else read_values(text, option))


def _free_words(node: Any) -> list[Any]:
    bound = {each.name.text for each in syntax.walk(node) if isinstance(each, syntax.Clause)}
    return [name for name in syntax.names_in(node) if name.text not in bound]
