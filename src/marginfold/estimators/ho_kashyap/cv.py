"""The Ho–Kashyap classifier with early stopping."""

from typing import Any

from marginfold.estimators.base import MarginClassifier
from marginfold.estimators.ho_kashyap.family import HoKashyapFamily
from marginfold.estimators.ho_kashyap.plain import HoKashyapClassifier, checked_rule, fit_rule
from marginfold.estimators.training_set import TrainingSet
from marginfold.estimators.trials import Tunable
from marginfold.estimators.tuned import Tuned
from marginfold.ho_kashyap.basis import check_size
from marginfold.ho_kashyap.ridges import default_alphas
from marginfold.models.attributes import View
from marginfold.models.classifier import ClassifierModel
from marginfold.runtime.arrays import Array
from marginfold.runtime.parameters import check_choice, check_numbers
from marginfold.tuning.grid import Grid
from marginfold.tuning.results import before_first_drop


class HoKashyapClassifierCV(MarginClassifier, Tuned):
    """The Ho–Kashyap rule, stopped at the iteration that scores best on held-out rows.

    Neither the folds nor the refit stop when their training rows are separated. Ties go to the
    largest ridge, then to the fewest iterations.

    Parameters
    ----------
    max_iter : int, default=1000
        Every number of iterations from 1 to this is scored.
    cv : "auto", "loo", int, splitter or list of splits, default="auto"
        The folds. "auto" is exact leave-one-out where that is cheap, and otherwise five-fold.
    stopping : {"best", "first_rise"}, default="best"
        Take the best score of all, or the best before the held-out error first rises.
    scoring : str or callable, default=None
        A scikit-learn scorer or its name. None is accuracy.
    probability : bool, default=False
        Fit a link to the winner's held-out scores. `decision_function` then gives log-odds, which
        `predict` and `predict_proba` both follow, and `scoring` may ask for probabilities.
    alphas : array-like of float, default=None
        The ridges to try. None is no ridge, unless there are at least half as many features as
        distinct rows: then it is a grid on the scale of the data.
    learning_rate : float in (0, 1), default=0.5
        A margin rises by twice this share of its excess.
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows. "balanced" gives all classes the same total.
    n_jobs : int, default=None
        The number of threads. None is every core.

    Attributes
    ----------
    n_iter_ : int
        The chosen number of iterations.
    alpha_ : float
        The chosen ridge.
    best_params_ : dict
        The same two, as `max_iter` and `alpha`.
    best_score_ : float
        Their held-out score. As the best of many, it overstates the score on new data.
    best_index_ : int
        Their row in `cv_results_`.
    cv_results_ : dict
        GridSearchCV's results, with one row for each ridge and number of iterations.
    n_splits_ : int
        The number of folds.
    classes_, coef_, intercept_, outcomes_, separable_
        As for `HoKashyapClassifier`, after exactly `n_iter_` iterations on all rows.
    """

    alpha_ = View("search.best_params", key="alpha")
    outcomes_ = View("training.outcomes")
    separable_ = View("training.separable", or_none=True)

    def __init__(
        self,
        max_iter: int = 1000,
        *,
        cv: Any = "auto",
        stopping: str = "best",
        scoring: Any = None,
        probability: bool = False,
        alphas: Any = None,
        learning_rate: float = 0.5,
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.max_iter = max_iter
        self.cv = cv
        self.stopping = stopping
        self.scoring = scoring
        self.probability = probability
        self.alphas = alphas
        self.learning_rate = learning_rate
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def _method(self, data: TrainingSet) -> Tunable:
        X, rule, weights = data.X, checked_rule(self), data.targets.weights()
        check_choice("stopping", self.stopping, ("best", "first_rise"))
        check_size(X, weights)
        if self.alphas is None:
            alphas = default_alphas(X, weights)
        else:
            alphas = check_numbers("alphas", self.alphas, 0)[::-1]
        family = HoKashyapFamily(X, data.targets, alphas, rule, self.n_jobs)

        def refit(params: dict[str, Any]) -> ClassifierModel:
            stopped = rule._replace(max_iter=params["max_iter"])
            return fit_rule(data, params["alpha"], stopped, stop_early=False)

        return Tunable(Grid(family.grid), lambda _: family, refit, self._plain)

    def _plain(self, params: dict[str, Any]) -> HoKashyapClassifier:
        return HoKashyapClassifier(
            **params,
            learning_rate=self.learning_rate,
            stop_when_separated=False,
            class_weight=self.class_weight,
        )

    def _eligible(self, scores: Array) -> Array:
        if self.stopping == "first_rise":
            return before_first_drop(scores.reshape(-1, self.max_iter)).ravel()
        return super()._eligible(scores)
