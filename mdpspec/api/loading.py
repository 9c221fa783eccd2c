"""From a file or a text to a model."""

import io
import os
import re
from pathlib import Path, PurePath
from typing import BinaryIO

from mdpspec import formats
from mdpspec.api.arguments import read_constant
from mdpspec.api.compiler import compile_spec
from mdpspec.api.imported import ImportedModel
from mdpspec.api.model import Model
from mdpspec.data.maps import IMAGE_ENDINGS, MOVING_AI
from mdpspec.data.text import decode
from mdpspec.lang.check.declarations import Constant
from mdpspec.lang.check.files import SpecFile
from mdpspec.support.diagnostics import SpecError, error, suggestion
from mdpspec.support.limits import limit, require_within
from mdpspec.support.storage import input_file

PRISM_ENDINGS = (".prism", ".pm", ".nm", ".sm")
_PRISM_OPENING = re.compile(
    rb"\A(?=(?s:.*)endmodule)(?:\xef\xbb\xbf)?(?:\s|//.*\n)*(?:mdp|dtmc|const|module)\s"
)
_CELLS = "then say what its marks mean with `cell` lines, and add `moves`"


def load(path: str | os.PathLike[str], /, **params: object) -> Model:
    """Compile a spec, with these values for its parameters; or open a saved or foreign model.

    A PRISM model also takes `query`, and `properties`, the path of a file of queries.
    """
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


def loads(text: str, /, **params: object) -> Model:
    """Compile the text of a spec. It has no folder, so it cannot use `file()`."""
    return _model("<spec>", text.encode(errors="replace"), None, params)


def _model(path: str, content: bytes, folder: Path | None, params: dict[str, object]) -> Model:
    if formats.holds_model(path, content):
        return open_stored(path, io.BytesIO(content), params)
    if is_prism(path, content):
        from mdpspec.api.prism import compile_prism

        return compile_prism(Path(path).stem.strip("<>"), decode(path, content), params)
    try:
        file = SpecFile(decode(path, content), folder)
        return compile_spec(Path(path).stem.strip("<>"), file, params)
    except SpecError as problem:
        raise _not_a_spec(path, content) or problem from None


def is_prism(path: str, content: bytes = b"") -> bool:
    """By the file's ending, or by a first word that no spec has."""
    return PurePath(path).suffix.lower() in PRISM_ENDINGS or bool(_PRISM_OPENING.search(content))


def open_stored(path: str, file: BinaryIO, params: dict[str, object]) -> Model:
    settings = {name: _setting(name, value) for name, value in params.items()}
    return ImportedModel(formats.read_model(path, file, settings))


def _setting(name: str, value: object) -> object:
    if not isinstance(value, Constant):
        return value
    if name in ("rewards", "costs"):  # A path needs no quotes.
        return value.text.strip('"')
    return read_constant(name, value.text)


def _missing(path: str) -> Exception:
    folder = Path(path).parent
    beside = os.listdir(folder) if folder.is_dir() else []
    hint = suggestion(Path(path).name, beside) or "`mdpspec examples` lists specs to start from"
    return error("there is no such file", path, hint)


def _not_a_spec(path: str, content: bytes) -> SpecError | None:
    """The error for a file that failed to compile, if it is plainly of another kind."""
    name, ending = PurePath(path).name, PurePath(path).suffix.lower()
    as_grid = f'write a spec with `grid file("{name}")`, {_CELLS}'
    if ending in IMAGE_ENDINGS or content.startswith(b"\x89PNG"):
        return error("this is a picture, not a spec", path, as_grid)
    if ending in (".xls", ".xlsb", ".xlsm", ".ods", ".numbers"):
        return error("this is a workbook, not a spec", path, "save it as .xlsx or .csv")
    text = decode(path, content).text
    if ending == ".json" or re.match(r'\s*(\{\s*"|\[\s*[-0-9"\[{])', text):
        hint = f'read it in a spec with `param data = file("{name}")`'
        return error("this is JSON, not a spec", path, f"{hint}, or see `mdpspec.from_arrays`")
    # Every declaration starts with a word of three letters or more.
    is_drawn = ending != ".mdp" or len({len(line) for line in text.splitlines() if line}) == 1
    is_drawn = is_drawn and "\n" in text.strip() and not re.search(r"[a-z]{3}", text)
    if ending == ".map" or MOVING_AI.match(text) or is_drawn:
        return error("this is a map, not a spec", path, as_grid)
    return None
