import queue
import subprocess
import sys
import threading
from functools import partial

import pytest

from mdpspec.support.threads import Held, in_parallel, interruptibly


def test_a_job_in_the_background_hands_back_its_result_or_fault():
    assert interruptibly(threading.get_ident) != threading.get_ident()
    with pytest.raises(ZeroDivisionError):
        interruptibly(lambda: 1 / 0)


def test_results_come_in_order_also_from_jobs_that_share_out_work_themselves():
    def powers(base):
        return in_parallel([partial(pow, base, exponent) for exponent in range(3)])

    assert in_parallel([partial(powers, n) for n in range(9)]) == [[1, n, n * n] for n in range(9)]
    assert in_parallel([]) == []


def test_the_fault_of_the_earliest_job_is_raised():
    with pytest.raises(KeyError):
        in_parallel([int, {}.popitem, lambda: 1 / 0])


def test_threads_are_used_again():
    for _ in range(300):
        in_parallel([int] * 9)
    before = threading.active_count()
    for _ in range(300):
        in_parallel([int] * 9)
    assert threading.active_count() <= before + 2


def test_what_is_held_is_freed_by_the_thread_that_made_it():
    idents = queue.SimpleQueue()

    class Noting:
        def __init__(self):
            self.maker = threading.get_ident()

        def __del__(self):
            idents.put(threading.get_ident())

    held = Held(Noting)
    maker = held.value.maker
    assert idents.empty()
    del held
    assert idents.get(timeout=20) == maker != threading.get_ident()
    with pytest.raises(ZeroDivisionError):
        Held(lambda: 1 / 0)


SPARSE_FACTORS = """
from scipy.sparse import eye_array, linalg
from mdpspec.support import threads
factor = lambda: linalg.splu(eye_array(9).tocsc())
kept = threads.interruptibly(factor), threads.Held(factor)
"""


def test_sparse_factors_that_outlive_the_program_do_not_spoil_its_exit():
    subprocess.run([sys.executable, "-c", SPARSE_FACTORS], check=True)


def test_jobs_get_done_where_the_system_grants_no_thread(monkeypatch):
    def refuse(_thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr("mdpspec.support.threads._idle", [])
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert interruptibly(in_parallel, [int, str]) == [0, ""]
