"""The child process of `checker`: reads texts, and prints what is wrong with each."""

import io
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from mdpspec import formats
from mdpspec.api import compiler
from mdpspec.formats import cassandra
from mdpspec.lang.check.files import SpecFile
from mdpspec.lsp.checker import Finding
from mdpspec.support.diagnostics import Diagnostic, Source, Span, SpecError
from mdpspec.support.limits import Refusal, raise_limits

BUILD_LIMITS = {"states": 250_000, "transitions": 5_000_000}


def stages(source: Source) -> Iterator[Iterable[Diagnostic]]:
    """The faults in the text, and then those of the model. An unsaved text has no path."""
    file = SpecFile(source, Path(source.path).parent if source.path else None)
    is_spec = not formats.holds_model(formats.SPEC_ENDING, source.text.encode(errors="replace"))
    try:
        if is_spec:
            compiler.check(file, {})
    except SpecError as problem:
        yield from (problem.diagnostics, problem.diagnostics)
        return
    yield ()
    try:
        yield _build(file, is_spec)
    except Refusal:
        yield ()
    except SpecError as problem:
        yield problem.diagnostics


@raise_limits(**BUILD_LIMITS)
def _build(file: SpecFile, is_spec: bool) -> list[Diagnostic]:
    if not is_spec:
        content = io.BytesIO(file.source.text.encode(errors="replace"))
        return cassandra.read(file.source.path, content, {}).warnings()
    model = compiler.compile_spec("spec", file, {})
    _ = model.tables  # Building them finds the faults.
    return model.warnings()


def finding(diagnostic: Diagnostic, source: Source) -> Finding:
    """A fault in a data file is shown where the spec names that file."""
    message, place, hint, notes, severity = diagnostic
    text = "\n".join([message, *notes, *[f"hint: {hint}"] * bool(hint)])
    if isinstance(place, Span) and place.source.path == source.path:
        return Finding(place.start, place.end, severity, text)
    path = place.source.path if isinstance(place, Span) else place
    name = Path(path or "").name
    start = source.text.find(f'{name}"') if name and path != source.path else -1
    if start < 0:
        return Finding(0, source.line_span(1).end, severity, text)
    where = f"{name}:{place.line}:{place.column}" if isinstance(place, Span) else name
    return Finding(start, start + len(name), severity, f"{where}: {text}")


def main() -> None:
    for line in sys.stdin:
        source = Source(*json.loads(line))
        for diagnostics in stages(source):
            print(json.dumps([finding(each, source) for each in diagnostics]), flush=True)


if __name__ == "__main__":
    main()
