"""Three ways to find the basis that `basis` describes, for different shapes of data."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from marginfold.rows.scatter import scatter
from marginfold.runtime.arrays import Array, Matrix

_EPSILON = np.finfo(np.float64).eps
# A matrix of inner products loses as many digits as its condition number has.
_MAX_CONDITION = 1e5
_MAX_VALUES_TO_DENSIFY = 1 << 23
_MAX_DENSITY = 0.2
_ROWS_PER_BLOCK = 4096


class Factors(NamedTuple):
    """The basis, what its coordinates cost under a ridge, and the weights that they stand for."""

    vectors: Array  # (n_rows, rank); or the basis is `front @ vectors`, which is never formed.
    costs: Array  # (rank,)
    mean: Array
    mix: Array  # w = mix @ c[1:], or span.T @ mix @ c[1:].
    span: Matrix | None = None
    front: Matrix | None = None


def by_householder(X: Matrix, rows: Array, roots: Array) -> Factors:
    """Factorise tall data by QR, which is as accurate on each column whatever its scale."""
    design = np.empty((len(rows), 1 + X.shape[1]), order="F")
    design[:, 0] = roots
    for block in _blocks(len(rows)):
        design[block, 1:] = dense(X[rows[block]]) * roots[block, None]
    Q, R = linalg.qr(design, overwrite_a=True, mode="economic", check_finite=False)

    # Rounding is relative to each column's length before centring, so rank is judged on that scale.
    lengths = np.hypot.reduce(R[:, 1:], axis=0)
    lengths[lengths == 0] = 1
    left, singular, right = np.linalg.svd(R[1:, 1:] / lengths)
    singular = singular[singular > 10 * _EPSILON * np.sqrt(design.size)]
    mix, costs, turn = _shortest_weights(right.T, singular, lengths)

    vectors = np.empty((len(rows), len(costs)))
    vectors[:, 0] = roots
    rotation = left[:, : len(singular)] @ turn
    for block in _blocks(len(rows)):
        vectors[block, 1:] = Q[block, 1:] @ rotation
    return Factors(vectors, costs, R[0, 1:] / R[0, 0], mix)


def by_covariance(X: Matrix, rows: Array, roots: Array) -> Factors | None:
    """Factorise tall data several times faster, or return None if that would be inaccurate."""
    if isinstance(X, np.ndarray) and (split := _usual_and_rest(X)) is not None:
        factors = by_covariance(split[1], rows, roots)
        return factors and factors._replace(mean=factors.mean + split[0])
    mean, covariance, raw = scatter(X, np.bincount(rows, roots**2, X.shape[0]))
    # A column that varies only by rounding must not be blown up into a real one.
    lengths = np.where(raw > 0, np.sqrt(raw + (1e-8 * mean) ** 2), 1 + np.abs(mean))
    variances, axes = np.linalg.eigh(covariance / lengths / lengths[:, None])
    variances, axes = variances[::-1], axes[:, ::-1]
    singular = np.sqrt(variances[variances > max(1, variances[0]) / _MAX_CONDITION])
    # The other directions are too faint to measure here, so they must be truly empty.
    if len(singular) < len(axes):
        faint = axes[:, len(singular) :] @ np.cos(np.arange(len(axes) - len(singular))) / lengths
        values = np.concatenate([X[rows[block]] @ faint for block in _blocks(len(rows))])
        if np.linalg.norm(roots * (values - mean @ faint)) > 1e-11:
            return None
    mix, costs, _ = _shortest_weights(axes, singular, lengths)

    if sparse.issparse(X) and X.nnz / _MAX_DENSITY + mix.size < X.shape[0] * len(costs):
        with_ones = sparse.hstack([sparse.csr_array(np.ones((len(rows), 1))), X[rows]], "csr")
        front = sparse.csr_array(sparse.diags_array(roots) @ with_ones)
        front.indices, front.indptr = front.indices.astype(np.int32), front.indptr.astype(np.int32)
        vectors = np.ascontiguousarray(linalg.block_diag(1.0, mix))
        vectors[0, 1:] = -mean @ mix
        return Factors(vectors, costs, mean, mix, front=front)
    vectors = np.empty((len(rows), len(costs)))
    vectors[:, 0] = roots
    for block in _blocks(len(rows)):
        vectors[block, 1:] = (dense(X[rows[block]]) - mean) @ mix * roots[block, None]
    return Factors(vectors, costs, mean, mix)


def _usual_and_rest(X: Array) -> tuple[Array, Matrix] | None:
    """Split X into one row and a sparse rest, if it is mostly so, as scaled indicators are."""
    sample = X[:: 1 + len(X) // 100]
    usual = np.median(sample, axis=0).astype(np.float64)
    if np.mean(sample != usual) > _MAX_DENSITY:
        return None
    parts = []
    for block in _blocks(len(X)):
        rest = X[block] - usual
        rest[np.abs(rest) <= 10 * _EPSILON * np.abs(usual)] = 0
        parts.append(sparse.csr_array(rest))
    return usual, sparse.vstack(parts, format="csr")


def by_gram(X: Matrix, rows: Array, roots: Array) -> Factors:
    """Factorise wide data by its rows' inner products, or by SVD where they are inaccurate."""
    span = X[rows].astype(np.float64, copy=False)
    mean = span.T @ roots**2
    if centred := isinstance(span, np.ndarray):
        span -= mean
    gram = dense(span @ span.T)
    size = np.diag(gram) @ roots**2 + (mean @ mean if centred else 0)
    for _ in range(2):  # Centre and weight one side, then the other.
        gram = ((gram - roots**2 @ gram) * roots[:, None]).T
    variances, left = np.linalg.eigh(gram)  # SciPy's would hold the GIL, and so block Ctrl-C.
    noise = 10 * _EPSILON * np.sqrt(len(rows))
    # Centring always takes away one direction, which is the first.
    accurate = variances[1] > max(
        (variances[-1] if centred else size) / _MAX_CONDITION, noise * size
    )
    if not accurate and (centred or span.shape[0] * span.shape[1] <= _MAX_VALUES_TO_DENSIFY):
        return _by_svd(dense(span), roots, mean, noise * np.sqrt(size))
    kept = variances > noise * size
    mix = left[:, kept] * roots[:, None] / variances[kept]
    mix -= np.outer(roots**2, mix.sum(axis=0))
    vectors = np.ascontiguousarray(np.column_stack([roots, left[:, kept]]))
    return Factors(vectors, np.append(0, 1 / variances[kept]), mean, mix, span)


def _by_svd(span: Array, roots: Array, mean: Array, noise: float) -> Factors:
    span -= roots**2 @ span
    right, singular, left = np.linalg.svd(span.T * roots, full_matrices=False)
    kept = singular > noise
    vectors = np.ascontiguousarray(np.column_stack([roots, left[kept].T]))
    costs = np.append(0, singular[kept] ** -2.0)
    return Factors(vectors, costs, mean, right[:, kept] / singular[kept])


def _shortest_weights(axes: Array, singular: Array, lengths: Array) -> tuple[Array, Array, Array]:
    """Return `mix`, `costs`, and the rotation of the basis that makes their weights orthogonal.

    `axes` are the right singular vectors of the columns divided by `lengths`, null ones last.
    """
    rank = len(singular)
    mix = axes[:, :rank] / singular / lengths[:, None]
    if rank < len(axes):
        # Rounding in a null direction, divided by a short column's length, would swamp the rest.
        null = np.where(np.abs(axes[:, rank:]) < 1e-12, 0, axes[:, rank:])
        null = np.linalg.qr(null / lengths[:, None]).Q
        mix -= null @ (null.T @ mix)
    _, stretch, turn = np.linalg.svd(mix, full_matrices=False)
    return mix @ turn.T, np.append(0, stretch**2), turn.T


def dense(matrix: Matrix) -> Array:
    """Return an array as it is, or fill in a sparse matrix."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _blocks(n_rows: int) -> list[slice]:
    return [slice(start, start + _ROWS_PER_BLOCK) for start in range(0, n_rows, _ROWS_PER_BLOCK)]
