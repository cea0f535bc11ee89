"""How rows are related, and the folds that keep related rows from being tested on each other."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tuning.copies import find_copies, join_copies
from marginfold.tuning.neighbours import find_reach
from marginfold.tuning.splits import (
    N_FOLDS,
    Split,
    blocked_splits,
    forward_splits,
    stratified_splits,
)

# This share of copies cannot sway the tuning, which on independent rows may use leave-one-out.
_FEW_COPIES = 0.01
# Stretches of this many times the reach are nearly independent of the next.
_REACHES_IN_STRETCH = 2
# More would not narrow an interval any further.
_MAX_STRETCHES = 1000


class Units(NamedTuple):
    """Numbers that are equal for rows that may succeed or fail together: groups, or stretches."""

    numbers: Array
    in_sequence: bool = False


@dataclass(frozen=True)
class Structure:
    """The relations among some rows. A self-tuning estimator takes one as its `groups`.

    Attributes
    ----------
    n_rows : int
        The number of rows.
    groups : array of shape (n_rows,) or None
        Rows of one number stay on one side of every fold: given groups, and copies of a row.
    places : array of shape (n_rows,) or None
        Where each row stands in a sequence, if folds must follow it. Rows may share a place.
    reach : int
        Over how many places neighbours are alike, which is the gap that folds leave.
    forward : bool
        Whether the places are an order in time, so that folds train on the past alone.
    n_groups, n_copies : int
        How many groups were given, and how many rows repeat an earlier one, before any `take`.
    """

    n_rows: int
    groups: Array | None = None
    places: Array | None = None
    reach: int = 0
    forward: bool = False
    n_groups: int = 0
    n_copies: int = 0

    @property
    def independent(self) -> bool:
        """Whether tuning may hold out single rows."""
        if self.places is not None or self.n_groups:
            return False
        n_distinct = self.n_rows if self.groups is None else len(np.unique(self.groups))
        return self.n_rows - n_distinct <= _FEW_COPIES * self.n_rows

    def units(self, rows: Array | slice = slice(None)) -> Units | None:
        """Return the groups or the stretches of some rows, or None if each stands alone."""
        if self.places is None or (self.forward and self.n_groups):
            return None if self.groups is None else Units(self.groups[rows])
        length = self.places.max() + 1
        count = np.clip(round(length / max(1, _REACHES_IN_STRETCH * self.reach)), 2, _MAX_STRETCHES)
        # Numbered as they come, so that held-out stretches are in the order of their folds.
        return Units(pd.factorize(self.places[rows] * count // length)[0], in_sequence=True)

    def take(self, rows: Array) -> "Structure":
        """Return the structure of some of the rows, given by position."""
        groups, places = (None if a is None else a[rows] for a in (self.groups, self.places))
        return replace(self, n_rows=len(rows), groups=groups, places=places)

    def in_sequence(self) -> "Structure":
        """Return the structure of rows that are known to follow each other, alike or not."""
        return replace(self, places=_places(self.groups, self.n_rows), reach=max(self.reach, 1))

    def splits(self, codes: Array | None = None, n_folds: int = N_FOLDS) -> list[Split]:
        """Deal at most `n_folds` folds. `codes` number the classes; a numeric target has none.

        If no past has two classes, the folds are shuffled: tuning must still choose something.
        """
        codes = np.zeros(self.n_rows, int) if codes is None else codes
        if self.places is None:
            return stratified_splits(codes, self.groups, n_folds)
        if not self.forward:
            return blocked_splits(codes, self.places, self.reach, n_folds)
        dealt = forward_splits(self.places, self.reach, self.groups, n_folds)
        usable = [split for split in dealt if np.ptp(codes[split[0]]) or not np.ptp(codes)]
        return usable or stratified_splits(codes, self.groups, n_folds)

    def describe(self, groups: str = "", order: str = "the given order") -> str:
        """Say which folds are dealt, and why. `groups` and `order` say where those came from."""
        if self.forward:
            how = f"trained on the past and tested on the future, by {order}"
            how += ", with a gap as neighbours are alike" * (self.reach > 0)
        elif self.places is not None:
            how = (
                "contiguous blocks with gaps, as neighbours are alike over about "
                f"{self.reach:,} {'group' if self.n_groups else 'row'}{'s' * (self.reach > 1)}"
            )
        else:
            how = "shuffled" if self.n_groups else "shuffled, as neighbouring rows are not alike"
        if self.n_groups:
            how += f"; each of {self.n_groups:,} groups kept whole{groups and f', by {groups}'}"
        if self.n_copies:
            rows = "row" if self.n_copies == 1 else "rows"
            how += f"; {self.n_copies:,} repeated {rows} kept with the original"
        return how


def find_structure(
    X: Any, y: Any = None, groups: Any = None, order: Array | None = None, *, numeric: bool = False
) -> Structure:
    """Find the copies and the alike neighbours in an array, a frame, CSR rows or windows.

    `y` holds classes, or numbers if `numeric`. `order` is each row's time. A structure that is
    given as `groups` is returned as it is.
    """
    if isinstance(groups, Structure):
        return groups
    n_rows, originals = X.shape[0], find_copies(X)
    given = None if groups is None else number_groups(groups, n_rows)
    joined = join_copies(given, originals)
    times = _first_seen(joined, n_rows) if order is None else order
    _, sequence, places = np.unique(times, return_index=True, return_inverse=True)
    if given is None and order is None:
        # Common rows tend to be seen first, so without their later copies the rows seem to drift.
        sequence = np.flatnonzero(np.diff(originals, prepend=-1))
    classes = np.zeros(n_rows) if y is None or numeric else np.asarray(y)
    reach = find_reach(X, classes, sequence, np.asarray(y, float) if numeric else None)
    return Structure(
        n_rows,
        joined,
        places if reach or order is not None else None,
        reach,
        forward=order is not None,
        n_groups=0 if given is None else int(given.max()) + 1,
        n_copies=int(np.sum(originals != np.arange(n_rows))),
    )


def given_structure(groups: Any, n_rows: int) -> Structure:
    """Return what an estimator's `groups` say, without looking at the rows."""
    if groups is None:
        return Structure(n_rows)
    if isinstance(groups, Structure):
        return groups
    numbers = number_groups(groups, n_rows)
    return Structure(n_rows, numbers, n_groups=int(numbers.max()) + 1)


def number_groups(groups: Any, n_rows: int) -> Array:
    """Check that each row has a group, and number the groups from 0."""
    names = np.asarray(groups)
    if names.shape != (n_rows,):
        raise InputError(f"groups has shape {names.shape}, but X has {n_rows} rows.")
    try:
        distinct, numbers = np.unique(names, return_inverse=True)
    except TypeError as error:
        raise InputError("groups has missing values, or mixes text with numbers.") from error
    if (distinct != distinct).any():
        raise InputError("groups has missing values. Give every row a group.")
    return numbers


def _places(groups: Array | None, n_rows: int) -> Array:
    return np.unique(_first_seen(groups, n_rows), return_inverse=True)[1]


def _first_seen(groups: Array | None, n_rows: int) -> Array:
    """Return for each row the position of its group's first row."""
    if groups is None:
        return np.arange(n_rows)
    _, first, numbers = np.unique(groups, return_index=True, return_inverse=True)
    return first[numbers]
