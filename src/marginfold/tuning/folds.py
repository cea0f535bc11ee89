"""Split rows into folds. A fold is two sets of indices, so it needs no copy of the data."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import KFold, LeaveOneGroupOut, LeaveOneOut, StratifiedKFold

from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tuning.splits import N_FOLDS
from marginfold.tuning.structure import Structure, given_structure


class Truth(NamedTuple):
    """Each row's class, numbered from 0, and its weight in a score (None: all equal).

    With `n_classes` of 0, the codes are a numeric target.
    """

    codes: Array
    n_classes: int
    weights: Array | None = None

    def present(self) -> Array:
        """Return the rows of positive weight."""
        return np.arange(len(self.codes)) if self.weights is None else self.weights.nonzero()[0]

    def absent(self, rows: Array) -> Array:
        """Return the classes that these rows lack."""
        if not self.n_classes:
            return np.zeros(0, np.intp)
        return (np.bincount(self.codes[rows], minlength=self.n_classes) == 0).nonzero()[0]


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
    `groups` may be a `Structure`, which "auto" and a count then follow.
    """
    if len(truth.present()) < 2:
        raise InputError("There is only 1 sample of positive weight, so none can be held out.")
    structure = given_structure(groups, len(y))
    structure = Structure(len(y)) if structure.independent else structure
    numbers = structure.groups
    name = "loo" if type(cv) is LeaveOneOut else cv if isinstance(cv, str) else None
    if structure.independent and (name == "loo" or (name == "auto" and prefer_loo)):
        return None
    counted = isinstance(cv, Integral) and int(cv) >= 2
    in_sequence = name == "loo" and structure.places is not None
    if name == "auto" or in_sequence or (counted and not structure.independent):
        rows, n_folds = truth.present(), int(cv) if counted else N_FOLDS
        dealt = structure.take(rows).splits(truth.codes[rows] if truth.n_classes else None, n_folds)
        if counted and structure.places is None and len(dealt) < n_folds:
            raise InputError(f"cv={cv} needs as many groups, but there are only {len(dealt)}.")
        splits: Iterable[Any] = ((rows[train], rows[test]) for train, test in dealt)
    elif name == "loo":
        splits = LeaveOneGroupOut().split(y, y, numbers)
    elif counted:
        splits = (StratifiedKFold if truth.n_classes else KFold)(int(cv)).split(y, y)
    elif name is None and hasattr(cv, "split"):
        splits = cv.split(X, y, numbers if isinstance(groups, Structure) else groups)
    elif name is None and isinstance(cv, Iterable):
        splits = cv
    else:
        raise InputError(
            "cv must be 'auto', 'loo', a count of at least 2, a splitter or a list of "
            f"(train, test) indices, not {cv!r}."
        )
    return _checked_folds(splits, truth, numbers)


def _checked_folds(splits: Iterable[Any], truth: Truth, groups: Array | None) -> list[Fold]:
    folds: list[Fold] = []
    for split in splits:
        train, test = (_row_indices(rows, truth) for rows in split)
        if len(test) == 0:
            continue
        if len(train) == 0:
            raise InputError("A fold of cv has no training row of positive weight.")
        if groups is not None and np.isin(groups[test], groups[train], kind="table").any():
            raise InputError(
                "cv puts rows of one group on both sides of a fold. "
                "Use cv='auto', a count, or a splitter that takes groups, such as GroupKFold."
            )
        folds.append(Fold(len(folds), train, test, truth.absent(train)))
    if not folds:
        raise InputError("cv holds out no row of positive weight. A generator serves one fit only.")
    return folds


def _row_indices(rows: Any, truth: Truth) -> Array:
    try:
        indices = np.arange(len(truth.codes))[rows if isinstance(rows, np.ndarray) else list(rows)]
    except IndexError as error:
        raise InputError(f"A fold of cv does not index the rows of X: {error}.") from error
    return indices if truth.weights is None else indices[truth.weights[indices] > 0]
