"""A folder for each class, with one table for each window."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from marginfold.io.cells import Cells
from marginfold.io.formats import open_cells
from marginfold.io.header import Expected
from marginfold.io.labels import as_labels
from marginfold.io.options import ReadOptions
from marginfold.io.tables import tables_of
from marginfold.io.windows.channels import windows_of
from marginfold.io.windows.found import FoundWindows
from marginfold.io.windows.samples import Samples
from marginfold.runtime.arrays import Array
from marginfold.tables.numbers import are_numbers
from marginfold.tables.text import Column, Spelling, listing, match_names

_TABLES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xls", ".csv.gz", ".tsv.gz", ".txt.gz")
# What systems and programs leave in folders.
_CLUTTER = (".", "~$", "__macosx", "thumbs.db", "desktop.ini")


def read_folder(path: Path, options: ReadOptions, layout: dict[str, Any] | None) -> FoundWindows:
    """Read every table under a folder. To predict, the files need not be in class folders."""
    options.refuse("a folder of windows, whose subfolders are the classes", "target", "window")
    notes: list[str] = []
    files = _list_files(path, notes, training=layout is None)
    names = (layout or {}).get("channels") or ()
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


def _list_files(root: Path, notes: list[str], training: bool) -> list[str]:
    """Return the windows' paths from the root, sorted, with forward slashes."""
    files: list[str] = []
    skipped: list[str] = []
    for folder, subfolders, names in os.walk(root, onerror=_raise, followlinks=True):
        subfolders[:] = [name for name in subfolders if not name.lower().startswith(_CLUTTER)]
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
        for name in names:
            if not (lower := name.lower()).startswith(_CLUTTER):
                is_window = lower.endswith(_TABLES) and not lower.startswith(("readme", "licen"))
                (files if is_window and (prefix or not training) else skipped).append(prefix + name)
    if not files:
        needed = "a folder for each class, each with " if training else ""
        raise ValueError(f"{root} must hold {needed}one CSV file for each window.")
    if skipped:
        notes.append(
            f"Skipped files that are not windows of a class: {listing(sorted(skipped), 4)}."
        )
    return sorted(files)


def _raise(error: OSError) -> None:
    raise error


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
    twin = _TwinReader(root / files[0], first, blocks[0])
    for file in files[1:]:
        if (block := twin.read(root / file)) is None:
            own = _as_text(open_cells(root / file, options, expected, whole=False), root / file)
            if (block := _aligned(own, blocks[0])) is None:
                raise ValueError(
                    f"{root / file} has the columns {listing(own.column_names)}, but {files[0]} "
                    f"has {listing(first.names)}."
                )
        blocks.append(block)
    joined = pa.concat_tables(blocks).combine_chunks()
    return replace(first, blocks=[joined]), np.array([block.num_rows for block in blocks])


def _as_text(cells: Cells, path: Path) -> pa.Table:
    if not (blocks := list(cells.blocks)):
        raise ValueError(f"{path} has no rows of data.")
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


class _TwinReader:
    """Reads files that are laid out exactly like the first, without examining each one again.

    Finding a file's encoding, separator and header takes many times longer than reading a window.
    """

    def __init__(self, path: Path, cells: Cells, block: pa.Table) -> None:
        self.n_rows = block.num_rows
        self.n_gaps = sum(column.null_count for column in block.columns)
        self.options = (
            arrow_csv.ReadOptions(column_names=block.column_names, use_threads=False),
            arrow_csv.ParseOptions(delimiter=cells.separator or ","),
            arrow_csv.ConvertOptions(
                column_types=block.schema, null_values=[""], strings_can_be_null=True
            ),
        )
        lines = path.read_bytes().split(b"\n")
        self.n_above = max(0, len(lines) - (not lines[-1]) - self.n_rows)
        # Titles may differ from file to file, but not the lines that span the columns.
        separator = (cells.separator or ",").encode()
        self.head = {
            i: line
            for i, line in enumerate(lines[: self.n_above])
            if line.count(separator) >= block.num_columns - 1
        }
        self.trusted = True
        self.trusted = block == self.read(path)

    def read(self, path: Path) -> pa.Table | None:
        """Return the cells, or None if the file differs in its head, its shape or its gaps."""
        if not self.trusted:
            return None
        *above, body = path.read_bytes().split(b"\n", self.n_above)
        if len(above) < self.n_above or any(above[i] != line for i, line in self.head.items()):
            return None
        try:
            block = arrow_csv.read_csv(pa.py_buffer(body), *self.options)
        except pa.ArrowInvalid:
            return None
        gaps = sum(cells.null_count for cells in block.columns)
        return block if block.num_rows == self.n_rows and gaps == self.n_gaps else None
