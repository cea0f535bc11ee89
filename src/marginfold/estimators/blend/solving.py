"""Solve a candidate: roughly on folds for its held-out values, and in full for the model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from marginfold.estimators.blend.candidates import Candidate
from marginfold.estimators.blend.exact import fit_exactly, held_out_exactly
from marginfold.estimators.blend.pieces import Fit, Held, Piece
from marginfold.estimators.blend.tasks import Task
from marginfold.estimators.svm.fit import decider_of
from marginfold.estimators.svm.multi_class import pick
from marginfold.estimators.svm.spaces import SpaceOptions, make_spaces
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.tasks import map_tasks
from marginfold.svm.path import trace
from marginfold.svm.problem import Loss, Settings
from marginfold.svm.space import Plane, Space, fit_plane

# Held-out scores hardly change below this gap.
_ROUGH = Settings(tol=2e-2)
KEPT = Settings()
# In MiB, for each piece that is being solved.
_CACHE_SIZE = 256


class _Shared(NamedTuple):
    """One candidate's space on some rows, with their problems and weights."""

    X: Matrix
    space: Space
    problems: list[tuple[Array | None, Array]]
    weights: Array
    is_linear: bool


def _prepare(X: Matrix, task: Task, candidate: Candidate, rows: Array, n_each: int) -> _Shared:
    own = X if len(rows) == X.shape[0] else X[rows]
    own = own if candidate.curves is None else candidate.curves.apply(own)
    problems, function = task.problems(rows, candidate.paired), candidate.function
    options = SpaceOptions(function, True, "auto", _CACHE_SIZE)
    [space] = make_spaces(own, options, [function.gamma], n_each * len(problems), None)
    return _Shared(own, space, problems, task.weights[rows], function.is_linear)


def held_out_values(
    data: tuple[Matrix, Task], job: tuple[Candidate, Piece, Sequence[Loss]]
) -> Held:
    """Return a piece's held-out rows and their values."""
    candidate, piece, losses = job
    if candidate.view is not None:
        return held_out_exactly(*data, candidate, piece)
    shared = _prepare(*data, candidate, piece.rows, len(piece.folds) * len(losses))
    items = [(fold, k) for fold in piece.folds for k in range(len(shared.problems))]
    parts = iter(map_tasks(_path_values, (shared, losses), items, share=1.0))
    by_fold = [np.stack([next(parts) for _ in shared.problems], axis=2) for _ in piece.folds]
    return Held(piece.rows[piece.tests], np.hstack(by_fold))


def _path_values(
    job: tuple[_Shared, Sequence[Loss]], item: tuple[tuple[Array, Array], int]
) -> Array:
    (shared, losses), ((train, test), number) = job, item
    rows, targets = shared.problems[number]
    weights = np.zeros(len(shared.weights))
    weights[train] = shared.weights[train]
    if (constant := _only_target(targets[pick(weights, rows) > 0.0])) is not None:
        return np.full((len(losses), len(test)), constant)
    space = shared.space if rows is None else shared.space.subset(rows)
    values = []
    for _, solution in trace(space.solver(_ROUGH), targets, pick(weights, rows), True, losses):
        assert solution is not None  # Only a hard margin can fail.
        if rows is None:
            values.append(solution.scores[test] + solution.intercept)
        else:
            coef, intercept = space.hyperplane(solution)
            values.append(shared.space.values(coef, rows, test) + intercept)
    return np.array(values)


def fit_piece(data: tuple[Matrix, Task], job: tuple[Candidate, Array, Loss]) -> Fit:
    """Return a candidate's certified model of some rows, on the columns that it sees."""
    candidate, rows, loss = job
    if candidate.view is not None:
        return fit_exactly(*data, candidate, rows, loss.C)
    shared = _prepare(*data, candidate, rows, 1)
    planes = map_tasks(_fit_problem, (shared, loss), shared.problems, share=1.0)
    decider = decider_of(shared.X, candidate.function, [own for own, _ in shared.problems], planes)
    gap, n_iter = max(p.gap for p in planes), max(p.n_iter for p in planes)
    return Fit(decider, gap, int(n_iter), max(p.n_passes for p in planes))


def _fit_problem(job: tuple[_Shared, Loss], problem: tuple[Array | None, Array]) -> Plane:
    (shared, loss), (rows, targets) = job, problem
    if (constant := _only_target(targets)) is not None:
        coef = np.zeros(shared.X.shape[1] if shared.is_linear else len(targets))
        return Plane(
            coef, constant, np.zeros(len(targets)), gap=0.0, n_iter=0, n_passes=0.0, dual=0.0
        )
    space = shared.space if rows is None else shared.space.subset(rows)
    return fit_plane(space, KEPT, loss, targets, pick(shared.weights, rows))


def _only_target(targets: Array) -> float | None:
    """Return the optimal constant if the targets do not vary, as where a class is absent."""
    if not len(targets):
        return 0.0
    return float(targets[0]) if targets.min() == targets.max() else None
