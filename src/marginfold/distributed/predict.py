"""Predict on Dask arrays and data frames, lazily, and score them."""

from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np

from marginfold.distributed.blocks import Labelled
from marginfold.distributed.collections import example_row, lined_up, whole_rows
from marginfold.runtime.arrays import Array
from marginfold.runtime.tasks import run_on_worker


def lazily(method: Callable[[Any], Array], X: Any) -> da.Array:
    """Return `method(X)` as a Dask array, with a block for each of X."""
    empty, X = method(example_row(X))[:0], whole_rows(X)
    call = dask.delayed(_Call(method, empty), traverse=False)
    if not isinstance(X, da.Array):
        return X.map_partitions(_call_on, call, meta=empty, enforce_metadata=False)
    shape = {"drop_axis": 1} if empty.ndim == 1 else {"chunks": (X.chunks[0], empty.shape[1:])}
    return X.map_blocks(_call_on, call, meta=empty, dtype=empty.dtype, **shape)


class _Call:
    def __init__(self, method: Callable[[Any], Array], empty: Array) -> None:
        self.method, self.empty = method, empty

    def __call__(self, X: Any, _: None = None) -> Array:
        return self.method(X) if X.shape[0] else self.empty


def _call_on(X: Any, call: _Call) -> Array:
    return run_on_worker(call, X, None)


def mean_score(score: Callable[..., float], X: Any, y: Any, sample_weight: Any) -> float:
    """Return a score that is a weighted mean over the rows, such as accuracy, from one pass."""
    weighted_sum, total = lined_up(X, y, sample_weight).total(_sums, score)
    return float(weighted_sum / total)


def _sums(block: Labelled, _: int, score: Callable[..., float]) -> Array:
    weights = block.sample_weight
    total = len(block.y) if weights is None else weights.sum()
    return np.array([score(block.X, block.y, weights) * total if total else 0.0, total])
