"""What the two SVM estimators share: fitting one setting to all classes, and predicting."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from marginfold.estimators.base import MarginClassifier, linear_values
from marginfold.estimators.labels import Targets
from marginfold.estimators.svm.kernels import check_kernel, has_gamma
from marginfold.estimators.svm.multi_class import (
    MULTI_CLASS,
    BinarySplit,
    Votes,
    binary_splits,
    pick,
)
from marginfold.estimators.svm.spaces import Space, SpaceOptions
from marginfold.models.validation import (
    check_choice,
    check_count,
    check_flag,
    check_n_jobs,
    check_number,
)
from marginfold.rows.kernel.prediction import kernel_sums
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.tasks import map_tasks
from marginfold.svm.path import resume
from marginfold.svm.problem import Problem, Settings, bounds

LINEAR_SOLVERS = ("auto", "newton", "dcd")
SOLVERS = (*LINEAR_SOLVERS, "smo")
# A relative gap that rounding alone can leave, whatever the tolerance.
_NO_WARNING_BELOW = 1e-11
_VALUES_IN_BLOCK = 1 << 21


def check_settings(
    tol: Any, max_iter: Any, solver: Any, screening: Any, solvers: tuple[str, ...] = LINEAR_SOLVERS
) -> Settings:
    """Check the parameters that say how to solve."""
    return Settings(
        check_number("tol", tol, 0.0),
        check_count("max_iter", max_iter),
        check_choice("solver", solver, solvers),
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


class Earlier(NamedTuple):
    """The last fit, as a warm start. `coef` is None for a kernel."""

    coef: Array | None
    support: Array
    dual_coef: Matrix

    def of(self, number: int, n_rows: int, rows: Array | None) -> tuple[Any, Array]:
        """Return one problem's w, and its yα for the rows that take part."""
        own, every_row = self.dual_coef[[number]], np.zeros(max(n_rows, self.support[-1] + 1))
        every_row[self.support] = (own.toarray() if sparse.issparse(own) else own)[0]
        return None if self.coef is None else self.coef[number], pick(every_row[:n_rows], rows)


class _Fit(NamedTuple):
    """What the binary problems of one fit share."""

    space: Space
    targets: Targets
    splits: list[BinarySplit]
    settings: Settings
    lower: Array
    upper: Array
    earlier: Earlier | None


class _Fitted(NamedTuple):
    rows: Array | None
    coef: Array
    intercept: float
    dual_coef: Array
    gap: float
    n_iter: int
    n_passes: float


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
        earlier = fit.earlier.of(number, len(fit.upper), rows)
        solution = resume(solver, problem, *space.warm_point(signs, *earlier))
    coef, intercept = space.hyperplane(solution)
    dual_coef = solution.alpha * signs
    return _Fitted(rows, coef, intercept, dual_coef, solution.relative_gap, *solution[7:9])


def _on_support(rows: tuple[Any, ...], coefs: tuple[Array, ...]) -> tuple[Array, Matrix]:
    """Return the rows with a non-zero coefficient in any problem, and a matrix of those.

    A pair of classes uses few of them, so the matrix of pairs is sparse.
    """
    if rows[0] is None:
        every_row = np.array(coefs)
        support = np.flatnonzero(every_row.any(axis=0))
        return support, every_row.take(support, axis=1)
    values = np.concatenate(coefs)
    used = values.nonzero()[0]
    support, columns = np.unique(np.concatenate(rows)[used], return_inverse=True)
    starts = used.searchsorted(np.cumsum([0, *map(len, rows)]))
    return support, sparse.csr_array((values[used], columns, starts), (len(rows), len(support)))


class BaseSVM(MarginClassifier):
    """Fits one (C, τ, γ) to every binary problem, and stores the result."""

    kernel: Any
    degree: int
    coef0: float
    fit_intercept: bool
    multi_class: str
    solver: str
    screening: bool
    tol: float
    max_iter: int
    cache_size: float
    n_jobs: int | None

    def _settings(self) -> Settings:
        return check_settings(self.tol, self.max_iter, self.solver, self.screening, SOLVERS)

    def _space_options(self) -> SpaceOptions:
        return SpaceOptions(
            check_kernel(self.kernel, self.degree, self.coef0),
            check_flag("fit_intercept", self.fit_intercept),
            check_choice("solver", self.solver, SOLVERS),
            check_number("cache_size", self.cache_size, 0.0, ends="()"),
        )

    def _splits(self, targets: Targets) -> list[BinarySplit]:
        return binary_splits(targets, check_choice("multi_class", self.multi_class, MULTI_CLASS))

    def _fit_point(
        self,
        X: Matrix,
        space: Space,
        targets: Targets,
        params: dict[str, float],
        earlier: Earlier | None = None,
    ) -> None:
        """Fit the `params` C, tau and, if the kernel has one, gamma."""
        settings, splits = self._settings(), self._splits(targets)
        limits = bounds(targets.weights(), params["C"], params["tau"])
        fit, numbers = (
            _Fit(space, targets, splits, settings, *limits, earlier),
            range(len(splits)),
        )
        n_jobs, brief = check_n_jobs(self.n_jobs), space.is_brief(len(splits))
        n_features = self.__dict__.pop("n_features_in_")  # A failed fit must not pass for a model.
        results = map_tasks(_fit_problem, fit, numbers, n_jobs, brief=brief)
        self.n_features_in_ = n_features

        for name in ("coef_", "support_vectors_", "gamma_", "pairs_"):
            self.__dict__.pop(name, None)
        rows, coefs, intercepts, dual_coefs, gaps, n_iter, n_passes = zip(*results, strict=True)
        if self.kernel == "linear":
            self.coef_ = np.array(coefs)
            self.support_, self.dual_coef_ = _on_support(rows, dual_coefs)
        else:
            self.support_, self.dual_coef_ = _on_support(rows, coefs)
            if self.kernel != "precomputed":
                self.support_vectors_ = X[self.support_]
        if "gamma" in params:
            self.gamma_ = params["gamma"]
        if rows[0] is not None:
            self.pairs_ = np.array(splits)
        self.intercept_, self.dual_gap_ = np.array(intercepts), np.array(gaps)
        self.n_iter_, self.n_passes_ = max(n_iter), math.ceil(max(n_passes))
        warn_if_short(max(gaps), settings, stacklevel=4)

    def _decide(self, X: Matrix) -> Array:
        if not hasattr(self, "pairs_"):
            return self._problem_values(X)
        step, scores = _VALUES_IN_BLOCK // len(self.pairs_) + 64, []
        for start in range(0, X.shape[0], step):
            values = self._problem_values(X[start : start + step])
            scores.append(Votes(len(values), len(self.classes_)).add(values, self.pairs_).scores())
        return np.concatenate(scores)

    def _problem_values(self, X: Matrix) -> Array:
        if hasattr(self, "coef_"):
            return linear_values(X, self.coef_, self.intercept_)
        vectors, function = (
            getattr(self, "support_vectors_", self.support_),
            self._space_options()[0],
        )
        if has_gamma(function):
            function = function._replace(gamma=self.gamma_)
        sums = kernel_sums(function, vectors, self.dual_coef_, X, check_n_jobs(self.n_jobs))
        return sums + self.intercept_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags
