"""What the two SVM estimators share: their options and their fitted attributes."""

from typing import Any

from sklearn.utils import Tags

from marginfold.estimators.base import MarginClassifier
from marginfold.estimators.parameters import (
    check_choice,
    check_flag,
    check_n_jobs,
    check_number,
)
from marginfold.estimators.svm.kernels import check_kernel
from marginfold.estimators.svm.multi_class import (
    MULTI_CLASS,
)
from marginfold.estimators.svm.options import SOLVERS, SVMOptions, check_settings
from marginfold.estimators.svm.spaces import SpaceOptions
from marginfold.models.attributes import View
from marginfold.rows.kernel.functions import KernelFunction


class BaseSVM(MarginClassifier):
    """The parameters and attributes of an SVM classifier."""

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

    support_ = View("decider.support.rows")
    dual_coef_ = View("decider.support.dual_coef")
    support_vectors_ = View("decider.vectors")
    gamma_ = View("decider.gamma")
    pairs_ = View("classes.pairs")
    dual_gap_ = View("training.gaps")
    n_passes_ = View("training.n_passes")

    def _options(self) -> SVMOptions:
        settings = check_settings(self.tol, self.max_iter, self.solver, self.screening, SOLVERS)
        space = SpaceOptions(
            check_kernel(self.kernel, self.degree, self.coef0),
            check_flag("fit_intercept", self.fit_intercept),
            settings.solver,
            check_number("cache_size", self.cache_size, 0.0, ends="()"),
        )
        multi_class = check_choice("multi_class", self.multi_class, MULTI_CLASS)
        return SVMOptions(space, settings, multi_class, check_n_jobs(self.n_jobs))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = KernelFunction(self.kernel).is_precomputed
        return tags
