"""Runs a kernel as suits the size of its job: at once, in the background or on all cores."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import TypeVar

from mdpspec.support import jit, threads

Result = TypeVar("Result")

# In rounds of an inner loop: what repays waking a thread, and what takes a good part of a second.
SHARED_WORK = 100_000
LONG_WORK = 30_000_000


def run(kernel: Callable[..., Result], work: float, *arguments: object) -> Result:
    job = partial(jit.sized(kernel, work), *arguments)
    return threads.interruptibly(job) if work > LONG_WORK else job()


def run_shared(
    kernel: Callable[..., Result], work: float, count: int, *arguments: object
) -> list[Result]:
    """Call `kernel(first, last, *arguments)` on parts of `range(count)` that do not interact."""
    if work < SHARED_WORK:
        return [jit.sized(kernel, work)(0, count, *arguments)]
    # More parts than threads even out the load.
    each = min(2 * int(work) // SHARED_WORK, 8)
    sized, parts = jit.sized(kernel, work), threads.cores() * each + int(work) // LONG_WORK
    ends = pairwise(count * part // parts for part in range(parts + 1))
    return threads.in_parallel([partial(sized, *pair, *arguments) for pair in ends])


def batches(steps: range, work: int) -> Iterator[range]:
    """The steps from last to first, as many at once as suits the work of each."""
    together = 1 if work >= SHARED_WORK else 20 * SHARED_WORK // work
    for stop in range(steps.stop, steps.start, -together):
        yield range(max(stop - together, steps.start), stop)


def run_steps(
    kernel: Callable[..., Result], work: float, count: int, steps: range, *arguments: object
) -> list[Result]:
    """As `run_shared`, with a batch's ends after the part's. Only a single step can be shared."""
    if len(steps) == 1:
        return run_shared(kernel, work, count, steps.start, steps.stop, *arguments)
    return [run(kernel, work, 0, count, steps.start, steps.stop, *arguments)]
