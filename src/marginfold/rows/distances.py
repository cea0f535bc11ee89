"""Distances from many rows to a few prototypes, as sums of absolute differences."""

import numpy as np
from scipy import sparse

from marginfold.rows.build import read_only
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.jit import fast_jit


def distances(X: Matrix, by_column: Matrix) -> Array:
    """Return an array shaped (n_rows, n_prototypes). `by_column` has a prototype in each column.

    Sparse distances are divided by the two rows' own sizes, so 1 means nothing in common.
    Otherwise an empty row would be nearer to every text than another text is.
    """
    out = np.zeros((X.shape[0], by_column.shape[1]), np.float32)
    if not sparse.issparse(X):
        rows, columns = (read_only(np.ascontiguousarray(a, np.float32)) for a in (X, by_column))
        _dense(rows, columns, out)
        return out
    _shared(*_parts(X), *_parts(by_column), out)
    sizes = np.add.outer(*(np.float32(s) for s in (abs(X).sum(axis=1), abs(by_column).sum(axis=0))))
    return np.maximum(sizes - out, 0.0) / np.maximum(sizes, np.finfo(np.float32).tiny)


def _parts(X: Matrix) -> tuple[Array, Array, Array]:
    return X.indptr.astype(np.intp), X.indices.astype(np.intp), X.data.astype(np.float32)


@fast_jit
def _dense(X: Array, by_column: Array, out: Array) -> None:
    for i in range(len(X)):
        for j in range(X.shape[1]):
            value = X[i, j]
            for k in range(out.shape[1]):
                out[i, k] += abs(value - by_column[j, k])


@fast_jit
def _shared(
    starts: Array,
    columns: Array,
    values: Array,
    firsts: Array,
    owners: Array,
    own: Array,
    out: Array,
) -> None:
    """Add up how much of the two sizes cancels, in the columns that both have."""
    for i in range(len(out)):
        for at in range(starts[i], starts[i + 1]):
            value, j = values[at], columns[at]
            for k in range(np.uint64(firsts[j]), np.uint64(firsts[j + 1])):
                out[i, np.uint64(owners[k])] += abs(value) + abs(own[k]) - abs(value - own[k])
