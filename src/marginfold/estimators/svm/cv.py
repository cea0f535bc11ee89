"""The SVM that tunes itself."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from marginfold.estimators.labels import Targets, TrainingSet
from marginfold.estimators.parameters import check_count, check_numbers
from marginfold.estimators.svm.base import BaseSVM
from marginfold.estimators.svm.fit import fit_svm
from marginfold.estimators.svm.kernels import gamma_grid
from marginfold.estimators.svm.multi_class import binary_splits
from marginfold.estimators.svm.options import check_hard_margin, warn_if_short
from marginfold.estimators.svm.plain import SVMClassifier
from marginfold.estimators.svm.search import SVMFamily
from marginfold.estimators.svm.spaces import make_spaces
from marginfold.estimators.tuned import TunedClassifier
from marginfold.models.attributes import View
from marginfold.models.classifier import ClassifierModel
from marginfold.models.fitting import Search
from marginfold.runtime.arrays import Matrix
from marginfold.svm.kernel_space import worth_pinball

# What a space is expected to serve for each class, over the folds and the grid.
_SOLVES_IN_SEARCH = 100


class SVMClassifierCV(BaseSVM, TunedClassifier):
    """An SVM that chooses C, tau and a kernel's gamma by its score on held-out rows.

    Each fold is one warm-started, screened path. Leave-one-out gives exactly the scores of real
    refits. One setting serves all classes, and ties go to the smallest C, then gamma, then tau.

    Parameters
    ----------
    Cs : int or array-like, default=20
        The values of C, or how many to spread over a range that suits the data's scale. `inf` is
        the hard margin. It is tried with tau=0 only, and scores NaN if there is none. With a
        kernel, a count over 10 and over 300 rows, the pinball loss is tried beside the hinge only
        at some of the smaller values, as it is many times slower at large ones.
    taus : array-like, default=(0,)
        The values of tau. Try (0, 0.1, 0.5, 1) where the noise is near the boundary.
    kernel : {"linear", "rbf", "laplacian", "poly", "precomputed"} or callable, default="linear"
        As in `SVMClassifier`.
    gammas : int or array-like, default=5
        If the kernel has a gamma, its values, or how many to spread over a range that suits
        the data's scale. "scale" and "auto" may be among the values, and are taken from all rows.
    degree : int, default=3
        The degree of "poly".
    coef0 : float, default=0.0
        The constant term of "poly".
    cv : "auto", "loo", int, splitter or list of splits, default="auto"
        "auto" is leave-one-out where that is cheap and suits the scorer, and otherwise five
        stratified folds. Groups are never split.
    scoring : str or callable, default=None
        A scikit-learn scorer. None is accuracy.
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

    C_ = View("search.best_params", key="C")
    tau_ = View("search.best_params", key="tau")

    def __init__(
        self,
        Cs: Any = 20,
        *,
        taus: Any = (0,),
        kernel: Any = "linear",
        gammas: Any = 5,
        degree: int = 3,
        coef0: float = 0.0,
        cv: Any = "auto",
        scoring: Any = None,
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
        self.taus = taus
        self.cv = cv
        self.scoring = scoring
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

    def _family(self, X: Matrix, targets: Targets) -> SVMFamily:
        options, settings, multi_class, _ = self._options()
        axes = {"tau": check_numbers("taus", self.taus, 0.0)}
        if options.function.has_gamma:
            axes["gamma"] = gamma_grid(self.gammas, options.function, X, targets.sample_weights())
        spaces = make_spaces(X, options, axes.get("gamma", [1.0]), _SOLVES_IN_SEARCH, self.n_jobs)
        if isinstance(self.Cs, Integral):
            count = check_count("Cs", self.Cs)
            axes["C"] = spaces[len(spaces) // 2].default_Cs(targets.weights(), count)
        else:
            axes["C"] = check_numbers("Cs", self.Cs, 0.0, math.inf, "(]")
        check_hard_margin(axes["C"][-1], axes["tau"][0])
        with_pinball = axes["C"] < math.inf
        if (
            isinstance(self.Cs, Integral)
            and not options.function.is_linear
            and axes["tau"][0] == 0.0
        ):
            with_pinball = worth_pinball(len(axes["C"]), int((targets.sample_weights() > 0).sum()))
        splits = binary_splits(targets, multi_class)
        return SVMFamily(X, spaces, targets, splits, settings, axes, with_pinball, self.n_jobs)

    def _fit_lazy(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> ClassifierModel:
        from marginfold.estimators.svm.dask_search import search_blocks  # Dask is optional.

        return search_blocks(self, X, y, sample_weight, groups)

    def _plain(self, params: dict[str, Any]) -> SVMClassifier:
        shared = SVMClassifier().get_params().keys() & self.get_params().keys()
        return SVMClassifier(**{name: getattr(self, name) for name in shared} | params)

    def _refit(self, data: TrainingSet, family: SVMFamily, search: Search) -> ClassifierModel:
        warn_if_short(np.nanmax(search.results["dual_gap"]), family.settings, stacklevel=4)
        space = family.space_of(search.best_index)
        return fit_svm(data, space, self._options(), search.best_params)
