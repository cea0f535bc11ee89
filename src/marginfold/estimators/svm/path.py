"""The solutions of a two-class linear SVM over a grid of C and τ."""

import math
from typing import Any, NamedTuple

import numpy as np

from marginfold.estimators.svm.options import (
    check_hard_margin,
    check_settings,
    warn_if_short,
)
from marginfold.estimators.training_set import training_set
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.runtime.parameters import check_flag, check_number
from marginfold.runtime.tasks import map_tasks
from marginfold.svm.linear import LinearSpace
from marginfold.svm.losses import hinge
from marginfold.svm.path import NO_ROW, trace
from marginfold.svm.separability import NotSeparableError


class SVMPath(NamedTuple):
    """Solutions, indexed [tau, C] in the order given. A positive score means `classes[1]`.

    `n_screened` counts the rows that were removed before that solve began.
    """

    Cs: Array
    taus: Array
    classes: Array
    coefs: Array
    intercepts: Array
    dual_gaps: Array
    n_screened: Array
    n_iter: Array


def svm_path(
    X: Any,
    y: Any,
    *,
    Cs: Any,
    taus: Any = (0.0,),
    screening: bool = True,
    tol: float = 1e-8,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    class_weight: Any = None,
    solver: str = "auto",
    shrinking: bool = True,
    max_iter: int = 100_000,
) -> SVMPath:
    """Solve a linear SVM for every pair of C and tau, each from the solutions before it.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The training rows.
    y : array-like of shape (n_samples,)
        Labels of two classes.
    Cs : array-like
        The values of C, in any order. `inf` is the hard margin.
    taus : array-like, default=(0.0,)
        The values of tau, in any order.
    screening : bool, default=True
        Whether to remove rows whose multipliers are certain to end at a bound.
    tol : float, default=1e-8
        The relative duality gap. It is tighter than a single fit's, so that neighbouring
        solutions can be told apart, and each screens well for the next.
    fit_intercept : bool, default=True
        Whether to fit the intercept.
    sample_weight : array-like of shape (n_samples,), default=None
        A factor on C for each row.
    class_weight : dict or "balanced", default=None
        A factor on C for the rows of each class.
    solver : {"auto", "newton", "dcd"}, default="auto"
        As in `SVMClassifier`.
    shrinking : bool, default=True
        Whether the solver may also set aside rows that are only likely to stay at a bound.
        They are checked afterwards, so this changes only the time.
    max_iter : int, default=100000
        The most steps for each solve.

    Returns
    -------
    SVMPath
        `coefs[tau, C]`, `intercepts`, `dual_gaps`, `n_screened` and `n_iter`, with the grid.
    """
    Cs, taus = _values("Cs", Cs, "(]"), _values("taus", taus, "[)")
    check_hard_margin(Cs.max(), taus.max())
    settings = check_settings(tol, max_iter, solver, screening)
    settings = settings._replace(shrinking=check_flag("shrinking", shrinking))
    X, _, targets = training_set("svm_path", X, y, sample_weight, class_weight)
    if len(targets.classes) > 2:
        raise InputError(f"svm_path takes two classes, but y has {len(targets.classes)}.")

    shape = len(taus), len(Cs)
    floats, counts = np.empty((2, *shape)), np.empty((2, *shape), int)
    path = SVMPath(Cs, taus, targets.classes, np.empty((*shape, X.shape[1])), *floats, *counts)
    space = LinearSpace(X, check_flag("fit_intercept", fit_intercept), len(Cs) * len(taus))
    places = [(j, k) for j in np.argsort(taus) for k in np.argsort(Cs)]

    def fill(*_: None) -> None:
        grid = [hinge(Cs[k], taus[j]) for j, k in places]
        solver, signs = space.solver(settings), targets.signs(0)
        points = trace(solver, signs, targets.weights(), space.fit_intercept, grid, NO_ROW)
        for place, (problem, solution) in zip(places, points, strict=True):
            if solution is None:
                raise NotSeparableError
            plane = space.keep(problem, solution, settings)
            path.coefs[place], path.intercepts[place] = plane.coef, plane.intercept
            path.dual_gaps[place], path.n_iter[place] = plane.gap, plane.n_iter
            path.n_screened[place] = solution.n_screened

    map_tasks(fill, None, [None])
    warn_if_short(path.dual_gaps.max(), settings)
    return path


def _values(name: str, values: Any, ends: str) -> Array:
    if np.ndim(values) != 1 or len(values) == 0:
        raise InputError(f"{name} must be a list of one or more numbers, not {values!r}.")
    return np.array([check_number(f"Each of {name}", v, 0.0, math.inf, ends) for v in values])
