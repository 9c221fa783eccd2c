"""Runs jobs on all cores, and so that Ctrl-C never waits for one."""

import os
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from mdpspec import progress

if TYPE_CHECKING:
    from queue import SimpleQueue

Result = TypeVar("Result")
Outcome = tuple[Any, Exception | None]


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """The jobs' results, in order; or the first one's fault. Only compiled kernels gain from this.

    Each thread, the caller's included, takes the next job that is left, so jobs must not wait for
    each other. After Ctrl-C no further job begins.
    """
    if len(jobs) == 1:
        return [jobs[0]()]
    from queue import SimpleQueue

    waiting = list(enumerate(jobs))[::-1]
    finished: SimpleQueue[tuple[int, Outcome]] = SimpleQueue()

    def take_jobs() -> None:
        while True:
            try:
                number, job = waiting.pop()
            except IndexError:
                return
            finished.put((number, _attempted(job)))

    try:
        for _ in range(min(cores(), len(jobs)) - 1):
            _helpers(os.getpid()).put(take_jobs)
        take_jobs()
        outcomes = dict(finished.get() for _ in jobs)
    finally:
        waiting.clear()
    return [_unless_failed(*outcomes[number]) for number in range(len(jobs))]


def interruptibly(job: Callable[..., Result], *arguments: Any, saying: str = "") -> Result:
    """Run a job on a thread, and wait where Ctrl-C is heard. After that it is left to run out."""
    outcomes: list[Outcome] = []
    thread = threading.Thread(target=lambda: outcomes.append(_attempted(job, *arguments)))
    thread.daemon = True
    thread.start()
    while thread.is_alive():
        thread.join(0.1)
        if saying and thread.is_alive():
            progress.report(saying)
    return _unless_failed(*outcomes.pop())  # type: ignore[no-any-return]


@cache
def _helpers(process: int) -> "SimpleQueue[Callable[[], None]]":
    """The queue that helper threads serve. A forked process needs threads of its own."""
    from queue import SimpleQueue

    jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def serve() -> None:
        while True:
            jobs.get()()

    for _ in range(cores() - 1):
        threading.Thread(target=serve, daemon=True).start()
    return jobs


def _attempted(job: Callable[..., Any], *arguments: Any) -> Outcome:
    try:
        return job(*arguments), None
    except Exception as problem:
        return None, problem


def _unless_failed(result: Any, problem: Exception | None) -> Any:
    if problem is not None:
        raise problem
    return result
