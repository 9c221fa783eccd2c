"""Where jobs run: in threads, in processes or on a Dask cluster. Results come back in order."""

import contextvars
import logging
import os
import pickle
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from importlib import import_module
from itertools import islice
from queue import SimpleQueue
from typing import Any, NamedTuple

from mdpspec.support.diagnostics import error
from mdpspec.support.limits import limits_in_force, raise_limits
from mdpspec.support.progress import reporting_to
from mdpspec.support.threads import start

JOBS_IN_FLIGHT = 512  # Bounds the memory of results that wait for an earlier one.
POLL_SECONDS, GRACE_SECONDS, CONNECT_SECONDS = 0.1, 0.5, 10

Work = Callable[[Any, "Watch"], Any]


class Watch:
    """Lets a job say how far it is, and learn that it should stop."""

    def __init__(self) -> None:
        self.stopping = False
        self.under_way: dict[Any, float] = {}  # For each job, its runs done so far.

    def should_stop(self) -> bool:
        return self.stopping


class _ClusterWatch(Watch):
    """Dask cannot interrupt a task, so the task asks now and then."""

    def __init__(self, event: Any) -> None:
        super().__init__()
        self._event, self._due = event, 0.0

    def should_stop(self) -> bool:
        self._due = self._due or time.monotonic() + GRACE_SECONDS
        if time.monotonic() > self._due:
            self.stopping, self._due = self._event.is_set(), 0.0
        return self.stopping


class Pool(NamedTuple):
    submit: Callable[[Any], Any]  # From a job to its future.
    watch: Watch
    pulse: Callable[[], str] = str  # Adds to the progress line, or raises if the pool is lost.


@contextmanager
def threads(work: Work, count: int) -> Iterator[Pool]:
    """For compiled agents, which do not hold the interpreter's lock."""
    queue: SimpleQueue[tuple[Any, Future[Any]] | None] = SimpleQueue()
    watch, started = Watch(), 0

    def serve() -> None:
        with reporting_to(lambda text, share: None):
            for job, future in iter(queue.get, None):
                if watch.stopping:
                    future.cancel()
                    continue
                try:
                    future.set_result(work(job, watch))
                except BaseException as problem:
                    future.set_exception(problem)

    def submit(job: Any) -> Future[Any]:
        nonlocal started
        if started < count:
            started += start(partial(contextvars.copy_context().run, serve))
        if not started:
            raise MemoryError("the system grants no thread")
        future: Future[Any] = Future()
        queue.put((job, future))
        return future

    try:
        yield Pool(submit, watch)
    finally:
        watch.stopping = True
        for _ in range(count):
            queue.put(None)


@contextmanager
def processes(work: Work, count: int) -> Iterator[Pool]:
    """For work that is mostly Python."""
    from loky import BrokenProcessPool, ProcessPoolExecutor

    parcel, executor = _pack(work), ProcessPoolExecutor(count, initializer=_follow_parent)
    try:
        yield Pool(lambda job: executor.submit(_do, parcel, job, Watch()), Watch())
    except BrokenProcessPool as problem:
        hint = "`--workers 1` runs everything in this process"
        raise error(f"a worker process failed: {_line(problem)}", hint=hint) from problem
    finally:
        executor.shutdown(kill_workers=True)


def _follow_parent() -> None:
    """A worker leaves Ctrl-C to its parent, and ends with it even if that is killed."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(GRACE_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def cluster(work: Work, address: str) -> Iterator[Pool]:
    """A Dask cluster. The scheduler repeats the jobs of a worker that is lost."""
    try:
        distributed = import_module("distributed")
    except ImportError:
        raise error("a scheduler needs Dask", hint="install the extra `cluster`") from None
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as problem:
        hint = "start one with `dask scheduler`, and workers with `dask worker ADDRESS`"
        raise error(f"cannot reach a scheduler at {address}: {problem}", hint=hint) from None

    def pulse() -> str:
        if client.status != "running":
            raise error(f"lost the scheduler at {address}")
        return "" if client.nthreads() else "; waiting for a worker"

    # A local function travels by value and bytes stay bytes, so the scheduler needs no mdpspec.
    def unwrap(parcel: bytes, call: bytes) -> object:
        function, *arguments = pickle.loads(call)
        return function(parcel, *arguments)

    def submit(job: Any) -> Any:
        return client.submit(unwrap, parcel, _pickled((_do, job, watch)), pure=False)

    with _muted("distributed.client"), client:
        # Scattered data would be lost with its worker; a task's result can be made again.
        parcel = client.submit(bytes, _pack(work), pure=False)
        stop = distributed.Event(client=client)
        watch = _ClusterWatch(stop)
        try:
            yield Pool(submit, watch, pulse)
        except ImportError as problem:
            message = f"a worker of the cluster at {address} cannot load the job: {_line(problem)}"
            hint = "every worker needs this version of mdpspec, and what your own agents import"
            raise error(message, hint=hint) from None
        except (distributed.KilledWorker, distributed.CancelledError, OSError) as problem:
            raise error(f"the cluster at {address} failed: {_line(problem)}") from problem
        finally:
            if client.status == "running":
                stop.set()


@contextmanager
def _muted(name: str) -> Iterator[None]:
    """Dask logs pages of tracebacks for a lost connection, which we report in a line."""
    logger = logging.getLogger(name)
    was, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was


def in_order(
    pool: Pool, jobs: Iterable[Any], take: Callable[[Any], None], waiting: Callable[[], None]
) -> bool:
    """Hand each job's result to `take`. After Ctrl-C, hand over those that exist and say False."""
    unsent, futures = iter(jobs), deque[Any]()
    try:
        while True:
            futures.extend(map(pool.submit, islice(unsent, JOBS_IN_FLIGHT - len(futures))))
            if not futures:
                return True
            while not _is_done(futures[0], POLL_SECONDS):
                waiting()
            take(futures.popleft().result())
            waiting()
    except KeyboardInterrupt:
        pool.watch.stopping, deadline = True, time.monotonic() + GRACE_SECONDS
        for future in futures:
            if _is_done(future, deadline - time.monotonic()) and _has_result(future):
                take(future.result())
        return False


def _line(problem: BaseException) -> str:
    return " ".join(str(problem).split())


def _is_done(future: Any, seconds: float) -> bool:
    if seconds > 0 and not future.done():
        with suppress(TimeoutError, CancelledError):
            future.exception(timeout=seconds)
    return bool(future.done())


def _has_result(future: Any) -> bool:
    """Dask gives a cancelled future no exception, yet asking for its result raises one."""
    return not future.cancelled() and future.exception() is None


def _pack(work: Work) -> bytes:
    return _pickled((work, limits_in_force()))


def _pickled(value: object) -> bytes:
    import cloudpickle

    return bytes(cloudpickle.dumps(value))


@lru_cache(maxsize=2)
def _unpack(parcel: bytes) -> Any:
    return pickle.loads(parcel)


def _do(parcel: bytes, job: Any, watch: Watch) -> Any:
    work, limits = _unpack(parcel)
    with raise_limits(**limits):
        return work(job, watch)
