"""Products of many rows at once, by matrix multiplication."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from marginfold.rows.build import take
from marginfold.rows.operations import project
from marginfold.rows.records import DenseRows, GramRows, Rows, SparseRows
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.jit import in_place_jit

_VALUES_IN_BLOCK = 1 << 17


def products_between(rows: Rows, left: Array, right: Array) -> Array:
    """Return the products of the rows `left` with the rows `right`."""
    if isinstance(rows, GramRows):
        return rows.data[left].take(right, axis=1)
    products = take(rows, left) @ take(rows, right).T
    return products if isinstance(products, np.ndarray) else products.toarray()


def values_of(rows: DenseRows | SparseRows, index: Array, coef: Array) -> Array:
    """Return the products of `coef` with some rows as the caller gave them, before centring."""
    values = np.empty(len(index))
    _project(rows, index.astype(np.uint32), coef, values)
    return values + coef @ rows.centre


def scores_of(rows: Rows, weights: Array) -> Array:
    """Return the products of `weights` with all the rows as stored."""
    scores = np.empty(len(rows.norms))
    _project(rows, np.arange(len(scores), dtype=np.uint32), weights, scores)
    return scores


@in_place_jit
def _project(rows: Rows, index: Array, vector: Array, out: Array) -> None:
    project(rows, index, vector, out)


def values_and_sizes(X: Matrix, coef: Array) -> tuple[Array, Array]:
    """Return X @ coef, and the sums of its terms' sizes, to which its rounding is in proportion."""
    step = max(1, _VALUES_IN_BLOCK * X.shape[0] // max(X.size, 1))
    blocks = (X[start : start + step] for start in range(0, X.shape[0], step))
    values, sizes = zip(
        *((block @ coef, abs(block) @ np.abs(coef)) for block in blocks), strict=True
    )
    return np.concatenate(values), np.concatenate(sizes)


def score_changes(
    rows: Rows, shared: Array, factors: Array, own: Array, own_factors: Array
) -> Iterator[tuple[int, Array]]:
    """Yield the products of all rows with some vectors, in blocks, with each block's first row.

    Vector k is the sum of factors[j, k] × row shared[j], and own_factors[k] × row own[k].
    """
    if isinstance(rows, GramRows):
        yield 0, rows.data[shared].T @ factors + rows.data[own].T * own_factors
        return
    base, extra = take(rows, shared), take(rows, own)
    vectors = base.T @ factors
    vectors += (extra.toarray() if sp.issparse(extra) else extra).T * own_factors
    yield from _blocks_times(rows, vectors)


def fingerprints(rows: Rows) -> Array:
    """Return each row's product with a random vector. Only identical rows share it."""
    size = len(rows.norms if isinstance(rows, GramRows) else rows.centre)
    vector = np.random.default_rng(0).normal(size=(size, 1))
    if isinstance(rows, GramRows):
        return rows.data @ vector[:, 0]
    return np.concatenate([block[:, 0] for _, block in _blocks_times(rows, vector)])


def _blocks_times(rows: Rows, vectors: Array) -> Iterator[tuple[int, Array]]:
    n_samples = len(rows.norms)
    step = max(256, _VALUES_IN_BLOCK // max(vectors.shape[1], rows.data.size // n_samples))
    for start in range(0, n_samples, step):
        yield start, take(rows, np.arange(start, min(start + step, n_samples))) @ vectors
