"""Read labelled data of any kind, leaving out what must not become a feature."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from marginfold.io.formats import format_of
from marginfold.io.labels import as_labels, check_classes, label_array, number_labels
from marginfold.io.libsvm import as_features, libsvm_blocks
from marginfold.io.options import COLUMN_OPTIONS, ReadOptions
from marginfold.io.roles import choose_columns, grouping_of, left_out_notes, order_of
from marginfold.io.tables import Table, read_table
from marginfold.io.text import encoding_of
from marginfold.io.windows.reader import holds_windows, read_windows
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import Dataset
from marginfold.tables.groups import Grouping, group_by_ids
from marginfold.tables.ids import find_ids
from marginfold.tables.layout import LibsvmLayout, TableLayout
from marginfold.tables.text import counted, listing, loose_key

_MANY_COLUMNS = 90


def read_training_data(path: Path, options: ReadOptions) -> Dataset:
    """Read a table, LIBSVM rows or windows. The type of the layout says which."""
    if holds_windows(path, options):
        data = read_windows(path, options)
        check_classes(data.y, str(path))
        return data
    if format_of(path, options) == "libsvm":
        return _read_libsvm(path, options)
    data = table_dataset(read_table(path, options), options)
    return replace(data, name=path.name)


def table_dataset(table: Table, options: ReadOptions) -> Dataset:
    """Choose the class, the groups, the order and the features among the columns of a table."""
    target = table.target(options)
    table, labels = _labelled_rows(table, target)
    chosen = choose_columns(table, options, target, labels)
    grouping = grouping_of(table, options, chosen, labels)
    order_name = table.find(options.order) if options.order else None
    dialect = table.origin.dialect
    layout = TableLayout(
        table.names,
        target,
        table.has_header,
        chosen.ids,
        grouping.name,
        table.origin.descriptions,
        separator=dialect.separator if dialect else None,
        encoding=None if "utf" in str(options.encoding).lower() else options.encoding,
        spelling=replace(table.spelling, missing=list(options.missing)),
    )
    return Dataset(
        # Copying the numbers into one block pays only when there are very many columns.
        pd.DataFrame(chosen.features, copy=len(chosen.features) > _MANY_COLUMNS),
        label_array(labels),
        *grouping,
        order=order_of(table, order_name) if order_name else None,
        order_name=order_name,
        row_names=table.rows,
        texts=chosen.texts,
        layout=layout,
        notes=table.notes,
    )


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


def _read_libsvm(path: Path, options: ReadOptions) -> Dataset:
    options.refuse("a LIBSVM file, which has the label first and no named columns", *COLUMN_OPTIONS)
    blocks, labels = zip(*libsvm_blocks(path, encoding_of(path, options.encoding)), strict=True)
    y = number_labels(np.concatenate(labels))
    check_classes(y, f"The label of {path}")
    first_index = 0 if any(X.nnz and X.indices.min() == 0 for X in blocks) else 1
    n_features = max(X.shape[1] for X in blocks) - first_index
    X = sparse.vstack([as_features(X, first_index, n_features) for X in blocks], format="csr")
    kept = {part.strip() for text in options.keep for part in text.split(",")}
    if not all(map(str.isdecimal, kept)):
        raise InputError("In a LIBSVM file, --keep takes the index of a feature.")
    full = {j: v for j, v in _full_columns(X).items() if str(j + first_index) not in kept}
    columns = {f"feature {j + first_index}": values for j, values in full.items()}
    ids = find_ids(columns, y)
    if ids:
        # The preparation drops a column that is always zero, so new rows may still have it.
        X.data[
            np.isin(X.indices, [j for j, name in zip(full, columns, strict=True) if name in ids])
        ] = 0
        X.eliminate_zeros()
    grouping = Grouping() if options.group else group_by_ids(columns, ids, y)
    layout, notes = LibsvmLayout(first_index), left_out_notes(ids)
    return Dataset(X, y, *grouping, name=path.name, layout=layout, notes=notes)


def _full_columns(X: Matrix) -> dict[int, Array]:
    """Return the columns that nearly every row has, as numbering does."""
    counts = pd.Series(X.indices).value_counts()
    full = np.sort(counts.index[counts >= 0.8 * X.shape[0]].to_numpy())
    position = pd.Index(full).get_indexer(X.indices)
    rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
    columns = np.zeros((len(full), X.shape[0]))
    columns[position[position >= 0], rows[position >= 0]] = X.data[position >= 0]
    return dict(zip(full.tolist(), columns, strict=True))
