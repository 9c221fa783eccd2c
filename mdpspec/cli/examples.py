"""`mdpspec examples`"""

import re
from pathlib import Path

import click

from mdpspec.cli.options import Command
from mdpspec.cli.printing import say, say_table
from mdpspec.support.diagnostics import error, suggestion
from mdpspec.support.storage import replacing

_PACKAGE = Path(__file__).parent.parent
# A wheel holds the specs inside the package; a checkout has them beside it.
FOLDER = _PACKAGE / "specs" if (_PACKAGE / "specs").is_dir() else _PACKAGE.parent / "specs"


def _specs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.mdp"))}


def _complete(_context: object, _parameter: object, begun: str) -> list[str]:
    return [name for name in _specs() if name.startswith(begun)]


@click.command("examples", cls=Command)
@click.argument("name", required=False, shell_complete=_complete)
@click.option(
    "--into",
    type=click.Path(file_okay=False, path_type=Path),
    help="Copy the example, or all of them, with any data files, into this folder.",
)
def command(name: str | None, into: Path | None) -> None:
    """List the shipped specs, or print one."""
    specs = _specs()
    if name is not None:
        if (name := name.removesuffix(".mdp")) not in specs:
            hint = suggestion(name, specs) or "`mdpspec examples` lists them"
            raise error(f"there is no example `{name}`", hint=hint)
        specs = {name: specs[name]}
    if into:
        _copy([file for spec in specs.values() for file in (spec, *_data_files(spec))], into)
    elif name is None:
        say_table([(name, _summary(spec)) for name, spec in specs.items()], "<<")
    else:
        click.echo(specs[name].read_bytes(), nl=False)
        for file in _data_files(specs[name]):
            say(
                f"it reads {file.name}; `mdpspec examples {name} --into .` copies both",
                to_errors=True,
            )


def _summary(spec: Path) -> str:
    return spec.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


def _data_files(spec: Path) -> list[Path]:
    return [FOLDER / name for name in re.findall(r'file\("(.+?)"\)', spec.read_text("utf-8"))]


def _copy(files: list[Path], folder: Path) -> None:
    for file in files:
        if (copy := folder / file.name).exists() and copy.read_bytes() != file.read_bytes():
            raise error("a different file has this name already", str(copy), "nothing was copied")
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        with replacing(folder / file.name) as scratch:
            scratch.write_bytes(file.read_bytes())
        say(str(folder / file.name))
