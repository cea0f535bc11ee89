import _thread
import threading
import time

import pytest

from marginfold.runtime.tasks import check_stop, map_tasks, thread_count


@pytest.mark.parametrize("n_jobs", [None, 1, 3, -1])
def test_results_keep_their_order(n_jobs):
    assert map_tasks(pow, 2, range(9), n_jobs) == [2**k for k in range(9)]


def test_an_error_stops_the_other_tasks_and_reaches_the_caller():
    def task(_, fails):
        if fails:
            raise ValueError("the cause")
        while True:
            check_stop()

    with pytest.raises(ValueError, match="the cause"):
        map_tasks(task, None, [False, True], 2)


def test_an_interrupt_stops_the_tasks():
    ended = threading.Event()

    def task(*_):
        try:
            _thread.interrupt_main()
            while True:
                time.sleep(0.001)
                check_stop()
        finally:
            ended.set()

    with pytest.raises(KeyboardInterrupt):
        map_tasks(task, None, [0])
    assert ended.wait(30)


def test_inner_tasks_share_the_threads():
    assert map_tasks(lambda *_: thread_count(None), None, [0, 1], 4) == [2, 2]
    assert map_tasks(lambda *_: thread_count(8), None, [0], 3) == [3]


def test_zero_jobs_is_refused():
    with pytest.raises(ValueError, match="n_jobs must not be 0"):
        thread_count(0)
