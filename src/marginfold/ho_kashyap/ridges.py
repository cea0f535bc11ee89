"""The ridges to try when the user names none."""

import numpy as np

from marginfold.ho_kashyap.basis import used_columns
from marginfold.rows.moments import Moments
from marginfold.runtime.arrays import Array, Matrix

# Multiples of the mean eigenvalue of the centred rows' scatter matrix, largest first.
_STRENGTHS = np.array([10, 1, 0.1, 0.01, 0])


def default_alphas(X: Matrix, weights: Array) -> Array:
    """Return no ridge, or a falling grid if iteration 1 would come close to interpolating.

    Only distinct rows count, so that weights and repeated rows give the same grid.
    """
    rows = weights.nonzero()[0]
    n_features = len(used_columns(X))
    # A few rows are enough to show that tall data are tall.
    for sample in (rows[: 8 * n_features], rows):
        if (n_distinct := _count_distinct(X[sample])) > 2 * n_features:
            return np.zeros(1)
    scatter = Moments.of(X, weights).variance.sum() * weights.sum()
    return _STRENGTHS * scatter / min(n_distinct, n_features) if scatter > 0 else np.zeros(1)


def _count_distinct(X: Matrix) -> int:
    direction = np.cos(np.arange(X.shape[1]))
    # Unlike BLAS, `einsum` rounds equal rows alike wherever they stand.
    dense = isinstance(X, np.ndarray)
    return len(np.unique(np.einsum("ij,j->i", X, direction) if dense else X @ direction))
