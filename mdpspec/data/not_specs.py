"""Says how to use a picture, a map or a data file that was given in place of a spec."""

import re
from pathlib import PurePath

from mdpspec.data.maps import IMAGE_ENDINGS, MOVING_AI
from mdpspec.data.text import decode
from mdpspec.support.diagnostics import SpecError, error

_CELLS = "then say what its marks mean with `cell` lines, and add `moves`"


def not_a_spec(path: str, content: bytes) -> SpecError | None:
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
