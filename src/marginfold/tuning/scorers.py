"""Run any scikit-learn scorer on held-out outcomes, with no refit."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names, r2_score
from sklearn.utils import _safe_indexing
from sklearn.utils.metaestimators import available_if

from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.runtime.tasks import check_stop
from marginfold.tuning.calibration import own_probabilities
from marginfold.tuning.errors import error_score
from marginfold.tuning.folds import Fold
from marginfold.tuning.grid import Candidates
from marginfold.tuning.held_out import Need, predicted_codes
from marginfold.tuning.metrics import Scorer, error_metric, named_metric
from marginfold.tuning.numbers import check_target
from marginfold.tuning.targets import Targets


class Validation(NamedTuple):
    """How a search holds rows out and scores them. Scores are `weighted` by any sample weights.

    A `linked` search also gives its winner probabilities.
    """

    cv: Any
    scoring: Any
    weighted: bool = True
    n_jobs: int | None = None
    linked: bool = False


class Refits(NamedTuple):
    """For a scorer that looks inside: the rows, y if it is a series, and `fit(params, train)`."""

    X: Any
    series: Any
    fit: Callable[[dict[str, Any], Array], Any]


def make_scorer(
    scoring: Any, targets: Targets, refits: Refits | None, *, linked: bool = False
) -> Scorer:
    """Resolve `scoring`: None for accuracy, a scorer's name, or `scorer(estimator, X, y)`.

    Only where the model will be `linked` may it ask for probabilities.
    """
    scorer = _resolve(scoring, targets, refits, Need.ODDS if linked else Need.VALUES)
    if scorer.need is Need.ODDS and not linked:
        raise InputError(
            f"The scoring {scoring} needs probabilities. Set probability=True, or use a score of "
            "classes or of decision values, such as 'roc_auc'."
        )
    return scorer


def _resolve(scoring: Any, targets: Targets, refits: Refits | None, most: Need) -> Scorer:
    if metric := _quick_form(scoring, targets):
        return metric
    if isinstance(scoring, str) and scoring in get_scorer_names():
        scoring = get_scorer(scoring)
    if not callable(scoring):
        raise InputError(
            "scoring must be None, a name from sklearn.metrics.get_scorer_names() or a function "
            f"scorer(estimator, X, y), not {scoring!r}."
        )
    if inspect.isfunction(scoring) and scoring.__module__.startswith("sklearn.metrics."):
        raise InputError(f"{scoring.__name__} is a metric. Wrap it in make_scorer for scoring.")
    if _wraps_metric(scoring):
        need = Need.VALUES if targets.is_numeric else _need_of(scoring, targets.classes)
        return _CalledScorer(need, scoring, targets, _takes_weights(scoring, targets), None)
    return _CalledScorer(most, scoring, targets, _takes_weights(scoring, targets), refits)


def _quick_form(scoring: Any, targets: Targets) -> Scorer | None:
    if targets.is_numeric:
        formula = error_score(scoring)
        return error_metric(formula, targets.truth()) if formula else None
    if scoring is not None and not isinstance(scoring, str):
        return None
    name = "accuracy" if scoring is None else scoring
    return named_metric(name, targets.truth(), targets.classes.tolist()[1:] == [1])


@dataclass
class _CalledScorer:
    """Calls a scorer for each candidate. Without `refits`, it reads nothing but predictions."""

    need: Need
    function: Callable[..., float]
    targets: Targets
    weighted: bool
    refits: Refits | None
    reads_values: bool = False  # Shows only when the scorer asks for them.

    def score(
        self, outcomes: Array, rows: Array, candidates: Candidates, fold: Fold | None
    ) -> Array:
        X, y, numeric = rows, self.targets.codes[rows], self.targets.is_numeric
        y, kind = (y, _NumericStandIn) if numeric else (self.targets.classes[y], _StandIn)
        if self.refits is not None:
            X = _safe_indexing(self.refits.X, rows)
            y = y if self.refits.series is None else self.refits.series.iloc[rows]
        weights = {"sample_weight": self.targets.sample_weights()[rows]} if self.weighted else {}
        known: dict[Any, float] = {}
        scores = np.empty(len(outcomes))
        # With routing on, a scorer would refuse weights that it had not been told to request.
        with config_context(enable_metadata_routing=False):
            for at, outcome in enumerate(outcomes):
                check_stop()
                # Neighbouring candidates often predict the same classes.
                key = outcome.tobytes() if self.need is Need.CLASS else at
                if key not in known:
                    params = {name: values.item(at) for name, values in candidates.items()}
                    stand_in = kind(self, params, fold, X, outcome, rows)
                    known[key] = self.function(stand_in, X, y, **weights)
                scores[at] = known[key]
        return scores


class _Classifier(ClassifierMixin, BaseEstimator):
    """Carries the tags by which scikit-learn knows a classifier."""


class _StandIn:
    """Answers for the held-out rows from stored outcomes, and otherwise fits the real candidate."""

    def __init__(
        self,
        scorer: _CalledScorer,
        params: dict[str, Any],
        fold: Fold | None,
        X: Any,
        outcome: Array,
        rows: Array,
    ) -> None:
        self._scorer, self._params, self._fold = scorer, params, fold
        self._X, self._outcome, self._rows = X, outcome, rows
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
        self._scorer.reads_values = True
        if X is not self._X:
            return self._fitted().decision_function(X)
        values = np.nan_to_num(self._outcome)
        return values[:, 0] if values.shape[1] == 1 else values

    @available_if(lambda self: self._scorer.need is Need.ODDS)
    def predict_proba(self, X: Any) -> Array:
        if X is not self._X:
            raise InputError("A scorer can only ask for probabilities on the X that it is given.")
        codes, _, weights = self._scorer.targets.truth()
        own = None if weights is None else weights[self._rows]
        return own_probabilities(self._outcome, codes[self._rows], own)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        return float(np.average(self.predict(X) == np.asarray(y), weights=sample_weight))

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("_", "predict_")) or self._scorer.refits is None:
            raise AttributeError(f"A held-out model has no attribute {name!r}.")
        return getattr(self._fitted(), name)

    def _fitted(self) -> Any:
        if self._model is not None:
            return self._model
        refits = self._scorer.refits
        if refits is None or self._fold is None:
            raise InputError(
                "Leave-one-out scores the pooled predictions of many fits, so a scorer can only "
                "ask for predictions on the X that it is given. Use k-fold for this scorer."
            )
        self._model = refits.fit(self._params, self._fold.train)
        return self._model


class _Regressor(RegressorMixin, BaseEstimator):
    """Carries the tags by which scikit-learn knows a regressor."""


class _NumericStandIn(_StandIn):
    def __sklearn_tags__(self) -> Any:
        return _Regressor().__sklearn_tags__()

    def predict(self, X: Any) -> Array:
        return self._outcome[:, 0] if X is self._X else self._fitted().predict(X)

    def decision_function(self, X: Any) -> Array:
        raise InputError("This scoring is for classes. Use one for numbers, such as 'r2'.")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        return float(r2_score(y, self.predict(X), sample_weight=sample_weight))


class _Asked(Exception):
    """Stops a scorer at its first request."""


class _Probe(_Classifier):
    def predict(self, X: Any) -> Array:
        raise _Asked(Need.CLASS)

    def decision_function(self, X: Any) -> Array:
        raise _Asked(Need.VALUES)

    def predict_proba(self, X: Any) -> Array:
        raise _Asked(Need.ODDS)


def scores_totals(scorer: Scorer) -> bool:
    """Say whether a scorer reads only outcomes, and takes one weighted row for many equal ones."""
    if isinstance(scorer, _CalledScorer):
        return scorer.weighted and _wraps_metric(scorer.function)
    return True


def declines_weights(requester: Any) -> bool:
    """Say whether `set_score_request(sample_weight=False)` holds for a scorer or an estimator."""
    if not get_config()["enable_metadata_routing"] or not hasattr(requester, "set_score_request"):
        return False
    return requester.get_metadata_routing().score.requests.get("sample_weight") is False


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
    """Try the scorer on one row of each class, or on two numbers."""
    targets = Targets(classes, classes, np.arange(len(classes)), np.ones(len(classes)), None, False)
    values = np.eye(len(classes))[None, :, -targets.n_problems :]
    if targets.is_numeric:
        targets, values = check_target([1.0, 2.0], 2, 1.0), np.ones((1, 2, 1))
    trial = _CalledScorer(Need.ODDS, scorer, targets, True, None)
    try:
        trial.score(values, np.arange(len(targets.codes)), {}, None)
    except TypeError as error:
        if "sample_weight" not in str(error):
            raise
        return False
    return True
