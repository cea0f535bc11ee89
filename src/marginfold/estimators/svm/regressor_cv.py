"""The SVM for a numeric target that tunes itself."""

from typing import Any

from marginfold.estimators.svm.grid import Axes, check_axis
from marginfold.estimators.svm.regressor import BaseSVR, SVMRegressor
from marginfold.estimators.svm.tuned import TunedSVM
from marginfold.models.attributes import View
from marginfold.tuning.errors import Pinball


class SVMRegressorCV(BaseSVR, TunedSVM):
    """An `SVMRegressor` that chooses C, epsilon and a kernel's gamma on held-out rows.

    Each fold is one warm-started, screened path. Leave-one-out gives exactly the predictions of
    real refits. Ties go to the smallest C, then gamma, then epsilon.

    Parameters
    ----------
    Cs : int or array-like, default=10
        The values of C, or how many to spread over a range that suits the scales of X and y; more
        are then added while the largest is best.
    epsilons : int or array-like, default=3
        The values of epsilon, or how many to spread from 0.02 to 0.5 times the median distance of
        y from its median.
    quantile : float, default=None
        As in `SVMRegressor`. There is then no epsilon to choose.
    kernel : {"linear", "rbf", "laplacian", "poly", "precomputed"} or callable, default="linear"
        As in `SVMClassifier`.
    gammas : int or array-like, default=5
        As in `SVMClassifierCV`.
    degree : int, default=3
        The degree of "poly".
    coef0 : float, default=0.0
        The constant term of "poly".
    cv : "auto", "loo", int, splitter or list of splits, default="auto"
        "auto" is five shuffled folds, and a count is `KFold`. Groups are never split.
    scoring : str or callable, default=None
        A scikit-learn scorer. None is R², or minus the mean pinball loss for a quantile. With
        groups it is minus the mean squared error, as y may hardly vary within a fold.
    fit_intercept : bool, default=True
        Whether to fit the intercept.
    solver : {"auto", "newton", "dcd", "smo"}, default="auto"
        As in `SVMClassifier`.
    screening : bool, default=True
        As in `SVMRegressor`.
    tol : float, default=1e-4
        The relative duality gap at which to stop. Leave-one-out always solves exactly.
    max_iter : int, default=100000
        The most steps for each solve.
    cache_size : float, default=512
        The most memory for kernel values, in MiB. All folds and candidates share it.
    n_jobs : int, default=None
        The number of threads. None uses every core.

    Attributes
    ----------
    C_, epsilon_, gamma_ : float
        The chosen setting, also in `best_params_`. `best_score_` is its score, which flatters it.
    cv_results_ : dict
        As in `SVMClassifierCV`.
    coef_, intercept_, support_, support_vectors_, dual_coef_, dual_gap_, n_iter_, n_passes_
        As in `SVMRegressor`, for the refit on all rows.
    """

    _PLAIN = SVMRegressor

    epsilon_ = View("search.best_params", key="epsilon")

    def __init__(
        self,
        Cs: Any = 10,
        *,
        epsilons: Any = 3,
        quantile: float | None = None,
        kernel: Any = "linear",
        gammas: Any = 5,
        degree: int = 3,
        coef0: float = 0.0,
        cv: Any = "auto",
        scoring: Any = None,
        fit_intercept: bool = True,
        solver: str = "auto",
        screening: bool = True,
        tol: float = 1e-4,
        max_iter: int = 100_000,
        cache_size: float = 512,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
        self.epsilons = epsilons
        self.quantile = quantile
        self.kernel = kernel
        self.gammas = gammas
        self.degree = degree
        self.coef0 = coef0
        self.cv = cv
        self.scoring = scoring
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.screening = screening
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.n_jobs = n_jobs

    def _axes(self) -> Axes:
        epsilons = check_axis("epsilons", self.epsilons, "[)")
        Cs = check_axis("Cs", self.Cs, "()")
        return Axes(Cs, self.gammas, epsilons=epsilons if self.quantile is None else None)

    def _default_scoring(self, grouped: bool) -> Any:
        if self.quantile is not None:
            return Pinball(self._options().quantile)
        return "neg_mean_squared_error" if grouped else "r2"
