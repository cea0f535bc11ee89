"""The accuracy on new data, from folds that each repeat the preparation and the tuning."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from marginfold.estimators.chain import Chain
from marginfold.evaluation.estimate import Estimate
from marginfold.runtime.arrays import Array
from marginfold.runtime.tasks import map_tasks
from marginfold.tables.dataset import Dataset, take_rows
from marginfold.tuning.copies import find_copies, join_copies
from marginfold.tuning.splits import stratified_splits

# This share of copies cannot sway the tuning, which without groups may use leave-one-out.
_FEW_COPIES = 0.01


@dataclass(frozen=True)
class OuterFolds:
    """The (training, test) positions of each fold, and the groups that tuning must keep whole."""

    splits: list[tuple[Array, Array]]
    groups: Array | None
    n_copies: int


def outer_folds(X: Any, y: Array, groups: Array | None = None) -> OuterFolds:
    """Draw seeded, stratified folds that split no group, and no row from its copies."""
    originals = find_copies(X)
    joined = join_copies(groups, originals)
    codes = np.unique(y, return_inverse=True)[1]
    splits = stratified_splits(codes, joined)
    n_copies = int(np.sum(originals != np.arange(len(y))))
    if groups is None and n_copies <= _FEW_COPIES * len(y):
        joined = None
    for train, _ in splits:
        _check_tunable(codes[train], None if joined is None else joined[train])
    return OuterFolds(splits, joined, n_copies)


def _check_tunable(codes: Array, groups: Array | None) -> None:
    """A fold must be able to hold out some of its own rows, and still have two classes."""
    units = np.arange(len(codes)) if groups is None else groups
    pairs = np.unique(units * (codes.max() + 1) + codes)
    n_units = np.bincount(pairs % (codes.max() + 1))
    if np.sum(n_units >= 2) < 2:
        what = "rows" if groups is None else "groups (copies of a row count as one)"
        raise ValueError(
            f"There is too little data to tune and test: at least two classes must each occur in "
            f"three or more {what}."
        )


@dataclass(frozen=True)
class _Study:
    chain: Chain
    X: Any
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
    folds = outer_folds(data.X, data.y, data.groups)
    study = _Study(chain, data.X, data.y, folds.groups, on_fit)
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
        result = clone(study.chain).fit(study.X, study.y, study.groups)
    else:
        train, test = split
        groups = None if study.groups is None else study.groups[train]
        fold = clone(study.chain).fit(take_rows(study.X, train), study.y[train], groups)
        scores = fold.decision_function(take_rows(study.X, test))
        result = fold.classes_, np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    if study.on_fit is not None:
        study.on_fit(n_fits)
    return result
