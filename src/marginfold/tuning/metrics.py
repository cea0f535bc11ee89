"""Scores of many candidates at once. Each equals scikit-learn's scorer of the same name."""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple, Protocol

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.tuning.calibration import own_probabilities
from marginfold.tuning.errors import Errors, ErrorScore
from marginfold.tuning.folds import Fold, Truth
from marginfold.tuning.grid import Candidates
from marginfold.tuning.held_out import Need, reduce_outcomes


class Scorer(Protocol):
    """Scores candidates on held-out rows. Higher is better."""

    @property
    def need(self) -> Need:
        """The form in which `score` takes outcomes."""

    @property
    def reads_values(self) -> bool:
        """Whether the scores so far came from decision values, and so ignore the threshold."""

    def score(
        self, outcomes: Array, rows: Array, candidates: Candidates, fold: Fold | None
    ) -> Array:
        """Return one score for each candidate."""


class Metric(NamedTuple):
    """A scorer that is a formula in the outcomes and the truth about their rows."""

    need: Need
    formula: Callable[[Array, Truth], Array]
    truth: Truth

    @property
    def reads_values(self) -> bool:
        """Whether the formula ranks decision values."""
        return self.need is Need.VALUES and self.truth.n_classes > 0

    def score(
        self, outcomes: Array, rows: Array, candidates: Candidates, fold: Fold | None
    ) -> Array:
        """Return one score for each candidate."""
        codes, n_classes, weights = self.truth
        held_out = Truth(codes[rows], n_classes, None if weights is None else weights[rows])
        return self.formula(outcomes, held_out)


def named_metric(name: str, truth: Truth, one_is_positive: bool) -> Metric | None:
    """Return the quick form of a scorer, if there is one.

    scikit-learn's scores of one class are of the label 1. `one_is_positive` says that there are
    two classes, and that this is the second. Ours, such as "f1_of_first", take any two labels.
    """
    formulas = _ANY_CLASSES
    if truth.n_classes == 2:
        formulas = formulas | _TWO_CLASSES | (OF_ONE_CLASS if one_is_positive else {})
    return Metric(*formulas[name], truth) if name in formulas else None


def error_metric(formula: ErrorScore, truth: Truth) -> Metric:
    """Return the quick form of a score of predicted numbers."""
    return Metric(Need.VALUES, partial(_of_errors, formula), truth)


def _of_errors(formula: ErrorScore, values: Array, truth: Truth) -> Array:
    return formula(Errors.of(values[:, :, 0], truth.codes, truth.weights))


def tie_breaks(scorer: Scorer, outcomes: Array, truth: Truth, rows: Array) -> Array:
    """Return what decides between candidates that a scorer has scored alike.

    A model can rank every row rightly and still predict one class for all, so after a score of
    decision values it is the balanced accuracy. Otherwise it is 0.
    """
    if not scorer.reads_values:
        return np.zeros(len(outcomes))
    correct = reduce_outcomes(outcomes, truth.codes[rows], Need.CORRECT)
    return Metric(Need.CORRECT, _balanced_accuracy, truth).score(correct, rows, {}, None)


def _accuracy(correct: Array, truth: Truth) -> Array:
    if truth.weights is None:
        return correct.sum(axis=1, dtype=np.uint32) / correct.shape[1]
    return np.einsum("cr,r->c", correct, truth.weights) / truth.weights.sum()


def _balanced_accuracy(correct: Array, truth: Truth) -> Array:
    totals = np.bincount(truth.codes, truth.weights)
    shares = (1.0 if truth.weights is None else truth.weights) / totals[truth.codes]
    return _accuracy(correct, truth._replace(weights=shares))


def _neg_log_loss(values: Array, truth: Truth) -> Array:
    codes, _, weights = truth
    own = [own_probabilities(row, codes, weights)[np.arange(len(codes)), codes] for row in values]
    logs = np.log(np.maximum(np.reshape(own, values.shape[:2]), np.finfo(float).eps))
    return np.average(logs, axis=1, weights=weights)


def _class_totals(predicted: Array, truth: Truth) -> tuple[Array, Array, Array]:
    """Return the weight, by class, of the hits and of the predictions, and that of the rows."""
    codes, n_classes, weights = truth
    cells = np.array(
        [np.bincount(row + n_classes * (row == codes), weights, 2 * n_classes) for row in predicted]
    ).reshape(len(predicted), 2, n_classes)
    return cells[:, 1], cells.sum(axis=1), np.bincount(codes, weights, n_classes) * 1.0


def _ratio(above: Array, below: Array) -> Array:
    return above / np.where(below > 0, below, np.inf)


def _f_score(recall_share: float, average: str, predicted: Array, truth: Truth) -> Array:
    """A harmonic mean of precision and recall, which is F1 when their shares are equal."""
    hits, called, actual = _class_totals(predicted, truth)
    scores = _ratio(hits, recall_share * actual + (1 - recall_share) * called)
    if average == "macro":
        return scores.sum(axis=1) / np.count_nonzero(called + actual, axis=1)
    return scores @ actual / actual.sum() if average == "weighted" else scores[:, 1]


def _matthews(predicted: Array, truth: Truth) -> Array:
    hits, called, actual = _class_totals(predicted, truth)
    spreads = [(t * (t.sum(axis=-1, keepdims=True) - t)).sum(axis=-1) for t in (called, actual)]
    covariance = hits.sum(axis=1) * actual.sum() - called @ actual
    return _ratio(covariance, np.sqrt(spreads[0] * spreads[1]))


class _Side(NamedTuple):
    """One class's decision values in rising order, and the weight below each position."""

    values: Array
    below: Array

    @classmethod
    def of(cls, values: Array, weights: Array | None, rows: Array) -> "_Side":
        if weights is None:
            return cls(np.sort(values[rows]), np.arange(len(rows) + 1.0))
        rows = rows[values[rows].argsort()]
        return cls(values[rows], np.append(0, weights[rows].cumsum()))

    def mean(self, each: Array) -> float:
        return (self.below[1:] - self.below[:-1]) @ each / self.below[-1]

    def weight_from(self, levels: Array, side: Literal["left", "right"] = "left") -> Array:
        return self.below[-1] - self.below[self.values.searchsorted(levels, side)]


def _ranking_score(formula: Callable[[_Side, _Side], float], values: Array, truth: Truth) -> Array:
    sides = [np.flatnonzero(truth.codes == code) for code in (0, 1)]
    ranked = ([_Side.of(row, truth.weights, rows) for rows in sides] for row in values[:, :, 0])
    return np.array([formula(negative, positive) for negative, positive in ranked])


def _roc_auc(negative: _Side, positive: _Side) -> float:
    if not (len(negative.values) and len(positive.values)):
        return np.nan
    above = negative.weight_from(positive.values) + negative.weight_from(positive.values, "right")
    return 1 - positive.mean(above) / (2 * negative.below[-1])


def _average_precision(negative: _Side, positive: _Side) -> float:
    hits = positive.weight_from(positive.values)
    return positive.mean(hits / (hits + negative.weight_from(positive.values))) if len(hits) else 0


def _swapped(formula: Callable[[Array, Truth], Array], outcomes: Array, truth: Truth) -> Array:
    """Score with the two classes in each other's place."""
    others = -outcomes if outcomes.ndim == 3 else 1 - outcomes
    return formula(others, truth._replace(codes=1 - truth.codes))


# Of values shaped (n_candidates, n_rows, 1), which speak for the second of two classes.
RANKING = {
    "auc": partial(_ranking_score, _roc_auc),
    "average_precision": partial(_ranking_score, _average_precision),
}
_Formulas = dict[str, tuple[Need, Callable[[Array, Truth], Array]]]
_RECALL_SHARES = {"precision": 0.0, "f1": 0.5, "recall": 1.0}
_ANY_CLASSES: _Formulas = {
    "accuracy": (Need.CORRECT, _accuracy),
    "balanced_accuracy": (Need.CORRECT, _balanced_accuracy),
    "neg_log_loss": (Need.ODDS, _neg_log_loss),
    "matthews_corrcoef": (Need.CLASS, _matthews),
    **{
        f"{name}_{average}": (Need.CLASS, partial(_f_score, share, average))
        for name, share in _RECALL_SHARES.items()
        for average in ("macro", "weighted")
    },
}
OF_ONE_CLASS: _Formulas = {
    "average_precision": (Need.VALUES, RANKING["average_precision"]),
    **{name: (Need.CLASS, partial(_f_score, s, "binary")) for name, s in _RECALL_SHARES.items()},
}
_TWO_CLASSES: _Formulas = {
    "roc_auc": (Need.VALUES, RANKING["auc"]),
    **{f"{name}_of_second": metric for name, metric in OF_ONE_CLASS.items()},
    **{
        f"{name}_of_first": (need, partial(_swapped, f)) for name, (need, f) in OF_ONE_CLASS.items()
    },
}
