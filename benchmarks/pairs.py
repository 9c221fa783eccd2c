"""Times two calls in one process, turn by turn, so that a busy moment hits both alike."""

import gc
import time
from collections.abc import Callable
from pathlib import Path

from measuring import Row

import mdpspec

MODELS = Path(__file__).with_name("models")
Job = Callable[[], object]
MOST_TURNS, ENOUGH_SECONDS, LONG_SECONDS = 15, 1.2, 0.15


def model(name: str, **params: object) -> mdpspec.Model:
    built = mdpspec.load(MODELS / f"{name}.mdp", **params)
    built.tables, built.draws  # noqa: B018
    return built


def size(of: mdpspec.Model) -> str:
    return f"{of.name}, {len(of.tables.target):,} transitions"


def race(job: str, ours: Job, peer: str, theirs: Job) -> Row:
    """The best of 3 to 15 turns, as many as fit in about a second; of 2, if they are very slow."""
    turns: list[tuple[float, float]] = []
    while _wants_more(len(turns), sum(map(sum, turns))):
        is_long = bool(turns) and sum(turns[-1]) > LONG_SECONDS
        turns.append((_seconds(ours, is_long), _seconds(theirs, is_long)))
    mine, others = map(min, zip(*turns, strict=True))
    return Row(job, mine, peer, others, target=2)


def _wants_more(turns: int, spent: float) -> bool:
    return turns < (MOST_TURNS if spent < ENOUGH_SECONDS else 3 if spent < 7 else 2)


def _seconds(job: Job, is_long: bool) -> float:
    if is_long:
        gc.collect()  # Or one side would pay for the other's garbage.
    began = time.perf_counter()
    result = job()  # noqa: F841 (freeing it is no part of the job)
    return time.perf_counter() - began
