"""The default values of C, which follow the scale of the data."""

import numpy as np
import scipy.sparse as sp

from marginfold.rows.build import dense_rows
from marginfold.rows.moments import Moments
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.cores import one_blas_thread

_VALUES_IN_SAMPLE = 1 << 20
_MANY_FEATURES = 1000
# A sample this large shows any direction whose correlation with a class is above about 0.1.
_ROWS_FOR_DIRECTIONS = 2000
# Beyond this, eigenvectors would cost a noticeable part of a search.
_MOST_FEATURES_TO_ROTATE = 400
# Standard errors past the largest correlation that chance gives, so about one search in 1,000.
_SIGNIFICANCE = 1.8
# A direction of variance λ hardly enters w until C × rows × λ nears 1. By 300 it is free.
_BARELY_FREE, _FREE = 10.0, 300.0


def default_Cs(X: Matrix, row_weights: Array, fit_intercept: bool, count: int) -> Array:
    """Return `count` values of C, evenly spaced in their logarithm, to three figures.

    At the first, nearly every row is still inside the margin, and a smaller C only rescales w. At
    the last, the penalty hardly matters for a column of typical spread.
    """
    spreads = column_spreads(X, row_weights, fit_intercept)
    spreads = spreads[spreads > 0.0]
    if not len(spreads):
        return np.ones(1)
    total, typical = spreads.sum(), len(spreads) * np.median(spreads)
    least = 1.0 / (row_weights.sum() * total) * min(len(spreads), 10.0) ** 0.5
    most = 300.0 / min(total, max(typical, 1e-8 * total))
    if sp.issparse(X) and len(spreads) > _MANY_FEATURES:
        # Text is separated sooner, its typical word is rare, and a large C is slow to solve.
        most = 30.0 / min(total, max(10.0 * typical, 1e-8 * total))
    most = max(most, 1e3 * least)
    return rounded(np.geomspace(least, most, count) if count > 1 else np.sqrt([least * most]))


def covering_Cs(Cs: Array, X: Matrix, codes: Array, row_weights: Array, centred: bool) -> Array:
    """Stretch default values of C, if they stop short of a faint direction that tells the class.

    The difference of two nearly equal columns is one. Scores are flat until C is large enough to
    use it, so a search would not go on by itself. Float `codes` are a numeric target.
    """
    if len(Cs) < 2 or (sp.issparse(X) and X.shape[1] > _MANY_FEATURES):
        return Cs
    rows = _spaced_rows(row_weights, min(_ROWS_FOR_DIRECTIONS, _rows_in_sample(X)))
    faint = _BARELY_FREE / (Cs[-1] * row_weights.sum())
    with one_blas_thread():
        variance = _least_useful(
            dense_rows(X, rows), codes[rows], row_weights[rows], centred, faint
        )
    if variance is None:
        return Cs
    return rounded(np.geomspace(Cs[0], _FREE / (row_weights.sum() * variance), len(Cs)))


def column_spreads(X: Matrix, row_weights: Array, centred: bool) -> Array:
    """Return each column's weighted mean square, about its mean if `centred`, from a sample."""
    rows = _spaced_rows(row_weights, _rows_in_sample(X))
    return Moments.of(X[rows], row_weights[rows]).spreads(centred)


def _least_useful(
    X: Array, codes: Array, weights: Array, centred: bool, below: float
) -> float | None:
    """Return the least variance under `below` of a direction that correlates with a class."""
    shares = weights / weights.sum()
    roots, members = np.sqrt(shares)[:, None], codes[:, None]
    members = members if codes.dtype.kind == "f" else (members == np.unique(codes)) * 1.0
    rows = (X - Moments.of(X, weights).mean * centred) * roots
    directions = _faint_directions(rows, below)
    if not directions.size or not np.ptp(codes):
        return None
    classes = (members - shares @ members) * roots
    variances = np.square(directions).sum(axis=0)
    products = np.abs(directions.T @ (classes / np.linalg.norm(classes, axis=0))).max(axis=1)
    limit = np.sqrt(2.0 * np.log(2 * len(variances) * members.shape[1])) + _SIGNIFICANCE
    useful = products > limit * np.sqrt(variances * (shares @ shares))
    return float(variances[useful].min()) if useful.any() else None


def _faint_directions(rows: Array, below: float) -> Array:
    """Return the rows' coordinates along the columns and principal axes of small variance."""
    variances = np.einsum("ij,ij->j", rows, rows)
    columns = rows[:, (variances > 1e-24 * variances.max()) & (variances < below)]
    if rows.shape[1] > min(_MOST_FEATURES_TO_ROTATE, len(rows) // 2):
        return columns
    values, axes = np.linalg.eigh(rows.T @ rows)
    # Smaller eigenvalues are rounding, as where one column is the sum of others.
    return np.hstack([columns, rows @ axes[:, (values > 1e-13 * values[-1]) & (values < below)]])


def _rows_in_sample(X: Matrix) -> int:
    return max(1000, _VALUES_IN_SAMPLE * X.shape[0] // max(X.size, 1))


def _spaced_rows(row_weights: Array, most: int) -> Array:
    rows = row_weights.nonzero()[0]
    return rows[:: -(-len(rows) // most)]


def rounded(values: Array) -> Array:
    """Return the distinct values, to three figures."""
    return np.unique([float(f"{value:.3g}") for value in values])
