"""What the benchmarks share: a row of results, and timers for calls and for processes."""

import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
SPECS, MODELS, PEERS = HERE.parent / "specs", HERE / "models", HERE / "peers"
MDPSPEC = str(Path(sys.executable).with_name("mdpspec"))
SCRATCH = Path(tempfile.mkdtemp(prefix="mdpspec-benchmarks"))
atexit.register(shutil.rmtree, SCRATCH)
# An installed package has its bytecode, so let a checkout keep some too.
BYTECODE = {
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPYCACHEPREFIX": str(Path(tempfile.gettempdir(), "mdpspec-bytecode")),
}
HEADER = "| Row | Job | mdpspec | Peer | Peer's figure | Ratio |\n|---|---|---|---|---|---|"


class Row(NamedTuple):
    """One job, measured for mdpspec and, if there is one, for a peer."""

    job: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    unit: str = "s"

    def __str__(self) -> str:
        theirs = ratio = ""
        if self.theirs is not None:
            gain = self.ours / self.theirs if self.unit.endswith("/s") else self.theirs / self.ours
            theirs, ratio = f"{_rounded(self.theirs)} {self.unit}", f"{_rounded(gain)}x"
        return " | ".join(
            [self.job, f"{_rounded(self.ours)} {self.unit}", self.peer, theirs, ratio]
        )


class Finished(NamedTuple):
    seconds: float
    megabytes: float  # At the peak.
    output: str


def run_process(*command: object, status: int = 0, **environment: str) -> Finished:
    """Run a command, which must exit with `status`."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began, variables = time.perf_counter(), os.environ | BYTECODE | environment
        child = subprocess.Popen([*map(str, command)], stdout=output, stderr=errors, env=variables)
        _, ending, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        child.returncode = os.waitstatus_to_exitcode(ending)
        output.seek(0)
        errors.seek(0)
        if child.returncode != status:
            raise RuntimeError(f"{child.args} exited with {child.returncode}:\n{errors.read()}")
        return Finished(seconds, usage.ru_maxrss / 1024, output.read())


def best_process(*command: object, repeats: int = 2, status: int = 0) -> Finished:
    """The quickest of a few runs. The first may have to fill the cache of compiled code."""
    return min(run_process(*command, status=status) for _ in range(repeats))


def first_run(*command: object) -> Finished:
    """With an empty cache of compiled code, as after installing."""
    with tempfile.TemporaryDirectory() as cache:
        return run_process(*command, MDPSPEC_CACHE=cache)


def best_times(*jobs: Callable[[], object], repeats: int = 3) -> list[float]:
    """The least seconds of each job. They take turns, so that a busy moment hits all alike."""

    def seconds(job: Callable[[], object]) -> float:
        began = time.perf_counter()
        job()
        return time.perf_counter() - began

    turns = [[seconds(job) for job in jobs] for _ in range(repeats)]
    return [min(times) for times in zip(*turns, strict=True)]


def storm_command(
    path: Path, query: str, method: str, *constants: dict[str, float]
) -> list[object]:
    return [sys.executable, PEERS / "storm.py", path, query, method, *map(json.dumps, constants)]


def checked_peer(name: str, ours: float, theirs: float) -> str:
    """A peer's name, marked if its value is off. Peers that only maximise negate costs."""
    error = abs(abs(ours) - abs(theirs))
    return f"{name} (off by {error:.0e})" if error > 2e-6 else name


def _rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"
