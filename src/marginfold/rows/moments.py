"""The mean and the variance of each column: dense or CSR, weighted or with gaps, in any parts."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from marginfold.runtime.arrays import Array, Matrix

_CELLS_IN_BLOCK = 1 << 17  # One block in float64 stays in the processor's cache.
_ROUNDING = 1e-13
_KEPT_BITS, _ALL_BITS = 40, 53


@dataclass(frozen=True)
class Moments:
    """For each column: the weight of its values, their mean, and their squared distances from it.

    Those of two sets of rows add up.
    """

    count: Array
    mean: Array
    squares: Array

    @classmethod
    def of(cls, X: Matrix, weights: Array | None = None) -> "Moments":
        """Measure X in float64, copying only small blocks. In a dense X, NaN means missing."""
        weights = np.ones(X.shape[0]) if weights is None else weights
        if not isinstance(X, np.ndarray):
            return cls._of_sparse(X, weights)
        step = max(16, _CELLS_IN_BLOCK // max(1, X.shape[1]))
        blocks = (slice(start, start + step) for start in range(0, max(1, len(X)), step))
        return reduce(cls.__add__, (cls._of_dense(X[rows], weights[rows]) for rows in blocks))

    @classmethod
    def _of_dense(cls, X: Array, weights: Array) -> "Moments":
        count, sums = np.full(X.shape[1], weights.sum()), _sums(weights, X)
        missing = np.isnan(X) if np.count_nonzero(np.isnan(sums)) else None
        if missing is not None:
            count, sums = _sums(weights, ~missing), _sums(weights, np.where(missing, 0.0, X))
        divisor = _nonzero(count)
        mean = sums / divisor
        centred = X - mean
        if missing is not None:
            centred[missing] = 0.0
        # The rounding of the first sum would make a constant column seem to vary.
        drift = _sums(weights, centred) / divisor
        squares = _sums(weights, np.square(centred, out=centred)) - count * drift**2
        return cls(count, mean + drift, np.maximum(squares, 0.0))

    @classmethod
    def _of_sparse(cls, X: Matrix, weights: Array) -> "Moments":
        each, total = np.repeat(weights, np.diff(X.indptr)), weights.sum()
        mean = np.bincount(X.indices, each * X.data, X.shape[1]) / (total or 1.0)
        stored = np.bincount(X.indices, each * (X.data - mean[X.indices]) ** 2, X.shape[1])
        zeros = total - np.bincount(X.indices, each, X.shape[1])
        zeros[zeros <= 10 * _ROUNDING * total] = 0.0
        return cls(np.full(X.shape[1], total), mean, stored + zeros * mean**2)

    def __add__(self, other: "Moments") -> "Moments":
        count, shift = self.count + other.count, other.mean - self.mean
        share = other.count / _nonzero(count)
        squares = self.squares + other.squares + shift**2 * self.count * share
        return Moments(count, self.mean + shift * share, squares)

    @property
    def variance(self) -> Array:
        """The variance, or 0 where a column varies only by rounding."""
        variance = self.squares / _nonzero(self.count)
        return variance * (variance > np.square(_ROUNDING * self.mean))

    def spreads(self, centred: bool) -> Array:
        """Return the mean square about the mean if `centred`, and otherwise about zero."""
        return self.variance if centred else self.variance + self.mean**2

    def for_scaling(self) -> tuple[Array, Array]:
        """Return the mean, and one over the standard deviation or 0 for a constant column.

        They lack the last bits, which depend on the order of the rows. A solver would magnify any
        difference in the scaled rows to the size of its tolerance.
        """
        deviation = np.sqrt(self.variance)
        factor = np.divide(1.0, deviation, out=np.zeros_like(deviation), where=deviation > 0.0)
        return _rounded(self.mean, deviation), _rounded(factor, factor)


def pooled_variance(X: Matrix, weights: Array | None) -> float:
    """Return the variance of all the entries of X together, none of which is missing."""
    if weights is None and isinstance(X, np.ndarray) and X.size <= _CELLS_IN_BLOCK:
        # Small fits cannot afford the columns. Starting from one entry keeps equal ones at 0.
        apart = np.subtract(X, X[0, 0], dtype=np.float64).ravel()
        return float(np.einsum("i,i->", apart, apart) / X.size - (apart.sum() / X.size) ** 2)
    columns = Moments.of(X, weights)
    offsets, size = columns.mean - columns.mean[0], len(columns.mean)
    between = (offsets @ offsets - offsets.sum() ** 2 / size) / size
    return float(columns.variance.sum() / size + between)


def _rounded(values: Array, sizes: Array) -> Array:
    """Round each value where a number of its `size` has had `_KEPT_BITS`."""
    last = np.maximum(np.frexp(sizes)[1] - _KEPT_BITS, np.frexp(values)[1] - _ALL_BITS)
    return np.ldexp(np.ldexp(values, -last).round(), last)


def _sums(weights: Array, values: Array) -> Array:
    """Unlike BLAS, `einsum` rounds alike on any number of threads."""
    return np.einsum("i,ij->j", weights, values)


def _nonzero(count: Array) -> Array:
    return np.maximum(count, 1e-300)
