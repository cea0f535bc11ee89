"""Scores of many candidates at once. Each equals scikit-learn's scorer of the same name."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.tuning.folds import Fold, Truth
from marginfold.tuning.held_out import Need


class Scorer(Protocol):
    """Scores candidates on held-out rows. Higher is better."""

    @property
    def need(self) -> Need:
        """The form in which `score` takes outcomes."""

    def score(self, outcomes: Array, rows: Array, candidates: Array, fold: Fold | None) -> Array:
        """Return one score for each candidate."""


class Metric(NamedTuple):
    """A scorer that is a formula in the outcomes and the truth about their rows."""

    need: Need
    formula: Callable[[Array, Truth], Array]
    truth: Truth

    def score(self, outcomes: Array, rows: Array, candidates: Array, fold: Fold | None) -> Array:
        """Return one score for each candidate."""
        codes, n_classes, weights = self.truth
        held_out = Truth(codes[rows], n_classes, None if weights is None else weights[rows])
        return self.formula(outcomes, held_out)


def named_metric(name: str, truth: Truth) -> Metric | None:
    """Return the vectorised form of a scorer, if there is one."""
    return Metric(*_FORMULAS[name], truth) if name in _FORMULAS else None


def _accuracy(correct: Array, truth: Truth) -> Array:
    if truth.weights is None:
        return correct.sum(axis=1, dtype=np.uint32) / correct.shape[1]
    return np.einsum("cr,r->c", correct, truth.weights) / truth.weights.sum()


def _balanced_accuracy(correct: Array, truth: Truth) -> Array:
    totals = np.bincount(truth.codes, truth.weights)
    shares = (1.0 if truth.weights is None else truth.weights) / totals[truth.codes]
    return _accuracy(correct, truth._replace(weights=shares))


_FORMULAS = {
    "accuracy": (Need.CORRECT, _accuracy),
    "balanced_accuracy": (Need.CORRECT, _balanced_accuracy),
}
