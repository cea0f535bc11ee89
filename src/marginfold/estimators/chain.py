"""The whole way from raw rows to a class: signal features, preparation, classifier."""

from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import has_fit_parameter

from marginfold.models.attributes import Fitted, View
from marginfold.models.composite import Steps
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.progress import portion
from marginfold.tables.layout import Layout
from marginfold.tuning.held_out import predicted_codes
from marginfold.tuning.targets import plain_labels

_WINDOWS_IN_BLOCK = 16_384
# Roughly their part of a fit's time, for the progress display.
_SHARE_OF_FEATURES = 0.2


class Chain(ClassifierMixin, BaseEstimator):
    """A classifier together with the preparation of its input, as `marginfold train` saves it.

    Parameters
    ----------
    preparation : transformer
        Imputes, encodes and scales: a `ColumnEncoder` for frames, a `Scaler` for matrices.
    classifier : classifier
        Fitted on the prepared rows.
    features : transformer or None
        Turns each window into a row, before the preparation.
    layout : Layout or None
        How the training file was laid out, for `marginfold predict`.

    Attributes
    ----------
    features_, preparation_, classifier_ : estimator
        The fitted steps. `features_` is None unless the rows are windows.
    classes_ : array
        The labels, in the order of the scores.
    """

    model_ = Fitted(Steps)
    features_ = View("features", or_none=True)
    preparation_ = View("preparation")
    classifier_ = View("classifier")
    classes_ = View("classifier.classes_")

    def __init__(
        self,
        preparation: Any,
        classifier: Any,
        features: Any = None,
        layout: Layout | None = None,
    ) -> None:
        self.preparation = preparation
        self.classifier = classifier
        self.features = features
        self.layout = layout

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit each step.

        Parameters
        ----------
        X : DataFrame, matrix or windows
            The raw rows.
        y : array of shape (n_samples,)
            Their classes.
        groups : array of shape (n_samples,) or None
            Rows with equal values stay in one fold while the classifier tunes itself.
        """
        with portion(0.0 if self.features is None else _SHARE_OF_FEATURES):
            features, preparation, rows = self.fit_preparation(X)
        tunes = groups is not None and has_fit_parameter(self.classifier, "groups")
        with portion(1.0 if features is None else 1 - _SHARE_OF_FEATURES):
            classifier = clone(self.classifier).fit(
                rows, y, **({"groups": groups} if tunes else {})
            )
        self.model_ = Steps(features, preparation, classifier)
        return self

    def fit_preparation(self, X: Any) -> tuple[Any, Any, Matrix]:
        """Return fitted copies of `features` and `preparation`, and the rows that they make."""
        features = None if self.features is None else clone(self.features).fit(X)
        rows = _transformed(features, X)
        preparation = clone(self.preparation).fit(rows)
        return features, preparation, _transformed(preparation, rows)

    def prepare(self, X: Any) -> Matrix:
        """Return the matrix that the classifier sees.

        Parameters
        ----------
        X : DataFrame, matrix or windows
            Raw rows. The columns of a frame are matched by name.
        """
        return _transformed(self.preparation_, _transformed(self.features_, X))

    def feature_names(self) -> Array:
        """Return a name for each column of the prepared matrix."""
        given = None if self.features_ is None else self.features_.get_feature_names_out()
        return self.preparation_.get_feature_names_out(given)

    def decision_function(self, X: Any) -> Array:
        """Return a score for each class, or with two classes one score for `classes_[1]`.

        Parameters
        ----------
        X : DataFrame, matrix or windows
            Raw rows.
        """
        if self.features_ is None or len(X) <= _WINDOWS_IN_BLOCK:
            return self.classifier_.decision_function(self.prepare(X))
        blocks = (X[i : i + _WINDOWS_IN_BLOCK] for i in range(0, len(X), _WINDOWS_IN_BLOCK))
        return np.concatenate([self.decision_function(block) for block in blocks])

    def predict(self, X: Any) -> Array:
        """Return the class with the highest score.

        Parameters
        ----------
        X : DataFrame, matrix or windows
            Raw rows.
        """
        scores = self.decision_function(X)
        return self.classes_[winners(scores)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows, weighted by `sample_weight`, that `predict` gets right."""
        return super().score(X, plain_labels(y), sample_weight)


def _transformed(step: Any, X: Any) -> Any:
    """Steps hand on plain matrices, whatever output the user has asked of transformers."""
    if step is None:
        return X
    with config_context(transform_output="default"):
        return step.transform(X)


def winners(scores: Array) -> Array:
    """Return the position of each row's class, from what `decision_function` gave."""
    return predicted_codes(scores.reshape(len(scores), -1))
