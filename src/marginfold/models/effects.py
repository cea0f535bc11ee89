"""How much of each row's score is due to each group of columns.

An effect is the score of the row, less its score with that group at a neutral value. The effects of
a linear model therefore add up to the score, less that of the neutral row.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from marginfold.runtime.arrays import Array, Matrix


class Groups(NamedTuple):
    """The group that each column is in, and the column's neutral value. Sparse rows take 0."""

    owners: Array
    neutral: Array

    @property
    def members(self) -> Matrix:
        """An indicator for each column and group."""
        n_columns = len(self.owners)
        return sparse.csr_array((np.ones(n_columns), (np.arange(n_columns), self.owners)))


def linear_effects(X: Matrix, groups: Groups, slopes: Array, which: Array) -> Matrix:
    """Return CSR effects, where row i is scored by the plane `slopes[which[i]]`."""
    X = sparse.csr_array(X if sparse.issparse(X) else X - groups.neutral)
    terms = X.data * slopes[which.repeat(np.diff(X.indptr)), X.indices]
    return sparse.csr_array((terms, X.indices, X.indptr), X.shape) @ groups.members


def removal_effects(X: Matrix, groups: Groups, score: Callable[[Matrix, Array], Array]) -> Matrix:
    """Return CSR effects of any model. `score(changed, rows)` scores altered copies of rows."""
    is_sparse = sparse.issparse(X)
    effects = abs(X if is_sparse else sparse.csr_array(X - groups.neutral)) @ groups.members
    counts, whole = np.diff(effects.indptr), score(X, np.arange(X.shape[0]))
    for turn in range(counts.max()):  # Each row loses the next of the groups that it has.
        rows = np.flatnonzero(counts > turn)
        cells, changed = effects.indptr[rows] + turn, X[rows]
        removed = effects.indices[cells]
        if is_sparse:
            changed.data *= groups.owners[changed.indices] != removed.repeat(
                np.diff(changed.indptr)
            )
        else:
            changed = np.where(groups.owners == removed[:, None], groups.neutral, changed)
        effects.data[cells] = whole[rows] - score(changed, rows)
    return effects


def _contenders(effects: Matrix, count: int) -> Matrix:
    """Drop the effects that `count` others in their row exceed, if a dense copy is affordable."""
    if count >= effects.shape[1] or 2 * effects.nnz < np.prod(effects.shape):
        return effects
    values = effects.toarray()
    sizes = np.abs(values)
    return values * (sizes >= np.partition(sizes, -count)[:, [-count]])


def largest(effects: Matrix, count: int | None) -> tuple[Array, Array, Array]:
    """Return the row, group and size of each row's `count` largest effects, largest first."""
    cells = sparse.coo_array(effects if count is None else _contenders(effects, count))
    cells.eliminate_zeros()
    order = np.lexsort((cells.col, -np.abs(cells.data), cells.row))
    rows = cells.row[order]
    order = (
        order if count is None else order[np.arange(len(rows)) - rows.searchsorted(rows) < count]
    )
    return cells.row[order], cells.col[order], cells.data[order]
