"""An orthonormal basis for the linear functions of the training rows.

Weights are scaled to sum to 1, and each row is multiplied by the root of its weight. The function
w·x + b then takes the values `vectors @ c` for some coordinates c, and ‖w‖² = Σ costs × c². So
least squares is a product with `vectors.T`, and a ridge shrinks each coordinate by its own factor.
The intercept is coordinate 0 and costs nothing. Where columns are collinear or outnumber the rows,
w is the shortest that gives those values, which is the limit of a vanishing ridge.
"""

from typing import NamedTuple

import numpy as np

from marginfold.ho_kashyap.factorise import Factors, by_covariance, by_gram, by_householder, dense
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.errors import InputError

MAX_RANK = 6_000
MAX_VALUES = 500_000_000

_MANY_VALUES = 50_000


class TooLargeError(InputError):
    """The data are past the size that the rule accepts."""


class Basis(NamedTuple):
    """The rows of positive weight, in orthonormal coordinates."""

    rows: Array
    roots: Array  # Of those rows' weights. They are also the first vector of the basis.
    total_weight: float
    columns: Array  # Those of X that `factors` describes; the others are empty.
    n_features: int
    factors: Factors

    def shrinkage(self, alphas: Array) -> Array:
        """Return each coordinate's factor under each ridge, shaped (rank, n_alphas)."""
        return 1 / (1 + np.outer(self.factors.costs, alphas / self.total_weight))

    def model(self, coordinates: Array) -> tuple[Array, Array]:
        """Return the weights and intercepts of coordinates shaped (rank, n_models)."""
        _, _, mean, mix, span, _ = self.factors
        w = mix @ coordinates[1:] if span is None else span.T @ (mix @ coordinates[1:])
        coef = np.zeros((w.shape[1], self.n_features))
        coef[:, self.columns] = w.T
        return coef, coordinates[0] - mean @ w

    def express(self, X: Matrix) -> Array:
        """Return the matrix that takes coordinates to the decision values of new rows."""
        _, costs, mean, mix, span, _ = self.factors
        X = _only(X, self.columns).astype(np.float64, copy=False)
        if isinstance(X, np.ndarray):
            X, mean = X - mean, np.zeros_like(mean)
        if span is not None:
            X, mean = dense(X @ span.T), span @ mean
        rows = np.ones((X.shape[0], len(costs)))
        rows[:, 1:] = X @ mix - mean @ mix
        return rows


def used_columns(X: Matrix) -> Array:
    """Return every column of dense rows, or the columns of sparse rows that store a value."""
    if isinstance(X, np.ndarray):
        return np.arange(X.shape[1])
    used = np.zeros(X.shape[1], bool)
    used[X.indices] = True
    used[0] |= X.nnz == 0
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


def orthonormal_basis(X: Matrix, weights: Array, *, leverages: bool = False) -> Basis:
    """Factorise the rows of X that have positive weight.

    With `leverages`, the vectors are always formed, and tall data get them to full precision.
    """
    rows, columns = weights.nonzero()[0], used_columns(X)
    total = float(weights.sum())
    roots = np.sqrt(weights[rows] / total)
    problem = _only(X, columns), rows, roots
    if len(columns) >= len(rows):
        factors = by_gram(*problem)
    elif leverages or len(rows) * len(columns) < _MANY_VALUES:
        factors = by_householder(*problem)
    else:
        factors = by_covariance(*problem) or by_householder(*problem)
    return Basis(rows, roots, total, columns, X.shape[1], factors)


def _only(X: Matrix, columns: Array) -> Matrix:
    return X if len(columns) == X.shape[1] else X[:, columns]
