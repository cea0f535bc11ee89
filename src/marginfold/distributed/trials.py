"""The trials of an SVM search on blocks. Candidates, classes, folds and refits share passes."""

from typing import Any

import numpy as np

from marginfold.distributed.errors import ErrorScorer
from marginfold.distributed.first_pass import FirstPass
from marginfold.distributed.sampled import SampleScorer, held_values, sample_targets
from marginfold.distributed.scores import BlockScorer
from marginfold.distributed.svm import NO_FOLD, BlockSVM
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.svm.out_of_core.loop import Result
from marginfold.svm.out_of_core.records import Block, Goal
from marginfold.tuning.grid import Candidates, runs_along, settings_of
from marginfold.tuning.held_out import Need
from marginfold.tuning.scorers import Validation, make_scorer, scores_totals
from marginfold.tuning.search import ScoreTable

# An intercept that loses to every real decision value.
_NEVER = -1e100


class BlockTrials:
    """Solves each candidate on every fold and also on all rows, so a refit takes no pass."""

    def __init__(self, svm: BlockSVM, validation: Validation) -> None:
        self.svm, self.scorer = svm, _scorer(svm.summary, validation)
        self.totals = _training_totals(svm.summary)
        self.n_splits = len(self.totals)
        self.solved: dict[tuple[float, ...], Result] = {}

    @property
    def largest_gap(self) -> float:
        """The largest relative gap of any problem so far."""
        return max(result.gap for result in self.solved.values())

    def score(self, candidates: Candidates) -> ScoreTable:
        """Score each candidate on the held-out rows of each fold."""
        points = settings_of(candidates)
        goals = self._goals([points[place] for run in runs_along("C", points) for place in run])
        self.solved.update(zip(goals, self.svm.solve(list(goals.values())), strict=True))

        planes, gaps = self._planes(points)
        return self.scorer.table(planes)._replace(details={"dual_gap": gaps.max(axis=2).T})

    def held_out(self, params: dict[str, Any]) -> tuple[Array, Array]:
        """Return rows of the sample, and a scored candidate's values when they were held out."""
        planes = self._planes([params])[0][:, 0]
        parts = (held_values(self.svm.summary, fold, own) for fold, own in enumerate(planes))
        rows, values = map(np.concatenate, zip(*parts, strict=True))
        return rows, values

    def refit(self, params: dict[str, Any]) -> Any:
        """Return a scored candidate's fit to all rows."""
        problems = range(self.svm.summary.targets.n_problems)
        results = [self.solved[(NO_FOLD, *params.values(), k)] for k in problems]
        return self.svm.model_of(results)

    def _planes(self, points: list[dict[str, float]]) -> tuple[Array, Array]:
        """Return the plane and the gap of each fold, point and problem."""
        summary = self.svm.summary
        shape = self.n_splits, len(points), summary.targets.n_problems
        planes, gaps = np.zeros((*shape, summary.columns.count + 1)), np.zeros(shape)
        for fold, candidate, problem in np.ndindex(shape):
            at, key = (fold, candidate, problem), (fold, *points[candidate].values(), problem)
            if (result := self.solved.get(key)) is not None:
                planes[at], gaps[at] = result.plane, result.gap
            else:  # A fold never predicts a class that it lacks, and always its only class.
                known = self._classes_of(fold)[summary.targets.positive_class(problem)]
                planes[at][-1] = 1.0 if known else _NEVER
        return planes, gaps

    def _goals(self, points: list[dict[str, float]]) -> dict[Any, Goal]:
        goals: dict[Any, Goal] = {}
        for fold in [*range(self.n_splits), NO_FOLD]:
            totals = None if fold == NO_FOLD else self.totals[fold]
            each = {tuple(point.values()): self.svm.goals(point, fold, totals) for point in points}
            for k in self._problems_of(fold):
                goals |= {(fold, *point, k): own[k] for point, own in each.items()}
        return goals

    def _problems_of(self, fold: int) -> list[int]:
        """List the problems that a fold has the classes for."""
        targets = self.svm.summary.targets
        if targets.is_numeric:
            return [0]
        known = self._classes_of(fold)
        problems = range(targets.n_problems if known.sum() > 1 else 0)
        return [k for k in problems if known[targets.positive_class(k)]]

    def _classes_of(self, fold: int) -> Array:
        """Mark the classes that a fold trains on."""
        targets = self.svm.summary.targets
        weights = targets.sample_weights() * (1.0 if fold == NO_FOLD else self.totals[fold])
        return np.bincount(targets.codes, weights) > 0.0


def _scorer(summary: FirstPass, validation: Validation) -> Any:
    if summary.targets.is_numeric:
        return ErrorScorer(summary, validation)
    scorer = make_scorer(
        validation.scoring, sample_targets(summary), None, linked=validation.linked
    )
    on_sample = scorer.need is Need.ODDS and scores_totals(scorer)
    return SampleScorer(summary, scorer) if on_sample else BlockScorer(summary, validation)


def _training_totals(summary: FirstPass) -> Array:
    """Return the weight of each label among each fold's training rows.

    They balance the classes, and show any that a fold lacks. Otherwise the sample's will do.
    """
    assert summary.folds is not None
    shape = summary.folds.scheme.n_folds, len(summary.totals)
    others = 1.0 - np.eye(shape[0])[: summary.folds.n_scored]
    totals = others @ _fold_totals(summary.sample, 0, shape)
    if summary.targets.balanced or not totals.all():
        totals = others @ summary.blocks.total(_fold_totals, shape)
    if not totals.any(axis=1).all():
        raise InputError("One fold holds every row, so none can be held out. Give more groups.")
    return totals


def _fold_totals(block: Block, _: int, shape: tuple[int, int]) -> Array:
    cells = block.folds * shape[1] + (block.codes if shape[1] > 1 else 0)  # Numbers are one label.
    return np.bincount(cells, block.weights, shape[0] * shape[1]).reshape(shape)
