"""`mdpspec diff`: the first places where two models differ."""

import os
import re
from collections.abc import Mapping

import click

from mdpspec.api.loading import is_prism
from mdpspec.cli.options import (
    Command,
    Settings,
    json_option,
    limit_option,
    open_model,
    seed_option,
    set_option,
)
from mdpspec.cli.printing import say, say_json, warn
from mdpspec.core.model import Model
from mdpspec.formats.comparison import Comparison, diff
from mdpspec.support.diagnostics import counted, error, printable

DIFFERENT = 1
SHOWN_OUTCOMES = 8


@click.command("diff", cls=Command)
@click.argument("first", type=click.Path(dir_okay=False))
@click.argument("second", type=click.Path(dir_okay=False))
@click.option("--most", type=click.IntRange(min=1), default=5, help="How many pairs to show.")
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0, max=1),
    default=1e-9,
    help="Numbers this close count as equal.",
)
@set_option
@seed_option
@limit_option
@json_option
def command(
    first: str,
    second: str,
    most: int,
    tolerance: float,
    settings: Settings,
    seed: int | None,
    as_json: bool,
) -> None:
    """Show the first transitions in which two models differ.

    Each is a spec, a saved model or a Gymnasium id such as FrozenLake-v1. The exit code is 1 if
    they differ.
    """
    names = first, second
    files = _open_files([name for name in names if not _is_environment(name)], settings, seed)
    models = [files.get(name) or _environment(name, list(files.values())) for name in names]
    found = diff(models[0], models[1], most=most, tolerance=tolerance)
    if as_json:
        differences = [difference._asdict() for difference in found.differences]
        say_json({"same": found.same, **found._asdict(), "differences": differences})
    else:
        _show(found, names)
    if not found.same:
        click.get_current_context().exit(DIFFERENT)


def _is_environment(name: str) -> bool:
    return not os.path.exists(name) and bool(re.fullmatch(r"[\w/-]+-v[0-9]+|[A-Z]\w+", name))


def _open_files(paths: list[str], settings: Settings, seed: int | None) -> Mapping[str, Model]:
    """Each setting goes to every model that has it."""
    from mdpspec.formats.stored import SETTINGS

    models, unused = {}, dict(settings)
    for path in paths:
        if is_prism(path):  # It may need them all before it can be opened.
            models[path], unused = open_model(path, settings, seed), {}
            warn(models[path].warnings())
            continue
        model = open_model(path, {}, seed)
        known = model.params if model.source else (*SETTINGS, *["start"] * path.endswith(".csv"))
        own = {name: value for name, value in settings.items() if name in known}
        models[path] = open_model(path, own, seed) if own else model
        unused = {name: value for name, value in unused.items() if name not in own}
        warn(models[path].warnings())
    for name in unused:
        raise error(f"neither model has a parameter `{name}`")
    return models


def _environment(name: str, others: list[Model]) -> Model:
    """An environment has no objective of its own, so it takes the other model's."""
    from mdpspec.formats.gymnasium_import import from_gymnasium

    model = from_gymnasium(name)
    if others:
        model.objective = others[0].objective._replace(minimise=False)
    return model


def _show(found: Comparison, names: tuple[str, str]) -> None:
    width = max(map(len, names))
    for subject, *sides in found.differences:
        say(printable(subject))
        for name, lines, others in zip(names, sides, reversed(sides), strict=True):
            for number, line in enumerate(_telling(lines, others)):
                say(printable(f"  {'' if number else name:{width}}  {line}"))
        say()
    for note in found.notes:
        say(printable(f"note: {note}"))
    pairs = counted(found.pairs, "state-action pair")
    if found.same:
        say(f"The models agree in all {pairs}.")
    elif found.differing_pairs:
        say(f"The models differ in {found.differing_pairs:,} of {pairs}.")
    else:
        say(f"The models differ, but agree in all {pairs}.")


def _telling(lines: list[str], others: list[str]) -> list[str]:
    """All of a short list of outcomes; of a long one, the first that the other model lacks."""
    if len(lines) <= SHOWN_OUTCOMES:
        return lines
    shared = set(others)
    own = [line for line in lines if line not in shared][:SHOWN_OUTCOMES]
    return own + [f"and {len(lines) - len(own):,} more"] * (len(own) < len(lines))
