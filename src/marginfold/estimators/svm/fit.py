"""Fit one setting of the SVM to a number or to every binary problem, and return the model."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from marginfold.estimators.svm.multi_class import BinarySplit, binary_splits, pick, problem_targets
from marginfold.estimators.svm.options import ADVICE, SVMOptions, warn_if_short
from marginfold.estimators.training_set import TrainingSet
from marginfold.models.classes import Classes
from marginfold.models.classifier import ClassifierModel
from marginfold.models.deciders import Decider, Expansion, Planes, Support
from marginfold.models.fitting import Certificate
from marginfold.models.regressor import RegressorModel
from marginfold.rows.kernel.functions import KernelFunction
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.tasks import map_tasks
from marginfold.svm.problem import Loss, Settings
from marginfold.svm.space import Plane, Space, fit_plane
from marginfold.svm.units import Units
from marginfold.tuning.targets import Targets

SVMModel = ClassifierModel | RegressorModel


class _Fit(NamedTuple):
    """What the binary problems of one fit share."""

    space: Space
    targets: Targets
    splits: list[BinarySplit]
    settings: Settings
    loss: Loss
    units: Units
    weights: Array
    earlier: Decider | None


def fit_svm(
    data: TrainingSet,
    space: Space,
    options: SVMOptions,
    params: dict[str, float],
    earlier: Decider | None = None,
) -> SVMModel:
    """Fit the `params` of the loss and any gamma, from an `earlier` fit if that still suits."""
    targets, function = data.targets, options.space.function
    splits = binary_splits(targets, options.multi_class)
    if not _suits(earlier, function, (len(splits), data.columns.count)):
        earlier = None
    loss, units = options.loss_at(params), options.units_of(targets)
    fit = _Fit(space, targets, splits, options.settings, loss, units, targets.weights(), earlier)
    pace = {"brief": space.is_brief(len(splits)), "responsive": space.is_responsive()}
    found = map_tasks(_fit_problem, fit, range(len(splits)), options.n_jobs, **pace)
    rows, fits = [rows for rows, _ in found], [plane for _, plane in found]

    if "gamma" in params:
        function = function._replace(gamma=params["gamma"])
    certificate = certificate_of(fits, options.settings, stacklevel=5)
    decider = decider_of(data.X, function, rows, fits)
    if targets.is_numeric:
        return RegressorModel(data.columns, decider, certificate)
    classes = Classes(targets.classes, paired=rows[0] is not None)
    return ClassifierModel(data.columns, decider, classes, certificate)


def certificate_of(
    fits: list[Plane], settings: Settings, stacklevel: int, advice: str = ADVICE
) -> Certificate:
    """Gather the gaps and the work, and warn if any gap is above the tolerance."""
    gaps = [one.gap for one in fits]
    warn_if_short(max(gaps), settings, stacklevel + 1, advice)
    n_iter, n_passes = max(one.n_iter for one in fits), max(one.n_passes for one in fits)
    return Certificate(np.array(gaps), int(n_iter), math.ceil(n_passes))


def _fit_problem(fit: _Fit, number: int) -> tuple[Array | None, Plane]:
    rows = fit.splits[number].rows(fit.targets, fit.weights)
    targets, earlier = problem_targets(fit.splits[number], fit.targets, rows), None
    space = fit.space if rows is None else fit.space.subset(rows)
    if fit.earlier is not None:
        coef, beta = _earlier_point(fit.earlier, number, len(fit.weights))
        earlier = coef, pick(beta, rows)
    weights = pick(fit.weights, rows)
    return rows, fit_plane(space, fit.settings, fit.loss, targets, weights, earlier, fit.units)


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


def decider_of(
    X: Matrix,
    function: KernelFunction,
    rows: list[Any],
    fits: list[Plane],
) -> Planes | Expansion:
    """Gather the planes of some problems, each on its own `rows` or, for None, on all."""
    coefs = [one.coef for one in fits]
    intercept = np.array([one.intercept for one in fits])
    if function.is_linear:
        support = _support(X.shape[0], rows, [one.beta for one in fits])
        return Planes(np.array(coefs), intercept, support)
    support = _support(X.shape[0], rows, coefs)
    vectors = None if function.is_precomputed else X[support.rows]
    return Expansion(function, vectors, support, intercept)


def _support(n_rows: int, rows: list[Any], coefs: list[Array]) -> Support:
    """Keep the rows with a non-zero coefficient in any problem.

    A pair of classes uses few of them, so the matrix of pairs is sparse.
    """
    if rows[0] is None:
        every_row = np.array(coefs)
        used = (coefs[0] if len(coefs) == 1 else every_row.any(axis=0)).astype(bool).nonzero()[0]
        return Support(n_rows, used, every_row.take(used, axis=1))
    values = np.concatenate(coefs)
    stored = values.nonzero()[0]
    used, columns = np.unique(np.concatenate(rows)[stored], return_inverse=True)
    starts = stored.searchsorted(np.cumsum([0, *map(len, rows)]))
    dual_coef = sparse.csr_array((values[stored], columns, starts), (len(rows), len(used)))
    return Support(n_rows, used, dual_coef)
