"""How many cores this process may use, and keeping BLAS from starting threads of its own."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import joblib
import scipy.linalg  # noqa: F401  Compiled products use SciPy's BLAS, which must be loaded.
from threadpoolctl import LibController, ThreadpoolController


@cache
def core_count() -> int:
    """Return the cores, or the share of them that the user, joblib or Dask gave this process."""
    share = _own_environment().get("OMP_NUM_THREADS", "")
    return int(share) if share.isdigit() and int(share) > 0 else int(joblib.cpu_count())


def _own_environment() -> Mapping[str, str]:
    """A local cluster overwrites its parent's variables with those meant for its workers."""
    if "distributed" in sys.modules and multiprocessing.parent_process() is None:
        import dask
        import psutil  # Installed with distributed.

        for_workers = dask.config.get("distributed.nanny.pre-spawn-environ")
        if all(os.environ.get(name) == str(value) for name, value in for_workers.items()):
            return psutil.Process().environ()  # As it was when the process started.
    return os.environ


class _SharedLimits:
    """The user's limits on libraries that have one for the process, and who needs them at 1."""

    lock = threading.Lock()
    originals: dict[LibController, int] = {}  # noqa: RUF012
    holders: set[object] = set()  # noqa: RUF012


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold this thread's BLAS calls to one thread, and then put the user's settings back.

    MKL and OpenMP builds have a limit for each thread, which that thread restores. Other builds
    have one for the process, which the last holder restores. While a thread of the user's is inside
    `threadpool_limits`, it owns that one, and it stays as they set it.
    """
    own: dict[LibController, int] = {}
    holder = object()  # Ctrl-C may strike at any line, which a count would not survive.
    try:
        with _SharedLimits.lock:
            _SharedLimits.holders.add(holder)
            for library in _blas().lib_controllers:
                if (before := library.num_threads) != 1:
                    own[library] = before
                    if not _set_limit(library, 1):
                        del own[library]
                    elif _is_shared(library):
                        _SharedLimits.originals[library] = own.pop(library)
        yield
    finally:
        _SharedLimits.holders.discard(holder)
        with _SharedLimits.lock:
            shared = {} if _SharedLimits.holders else _SharedLimits.originals
            for library, before in (shared | own).items():
                _set_limit(library, before)
            shared.clear()


def _set_limit(library: LibController, n_threads: int) -> bool:
    """Return whether the limit was taken."""
    # The thread that sets OpenBLAS's limit owns it, and others are ignored, until it leaves a
    # `with` block of threadpoolctl's. This one is over no library, so leaving it undoes nothing.
    with _no_library().limit():
        library.set_num_threads(n_threads)
    return bool(library.num_threads == n_threads)


@cache
def _is_shared(library: LibController) -> bool:
    """Say whether another thread sees the limit of 1 that this thread has just set."""
    with ThreadPoolExecutor(1) as other:
        return bool(other.submit(library.get_num_threads).result() == 1)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _no_library() -> ThreadpoolController:
    return _blas().select(user_api=[])
