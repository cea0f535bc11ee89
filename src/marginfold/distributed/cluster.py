"""Connect to a Dask scheduler, or start a cluster on this machine."""

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any

from marginfold.distributed.blocks import Blocks
from marginfold.runtime.errors import InputError
from marginfold.runtime.tasks import thread_count

_SECONDS_TO_CONNECT, _SECONDS_FOR_WORKERS = 4, 30
# Results wait on the workers until they are taken, so only a few blocks are started early.
_AHEAD_FOR_EACH_THREAD = 2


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
            raise InputError(
                "Workers died repeatedly on one piece of the data, most likely for lack of memory; "
                "give each more, or use fewer workers."
            ) from None
        except distributed.CancelledError as error:
            raise InputError(f"The Dask scheduler dropped the work: {error}") from None


def in_order(blocks: Blocks, client: Any) -> Iterator[Any]:
    """Yield the blocks one by one, while the workers compute the next few."""
    futures = map(client.compute, blocks.delayed())
    started = deque(islice(futures, _AHEAD_FOR_EACH_THREAD * sum(client.nthreads().values())))
    while started:
        block = started.popleft().result()
        started.extend(islice(futures, 1))
        yield block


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
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({error}); check the address, such as "
            "tcp://HOST:8786, and that the scheduler is running."
        ) from None
    try:
        client.wait_for_workers(1, timeout=_SECONDS_FOR_WORKERS)
    except TimeoutError:
        client.close()
        raise InputError(f"The Dask scheduler at {address} has no workers.") from None
    return client
