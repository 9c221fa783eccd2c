"""From text to tables, beside Storm; and what a run costs before it computes anything.

Build times include compiling the spec to machine code. They leave out imports on both sides
(`stormpy`; `mdpspec` and Numba), and the shared kernels are in the cache. Each is the best of three
processes.
"""

import json
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from measuring import MDPSPEC, ROOT, SPECS, Row, run_process, show

MODELS, STORM = ROOT / "benchmarks/models", ROOT / "benchmarks/storm_peer.py"
JOBS = [
    ("field", {"n": 1000}, '[ F "goal" ]'),
    ("field", {"n": 1000, "gamma": 0.999}, "[ Cdiscount=0.999 ]"),
    ("tandem", {"capacity": 1000}, "[ Cdiscount=0.99 ]"),
]


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        kernels = Path(folder, "kernels")
        first = _ours("sysadmin", {}, kernels)[0]
        for name, params, query in JOBS:
            yield from _beside_storm(name, params, query, kernels)
        field = _best(lambda: _ours("field", {"n": 1000}, kernels))[0]
        cars = _best(lambda: _ours("car_rental", {}, kernels))[0]
        yield Row("Build car_rental", cars, "our build of field", field, target=1 / 3)
        later = _ours("sysadmin", {}, kernels)[0]
        yield Row("First compiled build after install (sysadmin)", first, "a later one", later)
        yield from _scaling(kernels)
    bare = _best(lambda: run_process(sys.executable, "-c", "import numpy"), 15).seconds
    maze = _best(lambda: run_process(MDPSPEC, "solve", SPECS / "maze.mdp"), 15).seconds
    yield Row(
        "`mdpspec solve` of the maze, whole process", maze, "import numpy", bare, target=1 / 3
    )


def _beside_storm(name: str, params: dict[str, float], query: str, kernels: Path) -> Iterator[Row]:
    title = " ".join([name, *(f"{key}={value}" for key, value in params.items())])
    constants = json.dumps({key: value for key, value in params.items() if key != "gamma"})

    def storm() -> tuple[float, float]:
        arguments = MODELS / f"{name}.prism", f'R{{"cost"}}min=? {query}', "none", constants
        finished = run_process(sys.executable, STORM, *arguments)
        return json.loads(finished.output)["building"], finished.megabytes

    theirs, their_memory = _best(storm)
    ours, memory = _best(lambda: _ours(name, params, kernels))
    yield Row(f"Build {title}", ours, "Storm", theirs, target=4)
    yield Row(f"Peak memory of building {title}", memory, "Storm", their_memory, "MB", 2)


def _scaling(kernels: Path) -> Iterator[Row]:
    cache = {"MDPSPEC_CACHE": str(kernels)}
    command = MDPSPEC, "solve", SPECS / "tandem.mdp", "--json"
    small = _best(lambda: run_process(*command, "--set=capacity=999", **cache), 2)
    large = run_process(*command, "--set=capacity=3161", **cache)
    job, peer = "tandem at ten million states", "ten times a million"
    yield Row(f"File to answer, {job}", large.seconds, peer, 10 * small.seconds)
    yield Row(f"Peak memory, {job}", large.megabytes, peer, 10 * small.megabytes, "MB")


def _best(measure, times=3):
    return min(measure() for _ in range(times))


def _ours(name: str, params: dict[str, float], cache: Path) -> tuple[float, float]:
    command = sys.executable, __file__, name, json.dumps(params)
    finished = run_process(*command, MDPSPEC_CACHE=str(cache))
    return float(finished.output), finished.megabytes


def _measure(name: str, params: dict[str, float]) -> float:
    from mdpspec import load

    began = time.perf_counter()
    assert load(SPECS / f"{name}.mdp", **params).tables
    return time.perf_counter() - began


if __name__ == "__main__":
    if sys.argv[1:]:
        print(_measure(sys.argv[1], json.loads(sys.argv[2])))
    else:
        show(rows())
