"""Line up Dask arrays and data frames block by block, and predict on them lazily."""

import copy
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import pandas as pd

from marginfold.estimators.labels import weight_vector
from marginfold.rows.blocks import Blocks, PassCount
from marginfold.runtime.arrays import Array
from marginfold.runtime.lazy import is_lazy
from marginfold.runtime.tasks import run_on_worker


class Labelled(NamedTuple):
    """One block of the arguments of `fit`."""

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None


def example_row(X: Any) -> Any:
    """Return one row of zeros with the columns of X, to check them without reading any."""
    if len(X.shape) != 2 or not X.shape[1] > 0:
        raise ValueError(
            "X must be a Dask data frame, or a two-dimensional Dask array whose number of columns "
            "is known."
        )
    zeros = np.zeros((1, X.shape[1]))
    return zeros if isinstance(X, da.Array) else pd.DataFrame(zeros, columns=X.columns)


def labelled_blocks(X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Blocks:
    """Return `Labelled` blocks, cut as the rows of X are."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    X, count = _whole_rows(X), PassCount()
    sizes: list[Any] = list(X.chunks[0]) if isinstance(X, da.Array) else [np.nan] * X.npartitions
    columns = [_delayed(X)]
    for name, values in {"y": y, "sample_weight": sample_weight, "groups": groups}.items():
        if values is None or np.isscalar(values):
            columns.append([values] * len(sizes))
        elif _lines_up(values, sizes):
            columns.append(_delayed(_whole_rows(values)))
        else:
            if np.isnan(sizes).any():
                sizes, count.n_passes = _sizes(X), 1
            columns.append(_cut(name, values, sizes))
    parts = [dask.delayed(Labelled)(*cells) for cells in zip(*columns, strict=True)]
    return Blocks(parts, count=count).then(_matched)


def _whole_rows(values: Any) -> Any:
    split = isinstance(values, da.Array) and values.ndim == 2 and values.numblocks[1] > 1
    return values.rechunk({1: -1}) if split else values


def _delayed(values: Any) -> list[Any]:
    # Optimised apart, X and y would each read the files, and might not keep the same partitions.
    parts = values.to_delayed(optimize_graph=False)
    return list(parts.ravel() if isinstance(parts, np.ndarray) else parts)


def _sizes(values: Any) -> list[int]:
    if isinstance(values, da.Array) and not np.isnan(values.shape[0]):
        return list(values.chunks[0])
    return list(dask.compute(*(part.shape[0] for part in _delayed(_whole_rows(values)))))


def _lines_up(values: Any, sizes: list[Any]) -> bool:
    """Blocks of unknown length are taken to match, and are checked when they are read."""
    if not is_lazy(values):
        return False
    own = values.chunks[0] if isinstance(values, da.Array) else [np.nan] * values.npartitions
    known = not np.isnan(own).any()
    return len(own) == len(sizes) and (not known or list(own) == sizes)


def _cut(name: str, values: Any, sizes: list[int]) -> list[Any]:
    if not is_lazy(values):
        values = da.from_array(np.asarray(values), chunks=-1, name=False)
    elif not isinstance(values, da.Array):
        values = values.to_dask_array(lengths=_sizes(values))
    elif np.isnan(values.shape[0]):
        values = values.copy().compute_chunk_sizes()
    if len(values) != sum(sizes):
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {sum(sizes)} and {len(values)}."
        )
    return _delayed(values.rechunk((tuple(sizes), *values.shape[1:])))


def _matched(block: Labelled, number: int, _: None) -> Labelled:
    n_rows, vectors = block.X.shape[0], {}
    for name in ("y", "groups"):
        if (values := getattr(block, name)) is not None:
            values = np.asarray(values)[:, 0] if np.shape(values)[1:] == (1,) else values
            if np.shape(values) != (n_rows,):
                raise ValueError(
                    f"Block {number} of X has {n_rows} rows, but that of {name} has shape "
                    f"{np.shape(values)}. Give {name} one value for each row, in the same blocks."
                )
            vectors[name] = values
    weighted = block.sample_weight is not None and n_rows > 0
    weights = weight_vector(block.sample_weight, n_rows) if weighted else None
    return block._replace(sample_weight=weights, **vectors)


def lazily(estimator: Any, method: str, X: Any) -> da.Array:
    """Return `predict` or `decision_function` as a Dask array, with a block for each of X."""
    row = example_row(X)
    empty, X = getattr(estimator, method)(row)[:0], _whole_rows(X)
    # A later fit must not change results that have not been computed yet.
    call = dask.delayed(_Call(copy.copy(estimator), method, empty), traverse=False)
    if not isinstance(X, da.Array):
        return X.map_partitions(_call_on, call, meta=empty, enforce_metadata=False)
    shape = {"drop_axis": 1} if empty.ndim == 1 else {"chunks": (X.chunks[0], empty.shape[1:])}
    return X.map_blocks(_call_on, call, meta=empty, dtype=empty.dtype, **shape)


class _Call:
    def __init__(self, estimator: Any, method: str, empty: Array) -> None:
        self.estimator, self.method, self.empty = estimator, method, empty

    def __call__(self, X: Any, _: None = None) -> Array:
        return getattr(self.estimator, self.method)(X) if X.shape[0] else self.empty


def _call_on(X: Any, call: _Call) -> Array:
    return run_on_worker(call, X, None)


def lazy_accuracy(estimator: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """Return the accuracy, from one pass."""
    estimator.decision_function(example_row(X))
    right, total = labelled_blocks(X, y, sample_weight).total(_hits, estimator)
    return float(right / total)


def _hits(block: Labelled, _: int, estimator: Any) -> Array:
    X, y, weights, _groups = block
    total = len(y) if weights is None else weights.sum()
    return np.array([estimator.score(X, y, weights) * total if total else 0.0, total])
