"""Cut the work on many rows into pieces: the cells of kernels, and the rows that are held out."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from marginfold.estimators.blend.candidates import Candidate
from marginfold.estimators.blend.tasks import Task
from marginfold.models.blend import Cells, ColumnView
from marginfold.models.deciders import Decider
from marginfold.rows.build import dense_rows
from marginfold.rows.cells import COLUMNS_FOR_TREE, Tree, grow_tree, widest
from marginfold.rows.curves import Curves, straight_curves
from marginfold.runtime.arrays import Array, Matrix
from marginfold.svm.grid import column_spreads
from marginfold.tuning.splits import Split
from marginfold.tuning.structure import Structure

# An exact solve costs about the square of this, and larger cells are a little more accurate.
_SMALL_CELL, _LARGE_CELL = 1024, 8000
# In a view every row is a support vector, and the columns are many.
_CELL_OF_VIEWS = 2000
# Any fit may take as long as this many further rows would, which buys larger cells for fewer rows.
_ROWS_FOR_FREE = 100_000
# So many held-out rows settle the choice, the shares and the link.
_ENOUGH_HELD_OUT, _ENOUGH_OF_CLASS = 1200, 100
_MOST_CELLS_TRIED = 6
# A linear SVM's choice of C hardly changes beyond this many rows, or for each feature.
_ROWS_FOR_LINEAR, _ROWS_FOR_FEATURE = 20_000, 100


class Partition(NamedTuple):
    """The training rows of each cell, and the one cell that answers for each row."""

    cells: list[Array]
    homes: Array
    curves: Curves | None = None
    tree: Tree | None = None

    def join(self, deciders: list[Decider]) -> Decider:
        """Return one decider from those of the cells."""
        if self.curves is None or self.tree is None or len(deciders) == 1:
            return deciders[0]
        return Cells(self.curves, self.tree, deciders)


class Piece(NamedTuple):
    """Rows that share a space, and folds by their places among those rows."""

    rows: Array
    folds: list[Split]
    independent: bool  # Whether single rows may be left out in place of the folds.

    @property
    def tests(self) -> Array:
        """The places of the rows that are held out, fold by fold."""
        return np.concatenate([test for _, test in self.folds])


class Fit(NamedTuple):
    """A model of one piece, with the largest gap and effort of its problems."""

    decider: Decider
    gap: float
    n_iter: int = 1
    n_passes: float = 1.0


class Held(NamedTuple):
    """Held-out rows, and their `values` shaped (n_losses, n_rows, n_problems).

    There are `fits` to all training rows, one for each loss, where those came with the values.
    """

    rows: Array
    values: Array
    fits: Sequence[Fit] = ()


class Trials(NamedTuple):
    """All candidates are scored on the rows `held`: kernels in `cells`, linear SVMs in `whole`."""

    held: Array
    cells: list[Piece]
    whole: Piece
    n_folds: int


def partition(X: Matrix, task: Task, leader: Candidate | None) -> Partition:
    """Cut the rows in the distance of the best kernel. Few rows, or no kernel, make one cell."""
    n_rows = X.shape[0]
    size = np.clip(task.rows_in_cell * (1 + _ROWS_FOR_FREE / n_rows), _SMALL_CELL, _LARGE_CELL)
    size = _CELL_OF_VIEWS if leader and leader.view else size
    if leader is None or n_rows <= size:
        return Partition([np.arange(n_rows)], np.zeros(n_rows, int))
    curves = widest(leader.curves or _as_they_are(X, leader.view), X)
    points = curves.apply(X)
    tree, cells = grow_tree(points, int(size))
    return Partition(cells, tree.cells_of(points), curves, tree)


def _as_they_are(X: Matrix, view: ColumnView | None) -> Curves:
    sample = X[:: max(1, X.shape[0] // 1000)]
    spreads = column_spreads(sample, np.ones(sample.shape[0]), True)
    if view is not None:
        spreads[: view.start] = spreads[view.stop :] = 0.0
    columns = np.sort(np.argsort(-spreads, kind="stable")[:COLUMNS_FOR_TREE])
    columns = columns[spreads[columns] > 0.0]
    return straight_curves(dense_rows(sample[:, columns], slice(None)), columns)


def plan_trials(X: Matrix, structure: Structure, parts: Partition, codes: Array | None) -> Trials:
    """Take cells from all over the tree, and as many folds as hold out enough rows in them."""
    n_rows, n_cells = X.shape[0], len(parts.cells)
    tried = np.unique(np.linspace(0.5, n_cells - 0.5, min(n_cells, _MOST_CELLS_TRIED)).astype(int))
    at_home = np.isin(parts.homes, tried)
    strata = np.zeros(n_rows, int) if codes is None else codes
    wanted = np.minimum(np.bincount(strata[at_home]), _ENOUGH_OF_CLASS)
    folds: list[Split] = []
    held = np.zeros(n_rows, bool)
    for train, test in structure.splits(codes):
        folds.append((train, test[at_home[test]]))
        held[folds[-1][1]] = True
        if (
            held.sum() >= _ENOUGH_HELD_OUT
            and (np.bincount(strata[held], minlength=len(wanted)) >= wanted).all()
        ):
            break
    piece = partial(_piece, folds=folds, independent=structure.independent)
    cells = [piece(parts.cells[k], parts.homes == k) for k in tried]
    share = max(_ROWS_FOR_LINEAR, _ROWS_FOR_FEATURE * X.shape[1]) / n_rows
    sampled = np.flatnonzero(held | (np.random.default_rng(0).random(n_rows) < share))
    return Trials(held.nonzero()[0], cells, piece(sampled, held), len(folds))


def _piece(rows: Array, answered: Array, folds: list[Split], independent: bool) -> Piece:
    places = np.full(len(answered), -1)
    places[rows] = np.arange(len(rows))
    own = [(places[train], places[test[answered[test]]]) for train, test in folds]
    own = [(train[train >= 0], test[test >= 0]) for train, test in own if len(test)]
    return Piece(rows, own, independent)
