"""The one-class SVM."""

import math
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils import Tags

from marginfold.estimators.svm.base import SupportVectors
from marginfold.estimators.svm.fit import certificate_of, decider_of
from marginfold.estimators.svm.kernels import check_gamma, check_kernel, gamma_value
from marginfold.estimators.svm.options import ADVICE, check_settings
from marginfold.estimators.svm.spaces import uncentred_space
from marginfold.models.attributes import Fitted, View
from marginfold.models.columns import training_rows
from marginfold.models.regressor import RegressorModel
from marginfold.rows.kernel.functions import LINEAR_PRODUCTS, KernelFunction
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.parameters import check_flag, check_n_jobs, check_number
from marginfold.runtime.tasks import map_tasks
from marginfold.svm.losses import one_class
from marginfold.svm.problem import Settings
from marginfold.svm.space import Plane, fit_plane
from marginfold.svm.units import Units
from marginfold.tuning.numbers import check_weights

# Scores are the sum of the multipliers times a kernel value, which is about this share of a norm.
_TYPICAL_LIKENESS = 0.01
# Rows on the boundary score 0 but for rounding. This share of ρ keeps them inside.
_LIFT = 1e-11
_NO_SIDE = (
    "If the rows surround the origin, as centred ones do, this kernel cannot tell them from it. "
    "Use kernel='rbf'."
)


class OneClassSVM(OutlierMixin, SupportVectors):
    """Learns where the training rows lie, and marks rows elsewhere as unusual.

    It minimises ½‖w‖² + Σ max(ρ − w·xᵢ, 0) − nu × n × ρ, where xᵢ is the row's image in the
    kernel's space. Its parameters, attributes and scores are those of scikit-learn's class.

    Parameters
    ----------
    kernel : {"linear", "rbf", "laplacian", "poly", "precomputed"} or callable, default="rbf"
        As in `SVMClassifier`.
    degree : int, default=3
        The degree of "poly".
    gamma : {"scale", "auto"} or float, default="scale"
        As in `SVMClassifier`.
    coef0 : float, default=0.0
        The constant term of "poly".
    tol : float, default=1e-6
        The relative duality gap at which to stop. Scores are small beside ρ, so it is tighter
        than a classifier's.
    nu : float, default=0.5
        At most this share of the training rows is left outside, and at least this share are
        support vectors.
    shrinking : bool, default=True
        Whether the solver may set aside rows that are likely to stay at a bound. They are checked
        afterwards, so this changes only the time.
    cache_size : float, default=512
        The most memory for kernel values, in MiB.
    verbose : bool, default=False
        Whether to print the work done and the gap.
    max_iter : int, default=-1
        The most sweeps, each of a step for every row. −1 sets no limit.
    n_jobs : int, default=None
        The number of threads. None uses every core. The result does not depend on it.

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        ρ. `intercept_` is −ρ.
    coef_ : ndarray of shape (1, n_features)
        w, for the linear kernel.
    n_support_ : ndarray of shape (1,)
        The number of support vectors.
    support_, support_vectors_, dual_coef_, gamma_, dual_gap_, n_iter_, n_passes_
        As in `SVMClassifier` with one problem.
    """

    model_ = Fitted(RegressorModel)
    n_features_in_ = View("columns.count")
    feature_names_in_ = View("columns.names")
    intercept_ = View("decider.intercept")
    n_iter_ = View("training.n_iter")

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-6,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 512,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    @property
    def offset_(self) -> Array:
        """ρ."""
        return -self.intercept_

    @property
    def coef_(self) -> Array:
        """w, for the linear kernel."""
        if getattr(self.model_.decider, "function", None) != LINEAR_PRODUCTS:
            raise AttributeError("This OneClassSVM has no coef_, as its kernel is not linear.")
        return self.dual_coef_ @ self.support_vectors_

    @property
    def n_support_(self) -> Array:
        """The number of support vectors."""
        return np.array([len(self.support_)], np.int32)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : None
            Not used.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. Whole numbers act as repeats.

        Returns
        -------
        self
            The fitted estimator.
        """
        function = check_kernel(self.kernel, self.degree, self.coef0)
        gamma, settings = check_gamma("gamma", self.gamma), self._settings()
        X, columns = training_rows(X, type(self).__name__)
        weights = check_weights(sample_weight, X.shape[0])
        if function.has_gamma:
            function = function._replace(gamma=gamma_value(gamma, function, X, weights))
        function = LINEAR_PRODUCTS if function.is_linear else function
        plane = self._solve(X, function, settings, weights)
        certificate = certificate_of([plane], settings, 3, _NO_SIDE if plane.gap > 0.5 else ADVICE)
        self.model_ = RegressorModel(columns, decider_of(X, function, [None], [plane]), certificate)
        if self.verbose:
            print(f"{plane.n_iter} sweeps; relative duality gap {plane.gap:.3g}")
        return self

    def _settings(self) -> Settings:
        max_iter = 2**62 if self.max_iter == -1 else self.max_iter
        settings = check_settings(self.tol, max_iter, "auto", True)
        return settings._replace(shrinking=check_flag("shrinking", self.shrinking))

    def _solve(
        self, X: Matrix, function: KernelFunction, settings: Settings, weights: Array | None
    ) -> Plane:
        nu, n_jobs = check_number("nu", self.nu, 0.0, 1.0, "(]"), check_n_jobs(self.n_jobs)
        cache_size = check_number("cache_size", self.cache_size, 0.0, math.inf, "()")
        space = uncentred_space(X, function, cache_size, n_jobs)
        weights = np.ones(X.shape[0]) if weights is None else weights
        units = Units.near(_TYPICAL_LIKENESS * nu * float(weights @ space.kernel.norms))

        def solve(*_: None) -> Plane:
            return fit_plane(space, settings, one_class(nu), 0.0 * weights, weights, None, units)

        [plane] = map_tasks(solve, None, [None], n_jobs, brief=space.is_brief(1))
        lift = _LIFT * abs(plane.intercept)
        return plane._replace(intercept=plane.intercept + lift).charged(lift * nu * weights.sum())

    def decision_function(self, X: Any) -> Array:
        """Score each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            w·x − ρ, which is negative for an unusual row.
        """
        rows = self.model_.columns.new_rows(X, type(self).__name__)
        return self.model_.values(rows, check_n_jobs(self.n_jobs))

    def score_samples(self, X: Any) -> Array:
        """Score each row, with no offset.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            w·x, which is lower for more unusual rows.
        """
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> Array:
        """Say which rows are like the training rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            1 for those that are, and −1 for the others.
        """
        return np.where(self.decision_function(X) >= 0.0, 1, -1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
