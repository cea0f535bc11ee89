"""Split rows into folds. A fold is two sets of indices, so it needs no copy of the data."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut, StratifiedKFold

from marginfold.runtime.arrays import Array

N_FOLDS = 5


class Truth(NamedTuple):
    """Each row's class, numbered from 0, and its weight in a score (None: all equal)."""

    codes: Array
    n_classes: int
    weights: Array | None = None

    def present(self) -> Array:
        """Return the rows of positive weight."""
        return np.arange(len(self.codes)) if self.weights is None else self.weights.nonzero()[0]


class Fold(NamedTuple):
    """Training and held-out rows, all of positive weight, and the classes that training lacks."""

    number: int
    train: Array
    test: Array
    absent: Array


def make_folds(
    cv: Any, X: Any, y: Array, truth: Truth, groups: Any = None, *, prefer_loo: bool = False
) -> list[Fold] | None:
    """Return the folds that `cv` asks for, or None for leave-one-out.

    `X` and `y` are only passed on to a splitter. No group is ever on both sides of a fold.
    """
    numbers = None if groups is None else number_groups(groups, len(y))
    name = "loo" if type(cv) is LeaveOneOut else cv if isinstance(cv, str) else None
    if numbers is None and (name == "loo" or (name == "auto" and prefer_loo)):
        return None
    counted = isinstance(cv, Integral) and int(cv) >= 2
    if name == "auto" or (counted and numbers is not None):
        rows, n_folds = truth.present(), int(cv) if counted else N_FOLDS
        dealt = stratified_splits(
            truth.codes[rows], None if numbers is None else numbers[rows], n_folds
        )
        if counted and len(dealt) < n_folds:
            raise ValueError(f"cv={cv} needs as many groups, but there are only {len(dealt)}.")
        splits: Iterable[Any] = ((rows[train], rows[test]) for train, test in dealt)
    elif name == "loo":
        splits = LeaveOneGroupOut().split(y, y, numbers)
    elif counted:
        splits = StratifiedKFold(int(cv)).split(y, y)
    elif name is None and hasattr(cv, "split"):
        splits = cv.split(X, y, groups)
    elif name is None and isinstance(cv, Iterable):
        splits = cv
    else:
        raise ValueError(
            "cv must be 'auto', 'loo', a count of at least 2, a splitter or a list of "
            f"(train, test) indices, not {cv!r}."
        )
    return _checked_folds(splits, truth, numbers)


def number_groups(groups: Any, n_rows: int) -> Array:
    """Check that each row has a group, and number the groups from 0."""
    names = np.asarray(groups)
    if names.shape != (n_rows,):
        raise ValueError(f"groups has shape {names.shape}, but X has {n_rows} rows.")
    try:
        distinct, numbers = np.unique(names, return_inverse=True)
    except TypeError as error:
        raise ValueError("groups has missing values, or mixes text with numbers.") from error
    if (distinct != distinct).any():
        raise ValueError("groups has missing values. Give every row a group.")
    return numbers


def stratified_splits(
    codes: Array, groups: Array | None = None, n_folds: int = N_FOLDS, seed: int = 0
) -> list[tuple[Array, Array]]:
    """Deal shuffled rows, or whole numbered groups, into at most `n_folds` folds, class by class.

    A class may have fewer rows than there are folds. A group counts under its rarest class.
    """
    units = np.arange(len(codes)) if groups is None else np.unique(groups, return_inverse=True)[1]
    sizes, counts = np.bincount(units), np.bincount(codes)
    if len(sizes) < 2:
        raise ValueError("All rows are in one group, so none can be held out. Give two or more.")
    rarity = np.argsort(np.argsort(counts, kind="stable"))
    strata = np.full(len(sizes), len(counts))
    np.minimum.at(strata, units, rarity[codes])
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    order = shuffled[np.lexsort((-sizes[shuffled], strata[shuffled]))]
    n_folds = min(n_folds, len(sizes))
    fold_of_unit = np.empty(len(sizes), np.int32)
    fold_of_unit[order] = np.arange(len(sizes)) % n_folds
    fold_of_row = fold_of_unit[units]
    held_out = (fold_of_row == fold for fold in range(n_folds))
    return [((~mask).nonzero()[0], mask.nonzero()[0]) for mask in held_out]


def _checked_folds(splits: Iterable[Any], truth: Truth, groups: Array | None) -> list[Fold]:
    folds: list[Fold] = []
    for split in splits:
        train, test = (_row_indices(rows, truth) for rows in split)
        if len(test) == 0:
            continue
        if len(train) == 0:
            raise ValueError("A fold of cv has no training row of positive weight.")
        if groups is not None and np.isin(groups[test], groups[train], kind="table").any():
            raise ValueError(
                "cv puts rows of one group on both sides of a fold. "
                "Use cv='auto', a count, or a splitter that takes groups, such as GroupKFold."
            )
        counts = np.bincount(truth.codes[train], minlength=truth.n_classes)
        folds.append(Fold(len(folds), train, test, (counts == 0).nonzero()[0]))
    if not folds:
        raise ValueError("cv holds out no row of positive weight. A generator serves one fit only.")
    return folds


def _row_indices(rows: Any, truth: Truth) -> Array:
    try:
        indices = np.arange(len(truth.codes))[rows if isinstance(rows, np.ndarray) else list(rows)]
    except IndexError as error:
        raise ValueError(f"A fold of cv does not index the rows of X: {error}.") from error
    return indices if truth.weights is None else indices[truth.weights[indices] > 0]
