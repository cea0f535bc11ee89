"""The trials of a search on rows in memory."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from sklearn.utils import indexable

from marginfold.estimators.training_set import TrainingSet
from marginfold.runtime.arrays import Array
from marginfold.tuning.folds import Fold, make_folds
from marginfold.tuning.grid import Candidates, Grid
from marginfold.tuning.held_out import Need
from marginfold.tuning.numbers import check_target
from marginfold.tuning.scorers import Refits, Validation, make_scorer
from marginfold.tuning.search import Family, ScoreTable, search
from marginfold.tuning.targets import Targets, encode_targets
from marginfold.tuning.untrained import WithUntrained, without_untrained


class Tunable(NamedTuple):
    """A method on one training set: its first grid, and three ways to fit candidates.

    `family` fits many on folds, `refit` one to all rows, and `plain` makes one an unfitted
    estimator, for a scorer that looks inside.
    """

    grid: Grid
    family: Callable[[Candidates], Family]
    refit: Callable[[dict[str, Any]], Any]
    plain: Callable[[dict[str, Any]], Any]


class FitArguments(NamedTuple):
    """The arguments of `fit`, as the user gave them."""

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None


class RowTrials:
    """Draws the folds once, and scores any of a method's candidates on them."""

    def __init__(
        self, method: Tunable, data: TrainingSet, given: FitArguments, validation: Validation
    ) -> None:
        self.method, self.fitted, self.n_jobs = method, data.targets, validation.n_jobs
        self.scored, self._any_fitted = _scored_targets(data.targets, given, validation), False
        # Splitters and scorers may use a frame's index or its columns' names.
        X = indexable(given.X)[0] if hasattr(given.X, "columns") else data.X
        series = given.y if hasattr(given.y, "iloc") and given.y.ndim == 1 else None
        refits = Refits(X, series, partial(_fit_plain, method.plain, X, data.targets))
        self.scorer = make_scorer(validation.scoring, self.scored, refits)
        y = series if series is not None and hasattr(validation.cv, "split") else self.fitted.labels
        self.folds = self._folds(validation.cv, X, y, given.groups)
        self.n_splits = len(self.scored.truth().present() if self.folds is None else self.folds)

    def score(self, candidates: Candidates) -> ScoreTable:
        """Score each candidate on the held-out rows of each fold."""
        family = self.method.family(candidates)
        if self.scored is not self.fitted:
            family = WithUntrained(family, self.fitted, self.scored)
        table = search(family, self.folds, self.scored.truth(), self.scorer, self.n_jobs)
        self._any_fitted |= not table.failed.any(axis=1).all()
        if not self._any_fitted:
            raise family.failure()
        return table

    def refit(self, params: dict[str, Any]) -> Any:
        """Fit one candidate to all rows."""
        return self.method.refit(params)

    def _folds(self, cv: Any, X: Any, y: Any, groups: Any) -> list[Fold] | None:
        # Pooled values of different fits do not share a scale, and balanced weights that stay
        # fixed always count against the class of the row that is left out.
        suits = self.scorer.need < Need.VALUES and not self.fitted.balanced
        cheap = self.method.family(self.method.grid.candidates).leave_one_out_is_cheap
        folds = make_folds(cv, X, y, self.scored.truth(), groups, prefer_loo=suits and cheap)
        if folds is None or self.scored is self.fitted:
            return folds
        return [without_untrained(fold, self.fitted, self.scored) for fold in folds]


def _scored_targets(fitted: Targets, given: FitArguments, validation: Validation) -> Targets:
    """Scores know nothing of class weights, and may be told to ignore sample weights."""
    if fitted.sample_weight is None or (validation.weighted and fitted.class_weight is None):
        return fitted
    weights = given.sample_weight if validation.weighted else None
    encode = check_target if fitted.is_numeric else encode_targets
    scored = encode(fitted.labels, len(fitted.labels), weights)
    same = len(scored.classes) == len(fitted.classes) and scored.sample_weight is not None
    return fitted if same else scored


def _fit_plain(plain: Any, X: Any, targets: Targets, params: dict[str, Any], train: Array) -> Any:
    return plain(params).fit(X, targets.labels, sample_weight=targets.sample_weights(train))
