"""A folder for each class, with one table for each window."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from marginfold.io.cells import Cells
from marginfold.io.delimited import first_lines
from marginfold.io.delimited_rows import Dialect, text_blocks
from marginfold.io.folders import files_under, natural_key
from marginfold.io.formats import open_cells
from marginfold.io.header import Expected
from marginfold.io.labels import as_labels
from marginfold.io.options import ReadOptions
from marginfold.io.tables import tables_of
from marginfold.io.windows.channels import windows_of
from marginfold.io.windows.found import FoundWindows
from marginfold.io.windows.samples import Samples
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import NOVELTY
from marginfold.tables.layout import WindowsLayout
from marginfold.tables.numbers import are_numbers
from marginfold.tables.text import Column, Spelling, listing, match_names

_TABLES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xls", ".csv.gz", ".tsv.gz", ".txt.gz")
# What systems and programs leave in folders.
_CLUTTER = (".", "~$", "__macosx", "thumbs.db", "desktop.ini")


def read_folder(path: Path, options: ReadOptions, layout: WindowsLayout | None) -> FoundWindows:
    """Read every table under a folder. To predict, the files need not be in class folders."""
    options.refuse("a folder of windows, whose subfolders are the classes", "target", "window")
    notes: list[str] = []
    files = _list_files(path, notes, by_class=layout is None and options.task != NOVELTY)
    names = (layout.channels if layout else None) or ()
    cells, lengths = _join(path, files, options, names)
    table = next(tables_of(cells, str(path), options, Spelling()))
    windows = np.repeat(np.arange(len(files)), lengths)
    table = replace(table, rows=_Places(files, lengths), notes=[*notes, *table.notes])  # type: ignore[arg-type]
    found = windows_of(Samples.arrange(table, windows, np.array(files, object)), options, layout)
    folders = pd.Series([file.partition("/")[0] if "/" in file else "" for file in files])
    labels = as_labels(Column.of_series("folder", folders))
    return replace(found, labels=labels if len(labels.categories) or layout is None else None)


@dataclass(frozen=True)
class _Places:
    """Stands in for a table's row numbers, so that a message about a cell names its file."""

    files: list[str]
    lengths: Array

    def __len__(self) -> int:
        return int(self.lengths.sum())

    def __getitem__(self, row: int) -> str:
        file = int(np.searchsorted(self.lengths.cumsum(), row, side="right"))
        return f"{row - self.lengths[:file].sum() + 1} of {self.files[file]}"


def _list_files(root: Path, notes: list[str], by_class: bool) -> list[str]:
    """Return the windows' paths from the root, with forward slashes, and w2 before w10."""
    files: list[str] = []
    skipped: list[str] = []
    for file in files_under(root, lambda name: name.lower().startswith(_CLUTTER)):
        name = file.name.lower()
        is_window = name.endswith(_TABLES) and not name.startswith(("readme", "licen"))
        is_placed = file.parent != root or not by_class
        (files if is_window and is_placed else skipped).append(file.relative_to(root).as_posix())
    if not files:
        needed = "a folder for each class, each with " if by_class else ""
        raise InputError(f"{root} must hold {needed}one CSV file for each window.")
    if skipped:
        notes.append(
            f"Skipped files that are not windows of a class: {listing(sorted(skipped), 4)}."
        )
    return sorted(files, key=lambda file: natural_key(Path(file)))


def _join(
    root: Path, files: list[str], options: ReadOptions, names: Collection[str]
) -> tuple[Cells, Array]:
    """Stack the files' cells under the first file's columns, and count each file's rows."""
    expected = Expected(
        options.header,
        names or [n for n in (options.order,) if n and not n.isdecimal()],
        options.missing,
    )
    first = open_cells(root / files[0], options, expected, whole=False)
    blocks = [_as_text(first, root / files[0])]
    for file in files[1:]:
        if (block := _read_like(root / file, first.dialect, blocks[0])) is None:
            own = _as_text(open_cells(root / file, options, expected, whole=False), root / file)
            if (block := _aligned(own, blocks[0])) is None:
                raise InputError(
                    f"{root / file} has the columns {listing(own.column_names)}, but {files[0]} "
                    f"has {listing(first.names)}."
                )
        blocks.append(block)
    joined = pa.concat_tables(blocks).combine_chunks()
    return replace(first, blocks=[joined]), np.array([block.num_rows for block in blocks])


def _as_text(cells: Cells, path: Path) -> pa.Table:
    if not (blocks := list(cells.blocks)):
        raise InputError(f"{path} has no rows of data.")
    schema = pa.schema((name, pa.string()) for name in cells.names)
    return pa.concat_tables(blocks).rename_columns(cells.names).cast(schema)


def _aligned(block: pa.Table, first: pa.Table) -> pa.Table | None:
    """Return a block under the first one's columns, or None if only one has some numbers."""
    positions = match_names(first.column_names, block.column_names).tolist()
    unmatched = [first[i] for i, j in enumerate(positions) if j < 0]
    unmatched += [block[j] for j in range(block.num_columns) if j not in positions]
    if any(are_numbers(cells).any() for cells in unmatched):
        return None
    columns = [block[j] if j >= 0 else pa.nulls(len(block), pa.string()) for j in positions]
    return pa.table(columns, schema=first.schema)


def _read_like(path: Path, dialect: Dialect | None, first: pa.Table) -> pa.Table | None:
    """Read a file in the first one's dialect, or return None if its head, shape or gaps differ.

    Finding a file's encoding, separator and header takes many times longer than reading a window.
    """
    if dialect is None:
        return None
    try:
        above = first_lines(path, dialect.encoding, len(dialect.above))
        block = pa.concat_tables(text_blocks(path, dialect, whole=True))
    except InputError:
        return None
    # Titles may differ from file to file, but not the lines that span the columns.
    for line, own in zip_longest(dialect.above, above):
        if own != line and line.count(dialect.separator) >= dialect.width - 1:
            return None
    gaps = [[cells.null_count for cells in table.columns] for table in (block, first)]
    is_alike = block.shape == first.shape and gaps[0] == gaps[1]
    return block.rename_columns(first.column_names) if is_alike else None
