"""Score predicted numbers on rows that stay in their blocks. A block sends only `Errors`."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from marginfold.distributed.blocks import Labelled
from marginfold.distributed.collections import lined_up
from marginfold.distributed.first_pass import FirstPass
from marginfold.models.deciders import linear_values
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.svm.out_of_core.records import Block
from marginfold.svm.units import Units
from marginfold.tuning.errors import ERROR_SCORES, Errors, error_score, r2
from marginfold.tuning.numbers import check_target
from marginfold.tuning.scorers import Validation
from marginfold.tuning.search import ScoreTable

_VALUES_IN_CHUNK = 1 << 20


class ErrorScorer:
    """Scores planes on the held-out rows of each fold, in one pass."""

    def __init__(self, summary: FirstPass, validation: Validation) -> None:
        formula = error_score(validation.scoring)
        if formula is None:
            raise InputError(
                f"The scoring {validation.scoring} needs every held-out row in memory. On Dask "
                f"data, use None or one of {', '.join(map(repr, ERROR_SCORES))}."
            )
        self.summary, self.formula, self.weighted = summary, formula, validation.weighted

    def table(self, planes: Array) -> ScoreTable:
        """Score planes shaped (n_folds, n_candidates, 1, n_features + 1)."""
        coef, summary = planes[:, :, 0, :-1], self.summary
        intercept = planes[:, :, 0, -1] - coef @ summary.geometry.centre
        shared = coef, intercept, summary.units, self.weighted
        by_fold = _added(summary.blocks.reduce(_fold_errors, shared, _added))
        scores = np.array([self.formula(errors) for errors in by_fold]).T
        return ScoreTable(scores, np.zeros(scores.shape), np.zeros(scores.shape, bool), {}, False)


def _fold_errors(block: Block, _: int, shared: tuple[Array, Array, Units, bool]) -> list[Errors]:
    coef, intercept, units, weighted = shared
    weights = block.weights if weighted else np.ones(len(block.weights))

    def errors(fold: int, rows: Array) -> Errors:
        values = linear_values(block.X, coef[fold], intercept[fold], rows).T
        return Errors.of(units.scale * values, units.scale * block.codes[rows], weights[rows])

    found = []
    for fold in range(len(coef)):
        rows = ((block.folds == fold) & (weights > 0.0)).nonzero()[0]
        chunks = np.array_split(rows, len(rows) * coef.shape[1] // _VALUES_IN_CHUNK + 1)
        found.append(reduce(operator.add, (errors(fold, chunk) for chunk in chunks)))
    return found


def r2_score(predict: Callable[[Any], Array], X: Any, y: Any, sample_weight: Any) -> float:
    """Return R² from one pass."""
    [errors] = _added(lined_up(X, y, sample_weight).reduce(_block_errors, predict, _added))
    return float(r2(errors)[0])


def _block_errors(block: Labelled, _: int, predict: Callable[[Any], Array]) -> list[Errors]:
    if not (n_rows := block.X.shape[0]):
        return [Errors.of(np.zeros((1, 0)), np.zeros(0), None)]
    y = check_target(block.y, n_rows).labels
    return [Errors.of(predict(block.X)[None], y, block.sample_weight)]


def _added(parts: list[list[Errors]]) -> list[Errors]:
    return [reduce(operator.add, each) for each in zip(*parts, strict=True)]
