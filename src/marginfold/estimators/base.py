"""What every classifier shares: preparing a fit, and predicting from decision values."""

from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from marginfold.estimators.lazy import lazy_on_dask
from marginfold.estimators.training_set import TrainingSet, training_set
from marginfold.models.attributes import Fitted, View
from marginfold.models.classifier import ClassifierModel
from marginfold.runtime.arrays import Array
from marginfold.runtime.lazy import is_lazy
from marginfold.runtime.parameters import check_n_jobs
from marginfold.tuning.held_out import predicted_codes
from marginfold.tuning.targets import plain_labels


def _has_link(estimator: "MarginClassifier") -> bool:
    fitted = "model_" in vars(estimator)
    return estimator.model_.link is not None if fitted else bool(estimator.probability)


class MarginClassifier(ClassifierMixin, BaseEstimator):
    """A classifier whose fitted state is one `ClassifierModel`."""

    class_weight: Any
    probability = False
    n_jobs: int | None = None

    model_ = Fitted(ClassifierModel)
    n_features_in_ = View("columns.count")
    feature_names_in_ = View("columns.names")
    classes_ = View("classes.labels")
    coef_ = View("decider.coef")
    intercept_ = View("decider.intercept")
    n_iter_ = View("training.n_iter")

    def _training_set(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        return training_set(type(self).__name__, X, y, sample_weight, self.class_weight)

    @lazy_on_dask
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
        rows = self.model_.columns.new_rows(X, type(self).__name__)
        values = self.model_.scores(rows, check_n_jobs(self.n_jobs))
        return values[:, 0] if values.shape[1] == 1 else values

    @lazy_on_dask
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
        values = self.decision_function(X)
        return self.model_.classes.labels[predicted_codes(values.reshape(len(values), -1))]

    @available_if(_has_link)
    @lazy_on_dask
    def predict_proba(self, X: Any) -> Array:
        """Give the probability of each class, if the estimator has a link.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        scores = self.decision_function(X)
        return self.model_.probabilities(scores)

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
        if not is_lazy(X):
            return super().score(X, plain_labels(y), sample_weight)
        from marginfold.distributed.predict import mean_score  # Dask is optional.

        self.decision_function(X)  # Checks the columns, and reads nothing.
        return mean_score(self.score, X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
