"""Whole commands on the slippery field, from a handful of states to a million.

Storm parses, builds and, where we solve, solves by value iteration; it is started from Python, but
imports no NumPy. Each figure is the best of a few processes, except a first run and Storm's largest
solve. A first run has an empty kernel cache. The editor's row ends when the first report arrives.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from measuring import BYTECODE, MDPSPEC, ROOT, SPECS, Row, run_process, show

FIELD, MAZE = SPECS / "field.mdp", SPECS / "maze.mdp"
STORM = sys.executable, ROOT / "benchmarks/storm_peer.py", ROOT / "benchmarks/models/field.prism"
QUERY = 'R{"cost"}min=? [ F "goal" ]'
VAST = """
state queue[0..5]: 0..99 = 0
action serve(k: 0..5):
    lane ~ uniform(0..5)
    queue'[k] = max(queue[k] - 1, 0)
    queue'[lane] = min(queue'[lane] + 1, 99)
    extra ~ bernoulli(0.2)
    queue'[0] = min(queue'[0] + extra, 99)
"""


def best(*command: object, times: int = 5, **environment: str) -> float:
    return min(run_process(*command, **environment).seconds for _ in range(times))


def storm(n: int, method: str, times: int) -> float:
    return best(*STORM, QUERY, method, json.dumps({"n": n}), times=times)


def small_rows(folder: Path) -> Iterator[Row]:
    bare = best(sys.executable, "-c", "import numpy", times=15)
    for command in ("solve", "check", "compile", "explain"):
        seconds = best(MDPSPEC, command, MAZE, times=15)
        yield Row(f"`{command}` the maze", seconds, "import numpy", bare, target=1 / 3)
    first = best(MDPSPEC, "solve", MAZE, times=1, MDPSPEC_CACHE=str(folder / "empty"))
    yield Row("`solve` the maze, first run", first, "import numpy", bare, target=1 / 3)
    yield Row("`examples`", best(MDPSPEC, "examples"), "import numpy", bare, target=1 / 3)
    checking = best(MDPSPEC, "check", MAZE)
    yield Row("`lsp`: from an edit to its report", editing(), "our `check`", checking)


def editing() -> float:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": BYTECODE}
    with subprocess.Popen([MDPSPEC, "lsp"], **pipes) as server:

        def ask(until: bytes, **message: object) -> float:
            began, body = time.perf_counter(), json.dumps({"jsonrpc": "2.0", **message}).encode()
            server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            server.stdin.flush()
            heard = b""
            while until not in heard:
                heard += (more := server.stdout.read1())
                assert more, "the server has stopped"
            return time.perf_counter() - began

        ask(b"capabilities", id=1, method="initialize", params={"capabilities": {}})
        times = []
        for version in range(5):
            text = MAZE.read_text() + f"assert unknown{version}"
            document = {"uri": MAZE.as_uri(), "languageId": "mdp", "version": version, "text": text}
            opening = {"method": "textDocument/didOpen", "params": {"textDocument": document}}
            times.append(ask(b"unknown%d" % version, **opening))
        server.terminate()
    return min(times)


def sized_rows(n: int, folder: Path) -> Iterator[Row]:
    setting, title = f"--set=n={n}", f"field, {n:,} x {n:,}"
    times = 5 if n < 1000 else 2
    solving, building = storm(n, "VALUE_ITERATION", times // 2), storm(n, "none", times)
    for command, theirs in (("check", building), ("solve", solving), ("explain", solving)):
        seconds = best(MDPSPEC, command, FIELD, setting, times=times)
        yield Row(f"`{command}` {title}", seconds, "Storm", theirs, target=2)
    if n < 1000:
        return
    edited = folder / "edited.mdp"
    edited.write_text(FIELD.read_text().replace("reward -1", "reward -1 - (pos.row == 7)"))
    seconds = best(MDPSPEC, "solve", edited, setting, times=1)
    yield Row(f"`solve` {title}, after editing a line", seconds, "Storm", solving, target=2)
    seconds = best(MDPSPEC, "solve", FIELD, setting, times=1, MDPSPEC_CACHE=str(folder / "new"))
    yield Row(f"`solve` {title}, first run", seconds, "Storm", solving, target=2)


def refusal_row(folder: Path) -> Row:
    (folder / "vast.mdp").write_text(VAST)
    times = []
    for _ in range(2):
        began = time.perf_counter()
        command = [MDPSPEC, "compile", folder / "vast.mdp"]
        refused = subprocess.run(command, capture_output=True, env=BYTECODE, check=False)
        times.append(time.perf_counter() - began)
        assert b"the limit is" in refused.stderr
    largest = best(MDPSPEC, "compile", SPECS / "tandem.mdp", "--set=capacity=3161", times=1)
    return Row("Refuse six queues (1e12 states)", min(times), "our build of 1e7", largest)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        run_process(MDPSPEC, "explain", FIELD, "--set=n=1000")  # Fills the cache.
        yield from small_rows(Path(name))
        for n in (10, 100, 300, 1000):
            yield from sized_rows(n, Path(name))
        yield refusal_row(Path(name))


if __name__ == "__main__":
    show(rows())
