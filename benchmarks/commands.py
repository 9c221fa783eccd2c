"""Whole commands, from the file to the answer, beside Storm."""

import json
import sys
from functools import cache, partial

from measuring import (
    MDPSPEC,
    MODELS,
    SPECS,
    Finished,
    Row,
    best_process,
    checked_peer,
    first_run,
    run_process,
    storm_command,
)

DISCOUNTED, TO_GOAL = "Rmax=? [ Cdiscount=0.95 ]", 'Rmin=? [ F "goal" ]'
LARGE = 1000


def maze(first: bool) -> Row:
    command = MDPSPEC, "solve", SPECS / "maze.mdp"
    ours = first_run(*command) if first else best_process(*command, repeats=15)
    theirs = best_process(sys.executable, "-c", "import numpy", repeats=15)
    job = "`solve` the maze" + ", first run" * first
    return Row(job, ours.seconds, "`import numpy`", theirs.seconds)


def field_command(verb: str, n: int) -> list[object]:
    return [MDPSPEC, verb, SPECS / "field.mdp", f"--set=n={n}"]


@cache
def field_by_mdpspec(verb: str, n: int) -> Finished:
    return best_process(*field_command(verb, n), repeats=3 if n == LARGE else 5)


@cache
def field_by_storm(verb: str, n: int) -> Finished:
    method = "VALUE_ITERATION" if verb == "solve" else "none"
    command = storm_command(MODELS / "field.prism", TO_GOAL, method, {"n": n})
    return best_process(*command, repeats=1 if n == LARGE else 5)


def field(verb: str, n: int) -> Row:
    ours, theirs = field_by_mdpspec(verb, n), field_by_storm(verb, n)
    return Row(f"`{verb}` field, {n:,} x {n:,}", ours.seconds, "Storm", theirs.seconds)


def field_first_run() -> Row:
    ours, theirs = first_run(*field_command("solve", LARGE)), field_by_storm("solve", LARGE)
    return Row("`solve` field, 1,000 x 1,000, first run", ours.seconds, "Storm", theirs.seconds)


def field_memory() -> Row:
    ours, theirs = field_by_mdpspec("solve", LARGE), field_by_storm("solve", LARGE)
    job = "`solve` field, 1,000 x 1,000, peak memory"
    return Row(job, ours.megabytes, "Storm", theirs.megabytes, "MB")


def beside_storm(job: str, name: str, query: str, method: str, fires: list[float]) -> Row:
    """`solve` on a model that is written in both languages; with `fires`, a sweep over them."""
    sweep = [f"--sweep=fire={fires}"] if fires else []
    ours = best_process(MDPSPEC, "solve", MODELS / f"{name}.mdp", "--json", *sweep)
    points = [{"fire": fire} for fire in fires]
    theirs = run_process(*storm_command(MODELS / f"{name}.prism", query, method, *points))
    answer = json.loads(ours.output)["results"][-1] if fires else json.loads(ours.output)
    their_answer = json.loads(theirs.output.splitlines()[-1])
    peer = checked_peer("Storm", answer["value"], their_answer["value"])
    return Row(job, ours.seconds, peer, theirs.seconds)


def prism(name: str, query: str, **constants: int) -> Row:
    """Both read the same PRISM file, and Storm runs in its sound mode."""
    path, settings = MODELS / f"{name}.prism", (f"--set={k}={v}" for k, v in constants.items())
    ours = best_process(MDPSPEC, "solve", path, "--query", query, *settings, "--json")
    theirs = run_process(*storm_command(path, query, "SOUND", constants))
    answer, their_answer = json.loads(ours.output), json.loads(theirs.output.splitlines()[-1])
    peer = checked_peer("Storm", answer["value"], their_answer["value"])
    job = f"`solve` {name}.prism, `{query}` ({answer['states']:,} states)"
    return Row(job, ours.seconds, peer, theirs.seconds)


def ten_million() -> Row:
    ours = best_process(MDPSPEC, "solve", SPECS / "tandem.mdp", "--set=capacity=3161", "--json")
    return Row(
        f"`solve --json` tandem, ten million states, in {ours.megabytes:,.0f} MB", ours.seconds
    )


def refusal() -> Row:
    ours = best_process(MDPSPEC, "compile", MODELS / "six_queues.mdp", status=1)
    return Row("Refuse a model of 1e12 states", ours.seconds)


ROWS = {
    "maze": partial(maze, first=False),
    "maze-first": partial(maze, first=True),
    "field-small": partial(field, "solve", 100),
    "field": partial(field, "solve", LARGE),
    "field-first": field_first_run,
    "field-memory": field_memory,
    "field-check": partial(field, "check", LARGE),
    "chain": lambda: beside_storm(
        "`solve` a chain of two million states", "chain", TO_GOAL, "TOPOLOGICAL", []
    ),
    "sparse": lambda: beside_storm(
        "`solve` a million states in a domain of 1e18", "sparse", DISCOUNTED, "VALUE_ITERATION", []
    ),
    "sweep": lambda: beside_storm(
        "`solve --sweep` over 200 models of 1,000 states",
        "woodland",
        DISCOUNTED,
        "VALUE_ITERATION",
        [k / 1000 for k in range(1, 201)],
    ),
    "prism-time": partial(prism, "backoff", 'Rmax=? [F "done"]', frame=12),
    "prism-until": partial(prism, "backoff", 'Pmin=? [tries1<3 U "done"]', frame=12),
    "prism-chain": partial(prism, "recount", 'P=? [F "overturned"]', ballots=120),
    "ten-million": ten_million,
    "refusal": refusal,
}
