"""How like the training rows a prepared row is: a conformal p-value of its distance to them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from marginfold.models.checks import require, require_finite, require_matrix, rises
from marginfold.rows.distances import distances
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.tasks import map_tasks

# In standard deviations. One wild feature must not outweigh all the others.
CLIP = 2.5
_ROWS_IN_BLOCK = 1024
# Beyond the largest held-out distance the p-value falls by this power, so that it still ranks rows.
_TAIL = 4


@dataclass(frozen=True, eq=False)
class Prototypes:
    """Some training rows, one in each column of `by_column`, clipped and weighted.

    Rows are weighted by `weights`, which add up to 1, unless they are sparse. The distance to a
    prototype is divided by its `reach`, which is larger where the training rows were far apart.
    """

    by_column: Matrix
    weights: Array
    reach: Array

    def __post_init__(self) -> None:
        require_finite("the prototypes' reach", self.reach, (None,))
        require(len(self.reach) and self.reach.min() > 0.0, "prototypes that each have a reach")
        require_finite("the columns' weights", self.weights, (None,))
        shape = len(self.weights), len(self.reach)
        require_matrix("the prototypes", self.by_column, shape, single=True)

    def distances(self, X: Matrix) -> Array:
        """Return an array shaped (n_rows, n_prototypes)."""
        form = sparse.csr_array if sparse.issparse(self.by_column) else np.asarray
        found = distances(weighted(form(X), self.weights), self.by_column)
        return np.divide(found, self.reach.astype(np.float32), out=found)

    def nearest(self, X: Matrix, n_jobs: int | None) -> Array:
        """Return each row's least distance."""
        blocks = [slice(at, at + _ROWS_IN_BLOCK) for at in range(0, X.shape[0], _ROWS_IN_BLOCK)]
        found = map_tasks(_nearest, (self, X), blocks, n_jobs, brief=len(blocks) < 4, local=True)
        return np.concatenate(found, dtype=np.float64)


def _nearest(shared: tuple[Prototypes, Matrix], block: slice) -> Array:
    return shared[0].distances(shared[1][block]).min(axis=1)


def weighted(X: Matrix, weights: Array) -> Matrix:
    """Return rows in the form that prototypes have."""
    return X if sparse.issparse(X) else np.multiply(X.clip(-CLIP, CLIP), weights, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Familiarity:
    """`shares` of the held-out rows were at least `distances` from the prototypes.

    A row beyond `far` is unlike anything seen. `centre` is the mean row, or 0 if rows are sparse.
    """

    prototypes: Prototypes
    distances: Array
    shares: Array
    far: float
    centre: Array

    def __post_init__(self) -> None:
        require_finite("the held-out distances", self.distances, (None,))
        require(rises(self.distances), "held-out distances that rise")
        require_finite("their shares", self.shares, self.distances.shape)
        require(self.shares.min() > 0.0 and self.shares.max() <= 1.0, "shares from 0 to 1")
        require(self.far >= self.distances[0], "a limit beyond the nearest rows")
        require_finite("the mean row", self.centre, self.prototypes.weights.shape)

    def p_values(self, nearest: Array) -> Array:
        """Return the share of rows like those of training that are as far away. It is never 0."""
        largest = max(self.distances[-1], 1e-9)
        tail = (largest / np.maximum(nearest, largest)) ** _TAIL
        return np.interp(nearest, self.distances, self.shares) * tail
