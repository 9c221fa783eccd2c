"""How commands print: results to standard output, warnings and progress to standard error."""

import math
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import click
import numpy as np

from mdpspec.support.diagnostics import Diagnostic, printable


def say(text: str = "", to_errors: bool = False) -> None:
    ProgressLine.clear()
    click.echo(text, err=to_errors)


def warn(diagnostics: Iterable[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        say(str(diagnostic), to_errors=True)


@contextmanager
def relayed_warnings(
    always: type[Warning] | None = None, place: str | None = None
) -> Iterator[list[str]]:
    """Print each of Python's warnings once, as a diagnostic. No filter hides those of `always`.

    Notes added to the yielded list are printed in the same way, and first.
    """
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        if always:
            warnings.simplefilter("always", always)
        yield notes
    messages = dict.fromkeys([*notes, *(str(each.message) for each in caught)])
    warn(Diagnostic(message, place, severity="warning") for message in messages)


def say_json(content: dict[str, Any]) -> None:
    import json

    say(json.dumps(_plain(content), allow_nan=False))


def _plain(value: Any) -> Any:
    """The value in JSON's own types. JSON has no infinity, so that becomes "inf" or "-inf"."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def say_table(rows: Sequence[Sequence[str]], align: str) -> None:
    """Print rows in columns; `align` has a `<` or `>` for each column."""
    cells = [[printable(text) for text in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        columns = zip(row, align, widths, strict=True)
        say("  ".join(f"{text:{side}{width}}" for text, side, width in columns).rstrip())


class ProgressLine:
    """One line on a terminal, redrawn as work goes on. Quick work shows nothing."""

    QUIET_SECONDS, REDRAW_SECONDS = 0.5, 0.1
    _visible: ClassVar[bool] = False

    def __enter__(self) -> "ProgressLine":
        self._due = time.monotonic() + self.QUIET_SECONDS if sys.stderr.isatty() else math.inf
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def show(self, text: str, share: float | None) -> None:
        if time.monotonic() >= self._due:
            self._due, ProgressLine._visible = time.monotonic() + self.REDRAW_SECONDS, True
            done = "" if share is None else f" ({share:.0%})"
            click.echo(f"\r{text}{done}\x1b[K", err=True, nl=False)

    @classmethod
    def clear(cls) -> None:
        if cls._visible:
            cls._visible = False
            click.echo("\r\x1b[K", err=True, nl=False)
