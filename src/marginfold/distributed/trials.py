"""The trials of an SVM search on blocks. Candidates, classes, folds and refits share passes."""

from typing import Any

import numpy as np

from marginfold.distributed.first_pass import FirstPass
from marginfold.distributed.scores import BlockScorer
from marginfold.distributed.svm import NO_FOLD, BlockSVM
from marginfold.models.classifier import ClassifierModel
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.svm.out_of_core.loop import Result
from marginfold.svm.out_of_core.records import Block, Goal
from marginfold.tuning.grid import Candidates
from marginfold.tuning.scorers import Validation
from marginfold.tuning.search import ScoreTable

# An intercept that loses to every real decision value.
_NEVER = -1e100


class BlockTrials:
    """Solves each candidate on every fold and also on all rows, so a refit takes no pass."""

    def __init__(self, svm: BlockSVM, validation: Validation) -> None:
        self.svm, self.scorer = svm, BlockScorer(svm.summary, validation)
        self.totals = _training_totals(svm.summary)
        self.n_splits = len(self.totals)
        self.solved: dict[tuple[int, float, float, int], Result] = {}

    @property
    def largest_gap(self) -> float:
        """The largest relative gap of any problem so far."""
        return max(result.gap for result in self.solved.values())

    def score(self, candidates: Candidates) -> ScoreTable:
        """Score each candidate on the held-out rows of each fold."""
        points = list(zip(candidates["C"].tolist(), candidates["tau"].tolist(), strict=True))
        goals = self._goals(sorted(points, key=lambda point: point[::-1]))
        self.solved.update(zip(goals, self.svm.solve(list(goals.values())), strict=True))

        summary = self.svm.summary
        shape = self.n_splits, len(points), summary.targets.n_problems
        planes, gaps = np.zeros((*shape, summary.columns.count + 1)), np.zeros(shape)
        for fold, candidate, problem in np.ndindex(shape):
            at = fold, candidate, problem
            if (result := self.solved.get((fold, *points[candidate], problem))) is not None:
                planes[at], gaps[at] = result.plane, result.gap
            else:  # A fold never predicts a class that it lacks, and always its only class.
                known = self._classes_of(fold)[summary.targets.positive_class(problem)]
                planes[at][-1] = 1.0 if known else _NEVER
        return self.scorer.table(planes)._replace(details={"dual_gap": gaps.max(axis=2).T})

    def refit(self, params: dict[str, Any]) -> ClassifierModel:
        """Return a scored candidate's fit to all rows."""
        problems = range(self.svm.summary.targets.n_problems)
        results = [self.solved[NO_FOLD, params["C"], params["tau"], k] for k in problems]
        return self.svm.model_of(results)

    def _goals(self, points: list[tuple[float, float]]) -> dict[Any, Goal]:
        goals: dict[Any, Goal] = {}
        targets = self.svm.summary.targets
        for fold in [*range(self.n_splits), NO_FOLD]:
            known, totals = self._classes_of(fold), None if fold == NO_FOLD else self.totals[fold]
            each = {point: self.svm.goals(*point, fold, totals) for point in points}
            for k in range(targets.n_problems):
                if known[targets.positive_class(k)] and known.sum() > 1:
                    goals |= {(fold, *point, k): each[point][k] for point in points}
        return goals

    def _classes_of(self, fold: int) -> Array:
        """Mark the classes that a fold trains on."""
        targets = self.svm.summary.targets
        weights = targets.sample_weights() * (1.0 if fold == NO_FOLD else self.totals[fold])
        return np.bincount(targets.codes, weights) > 0.0


def _training_totals(summary: FirstPass) -> Array:
    """Return the weight of each label among each fold's training rows.

    They balance the classes, and show any that a fold lacks. Otherwise the sample's will do.
    """
    assert summary.folds is not None
    shape = summary.folds.scheme.n_folds, len(summary.targets.labels)
    others = 1.0 - np.eye(shape[0])[: summary.folds.n_scored]
    totals = others @ _fold_totals(summary.sample, 0, shape)
    if summary.targets.balanced or not totals.all():
        totals = others @ summary.blocks.total(_fold_totals, shape)
    if not totals.any(axis=1).all():
        raise InputError("One fold holds every row, so none can be held out. Give more groups.")
    return totals


def _fold_totals(block: Block, _: int, shape: tuple[int, int]) -> Array:
    cells = block.folds * shape[1] + block.codes
    return np.bincount(cells, block.weights, shape[0] * shape[1]).reshape(shape)
