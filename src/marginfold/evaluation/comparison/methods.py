"""The five methods of the comparison, and an estimator that fits them all to the same rows."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

import marginfold
from marginfold.estimators.labels import encode_targets
from marginfold.estimators.per_class import PerClassClassifier, select_features
from marginfold.evaluation.comparison.clock import work_time
from marginfold.ho_kashyap.basis import TooLargeError
from marginfold.models.attributes import with_model
from marginfold.models.classes import Classes
from marginfold.models.classifier import ClassifierModel
from marginfold.models.columns import Columns
from marginfold.models.composite import PerClass, take_columns
from marginfold.runtime.arrays import Array, Matrix
from marginfold.tuning.splits import stratified_splits

_PINBALL_TAUS = (0.1, 0.5, 1.0)
# The rule may never reach an end, so it is cut off, and later where iterations are cheap.
_SMALL_TABLE = 100_000


class Method(NamedTuple):
    """A column of the table. `make(X, folds)` is given the paper's five folds, or None."""

    name: str
    heading: tuple[str, str]
    make: Callable[[Matrix, Any], Any]
    missing: str
    tunes: bool


def _to_the_end(X: Matrix, folds: Any) -> Any:
    return marginfold.HoKashyapClassifier(10_000 if np.prod(X.shape) <= _SMALL_TABLE else 1000)


def _hard_margin(X: Matrix, folds: Any) -> Any:
    return marginfold.SVMClassifier(C=np.inf)


def _early_stopping(X: Matrix, folds: Any) -> Any:
    return marginfold.HoKashyapClassifierCV(cv="auto" if folds is None else "loo")


def _soft_margin(X: Matrix, folds: Any) -> Any:
    return marginfold.SVMClassifierCV(cv=folds or "auto")


def _pinball(X: Matrix, folds: Any) -> Any:
    return marginfold.SVMClassifierCV(taus=_PINBALL_TAUS, cv=folds or "auto")


METHODS = (
    Method("ho_kashyap", ("Ho-Kashyap", "to the end"), _to_the_end, "too large", False),
    Method("hard_margin", ("SVM", "hard margin"), _hard_margin, "not separable", False),
    Method("early_stopping", ("Ho-Kashyap", "stopped early"), _early_stopping, "too large", True),
    Method("soft_margin", ("SVM", "soft margin"), _soft_margin, "not separable", True),
    Method("pinball", ("SVM", "pinball loss"), _pinball, "not separable", True),
)


class Part(NamedTuple):
    """One classifier: for one class against the rest, or for all. None if it cannot be fitted."""

    problems: slice
    features: Array
    y: Array
    classifier: Any


class Panel(BaseEstimator):
    """Every method, sharing one selection of features. It ends a chain, in place of a classifier.

    A tuned method picks one setting for all classes, as `train` does, unless features are selected.
    """

    def __init__(self, select: bool, protocol: str) -> None:
        self.select = select
        self.protocol = protocol

    def fit(self, X: Matrix, y: Array, groups: Array | None = None) -> Self:
        """Fill `parts_` and `seconds_`, with an entry for each of `METHODS`."""
        targets = encode_targets(y, X.shape[0])
        self.classes_, self.n_problems_ = targets.classes, targets.n_problems
        self.n_features_in_ = X.shape[1]
        selector = marginfold.OFRSelector() if self.select else None
        each = [
            Part(slice(k, k + 1), select_features(selector, X, labels), labels, None)
            for k, labels in enumerate(targets.positive_rows().T.astype(np.int8))
        ]
        together = [Part(slice(None), np.arange(X.shape[1]), y, None)]
        self.features_ = [part.features for part in each]
        # The paper's folds are not stratified. Exactly even classes would favour a C so small that
        # leaving out one row hands every prediction to the other class.
        folds = stratified_splits(0 * targets.codes, groups) if self.protocol == "paper" else None
        self.parts_, self.seconds_ = [], []
        for method in METHODS:
            start = work_time()
            parts = together if method.tunes and not self.select else each
            self.parts_.append([_fitted(method, part, X, groups, folds) for part in parts])
            self.seconds_.append(work_time() - start)
        return self

    def scores(self, X: Matrix) -> Array:
        """Return scores shaped (n_methods, n_samples, n_classes), with NaN for a missing fit."""
        return self.gather(X, lambda method, part, columns: part.classifier.model_.scores(columns))

    def gather(self, X: Matrix, values_of: Callable[[int, Part, Matrix], Array]) -> Array:
        """Arrange as `scores` does the decision values that `values_of` gives for each part."""
        values = np.full((len(METHODS), X.shape[0], self.n_problems_), np.nan)
        for method, parts in enumerate(self.parts_):
            for part in parts:
                if part.classifier is not None:
                    found = values_of(method, part, take_columns(X, part.features))
                    values[method, :, part.problems] = found
        return np.concatenate([-values, values], axis=2) if self.n_problems_ == 1 else values

    def classifier(self, method: int) -> Any:
        """Return one method as a fitted classifier, or None if a class has no fit."""
        parts = self.parts_[method]
        if any(part.classifier is None for part in parts):
            return None
        if parts[0].problems == slice(None):
            return parts[0].classifier
        whole = PerClassClassifier(
            marginfold.OFRSelector() if self.select else None, parts[0].classifier
        )
        decider = PerClass(self.n_features_in_, self.features_, [part.classifier for part in parts])
        columns, classes = Columns(self.n_features_in_), Classes(self.classes_)
        return with_model(whole, ClassifierModel(columns, decider, classes))

    def settings(self, method: int) -> list[dict[str, Any]]:
        """Return what each of a method's classifiers chose, or how its training ended."""
        labels, found = self.classes_.tolist()[-self.n_problems_ :], []
        for part in self.parts_[method]:
            chosen = dict(getattr(part.classifier, "best_params_", {}))
            if isinstance(part.classifier, marginfold.HoKashyapClassifier):
                chosen = {
                    "max_iter": part.classifier.n_iter_,
                    "outcome": part.classifier.outcomes_[0],
                }
            if chosen:
                own = len(self.parts_[method]) > 1
                found.append({"class": labels[part.problems][0], **chosen} if own else chosen)
        return found


def _fitted(method: Method, part: Part, X: Matrix, groups: Array | None, folds: Any) -> Part:
    X = take_columns(X, part.features)
    params = {"groups": groups} if method.tunes else {}
    try:
        return part._replace(classifier=method.make(X, folds).fit(X, part.y, **params))
    except (marginfold.NotSeparableError, TooLargeError):
        return part
