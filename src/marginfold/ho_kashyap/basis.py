"""An orthonormal basis for the linear functions of the training rows.

Weights are scaled to sum to 1, and each row is multiplied by the root of its weight. The function
w·x + b then takes the values `vectors @ c` for some coordinates c, and ‖w‖² = Σ costs × c². So
least squares is a product with `vectors.T`, and a ridge shrinks each coordinate by its own factor.
The intercept is coordinate 0 and costs nothing. Where columns are collinear or outnumber the rows,
w is the shortest that gives those values, which is the limit of a vanishing ridge.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from marginfold.runtime.arrays import Array, Matrix

MAX_RANK = 6_000
MAX_VALUES = 500_000_000

_EPSILON = np.finfo(np.float64).eps
# A Gram matrix loses as many digits as its condition number has.
_MAX_GRAM_CONDITION = 1e5
_MAX_VALUES_TO_DENSIFY = 1 << 23
_ROWS_PER_BLOCK = 4096


class TooLargeError(ValueError):
    """The data are past the size that the rule accepts."""


class Basis(NamedTuple):
    """The rows of positive weight, in orthonormal coordinates."""

    rows: Array
    total_weight: float
    vectors: Array  # (n_rows, rank). Column 0 holds the roots of the weights.
    costs: Array  # (rank,)
    mean: Array
    mix: Array  # w = mix @ c[1:], or span.T @ mix @ c[1:] for wide data.
    span: Matrix | None

    def shrinkage(self, alphas: Array) -> Array:
        """Return each coordinate's factor under each ridge, shaped (rank, n_alphas)."""
        return 1 / (1 + np.outer(self.costs, alphas / self.total_weight))

    def model(self, coordinates: Array) -> tuple[Array, Array]:
        """Return the weights and intercepts of coordinates shaped (rank, n_models)."""
        w = self.mix @ coordinates[1:]
        if self.span is not None:
            w = self.span.T @ w
        return np.ascontiguousarray(w.T), coordinates[0] - self.mean @ w

    def express(self, X: Matrix) -> Array:
        """Return the matrix that takes coordinates to the decision values of new rows."""
        X, mean = X.astype(np.float64, copy=False), self.mean
        if isinstance(X, np.ndarray):
            X, mean = X - mean, np.zeros_like(mean)
        if self.span is not None:
            X, mean = _dense(X @ self.span.T), self.span @ mean
        rows = np.ones((X.shape[0], len(self.costs)))
        rows[:, 1:] = X @ self.mix - mean @ self.mix
        return rows


def used_columns(X: Matrix) -> Array:
    """Return every column of dense rows, or the columns of sparse rows that store a value."""
    if isinstance(X, np.ndarray):
        return np.arange(X.shape[1])
    used = np.zeros(X.shape[1], bool)
    used[X.indices] = True
    return used.nonzero()[0]


def check_size(X: Matrix, weights: Array) -> None:
    """Refuse data whose basis would take minutes to find, or gigabytes to hold."""
    n_rows, n_columns = int(np.count_nonzero(weights)), len(used_columns(X))
    rank = min(n_rows, n_columns)
    if rank > MAX_RANK or n_rows * rank > MAX_VALUES:
        raise TooLargeError(
            f"{n_rows:,} rows by {n_columns:,} features is too large for the Ho-Kashyap rule: the "
            f"smaller of the two may be at most {MAX_RANK:,}, and that times the rows at most "
            f"{MAX_VALUES:,}. Use the SVM, or select features first."
        )


def orthonormal_basis(X: Matrix, weights: Array) -> Basis:
    """Factorise the rows of X that have positive weight."""
    rows = weights.nonzero()[0]
    total = float(weights.sum())
    roots = np.sqrt(weights[rows] / total)
    columns = used_columns(X)
    factorise = _tall if 0 < len(columns) < len(rows) else _wide
    return Basis(rows, total, *factorise(X, rows, columns, roots))


_Factors = tuple[Array, Array, Array, Array, Matrix | None]


def _tall(X: Matrix, rows: Array, columns: Array, roots: Array) -> _Factors:
    """Householder QR, which is as accurate on each column whatever its scale."""
    blocks = [slice(at, at + _ROWS_PER_BLOCK) for at in range(0, len(rows), _ROWS_PER_BLOCK)]
    design = np.empty((len(rows), 1 + len(columns)), order="F")
    design[:, 0] = roots
    for block in blocks:
        part = X[rows[block]]
        part = part if isinstance(part, np.ndarray) else part[:, columns].toarray()
        design[block, 1:] = part * roots[block, None]
    Q, R = linalg.qr(design, overwrite_a=True, mode="economic", check_finite=False)

    # Rounding is relative to each column's length before centring, so rank is judged on that scale.
    lengths = np.hypot.reduce(R[:, 1:], axis=0)
    lengths[lengths == 0] = 1
    left, singular, right = np.linalg.svd(R[1:, 1:] / lengths)
    rank = np.count_nonzero(singular > 10 * _EPSILON * np.sqrt(design.size))
    # Rounding in a null direction, divided by a short column's length, would swamp the rest.
    right[rank:][np.abs(right[rank:]) < 1e-12] = 0
    directions = right.T / lengths[:, None]
    mix = directions[:, :rank] / singular[:rank]
    if rank < len(columns):
        null = np.linalg.qr(directions[:, rank:]).Q
        mix -= null @ (null.T @ mix)
    _, stretch, turn = np.linalg.svd(mix, full_matrices=False)

    vectors = np.empty((len(rows), 1 + rank))
    vectors[:, 0] = roots
    rotation = left[:, :rank] @ turn.T
    for block in blocks:
        vectors[block, 1:] = Q[block, 1:] @ rotation
    mean, full_mix = np.zeros(X.shape[1]), np.zeros((X.shape[1], rank))
    mean[columns], full_mix[columns] = R[0, 1:] / R[0, 0], mix @ turn.T
    return vectors, np.append(0, stretch**2), mean, full_mix, None


def _wide(X: Matrix, rows: Array, columns: Array, roots: Array) -> _Factors:
    """Eigenvectors of the rows' Gram matrix, or an SVD where that would be inaccurate."""
    span = X[rows].astype(np.float64, copy=False)
    mean = span.T @ roots**2
    if span.shape[0] * span.shape[1] <= _MAX_VALUES_TO_DENSIFY:
        span = _dense(span)
    dense = isinstance(span, np.ndarray)
    if dense:
        span -= mean
    gram = _dense(span @ span.T)
    size = np.diag(gram) @ roots**2 + (mean @ mean if dense else 0)
    for _ in range(2):  # Centre and weight one side, then the other.
        gram = ((gram - roots**2 @ gram) * roots[:, None]).T
    variances, left = linalg.eigh(gram, overwrite_a=True, check_finite=False, driver="evd")
    noise = 10 * _EPSILON * np.sqrt(len(rows))
    # Centring always takes away one direction, which is the first.
    if dense and not variances[1] > max(variances[-1] / _MAX_GRAM_CONDITION, noise * size):
        span -= roots**2 @ span
        right, singular, left = np.linalg.svd(span.T * roots, full_matrices=False)
        kept = singular > noise * np.sqrt(size)
        vectors = np.ascontiguousarray(np.column_stack([roots, left[kept].T]))
        return (
            vectors,
            np.append(0, singular[kept] ** -2.0),
            mean,
            right[:, kept] / singular[kept],
            None,
        )
    kept = variances > noise * size
    mix = left[:, kept] * roots[:, None] / variances[kept]
    mix -= np.outer(roots**2, mix.sum(axis=0))
    vectors = np.ascontiguousarray(np.column_stack([roots, left[:, kept]]))
    return vectors, np.append(0, 1 / variances[kept]), mean, mix, span


def _dense(matrix: Matrix) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
