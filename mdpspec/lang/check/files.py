"""A spec's text, and the files that it reads."""

import os
from pathlib import Path

from mdpspec.data.maps import Form
from mdpspec.support.diagnostics import Diagnostic, Source, Span, error, suggestion
from mdpspec.support.storage import input_file


class SpecFile:
    """Each file is read once and kept, so that a copy sent to another machine is complete."""

    def __init__(self, source: Source, folder: Path | None) -> None:
        self.source, self.folder = source, folder and Path(os.path.realpath(folder))
        self.contents: dict[str, bytes] = {}
        self.warnings: dict[tuple[str, ...], list[Diagnostic]] = {}  # By file and sheet.
        self.map_form: Form = "plain"  # The `grid` line's, however a map reaches that line.

    def shown(self, name: str) -> str:
        return os.path.join(os.path.dirname(self.source.path), name)

    def read(self, name: str, span: Span) -> bytes:
        if name not in self.contents:
            path = self._locate(name, span)
            try:
                self.contents[name] = input_file(path).read_bytes()
            except OSError as problem:
                raise error(f"`{name}` cannot be read: {problem.strerror}", span) from None
        return self.contents[name]

    def _locate(self, name: str, span: Span) -> Path:
        if self.folder is None:
            hint = "load the spec from a file, or pass the data as a parameter"
            raise error("this spec has no folder, so it cannot read files", span, hint)
        path = Path(os.path.realpath(self.folder / name.replace("\0", "?")))
        if not path.is_relative_to(self.folder):
            hint = "put the file in or below the folder of the spec"
            raise error(f"`{name}` lies outside the spec's folder", span, hint)
        if not os.path.isfile(path):
            beside = os.listdir(path.parent) if os.path.isdir(path.parent) else []
            hint = suggestion(path.name, beside) or "the name is relative to the spec's folder"
            raise error(f"there is no file `{name}`", span, hint)
        return path
