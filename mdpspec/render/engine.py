"""Runs Graphviz on a drawing: the copy inside pygraphviz's wheel, or else the system's `dot`."""

import ctypes
import io
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from importlib.util import find_spec
from typing import IO

import graphviz  # type: ignore[import-untyped, unused-ignore]

from mdpspec.render import theme
from mdpspec.support.diagnostics import SpecError, error

DOTS_PER_INCH = 120
MOST_PIXELS = 6000  # Along the longer side.


def rendered(graph: graphviz.Digraph, form: str) -> bytes:
    """The graph laid out as "svg", "png" or "pdf"."""
    if form == "png":
        resolution = {"dpi": str(DOTS_PER_INCH), "size": str(MOST_PIXELS / DOTS_PER_INCH)}
        graph = graph.copy()
        graph.graph_attr = resolution | graph.graph_attr
    return _by_pygraphviz(graph, form) if find_spec("pygraphviz") else _by_dot(graph, form)


def _by_pygraphviz(graph: graphviz.Digraph, form: str) -> bytes:
    from pygraphviz import AGraph

    # The wheel's Fontconfig warns about newer systems' settings, so only errors are passed on.
    with tempfile.TemporaryFile() as messages, _stderr_to(messages):
        _add_fallback_font()
        try:
            with closing(AGraph(string=graph.source)) as parsed:
                engine = graph.graph_attr.get("layout", graph.engine)
                picture = bytes(parsed.draw(format=form, prog=engine))
        except ValueError as problem:
            raise _failure(_first_error(messages) or str(problem)) from None
        if cause := _first_error(messages):  # After some errors it draws a garbled picture.
            raise _failure(cause)
        return picture


def _by_dot(graph: graphviz.Digraph, form: str) -> bytes:
    try:
        return bytes(graph.pipe(format=form, quiet=True))
    except graphviz.ExecutableNotFound:
        hint = "install Graphviz so that `dot` is on the PATH, or pygraphviz; a .dot needs neither"
        raise error("drawing a graph needs Graphviz, which was not found", hint=hint) from None
    except graphviz.CalledProcessError as problem:
        raise _failure(_first_error(io.BytesIO(problem.stderr)) or str(problem)) from None


def _first_error(messages: IO[bytes]) -> str:
    messages.seek(0)
    found = re.search("^Error: (.*)", messages.read().decode(errors="replace"), re.MULTILINE)
    return found[1].strip() if found else ""


def _failure(cause: str) -> SpecError:
    return error(f"Graphviz cannot draw the graph: {cause}")


@cache
def _add_fallback_font() -> None:
    """Give Fontconfig Matplotlib's font, since a container may have no other."""
    from pygraphviz import _graphviz

    if sys.platform == "linux":
        # A pygraphviz that was built from source may not link to Fontconfig.
        add_file = getattr(ctypes.CDLL(_graphviz.__file__), "FcConfigAppFontAddFile", None)
        if add_file:
            add_file(None, os.fsencode(theme.font_file()))


@contextmanager
def _stderr_to(file: IO[bytes]) -> Iterator[None]:
    """Redirect the file descriptor, to which C libraries write."""
    kept = os.dup(2)
    try:
        os.dup2(file.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
