"""Where the values of each column lay in training, and what is done with those far outside."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from marginfold.models.checks import require, require_array
from marginfold.runtime.arrays import Array, Matrix

# A value is far when it lies this many widths of the range beyond it: 20 deviations if normal.
REACH = 3


@dataclass(frozen=True, eq=False)
class Ranges:
    """For each column, the range of its ordinary values and the limits past which one is a stray.

    A stray counts as no value. But strays that recur may be a code or a class of their own, so each
    such cluster has an indicator: `clustered` are their columns, and `clusters` their own ranges.
    `gaps` is the share of empty cells, with 1 for a column that the model can do without.
    """

    low: Array
    high: Array
    floor: Array
    ceiling: Array
    gaps: Array
    clustered: Array
    clusters: Array

    def __post_init__(self) -> None:
        for values in (self.low, self.high, self.floor, self.ceiling, self.gaps):
            require_array("the ranges", values, (len(self.low),))
        require(np.all(self.floor <= self.ceiling), "limits that are in order")
        require_array("the clustered columns", self.clustered, (None,), "i")
        require(
            np.all((self.clustered >= 0) & (self.clustered < len(self.low))),
            "clusters in its columns",
        )
        require_array("the clusters", self.clusters, (len(self.clustered), 2))

    @classmethod
    def unbounded(cls, n_columns: int) -> "Ranges":
        """Return ranges in which every value is ordinary."""
        far, none = np.full(n_columns, np.inf), np.zeros(0, np.intp)
        return cls(-far, far, -far, far, np.ones(n_columns), none, np.zeros((0, 2)))

    def opened(self) -> "Ranges":
        """Return ranges that take no value for a stray, and give as many columns as these."""
        far = np.full(len(self.low), np.inf)
        return replace(self, floor=-far, ceiling=far, low=-far, high=far)

    def are_strays(self, X: Matrix) -> Array:
        """Mark the cells of an array, or the stored values of a CSR matrix."""
        values, at = (X.data, X.indices) if sparse.issparse(X) else (X, slice(None))
        return (values < self.floor[at]) | (values > self.ceiling[at])

    @property
    def margins(self) -> tuple[Array, Array]:
        """The values past which one is well outside the range, if not as far as a stray."""
        with np.errstate(invalid="ignore"):  # An unbounded range has no margin to share out.
            under, over = self.low - self.floor, self.ceiling - self.high
            return self.low - under / REACH, self.high + over / REACH

    def are_shifted(self, X: Matrix) -> Array:
        """Mark as `are_strays` does the values that are past the margins."""
        values, at = (X.data, X.indices) if sparse.issparse(X) else (X, slice(None))
        under, over = self.margins
        return (values < under[at]) | (values > over[at])

    def in_clusters(self, X: Matrix) -> Array:
        """Return an indicator for each cluster."""
        if not len(at := self.clustered):
            return np.zeros((X.shape[0], 0), bool)
        values = X[:, at].toarray() if sparse.issparse(X) else X[:, at]
        first, last = self.clusters.T
        margin = REACH * np.maximum(last - first, self.high[at] - self.low[at])
        beyond = np.where(first > self.high[at], values > self.ceiling[at], values < self.floor[at])
        return beyond & (values >= first - margin) & (values <= last + margin)

    def tamed(self, X: Matrix) -> Matrix:
        """Return the columns with NaN for strays, or 0 if sparse, and then the indicators."""
        strays, indicators = self.are_strays(X), self.in_clusters(X)
        if not (strays.any() or indicators.size):
            return X
        if not sparse.issparse(X):
            return np.hstack([np.where(strays, np.nan, X), indicators])
        X = sparse.csr_array((np.where(strays, 0, X.data), X.indices, X.indptr), X.shape)
        return sparse.hstack([X, sparse.csr_array(indicators, dtype=float)], format="csr")

    def cluster_names(self, names: list[str] | Array) -> list[str]:
        """Name the indicators, given the names of the columns."""
        return [
            f"{names[j]} is far {'above' if first > self.high[j] else 'below'}"
            for j, (first, _) in zip(self.clustered, self.clusters, strict=True)
        ]
