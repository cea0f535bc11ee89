"""Line up Dask arrays and data frames block by block."""

from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd

from marginfold.distributed.blocks import Blocks, Labelled, LabelledBlocks, PassCount
from marginfold.models.columns import training_rows
from marginfold.runtime.errors import InputError
from marginfold.runtime.lazy import is_lazy
from marginfold.tuning.targets import weight_vector


def example_row(X: Any) -> Any:
    """Return one row of zeros with the columns of X, to check them without reading any."""
    if len(X.shape) != 2 or not X.shape[1] > 0:
        raise InputError(
            "X must be a Dask data frame, or a two-dimensional Dask array whose number of columns "
            "is known."
        )
    zeros = np.zeros((1, X.shape[1]))
    return zeros if isinstance(X, da.Array) else pd.DataFrame(zeros, columns=X.columns)


def labelled_blocks(
    user: str, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
) -> LabelledBlocks:
    """Return the arguments of `fit` in blocks, with the columns of X."""
    columns = training_rows(example_row(X), user)[1]
    return LabelledBlocks(lined_up(X, y, sample_weight, groups), columns, groups is not None, user)


def lined_up(X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Blocks:
    """Return `Labelled` blocks, cut as the rows of X are."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    given = {"X": whole_rows(X), "y": y, "sample_weight": sample_weight, "groups": groups}
    parts, count = _read_together(given), PassCount()
    sizes: list[Any] = list(X.chunks[0]) if isinstance(X, da.Array) else [np.nan] * len(parts["X"])
    for name in [name for name in given if name not in parts]:
        if (values := given[name]) is None or np.isscalar(values):
            parts[name] = [values] * len(sizes)
        elif _lines_up(values, sizes):
            parts[name] = _delayed(whole_rows(values))
        else:
            if np.isnan(sizes).any():
                sizes, count.n_passes = _lengths(parts["X"]), 1
            parts[name] = _cut(name, values, sizes)
    cells = zip(*(parts[name] for name in Labelled._fields), strict=True)
    return Blocks([dask.delayed(Labelled)(*own) for own in cells], count=count).then(_matched)


def _read_together(given: dict[str, Any]) -> dict[str, list[Any]]:
    """Return the blocks of X and, for a frame, of the series that are partitioned like it.

    They are simplified as one expression. So only their columns are read, and a merge or a shuffle
    that they share is done once, and gives them all one order.
    """
    X = given["X"]
    if isinstance(X, da.Array):
        return {"X": _delayed(X)}
    frames = {
        name: values
        for name, values in given.items()
        if is_lazy(values)
        and getattr(values, "npartitions", 0) == X.npartitions
        and not isinstance(values, da.Array)
    }
    joined = X.map_partitions(
        _listed, *list(frames.values())[1:], meta=X._meta, enforce_metadata=False
    )
    parts = _delayed(joined.simplify())
    return {name: [part[k] for part in parts] for k, name in enumerate(frames)}


def _listed(*parts: Any) -> Any:
    return parts


def whole_rows(values: Any) -> Any:
    """Join the blocks of an array that is also cut between its columns."""
    split = isinstance(values, da.Array) and values.ndim == 2 and values.numblocks[1] > 1
    return values.rechunk({1: -1}) if split else values


def _delayed(values: Any) -> list[Any]:
    # Optimised apart, X and y would each read the files, and might not keep the same partitions.
    parts = values.to_delayed(optimize_graph=False)
    return list(parts.ravel() if isinstance(parts, np.ndarray) else parts)


def _sizes(values: Any) -> list[int]:
    if isinstance(values, da.Array) and not np.isnan(values.shape[0]):
        return list(values.chunks[0])
    return _lengths(_delayed(whole_rows(values)))


def _lengths(parts: list[Any]) -> list[int]:
    return list(dask.compute(*(part.shape[0] for part in parts)))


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
        raise InputError(
            f"X and {name} have inconsistent numbers of samples: {sum(sizes)} and {len(values)}."
        )
    return _delayed(values.rechunk((tuple(sizes), *values.shape[1:])))


def _matched(block: Labelled, number: int, _: None) -> Labelled:
    n_rows, vectors = block.X.shape[0], {}
    for name in ("y", "groups"):
        if (values := getattr(block, name)) is not None:
            values = np.asarray(values)[:, 0] if np.shape(values)[1:] == (1,) else values
            if np.shape(values) != (n_rows,):
                raise InputError(
                    f"Block {number} of X has {n_rows} rows, but that of {name} has shape "
                    f"{np.shape(values)}. Give {name} one value for each row, in the same blocks."
                )
            vectors[name] = values
    weighted = block.sample_weight is not None and n_rows > 0
    weights = weight_vector(block.sample_weight, n_rows) if weighted else None
    return block._replace(sample_weight=weights, **vectors)
