"""Halve many rows into cells, each small enough for an exact kernel SVM of its own."""

from typing import NamedTuple

import numpy as np

from marginfold.rows.curves import Curves
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.jit import jit
from marginfold.runtime.tasks import check_stop

# Each half also trains on this share of the rows, from just across the cut.
_OVERLAP = 0.035
_ROWS_FOR_DIRECTION = 1000
# A tree looks at this many columns: those that count most.
COLUMNS_FOR_TREE = 32


class Tree(NamedTuple):
    """Node k sends a row to `children[k, 1]` if its product with `normals[k]` exceeds `cuts[k]`.

    A child of −1 − c is cell c, and any other is a later node. With no node, all rows are cell 0.
    """

    normals: Array
    cuts: Array
    children: Array

    def cells_of(self, points: Array) -> Array:
        """Return the cell of each row."""
        cells = np.zeros(len(points), np.int64)
        if len(self.cuts):
            _descend(self.normals, self.cuts, self.children, points, cells)
        return cells


def widest(curves: Curves, X: Matrix) -> Curves:
    """Return the curves that a tree should look at, whose outputs on these rows vary most."""
    spreads = curves.apply(X[:: X.shape[0] // _ROWS_FOR_DIRECTION + 1]).var(axis=0)
    return curves.only(np.sort(np.argsort(-spreads, kind="stable")[:COLUMNS_FOR_TREE]))


def grow_tree(points: Array, most_rows: int) -> tuple[Tree, list[Array]]:
    """Cut along first principal directions. Also return each cell's training rows, in order."""
    normals: list[Array] = []
    cuts: list[float] = []
    children: list[list[int]] = []
    cells: list[Array] = []

    def grow(rows: Array) -> int:
        check_stop()
        if len(rows) > most_rows:
            normal = _principal_direction(points[rows[:: len(rows) // _ROWS_FOR_DIRECTION + 1]])
            along = np.empty(len(rows))
            _project(points, rows, normal, along)
            if halves := _halves(along):
                number = len(cuts)
                normals.append(normal)
                cuts.append(halves[0])
                children.append([])
                children[number] = [grow(rows[kept]) for kept in halves[1:]]
                return number
        cells.append(rows)
        return -len(cells)

    grow(np.arange(len(points)))
    directions = np.reshape(normals, (len(cuts), points.shape[1]))
    return Tree(directions, np.array(cuts), np.array(children, np.int64).reshape(-1, 2)), cells


def _principal_direction(sample: Array) -> Array:
    centred = sample - sample.mean(axis=0)
    return np.linalg.eigh(centred.T @ centred)[1][:, -1].copy()


def _halves(along: Array) -> tuple[float, Array, Array] | None:
    """Return a cut between two values near the median, and who trains on each side of it."""
    low, middle, high = np.quantile(along, [0.5 - _OVERLAP, 0.5, 0.5 + _OVERLAP], method="lower")
    below, above = along < middle, along > middle
    if not (below.any() or above.any()):  # Equal rows, which the solver merges.
        return None
    nearest = along[above].min() if above.sum() >= below.sum() else along[below].max()
    cut = 0.5 * (middle + nearest)
    return float(cut), (along <= cut) | (along < high), (along > cut) | (along > low)


@jit
def _project(points: Array, rows: Array, normal: Array, out: Array) -> None:
    for k in range(len(rows)):
        out[k] = _product(points[rows[k]], normal)


@jit
def _descend(normals: Array, cuts: Array, children: Array, points: Array, out: Array) -> None:
    for i in range(len(points)):
        node = children[0, int(_product(points[i], normals[0]) > cuts[0])]
        while node >= 0:
            node = children[node, int(_product(points[i], normals[node]) > cuts[node])]
        out[i] = -1 - node


@jit
def _product(point: Array, normal: Array) -> float:
    """Summed in one order, so that a row's cell does not depend on the rows around it."""
    total = 0.0
    for j in range(len(normal)):
        total += point[j] * normal[j]
    return total
