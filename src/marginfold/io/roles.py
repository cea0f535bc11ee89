"""Give each column of a training table its role: a feature, an ID, the group or the order."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from marginfold.io.labels import as_labels
from marginfold.io.options import ReadOptions
from marginfold.io.tables import Table
from marginfold.io.targets import Target
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import NOVELTY, REGRESS
from marginfold.tables.groups import UNRELATED, Grouping, group_by_ids
from marginfold.tables.ids import INDEX, find_ids, is_constant, renames
from marginfold.tables.judgement import read_unknown
from marginfold.tables.kinds import CATEGORY
from marginfold.tables.names import shares_a_word
from marginfold.tables.text import listing, unnamed
from marginfold.tables.words import find_texts

_CONSTANT, _DROPPED, _COPY = "the same in every row", "--drop", "the class again"


class Chosen(NamedTuple):
    """The features, the columns to copy beside predictions, and the reasons of those recognised.

    `texts` are the features that hold free text.
    """

    features: dict[str, Any]
    ids: list[str]
    recognised: dict[str, str]
    texts: list[str]


def choose_columns(
    table: Table, options: ReadOptions, target: str | None, learnt: Target
) -> Chosen:
    """Read the features, and note why each other column is left out."""
    drop, keep, coded = (
        {*table.find_all(n)} for n in (options.drop, options.keep, options.category)
    )
    forced = {*table.find_all(options.text)}
    keep |= coded | forced
    given = {table.find(name) for name in (options.group_column, options.order) if name}
    if target in drop | keep | given:
        raise InputError(f"Column {target!r} is the class, so it cannot have another role.")
    if both := keep & (drop | given):
        raise InputError(f"Column {listing(sorted(both))} cannot be both used and left out.")
    free = [name for name in table.names if name != target and name not in given]
    columns = {name: _values(table, name, name in coded | forced, name in drop) for name in free}
    unsure = {name: values for name, values in columns.items() if name not in coded | drop}
    texts = forced.union(find_texts(unsure))
    keep |= texts
    judged = {name: values for name, values in columns.items() if name not in keep}
    classes = learnt.classes
    recognised = _index_of(table, judged) | find_ids(judged, classes)
    # Among normal rows, a column that never changes is the first to show a fault.
    constants = [
        n for n, values in judged.items() if learnt.task != NOVELTY and is_constant(values)
    ]
    left_out = dict.fromkeys(constants, _CONSTANT)
    left_out |= recognised | {name: _DROPPED for name in free if name in drop}
    used = {name: values for name, values in judged.items() if name not in left_out}
    for name in _giveaways(used, learnt, classes):
        if len(left_out) < len(columns) - 1 and _is_copy(table, name, str(target)):
            left_out[name] = _COPY
        else:
            table.notes.append(
                f"Column {name!r} gives the class away; --drop it unless new rows will have it."
            )
    if len(left_out) == len(columns):
        reasons = " ".join(left_out_notes(left_out)) or "Only the class was found."
        raise InputError(f"{table.source} has no column to learn from. {reasons}")
    table.notes.extend(left_out_notes(left_out))
    features = {name: values for name, values in columns.items() if name not in left_out}
    ids = [name for name in table.names if name in given or name in recognised]
    return Chosen(features, ids, recognised, [name for name in features if name in texts])


def _giveaways(columns: dict[str, Any], learnt: Target, classes: Array) -> list[str]:
    """Return the columns that repeat a numeric target, or have one value for each class."""
    if learnt.task == REGRESS:
        return [
            name
            for name, values in columns.items()
            if values.dtype == float and np.array_equal(values, learnt.y)
        ]
    return [name for name, values in columns.items() if renames(values, classes) and classes.any()]


def left_out_notes(reasons: dict[str, str]) -> list[str]:
    """Return a sentence for each reason to leave columns out."""
    names = defaultdict(list)
    for name, why in reasons.items():
        names[why if why in (_CONSTANT, _DROPPED) else f"{why}; --keep overrules this"].append(name)
    return [f"Left out {listing(own)} ({why})." for why, own in names.items()]


def grouping_of(table: Table, options: ReadOptions, chosen: Chosen, learnt: Target) -> Grouping:
    """Return the groups that the user named, or by default those of the IDs that repeat."""
    if options.group is None:
        ids = {name: why for name, why in chosen.recognised.items() if why not in UNRELATED}
        columns = {name: table.column(name).present().to_pandas() for name in ids}
        return group_by_ids(columns, ids, learnt.strata)
    if options.group_column is None:
        return Grouping()
    name = table.find(options.group)
    groups = as_labels(table.column(name))
    if (lacking := groups.codes < 0).any():
        row = table.rows[lacking.argmax()]
        raise InputError(f"Column {name!r} is empty in data row {row}, but each row needs a group.")
    return Grouping(np.asarray(groups.codes, np.intp), name)


def order_of(table: Table, name: str) -> Array:
    """Return a column of numbers, dates or times of day as floats."""
    values = _values(table, name)
    if isinstance(values, pd.Categorical):
        raise InputError(f"To order the rows, column {name!r} must hold numbers, dates or times.")
    if values.dtype.kind == "M":
        values = (values - np.datetime64("1970-01-01")) / np.timedelta64(1, "s")
    if (lacking := np.isnan(values)).any():
        row = table.rows[lacking.argmax()]
        raise InputError(f"Column {name!r} is empty in data row {row}, but it orders the rows.")
    return values


def _values(table: Table, name: str, coded: bool = False, unused: bool = False) -> Any:
    column = table.column(name)
    try:
        is_coded = coded or name in table.origin.categories
        return table.values(name, CATEGORY) if is_coded else read_unknown(column)
    except InputError:
        if not unused:
            raise
        return table.values(name, CATEGORY) if column.is_text else np.zeros(len(table))


def _index_of(table: Table, columns: dict[str, Any]) -> dict[str, str]:
    """Return the columns that label the rows, by the file's word or as R and pandas write CSV."""
    labels = [name for name in table.origin.row_labels if name in columns]
    first = columns.get(unnamed(0)) if table.has_header and table.names[0] == unnamed(0) else None
    if isinstance(first, np.ndarray) and first.dtype == float and np.all(first == np.round(first)):
        labels += [unnamed(0)] * pd.Index(first).is_unique
    return dict.fromkeys(labels, INDEX)


def _is_copy(table: Table, name: str, target: str) -> bool:
    same_text = table.column(name).text().equals(table.column(target).text())
    return same_text or shares_a_word(name, target)
