"""What normal rows look like, and how far another row departs from them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from marginfold.models.checks import require, require_finite, require_matrix
from marginfold.models.columns import Columns
from marginfold.rows.distances import distances
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.tasks import map_tasks

# One neighbour would let a few faults among the training rows vouch for their like.
_N_NEIGHBOURS = 5
_ROWS_IN_BLOCK = 512
# Between these quantiles a normal column spans this many deviations.
_MIDDLE, _NORMAL_SPAN = (0.1, 0.9), 2.56
# A column is stretched by at most this much, however narrow its middle is.
_MOST_STRETCH = 5.0
# Nearness finds odd combinations. Tails find a small shift in many columns, which it can miss.
_WEIGHTS = np.array([2.0, 1.0]) / 3
# Rows beyond this would overflow, and are no more unusual for it.
_FARTHEST = 1e30


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """Prepared rows that were normal, with their columns already multiplied by `factors`."""

    prototypes: Matrix
    factors: Array

    def __post_init__(self) -> None:
        require_matrix("the prototypes", self.prototypes, (None, len(self.factors)))
        require_finite("the factors", self.factors, (None,))
        require(self.prototypes.shape[0], "a prototype")

    @classmethod
    def of(cls, X: Matrix) -> "Neighbourhood":
        """Scale dense columns by their middle, so that a long tail does not flatten the rest."""
        if sparse.issparse(X):
            return cls(sparse.csr_array(X, dtype=float), np.ones(X.shape[1]))
        spans = np.diff(np.quantile(X, _MIDDLE, axis=0), axis=0)[0] / _NORMAL_SPAN
        factors = np.where(spans > 0, 1 / np.maximum(spans, 1 / _MOST_STRETCH), 1.0)
        return cls(np.clip(X * factors, -_FARTHEST, _FARTHEST), factors)

    def departures(self, X: Matrix, n_jobs: int | None) -> Array:
        """Return two columns: each row's distance to its neighbours, and its depth in the tails."""
        shared: tuple[Matrix, Array | None]
        if sparse.issparse(self.prototypes):
            X, shared = sparse.csr_array(X), (sparse.csr_array(self.prototypes.T), None)
        else:
            X = np.clip(X * self.factors, -_FARTHEST, _FARTHEST)
            shared = np.ascontiguousarray(self.prototypes.T, np.float32), np.sort(self.prototypes.T)
        blocks = [X[k : k + _ROWS_IN_BLOCK] for k in range(0, X.shape[0], _ROWS_IN_BLOCK)]
        return np.vstack(map_tasks(_departures, shared, blocks, n_jobs, local=True))


def _departures(shared: tuple[Matrix, Array | None], X: Matrix) -> Array:
    by_column, ranked = shared
    count = min(_N_NEIGHBOURS, by_column.shape[1])
    nearest = np.partition(distances(X, by_column), count - 1, axis=1)[:, :count]
    depths = np.zeros(X.shape[0]) if ranked is None else _depths(X, ranked)
    return np.column_stack([np.sort(nearest).mean(axis=1, dtype=float), depths])


def _depths(X: Array, ranked: Array) -> Array:
    """Sum over the columns minus the log of the share of prototypes that are as far out."""
    n, depths = ranked.shape[1], np.zeros(len(X))
    for own, values in zip(ranked, X.T, strict=True):
        beyond = np.minimum(own.searchsorted(values, "right"), n - own.searchsorted(values))
        depths -= np.log((beyond + 1) / (n + 1))
    return depths


@dataclass(frozen=True, eq=False)
class Normality:
    """Departures count in `spreads` from `centres`. A row beyond `threshold` is unusual."""

    columns: Columns
    known: Neighbourhood
    centres: Array
    spreads: Array
    threshold: float = 0.0

    def __post_init__(self) -> None:
        require(len(self.known.factors) == self.columns.count, "prototypes as wide as its columns")
        require_finite("the centres", self.centres, (2,))
        require_finite("the spreads", self.spreads, (2,))
        require(self.spreads.min() > 0 and np.isfinite(self.threshold), "a scale and a threshold")

    def oddness(self, departures: Array) -> Array:
        """Return one figure for each row: about 0 for a typical one, and more for an odd one."""
        return np.einsum("ij,j->i", (departures - self.centres) / self.spreads, _WEIGHTS)
