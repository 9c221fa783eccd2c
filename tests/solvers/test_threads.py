import threading
from functools import partial

import pytest

from mdpspec.threads import in_parallel, interruptibly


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
