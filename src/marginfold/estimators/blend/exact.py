"""Solve a candidate that sees one view of the rows. Its loss is squared, so that takes one step."""

from typing import NamedTuple

import numpy as np

from marginfold.estimators.blend.candidates import Candidate
from marginfold.estimators.blend.pieces import Fit, Held, Piece
from marginfold.estimators.blend.tasks import Task
from marginfold.models.deciders import Expansion, Planes, Support
from marginfold.rows.kernel.cache import training_kernels
from marginfold.rows.kernel.functions import KernelFunction
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.tasks import check_stop
from marginfold.svm.ridge import Ridge, ridge_on_features, ridge_on_kernel

# A kernel gives leave-one-out values, which are worth a square of this many further rows.
_FEW_ROWS = 400


class _System(NamedTuple):
    """Some rows in a view. There is no kernel `K` where a square of the features is smaller."""

    function: KernelFunction
    points: Array
    K: Array | None
    targets: Array
    weights: Array

    def solve(self, C: float, rows: Array | slice = slice(None)) -> Ridge:
        check_stop()
        targets, ridges = self.targets[rows], 0.5 / (C * self.weights[rows])
        if self.K is None:
            return ridge_on_features(self.points[rows], targets, ridges)
        return ridge_on_kernel(self.K[rows][:, rows], targets, ridges)

    def values(self, C: float, train: Array, test: Array) -> Array:
        if not len(train):
            return np.zeros_like(self.targets[test])
        found = self.solve(C, train)
        new = self.points[test] if self.K is None else self.K[test][:, train]
        return new @ found.coef + found.intercept

    def keep(self, found: Ridge) -> Fit:
        coef, n_rows = np.ascontiguousarray(found.coef.T), len(self.points)
        if self.function.is_linear:
            planes = Planes(coef if self.K is None else coef @ self.points, found.intercept)
            return Fit(planes, found.gap)
        vectors = self.points.astype(np.float32)  # Which is what the views were.
        support = Support(n_rows, np.arange(n_rows), coef)
        return Fit(Expansion(self.function, vectors, support, found.intercept), found.gap)


def _system(X: Matrix, task: Task, candidate: Candidate, rows: Array) -> _System:
    assert candidate.view is not None
    function, points, K = candidate.function, candidate.view.apply(X, rows), None
    if not function.is_linear:
        [kernel] = training_kernels([function], points, 0, 1)
        K = kernel.square(kernel.every_row)[:, : len(rows)]
    elif len(rows) <= points.shape[1] + _FEW_ROWS:
        K = points @ points.T
    return _System(function, points, K, task.columns(rows), task.weights[rows])


def held_out_exactly(X: Matrix, task: Task, candidate: Candidate, piece: Piece) -> Held:
    """Leave out each row alone if that is sound, and otherwise each fold."""
    system, tests = _system(X, task, candidate, piece.rows), piece.tests
    if system.K is not None and piece.independent:
        found = [system.solve(C) for C in candidate.Cs]
        values = np.array([one.left_out for one in found])[:, tests]
        is_whole = len(piece.rows) == X.shape[0]
        return Held(piece.rows[tests], values, [system.keep(one) for one in found if is_whole])
    folds = [np.vstack([system.values(C, *fold) for fold in piece.folds]) for C in candidate.Cs]
    return Held(piece.rows[tests], np.array(folds))


def fit_exactly(X: Matrix, task: Task, candidate: Candidate, rows: Array, C: float) -> Fit:
    """Return a candidate's model of some rows, on the columns of its view."""
    system = _system(X, task, candidate, rows)
    return system.keep(system.solve(C))
