"""A folder with a subfolder of tables for each class, or with one table for each class."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from marginfold.io.cells import Cells
from marginfold.io.delimited import first_lines
from marginfold.io.delimited_rows import Dialect, text_blocks
from marginfold.io.folders import bare_name, tables_under
from marginfold.io.formats import open_cells
from marginfold.io.header import Expected
from marginfold.io.labels import as_labels
from marginfold.io.options import ReadOptions
from marginfold.io.tables import tables_of
from marginfold.io.targets import column_of
from marginfold.io.windows.channels import windows_of
from marginfold.io.windows.cutting import default_length
from marginfold.io.windows.found import FoundWindows
from marginfold.io.windows.samples import Samples
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import CLASSIFY, NOVELTY
from marginfold.tables.layout import WindowsLayout
from marginfold.tables.numbers import are_numbers
from marginfold.tables.text import Spelling, listing, match_names

# More files than this, side by side, are windows that lack their class folders.
_MOST_FILE_CLASSES = 100
_NO_CLASSES = (
    "{} must hold a folder for each class, each with one CSV file for each window; or one long "
    "recording for each class."
)


def read_folder(path: Path, options: ReadOptions, layout: WindowsLayout | None) -> FoundWindows:
    """Read every table under a folder. To predict, the files need not be in class folders."""
    options.refuse("a folder of windows, whose subfolders are the classes", "target")
    notes: list[str] = []
    by_class = layout is None and options.task != NOVELTY
    files = _list_files(path, notes, by_class)
    names = (layout.channels if layout else None) or ()
    cells, lengths = _join(path, files, options, names)
    table = next(tables_of(cells, str(path), options, Spelling()))
    windows = np.repeat(np.arange(len(files)), lengths)
    table = replace(table, rows=_Places(files, lengths), notes=[*notes, *table.notes])  # type: ignore[arg-type]
    found = windows_of(Samples.arrange(table, windows, np.array(files, object)), options, layout)
    if by_class and "/" not in files[0]:
        found = _with_file_classes(found, files, path, options)
    known = layout.file_classes if layout else found.roles.get("file_classes", ())
    labels = as_labels(column_of([_class_of(file, known) for file in files], "folder"))
    return replace(found, labels=labels if len(labels.categories) else None)


def _with_file_classes(
    found: FoundWindows, files: list[str], root: Path, options: ReadOptions
) -> FoundWindows:
    """Take files that lie side by side for a class each, if they are long enough to be cut."""
    are_long = options.window_column or default_length(found, np.arange(len(files)))
    if not are_long or not 1 < len(files) <= _MOST_FILE_CLASSES:
        raise InputError(_NO_CLASSES.format(root))
    classes = list(map(bare_name, files))
    found.notes.append(
        f"Took each file as a recording of one class: {listing(classes, 4)}. To find marked events "
        "in recordings, give --events."
    )
    return replace(found, roles=found.roles | {"file_classes": classes}, task=CLASSIFY)


def _class_of(file: str, file_classes: Collection[str]) -> str:
    if "/" in file:
        return file.partition("/")[0]
    return name if (name := bare_name(file)) in file_classes else ""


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
    """Return the windows' paths. Beside class folders, a file belongs to no class."""
    tables, others = tables_under(root)
    files = [file for file in tables if "/" in file or not by_class] or tables
    if not files:
        needed = _NO_CLASSES if by_class else "{} must hold one CSV file for each window."
        raise InputError(needed.format(root))
    if skipped := {*tables, *others} - {*files}:
        notes.append(
            f"Skipped files that are not windows of a class: {listing(sorted(skipped), 4)}."
        )
    return files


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
    """Read a file in the first one's dialect, or return None if it may hold more than samples.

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
    block = block.rename_columns(first.column_names)
    gaps = [[cells.null_count for cells in table.columns] for table in (block, first)]
    if gaps[0] != gaps[1] or not len(block):
        return None
    # A row of units, names or totals starts with a word where the samples do not.
    words = [
        pc.sum(pc.match_substring_regex(table[0], r"^\s*[^-+.,\d\s]|^\W*$")).as_py()
        for table in (block, first)
    ]
    return block if words[0] == words[1] == 0 or block.shape == first.shape else None
