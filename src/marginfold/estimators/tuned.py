"""The fit that every self-tuning estimator shares: search, choose, refit."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator

from marginfold.estimators.training_set import TrainingSet
from marginfold.estimators.trials import FitArguments, RowTrials, Tunable
from marginfold.estimators.tune import tune
from marginfold.models.attributes import View
from marginfold.runtime.arrays import Array
from marginfold.runtime.parameters import check_flag, check_n_jobs
from marginfold.tuning.held_out import Need
from marginfold.tuning.scorers import Validation, declines_weights


class Tuned(BaseEstimator):
    """An estimator that picks one setting, for all classes, by its score on held-out rows."""

    # With metadata routing on, groups reach the inner folds without being asked for.
    __metadata_request__fit: ClassVar = {"groups": True}

    cv: Any
    scoring: Any
    _training_set: Callable[[Any, Any, Any], TrainingSet]

    cv_results_ = View("search.results")
    best_index_ = View("search.best_index")
    best_params_ = View("search.best_params")
    best_score_ = View("search.best_score")
    n_splits_ = View("search.n_splits")

    def _method(self, data: TrainingSet) -> Tunable:
        """Check the parameters, and return what is to be tuned."""
        raise NotImplementedError

    def _eligible(self, scores: Array) -> Array:
        """Mark, from their mean scores, the candidates that may be chosen."""
        return np.ones(len(scores), bool)

    def _default_scoring(self, grouped: bool) -> Any:
        """Return what a `scoring` of None stands for. None itself is accuracy."""
        return None

    def _tune(self, given: FitArguments) -> Any:
        validation = validation_of(self, given.groups is not None)
        data = self._training_set(given.X, given.y, given.sample_weight)
        method = self._method(data)
        return tune(method.grid, RowTrials(method, data, given, validation), self._eligible)

    def _left_out_values(self, X: Any, y: Any) -> Array:
        """Return leave-one-out decision values, shaped (n_candidates, n_samples, n_problems)."""
        data = self._training_set(X, y, None)
        method = self._method(data)
        family = method.family(method.grid.candidates)
        values = np.full((family.n_candidates, data.X.shape[0], data.targets.n_problems), np.nan)
        for block in family.leave_one_out(Need.VALUES):
            failed = False if block.failed is None else block.failed[:, None, None]
            values[block.candidates] = np.where(failed, np.nan, block.outcomes)
        return values

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score every candidate on held-out rows, then fit the chosen one to all rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for fitting and for scoring. A row of weight zero counts as absent.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group are always held out together.

        Returns
        -------
        self
            The fitted estimator.
        """
        self.model_ = self._tune(FitArguments(X, y, sample_weight, groups))
        return self


def validation_of(estimator: Any, grouped: bool) -> Validation:
    """Return how a self-tuning estimator validates. With no `scoring`, its own `score` counts."""
    weighted = not declines_weights(estimator if estimator.scoring is None else estimator.scoring)
    scoring = (
        estimator._default_scoring(grouped) if estimator.scoring is None else estimator.scoring
    )
    linked = check_flag("probability", getattr(estimator, "probability", False))
    return Validation(estimator.cv, scoring, weighted, check_n_jobs(estimator.n_jobs), linked)
