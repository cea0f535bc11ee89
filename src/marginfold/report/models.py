"""Find the classifiers inside a fitted model."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from marginfold.estimators.auto.base import AutoEstimator
from marginfold.runtime.arrays import Array


class Part(NamedTuple):
    """A classifier, and the one class that it is for, or None if it serves all."""

    label: Any
    classifier: Any


def last_step(model: Any) -> Any:
    """Return what follows the preparation in an Auto estimator or a pipeline."""
    check_is_fitted(model)
    if isinstance(model, AutoEstimator):
        return model.model_.final
    return last_step(model[-1]) if isinstance(model, Pipeline) else model


def parts_of(model: Any) -> list[Part]:
    """Return the model's one classifier, or each class's own."""
    classifier = last_step(model)
    if isinstance(classifier, OneVsRestClassifier):
        own = [last_step(estimator) for estimator in classifier.estimators_]
    else:
        own = getattr(classifier, "classifiers_", [classifier])
    if len(own) == 1:
        return [Part(None, own[0])]
    return [Part(*pair) for pair in zip(classifier.classes_, own, strict=True)]


def linear_weights(classifier: Any) -> Array | None:
    """Return a row of weights for each score, over all input columns; None for a kernel."""
    if not hasattr(classifier, "classes_"):
        return None  # Shuffling measures a number in its own units.
    if not hasattr(classifier, "classifiers_"):
        weights = getattr(classifier, "coef_", None)
        n_scores = 1 if len(classifier.classes_) == 2 else len(classifier.classes_)
        by_pairs = getattr(classifier, "multi_class", None) == "ovo" and n_scores > 1
        return None if weights is None or by_pairs else weights
    weights = np.zeros((len(classifier.classifiers_), classifier.n_features_in_))
    for row, columns, own in zip(
        weights, classifier.features_, classifier.classifiers_, strict=True
    ):
        if not hasattr(own, "coef_"):
            return None
        row[columns] = own.coef_[0]
    return weights
