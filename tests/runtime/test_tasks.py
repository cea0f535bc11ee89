import _thread
import threading
import time

import pytest
from threadpoolctl import ThreadpoolController

from marginfold.runtime.progress import Work, advance, doing, portion
from marginfold.runtime.tasks import check_stop, map_tasks, thread_count


@pytest.mark.parametrize("n_jobs", [None, 1, 3, -1])
def test_results_keep_their_order(n_jobs):
    assert map_tasks(pow, 2, range(9), n_jobs) == [2**k for k in range(9)]


@pytest.mark.parametrize(
    ("n_tasks", "n_jobs", "stays"), [(1, 2, True), (2, 1, True), (2, 2, False)]
)
def test_responsive_work_for_one_thread_stays_on_the_callers(n_tasks, n_jobs, stays):
    def task(caller, _):
        return threading.get_ident() == caller, {pool["num_threads"] for pool in blas.info()}

    blas = ThreadpoolController().select(user_api="blas")
    found = map_tasks(task, threading.get_ident(), range(n_tasks), n_jobs, responsive=True)
    assert found == [(stays, {1})] * n_tasks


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


def test_n_jobs_is_the_most_threads():
    def task(*_):
        time.sleep(0.01)
        return threading.current_thread()

    assert len(set(map_tasks(task, None, range(5), 2))) <= 2


def test_the_last_task_may_use_the_threads_of_those_that_ended():
    def inner(*_):
        time.sleep(0.01)
        return threading.current_thread()

    def outer(_, tries):
        return any(len(set(map_tasks(inner, None, [0, 1]))) == 2 for _ in range(tries))

    assert map_tasks(outer, None, [0, 500], 2) == [False, True]


def test_shares_of_progress_multiply_and_never_overflow():
    job, seen = Work(), []

    def task(*_):
        with portion(0.5):
            advance(0.5)
            seen.append(job.done)
            advance(7)
            seen.append(job.done)

    with doing(job):
        map_tasks(task, None, [0], 1)
        map_tasks(task, None, [0, 1], 1, share=[0.4, 0.2])
    assert seen == pytest.approx([0, 0, 0.1, 0.2, 0.45, 0.5])
    assert job.done == pytest.approx(1)
