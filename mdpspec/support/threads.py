"""The one pool of threads. It runs jobs on all cores, and so that Ctrl-C never waits for one.

Its threads are daemons, unlike those of `concurrent.futures`, which would hold up the exit until
a long kernel returns.
"""

import os
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from mdpspec.support import progress, resources
from mdpspec.support.resources import cores as cores

Result = TypeVar("Result")
Outcome = tuple[Any, BaseException | None]
Inbox = SimpleQueue[Callable[[], None]]

THREAD_BYTES = 24 * resources.MB  # Its stack, and room to begin.
POLL_SECONDS = 0.1

_inboxes: list[Inbox] = []  # One for each thread.
_idle: list[Inbox] = []

if hasattr(os, "register_at_fork"):  # A forked process needs threads of its own.
    os.register_at_fork(after_in_child=_inboxes.clear)
    os.register_at_fork(after_in_child=_idle.clear)


def start(job: Callable[[], None]) -> bool:
    """Hand a job that raises nothing to an idle or new thread. False if the system grants none."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = Inbox()
        if not _spawn(lambda: _serve(inbox)):
            return False
        _inboxes.append(inbox)
    inbox.put(job)
    return True


def in_parallel(jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """The jobs' results, in order; or the first one's fault. Only compiled kernels gain from this.

    Each thread, the caller's included, takes the next job that is left, so jobs must not wait for
    each other. After Ctrl-C no further job begins.
    """
    if len(jobs) == 1:
        return [jobs[0]()]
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
        available = cores()
        for _ in range(min(available, len(jobs)) - 1):
            if _idle or len(_inboxes) < 2 * available:  # Or nested calls would multiply threads.
                start(take_jobs)
        take_jobs()
        outcomes = dict(finished.get() for _ in jobs)
    finally:
        waiting.clear()
    return [_unless_failed(*outcomes[number]) for number in range(len(jobs))]


def interruptibly(job: Callable[..., Result], *arguments: Any, saying: str = "") -> Result:
    """Run a job on a thread, and wait where Ctrl-C is heard. After that it is left to run out.

    The thread ends with the job, and with it whatever a library has stored there.
    """
    finished: SimpleQueue[Outcome] = SimpleQueue()
    if not _spawn(lambda: finished.put(_attempted(job, *arguments))):
        return job(*arguments)
    return _awaited(finished, saying)  # type: ignore[no-any-return]


class Held(Generic[Result]):
    """What a job made `interruptibly`. Its thread stays, to free it once this is dropped.

    SciPy's sparse factors leak unless they are freed by the thread that made them.
    """

    def __init__(self, job: Callable[[], Result]) -> None:
        made: list[Result] = []
        finished, dropped = SimpleQueue[Outcome](), SimpleQueue[None]()

        def hold() -> None:
            finished.put(_attempted(lambda: made.append(job())))
            dropped.get()
            made.clear()
            finished.put((None, None))

        def release() -> None:
            dropped.put(None)
            with suppress(Empty):  # A forked process lacks the thread.
                finished.get(timeout=POLL_SECONDS)

        self._made = made
        if _spawn(hold):
            weakref.finalize(self, release)
            _awaited(finished)
        else:
            made.append(job())

    @property
    def value(self) -> Result:
        return self._made[0]


def _spawn(job: Callable[[], None]) -> bool:
    """Run a job on a new thread. False if the system grants none."""
    if not resources.can_map(THREAD_BYTES):
        return False
    resources.share_one_heap()
    try:
        threading.Thread(target=job, daemon=True).start()
    except RuntimeError:
        return False
    return True


def _awaited(finished: SimpleQueue[Outcome], saying: str = "") -> Any:
    while True:
        try:
            outcome = finished.get(timeout=POLL_SECONDS)
        except Empty:
            if saying:
                progress.report(saying)
        else:
            return _unless_failed(*outcome)


def _serve(inbox: Inbox) -> None:
    while True:
        inbox.get()()
        _idle.append(inbox)


def _attempted(job: Callable[..., Any], *arguments: Any) -> Outcome:
    try:
        return job(*arguments), None
    except BaseException as problem:
        if isinstance(problem, KeyboardInterrupt) and not threading.current_thread().daemon:
            raise  # Ctrl-C, in the caller of `in_parallel`.
        return None, problem


def _unless_failed(result: Any, problem: BaseException | None) -> Any:
    if problem is not None:
        raise problem
    return result
