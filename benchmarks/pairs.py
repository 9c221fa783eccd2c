"""Times two calls in one process, turn by turn, so that a busy moment hits both alike."""

import time
from collections.abc import Callable
from pathlib import Path

from measuring import Row

import mdpspec

MODELS = Path(__file__).with_name("models")
Job = Callable[[], object]
MOST_TURNS, ENOUGH_SECONDS = 15, 1.2


def model(name: str, **params: object) -> mdpspec.Model:
    built = mdpspec.load(MODELS / f"{name}.mdp", **params)
    built.tables, built.draws  # noqa: B018
    return built


def size(of: mdpspec.Model) -> str:
    return f"{of.name}, {len(of.tables.target):,} transitions"


def race(job: str, ours: Job, peer: str, theirs: Job) -> Row:
    """The best of 2 to 15 turns, as many as fit in about a second."""
    turns: list[tuple[float, float]] = []
    while len(turns) < 2 or (len(turns) < MOST_TURNS and sum(map(sum, turns)) < ENOUGH_SECONDS):
        turns.append((_seconds(ours), _seconds(theirs)))
    mine, others = map(min, zip(*turns, strict=True))
    return Row(job, mine, peer, others, target=2)


def _seconds(job: Job) -> float:
    began = time.perf_counter()
    result = job()  # noqa: F841 (freeing it is no part of the job)
    return time.perf_counter() - began
