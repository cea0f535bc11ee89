"""Wrap a matrix as rows, copying as little as possible."""

import numpy as np
import scipy.sparse as sp

from marginfold.rows.operations import dot, mean_norm, sum_products
from marginfold.rows.records import DenseRows, GramRows, Rows, SparseRows
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.jit import fast_jit

# Any point near the mean serves, so a sample saves a pass.
_ROWS_FOR_CENTRE = 1024
# Even a common word is missing from one of this many documents.
_ROWS_FOR_FULL = 128
_ENTRIES_IN_BLOCK = 1 << 16


def as_rows(X: Matrix, centred: bool) -> DenseRows | SparseRows:
    """Wrap a float array or a canonical CSR matrix. `centred` needs a free intercept.

    A sparse matrix that is small or mostly full becomes dense.
    """
    if not sp.issparse(X):
        return _dense_rows(X, centred)
    if X.shape[0] * X.shape[1] <= max(2 * X.nnz, 4096):
        return _dense_rows(X.toarray(), centred)
    return _sparse_rows(X, centred, may_move=centred)


def as_stored(X: Matrix, fit_intercept: bool) -> DenseRows | SparseRows:
    """Wrap rows such as `take` gives, keeping their storage and their origin."""
    return _sparse_rows(X, fit_intercept, False) if sp.issparse(X) else _dense_rows(X, False)


def gram_rows(products: Array) -> GramRows:
    """Wrap a symmetric float64 matrix of products between rows."""
    return GramRows(read_only(products), products.diagonal().copy())


def products_of(rows: DenseRows | SparseRows) -> GramRows:
    """Multiply rows by themselves, less their mean row if they are centred."""
    if isinstance(rows, SparseRows):
        return gram_rows(_sparse_products(rows))
    n_samples, n_features = rows.data.shape
    products = np.zeros((n_samples, n_samples))
    width = max(n_samples, _ENTRIES_IN_BLOCK // n_samples)
    for start in range(0, n_features, width):
        block = rows.data[:, start : start + width] - rows.centre[start : start + width]
        products += block @ block.T
    return gram_rows(products)


def take(rows: Rows, index: Array) -> Matrix:
    """Return some of the rows as stored, in float64. Gram rows give their products together."""
    if isinstance(rows, GramRows):
        return rows.data[np.ix_(index, index)]
    if isinstance(rows, DenseRows):
        return _take_dense(rows.data, rows.centre, index.astype(np.uint32, copy=False))
    shape = len(rows.norms), len(rows.centre)
    parts = rows.data, rows.indices.view(np.int32), rows.indptr.view(np.int64)
    return sp.csr_array(parts, shape=shape)[index]


def dense_rows(X: Matrix, index: slice | Array) -> Array:
    """Return some rows of a dense or CSR block as an array."""
    return X[index].toarray() if sp.issparse(X) else X[index]


def read_only(array: Array) -> Array:
    """Return a read-only C-ordered view, since each other storage would compile again."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def _dense_rows(X: Array, centred: bool) -> DenseRows:
    data = read_only(X)
    stride = max(1, len(data) // _ROWS_FOR_CENTRE) if centred else 0
    return DenseRows(data, *_centre_and_norms(data, stride))


@fast_jit
def _centre_and_norms(data: Array, stride: int) -> tuple[Array, Array]:
    n_samples, n_features = data.shape
    centre, norms = np.zeros(n_features), np.empty(n_samples)
    if stride:
        count = 0
        for i in range(0, n_samples, stride):
            count += 1
            for j in range(n_features):
                # Sums from the first row keep a constant column exactly constant.
                centre[j] += data[i, j] - np.float64(data[0, j])
        for j in range(n_features):
            centre[j] = data[0, j] + centre[j] / count
    for i in range(n_samples):
        total = 0.0
        for j in range(n_features):
            total += (data[i, j] - centre[j]) ** 2
        norms[i] = total
    return centre, norms


@fast_jit
def _take_dense(data: Array, centre: Array, index: Array) -> Array:
    taken = np.empty((len(index), len(centre)))
    for k in range(len(index)):
        row, copy = data[index[k]], taken[k]
        for j in range(len(centre)):
            copy[j] = row[j] - centre[j]
    return taken


@fast_jit
def _sparse_products(rows: SparseRows) -> Array:
    data, indices, indptr = rows.data, rows.indices, rows.indptr
    shifts, squared_mean = rows.shifts, mean_norm(rows)
    products, spread = np.empty((len(shifts), len(shifts))), np.zeros(len(rows.mean))
    for i in range(len(shifts)):
        for k in range(indptr[i], indptr[i + 1]):
            spread[indices[k]] = data[k]
        for j in range(i + 1):
            centring = squared_mean - shifts[i] - shifts[j] if rows.centred else 0.0
            products[i, j] = products[j, i] = dot(rows, j, spread) + centring
        for k in range(indptr[i], indptr[i + 1]):
            spread[indices[k]] = 0.0
    return products


def _sparse_rows(X: Matrix, centred: bool, may_move: bool) -> SparseRows:
    data = read_only(X.data.astype(np.float64, copy=False))
    # Unsigned indices spare compiled code its test for negative ones.
    indices = read_only(X.indices.astype(np.int32, copy=False).view(np.uint32))
    indptr = X.indptr.astype(np.uint64)
    mean, centre = np.zeros((2, X.shape[1]))
    _column_means(data, indices, indptr, max(1, X.shape[0] // _ROWS_FOR_CENTRE), mean)
    if may_move and _may_be_far(X, mean):
        full = np.bincount(indices, minlength=X.shape[1]) == X.shape[0]
        centre[full], mean[full] = mean[full], 0.0
        data = read_only(data - centre[indices]) if full.any() else data
    norms, shifts = _sparse_norms(data, indices, indptr, mean, centred)
    return SparseRows(data, indices, indptr, centre, mean, norms, shifts, centred)


def _may_be_far(X: Matrix, mean: Array) -> bool:
    """A column can be far from the origin only if it is full, as the first rows then show."""
    n_rows = min(X.shape[0], _ROWS_FOR_FULL)
    values, columns = X.data[: X.indptr[1]], X.indices[: X.indptr[1]]
    far = columns[np.abs(values - mean[columns]) < 0.05 * np.abs(values)]
    return bool(len(far) and np.bincount(X.indices[: X.indptr[n_rows]])[far].max() == n_rows)


@fast_jit
def _column_means(data: Array, indices: Array, indptr: Array, stride: int, mean: Array) -> None:
    sample = range(0, len(indptr) - 1, stride)
    for i in sample:
        for k in range(indptr[i], indptr[i + 1]):
            mean[indices[k]] += data[k]
    for j in range(len(mean)):
        mean[j] /= len(sample)


@fast_jit
def _sparse_norms(
    data: Array, indices: Array, indptr: Array, mean: Array, centred: bool
) -> tuple[Array, Array]:
    norms, shifts = np.empty(len(indptr) - 1), np.empty(len(indptr) - 1)
    squared_mean = sum_products(mean, mean)
    for i in range(len(norms)):
        own = product = 0.0
        for k in range(indptr[i], indptr[i + 1]):
            own += data[k] * data[k]
            product += data[k] * mean[indices[k]]
        # Screening needs an upper bound, so allow for the cancellation.
        apart = own - 2.0 * product + squared_mean + 1e-14 * (own + squared_mean)
        norms[i], shifts[i] = apart if centred else own * (1.0 + 1e-14), product
    return norms, shifts
