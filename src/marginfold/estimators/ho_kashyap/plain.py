"""The Ho–Kashyap classifier."""

from typing import Any, Self

import numpy as np

from marginfold.estimators.base import MarginClassifier
from marginfold.estimators.training_set import TrainingSet
from marginfold.ho_kashyap.basis import check_size, orthonormal_basis
from marginfold.ho_kashyap.training import Rule, Trained, train
from marginfold.models.attributes import View
from marginfold.models.classes import Classes
from marginfold.models.classifier import ClassifierModel
from marginfold.models.deciders import Planes
from marginfold.models.fitting import Iterations
from marginfold.runtime.parameters import check_count, check_flag, check_number
from marginfold.runtime.tasks import map_tasks

# Multiplications that take about a millisecond.
BRIEF_WORK = 5e6


class HoKashyapClassifier(MarginClassifier):
    """A linear classifier trained by the Ho–Kashyap rule, one class against the rest.

    The rule fits margins by least squares, raises the margins that the fit exceeds, and repeats.
    Iteration 1 is plain least squares.

    Parameters
    ----------
    max_iter : int, default=1000
        The most iterations to run.
    learning_rate : float in (0, 1), default=0.5
        A margin rises by twice this share of its excess.
    alpha : float, default=0.0
        The ridge: `alpha` times the squared length of `coef_` joins the sum of squared errors.
        The intercept is not penalised.
    stop_when_separated : bool, default=True
        Stop once the training rows are separated, or once more iterations cannot separate them.
        If False, run exactly `max_iter` iterations.
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows. "balanced" gives all classes the same total.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    coef_ : ndarray of shape (n_problems, n_features)
        The weights. There is one problem for two classes, and otherwise one for each class.
    intercept_ : ndarray of shape (n_problems,)
        The intercepts.
    n_iter_ : int
        The most iterations that any problem ran.
    outcomes_ : list of str
        How each problem ended: "separated", "not separable", "converged" (with a ridge, which
        leaves separability open) or "max_iter".
    separable_ : bool or None
        True if every problem was separated, False if one cannot be, and None if that is open.
    """

    outcomes_ = View("training.outcomes")
    separable_ = View("training.separable", or_none=True)

    def __init__(
        self,
        max_iter: int = 1000,
        *,
        learning_rate: float = 0.5,
        alpha: float = 0.0,
        stop_when_separated: bool = True,
        class_weight: Any = None,
    ) -> None:
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.alpha = alpha
        self.stop_when_separated = stop_when_separated
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the classifier.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A row of weight k counts as k copies of it.

        Returns
        -------
        self
            The fitted estimator.
        """
        rule = checked_rule(self)
        alpha = check_number("alpha", self.alpha, 0)
        stop_early = check_flag("stop_when_separated", self.stop_when_separated)
        self.model_ = fit_rule(self._training_set(X, y, sample_weight), alpha, rule, stop_early)
        return self


def checked_rule(estimator: Any) -> Rule:
    """Check the parameters that both Ho–Kashyap estimators have."""
    return Rule(
        check_count("max_iter", estimator.max_iter),
        check_number("learning_rate", estimator.learning_rate, 0, 1, "()"),
    )


def fit_rule(data: TrainingSet, alpha: float, rule: Rule, stop_early: bool) -> ClassifierModel:
    """Train on all rows."""
    X, targets, weights = data.X, data.targets, data.targets.weights()
    check_size(X, weights)

    def work(*_: None) -> Trained:
        return train(
            orthonormal_basis(X, weights), targets.positive_rows(), alpha, rule, stop_early
        )

    n_rows, n_features = X.shape
    passes = 2 * rule.max_iter * targets.n_problems + 4 * min(X.shape)
    [trained] = map_tasks(work, None, [None], brief=n_rows * n_features * passes < BRIEF_WORK)
    planes, n_iter = Planes(trained.coef, trained.intercept), int(np.max(trained.n_iter))
    training = Iterations(trained.outcomes, n_iter)
    return ClassifierModel(data.columns, planes, Classes(targets.classes), training)
