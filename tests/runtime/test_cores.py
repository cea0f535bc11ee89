import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

from marginfold.runtime import cores
from marginfold.runtime.tasks import map_tasks, run_on_worker

BLAS = ThreadpoolController().select(user_api="blas")


def limits(*_):
    return {library.num_threads for library in BLAS.lib_controllers}


@pytest.fixture
def three_threads():
    """A limit that no thread owns."""
    before = {library: library.num_threads for library in BLAS.lib_controllers}
    for library in before:
        cores._set_limit(library, 3)
    yield
    for library, n_threads in before.items():
        cores._set_limit(library, n_threads)


@pytest.mark.parametrize("run", [run_on_worker, lambda f, *_: map_tasks(f, None, [0])[0]])
def test_the_first_thread_to_start_may_end_first(three_threads, run):
    first_in, second_in = threading.Event(), threading.Event()

    def first_task(*_):
        first_in.set()
        assert second_in.wait(30)
        return limits()

    def second_task(*_):
        second_in.set()
        return first.result(30) | limits()

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(run, first_task, None, None)
        assert first_in.wait(30)
        assert pool.submit(run, second_task, None, None).result() == {1}
        assert limits() == {3}
        with threadpool_limits(2):  # The pool's threads are alive, and must own nothing.
            assert limits() == {2}


def test_a_limit_around_the_fit_is_kept(three_threads):
    with threadpool_limits(2):
        assert map_tasks(limits, None, [0, 1]) == [{1}, {1}]
        assert limits() == {2}
    assert limits() == {3}


def test_a_limit_for_each_thread_reaches_the_workers(monkeypatch):
    class LikeMKL:
        local = threading.local()
        num_threads = property(lambda self: self.get_num_threads())

        def get_num_threads(self):
            return getattr(self.local, "limit", 8)

        def set_num_threads(self, limit):
            self.local.limit = limit

    library = LikeMKL()
    library.user_api = "blas"
    library.set_num_threads(5)
    monkeypatch.setattr(cores._blas(), "lib_controllers", [library])
    assert map_tasks(lambda *_: library.num_threads, None, [0, 1], 2) == [1, 1]
    assert library.num_threads == 5


def test_a_local_cluster_limits_its_workers_only():
    script = """
from distributed import Client
from marginfold.runtime.tasks import thread_count
with Client(n_workers=1, host="127.0.0.1", dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as client:
    print(thread_count(None), client.submit(thread_count, None).result())
"""
    env = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    counts = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert counts.split() == [str(joblib.cpu_count()), "1"]
