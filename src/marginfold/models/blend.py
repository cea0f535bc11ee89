"""Deciders made of others: on curved columns or on a view, in cells, and averaged."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from marginfold.models.checks import require, require_array, require_finite, require_indices
from marginfold.models.classes import Classes
from marginfold.models.deciders import Decider
from marginfold.rows.cells import Tree
from marginfold.rows.curves import Curves
from marginfold.rows.kernel.coarse import as_bytes, coarse_kernel
from marginfold.rows.kernel.functions import KernelFunction
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.tasks import map_tasks

# Curved rows are dense, so they are made a few at a time.
_VALUES_IN_BLOCK = 1 << 22
# Their kernel values with a cell's rows stay in the cache.
_ROWS_IN_KERNEL = 128
# In standard deviations. One wild column must not outweigh the rest of its view.
_CLIP = 4.0


def _require_curves(curves: Curves, n_features: int) -> None:
    require_indices("the curved columns", curves.columns, n_features)
    require_finite("the knots", curves.knots, (None,))
    require_finite("the levels", curves.levels, curves.knots.shape)
    require_array("the curves' starts", curves.starts, (len(curves.columns) + 1,), "i")
    require_indices("the curves' starts", curves.starts, len(curves.knots) + 1)
    require(curves.starts[0] == 0 and curves.starts[-1] == len(curves.knots), "whole curves")
    require(((np.diff(curves.knots) > 0.0) | (np.diff(curves.owners) > 0)).all(), "rising knots")


def _in_blocks(X: Matrix, curves: Curves) -> list[Matrix]:
    step = _VALUES_IN_BLOCK // len(curves.columns) + 1
    return [X] if X.shape[0] <= step else [X[k : k + step] for k in range(0, X.shape[0], step)]


@dataclass(frozen=True, eq=False)
class Curved:
    """A decider that sees `n_features` columns through curves."""

    n_features: int
    curves: Curves
    decider: Decider

    def __post_init__(self) -> None:
        _require_curves(self.curves, self.n_features)
        require(self.decider.shape[1] == len(self.curves.columns), "a curve for each column")

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of problems and of features."""
        return self.decider.shape[0], self.n_features

    def values(self, X: Matrix, n_jobs: int | None) -> Array:
        """Return the values of checked rows, shaped (n_samples, n_problems)."""
        blocks = _in_blocks(X, self.curves)
        return np.concatenate([self.decider.values(self.curves.apply(b), n_jobs) for b in blocks])


class ColumnView(NamedTuple):
    """A named run of standardised, dense columns."""

    name: str
    start: int
    stop: int

    def apply(self, X: Array, rows: Array | slice = slice(None)) -> Array:
        """Return these columns of some rows."""
        return X[rows, self.start : self.stop].clip(-_CLIP, _CLIP)


@dataclass(frozen=True, eq=False)
class Viewed:
    """A decider that sees one view of `n_features` columns."""

    n_features: int
    view: ColumnView
    decider: Decider

    def __post_init__(self) -> None:
        _, start, stop = self.view
        require(0 <= start < stop <= self.n_features, "a view among its columns")
        require(self.decider.shape[1] == stop - start, "a decider as wide as its view")

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of problems and of features."""
        return self.decider.shape[0], self.n_features

    def values(self, X: Matrix, n_jobs: int | None) -> Array:
        """Return the values of checked rows, shaped (n_samples, n_problems)."""
        return self.decider.values(self.view.apply(X), n_jobs)


@dataclass(frozen=True, eq=False)
class CoarseExpansion:
    """Σ βᵢK(xᵢ, x) + b on rows that are rounded to bytes. `coef` has a row for each problem."""

    function: KernelFunction
    vectors: Array
    coef: Array
    intercept: Array

    def __post_init__(self) -> None:
        require(self.function.has_gamma and self.function.formula.decays, "a kernel that decays")
        require(0.0 <= self.function.gamma < np.inf, "a finite gamma that is not negative")
        require_array("the support vectors", self.vectors, (None, None), "u")
        require(self.vectors.itemsize == 1, "support vectors in bytes")
        require_finite("dual_coef", self.coef, (None, len(self.vectors)))
        require_finite("the intercept", self.intercept, self.coef.shape[:1])

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of problems and of features."""
        return len(self.coef), self.vectors.shape[1]

    def values(self, X: Matrix, n_jobs: int | None) -> Array:
        """Return the values of checked rows, shaped (n_samples, n_problems)."""
        blocks = np.split(X, range(_ROWS_IN_KERNEL, len(X), _ROWS_IN_KERNEL))
        sums = map_tasks(_coarse_sums, self, blocks, n_jobs, brief=len(blocks) == 1, local=True)
        return np.concatenate(sums) + self.intercept


def _coarse_sums(model: CoarseExpansion, X: Array) -> Array:
    return coarse_kernel(model.function, as_bytes(X), model.vectors) @ model.coef.T


@dataclass(frozen=True, eq=False)
class Cells:
    """A decider for each cell of a tree, which sees the rows through `curves`."""

    curves: Curves
    tree: Tree
    deciders: list[Decider]

    def __post_init__(self) -> None:
        require(len({decider.shape for decider in self.deciders}) == 1, "cells of one shape")
        _require_curves(self.curves, self.shape[1])
        n_nodes, children = len(self.deciders) - 1, self.tree.children
        require_finite("the normals", self.tree.normals, (n_nodes, len(self.curves.columns)))
        require_finite("the cuts", self.tree.cuts, (n_nodes,))
        require_array("the tree", children, (n_nodes, 2), "i")
        onwards = (children > np.arange(n_nodes)[:, None]) & (children < n_nodes)
        require((onwards | ((children < 0) & (children >= -len(self.deciders)))).all(), "a tree")

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of problems and of features."""
        return self.deciders[0].shape

    def values(self, X: Matrix, n_jobs: int | None) -> Array:
        """Return the values of checked rows, shaped (n_samples, n_problems)."""
        blocks = _in_blocks(X, self.curves)
        cells = np.concatenate([self.tree.cells_of(self.curves.apply(b)) for b in blocks])
        order = cells.argsort(kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)
        items = [(self.deciders[cells[rows[0]]], rows) for rows in parts]
        values = np.empty((len(cells), self.shape[0]))
        found = map_tasks(_values_of, X, items, n_jobs, brief=len(cells) == 1, local=True)
        values[order] = np.concatenate(found)
        return values


def _values_of(X: Matrix, item: tuple[Decider, Array]) -> Array:
    return item[0].values(X[item[1]], None)


@dataclass(frozen=True, eq=False)
class Coupled:
    """A decider of pairs of classes, as one that scores each class."""

    decider: Decider
    classes: Classes

    def __post_init__(self) -> None:
        require(self.decider.shape[0] == self.classes.n_problems, "a problem for each pair")

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of classes and of features."""
        return len(self.classes.labels), self.decider.shape[1]

    def values(self, X: Matrix, n_jobs: int | None) -> Array:
        """Return the scores of checked rows, shaped (n_samples, n_classes)."""
        step = _VALUES_IN_BLOCK // self.classes.n_problems + 1
        blocks = (X[start : start + step] for start in range(0, X.shape[0], step))
        return np.concatenate(
            [self.classes.coupled(self.decider.values(b, n_jobs)) for b in blocks]
        )


@dataclass(frozen=True, eq=False)
class Average:
    """The mean of several deciders, weighted by `shares`."""

    deciders: list[Decider]
    shares: Array

    def __post_init__(self) -> None:
        require(len({decider.shape for decider in self.deciders}) == 1, "members of one shape")
        require_finite("the members' shares", self.shares, (len(self.deciders),))

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of problems and of features."""
        return self.deciders[0].shape

    def values(self, X: Matrix, n_jobs: int | None) -> Array:
        """Return the values of checked rows, shaped (n_samples, n_problems)."""
        total = np.zeros((X.shape[0], self.shape[0]))
        for share, decider in zip(self.shares, self.deciders, strict=True):
            total += share * decider.values(X, n_jobs)
        return total
