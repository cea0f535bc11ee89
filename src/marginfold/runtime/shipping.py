"""Run tasks on the cluster behind joblib's Dask backend, sending each large array once.

joblib's own `scatter` knows an object by its identity and for one call. It would send the rows
again for each view of them, and again for the refit after a search. So large buffers are taken out
of the pickle and known by their contents.
"""

import pickle
from collections.abc import Callable, Sequence
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

import cloudpickle
import numpy as np
from dask.hashing import hash_buffer_hex

from marginfold.runtime.arrays import Array

_LARGE = 1 << 14
# For each backend, the buffers of its latest call. They leave the workers when it is dropped.
_sent: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()


def map_on_cluster(
    backend: Any, run: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any]
) -> list[Any]:
    """Return `[run(shared, item) for item in items]`, computed on the backend's cluster."""
    client, buffers = backend.client, []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes >= _LARGE:
            buffers.append(np.frombuffer(buffer.raw(), np.uint8))
        return buffer.raw().nbytes < _LARGE

    rest = cloudpickle.dumps((run, shared), protocol=5, buffer_callback=stays_inside)
    buffers.append(np.frombuffer(rest, np.uint8))
    backend.effective_n_jobs(-1)  # Waits for a first worker, or says that there is none.
    held: dict[str, Any] = {}
    earlier, parts = _sent.get(backend, {}), []
    for buffer in buffers:
        name = hash_buffer_hex(buffer)
        future = held.get(name) or earlier.get(name)
        if future is None or future.status != "finished":
            future = client.scatter(buffer, broadcast=True, hash=False)
        held[name] = future
        parts.append(future)
    _sent[backend] = held

    # As bytes, since Dask would take apart the tuples in an item.
    packed = [cloudpickle.dumps(item) for item in items]
    key = f"marginfold-{uuid4().hex}"
    futures = [
        client.submit(_run_packed, item, *parts, key=(key, k), **backend.submit_kwargs)
        for k, item in enumerate(packed)
    ]
    try:
        return list(client.gather(futures))
    except BaseException:
        client.cancel(futures)
        raise


def _run_packed(item: bytes, *parts: Array) -> Any:
    # Compiled code needs aligned arrays, which the network does not promise.
    *buffers, rest = (part if part.ctypes.data % 8 == 0 else part.copy() for part in parts)
    run, shared = pickle.loads(rest.data, buffers=buffers)
    return run(shared, pickle.loads(item))
