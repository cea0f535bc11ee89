"""Choose the folds that test a whole model: of the right kind, and no more than are needed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import CLASSIFY, NOVELTY, REGRESS, Dataset
from marginfold.tables.text import counted
from marginfold.tuning.splits import Split
from marginfold.tuning.structure import Structure, Units, find_structure

# This many independent rows give an accuracy to within about two points, or better,
_ENOUGH_UNITS = 3000
# and this many of a class give its recall to within about ten.
_ENOUGH_OF_A_CLASS = 100


@dataclass(frozen=True)
class OuterFolds:
    """The folds in use, out of `n_dealt`, and a phrase on how they were dealt and why."""

    structure: Structure
    splits: list[Split]
    n_dealt: int
    kind: str

    @property
    def rows(self) -> Array:
        """The held-out rows, fold after fold."""
        return np.concatenate([test for _, test in self.splits])

    @property
    def units(self) -> Units | None:
        """Which of `rows` may succeed or fail together."""
        return self.structure.units(self.rows)

    def describe(self, steps: str = "prepared and tuned") -> str:
        """Say in a line which folds were used, and why. Each took the `steps` again."""
        count = counted(len(self.splits), "fold")
        if len(self.splits) < self.n_dealt:
            enough = f"{len(self.rows):,} held-out rows are enough"
            count = f"{len(self.splits)} of {self.n_dealt} folds ({enough})"
        return f"{count}, {'each ' * (len(self.splits) > 1)}{steps} anew: {self.kind}"


def outer_folds(data: Dataset) -> OuterFolds:
    """Deal seeded folds that follow the rows' structure."""
    numeric = data.task == REGRESS
    structure = find_structure(data.X, data.y, data.groups, data.order, numeric=numeric)
    is_unseen_sequence = data.in_sequence and structure.places is None
    if is_unseen_sequence:
        structure = structure.in_sequence()
    classes = (
        data.y if data.task == CLASSIFY else np.zeros(len(data.y)) if numeric else ~data.are_normal
    )
    codes = np.unique(classes, return_inverse=True)[1]
    dealt = _tunable(structure, structure.splits(codes), codes, data.task)
    group = f"{data.group_name!r}" if data.group_name else ""
    group += f" ({data.group_reason})" if data.group_reason else ""
    kind = structure.describe(group, repr(data.order_name))
    if is_unseen_sequence:
        kind = "contiguous blocks with gaps, as the windows follow each other in their recordings"
    return OuterFolds(structure, dealt[: _n_needed(structure, dealt, codes)], len(dealt), kind)


def _tunable(structure: Structure, splits: list[Split], codes: Array, task: str) -> list[Split]:
    """A fold must be able to hold out some of its own rows, and still have two classes.

    Other tasks need only the rows of code 0.
    """
    units = np.arange(len(codes)) if structure.groups is None else structure.groups
    n_classes = codes.max() + 1

    def can_tune(train: Array) -> bool:
        n_units = np.bincount(np.unique(units[train] * n_classes + codes[train]) % n_classes)
        return bool(np.sum(n_units >= 2) >= 2 if task == CLASSIFY else n_units[0] >= 2)

    needed = {CLASSIFY: "at least two classes must each", NOVELTY: "the normal class must"}.get(
        task, "the target must"
    )

    kept = [split for split in splits if can_tune(split[0])]
    if structure.forward and not (kept and _trains_on_past(structure, *kept[0])):
        raise InputError(
            "There is too little past to train on and still test on the future: "
            f"{needed} occur more than once before the last tenth of the rows."
        )
    # In time, a class may just not have begun yet. Elsewhere, skipping a fold hides errors.
    if not structure.forward and len(kept) < max(1, len(splits)):
        what = "rows" if structure.groups is None else "groups (copies of a row count as one)"
        raise InputError(
            f"There is too little data to tune and test: {needed} occur in three or more {what}."
        )
    return kept


def _trains_on_past(structure: Structure, train: Array, test: Array) -> bool:
    times: Any = structure.places
    return bool(times[train].max() < times[test].min())


def _n_needed(structure: Structure, splits: list[Split], codes: Array) -> int:
    wanted = np.minimum(np.bincount(codes), _ENOUGH_OF_A_CLASS)
    for n_used in range(1, len(splits)):
        rows = np.concatenate([test for _, test in splits[:n_used]])
        units = structure.units(rows)
        n_units = len(rows if units is None else np.unique(units.numbers))
        counts = np.bincount(codes[rows], minlength=len(wanted))
        if n_units >= _ENOUGH_UNITS and np.all(counts >= wanted):
            return n_used
    return len(splits)
