"""The trials of a search on rows in memory."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import indexable

from marginfold.estimators.odds import HeldValues, with_link
from marginfold.estimators.training_set import TrainingSet
from marginfold.runtime.arrays import Array
from marginfold.svm.working_set import draw_sample
from marginfold.tuning.folds import Fold, make_folds
from marginfold.tuning.grid import Candidates, Grid, some_of
from marginfold.tuning.held_out import KeptValues, Need
from marginfold.tuning.numbers import check_target
from marginfold.tuning.scorers import Refits, Validation, make_scorer
from marginfold.tuning.search import Family, ScoreTable, search
from marginfold.tuning.targets import Targets, encode_targets
from marginfold.tuning.untrained import WithUntrained, without_untrained

# Every candidate's held-out values wait in memory for the choice, but a link needs only a sample.
_VALUES_KEPT, _MOST_ROWS_KEPT, _LEAST_KEPT_OF_A_CLASS = 1 << 23, 20_000, 50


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
        self.scorer = make_scorer(validation.scoring, self.scored, refits, linked=validation.linked)
        y = series if series is not None and hasattr(validation.cv, "split") else self.fitted.labels
        self.folds = self._folds(validation.cv, X, y, given.groups)
        self.n_splits = len(self.scored.truth().present() if self.folds is None else self.folds)
        self.factors = self._link_sample() if validation.linked else None
        self._kept: list[tuple[Candidates, Sequence[KeptValues]]] = []

    def score(self, candidates: Candidates) -> ScoreTable:
        """Score each candidate on the held-out rows of each fold."""
        family = self._family(candidates)
        table = self._search(family, self.folds is not None or family.left_out_values_are_free)
        self._kept.append((candidates, table.kept))
        self._any_fitted |= not table.failed.any(axis=1).all()
        if not self._any_fitted:
            raise family.failure()
        return table

    def refit(self, params: dict[str, Any]) -> Any:
        """Fit one candidate to all rows."""
        model = self.method.refit(params)
        return model if self.factors is None else with_link(model, self._held(params), self.fitted)

    def _family(self, candidates: Candidates) -> Family:
        family = self.method.family(candidates)
        if self.scored is self.fitted:
            return family
        return WithUntrained(family, self.fitted, self.scored)

    def _search(self, family: Family, keeping: bool) -> ScoreTable:
        keep = self.factors > 0.0 if keeping and self.factors is not None else None
        return search(family, self.folds, self.scored.truth(), self.scorer, self.n_jobs, keep)

    def _link_sample(self) -> Array:
        """Return how many rows each stands for when a link is fitted: 0 if it is not drawn."""
        targets, n_classes = self.fitted, len(self.fitted.classes)
        n_values = len(next(iter(self.method.grid.candidates.values()))) * targets.n_problems
        size = max(
            min(_VALUES_KEPT // n_values, _MOST_ROWS_KEPT), _LEAST_KEPT_OF_A_CLASS * n_classes
        )
        present = 1.0 * (targets.sample_weights() > 0.0)
        if present.sum() <= size:
            return present
        rows, factors = draw_sample(targets.codes, present, size, range(n_classes))
        return np.bincount(rows, factors, len(present))

    def _held(self, params: dict[str, Any]) -> HeldValues:
        """Gather a scored candidate's values. Leave-one-out may have settled only their signs."""
        for candidates, kept in self._kept:  # noqa: B007
            if len(at := np.all([candidates[n] == params[n] for n in candidates], 0).nonzero()[0]):
                break
        if not kept:
            kept, at = self._search(self._family(some_of(candidates, at[:1])), True).kept, 0 * at
        blocks = [block for block in kept if at[0] in block.candidates]
        rows = np.concatenate([block.rows for block in blocks])
        # Candidates that are all one model share a row of values.
        values = np.vstack(
            [b.values[(b.candidates == at[0]).argmax() % len(b.values)] for b in blocks]
        )
        if len(self.scored.classes) > len(self.fitted.classes):
            places = self.scored.classes.searchsorted(self.fitted.classes)
            values = values[:, places[-self.fitted.n_problems :]]
        assert self.factors is not None
        return HeldValues(values, rows, self.factors[rows])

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
