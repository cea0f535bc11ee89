"""The default values of C, which follow the scale of the data."""

import numpy as np
import scipy.sparse as sp

from marginfold.runtime.arrays import Array, Matrix

_VALUES_IN_SAMPLE = 1 << 20
_MANY_FEATURES = 1000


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
    values = np.geomspace(least, most, count) if count > 1 else [np.sqrt(least * most)]
    return np.unique([float(f"{value:.3g}") for value in values])


def column_spreads(X: Matrix, row_weights: Array, centred: bool) -> Array:
    """Return each column's weighted mean square, about its mean if `centred`, from a sample."""
    rows = row_weights.nonzero()[0]
    n_rows = max(1000, _VALUES_IN_SAMPLE * X.shape[0] // max(X.size, 1))
    rows = rows[:: -(-len(rows) // n_rows)]
    sample, shares = (
        X[rows].astype(np.float64, copy=False),
        row_weights[rows] / row_weights[rows].sum(),
    )
    if not sp.issparse(sample):
        sample = sample - sample[0] if centred else sample
        return shares @ np.square(sample - shares @ sample if centred else sample)
    mean = shares @ sample if centred else np.zeros(X.shape[1])
    row_shares = np.repeat(shares, np.diff(sample.indptr))
    stored = np.bincount(
        sample.indices, row_shares * (sample.data - mean[sample.indices]) ** 2, X.shape[1]
    )
    absent = 1.0 - np.bincount(sample.indices, row_shares, X.shape[1])
    spreads = stored + np.where(absent > 1e-12, absent, 0.0) * mean**2
    return np.where(spreads > 1e-26 * mean**2, spreads, 0.0)
