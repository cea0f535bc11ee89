"""Solve a candidate that sees one view of the rows. Its loss is squared, so that takes one step."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from marginfold.estimators.blend.candidates import Candidate
from marginfold.estimators.blend.pieces import Fit, Held, Piece
from marginfold.estimators.blend.tasks import Task
from marginfold.models.deciders import Expansion, Planes, Support
from marginfold.rows.kernel.cache import training_kernels
from marginfold.rows.kernel.functions import KernelFunction
from marginfold.runtime.arrays import Array, Matrix
from marginfold.svm.ridge import Ridge, ridge_on_features, ridge_on_kernel

_NONE = np.zeros(0, np.intp)


class _System(NamedTuple):
    """Some rows in a view. There is no kernel `K` where a square of the features is smaller."""

    function: KernelFunction
    points: Array
    K: Array | None
    targets: Array
    weights: Array

    def solve(
        self, Cs: Iterable[float], rows: Array | slice = slice(None), tests: Array = _NONE
    ) -> Iterator[Ridge]:
        rest = self.targets[rows], self.weights[rows], Cs, tests
        if self.K is None:
            return ridge_on_features(self.points[rows], *rest)
        return ridge_on_kernel(self.K[rows][:, rows], *rest)

    def values(self, Cs: Array, train: Array, test: Array) -> Array:
        if not len(train):
            return np.zeros((len(Cs), *self.targets[test].shape))
        new = self.points[test] if self.K is None else self.K[test][:, train]
        return np.array([new @ one.coef + one.intercept for one in self.solve(Cs, train)])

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
    elif len(rows) <= points.shape[1]:
        K = points @ points.T
    return _System(function, points, K, task.columns(rows), task.weights[rows])


def held_out_exactly(X: Matrix, task: Task, candidate: Candidate, piece: Piece) -> Held:
    """Leave out each row alone if that is sound, and otherwise each fold."""
    system, tests = _system(X, task, candidate, piece.rows), piece.tests
    if not piece.independent:
        folds = [system.values(candidate.Cs, *fold) for fold in piece.folds]
        return Held(piece.rows[tests], np.hstack(folds))
    found = list(system.solve(candidate.Cs, tests=tests))
    fits = [system.keep(one) for one in found if len(piece.rows) == X.shape[0]]
    return Held(piece.rows[tests], np.array([one.left_out for one in found]), fits)


def fit_exactly(X: Matrix, task: Task, candidate: Candidate, rows: Array, C: float) -> Fit:
    """Return a candidate's model of some rows, on the columns of its view."""
    system = _system(X, task, candidate, rows)
    return system.keep(next(system.solve([C])))
