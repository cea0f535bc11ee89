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
from distributed import CancelledError, as_completed

from marginfold.runtime.arrays import Array

_LARGE = 1 << 14
# Work that is lost this often is taken to be what kills the workers.
_MOST_LOSSES = 4
# For each backend, the buffers of its latest call. They leave the workers when it is dropped.
_sent: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()


def map_on_cluster(
    backend: Any, run: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any]
) -> list[Any]:
    """Return `[run(shared, item) for item in items]`, computed on the backend's cluster."""
    buffers = _buffers_of((run, shared))
    # As bytes, since Dask would take apart the tuples in an item.
    packed = [cloudpickle.dumps(item) for item in items]
    results: dict[int, Any] = {}
    for n_losses in range(_MOST_LOSSES + 1):
        try:
            _run_unfinished(backend, _scattered(backend, buffers), packed, results)
            break
        except CancelledError:
            # Dask cannot compute scattered data again, and may keep only one copy of them.
            _sent.pop(backend, None)
            if n_losses == _MOST_LOSSES:
                raise
    return [results[k] for k in range(len(items))]


def _buffers_of(value: Any) -> list[Array]:
    """Return the large buffers of a value's pickle, and then the rest of it."""
    buffers = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes >= _LARGE:
            buffers.append(np.frombuffer(buffer.raw(), np.uint8))
        return buffer.raw().nbytes < _LARGE

    rest = cloudpickle.dumps(value, protocol=5, buffer_callback=stays_inside)
    return [*buffers, np.frombuffer(rest, np.uint8)]


def _scattered(backend: Any, buffers: list[Array]) -> list[Any]:
    """Return a future for each buffer, sending those that the workers do not hold yet."""
    backend.effective_n_jobs(-1)  # Waits for a first worker, or says that there is none.
    held: dict[str, Any] = {}
    earlier, parts = _sent.get(backend, {}), []
    for buffer in buffers:
        name = hash_buffer_hex(buffer)
        future = held.get(name) or earlier.get(name)
        if future is None or future.status != "finished":
            future = backend.client.scatter(buffer, broadcast=True, hash=False)
        held[name] = future
        parts.append(future)
    _sent[backend] = held
    return parts


def _run_unfinished(
    backend: Any, parts: list[Any], packed: list[bytes], results: dict[int, Any]
) -> None:
    """Add to `results` as tasks end, so that a loss of workers costs only the others."""
    client, key = backend.client, f"marginfold-{uuid4().hex}"
    number_of = {
        client.submit(_run_packed, item, *parts, key=(key, k), **backend.submit_kwargs): k
        for k, item in enumerate(packed)
        if k not in results
    }
    try:
        for future in as_completed(number_of, loop=client.loop):
            results[number_of[future]] = future.result()
    except BaseException:
        client.cancel(list(number_of))
        raise


def _run_packed(item: bytes, *parts: Array) -> Any:
    # Compiled code needs aligned arrays, which the network does not promise.
    *buffers, rest = (part if part.ctypes.data % 8 == 0 else part.copy() for part in parts)
    run, shared = pickle.loads(rest.data, buffers=buffers)
    return run(shared, pickle.loads(item))
