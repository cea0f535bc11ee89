"""The weighted covariance of many rows, from one pass and with no copy of dense data."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.tasks import check_stop

_VALUES_PER_BLOCK = 1 << 18


class Scatter(NamedTuple):
    """The columns' means and covariances."""

    mean: Array
    covariance: Array
    # Rounding in the covariance is relative to these mean squares, from which it was centred.
    raw: Array


def scatter(X: Matrix, shares: Array, beside: Array | None = None) -> Scatter:
    """Measure the columns of X, then those of `beside`, under row weights that sum to 1."""
    beside = np.zeros((len(shares), 0)) if beside is None else beside
    size = X.shape[1] + beside.shape[1]
    origin = np.zeros(size)
    if isinstance(X, np.ndarray):
        # Measuring from one of the rows, not from zero, keeps the digits of data with an offset.
        origin[: X.shape[1]] = X[shares.argmax()]
        products, mean = np.zeros((size, size)), np.zeros(size)
        step = max(size, _VALUES_PER_BLOCK // size)
        for start in range(0, len(X), step):
            check_stop()
            block = slice(start, start + step)
            roots = np.sqrt(shares[block])
            part = np.hstack([X[block], beside[block]], dtype=np.float64)
            part -= origin
            part *= roots[:, None]
            products += part.T @ part
            mean += roots @ part
    else:
        both = sparse.hstack([X, sparse.csr_array(beside)], format="csr", dtype=np.float64)
        products, mean = (both.T @ (sparse.diags_array(shares) @ both)).toarray(), both.T @ shares
    return Scatter(origin + mean, products - np.outer(mean, mean), products.diagonal().copy())
