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

from marginfold.estimators.columns_text import Column, Spelling, listing, match_names
from marginfold.io.cells import Cells
from marginfold.io.formats import open_cells
from marginfold.io.header import Expected
from marginfold.io.labels import as_labels
from marginfold.io.options import ReadOptions
from marginfold.io.tables import tables_of
from marginfold.io.windows_channels import windows_of
from marginfold.io.windows_found import FoundWindows
from marginfold.io.windows_samples import Samples
from marginfold.runtime.arrays import Array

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
    first = open_cells(root / files[0], options, expected, whole=True)
    blocks = [_text_block(first, first, root / files[0], files[0])]
    twin = _TwinReader(root / files[0], first, blocks[0])
    for file in files[1:]:
        if (block := twin.read(root / file)) is None:
            cells = open_cells(root / file, options, expected, whole=True)
            block = _text_block(cells, first, root / file, files[0])
        blocks.append(block)
    joined = pa.concat_tables(blocks).combine_chunks()
    return replace(first, blocks=[joined]), np.array([block.num_rows for block in blocks])


def _text_block(cells: Cells, first: Cells, path: Path, first_name: str) -> pa.Table:
    """Return a file's cells as text, in the order of the first file's columns."""
    if not (blocks := list(cells.blocks)):
        raise ValueError(f"{path} has no rows of data.")
    positions = match_names(first.names, cells.names)
    if positions.min() < 0 or len(cells.names) != len(first.names):
        raise ValueError(
            f"{path} has the columns {listing(cells.names)}, but {first_name} has "
            f"{listing(first.names)}."
        )
    block = pa.concat_tables(blocks).select(positions.tolist())
    names = [str(j) for j in range(len(positions))]
    return block.rename_columns(names).cast(pa.schema((name, pa.string()) for name in names))


class _TwinReader:
    """Reads files that are laid out exactly like the first, without examining each one again.

    Finding a file's encoding, separator and header takes many times longer than reading a window.
    """

    def __init__(self, path: Path, cells: Cells, block: pa.Table) -> None:
        self.n_rows = block.num_rows
        self.options = (
            arrow_csv.ReadOptions(column_names=block.column_names, use_threads=False),
            arrow_csv.ParseOptions(delimiter=cells.separator or ","),
            arrow_csv.ConvertOptions(
                column_types=block.schema, null_values=[""], strings_can_be_null=True
            ),
        )
        lines = path.read_bytes().splitlines(keepends=True)
        self.head: bytes | None = b"".join(lines[: len(lines) - self.n_rows])
        if (again := self.read(path)) is None or not again.equals(block):
            self.head = None

    def read(self, path: Path) -> pa.Table | None:
        """Return the cells, or None if the file differs in its head, its shape or its gaps."""
        if self.head is None or not (content := path.read_bytes()).startswith(self.head):
            return None
        try:
            block = arrow_csv.read_csv(pa.py_buffer(content[len(self.head) :]), *self.options)
        except pa.ArrowInvalid:
            return None
        whole = block.num_rows == self.n_rows and not any(c.null_count for c in block.columns)
        return block if whole else None
