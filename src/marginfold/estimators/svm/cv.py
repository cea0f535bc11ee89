"""The SVM that tunes itself."""

from typing import Any

from marginfold.estimators.svm.base import BaseSVC
from marginfold.estimators.svm.grid import Axes, check_axis
from marginfold.estimators.svm.options import check_hard_margin, check_pinball
from marginfold.estimators.svm.plain import SVMClassifier
from marginfold.estimators.svm.tuned import TunedSVM
from marginfold.models.attributes import View
from marginfold.runtime.parameters import check_numbers


class SVMClassifierCV(BaseSVC, TunedSVM):
    """An SVM that chooses C, tau and a kernel's gamma by its score on held-out rows.

    Each fold is one warm-started, screened path. Leave-one-out gives exactly the scores of real
    refits. One setting serves all classes, and ties go to the smallest C, then gamma, then tau.

    Parameters
    ----------
    Cs : int or array-like, default=20
        The values of C, or how many to spread over a range that suits the data's scale; more are
        then added while the largest is best. `inf` is the hard margin. It is tried with tau=0
        only, and scores NaN if there is none. With a kernel, a count over 10 and over 300 rows,
        the pinball loss is tried beside the hinge only at some of the smaller values, as it is
        many times slower at large ones.
    loss : {"hinge", "squared_hinge"}, default="hinge"
        As in `SVMClassifier`.
    taus : array-like, default=(0,)
        The values of tau. Try (0, 0.1, 0.5, 1) where the noise is near the boundary.
    kernel : {"linear", "rbf", "laplacian", "poly", "precomputed"} or callable, default="linear"
        As in `SVMClassifier`.
    gammas : int or array-like, default=5
        If the kernel has a gamma, its values, or how many to spread over a range that suits
        the data's scale; more are then added while either end is best. "scale" and "auto" may be
        among the values, and are taken from all rows.
    degree : int, default=3
        The degree of "poly".
    coef0 : float, default=0.0
        The constant term of "poly".
    cv : "auto", "loo", int, splitter or list of splits, default="auto"
        "auto" is leave-one-out where that is cheap and suits the scorer, and otherwise five
        stratified folds. Groups are never split.
    scoring : str or callable, default=None
        A scikit-learn scorer. None is accuracy.
    probability : bool, default=False
        Fit a link to the winner's held-out scores. `decision_function` then gives log-odds, which
        `predict` and `predict_proba` both follow, and `scoring` may ask for probabilities.
    fit_intercept : bool, default=True
        Whether to fit the intercept.
    class_weight : dict or "balanced", default=None
        A factor on C for the rows of each class.
    multi_class : {"ovr", "ovo"}, default="ovr"
        As in `SVMClassifier`.
    solver : {"auto", "newton", "dcd", "smo"}, default="auto"
        As in `SVMClassifier`.
    screening : bool, default=True
        Whether to remove rows whose multipliers are certain to end at a bound.
    tol : float, default=1e-4
        The relative duality gap at which to stop. Leave-one-out always solves exactly.
    max_iter : int, default=100000
        The most steps for each solve.
    cache_size : float, default=512
        As in `SVMClassifier`. All classes, folds and candidates share it.
    n_jobs : int, default=None
        The number of threads. None uses every core.

    Attributes
    ----------
    C_, tau_, gamma_ : float
        The chosen setting, also in `best_params_`. `best_score_` is its score, which flatters it.
    cv_results_ : dict
        GridSearchCV's keys, with two means over the folds: `screened`, the share of rows removed
        before solving, and `dual_gap`. Leave-one-out scores the pooled predictions once and
        has no `split` keys.
    coef_, intercept_, support_, support_vectors_, dual_coef_, pairs_, dual_gap_, n_iter_, n_passes_
        As in `SVMClassifier`, for the refit on all rows.
    """

    _PLAIN = SVMClassifier

    tau_ = View("search.best_params", key="tau")

    def __init__(
        self,
        Cs: Any = 20,
        *,
        loss: str = "hinge",
        taus: Any = (0,),
        kernel: Any = "linear",
        gammas: Any = 5,
        degree: int = 3,
        coef0: float = 0.0,
        cv: Any = "auto",
        scoring: Any = None,
        probability: bool = False,
        fit_intercept: bool = True,
        class_weight: Any = None,
        multi_class: str = "ovr",
        solver: str = "auto",
        screening: bool = True,
        tol: float = 1e-4,
        max_iter: int = 100_000,
        cache_size: float = 512,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
        self.loss = loss
        self.taus = taus
        self.cv = cv
        self.scoring = scoring
        self.probability = probability
        self.kernel = kernel
        self.gammas = gammas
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
        self.n_jobs = n_jobs

    def _axes(self) -> Axes:
        taus = check_numbers("taus", self.taus, 0.0)
        axes = Axes(check_axis("Cs", self.Cs, "(]"), self.gammas, taus=taus)
        check_hard_margin(axes.largest_C, taus[0])
        check_pinball(self.loss, taus[-1])
        return axes
