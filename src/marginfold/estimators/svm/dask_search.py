"""Tune the linear SVM on Dask data. Grid points, classes, folds and the refit share passes."""

import math
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from marginfold.estimators.block_scores import held_out_scores, need_of
from marginfold.estimators.first_pass import FirstPass, first_pass
from marginfold.estimators.lazy import example_row, labelled_blocks
from marginfold.estimators.parameters import check_count, check_numbers
from marginfold.estimators.svm.dask import (
    NO_FOLD,
    check_suited,
    columns_like,
    model_of,
    solve,
    targets_of,
)
from marginfold.models.classifier import ClassifierModel
from marginfold.models.columns import Columns
from marginfold.models.fitting import Search
from marginfold.rows.blocks import Blocks
from marginfold.runtime.arrays import Array
from marginfold.svm.grid import default_Cs
from marginfold.svm.losses import hinge
from marginfold.svm.out_of_core.loop import Result
from marginfold.svm.out_of_core.records import Block, Goal
from marginfold.tuning.block_folds import FoldScheme, scheme_for
from marginfold.tuning.results import cv_results
from marginfold.tuning.search import ScoreTable


def search_blocks(
    estimator: Any, X: Any, y: Any, sample_weight: Any, groups: Any
) -> ClassifierModel:
    """Fit an `SVMClassifierCV` to Dask data."""
    scheme = check_search(estimator, groups is not None)
    columns = columns_like(example_row(X))
    return search(estimator, columns, labelled_blocks(X, y, sample_weight, groups), scheme)


def check_search(estimator: Any, grouped: bool) -> FoldScheme:
    """Check the parameters before any block is read, and return how to split."""
    check_numbers("taus", estimator.taus, 0.0)
    check_suited(estimator, _given_Cs(estimator.Cs))
    return scheme_for(estimator.cv, grouped)


def search(
    estimator: Any, columns: Columns, labelled: Blocks, scheme: FoldScheme
) -> ClassifierModel:
    """Solve every candidate on every fold and on all rows, then score them and keep the best."""
    summary = first_pass(estimator, columns, labelled, scheme)
    need = need_of(estimator.scoring, summary.targets.classes)
    grid = _grid(estimator, summary)
    order = np.lexsort((grid["C"], grid["tau"])).tolist()

    totals = _training_totals(summary)
    n_problems, size = summary.targets.n_problems, len(summary.geometry.centre) + 1
    planes = np.zeros((len(totals), len(order), n_problems, size))
    goals: dict[tuple[int, int, int], Goal] = {}
    for fold, weights in [*enumerate(totals), (NO_FOLD, None)]:
        own = (
            summary.targets if weights is None else summary.targets._replace(sample_weight=weights)
        )
        present = np.bincount(own.codes, own.sample_weights()) > 0.0
        for k, target in enumerate(targets_of(own, fold)):
            if present[target.positive] and present.sum() > 1:
                C, tau = grid["C"].tolist(), grid["tau"].tolist()
                goals |= {(fold, c, k): Goal(target, hinge(C[c], tau[c])) for c in order}
            else:  # A fold never predicts a class that it lacks, and always its only class.
                planes[fold, :, k, -1] = 1.0 if present[target.positive] else -1e100

    results: dict[Any, Result] = dict(
        zip(goals, solve(estimator, summary, list(goals.values())), strict=True)
    )
    gaps = np.zeros((len(order), len(totals)))
    for (fold, c, k), result in results.items():
        if fold != NO_FOLD:
            planes[fold, c, k], gaps[c, fold] = result.plane, max(gaps[c, fold], result.gap)
    scores = held_out_scores(summary, planes, estimator.scoring, need)
    table = ScoreTable(scores, np.zeros(scores.shape, bool), {"dual_gap": gaps}, False)
    scored = cv_results(grid, table)
    found = Search(scored, estimator._choose(scored), len(totals))
    refit = [results[NO_FOLD, found.best_index, k] for k in range(n_problems)]
    return replace(model_of(summary, refit), search=found)


def _given_Cs(Cs: Any) -> Array:
    if isinstance(Cs, Integral):
        check_count("Cs", Cs)
        return np.zeros(0)
    return check_numbers("Cs", Cs, 0.0, math.inf, "(]")


def _grid(estimator: Any, summary: FirstPass) -> dict[str, Array]:
    taus, Cs = check_numbers("taus", estimator.taus, 0.0), _given_Cs(estimator.Cs)
    if not len(Cs):
        weights = targets_of(summary.targets, NO_FOLD)[0].targets_and_weights(summary.sample)[1]
        Cs = default_Cs(summary.sample.X, weights, estimator.fit_intercept, int(estimator.Cs))
    return {"C": np.repeat(Cs, len(taus)), "tau": np.tile(taus, len(Cs))}


def _training_totals(summary: FirstPass) -> Array:
    """Return each fold's training weights, for the rows of `summary.targets`.

    They balance the classes, and show any that a fold lacks. Otherwise the sample's will do.
    """
    assert summary.folds is not None
    targets, n_scored = summary.targets, summary.folds.n_scored
    shape = summary.folds.scheme.n_folds, len(targets.classes)
    others = 1.0 - np.eye(shape[0])[:n_scored]
    totals = others @ _fold_totals(summary.sample, 0, shape)
    if targets.balanced or not totals.all():
        totals = others @ summary.blocks.total(_fold_totals, shape)
    if not totals.any(axis=1).all():
        raise ValueError("One fold holds every row, so none can be held out. Give more groups.")
    return totals[:, targets.codes] * (targets.sample_weights() > 0.0)


def _fold_totals(block: Block, _: int, shape: tuple[int, int]) -> Array:
    cells = block.folds * shape[1] + block.codes
    return np.bincount(cells, block.weights, shape[0] * shape[1]).reshape(shape)
