"""Fit one setting of the SVM to every binary problem, and return the model."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from marginfold.estimators.labels import Targets, TrainingSet
from marginfold.estimators.svm.multi_class import BinarySplit, binary_splits, pick
from marginfold.estimators.svm.options import SVMOptions, warn_if_short
from marginfold.estimators.svm.spaces import Space
from marginfold.models.classes import Classes
from marginfold.models.classifier import ClassifierModel
from marginfold.models.deciders import Decider, Expansion, Planes, Support
from marginfold.models.fitting import Certificate
from marginfold.rows.kernel.matrix import KernelFunction
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.tasks import map_tasks
from marginfold.svm.path import resume
from marginfold.svm.problem import Problem, Settings, bounds


class _Fit(NamedTuple):
    """What the binary problems of one fit share."""

    space: Space
    targets: Targets
    splits: list[BinarySplit]
    settings: Settings
    lower: Array
    upper: Array
    earlier: Decider | None


class _Fitted(NamedTuple):
    rows: Array | None
    coef: Array
    intercept: float
    dual_coef: Array
    gap: float
    n_iter: int
    n_passes: float


def fit_svm(
    data: TrainingSet,
    space: Space,
    options: SVMOptions,
    params: dict[str, float],
    earlier: Decider | None = None,
) -> ClassifierModel:
    """Fit the `params` C, tau and any gamma, starting from an `earlier` fit if that still suits."""
    targets, function = data.targets, options.space.function
    splits = binary_splits(targets, options.multi_class)
    if not _suits(earlier, function, (len(splits), data.columns.count)):
        earlier = None
    limits = bounds(targets.weights(), params["C"], params["tau"])
    fit = _Fit(space, targets, splits, options.settings, *limits, earlier)
    brief = space.is_brief(len(splits))
    fits = map_tasks(_fit_problem, fit, range(len(splits)), options.n_jobs, brief=brief)

    gaps = [one.gap for one in fits]
    warn_if_short(max(gaps), options.settings, stacklevel=4)
    n_iter, n_passes = max(one.n_iter for one in fits), max(one.n_passes for one in fits)
    return ClassifierModel(
        data.columns,
        _decider(data.X, function, params, fits),
        Classes(targets.classes, paired=fits[0].rows is not None),
        Certificate(np.array(gaps), int(n_iter), math.ceil(n_passes)),
    )


def _fit_problem(fit: _Fit, number: int) -> _Fitted:
    rows = fit.splits[number].rows(fit.targets, fit.upper)
    signs = fit.splits[number].signs(fit.targets, rows)
    space = fit.space if rows is None else fit.space.subset(rows)
    solver = space.solver(fit.settings)
    lower, upper = pick(fit.lower, rows), pick(fit.upper, rows)
    problem = Problem(solver.rows, signs, lower, upper, space.fit_intercept)
    if fit.earlier is None:
        solution = solver.fit(problem)
    else:
        coef, dual_coef = _earlier_point(fit.earlier, number, len(fit.upper))
        solution = resume(solver, problem, *space.warm_point(signs, coef, pick(dual_coef, rows)))
    coef, intercept = space.hyperplane(solution)
    dual_coef = solution.alpha * signs
    return _Fitted(rows, coef, intercept, dual_coef, solution.relative_gap, *solution[7:9])


def _suits(earlier: Any, function: KernelFunction, shape: tuple[int, int]) -> bool:
    """A kernel can start from any multipliers. The linear SVM also needs planes as wide."""
    if earlier is None or earlier.support is None or not len(earlier.support.rows):
        return False
    if function.is_linear:
        return isinstance(earlier, Planes) and earlier.shape == shape
    return bool(earlier.shape[0] == shape[0])


def _earlier_point(earlier: Any, number: int, n_rows: int) -> tuple[Any, Array]:
    """Return one problem's w if it has one, and its multipliers on the first `n_rows` rows."""
    support = earlier.support
    own, every_row = support.dual_coef[[number]], np.zeros(n_rows)
    kept = support.rows < n_rows
    every_row[support.rows[kept]] = (own.toarray() if sparse.issparse(own) else own)[0, kept]
    return earlier.coef[number] if isinstance(earlier, Planes) else None, every_row


def _decider(
    X: Matrix, function: KernelFunction, params: dict[str, float], fits: list[_Fitted]
) -> Planes | Expansion:
    rows, coefs = [one.rows for one in fits], [one.coef for one in fits]
    intercept = np.array([one.intercept for one in fits])
    if function.is_linear:
        support = _support(X.shape[0], rows, [one.dual_coef for one in fits])
        return Planes(np.array(coefs), intercept, support)
    support = _support(X.shape[0], rows, coefs)
    vectors = None if function.is_precomputed else X[support.rows]
    return Expansion(function._replace(gamma=params.get("gamma", 1.0)), vectors, support, intercept)


def _support(n_rows: int, rows: list[Any], coefs: list[Array]) -> Support:
    """Keep the rows with a non-zero coefficient in any problem.

    A pair of classes uses few of them, so the matrix of pairs is sparse.
    """
    if rows[0] is None:
        every_row = np.array(coefs)
        used = np.flatnonzero(every_row.any(axis=0))
        return Support(n_rows, used, every_row.take(used, axis=1))
    values = np.concatenate(coefs)
    stored = values.nonzero()[0]
    used, columns = np.unique(np.concatenate(rows)[stored], return_inverse=True)
    starts = stored.searchsorted(np.cumsum([0, *map(len, rows)]))
    dual_coef = sparse.csr_array((values[stored], columns, starts), (len(rows), len(used)))
    return Support(n_rows, used, dual_coef)
