"""The SVM with fixed parameters."""

import math
from typing import Any, Self

from marginfold.estimators.svm.base import BaseSVC, fit_setting
from marginfold.estimators.svm.options import check_hard_margin, check_pinball
from marginfold.runtime.parameters import check_number


class SVMClassifier(BaseSVC):
    """A support vector machine whose optimum is certified by its duality gap.

    It minimises ½‖w‖² + C Σ max(uᵢ, −tau × uᵢ), with uᵢ = 1 − yᵢ(w·xᵢ + b) and b not penalised.
    With a kernel, xᵢ stands for the row's image in the kernel's space. The linear SVM also takes
    Dask arrays and data frames, and then keeps no `support_` or `dual_coef_`.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the loss. `inf` gives the hard margin, and raises `NotSeparableError` if
        there is none.
    loss : {"hinge", "squared_hinge"}, default="hinge"
        "squared_hinge" charges max(uᵢ, 0)², as `LinearSVC` does by default. It needs tau=0, and
        the rows in memory.
    tau : float, default=0.0
        0 gives the hinge loss. Above 0 gives the pinball loss, which resists noise near the
        boundary.
    kernel : {"linear", "rbf", "laplacian", "poly", "precomputed"} or callable, default="linear"
        As in scikit-learn's `SVC`, and "laplacian" is exp(−gamma ‖x − z‖₁). It must be positive
        semidefinite. A function is given two matrices of rows, perhaps on several threads at once,
        and returns their kernel matrix.
    gamma : {"scale", "auto"} or float, default="scale"
        For the named kernels but "linear". "scale" is 1 / (n_features × X.var()), or with X.std()
        for "laplacian", in which a sample weight counts as repeats. "auto" is 1 / n_features.
    degree : int, default=3
        The degree of "poly".
    coef0 : float, default=0.0
        The constant term of "poly".
    fit_intercept : bool, default=True
        Whether to fit b. Otherwise it is 0.
    class_weight : dict or "balanced", default=None
        A factor on C for the rows of each class.
    multi_class : {"ovr", "ovo"}, default="ovr"
        Each class against the rest, or every pair of classes. With pairs, a class's score is the
        number that it wins, plus under a third that breaks ties.
    solver : {"auto", "newton", "dcd", "smo"}, default="auto"
        Semismooth Newton; dual coordinate descent, which hands over to Newton if it stalls; or
        sequential minimal optimisation, the only one that never needs a whole kernel matrix.
    screening : bool, default=True
        Whether to remove rows whose multipliers are certain to end at a bound.
    tol : float, default=1e-4
        The relative duality gap at which to stop.
    max_iter : int, default=100000
        The most Newton steps and sweeps for one binary problem. An SMO sweep is a step for each
        row.
    cache_size : float, default=512
        The most memory for kernel values, in MiB. Up to a quarter of it is a solver's own, and
        is needed again for each further problem that is solved at the same time. Solvers divide
        the rest among them where no values are worth keeping for all.
    warm_start : bool, default=False
        Whether to start from the last fit.
    n_jobs : int, default=None
        The number of threads. None uses every core. The result does not depend on it.

    Attributes
    ----------
    coef_ : ndarray of shape (n_problems, n_features)
        w, for the linear kernel. Two classes make one problem.
    intercept_ : ndarray of shape (n_problems,)
        b.
    support_ : ndarray of shape (n_support,)
        The training rows with a non-zero multiplier in any problem.
    support_vectors_ : ndarray or CSR matrix of shape (n_support, n_features)
        Those rows, for every kernel but "linear" and "precomputed".
    dual_coef_ : ndarray of shape (n_problems, n_support)
        yᵢαᵢ for those rows. It is a CSR array if the problems are pairs.
    gamma_ : float
        The value of gamma, if the kernel has one.
    pairs_ : ndarray of shape (n_problems, 2)
        If the problems are pairs, their positive and negative classes, as places in `classes_`.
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
        loss: str = "hinge",
        tau: float = 0.0,
        kernel: Any = "linear",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        multi_class: str = "ovr",
        solver: str = "auto",
        screening: bool = True,
        tol: float = 1e-4,
        max_iter: int = 100_000,
        cache_size: float = 512,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.loss = loss
        self.tau = tau
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.multi_class = multi_class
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
        check_pinball(self.loss, tau)
        self.model_ = fit_setting(self, {"C": C, "tau": tau}, X, y, sample_weight)
        return self
