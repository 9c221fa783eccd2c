"""The `mdpspec` command: finds each subcommand on use, and turns faults into exit codes."""

import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import click

from mdpspec.diagnostics import Diagnostic, SpecError

# Each is a module of this package that defines `command`.
COMMANDS = (
    "check",
    "compile",
    "solve",
    "run",
    "explain",
    "graph",
    "report",
    "diff",
    "examples",
    "lsp",
)
FAULT, BUG, INTERRUPTED = 1, 70, 130


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _faults_as_exit_codes(ctx):  # Printing the help can fail too.
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with _faults_as_exit_codes(ctx):
            return super().invoke(ctx)


@contextmanager
def _faults_as_exit_codes(context: click.Context) -> Iterator[None]:
    try:
        yield
    except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
        raise
    except KeyboardInterrupt:
        _stop(context, "interrupted", INTERRUPTED)
    except SpecError as problem:
        _stop(context, problem, FAULT)
    except OSError as problem:
        _stop(context, Diagnostic(problem.strerror or str(problem), problem.filename), FAULT)
    except MemoryError:
        _stop(context, Diagnostic("this does not fit in memory"), FAULT)
    except Exception:
        import traceback

        report = f"{traceback.format_exc()}\nThis is a bug in mdpspec; please report it."
        _stop(context, report, BUG)


def _stop(context: click.Context, message: object, code: int) -> None:
    click.echo(str(message), err=True)
    context.exit(code)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mdpspec")
def cli() -> None:
    """Compile, solve, simulate and draw Markov decision processes written as .mdp files."""


def main() -> None:
    # Imports make many objects and no garbage; collecting as often as usual slows a short run.
    gc.set_threshold(200_000, 50, 100)
    # OpenBLAS would start a spinning thread for each core as NumPy loads; our kernels need those.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # `timeout` and job schedulers stop a command this way; it should tidy up as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A narrower encoding, as Windows gives a redirect, would turn each arrow of a policy into `?`.
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    try:
        cli(prog_name="mdpspec")
    except SystemExit as ending:
        if ending.code == INTERRUPTED:
            _leave_threads_behind()
        raise
    finally:
        gc.freeze()


def _leave_threads_behind() -> None:
    """A thread that is still compiling would delay the exit, or crash it. Output is flushed."""
    import threading

    if threading.active_count() > 1:
        os._exit(INTERRUPTED)
