"""The default classifier, and the one that `marginfold train` runs."""

from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

import marginfold
from marginfold.estimators.auto.base import AutoEstimator
from marginfold.estimators.auto.descriptions import described
from marginfold.estimators.auto.examples import Examples
from marginfold.estimators.blend.classifier import BlendClassifier
from marginfold.estimators.blend.search import KERNELS
from marginfold.estimators.per_class import PerClassClassifier
from marginfold.models.attributes import View, with_model
from marginfold.models.threshold import check_aim
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.runtime.parameters import check_choice, check_flag
from marginfold.tables.layout import Layout
from marginfold.tuning.held_out import winners
from marginfold.tuning.targets import Targets, encode_targets, plain_labels

_KERNEL_TAUS = (0.0, 0.5)


def _has_probabilities(estimator: "AutoClassifier") -> bool:
    """A model that an earlier release saved has none."""
    return "model_" not in vars(estimator) or hasattr(estimator.classifier_, "predict_proba")


@described
class AutoClassifier(ClassifierMixin, AutoEstimator):
    """A classifier of raw data that chooses among linear and kernel SVMs, or averages a few.

    Parameters
    ----------
    kernel : {"auto", "linear", "rbf", "laplacian", "poly"}, default="auto"
        "auto" tries the linear SVM, RBF, and the Laplacian kernel on ranks.
    scoring : str or callable, default=None
        A scikit-learn scorer to choose by. None is the log-loss.
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows.
    precision : float, default=None
        Set the threshold at which the rarer of two classes has this precision on held-out rows.
    recall : float, default=None
        The same for its recall. With neither, the answer is the most probable class.
    $data_parameters
    taus : array-like, default=None
        Try the pinball loss at these values, in place of the hinge and its square.
    method : {"svm", "ho-kashyap"}, default="svm"
        "ho-kashyap" is `HoKashyapClassifierCV`, which is linear.
    select : bool, default=False
        Give each class its own features, by `OFRSelector`, and its own tuning. The kernel "auto"
        is then linear.
    $last_parameters

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    $search_attributes
    threshold_ : float
        With two classes, the probability above which the rarer is the answer.
    $data_attributes
    classifier_ : estimator
        The fitted last step.
    """

    classifier_ = View("final")
    classes_ = View("final.classes_")
    cv_results_ = View("final.cv_results_")
    best_params_ = View("final.best_params_")
    best_score_ = View("final.best_score_")
    threshold_ = View("final.model_.threshold")
    dual_gap_ = View("final.dual_gap_")

    def __init__(
        self,
        kernel: str = "auto",
        *,
        scoring: Any = None,
        class_weight: Any = None,
        precision: float | None = None,
        recall: float | None = None,
        columns: Sequence[str] | Mapping[str, str] | None = None,
        drop: Sequence[str] | None = None,
        text: Sequence[str] | None = None,
        features: Any = None,
        rate: float | None = None,
        taus: Sequence[float] | None = None,
        method: str = "svm",
        select: bool = False,
        layout: Layout | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.scoring = scoring
        self.class_weight = class_weight
        self.precision = precision
        self.recall = recall
        self.columns = columns
        self.drop = drop
        self.text = text
        self.features = features
        self.rate = rate
        self.taus = taus
        self.method = method
        self.select = select
        self.layout = layout
        self.n_jobs = n_jobs

    @property
    def _tidies_rows(self) -> bool:  # type: ignore[override]
        # The papers' methods see the rows as they are, so that `compare` gives the same figures.
        return self.method == "svm" and not self.select

    @property
    def _blends_freely(self) -> bool:
        return self._tidies_rows and self.kernel == "auto" and self.taus is None

    def _target(self, y: Any, n_rows: int, sample_weight: Any) -> Targets:
        targets = encode_targets(y, n_rows, sample_weight)
        check_aim(self.precision, self.recall, len(targets.classes))
        return targets

    def _fit_final(self, final: Any, data: Examples) -> Any:
        final = super()._fit_final(final, data)
        return with_model(final, final.model_.aimed(self.precision, self.recall))

    def _final_step(self) -> Any:
        kernel = check_choice("kernel", self.kernel, KERNELS)
        method = check_choice("method", self.method, ("svm", "ho-kashyap"))
        select = check_flag("select", self.select)
        shared = {"scoring": self.scoring, "class_weight": self.class_weight, "n_jobs": self.n_jobs}
        if method == "svm" and not select:
            return BlendClassifier(kernel, taus=self.taus, **shared)
        shared["probability"] = True
        kernel = "linear" if kernel == "auto" else kernel
        if method == "svm":
            taus = (0.0,) if kernel == "linear" else _KERNEL_TAUS
            final = marginfold.SVMClassifierCV(
                taus=taus if self.taus is None else self.taus,
                kernel=kernel,
                # With coef0 = 0 a polynomial has only its highest degree, and cannot draw a circle.
                coef0=float(kernel == "poly"),
                **shared,
            )
        elif kernel == "linear" and self.taus is None:
            final = marginfold.HoKashyapClassifierCV(**shared)
        else:
            raise InputError("A kernel and taus need method='svm'; Ho-Kashyap is linear.")
        return PerClassClassifier(marginfold.OFRSelector(), final, self.n_jobs) if select else final

    def decision_function(self, X: Any) -> Array:
        """Score each row, in log-odds, less those of any threshold.

        Parameters
        ----------
        X : DataFrame, matrix, windows, or a dict for one row
            Raw rows. The columns of a frame are matched by name.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, one score, which is positive for `classes_[1]`.
        """
        return self._answer("decision_function", X)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Give the probability of each class.

        Parameters
        ----------
        X : DataFrame, matrix, windows, or a dict for one row
            Raw rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return self._answer("predict_proba", X)

    def predict(self, X: Any) -> Array:
        """Give each row the class with the highest score.

        Parameters
        ----------
        X : DataFrame, matrix, windows, or a dict for one row
            Raw rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        scores = self.decision_function(X)
        return self.classes_[winners(scores)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows, weighted by `sample_weight`, that `predict` gets right."""
        return super().score(X, plain_labels(y), sample_weight)
