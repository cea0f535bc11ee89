"""Run any scikit-learn scorer on held-out outcomes, with no refit."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names

from marginfold.estimators.labels import Targets
from marginfold.runtime.arrays import Array
from marginfold.runtime.tasks import check_stop
from marginfold.tuning.folds import Fold, Truth
from marginfold.tuning.held_out import Need, predicted_codes
from marginfold.tuning.metrics import Scorer, named_metric


class Refits(NamedTuple):
    """What it takes to fit a real candidate, for a scorer that looks inside one."""

    X: Any
    grid: dict[str, Array]
    plain: Callable[[dict[str, Any]], Any]


def make_scorer(scoring: Any, targets: Targets, truth: Truth, refits: Refits) -> Scorer:
    """Resolve `scoring`: None for accuracy, a scorer's name, or `scorer(estimator, X, y)`."""
    if scoring is None or isinstance(scoring, str):
        name = "accuracy" if scoring is None else scoring
        if metric := named_metric(name, truth, targets.classes.tolist()[1:] == [1]):
            return metric
        if scoring in get_scorer_names():
            scoring = get_scorer(scoring)
    if not callable(scoring):
        raise ValueError(
            "scoring must be None, a name from sklearn.metrics.get_scorer_names() or a function "
            f"scorer(estimator, X, y), not {scoring!r}."
        )
    if inspect.isfunction(scoring) and scoring.__module__.startswith("sklearn.metrics."):
        raise ValueError(f"{scoring.__name__} is a metric. Wrap it in make_scorer for scoring.")
    if _wraps_metric(scoring):
        need = _need_of(scoring, targets.classes)
        return _CalledScorer(need, scoring, targets, _takes_weights(scoring, targets), None)
    return _CalledScorer(Need.VALUES, scoring, targets, _takes_weights(scoring, targets), refits)


@dataclass
class _CalledScorer:
    """Calls a scorer for each candidate. Without `refits`, it reads nothing but predictions."""

    need: Need
    function: Callable[..., float]
    targets: Targets
    weighted: bool
    refits: Refits | None

    def score(self, outcomes: Array, rows: Array, candidates: Array, fold: Fold | None) -> Array:
        y = self.targets.classes[self.targets.codes[rows]]
        weights = {"sample_weight": self.targets.sample_weights()[rows]} if self.weighted else {}
        X = rows if self.refits is None else getattr(self.refits.X, "iloc", self.refits.X)[rows]
        known: dict[Any, float] = {}
        scores = np.empty(len(candidates))
        # With routing on, a scorer would refuse weights that it had not been told to request.
        with config_context(enable_metadata_routing=False):
            for at, (candidate, outcome) in enumerate(zip(candidates, outcomes, strict=True)):
                check_stop()
                # Neighbouring candidates often predict the same classes.
                key = outcome.tobytes() if self.need is Need.CLASS else candidate
                if key not in known:
                    stand_in = _StandIn(self, candidate, fold, X, outcome)
                    known[key] = self.function(stand_in, X, y, **weights)
                scores[at] = known[key]
        return scores


class _Classifier(ClassifierMixin, BaseEstimator):
    """Carries the tags by which scikit-learn knows a classifier."""


class _StandIn:
    """Answers for the held-out rows from stored outcomes, and otherwise fits the real candidate."""

    def __init__(
        self, scorer: _CalledScorer, candidate: int, fold: Fold | None, X: Any, outcome: Array
    ) -> None:
        self._scorer, self._candidate, self._fold = scorer, candidate, fold
        self._X, self._outcome = X, outcome
        self._model: Any = None
        self.classes_ = scorer.targets.classes

    def __sklearn_tags__(self) -> Any:
        return _Classifier().__sklearn_tags__()

    def predict(self, X: Any) -> Array:
        if X is not self._X:
            return self._fitted().predict(X)
        outcome = self._outcome
        return self.classes_[outcome if outcome.ndim == 1 else predicted_codes(outcome)]

    def decision_function(self, X: Any) -> Array:
        if X is not self._X:
            return self._fitted().decision_function(X)
        values = np.nan_to_num(self._outcome)
        return values[:, 0] if values.shape[1] == 1 else values

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        return float(np.average(self.predict(X) == np.asarray(y), weights=sample_weight))

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("_", "predict_")) or self._scorer.refits is None:
            raise AttributeError(f"A margin classifier has no attribute {name!r}.")
        return getattr(self._fitted(), name)

    def _fitted(self) -> Any:
        if self._model is not None:
            return self._model
        refits, targets = self._scorer.refits, self._scorer.targets
        if refits is None or self._fold is None:
            raise ValueError(
                "Leave-one-out scores the pooled predictions of many fits, so a scorer can only "
                "ask for predictions on the X that it is given. Use k-fold for this scorer."
            )
        params = {name: values.tolist()[self._candidate] for name, values in refits.grid.items()}
        weights = targets.sample_weights(self._fold.train)
        self._model = refits.plain(params).fit(refits.X, targets.labels, sample_weight=weights)
        return self._model


class _Asked(Exception):
    """Stops a scorer at its first request."""


class _Probe(_Classifier):
    def predict(self, X: Any) -> Array:
        raise _Asked(Need.CLASS)

    def decision_function(self, X: Any) -> Array:
        raise _Asked(Need.VALUES)


def _wraps_metric(scorer: Any) -> bool:
    return type(scorer).__module__.startswith("sklearn.metrics.")


def _need_of(scorer: Any, classes: Array) -> Need:
    """See which method a scorer calls, since scikit-learn keeps that private."""
    probe = _Probe()
    probe.classes_ = classes
    try:
        scorer(probe, None, classes)
    except _Asked as asked:
        return asked.args[0]
    except AttributeError as error:
        raise ValueError(
            f"The scoring {scorer} needs probabilities, which a margin classifier does not give. "
            "Use a score of classes or of decision values, such as 'roc_auc'."
        ) from error
    return Need.VALUES


def _takes_weights(scorer: Any, targets: Targets) -> bool:
    if targets.sample_weight is None:
        return False
    if _wraps_metric(scorer):
        takes = _metric_takes_weights(scorer, targets.classes)
    else:
        takes = "sample_weight" in inspect.signature(scorer).parameters
    if not takes:
        warnings.warn(
            f"The scoring {scorer} does not take sample_weight, so held-out rows count equally.",
            stacklevel=4,
        )
    return takes


def _metric_takes_weights(scorer: Any, classes: Array) -> bool:
    """Try the scorer on one row of each class."""
    targets = Targets(classes, classes, np.arange(len(classes)), np.ones(len(classes)), None, False)
    values = np.eye(len(classes))[None, :, -targets.n_problems :]
    trial = _CalledScorer(Need.VALUES, scorer, targets, True, None)
    try:
        trial.score(values, targets.codes, np.zeros(1, int), None)
    except TypeError as error:
        if "sample_weight" not in str(error):
            raise
        return False
    return True
