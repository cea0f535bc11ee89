"""Distances from many rows to a few prototypes, as sums of absolute differences."""

import numpy as np
from scipy import sparse

from marginfold.rows.build import read_only
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.jit import fast_jit, inner_jit

# From this share of non-zeros on, a vectorised loop over all prototypes is the quicker.
_FILLED = 0.02
_TINY = np.float32(1e-30)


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
    starts, columns = X.indptr.astype(np.intp), X.indices.astype(np.intp)
    values = X.data.astype(np.float32)
    if by_column.nnz > _FILLED * np.prod(by_column.shape):
        _shared_with_dense(starts, columns, values, by_column.toarray().astype(np.float32), out)
    else:
        firsts, owners = by_column.indptr.astype(np.intp), by_column.indices.astype(np.intp)
        _shared(starts, columns, values, firsts, owners, by_column.data.astype(np.float32), out)
    sizes = np.bincount(by_column.indices, np.abs(by_column.data), out.shape[1])
    _relative(starts, values, sizes.astype(np.float32), out)
    return out


@fast_jit
def _dense(X: Array, by_column: Array, out: Array) -> None:
    """Four columns at a time, so that the sums are read and written less often."""
    n_whole = X.shape[1] // 4 * 4
    for i in range(len(X)):
        sums = out[i]
        for j in range(0, n_whole, 4):
            a, b, c, d = X[i, j], X[i, j + 1], X[i, j + 2], X[i, j + 3]
            A, B, C, D = by_column[j], by_column[j + 1], by_column[j + 2], by_column[j + 3]
            for k in range(len(sums)):
                sums[k] += abs(a - A[k]) + abs(b - B[k]) + abs(c - C[k]) + abs(d - D[k])
        for j in range(n_whole, X.shape[1]):
            a, A = X[i, j], by_column[j]
            for k in range(len(sums)):
                sums[k] += abs(a - A[k])


@inner_jit
def _cancelled(a: float, b: float) -> float:
    """How much of two values' sizes is not in their difference. It is 0 if either is."""
    return abs(a) + abs(b) - abs(a - b)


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
    for i in range(len(out)):
        for at in range(starts[i], starts[i + 1]):
            value, j = values[at], columns[at]
            for k in range(np.uint64(firsts[j]), np.uint64(firsts[j + 1])):
                out[i, np.uint64(owners[k])] += _cancelled(value, own[k])


@fast_jit
def _shared_with_dense(
    starts: Array, columns: Array, values: Array, by_column: Array, out: Array
) -> None:
    for i in range(len(out)):
        sums = out[i]
        for at in range(starts[i], starts[i + 1]):
            value, own = values[at], by_column[columns[at]]
            for k in range(len(sums)):
                sums[k] += _cancelled(value, own[k])


@fast_jit
def _relative(starts: Array, values: Array, sizes: Array, out: Array) -> None:
    """Turn what cancelled into the share of both rows' sizes that did not."""
    for i in range(len(out)):
        size, sums = np.float32(0.0), out[i]
        for at in range(starts[i], starts[i + 1]):
            size += abs(values[at])
        for k in range(len(sums)):
            sums[k] = abs(size + sizes[k] - sums[k]) / (size + sizes[k] + _TINY)
