"""One against the rest, with its own features and tuning for each class."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from marginfold.estimators.base import MarginClassifier
from marginfold.models.attributes import View
from marginfold.models.classes import Classes
from marginfold.models.classifier import ClassifierModel
from marginfold.models.composite import PerClass, take_columns
from marginfold.models.link import Link
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.errors import InputError
from marginfold.runtime.parameters import check_n_jobs
from marginfold.runtime.tasks import map_tasks
from marginfold.tuning.targets import Targets, encode_targets


class PerClassClassifier(MarginClassifier):
    """Select features and fit a classifier for each class against the rest.

    Unlike scikit-learn's wrapper around a pipeline, this passes groups and weights down with no
    routing, and can be stored in a model file.

    Parameters
    ----------
    selector : selector, list of arrays or None
        Chooses each class's features, or lists them. None keeps them all.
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
    # Errors that leave a class without a classifier, and with scores of NaN.
    passes_over: tuple[type[Exception], ...] = ()

    features_ = View("decider.features")
    classifiers_ = View("decider.classifiers")

    def __init__(self, selector: Any, classifier: Any, n_jobs: int | None = None) -> None:
        self.selector = selector
        self.classifier = classifier
        self.n_jobs = n_jobs

    @property
    def probability(self) -> bool:  # type: ignore[override]
        """Whether each class's classifier has a link, and so the whole."""
        return bool(getattr(self.classifier, "probability", False))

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
            raise InputError(
                "Each class is set against the rest, so class_weight must be None or 'balanced'."
            )
        X, columns, targets = self._training_set(X, y, sample_weight)
        n_jobs, features = check_n_jobs(self.n_jobs), self.selector
        if not isinstance(features, list):
            features = _select(self.selector, X, targets, n_jobs)
        job = _Job(self, X, targets, features, groups if hasattr(self.classifier, "cv") else None)
        classifiers = map_tasks(_fit_class, job, range(targets.n_problems), n_jobs, share=1.0)
        decider = PerClass(columns.count, features, classifiers)
        model = ClassifierModel(columns, decider, Classes(targets.classes))
        if self.probability:
            tradeoff = classifiers[0].model_.tradeoff if len(classifiers) == 1 else None
            model = replace(model, link=Link(1.0, np.zeros(len(classifiers))), tradeoff=tradeoff)
        self.model_ = model
        return self


def select_for_each_class(selector: Any, X: Matrix, y: Array) -> list[Array]:
    """Return the columns that `PerClassClassifier` would choose, for several of them to share."""
    return _select(selector, X, encode_targets(y, X.shape[0]), None)


def _select(selector: Any, X: Matrix, targets: Targets, n_jobs: int | None) -> list[Array]:
    if selector is None:
        return [np.arange(X.shape[1])] * targets.n_problems
    return map_tasks(_select_class, (selector, X, targets), range(targets.n_problems), n_jobs)


def _select_class(job: tuple[Any, Matrix, Targets], problem: int) -> Array:
    selector, X, targets = job
    return clone(selector).fit(X, **_against_rest(targets, problem)).get_support(indices=True)


def _against_rest(targets: Targets, problem: int) -> dict[str, Array]:
    weights = {} if targets.sample_weight is None else {"sample_weight": targets.sample_weight}
    return {"y": (targets.signs(problem) > 0).astype(int), **weights}


class _Job(NamedTuple):
    parent: PerClassClassifier
    X: Matrix
    targets: Targets
    features: list[Array]
    groups: Any


def _fit_class(job: _Job, problem: int) -> Any:
    params = _against_rest(job.targets, problem)
    if job.groups is not None:
        params["groups"] = job.groups
    try:
        return clone(job.parent.classifier).fit(
            take_columns(job.X, job.features[problem]), **params
        )
    except job.parent.passes_over:
        return None
