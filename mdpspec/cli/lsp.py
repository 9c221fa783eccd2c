"""`mdpspec lsp`: the language server."""

from importlib.util import find_spec

import click

from mdpspec.support.diagnostics import error


@click.command("lsp")
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # Some editors add it.
def command() -> None:
    """Serve an editor over standard input and output."""
    if find_spec("pygls") is None:
        raise error(
            "the language server needs pygls", hint="install mdpspec with its `editor` extra"
        )
    from mdpspec.lsp.server import serve

    serve()
