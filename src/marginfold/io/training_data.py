"""Read labelled data of any kind, leaving out what must not become a feature."""

from collections import defaultdict
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from marginfold.io.formats import format_of
from marginfold.io.labels import as_labels, check_classes, label_array, number_labels
from marginfold.io.libsvm import as_features, libsvm_blocks
from marginfold.io.options import COLUMN_OPTIONS, ReadOptions
from marginfold.io.tables import Table, read_table
from marginfold.io.text import encoding_of
from marginfold.io.windows.reader import holds_windows, read_windows
from marginfold.runtime.arrays import Array
from marginfold.tables.dataset import Dataset
from marginfold.tables.dates import are_times_of_day
from marginfold.tables.ids import (
    is_constant,
    is_named_id,
    renames,
    shares_a_word,
    why_identifier,
)
from marginfold.tables.kinds import CATEGORY, DATE
from marginfold.tables.text import counted, listing, loose_key

_CONSTANT, _DROPPED = "the same in every row", "--drop"
_MANY_COLUMNS = 90


def read_training_data(path: Path, options: ReadOptions) -> Dataset:
    """Read a table, LIBSVM rows or windows. `layout["kind"]` says which."""
    if holds_windows(path, options):
        data = read_windows(path, options)
        check_classes(data.y, str(path))
        return replace(data, layout={**data.layout, "kind": "windows"})
    if format_of(path, options) == "libsvm":
        return _read_libsvm(path, options)
    data = table_dataset(read_table(path, options), options)
    return replace(data, name=path.name)


def table_dataset(table: Table, options: ReadOptions) -> Dataset:
    """Choose the class, the groups and the features among the columns of a table."""
    target = table.target(options)
    group = None if options.group is None else table.find(options.group)
    table, labels = _labelled_rows(table, target)
    columns, ids = _features(table, options, target, group)
    _check_giveaways(columns, labels, target, _named(table, options.keep), table)
    spelling = {**asdict(table.spelling), "missing": list(options.missing)}
    layout = {
        "kind": "table",
        "columns": table.names,
        "has_header": table.has_header,
        "target": target,
        "ids": ids,
        "encoding": None if "utf" in str(options.encoding).lower() else options.encoding,
        "spelling": spelling,
    }
    groups = None if group is None else _groups(table, group)
    # Copying the numbers into one block pays only when there are very many columns.
    X = pd.DataFrame(columns, copy=len(columns) > _MANY_COLUMNS)
    y = label_array(labels)
    return Dataset(X, y, groups, row_names=table.rows, layout=layout, notes=table.notes)


def _labelled_rows(table: Table, target: str) -> tuple[Table, pd.Categorical]:
    labels = as_labels(table.column(target))
    labelled = labels.codes >= 0
    labels = labels if labelled.all() else labels[labelled]
    check_classes(labels, f"Column {target!r}")
    alike = pd.Index(map(loose_key, map(str, labels.categories))).duplicated(keep=False)
    if alike.any():
        table.notes.append(f"Took {listing(labels.categories[alike])} as different classes.")
    if labelled.all():
        return table, labels
    table.notes.append(f"Left out {counted(int(np.sum(~labelled)), 'row')} with no label.")
    return table.where(labelled), labels


def _features(
    table: Table, options: ReadOptions, target: str, group: str | None
) -> tuple[dict[str, Any], list[str]]:
    """Return the values of each feature, and the names of the columns that identify rows."""
    drop, keep, coded = (_named(table, n) for n in (options.drop, options.keep, options.category))
    keep |= coded
    if group == target or target in drop | keep:
        raise ValueError(f"Column {target!r} is the class, so it cannot have another role.")
    if both := keep & (drop | {group}):
        raise ValueError(f"Column {listing(sorted(both))} cannot be both used and left out.")
    columns, ids, left_out = {}, [], defaultdict(list)
    for name in table.names:
        if name == group:
            ids.append(name)
        elif name in keep:
            columns[name] = table.values(name, CATEGORY if name in coded else None)
        elif name != target:
            values, why = _judged(table, name, may_fail=name in drop)
            if why not in (None, _CONSTANT):
                ids.append(name)
            if name in drop or why:
                left_out[_DROPPED if name in drop else why].append(name)
            else:
                columns[name] = values
    for why, names in left_out.items():
        remedy = "" if why in (_CONSTANT, _DROPPED) else "; --keep overrules this"
        table.notes.append(f"Left out {listing(names)} ({why}{remedy}).")
    if not columns:
        reasons = "; ".join(f"{listing(names)}: {why}" for why, names in left_out.items())
        reasons = f"{reasons}; --keep overrules this" if reasons else "only the class was found"
        raise ValueError(f"{table.source} has no column to learn from ({reasons}).")
    return columns, ids


def _check_giveaways(
    columns: dict[str, Any], labels: pd.Categorical, target: str, keep: set[str], table: Table
) -> None:
    """Take out a second copy of the class, and point out any other column that equals it."""
    for name, values in list(columns.items()):
        if name in keep or not renames(values, labels.codes):
            continue
        same_text = table.column(name).text().equals(table.column(target).text())
        if len(columns) > 1 and (same_text or shares_a_word(name, target)):
            del columns[name]
            table.notes.append(f"Left out {name!r} (the class again; --keep overrules this).")
        else:
            table.notes.append(
                f"Column {name!r} gives the class away; --drop it unless new rows will have it."
            )


def _named(table: Table, given: Any) -> set[str]:
    """Resolve an option that may be repeated, or list several columns between commas."""
    whole = {loose_key(name) for name in table.names} if given else set()
    parts = (p for text in given for p in ([text] if loose_key(text) in whole else text.split(",")))
    return {table.find(part.strip()) for part in parts}


def _judged(table: Table, name: str, may_fail: bool) -> tuple[Any, str | None]:
    """Return a column's values, and the reason to leave it out if there is one."""
    try:
        values = table.values(name)
    except ValueError:
        if is_named_id(name):
            return None, "named like an ID"
        if may_fail:
            return None, None
        raise
    if is_constant(values):
        return values, _CONSTANT
    if isinstance(values, pd.Categorical) and are_times_of_day(values.categories.tolist()):
        values = table.values(name, DATE)
    return values, why_identifier(name, values, first=name == table.names[0])


def _groups(table: Table, name: str) -> Array:
    groups = as_labels(table.column(name))
    if (lacking := groups.codes < 0).any():
        row = table.rows[lacking.argmax()]
        raise ValueError(f"Column {name!r} is empty in data row {row}, but each row needs a group.")
    return np.asarray(groups.codes, np.intp)


def _read_libsvm(path: Path, options: ReadOptions) -> Dataset:
    options.refuse("a LIBSVM file, which has the label first and no named columns", *COLUMN_OPTIONS)
    blocks, labels = zip(*libsvm_blocks(path, encoding_of(path, options.encoding)), strict=True)
    y = number_labels(np.concatenate(labels))
    check_classes(y, f"The label of {path}")
    first_index = 0 if any(X.nnz and X.indices.min() == 0 for X in blocks) else 1
    n_features = max(X.shape[1] for X in blocks) - first_index
    X = sparse.vstack([as_features(X, first_index, n_features) for X in blocks], format="csr")
    layout = {"kind": "libsvm", "first_index": first_index}
    return Dataset(X, y, name=path.name, layout=layout)
