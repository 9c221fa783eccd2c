import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager

import pytest

import mdpspec
from mdpspec.experiment.executors import Pool, Watch, in_order, threads

# A scheduler, or with an address a worker, on this machine alone. It prints where it listens.
DASK = """
import asyncio, sys
if sys.argv[1] == "bare":
    sys.modules["mdpspec"] = None
import distributed
async def serve(*address):
    kind = distributed.Worker if address else distributed.Scheduler
    local = {"host": "127.0.0.1", "port": 0, "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    async with kind(*address, **local) as server:
        print(server.address, flush=True)
        await server.finished()
asyncio.run(serve(*sys.argv[2:]))
"""


@contextmanager
def dask_process(*arguments):
    line = [sys.executable, "-c", DASK, *arguments]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def test_only_the_workers_of_a_cluster_need_mdpspec():
    model, plan = mdpspec.loads("action go:\n    reward 3\n    end"), {"episodes": 2, "runs": 2}
    with ExitStack() as stack:
        address = stack.enter_context(dask_process("bare"))
        with dask_process("full", address):
            assert mdpspec.run(model, "random", scheduler=address, **plan).mean_return == 3
        stack.enter_context(dask_process("bare", address))
        with pytest.raises(mdpspec.SpecError, match="every worker needs this version of mdpspec"):
            mdpspec.run(model, "random", scheduler=address, **plan)


def test_threads_run_as_many_jobs_at_once_as_asked_and_pass_on_faults():
    meeting, taken = threading.Barrier(3, timeout=20), []

    def work(job, watch):
        meeting.wait()
        return 6 // job, threading.get_ident()

    with pytest.raises(ZeroDivisionError), threads(work, 3) as pool:
        in_order(pool, [1, 2, 3, 6, -1, 0], taken.append, str)
    quotients, idents = zip(*taken, strict=True)
    assert quotients == (6, 3, 2, 1, -6) and len(set(idents)) == 3


def test_an_interruption_keeps_the_results_on_both_sides_of_a_cancelled_dask_job():
    import distributed

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}

    def interrupt():
        raise KeyboardInterrupt

    with distributed.Client(n_workers=1, processes=False, protocol="tcp", **local) as client:
        futures, taken = client.map(abs, [-1, -2, -3]), []
        distributed.wait(futures)
        futures[1].cancel()
        assert not in_order(Pool(futures.__getitem__, Watch()), range(3), taken.append, interrupt)
    assert taken == [1, 3]
