"""Tell from a file's target what is to be learnt: classes, a number, or what is normal."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from marginfold.io.labels import as_labels, check_classes, label_array
from marginfold.io.options import ReadOptions
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import CLASSIFY, NOVELTY, REGRESS
from marginfold.tables.judgement import as_classes
from marginfold.tables.kinds import NUMBER, kind_of
from marginfold.tables.numbers import as_numbers
from marginfold.tables.text import Column, listing, look_up, loose_key

# Up to the first many whole numbers are classes. Past the second, only if they are of one size.
_FEW, _MANY = 10, 50
_NAMES_OF_CLASSES = ("label", "class")


class Target(NamedTuple):
    """The task, and y for the rows that are `labelled`. For novelty, `normal` is one label."""

    task: str
    y: Array
    labelled: Array
    notes: list[str]
    normal: Any = None

    @property
    def classes(self) -> Array:
        """Numbered classes, by which IDs are judged."""
        return as_classes(self.y) if self.task == REGRESS else pd.factorize(self.y)[0]

    @property
    def strata(self) -> Array:
        """The classes that each need enough groups. Normal rows are all that novelty needs."""
        return np.zeros(len(self.y), int) if self.task == NOVELTY else self.classes


def no_target(n_rows: int) -> Target:
    """Return the target of rows that all count as normal."""
    return Target(NOVELTY, np.zeros(n_rows, int), np.ones(n_rows, bool), [])


def column_of(values: Any, name: str = "y") -> Column:
    """Wrap labels that were not read from a column of a table."""
    return Column.of_series(name, pd.Series(values))


def read_target(column: Column, options: ReadOptions, source: str, coded: bool = False) -> Target:
    """Read the target for the task that was asked for, or else guessed. `coded` says classes."""
    if options.task == REGRESS:
        return _numbers(as_numbers(column), source, [])
    if options.task is None and not coded and (numbers := _quantity(column)) is not None:
        count = len(pd.unique(numbers[~np.isnan(numbers)]))
        note = f"{source} has {count:,} different numbers, so it is predicted as a quantity"
        return _numbers(numbers, source, [f"{note}; --task classify overrules this."])
    labels = as_labels(column)
    labelled = labels.codes >= 0
    labels = labels[labelled]
    if labelled.any() and (
        options.task == NOVELTY or (not options.task and len(labels.categories) == 1)
    ):
        normal, note = _normal(labels, options.normal, source)
        return Target(NOVELTY, label_array(labels), labelled, [note], normal)
    check_classes(labels, source)
    alike = pd.Index(map(loose_key, map(str, labels.categories))).duplicated(keep=False)
    notes = [f"Took {listing(labels.categories[alike])} as different classes."] * bool(alike.any())
    return Target(CLASSIFY, label_array(labels), labelled, notes)


def is_quantity(column: Column, options: ReadOptions, coded: bool = False) -> bool:
    """Whether `read_target` would take the column for a number."""
    if options.task is None and not coded:
        return _quantity(column) is not None
    return options.task == REGRESS


def _numbers(numbers: Array, source: str, notes: list[str]) -> Target:
    labelled = ~np.isnan(numbers)
    if not labelled.any() or np.ptp(numbers[labelled]) == 0:
        raise InputError(f"{source} does not vary, so there is nothing to predict.")
    return Target(REGRESS, numbers[labelled], labelled, notes)


def _quantity(column: Column) -> Array | None:
    """Return the numbers of a column that holds a quantity, and not the codes of classes."""
    if kind_of(column) != NUMBER:
        return None
    try:
        numbers = as_numbers(column)
    except InputError:
        if len(column.distinct()[1]) > _MANY:
            raise
        return None  # Such as the classes 1 to 20, and "other".
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if np.any(values != np.round(values)):
        return numbers if len(values) > 2 else None
    is_named = loose_key(column.name) in _NAMES_OF_CLASSES and counts.min(initial=2) > 1
    return numbers if not is_named and _are_measured(counts) else None


def _are_measured(counts: Array) -> bool:
    """Say whether whole numbers that occur so often, in their order, are a count or a measure."""
    if len(counts) <= _FEW:
        return False
    if len(counts) > _MANY or counts.sum() < 3 * len(counts):
        return bool(counts.min() < 3 or counts.max() > 1.5 * counts.min())
    # A quantity thins out smoothly towards an end, while the sizes of classes jump about.
    sizes = np.log(counts)
    is_smooth = np.mean(np.diff(sizes) ** 2) < sizes.var()
    return bool(is_smooth and counts.max() >= 5 * min(counts[0], counts[-1]))


def _normal(labels: pd.Categorical, given: str | None, source: str) -> tuple[Any, str]:
    """Return the label of the normal rows, and a sentence that says so."""
    known, counts = labels.categories.tolist(), np.bincount(labels.codes)
    position = counts.argmax() if given is None else look_up([given], list(map(str, known)))[0]
    if position < 0:
        raise InputError(f"{source} has no label {given!r}; it has {listing(known)}.")
    name = listing([known[position]])
    if len(known) == 1:
        return known[0], f"{source} has only the class {name}, so the model learns what is normal."
    return known[position], (
        f"The {counts[position]:,} rows labelled {name} count as normal, and the others only test "
        f"the model{'; --normal takes another label' * (given is None)}."
    )
