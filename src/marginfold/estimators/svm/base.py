"""What the SVM estimators share: their parameters, their fitted attributes, and a plain fit."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from marginfold.estimators.base import MarginClassifier
from marginfold.estimators.svm.fit import fit_svm
from marginfold.estimators.svm.kernels import check_gamma, gamma_value
from marginfold.estimators.svm.multi_class import MULTI_CLASS
from marginfold.estimators.svm.options import CLASS_LOSSES, SVMOptions, svm_options
from marginfold.estimators.svm.spaces import make_spaces
from marginfold.models.attributes import View
from marginfold.rows.kernel.functions import KernelFunction
from marginfold.runtime.lazy import is_lazy
from marginfold.runtime.parameters import check_choice, check_flag

# With the pinball loss every row is a support vector, so a solve reads as much as several do.
_SOLVES_IN_PINBALL = 4


class SupportVectors(BaseEstimator):
    """The attributes of any model that rests on support vectors."""

    kernel: Any

    support_ = View("decider.support.rows")
    dual_coef_ = View("decider.support.dual_coef")
    support_vectors_ = View("decider.vectors")
    gamma_ = View("decider.gamma")
    dual_gap_ = View("training.gaps")
    n_passes_ = View("training.n_passes")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = KernelFunction(self.kernel).is_precomputed
        return tags


class BaseSVC(SupportVectors, MarginClassifier):
    """The options of an SVM classifier."""

    loss: str
    multi_class: str

    pairs_ = View("classes.pairs")

    def _options(self) -> SVMOptions:
        loss = check_choice("loss", self.loss, CLASS_LOSSES)
        return svm_options(self, loss, check_choice("multi_class", self.multi_class, MULTI_CLASS))


def fit_setting(svm: Any, params: dict[str, float], X: Any, y: Any, sample_weight: Any) -> Any:
    """Return the model of a classifier or a regressor, whose loss has the checked `params`."""
    options, gamma = svm._options(), check_gamma("gamma", svm.gamma)
    warm = check_flag("warm_start", svm.warm_start) and "model_" in vars(svm)
    if is_lazy(X):
        from marginfold.distributed.collections import labelled_blocks  # Dask is optional.
        from marginfold.estimators.svm.on_blocks import check_suited, fit_on_blocks

        check_suited(svm, params["C"])
        return fit_on_blocks(svm, labelled_blocks(type(svm).__name__, X, y, sample_weight), params)
    data, function = svm._training_set(X, y, sample_weight), options.space.function
    if function.has_gamma:
        params["gamma"] = gamma_value(gamma, function, data.X, data.targets.sample_weight)
    gammas, n_solves = [params.get("gamma", 1.0)], data.targets.n_problems
    if params.get("tau") and not function.is_linear:
        n_solves *= _SOLVES_IN_PINBALL
    (space,) = make_spaces(data.X, options.space, gammas, n_solves, options.n_jobs)
    return fit_svm(data, space, options, params, svm.model_.decider if warm else None)
