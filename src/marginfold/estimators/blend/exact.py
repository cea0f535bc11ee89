"""Solve a candidate that sees one view of the rows. Its loss is squared, so that takes one step."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from marginfold.estimators.blend.candidates import Candidate
from marginfold.estimators.blend.pieces import Fit, Held, Piece
from marginfold.estimators.blend.tasks import Task
from marginfold.models.blend import CoarseExpansion
from marginfold.models.deciders import Planes
from marginfold.rows.kernel.coarse import as_bytes, coarse_kernel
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
        coef = np.ascontiguousarray(found.coef.T)
        if self.function.is_linear:
            planes = Planes(coef if self.K is None else coef @ self.points, found.intercept)
            return Fit(planes, found.gap)
        return Fit(CoarseExpansion(self.function, self.points, coef, found.intercept), found.gap)


def _system(X: Matrix, task: Task, candidate: Candidate, rows: Array) -> _System:
    assert candidate.view is not None
    function, points = candidate.function, candidate.view.apply(X, rows)
    if function.is_linear:
        points = points.astype(np.float64)
        K = points @ points.T if len(rows) <= points.shape[1] else None
    else:
        points = as_bytes(points)
        K = coarse_kernel(function, points, points)
    return _System(function, points, K, task.columns(rows), task.weights[rows])


def held_out_exactly(X: Matrix, task: Task, candidate: Candidate, piece: Piece) -> Held:
    """Leave out each row alone if that is sound, and otherwise each fold."""
    held = piece.rows[piece.tests]
    if not piece.independent:
        system = _system(X, task, candidate, piece.rows)
        return Held(held, np.hstack([system.values(candidate.Cs, *fold) for fold in piece.folds]))
    rows = np.append(np.delete(piece.rows, piece.tests), held)
    system = _system(X, task, candidate, rows)
    found = list(system.solve(candidate.Cs, tests=np.arange(len(rows) - len(held), len(rows))))
    fits = [system.keep(one) for one in found if len(piece.rows) == X.shape[0]]
    return Held(held, np.array([one.left_out for one in found]), fits)


def fit_exactly(X: Matrix, task: Task, candidate: Candidate, rows: Array, C: float) -> Fit:
    """Return a candidate's model of some rows, on the columns of its view."""
    system = _system(X, task, candidate, rows)
    return system.keep(next(system.solve([C])))
