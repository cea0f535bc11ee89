"""The SVM that tunes itself."""

import math
from numbers import Integral
from typing import Any

from marginfold.estimators.labels import Targets
from marginfold.estimators.svm import BaseSVM, SVMClassifier, check_hard_margin
from marginfold.estimators.svm_search import SVMFamily
from marginfold.estimators.tuned import TunedClassifier
from marginfold.estimators.validation import check_count, check_flag, check_numbers
from marginfold.runtime.arrays import Matrix
from marginfold.svm.grid import default_Cs
from marginfold.svm.linear import LinearSpace
from marginfold.svm.separability import NotSeparableError
from marginfold.tuning.results import NoCandidateError


class SVMClassifierCV(BaseSVM, TunedClassifier):
    """An SVM that chooses C and tau by its score on held-out rows.

    Each fold is one warm-started, screened path. Leave-one-out gives exactly the scores of real
    refits. One setting serves all classes, and ties go to the smallest C, then the smallest tau.

    Parameters
    ----------
    Cs : int or array-like, default=20
        The values of C, or how many to spread over a range that suits the data's scale. `inf` is
        the hard margin. It is tried with tau=0 only, and scores NaN if there is none.
    taus : array-like, default=(0, 0.1, 0.5, 1)
        The values of tau.
    cv : "auto", "loo", int, splitter or list of splits, default="auto"
        "auto" is leave-one-out where that is cheap and suits the scorer, and otherwise five
        stratified folds. Groups are never split.
    scoring : str or callable, default=None
        A scikit-learn scorer. None is accuracy.
    fit_intercept : bool, default=True
        Whether to fit the intercept.
    class_weight : dict or "balanced", default=None
        A factor on C for the rows of each class.
    solver : {"auto", "newton", "dcd"}, default="auto"
        As in `SVMClassifier`.
    screening : bool, default=True
        Whether to remove rows whose multipliers are certain to end at a bound.
    tol : float, default=1e-4
        The relative duality gap at which to stop. Leave-one-out always solves exactly.
    max_iter : int, default=100000
        The most steps for each solve.
    n_jobs : int, default=None
        The number of threads. None uses every core.

    Attributes
    ----------
    C_, tau_ : float
        The chosen setting, also in `best_params_`. `best_score_` is its score, which flatters it.
    cv_results_ : dict
        GridSearchCV's keys, with `screened`, the share of rows removed before solving, and
        `dual_gap`. Leave-one-out scores the pooled predictions once and has no `split` keys.
    coef_, intercept_, support_, dual_coef_, dual_gap_, n_iter_, n_passes_
        As in `SVMClassifier`, for the refit on all rows.
    """

    def __init__(
        self,
        Cs: Any = 20,
        *,
        taus: Any = (0, 0.1, 0.5, 1),
        cv: Any = "auto",
        scoring: Any = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        solver: str = "auto",
        screening: bool = True,
        tol: float = 1e-4,
        max_iter: int = 100_000,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
        self.taus = taus
        self.cv = cv
        self.scoring = scoring
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.solver = solver
        self.screening = screening
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _family(self, X: Matrix, targets: Targets) -> SVMFamily:
        fit_intercept, settings = check_flag("fit_intercept", self.fit_intercept), self._settings()
        taus = check_numbers("taus", self.taus, 0.0)
        space = LinearSpace(X, fit_intercept, n_solves=100)
        if isinstance(self.Cs, Integral):
            Cs = default_Cs(X, targets.weights(), fit_intercept, check_count("Cs", self.Cs))
        else:
            Cs = check_numbers("Cs", self.Cs, 0.0, math.inf, "(]")
        check_hard_margin(Cs[-1], taus[0])
        return SVMFamily(space, targets, settings, Cs, taus, self.n_jobs)

    def _choose(self, results: dict[str, Any]) -> int:
        try:
            return super()._choose(results)
        except NoCandidateError:
            raise NotSeparableError from None

    def _plain(self, params: dict[str, Any]) -> SVMClassifier:
        shared = SVMClassifier().get_params().keys() & self.get_params().keys()
        return SVMClassifier(**{name: getattr(self, name) for name in shared} | params)

    def _refit(self, family: SVMFamily) -> None:
        self.C_, self.tau_ = self.best_params_["C"], self.best_params_["tau"]
        self._fit_point(family.space, family.targets, self.C_, self.tau_)
