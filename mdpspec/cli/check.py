"""`mdpspec check`"""

from typing import Any

import click

from mdpspec.cli import FAULT, options
from mdpspec.cli.options import Settings
from mdpspec.cli.printing import say, say_json
from mdpspec.support.diagnostics import Diagnostic, Span, SpecError, counted


@click.command("check", cls=options.Command)
@click.argument("specs", nargs=-1, required=True, type=click.Path(dir_okay=False))
@options.set_option
@options.seed_option
@options.limit_option
@options.json_option
def command(specs: tuple[str, ...], settings: Settings, seed: int | None, as_json: bool) -> None:
    """Report every error and warning in the specs, building each model."""
    found = []
    for spec in specs:
        diagnostics = _diagnostics(spec, settings, seed or 0)
        found += diagnostics
        if not as_json:
            for diagnostic in diagnostics:
                say(f"{diagnostic}\n", to_errors=True)
            say(f"{spec}: {_summary(diagnostics)}")
    if as_json:
        say_json({"diagnostics": [_as_data(diagnostic) for diagnostic in found]})
    if any(diagnostic.severity == "error" for diagnostic in found):
        click.get_current_context().exit(FAULT)


def _diagnostics(spec: str, settings: Settings, seed: int) -> list[Diagnostic]:
    try:
        model = options.open_model(spec, settings, seed)
        model.require_sound()
        return model.warnings()
    except SpecError as problem:
        return list(problem.diagnostics)


def _summary(diagnostics: list[Diagnostic]) -> str:
    severities = [diagnostic.severity for diagnostic in diagnostics]
    counts = [counted(severities.count(each), each) for each in sorted(set(severities))]
    return ", ".join(counts) or "ok"


def _as_data(diagnostic: Diagnostic) -> dict[str, Any]:
    data, place = diagnostic._asdict(), diagnostic.place
    del data["place"]
    if isinstance(place, Span):
        return {"path": place.source.path, "line": place.line, "column": place.column, **data}
    return {"path": place, "line": None, "column": None, **data}
