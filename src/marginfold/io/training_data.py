"""Read labelled data of any kind, leaving out what must not become a feature."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from marginfold.io.formats import format_of
from marginfold.io.libsvm import as_features, libsvm_blocks
from marginfold.io.options import COLUMN_OPTIONS, ReadOptions
from marginfold.io.roles import choose_columns, grouping_of, left_out_notes, order_of
from marginfold.io.tables import Table, read_table
from marginfold.io.targets import Target, column_of, no_target, read_target
from marginfold.io.text import encoding_of
from marginfold.io.windows.long import is_recording, windows_in
from marginfold.io.windows.reader import holds_windows, read_windows
from marginfold.io.windows.training import training_windows
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import Dataset
from marginfold.tables.groups import Grouping, group_by_ids
from marginfold.tables.ids import find_ids
from marginfold.tables.layout import LibsvmLayout, TableLayout
from marginfold.tables.text import counted

_MANY_COLUMNS = 90


def read_training_data(path: Path, options: ReadOptions) -> Dataset:
    """Read a table, LIBSVM rows or windows. The type of the layout says which."""
    if holds_windows(path, options):
        return read_windows(path, options)
    if format_of(path, options) == "libsvm":
        return _read_libsvm(path, options)
    table = read_table(path, options)
    if is_recording(table, options):
        return training_windows(windows_in(table, options, None), path, options)
    return replace(table_dataset(table, options), name=path.name)


def table_dataset(table: Table, options: ReadOptions) -> Dataset:
    """Choose the target, the groups, the order and the features among the columns of a table."""
    name = table.target(options)
    table, target = _labelled_rows(table, name, options)
    chosen = choose_columns(table, options, name, target)
    grouping = grouping_of(table, options, chosen, target)
    order_name = table.find(options.order) if options.order else None
    dialect = table.origin.dialect
    layout = TableLayout(
        table.names,
        name,
        table.has_header,
        chosen.ids,
        grouping.name,
        table.origin.descriptions,
        separator=dialect.separator if dialect else None,
        encoding=options.old_encoding,
        spelling=replace(table.spelling, missing=list(options.missing)),
    )
    return Dataset(
        # Copying the numbers into one block pays only when there are very many columns.
        pd.DataFrame(chosen.features, copy=len(chosen.features) > _MANY_COLUMNS),
        target.y,
        *grouping,
        order=order_of(table, order_name) if order_name else None,
        order_name=order_name,
        row_names=table.rows,
        texts=chosen.texts,
        layout=layout,
        notes=table.notes,
        task=target.task,
        normal=target.normal,
    )


def _labelled_rows(table: Table, name: str | None, options: ReadOptions) -> tuple[Table, Target]:
    if name is None:
        return table, no_target(len(table))
    coded = name in table.origin.categories
    target = read_target(table.column(name), options, f"Column {name!r}", coded)
    table.notes.extend(target.notes)
    if n_unlabelled := len(table) - len(target.y):
        table.notes.append(f"Left out {counted(n_unlabelled, 'row')} with no label.")
    return table.where(target.labelled) if n_unlabelled else table, target


def _read_libsvm(path: Path, options: ReadOptions) -> Dataset:
    options.refuse("a LIBSVM file, which has the label first and no named columns", *COLUMN_OPTIONS)
    blocks, labels = zip(*libsvm_blocks(path, encoding_of(path, options.encoding)), strict=True)
    target = read_target(column_of(np.concatenate(labels)), options, f"The label of {path}")
    first_index = 0 if any(X.nnz and X.indices.min() == 0 for X in blocks) else 1
    n_features = max(X.shape[1] for X in blocks) - first_index
    X = sparse.vstack([as_features(X, first_index, n_features) for X in blocks], format="csr")
    kept = {part.strip() for text in options.keep for part in text.split(",")}
    if not all(map(str.isdecimal, kept)):
        raise InputError("In a LIBSVM file, --keep takes the index of a feature.")
    full = {j: v for j, v in _full_columns(X).items() if str(j + first_index) not in kept}
    columns = {f"feature {j + first_index}": values for j, values in full.items()}
    ids = find_ids(columns, target.classes)
    if ids:
        # The preparation drops a column that is always zero, so new rows may still have it.
        X.data[
            np.isin(X.indices, [j for j, name in zip(full, columns, strict=True) if name in ids])
        ] = 0
        X.eliminate_zeros()
    grouping = Grouping() if options.group else group_by_ids(columns, ids, target.strata)
    layout, notes = LibsvmLayout(first_index), target.notes + left_out_notes(ids)
    task = {"task": target.task, "normal": target.normal}
    return Dataset(X, target.y, *grouping, name=path.name, layout=layout, notes=notes, **task)


def _full_columns(X: Matrix) -> dict[int, Array]:
    """Return the columns that nearly every row has, as numbering does."""
    counts = pd.Series(X.indices).value_counts()
    full = np.sort(counts.index[counts >= 0.8 * X.shape[0]].to_numpy())
    position = pd.Index(full).get_indexer(X.indices)
    rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
    columns = np.zeros((len(full), X.shape[0]))
    columns[position[position >= 0], rows[position >= 0]] = X.data[position >= 0]
    return dict(zip(full.tolist(), columns, strict=True))
