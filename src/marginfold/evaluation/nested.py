"""The accuracy on new data, from folds that each repeat the preparation and the tuning."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from marginfold.estimators.chain import Chain
from marginfold.evaluation.copies import find_copies, join_copies
from marginfold.evaluation.dataset import Dataset, take_rows
from marginfold.evaluation.estimate import Estimate
from marginfold.runtime.arrays import Array
from marginfold.runtime.tasks import map_tasks

N_FOLDS = 5


@dataclass(frozen=True)
class OuterFolds:
    """The (training, test) positions of each fold, and the groups that they keep together."""

    splits: list[tuple[Array, Array]]
    groups: Array | None
    n_copies: int


def outer_folds(rows: Any, y: Array, groups: Array | None = None) -> OuterFolds:
    """Draw seeded, stratified folds of a frame or matrix that split no group and no copies."""
    originals = find_copies(rows)
    joined = join_copies(groups, originals)
    kind = StratifiedKFold if joined is None else StratifiedGroupKFold
    n_folds = min(N_FOLDS, len(y) if joined is None else len(np.unique(joined)))
    splits = list(kind(n_folds, shuffle=True, random_state=0).split(y, y, joined))
    return OuterFolds(splits, joined, int(np.sum(originals != np.arange(len(y)))))


@dataclass(frozen=True)
class _Study:
    chain: Chain
    features: Any
    rows: Any
    y: Array
    groups: Array | None
    on_fit: Callable[[int], None] | None


def fit_and_estimate(
    chain: Chain,
    data: Dataset,
    n_jobs: int | None = None,
    on_fit: Callable[[int], None] | None = None,
) -> tuple[Chain, Estimate]:
    """Fit a copy of the chain on all rows, and estimate its accuracy by nested cross-validation.

    After each fit, `on_fit` is called on that fit's thread with the total number of fits.
    """
    features, rows = chain.extract(data.X)
    folds = outer_folds(rows, data.y, data.groups)
    study = _Study(chain, features, rows, data.y, folds.groups, on_fit)
    splits = [None, *folds.splits]
    model, *held_out = map_tasks(_fit, study, [(split, len(splits)) for split in splits], n_jobs)

    # A class that a fold never saw cannot be predicted there.
    scores = np.full((len(data.y), len(model.classes_)), -np.inf)
    for (_, test), (classes, fold_scores) in zip(folds.splits, held_out, strict=True):
        scores[np.ix_(test, np.searchsorted(model.classes_, classes))] = fold_scores
    estimate = Estimate(
        model.classes_, data.y, scores, folds.groups, len(folds.splits), folds.n_copies
    )
    return model, estimate


def _fit(study: _Study, task: tuple[tuple[Array, Array] | None, int]) -> Any:
    """Return the model of all rows, or for a fold its classes and its test rows' scores."""
    split, n_fits = task
    if split is None:
        result = clone(study.chain).fit_extracted(study.features, study.rows, study.y, study.groups)
    else:
        train, test = split
        groups = None if study.groups is None else study.groups[train]
        fold = clone(study.chain)
        fold.fit_extracted(None, take_rows(study.rows, train), study.y[train], groups)
        scores = fold.decision_function(take_rows(study.rows, test))
        result = fold.classes_, np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    if study.on_fit is not None:
        study.on_fit(n_fits)
    return result
