"""Keeps machine code on disk, a folder for each kernel, and a file for each kind of arguments.

Numba's own cache misses edits to helpers in other files, shares one index among processes that
write at once, fails on a damaged file, and needs Numba loaded to read. A file here is named by its
content's origin, carries a checksum, and is replaced whole.
"""

import hashlib
import marshal
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from mdpspec.storage import cache_folder, replacing

CHECKSUM_BYTES = hashlib.sha256().digest_size


class Compiled(NamedTuple):
    objects: list[bytes]  # The kernel, and the entry that `entry.py` writes for it.
    needs: list[str]  # The symbols that they take from the process.


def load(kernel: Callable[..., Any], kinds: str) -> Compiled | None:
    try:
        content = _path(kernel, kinds).read_bytes()
    except OSError:
        return None
    checksum, packed = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
    return Compiled(*marshal.loads(packed)) if hashlib.sha256(packed).digest() == checksum else None


def save(kernel: Callable[..., Any], kinds: str, code: Compiled) -> None:
    path, packed = _path(kernel, kinds), marshal.dumps(tuple(code))
    with suppress(OSError):  # Without a cache, the next run only takes longer.
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as scratch:
            scratch.write_bytes(hashlib.sha256(packed).digest() + packed)


@cache
def has_any(kernel: Callable[..., Any]) -> bool:
    """Whether the kernel was cached, for any arguments, when this was first asked."""
    return os.path.exists(_folder(kernel))


def _path(kernel: Callable[..., Any], kinds: str) -> Path:
    return _folder(kernel) / _name(kinds)


def _folder(kernel: Callable[..., Any]) -> Path:
    origin = kernel.__qualname__, digest(kernel.__module__), _compiler()
    return cache_folder() / "code" / _name(repr(origin))


def _name(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@cache
def _compiler() -> object:
    """All else that decides what a kernel compiles to. Numba's version is in `_version.py`."""
    numba = find_spec("numba")
    assert numba and numba.origin
    files = [Path(numba.origin).with_name("_version.py"), *Path(__file__).parent.glob("*.py")]
    texts = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).digest()
    settings = sorted(pair for pair in os.environ.items() if pair[0].startswith("NUMBA_"))
    return texts, settings, sys.version


@cache
def digest(module: str) -> bytes:
    """Of the module's file, and all of the package's that it takes anything from."""
    hashed, found, waiting = hashlib.sha256(module.encode()), set[str](), [module]
    while waiting:
        name = waiting.pop()
        if name not in found and (name == module or name.startswith("mdpspec.")):
            found.add(name)
            waiting += [_home(value) for value in vars(sys.modules[name]).values()]
    for name in sorted(found):
        hashed.update(Path(sys.modules[name].__file__ or "").read_bytes())
        # An imported number does not say where it is from, yet it is frozen into the code.
        names = vars(sys.modules[name]).items()
        hashed.update(repr([(k, v) for k, v in names if isinstance(v, int | float)]).encode())
    return hashed.digest()


def _home(value: Any) -> str:
    return (
        value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "") or ""
    )
