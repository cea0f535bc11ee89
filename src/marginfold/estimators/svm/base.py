"""What the two SVM estimators share: their parameters and their fitted attributes."""

from typing import Any

from sklearn.utils import Tags

from marginfold.estimators.base import MarginClassifier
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = KernelFunction(self.kernel).is_precomputed
        return tags
