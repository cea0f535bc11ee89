"""The SVM with fixed parameters, and what it shares with the one that tunes itself."""

import math
import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from marginfold.estimators.base import MarginClassifier
from marginfold.estimators.labels import Targets
from marginfold.estimators.validation import (
    check_choice,
    check_count,
    check_flag,
    check_n_jobs,
    check_number,
)
from marginfold.runtime.arrays import Array
from marginfold.runtime.tasks import map_tasks
from marginfold.svm.linear import LinearSpace
from marginfold.svm.path import resume
from marginfold.svm.problem import Problem, Settings, Solution, bounds
from marginfold.svm.separability import NotSeparableError

SOLVERS = ("auto", "newton", "dcd")
# A relative gap that rounding alone can leave, whatever the tolerance.
_NO_WARNING_BELOW = 1e-11
_BRIEF_ENTRIES = 40_000


def check_settings(tol: Any, max_iter: Any, solver: Any, screening: Any) -> Settings:
    """Check the parameters that say how to solve."""
    return Settings(
        check_number("tol", tol, 0.0),
        check_count("max_iter", max_iter),
        check_choice("solver", solver, SOLVERS),
        check_flag("screening", screening),
    )


def check_hard_margin(C: float, tau: float) -> None:
    """Refuse the pinball loss with a hard margin."""
    if math.inf == C and tau > 0.0:
        raise ValueError(f"C=inf is the hard margin, which needs tau=0, not tau={tau:g}.")


def warn_if_short(gap: float, settings: Settings, stacklevel: int = 3) -> None:
    """Warn if a solve ended with a relative gap above the tolerance."""
    if not gap <= max(settings.tol, _NO_WARNING_BELOW):
        warnings.warn(
            f"The solver stopped at a relative duality gap of {gap:.3g}, short of "
            f"tol={settings.tol:g}. Raise max_iter or tol, or scale the features.",
            ConvergenceWarning,
            stacklevel=stacklevel,
        )


class _Fit(NamedTuple):
    """What the binary problems of one fit share. `earlier` holds dual coefficients, if any."""

    space: LinearSpace
    targets: Targets
    settings: Settings
    lower: Array
    upper: Array
    earlier: Array | None


class _Fitted(NamedTuple):
    coef: Array
    intercept: float
    dual_coef: Array
    gap: float
    n_iter: int
    n_passes: float


def _fit_problem(fit: _Fit, number: int) -> _Fitted:
    space, signs = fit.space, fit.targets.signs(number)
    problem = Problem(space.rows, signs, fit.lower, fit.upper, space.fit_intercept)
    solver = space.solver(fit.settings)
    if fit.earlier is None:
        solution: Solution = solver.fit(problem)
    else:
        solution = resume(solver, problem, *space.warm_point(signs, *fit.earlier[number]))
    coef, intercept = space.hyperplane(solution)
    dual_coef = solution.alpha * signs
    return _Fitted(coef, intercept, dual_coef, solution.relative_gap, *solution[7:9])


class BaseSVM(MarginClassifier):
    """Fits one (C, τ) to every binary problem, and stores the result."""

    fit_intercept: bool
    solver: str
    screening: bool
    tol: float
    max_iter: int
    n_jobs: int | None

    def _settings(self) -> Settings:
        return check_settings(self.tol, self.max_iter, self.solver, self.screening)

    def _fit_point(
        self, space: LinearSpace, targets: Targets, C: float, tau: float, earlier: Any = None
    ) -> None:
        settings, numbers = self._settings(), range(targets.n_problems)
        fit = _Fit(space, targets, settings, *bounds(targets.weights(), C, tau), earlier)
        brief = (
            space.source.data.size * len(numbers) <= _BRIEF_ENTRIES
            and len(space.source.centre) <= 100
        )
        try:
            results = map_tasks(_fit_problem, fit, numbers, check_n_jobs(self.n_jobs), brief=brief)
        except NotSeparableError:
            vars(self).pop("n_features_in_")  # What is left must not pass for a fitted model.
            raise
        coef, intercept, dual_coef, gaps, n_iter, n_passes = zip(*results, strict=True)
        self.coef_, self.intercept_ = np.array(coef), np.array(intercept)
        every_row = np.array(dual_coef)
        self.support_ = every_row.any(axis=0).nonzero()[0]
        self.dual_coef_ = every_row.take(self.support_, axis=1)
        self.dual_gap_ = np.array(gaps)
        self.n_iter_, self.n_passes_ = max(n_iter), math.ceil(max(n_passes))
        warn_if_short(max(gaps), settings, stacklevel=4)


class SVMClassifier(BaseSVM):
    """A support vector machine whose optimum is certified by its duality gap.

    It minimises ½‖w‖² + C Σ max(uᵢ, −tau × uᵢ), with uᵢ = 1 − yᵢ(w·xᵢ + b) and b not penalised.
    With many classes, it sets each one against the rest.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the loss. `inf` gives the hard margin, and raises `NotSeparableError` if
        there is none.
    tau : float, default=0.0
        0 gives the hinge loss. Above 0 gives the pinball loss, which resists noise near the
        boundary.
    fit_intercept : bool, default=True
        Whether to fit b. Otherwise it is 0.
    class_weight : dict or "balanced", default=None
        A factor on C for the rows of each class.
    solver : {"auto", "newton", "dcd"}, default="auto"
        Semismooth Newton, or dual coordinate descent, which hands over to Newton if it stalls.
    screening : bool, default=True
        Whether to remove rows whose multipliers are certain to end at a bound.
    tol : float, default=1e-4
        The relative duality gap at which to stop.
    max_iter : int, default=100000
        The most Newton steps and coordinate sweeps for one binary problem.
    warm_start : bool, default=False
        Whether to start from the last fit.
    n_jobs : int, default=None
        The number of threads. None uses every core. The result does not depend on it.

    Attributes
    ----------
    coef_ : ndarray of shape (n_problems, n_features)
        w. Two classes make one problem.
    intercept_ : ndarray of shape (n_problems,)
        b.
    support_ : ndarray of shape (n_support,)
        The training rows with a non-zero multiplier in any problem.
    dual_coef_ : ndarray of shape (n_problems, n_support)
        yᵢαᵢ for those rows.
    dual_gap_ : ndarray of shape (n_problems,)
        The relative duality gap. The objective is within this share of its minimum.
    n_iter_ : int
        The steps and sweeps of the hardest problem.
    n_passes_ : int
        The rows that it read, as a number of full reads of the data.
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        tau: float = 0.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        solver: str = "auto",
        screening: bool = True,
        tol: float = 1e-4,
        max_iter: int = 100_000,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.tau = tau
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.solver = solver
        self.screening = screening
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on C for each row. Whole numbers act as repeats.

        Returns
        -------
        self
            The fitted estimator.
        """
        C = check_number("C", self.C, 0.0, math.inf, "(]")
        tau = check_number("tau", self.tau, 0.0)
        check_hard_margin(C, tau)
        X, targets = self._prepare(X, y, sample_weight)
        space = LinearSpace(X, check_flag("fit_intercept", self.fit_intercept), targets.n_problems)
        self._fit_point(space, targets, C, tau, self._earlier(X.shape, targets.n_problems))
        return self

    def _earlier(self, shape: tuple[int, int], n_problems: int) -> list[tuple[Array, Array]] | None:
        """Return each problem's w and yα from the last fit, if they are wanted and still fit."""
        if not check_flag("warm_start", self.warm_start) or not hasattr(self, "coef_"):
            return None
        if self.coef_.shape != (n_problems, shape[1]):
            return None
        every_row, known = np.zeros((n_problems, shape[0])), self.support_ < shape[0]
        every_row[:, self.support_[known]] = self.dual_coef_[:, known]
        return list(zip(self.coef_, every_row, strict=True))
