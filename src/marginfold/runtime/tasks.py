"""Run independent tasks on threads or on a Dask cluster, and stop them on Ctrl-C.

Compiled loops do not see signals. So long work runs on worker threads while the caller waits,
and an interrupt raises a flag that the loops poll.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import joblib
import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.runtime.cores import core_count, one_blas_thread
from marginfold.runtime.errors import InputError
from marginfold.runtime.pieces import MOST_PIECES, serve
from marginfold.runtime.progress import divide, portion

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_TO_STOP = 0.2


class Stopped(BaseException):
    """Unwinds a task whose caller was interrupted, or whose sibling failed."""


@dataclass
class _Crew:
    """The workers of one call. `share` never changes, so work that is cut by it repeats exactly."""

    share: int
    n_threads: int
    n_working: int

    @property
    def free_share(self) -> int:
        """A worker's threads now, with those of the workers that have run out of tasks."""
        return max(1, self.n_threads // self.n_working)


class _Context(threading.local):
    """What the task on this thread may use. Outside a task, the flag is never raised."""

    stop: Array = np.zeros(1, np.uint8)
    crew: _Crew | None = None
    n_jobs: int | None = None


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
    return _threads_within(_context.crew.share if _context.crew else None, n_jobs)


def _threads_within(share: int | None, n_jobs: int | None) -> int:
    if n_jobs is None:
        return share or core_count()
    if n_jobs == 0:
        raise InputError("n_jobs must not be 0. Use None for every core, or 1 for one thread.")
    wanted = n_jobs if n_jobs > 0 else max(1, core_count() + 1 + n_jobs)
    return min(wanted, share or wanted)


def map_tasks(
    function: Callable[[Shared, Item], Result],
    shared: Shared,
    items: Sequence[Item],
    n_jobs: int | None = None,
    *,
    share: float | Sequence[float] = 0.0,
    brief: bool = False,
    responsive: bool = False,
    local: bool = False,
) -> list[Result]:
    """Return `[function(shared, item) for item in items]`, computed in parallel.

    BLAS runs on one thread meanwhile, so results do not depend on `n_jobs`. Under joblib's Dask
    backend the tasks run on the cluster and `shared` goes once to each worker, so `function` must
    be importable and must not change `shared`.

    `share` is the part of the enclosing work, for `progress`, that all the tasks are, or each is.
    `brief` promises that all the work takes about a millisecond, and runs it on this thread.
    `responsive` promises that compiled calls end soon enough for Ctrl-C. Work for one thread then
    stays on this one, which saves the millisecond that another core's cold caches cost.
    `local` keeps it in this process, whatever the backend.
    """
    if brief:
        return [function(shared, item) for item in items]
    crew, n_jobs = _context.crew, _context.n_jobs if n_jobs is None else n_jobs
    if len(items) > 1 and not local and crew is None and (dask := _dask_backend()):
        from marginfold.distributed.shipping import map_on_cluster  # Dask is optional.

        with portion(float(np.sum(share))):
            return map_on_cluster(dask, partial(run_on_worker, function), shared, items)
    tasks = [
        partial(_run, function, shared, item, work)
        for item, work in zip(items, divide(share, len(items)), strict=True)
    ]
    hired = _crew_for(max(1, len(tasks)), n_jobs)
    if hired.n_working > 1 or not (crew or responsive):
        with one_blas_thread():
            return _run_on_threads(tasks, hired)
    with nullcontext() if crew else one_blas_thread(), _task_context(_context.stop, hired):
        return [task() for task in tasks]


@contextmanager
def at_most(n_jobs: int | None) -> Iterator[None]:
    """Give `n_jobs` to each `map_tasks` of some work in stages, and one thread to BLAS between."""
    before, _context.n_jobs = _context.n_jobs, n_jobs
    try:
        with one_blas_thread():
            yield
    finally:
        _context.n_jobs = before


def helped(work: Callable[..., Result], *arguments: Any) -> Result:
    """Return `work(*arguments)`, while this task's spare threads take pieces of its loops."""
    crew, done = _context.crew, np.zeros(1, np.uint8)

    def assist() -> None:
        with one_blas_thread():
            serve(done)

    n_spare = min(crew.free_share, MOST_PIECES) - 1 if crew else 0
    helpers = [threading.Thread(target=assist, daemon=True) for _ in range(n_spare)]
    try:
        for helper in helpers:
            helper.start()
        return work(*arguments)
    finally:
        done[0] = 1
        for helper in filter(threading.Thread.is_alive, helpers):
            helper.join()


def _crew_for(n_tasks: int, n_jobs: int | None) -> _Crew:
    crew = _context.crew
    n_threads = _threads_within(crew.free_share if crew else None, n_jobs)
    n_workers = min(n_threads, n_tasks)
    if crew is None and n_jobs is None and 1 < n_threads < n_tasks:
        # Five folds on two cores end sooner on three threads than with one left to run alone.
        n_workers = -(-n_tasks // (n_tasks // n_threads))
    return _Crew(max(1, thread_count(n_jobs) // n_tasks), n_threads, n_workers)


def _run(
    function: Callable[[Shared, Item], Result],
    shared: Shared,
    item: Item,
    work: AbstractContextManager[None],
) -> Result:
    check_stop()
    with work:
        result = function(shared, item)
    check_stop()  # A compiled loop that saw the flag has returned an unfinished result.
    return result


def _run_on_threads(tasks: Sequence[Callable[[], Result]], crew: _Crew) -> list[Result]:
    outermost = _context.crew is None
    stop = np.zeros(1, np.uint8) if outermost else _context.stop
    queue = enumerate(tasks)
    results: list[Any] = [None] * len(tasks)
    errors: list[BaseException] = []

    def work() -> None:
        try:
            with one_blas_thread(), _task_context(stop, crew):
                for index, task in queue:
                    if errors:
                        return
                    results[index] = task()
        except BaseException as error:
            errors.append(error)
            # An enclosing task may catch the error and go on, so it keeps its flag down.
            stop[0] |= outermost
        finally:
            crew.n_working -= 1

    workers = [threading.Thread(target=work, daemon=True) for _ in range(crew.n_working)]
    try:
        for worker in workers:
            worker.start()
        for worker in workers:
            while worker.is_alive():
                worker.join(0.1)
    except BaseException:
        stop[0] = 1
        for worker in filter(threading.Thread.is_alive, workers):
            worker.join(_SECONDS_TO_STOP / len(workers))
        raise
    if errors:
        raise errors[0]
    return results


def _dask_backend() -> Any:
    backend, _ = joblib.parallel.get_active_backend()
    return backend if type(backend).__name__ == "DaskDistributedBackend" else None


def run_on_worker(function: Callable[[Shared, Item], Result], shared: Shared, item: Item) -> Result:
    """Return `function(shared, item)`, computed on the one thread that a Dask task is given."""
    with one_blas_thread(), _task_context(np.zeros(1, np.uint8), _Crew(1, 1, 1)):
        return function(shared, item)


@contextmanager
def _task_context(stop: Array, crew: _Crew) -> Iterator[None]:
    before = _context.stop, _context.crew
    _context.stop, _context.crew = stop, crew
    try:
        yield
    finally:
        _context.stop, _context.crew = before
