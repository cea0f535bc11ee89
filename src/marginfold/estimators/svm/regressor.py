"""The SVM for a numeric target, with fixed parameters."""

from typing import Any, Self

from marginfold.estimators.regressor import MarginRegressor
from marginfold.estimators.svm.base import SupportVectors, fit_setting
from marginfold.estimators.svm.options import SVMOptions, svm_options
from marginfold.runtime.parameters import check_number


class BaseSVR(SupportVectors, MarginRegressor):
    """The options of an SVM regressor."""

    quantile: float | None

    def _options(self) -> SVMOptions:
        if self.quantile is None:
            return svm_options(self, "insensitive")
        quantile = check_number("quantile", self.quantile, 0.0, 1.0, "()")
        return svm_options(self, "quantile")._replace(quantile=quantile)


class SVMRegressor(BaseSVR):
    """Support vector and quantile regression, whose optimum is certified by its duality gap.

    With rᵢ = yᵢ − w·xᵢ − b, it minimises ½‖w‖² + C Σ max(|rᵢ| − epsilon, 0), and does not penalise
    b. With a kernel, xᵢ stands for the row's image in the kernel's space. The linear form also
    takes Dask arrays and data frames, and then keeps no `support_` or `dual_coef_`.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the loss. It is in the target's units: for 10 y, use 10 C and 10 epsilon.
    epsilon : float, default=0.1
        Errors up to this size cost nothing.
    quantile : float, default=None
        A level q between 0 and 1 predicts that quantile. The loss is then max(q rᵢ, (q − 1) rᵢ),
        which has no epsilon.
    kernel : {"linear", "rbf", "laplacian", "poly", "precomputed"} or callable, default="linear"
        As in `SVMClassifier`.
    gamma : {"scale", "auto"} or float, default="scale"
        As in `SVMClassifier`.
    degree : int, default=3
        The degree of "poly".
    coef0 : float, default=0.0
        The constant term of "poly".
    fit_intercept : bool, default=True
        Whether to fit b. Otherwise it is 0.
    solver : {"auto", "newton", "dcd", "smo"}, default="auto"
        As in `SVMClassifier`.
    screening : bool, default=True
        Whether to remove rows whose multipliers are certain to end at a bound or at zero.
    tol : float, default=1e-4
        The relative duality gap at which to stop.
    max_iter : int, default=100000
        The most Newton steps and sweeps.
    cache_size : float, default=512
        The most memory for kernel values, in MiB.
    warm_start : bool, default=False
        Whether to start from the last fit.
    n_jobs : int, default=None
        The number of threads. None uses every core. The result does not depend on it.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        w, for the linear kernel.
    intercept_ : ndarray of shape (1,)
        b.
    support_, support_vectors_, dual_coef_, gamma_, dual_gap_, n_iter_, n_passes_
        As in `SVMClassifier` with one problem.
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        epsilon: float = 0.1,
        quantile: float | None = None,
        kernel: Any = "linear",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        fit_intercept: bool = True,
        solver: str = "auto",
        screening: bool = True,
        tol: float = 1e-4,
        max_iter: int = 100_000,
        cache_size: float = 512,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.epsilon = epsilon
        self.quantile = quantile
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.screening = screening
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A factor on C for each row. Whole numbers act as repeats.

        Returns
        -------
        self
            The fitted estimator.
        """
        C, epsilon = (
            check_number("C", self.C, 0.0, ends="()"),
            check_number("epsilon", self.epsilon, 0.0),
        )
        self.model_ = fit_setting(self, {"C": C, "epsilon": epsilon}, X, y, sample_weight)
        return self
