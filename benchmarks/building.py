"""From text to tables, beside Storm.

Build times include loading the kernels from their cache, and compiling the spec to machine code.
They leave out `import stormpy` and `import mdpspec`. Each is the best of three processes; the small
models are built again and again in one.
"""

import json
import sys
import time
from collections.abc import Iterator
from functools import partial

from measuring import MDPSPEC, ROOT, SPECS, Row, run_process, show

MODELS, STORM = ROOT / "benchmarks/models", ROOT / "benchmarks/storm_peer.py"
JOBS = [
    ("field", {"n": 1000}, '[ F "goal" ]'),
    ("field", {"n": 1000, "gamma": 0.999}, "[ Cdiscount=0.999 ]"),
    ("tandem", {"capacity": 1000}, "[ Cdiscount=0.99 ]"),
]


def rows() -> Iterator[Row]:
    for name, params, query in JOBS:
        yield from _beside_storm(name, params, query)
    field = _best(lambda: _ours("field", {"n": 1000}))[0]
    cars = _best(lambda: _ours("car_rental", {}))[0]
    yield Row("Build car_rental", cars, "our build of field", field, target=1 / 3)
    yield from _scaling()
    yield from _in_one_process()


def _beside_storm(name: str, params: dict[str, float], query: str) -> Iterator[Row]:
    title = " ".join([name, *(f"{key}={value}" for key, value in params.items())])
    constants = json.dumps({key: value for key, value in params.items() if key != "gamma"})

    def storm() -> tuple[float, float]:
        arguments = MODELS / f"{name}.prism", f'R{{"cost"}}min=? {query}', "none", constants
        finished = run_process(sys.executable, STORM, *arguments)
        return json.loads(finished.output)["building"], finished.megabytes

    theirs, their_memory = _best(storm)
    ours, memory = _best(lambda: _ours(name, params))
    yield Row(f"Build {title}", ours, "Storm", theirs, target=4)
    yield Row(f"Peak memory of building {title}", memory, "Storm", their_memory, "MB", 2)


def _scaling() -> Iterator[Row]:
    command = MDPSPEC, "solve", SPECS / "tandem.mdp", "--json"
    small = _best(lambda: run_process(*command, "--set=capacity=999"), 2)
    large = run_process(*command, "--set=capacity=3161")
    job, peer = "tandem at ten million states", "ten times a million"
    yield Row(f"File to answer, {job}", large.seconds, peer, 10 * small.seconds)
    yield Row(f"Peak memory, {job}", large.megabytes, peer, 10 * small.megabytes, "MB")


def _in_one_process() -> Iterator[Row]:
    import storm_peer
    from pairs import race

    from mdpspec import load

    query = 'R{"cost"}min=? [ Cdiscount=0.99 ]'
    for capacity in (3, 30, 300):
        yield race(
            f"Build tandem capacity={capacity}, again",
            lambda size=capacity: load(SPECS / "tandem.mdp", capacity=size).tables,
            "Storm",
            partial(storm_peer.build, str(MODELS / "tandem.prism"), query, {"capacity": capacity}),
        )


def _best(measure, times=3):
    return min(measure() for _ in range(times))


def _ours(name: str, params: dict[str, float]) -> tuple[float, float]:
    command = sys.executable, __file__, name, json.dumps(params)
    finished = run_process(*command)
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
