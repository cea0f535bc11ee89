"""Read rows to predict, in blocks, in the way that the model's training file was read."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from marginfold.estimators.auto.base import AutoEstimator
from marginfold.io.formats import format_of, with_old_encoding
from marginfold.io.labels import number_labels
from marginfold.io.libsvm import as_features, libsvm_blocks
from marginfold.io.options import COLUMN_OPTIONS, ReadOptions
from marginfold.io.tables import Table, read_blocks
from marginfold.io.text import encoding_of
from marginfold.io.windows.reader import holds_windows, read_windows
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import Dataset
from marginfold.tables.frames import locate
from marginfold.tables.inspection import Findings
from marginfold.tables.layout import LibsvmLayout, TableLayout, WindowsLayout
from marginfold.tables.text import Column, match_names


def read_new_data(
    path: Path, options: ReadOptions, model: AutoEstimator, notes: list[str]
) -> Iterator[Dataset]:
    """Yield blocks with `y` if the file has labels.

    Only after the last block are the `notes` complete, and is a useless column refused.
    """
    layout = model.layout
    if isinstance(layout, WindowsLayout):
        data = read_windows(path, options, layout)
        notes += data.notes
        return iter([data])
    form = "windows" if holds_windows(path, options) else format_of(path, options)
    kind = {"windows": WindowsLayout, "libsvm": LibsvmLayout}.get(form, TableLayout)
    layout = layout_of(model, kind, path)
    if isinstance(layout, LibsvmLayout):
        return _inspected(_libsvm_blocks(path, options, model), model, path, notes)
    options = with_old_encoding(path, options, layout.encoding)
    options.refuse("a table to predict", "order")
    categories = [level for levels in model.preparation_.levels_.values() for level in levels]
    tables = read_blocks(path, options, layout, categories)
    return _inspected((table_block(table, model, options) for table in tables), model, path, notes)


def layout_of(model: AutoEstimator, kind: Any, path: Path) -> Any:
    """Return the model's layout, or refuse data whose `kind` of layout is another."""
    layout: Any = model.layout
    if not isinstance(layout, kind):
        raise InputError(f"{path} holds {kind.holds}, but the model was trained on {layout.holds}.")
    return layout


def table_block(table: Table, model: AutoEstimator, options: ReadOptions) -> Dataset:
    """Take from a block of a table the model's columns, and the IDs and labels if it has them."""
    layout: Any = model.layout
    table = _with_names(table, layout, options)
    kinds = model.preparation_.kinds_
    found = locate(list(kinds), table.names, table.source)
    columns = {n: table.values(table.names[j], kinds[n]) for n, j in zip(kinds, found, strict=True)}
    others = [table.names[j] for j in np.setdiff1d(np.arange(len(table.names)), found)]
    *ids, target = match_names([*layout.ids, layout.target or ""], others)
    read_labels = table.numbers if is_regressor(model) else table.labels
    own = {name: table.column(others[j]) for name, j in zip(layout.ids, ids, strict=True) if j >= 0}
    return Dataset(
        pd.DataFrame(columns),
        read_labels(others[target]) if target >= 0 else None,
        _groups(own[layout.group]) if layout.group in own else None,
        ids={column.name: column.text() for column in own.values()},
        row_names=table.rows,
        notes=table.notes,
    )


def _groups(column: Column) -> Array:
    """Return each row's group as text, which holds across blocks. A row with none stands alone."""
    text = np.asarray(column.present(), object)
    return np.where(pd.isna(text), np.char.add("row ", column.rows.astype(str)), text)


def _inspected(
    blocks: Iterator[Dataset], model: AutoEstimator, path: Path, notes: list[str]
) -> Iterator[Dataset]:
    findings, of_reader = Findings(), []
    for block in blocks:
        findings.add(Findings.of(block, model.preparation_))
        of_reader = block.notes
        yield block
    notes += of_reader + findings.conclude(model.preparation_, model.layout, path)


def _with_names(table: Table, layout: Any, options: ReadOptions) -> Table:
    """Name the columns by their position, where the training file or this one has no header."""
    if layout.has_header and options.header != "no":
        if table.has_header or set(table.names) & set(layout.columns[1:]):
            return table
        raise InputError(
            f"{table.source} has no row of column names; add one, or give --header no if its "
            "columns are in the training file's order."
        )
    if len(table.names) == len(layout.columns) + 1 and not table.cells.columns[-1].drop_null():
        return replace(table, names=list(layout.columns))  # Each row ends in a separator.
    unlabelled = [name for name in layout.columns if name != layout.target]
    for names in (layout.columns, unlabelled):
        if len(names) == len(table.names):
            return replace(table, names=list(names))
    raise InputError(
        f"{table.source} has {len(table.names)} columns, but with no names to match it needs the "
        f"training file's {len(layout.columns)}, or those without the class."
    )


def _libsvm_blocks(path: Path, options: ReadOptions, model: Any) -> Iterator[Dataset]:
    options.refuse("a LIBSVM file", *COLUMN_OPTIONS)
    first_index, n_rows = model.layout.first_index, 0
    for X, y in libsvm_blocks(path, encoding_of(path, options.encoding)):
        if np.any(X.indices < first_index):
            raise InputError(f"{path} numbers its features from 0, but the training file from 1.")
        rows = np.arange(n_rows, n_rows := n_rows + len(y)) + 1
        features = as_features(X, first_index, model.preparation_.n_features_in_)
        yield Dataset(features, number_labels(y), row_names=rows)
