"""Read rows to predict, in blocks, in the way that the model's training file was read."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from marginfold.estimators.chain import Chain
from marginfold.io.formats import format_of
from marginfold.io.labels import number_labels
from marginfold.io.libsvm import as_features, libsvm_blocks
from marginfold.io.options import COLUMN_OPTIONS, ReadOptions
from marginfold.io.tables import Table, read_blocks
from marginfold.io.text import encoding_of
from marginfold.io.windows.reader import holds_windows, read_windows
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import Dataset
from marginfold.tables.encoder import locate
from marginfold.tables.layout import LibsvmLayout, TableLayout, WindowsLayout
from marginfold.tables.text import listing, match_names

# Rows with new categories, by column and an example from their block.
Unseen: TypeAlias = Counter[tuple[str, str]]


def read_new_data(
    path: Path, options: ReadOptions, model: Chain, notes: list[str]
) -> Iterator[Dataset]:
    """Yield blocks with `y` if the file has labels. `notes` is complete after the last block."""
    layout = model.layout
    if isinstance(layout, WindowsLayout):
        data = read_windows(path, options, layout)
        notes += data.notes
        return iter([data])
    form = "windows" if holds_windows(path, options) else format_of(path, options)
    kind = {"windows": WindowsLayout, "libsvm": LibsvmLayout}.get(form, TableLayout)
    layout = layout_of(model, kind, path)
    if isinstance(layout, LibsvmLayout):
        return _libsvm_blocks(path, options, model)
    if form in ("delimited", "arff") and encoding_of(path, options.encoding) == "cp1252":
        # The file is not Unicode, and the user has said before which older encoding they use.
        options = replace(options, encoding=options.encoding or layout.encoding)
    categories = [level for levels in model.preparation_.levels_.values() for level in levels]
    tables = read_blocks(path, options, layout, categories)
    return _noted_blocks(tables, model, options, notes)


def layout_of(model: Chain, kind: Any, path: Path) -> Any:
    """Return the model's layout, or refuse data whose `kind` of layout is another."""
    layout: Any = model.layout
    if not isinstance(layout, kind):
        raise InputError(f"{path} holds {kind.holds}, but the model was trained on {layout.holds}.")
    return layout


def block_dataset(table: Table, model: Chain) -> Dataset:
    """Take from a block of a table the model's columns, and the IDs and labels if it has them."""
    layout: Any = model.layout
    kinds = model.preparation_.kinds_
    found = locate(list(kinds), table.names, table.source)
    columns = {n: table.values(table.names[j], kinds[n]) for n, j in zip(kinds, found, strict=True)}
    others = [table.names[j] for j in np.setdiff1d(np.arange(len(table.names)), found)]
    target, *ids = match_names([layout.target, *layout.ids], others)
    return Dataset(
        pd.DataFrame(columns),
        table.labels(others[target]) if target >= 0 else None,
        ids={others[j]: table.column(others[j]).text() for j in ids if j >= 0},
    )


def _noted_blocks(
    tables: Iterator[Table], model: Chain, options: ReadOptions, notes: list[str]
) -> Iterator[Dataset]:
    unseen: Unseen = Counter()
    for table in tables:
        yield table_block(table, model, options, unseen)
    notes += table.notes + unseen_notes(unseen)


def table_block(table: Table, model: Chain, options: ReadOptions, unseen: Unseen) -> Dataset:
    """Return `block_dataset`, and add to `unseen` its rows with categories new to the model."""
    data = block_dataset(_with_names(table, model.layout, options), model)
    for name in model.preparation_.levels_:
        values = data.X[name].array
        new = (model.preparation_.level_positions(name, values) < 0) & (values.codes >= 0)
        if new.any():
            unseen[name, values[new.argmax()]] += int(new.sum())
    return data


def unseen_notes(unseen: Unseen) -> list[str]:
    """Return a sentence for each column that had new categories."""
    totals: Counter[str] = Counter()
    for (name, _), count in unseen.items():
        totals[name] += count
    examples = dict(reversed(unseen.keys()))
    return [
        f"Column {name!r} has a category that training did not see, such as "
        f"{listing([examples[name]])}, in {count:,} of the rows; it counts for no class."
        for name, count in totals.items()
    ]


def _with_names(table: Table, layout: Any, options: ReadOptions) -> Table:
    """Name the columns by their position, where the training file or this one has no header."""
    if layout.has_header and options.header != "no":
        if table.has_header or set(table.names) & set(layout.columns[1:]):
            return table
        raise InputError(
            f"{table.source} has no row of column names; add one, or give --header no if its "
            "columns are in the training file's order."
        )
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
    first_index = model.layout.first_index
    for X, y in libsvm_blocks(path, encoding_of(path, options.encoding)):
        if np.any(X.indices < first_index):
            raise InputError(f"{path} numbers its features from 0, but the training file from 1.")
        yield Dataset(
            as_features(X, first_index, model.preparation_.n_features_in_), number_labels(y)
        )
