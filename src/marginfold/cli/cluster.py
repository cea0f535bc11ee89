"""Connect to a Dask scheduler, or start a cluster on this machine."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from marginfold.io.parquet_folder import is_parquet_folder
from marginfold.runtime.tasks import thread_count

_SECONDS_TO_CONNECT, _SECONDS_FOR_WORKERS = 4, 30


def needs_cluster(data: Path, scheduler: str | None) -> bool:
    """Say whether the data are to be read by Dask, which must then be installed."""
    if not is_parquet_folder(data):
        if scheduler is not None:
            raise ValueError(f"--scheduler needs a folder of Parquet files, which {data} is not.")
        return False
    if not (find_spec("dask") and find_spec("distributed")):
        raise ValueError("A folder of Parquet files needs Dask: pip install 'marginfold[dask]'.")
    return True


@contextmanager
def cluster(address: str | None, n_jobs: int | None = None) -> Iterator[Any]:
    """Yield a client, which is Dask's default meanwhile."""
    import distributed

    with ExitStack() as stack:
        if address is None:
            client = distributed.Client(stack.enter_context(_local_cluster(thread_count(n_jobs))))
        else:
            client = _connect(address)
        stack.enter_context(client)
        try:
            yield client
        except distributed.KilledWorker:
            raise ValueError(
                "Workers died repeatedly on one piece of the data, most likely for lack of memory; "
                "give each more, or use fewer with --jobs."
            ) from None
        except distributed.CancelledError as error:
            raise ValueError(f"The Dask scheduler dropped the work: {error}") from None


def _local_cluster(n_workers: int) -> Any:
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # Even without a dashboard the scheduler serves HTTP, by default on every interface.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    )


def _connect(address: str) -> Any:
    from distributed import Client

    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"Cannot reach a Dask scheduler at {address} ({error}); check the address, such as "
            "tcp://HOST:8786, and that the scheduler is running."
        ) from None
    try:
        client.wait_for_workers(1, timeout=_SECONDS_FOR_WORKERS)
    except TimeoutError:
        client.close()
        raise ValueError(f"The Dask scheduler at {address} has no workers.") from None
    return client
