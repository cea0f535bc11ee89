"""The detector inside `NoveltyDetector`, which takes prepared rows."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from marginfold.models.attributes import Fitted, View
from marginfold.models.columns import training_rows
from marginfold.models.normality import Neighbourhood, Normality
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.parameters import check_n_jobs, check_number
from marginfold.runtime.tasks import map_tasks
from marginfold.tuning.alarms import alarm_threshold
from marginfold.tuning.splits import Split
from marginfold.tuning.structure import given_structure

# They bound the model's size and the time for a row, and more gain little.
_MOST_PROTOTYPES = 4000
# Held-out rows enough for this many false alarms give their rate to within a fifth.
_ENOUGH_ALARMS = 100
# Faults among the training rows must not set the scale of the departures.
_ORDINARY = 0.99
# Relative to the scores, which are about 1. Rounding must not raise an alarm.
_SLACK = 1e-6


class NeighbourDetector(BaseEstimator):
    """Call a row unusual if it is far from its nearest normal rows, or deep in their tails.

    Parameters
    ----------
    false_alarms : float, default=0.01
        The share of new normal rows that are to be called unusual.
    n_jobs : int, default=None
        The number of threads. None uses every core. The result does not depend on it.
    """

    model_ = Fitted(Normality)
    n_features_in_ = View("columns.count")

    def __init__(self, false_alarms: float = 0.01, n_jobs: int | None = None) -> None:
        self.false_alarms = false_alarms
        self.n_jobs = n_jobs

    def fit(self, X: Any, groups: Any = None) -> Self:
        """Keep some of the normal rows X, and set the threshold on folds that follow `groups`."""
        rate = check_number("false_alarms", self.false_alarms, 0, 1, "()")
        X, columns = training_rows(X, type(self).__name__)
        splits = given_structure(groups, X.shape[0]).splits()
        share = round(_ENOUGH_ALARMS / rate / len(splits))
        splits = [(train, _some(test, share)) for train, test in splits]
        held_out = np.vstack(map_tasks(_held_out, X, splits, check_n_jobs(self.n_jobs), share=1.0))
        ordinary = np.minimum(held_out, np.quantile(held_out, _ORDINARY, axis=0))
        spreads = np.where(ordinary.std(axis=0) > _SLACK, ordinary.std(axis=0), 1.0)
        known = _neighbourhood(X, np.arange(X.shape[0]))
        model = Normality(columns, known, ordinary.mean(axis=0), spreads)
        self.model_ = replace(
            model, threshold=alarm_threshold(model.oddness(held_out), rate) + _SLACK
        )
        return self

    def decision_function(self, X: Any) -> Array:
        """Return how far each row is inside the threshold, so that an unusual one is negative."""
        model = self.model_
        rows = model.columns.new_rows(X, type(self).__name__)
        return model.threshold - model.oddness(model.known.departures(rows, self.n_jobs))


def _some(rows: Array, most: int) -> Array:
    return (
        rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, False))
    )


def _neighbourhood(X: Matrix, rows: Array) -> Neighbourhood:
    return Neighbourhood.of(X[_some(rows, _MOST_PROTOTYPES)])


def _held_out(X: Matrix, split: Split) -> Array:
    return _neighbourhood(X, split[0]).departures(X[split[1]], None)
