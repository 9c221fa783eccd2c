"""Where mdpspec writes: output files, replaced whole, and the per-user cache."""

import errno
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from mdpspec.support.diagnostics import error, listing

_planned: ContextVar[tuple[str, ...]] = ContextVar("outputs", default=())


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same ending; if the block succeeds, it becomes `path`."""
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".{target.stem[:100]}.{os.urandom(6).hex()}{Path(path).suffix}")
    check_writable(path)
    try:
        scratch.touch(exist_ok=False)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            scratch.chmod(target.stat().st_mode)
        scratch.replace(target)
    except OSError as problem:
        raise OSError(problem.errno, problem.strerror or str(problem), os.fspath(path)) from problem
    finally:
        if scratch.exists():
            scratch.unlink()


def ending_of(path: str | os.PathLike[str], endings: Collection[str]) -> str:
    """The ending of an output's name, in lower case. It must be one of these."""
    ending = Path(path).suffix.lower()
    if ending not in endings:
        raise error(f"the name must end in {listing(endings, 'or')}", os.fspath(path))
    return ending


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise the error that writing would. A rename alone would replace even a protected file."""
    target, name = Path(os.path.realpath(path)), os.fspath(path)
    if not target.parent.is_dir():
        raise OSError(errno.ENOENT, "its folder does not exist", name)
    if not os.access(target.parent, os.W_OK):
        raise OSError(errno.EACCES, "its folder cannot be written", name)
    if target.exists() and not target.is_file():
        raise OSError(errno.EEXIST, "this is not an ordinary file, so it is not replaced", name)
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, "this file is read-only", name)


@contextmanager
def planning_output(path: str) -> Iterator[None]:
    """Announce an output before the work for it, so that it cannot replace one of the inputs."""
    check_writable(path)
    if os.path.realpath(path) in map(os.path.realpath, _planned.get()):
        raise error("two outputs have this name, and one would replace the other", path)
    token = _planned.set((*_planned.get(), path))
    try:
        yield
    finally:
        _planned.reset(token)


def input_file(path: str | os.PathLike[str]) -> Path:
    """The path of a file that is about to be read. It is refused if it is a planned output."""
    for output in _planned.get():
        if os.path.exists(output) and os.path.samefile(path, output):
            message = "this command reads this file, and its output would replace it"
            raise error(message, output, "give the output another name")
    return Path(path)


def cache_folder() -> Path:
    """The folder for compiled code. Nothing in it is needed; it may be deleted at any time."""
    if chosen := os.environ.get("MDPSPEC_CACHE"):
        return Path(chosen)
    from platformdirs import user_cache_path

    return user_cache_path("mdpspec")
