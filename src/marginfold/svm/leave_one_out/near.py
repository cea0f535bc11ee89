"""The rows near the margin as springs that hold the hyperplane, and how far they let it give."""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from marginfold.rows.build import take
from marginfold.rows.products import scores_of
from marginfold.rows.records import GramRows, Rows
from marginfold.runtime.arrays import Array, Matrix
from marginfold.svm.leave_one_out.tableau import Optimum
from marginfold.svm.newton.solver import factorises

# Found by trial; a factor of three either way changes little.
_STIFFNESS, _BAND = 0.06, 0.005
# So many random shifts give a reach to within about a quarter.
_N_SHIFTS = 8


class Near(NamedTuple):
    """Rows Z, as from `extended`. `inverse` is that of Zᵀ diag(steps) Z plus the penalty on w."""

    Z: Matrix
    steps: Array
    inverse: Array
    n_features: int


def has_few_features(rows: Rows) -> bool:
    """Say whether a product with a matrix of the features costs less than a pass."""
    if isinstance(rows, GramRows):
        return False
    return factorises(rows) and len(rows.centre) ** 2 <= rows.data.size


def stiffness(rows: Rows, optimum: Optimum) -> Array:
    """Return the change in each row's β to expect for a unit change in its score."""
    scale = math.sqrt(np.abs(optimum.beta).max() / (rows.norms.mean() or 1.0))
    return _STIFFNESS * scale / (np.abs(optimum.residuals) + _BAND)


def near_rows(rows: Rows, index: Array, steps: Array, fit_intercept: bool) -> Near:
    """Factorise some rows. Sparse ones stay sparse."""
    X = take(rows, index)
    Z = extended(X, fit_intercept)
    moments = (Z.T * steps) @ Z
    ridge = (np.arange(len(moments)) < X.shape[1]) + 1e-10 * moments.diagonal()
    inverse = np.linalg.inv(moments + np.diag(ridge))
    return Near(sp.csr_array(Z) if sp.issparse(X) else Z, steps, inverse, X.shape[1])


def reaches(rows: Rows, near: Near) -> Array:
    """Return how far each row's score moves, up to a factor, under random forces.

    It is far for a row with a rare feature, which few of the near rows hold in place.
    """
    rng, size = np.random.default_rng(0), near.n_features
    forces = near.Z.T @ (rng.normal(size=(_N_SHIFTS, len(near.steps))) * np.sqrt(near.steps)).T
    forces[:size] += rng.normal(size=(size, _N_SHIFTS))
    moves = (
        scores_of(rows, shift[:size]) + shift[size:].sum() for shift in forces.T @ near.inverse
    )
    return np.sqrt(sum((move**2 for move in moves), np.full(len(rows.norms), 1e-100)))


def extended(X: Matrix, fit_intercept: bool) -> Array:
    """Return rows as an array, with a column of ones for an intercept."""
    X = X.toarray() if sp.issparse(X) else X
    return np.column_stack([X, np.ones(len(X))]) if fit_intercept else X
