"""Rows as the kernel products read them: float64, shifted, and sparse if that saves work.

A distance is found as ⟨x, x⟩ + ⟨z, z⟩ − 2⟨x, z⟩. For ‖x − z‖₂² the pairing is the dot product. For
‖x − z‖₁ it is Σ min(xₖ, zₖ) on dense rows, and on sparse ones the length that xₖ and zₖ share.

Subtracting each column's median keeps that accurate for data far from the origin. It also restores
the zeros of indicator columns that were standardised, so that the products can skip them. Rows
that are still far out have their near neighbours measured again, term by term.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from marginfold.rows.kernel.functions import DISTANCE, Formula
from marginfold.rows.lanes import fma
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.jit import inner_jit, jit

# A row is far out if gamma times its distance from the origin exceeds this. Kernel values then
# lose at most three digits.
FAR = 1000.0
# From this exponent on, a kernel value is below rounding.
_NEGLIGIBLE = 40.0
_SAMPLE_SIZE = 63
_MAX_SPARSE_DENSITY = 0.3
_MIN_SPARSE_FEATURES = 24
_MIN_SHARE_OF_COPIES = 0.05
_NO_COLUMNS = np.empty(0, np.uint32)


class Points(NamedTuple):
    """CSR arrays. Dense rows store every value and have no `columns`.

    `pairings` holds ⟨x, x⟩, and `sizes` the distance from the origin. A distance from row i that
    comes out below `doubts[i]` is not to be trusted.
    """

    values: Array
    columns: Array
    starts: Array
    pairings: Array
    sizes: Array
    doubts: Array
    n_features: int
    longest: int  # The most values stored for one row.
    is_dense: bool


class Storage(NamedTuple):
    """What two sets of points must share to be multiplied, and the gammas that they must serve."""

    origin: Array
    is_dense: bool
    formulas: Sequence[Formula]


def choose_storage(X: Matrix, formulas: Sequence[Formula]) -> Storage:
    """Pick the origin and the storage from evenly spaced rows of X."""
    sample = X[:: max(1, X.shape[0] // _SAMPLE_SIZE)]
    n_rows, n_features = sample.shape
    origin = np.zeros(n_features)
    filled: Array | slice = slice(None)
    n_elsewhere = 0
    if sparse.issparse(sample):  # Only a column that is half full can have a median.
        counts = np.bincount(sample.indices, minlength=n_features)
        filled = np.flatnonzero(2 * counts >= n_rows)
        n_elsewhere = sample.nnz - counts[filled].sum()
        sample = sample[:, filled].toarray()
    if formulas[0].decays and sample.size:
        columns = X[:, filled].toarray() if sparse.issparse(X) else X
        origin[filled] = _harmless(np.sort(sample, axis=0)[n_rows // 2], columns, formulas)
    density = (n_elsewhere + np.count_nonzero(sample != origin[filled])) / (n_rows * n_features)
    is_dense = bool(density > _MAX_SPARSE_DENSITY or n_features < _MIN_SPARSE_FEATURES)
    return Storage(origin, is_dense, formulas)


def _harmless(medians: Array, X: Array, formulas: Sequence[Formula]) -> Array:
    """Subtraction rounds large values unless they are within a factor of two, so leave those."""
    gamma = max(formula.gamma for formula in formulas) or 1e-300
    far = (FAR / gamma) ** (1.0 / formulas[0].measure)
    if max(X.max(), -X.min()) <= far:
        return medians
    low, high = X.min(axis=0), X.max(axis=0)
    exact = (np.minimum(medians / 2, medians * 2) <= low) & (
        high <= np.maximum(medians / 2, medians * 2)
    )
    return medians * (exact | (np.maximum(high, -low) <= far))


def as_points(X: Matrix, storage: Storage) -> Points:
    """Copy the rows of X into a storage."""
    (n_rows, n_features), formula = X.shape, storage.formulas[0]
    if storage.is_dense:
        dense = X.toarray() if sparse.issparse(X) else X
        values = np.subtract(dense, storage.origin, order="C").ravel()
        columns, starts = _NO_COLUMNS, np.arange(n_rows + 1) * n_features
    elif sparse.issparse(X):
        shifted = sparse.csr_array(X, dtype=np.float64, copy=True)
        if storage.origin.any():
            shifted -= sparse.csr_array(np.ones((n_rows, 1))) @ sparse.csr_array([storage.origin])
        shifted.sum_duplicates()
        values, columns = shifted.data, shifted.indices.astype(np.uint32)
        starts = shifted.indptr.astype(np.int64)
    else:
        values, columns, starts = _compress(np.require(X, np.float64, ["C", "W"]), storage.origin)
    longest = n_features if storage.is_dense else int(np.diff(starts).max())
    pairings, sizes, doubts = np.empty(n_rows), np.empty(n_rows), np.empty(n_rows)
    points = Points(
        values, columns, starts, pairings, sizes, doubts, n_features, longest, storage.is_dense
    )
    gammas = [one.gamma for one in storage.formulas]
    _measure(points, formula.measure, min(gammas), max(gammas) * formula.decays)
    return points


def first_copies(points: Points) -> Array | None:
    """Return for each row the first row equal to it, or None if hardly any rows repeat."""
    n_rows = len(points.sizes)
    originals = np.empty(n_rows, np.int64)
    table = np.full(1 << (2 * n_rows).bit_length(), -1)
    n_copies = _find_copies(points, points.values.view(np.uint64), table, originals)
    return originals if n_copies > _MIN_SHARE_OF_COPIES * n_rows else None


def _compress(X: Array, origin: Array) -> tuple[Array, Array, Array]:
    # Pages that are never written are never allocated.
    values, columns = np.empty(X.size + 1), np.empty(X.size + 1, np.uint32)
    starts = np.zeros(len(X) + 1, np.int64)
    _keep_nonzeros(X, origin, values, columns, starts)
    return values[: starts[-1]].copy(), columns[: starts[-1]].copy(), starts


@jit
def _keep_nonzeros(X: Array, origin: Array, values: Array, columns: Array, starts: Array) -> None:
    count = np.uint64(0)
    for i in range(X.shape[0]):
        for k in range(X.shape[1]):
            value = X[i, k] - origin[k]
            values[count], columns[count] = value, k
            count += np.uint64(value != 0.0)
        starts[i + 1] = count


@jit
def _measure(points: Points, measure: int, least_gamma: float, most_gamma: float) -> None:
    """Round as the products do, so that equal rows are at a distance of exactly zero."""
    for i in range(len(points.sizes)):
        total = size = 0.0
        for at in range(points.starts[i], points.starts[i + 1]):
            value = points.values[np.uint64(at)]
            size = size + abs(value) if measure == DISTANCE else fma(value, value, size)
            total += value
        points.sizes[i] = size
        points.pairings[i] = total if measure == DISTANCE and points.is_dense else size
        points.doubts[i] = (
            _NEGLIGIBLE / least_gamma + 1e-9 * size if most_gamma * size > FAR else 0.0
        )


@jit
def true_distance(measure: int, first: Points, i: int, second: Points, j: int) -> float:
    """Measure two rows term by term."""
    a, b, total = first.starts[i], second.starts[j], 0.0
    while a < first.starts[i + 1] or b < second.starts[j + 1]:
        in_first, in_second = a < first.starts[i + 1], b < second.starts[j + 1]
        if in_first and in_second and not first.is_dense:
            in_first, in_second = (
                first.columns[a] <= second.columns[b],
                second.columns[b] <= first.columns[a],
            )
        apart = (first.values[a] if in_first else 0.0) - (second.values[b] if in_second else 0.0)
        total += abs(apart) if measure == DISTANCE else apart * apart
        a, b = a + in_first, b + in_second
    return total


@jit
def _find_copies(points: Points, bits: Array, table: Array, originals: Array) -> int:
    """Fill `originals` through a hash table with open addressing, and count the copies."""
    n_copies, mask = 0, len(table) - 1
    for i in range(len(originals)):
        code = np.uint64(0)
        for at in range(points.starts[i], points.starts[i + 1]):
            column = np.uint64(0 if points.is_dense else points.columns[at])
            code = (code + bits[at] + column) * np.uint64(0x9E3779B97F4A7C15)
            code ^= code >> np.uint64(29)
        slot = np.int64(code >> np.uint64(24)) & mask
        while table[slot] >= 0 and not _are_equal(points, i, table[slot]):
            slot = (slot + 1) & mask
        if table[slot] < 0:
            table[slot] = i
        originals[i] = table[slot]
        n_copies += originals[i] != i
    return n_copies


@inner_jit
def _are_equal(points: Points, i: int, j: int) -> bool:
    a, b = points.starts[i], points.starts[j]
    length = points.starts[i + 1] - a
    if length != points.starts[j + 1] - b:
        return False
    for k in range(length):
        if points.values[a + k] != points.values[b + k]:
            return False
        if not points.is_dense and points.columns[a + k] != points.columns[b + k]:
            return False
    return True
