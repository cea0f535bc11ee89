"""One against the rest, with its own features and tuning for each class."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from marginfold.estimators.base import MarginClassifier
from marginfold.estimators.labels import Targets
from marginfold.estimators.parameters import check_n_jobs
from marginfold.models.attributes import View
from marginfold.models.classes import Classes
from marginfold.models.classifier import ClassifierModel
from marginfold.models.composite import PerClass, take_columns
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.tasks import map_tasks


class PerClassClassifier(MarginClassifier):
    """Select features and fit a classifier for each class against the rest.

    Unlike scikit-learn's wrapper around a pipeline, this passes groups and weights down with no
    routing, and can be stored in a model file.

    Parameters
    ----------
    selector : selector or None
        Chooses each class's features. None keeps them all.
    classifier : classifier
        Is fitted to each class's features, with label 1 for the class and 0 for the rest.
    n_jobs : int, default=None
        The number of threads. None is every core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    features_ : list of ndarray
        The column indices of each class. Two classes share one entry, that of `classes_[1]`.
    classifiers_ : list of classifier
        The matching fitted classifiers.
    """

    class_weight = None

    features_ = View("decider.features")
    classifiers_ = View("decider.classifiers")

    def __init__(self, selector: Any, classifier: Any, n_jobs: int | None = None) -> None:
        self.selector = selector
        self.classifier = classifier
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit each class's selector and classifier.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Passed to the selector and the classifier.
        groups : array-like of shape (n_samples,), default=None
            Passed to a classifier that tunes itself.

        Returns
        -------
        self
            The fitted estimator.
        """
        if isinstance(getattr(self.classifier, "class_weight", None), Mapping):
            raise ValueError(
                "Each class is set against the rest, so class_weight must be None or 'balanced'."
            )
        X, columns, targets = self._training_set(X, y, sample_weight)
        job = _Job(self, X, targets, groups if hasattr(self.classifier, "cv") else None)
        fits = map_tasks(_fit_class, job, range(targets.n_problems), check_n_jobs(self.n_jobs))
        decider = PerClass(columns.count, [kept for kept, _ in fits], [one for _, one in fits])
        self.model_ = ClassifierModel(columns, decider, Classes(targets.classes))
        return self


def select_features(selector: Any, X: Matrix, y: Array, **fit_params: Any) -> Array:
    """Return the indices of the columns that a fresh copy of `selector` keeps."""
    if selector is None:
        return np.arange(X.shape[1])
    return clone(selector).fit(X, y, **fit_params).get_support(indices=True)


class _Job(NamedTuple):
    parent: PerClassClassifier
    X: Matrix
    targets: Targets
    groups: Any


def _fit_class(job: _Job, problem: int) -> tuple[Array, Any]:
    y, weights = (job.targets.signs(problem) > 0).astype(int), job.targets.sample_weight
    params = {} if weights is None else {"sample_weight": weights}
    features = select_features(job.parent.selector, job.X, y, **params)
    if job.groups is not None:
        params["groups"] = job.groups
    return features, clone(job.parent.classifier).fit(take_columns(job.X, features), y, **params)
