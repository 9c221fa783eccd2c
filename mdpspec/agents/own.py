"""A user's own agent, a Python class or object: finding it, its options and its faults."""

import inspect
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from mdpspec.support.diagnostics import SpecError, error, listing, suggestion

OUR_FILES = __file__, str(Path(__file__).with_name("guests.py"))


def name_of(source: Any) -> str:
    return (source if isinstance(source, type) else type(source)).__name__


def option_names(source: Any, wanted: list[str]) -> list[str]:
    """The keywords that a class takes, or the attributes of an object."""
    if not isinstance(source, type):
        return [name for name in getattr(source, "__dict__", ()) if not name.startswith("_")]
    parameters = inspect.signature(source).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return wanted
    return [parameter.name for parameter in parameters]


def load_class(reference: str) -> type:
    """The class that `file.py:Class` names. It pickles by value, so workers need no file."""
    file, _, name = reference.rpartition(":")
    path, module = Path(file), ModuleType(f"mdpspec_agent_{Path(file).stem}")
    source, module.__file__ = path.read_bytes(), file
    sys.modules[module.__name__] = module
    sys.path.append(str(path.resolve().parent))  # As a script, it may import its neighbours.
    try:
        exec(compile(source, file, "exec"), vars(module))
    except Exception as problem:
        raise their_fault(f"loading `{path.name}`", problem) from problem
    finally:
        del sys.modules[module.__name__]
    found = getattr(module, name, None)
    if not (isinstance(found, type) and hasattr(found, "act")):
        classes = [k for k, v in vars(module).items() if isinstance(v, type) and hasattr(v, "act")]
        hint = suggestion(name, classes) or (f"try {listing(classes, 'or')}" if classes else None)
        raise error(f"there is no class `{name}` with a method `act`", file, hint)
    return found


def their_fault(what: str, problem: Exception) -> SpecError:
    """An exception in the user's code, as a diagnostic that points at their line."""
    frames = [frame for frame in _frames(problem) if frame.filename not in OUR_FILES]
    place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else None
    notes = "".join(traceback.format_list(frames[-5:])).splitlines()
    return error(f"{what} raised {type(problem).__name__}: {problem}", place, notes=notes)


def _frames(problem: Exception) -> Iterator[traceback.FrameSummary]:
    """Code that was sent to a worker has lost the name of its file, but its globals keep that."""
    for frame, line in traceback.walk_tb(problem.__traceback__):
        file = frame.f_code.co_filename
        if file == "<dynamic-code>":
            file = frame.f_globals.get("__file__", file)
        yield traceback.FrameSummary(file, line, frame.f_code.co_name)
