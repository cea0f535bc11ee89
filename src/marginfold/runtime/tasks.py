"""Run independent tasks on threads or on a Dask cluster, and stop them on Ctrl-C.

Compiled loops do not see signals. So long work runs on worker threads while the caller waits,
and an interrupt raises a flag that the loops poll.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

import joblib
import numpy as np
import scipy.linalg  # noqa: F401  Compiled products use SciPy's BLAS, which must be loaded.
from threadpoolctl import ThreadpoolController

from marginfold.runtime.arrays import Array

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_TO_STOP = 0.2


class Stopped(BaseException):
    """Unwinds a task whose caller was interrupted, or whose sibling failed."""


class _Context(threading.local):
    """What the task on this thread may use. Outside a task, the flag is never raised."""

    stop: Array = np.zeros(1, np.uint8)
    n_threads: int | None = None


_context = _Context()


def stop_flag() -> Array:
    """Return the array that compiled loops poll: they return early once `flag[0]` is set."""
    return _context.stop


def check_stop() -> None:
    """Unwind the current task if it has been told to stop."""
    if _context.stop[0]:
        raise Stopped


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None is every core, and a task inside a task gets its share."""
    available = _context.n_threads or _core_count()
    if n_jobs is None:
        return available
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0. Use None for every core, or 1 for one thread.")
    wanted = n_jobs if n_jobs > 0 else max(1, _core_count() + 1 + n_jobs)
    return min(wanted, _context.n_threads or wanted)


def map_tasks(
    function: Callable[[Shared, Item], Result],
    shared: Shared,
    items: Sequence[Item],
    n_jobs: int | None = None,
    *,
    brief: bool = False,
    local: bool = False,
) -> list[Result]:
    """Return `[function(shared, item) for item in items]`, computed in parallel.

    BLAS runs on one thread meanwhile, so results do not depend on `n_jobs`. Under joblib's Dask
    backend the tasks run on the cluster and `shared` goes once to each worker, so `function` must
    be importable and must not change `shared`.

    `brief` promises that all the work takes about a millisecond, and runs it on this thread.
    `local` keeps it in this process, whatever the backend.
    """
    if brief:
        return [function(shared, item) for item in items]
    if len(items) > 1 and not local and _context.n_threads is None and (dask := _dask_backend()):
        from marginfold.runtime.shipping import map_on_cluster  # Dask is optional.

        return map_on_cluster(dask, partial(run_on_worker, function), shared, items)
    with _one_blas_thread():
        if _context.n_threads is not None and (len(items) == 1 or thread_count(n_jobs) == 1):
            with _task_context(_context.stop, thread_count(n_jobs)):
                return [_checked(function, shared, item) for item in items]
        return _map_on_threads(function, shared, items, thread_count(n_jobs))


def _checked(function: Callable[[Shared, Item], Result], shared: Shared, item: Item) -> Result:
    check_stop()
    result = function(shared, item)
    check_stop()  # A compiled loop that saw the flag has returned an unfinished result.
    return result


def _map_on_threads(
    function: Callable[[Shared, Item], Result],
    shared: Shared,
    items: Sequence[Item],
    n_threads: int,
) -> list[Result]:
    stop = _context.stop if _context.n_threads is not None else np.zeros(1, np.uint8)
    n_workers = max(1, min(n_threads, len(items)))
    if n_threads == _core_count() and n_threads < len(items):
        # Five folds on two cores end sooner on three threads than with one left to run alone.
        n_workers = -(-len(items) // (len(items) // n_threads))
    queue = enumerate(items)
    results: list[Any] = [None] * len(items)
    errors: list[BaseException] = []
    outermost = _context.n_threads is None

    def work() -> None:
        with _task_context(stop, max(1, n_threads // n_workers)):
            try:
                for index, item in queue:
                    if errors:
                        return
                    results[index] = _checked(function, shared, item)
            except BaseException as error:
                errors.append(error)
                # An enclosing task may catch the error and go on, so it keeps its flag down.
                stop[0] |= outermost

    workers = [threading.Thread(target=work, daemon=True) for _ in range(n_workers)]
    try:
        for worker in workers:
            worker.start()
        for worker in workers:
            while worker.is_alive():
                worker.join(0.1)
    except BaseException:
        stop[0] = 1
        for worker in filter(threading.Thread.is_alive, workers):
            worker.join(_SECONDS_TO_STOP / n_workers)
        raise
    if errors:
        raise errors[0]
    return results


def _dask_backend() -> Any:
    backend, _ = joblib.parallel.get_active_backend()
    return backend if type(backend).__name__ == "DaskDistributedBackend" else None


def run_on_worker(function: Callable[[Shared, Item], Result], shared: Shared, item: Item) -> Result:
    """Return `function(shared, item)`, computed on the one thread that a Dask task is given."""
    with _one_blas_thread(), _task_context(np.zeros(1, np.uint8), 1):
        return function(shared, item)


@contextmanager
def _task_context(stop: Array, n_threads: int) -> Iterator[None]:
    before = _context.stop, _context.n_threads
    _context.stop, _context.n_threads = stop, n_threads
    try:
        yield
    finally:
        _context.stop, _context.n_threads = before


@cache
def _core_count() -> int:
    # joblib's worker processes are given their share of the cores through this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    return int(share) if share.isdigit() and int(share) > 0 else int(joblib.cpu_count())


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """The limit is process-wide, so the first caller sets it and the last one lifts it."""

    lock = threading.Lock()
    n_holders = 0
    limiter: Any = None


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    with _BlasLimit.lock:
        if _BlasLimit.n_holders == 0:
            _BlasLimit.limiter = _blas().limit(limits=1)
        _BlasLimit.n_holders += 1
    try:
        yield
    finally:
        with _BlasLimit.lock:
            _BlasLimit.n_holders -= 1
            if _BlasLimit.n_holders == 0:
                _BlasLimit.limiter.restore_original_limits()
