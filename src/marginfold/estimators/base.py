"""What every classifier shares: preparing a fit, and predicting from decision values."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags

from marginfold.estimators.labels import Targets, encode_targets
from marginfold.models.validation import new_rows, training_rows
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.lazy import is_lazy, refuse_lazy
from marginfold.tuning.held_out import predicted_codes

_VALUES_PER_BLOCK = 1 << 17


class MarginClassifier(ClassifierMixin, BaseEstimator):
    """A one-against-rest classifier. It is linear unless a subclass overrides `_decide`."""

    class_weight: Any
    classes_: Array
    coef_: Array
    intercept_: Array

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> tuple[Matrix, Targets]:
        """Check the training data, and record its columns and classes."""
        X = training_rows(self, X)
        targets = encode_targets(y, X.shape[0], sample_weight, self.class_weight)
        self.classes_ = targets.classes
        return X, targets

    def _fit_lazy(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        """Fit to a Dask collection, if this classifier can."""
        refuse_lazy(type(self).__name__, X)

    def _decide(self, X: Matrix) -> Array:
        """Return the decision values of checked rows, shaped (n_samples, n_problems)."""
        return linear_values(X, self.coef_, self.intercept_)

    def decision_function(self, X: Any) -> Array:
        """Score each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, one score, which is positive for `classes_[1]`.
        """
        if is_lazy(X):
            return _on_dask().lazily(self, "decision_function", X)
        values = self._decide(new_rows(self, X))
        return values[:, 0] if values.shape[1] == 1 else values

    def predict(self, X: Any) -> Array:
        """Give each row the class with the highest score.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        if is_lazy(X):
            return _on_dask().lazily(self, "predict", X)
        values = self.decision_function(X)
        return self.classes_[predicted_codes(values.reshape(len(values), -1))]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure the accuracy.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.

        Returns
        -------
        float
            The share of rows that `predict` gets right.
        """
        if is_lazy(X):
            return _on_dask().lazy_accuracy(self, X, y, sample_weight)
        return super().score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _on_dask() -> Any:
    from marginfold.estimators import lazy  # Dask is optional.

    return lazy


def linear_values(X: Matrix, coef: Array, intercept: Array, rows: Array | None = None) -> Array:
    """Return `X[rows] @ coef.T + intercept`, summed in float64, copying only small blocks of X."""
    if rows is None and (X.dtype == np.float64 or X.size <= _VALUES_PER_BLOCK):
        values = X @ coef.T
    else:
        dense = isinstance(X, np.ndarray)
        # SciPy would copy weights that are not in this order for every block.
        weights = coef.T if dense else np.ascontiguousarray(coef.T)
        values = np.empty((X.shape[0] if rows is None else len(rows), len(coef)))
        step = max(16, _VALUES_PER_BLOCK * X.shape[0] // max(1, X.size))
        for start in range(0, len(values), step):
            block = slice(start, start + step)
            part = X[block if rows is None else rows[block]]
            values[block] = part.astype(np.float64, copy=False) @ weights
    values += intercept
    return values
