"""The fit that every self-tuning classifier shares: search, choose, refit."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from marginfold.estimators.base import MarginClassifier
from marginfold.estimators.labels import Targets, TrainingSet
from marginfold.estimators.parameters import check_n_jobs
from marginfold.estimators.scorers import Refits, make_scorer
from marginfold.models.attributes import View
from marginfold.models.classifier import ClassifierModel
from marginfold.models.fitting import Search
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.lazy import is_lazy
from marginfold.tuning.folds import Truth, make_folds
from marginfold.tuning.held_out import Need
from marginfold.tuning.results import cv_results, first_best
from marginfold.tuning.search import Family, search


class TunedClassifier(MarginClassifier):
    """A classifier that picks one setting for all classes by its score on held-out rows."""

    # With metadata routing on, groups reach the inner folds without being asked for.
    __metadata_request__fit: ClassVar = {"groups": True}

    cv: Any
    scoring: Any

    cv_results_ = View("search.results")
    best_index_ = View("search.best_index")
    best_params_ = View("search.best_params")
    best_score_ = View("search.best_score")
    n_splits_ = View("search.n_splits")

    def _family(self, X: Matrix, targets: Targets) -> Family:
        """Check the parameters, and return the candidates."""
        raise NotImplementedError

    def _plain(self, params: dict[str, Any]) -> MarginClassifier:
        """Return one candidate as an unfitted plain estimator."""
        raise NotImplementedError

    def _refit(self, data: TrainingSet, family: Any, search: Search) -> ClassifierModel:
        """Fit the chosen candidate to all rows."""
        raise NotImplementedError

    def _choose(self, results: dict[str, Any]) -> int:
        """Return the index of the candidate to refit."""
        return first_best(results["mean_test_score"])

    def _left_out_values(self, X: Any, y: Any) -> Array:
        """Return leave-one-out decision values, shaped (n_candidates, n_samples, n_problems)."""
        rows, _, targets = self._training_set(X, y, None)
        family = self._family(rows, targets)
        values = np.full((family.n_candidates, rows.shape[0], targets.n_problems), np.nan)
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
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for fitting and for scoring. A row of weight zero counts as absent.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group are always held out together.

        Returns
        -------
        self
            The fitted estimator.
        """
        if is_lazy(X):
            self.model_ = self._fit_lazy(X, y, sample_weight, groups)
            return self
        n_jobs = check_n_jobs(self.n_jobs)
        data = self._training_set(X, y, sample_weight)
        rows, targets = data.X, data.targets
        family = self._family(rows, targets)
        truth = Truth(targets.codes, len(targets.classes), targets.sample_weight)
        refits = Refits(X if hasattr(X, "iloc") else rows, family.grid, self._plain)
        scorer = make_scorer(self.scoring, targets, truth, refits)
        # Pooled values of different fits do not share a scale, and balanced weights that stay
        # fixed always count against the class of the row that is left out.
        suits_loo = scorer.need < Need.VALUES and not targets.balanced
        prefer_loo = family.leave_one_out_is_cheap and suits_loo
        folds = make_folds(self.cv, rows, targets.labels, truth, groups, prefer_loo=prefer_loo)

        results = cv_results(family.grid, search(family, folds, truth, scorer, n_jobs))
        n_splits = len(truth.present() if folds is None else folds)
        found = Search(results, self._choose(results), n_splits)
        self.model_ = replace(self._refit(data, family, found), search=found)
        return self
