"""Machine code for kernels: Numba compiles it once, and later runs load it without Numba.

That leans on the internals of Numba and llvmlite, so it is done only with the versions in `TESTED`.
With any other, or under NUMBA_DISABLE_JIT, `plain.py` compiles through `numba.njit` on every run.
"""

import functools
import os
import re
import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from mdpspec.support.resources import bytes_to_import, require_room
from mdpspec.support.threads import interruptibly

# Each series of Numba, with its llvmlite. `.ci/check_numba.py` tries them.
TESTED = {
    "0.61": "0.44",
    "0.62": "0.45",
    "0.63": "0.46",
    "0.64": "0.46",
    "0.65": "0.47",
    "0.66": "0.48",
    "0.67": "0.49",
    "0.68": "0.50",
}


class Address(int):
    """Where a function's machine code lies. The code is freed along with this."""

    owner: object

    def __new__(cls, address: int, owner: object) -> "Address":
        self = super().__new__(cls, address)
        self.owner = owner
        return self


def compiler() -> tuple[object, ...]:
    """All but a kernel's own code that decides what it compiles to."""
    texts = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    settings = sorted(pair for pair in os.environ.items() if pair[0].startswith("NUMBA_"))
    return texts, settings, _version("numba"), _version("llvmlite"), sys.version


@functools.cache
def is_usable() -> bool:
    numba, llvmlite = (".".join(_version(name).split(".")[:2]) for name in ("numba", "llvmlite"))
    return TESTED.get(numba) == llvmlite and not is_disabled()


@functools.cache
def is_disabled() -> bool:
    """Whether Numba is told to compile nothing. It is imported only if that may be so."""
    may_be = "NUMBA_DISABLE_JIT" in os.environ or os.path.exists(".numba_config.yaml")
    return (may_be or "numba" in sys.modules) and bool(load("numba", "numba").config.DISABLE_JIT)


def load(module: str, *libraries: str) -> ModuleType:
    """Import a module, if LLVM and the other libraries that it needs fit. Ctrl-C cannot cut it."""
    require_room(bytes_to_import("llvmlite.binding", *libraries), "the compiler")
    return interruptibly(import_module, module)


def _version(package: str) -> str:
    """Of the package as loaded; or else from its file, as importing takes longer than most jobs."""
    if loaded := getattr(sys.modules.get(package), "__version__", None):
        return str(loaded)
    if (spec := find_spec(package)) and spec.origin:
        with suppress(OSError):
            text = Path(spec.origin).with_name("_version.py").read_text("utf-8")
            if found := re.search(r"""version"?(?::| =) ["'](\d[^"']*)""", text):
                return found[1]
    return "unknown"


# Taken before any other module of this package is loaded, so a later upgrade shows as a change.
FIRST_COMPILER = compiler()
