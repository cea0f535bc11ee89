"""A table from any file, whole or in blocks, whose columns are read as they are asked for."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from marginfold.io.cells import Cells, NoRowsError
from marginfold.io.formats import open_cells
from marginfold.io.header import Expected
from marginfold.io.labels import as_labels
from marginfold.io.options import ReadOptions
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import NOVELTY
from marginfold.tables.dates import date_order
from marginfold.tables.kinds import CATEGORY, read_column
from marginfold.tables.layout import TableLayout
from marginfold.tables.numbers import as_numbers, decimal_mark
from marginfold.tables.text import PLAIN, Column, Spelling, listing, look_up, loose_key, match_names

_TARGET_NAMES = ["label", "class", "target"]
_CELLS_SAMPLED = 10_000


@dataclass(frozen=True)
class Table:
    """Rows of a file. `rows` numbers them from 1, not counting the header or blank rows.

    `origin` is what the file's reader found, without the blocks.
    """

    source: str
    names: list[str]
    cells: pa.Table
    rows: Array
    spelling: Spelling
    origin: Cells
    notes: list[str]

    @property
    def has_header(self) -> bool:
        """Whether the file names its columns."""
        return self.origin.has_header

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def _position(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}

    def find(self, wanted: str) -> str:
        """Return the name of the column with this name, or else at this position from 1."""
        if (j := match_names([wanted], self.names)[0]) >= 0:
            return self.names[j]
        if wanted.removeprefix("-").isdecimal() and 0 < abs(int(wanted)) <= len(self.names):
            return self.names[int(wanted) - (int(wanted) > 0)]
        if self.has_header:
            known = f"its columns are {listing(self.names, 20)}"
        else:
            known = f"it has no header, so give a position from 1 to {len(self.names)}"
        raise InputError(f"{self.source} has no column {wanted!r}; {known}.")

    def find_all(self, given: Sequence[str]) -> list[str]:
        """Resolve an option that may be repeated, or list several columns between commas."""
        whole = {loose_key(name) for name in self.names} if given else set()
        listed = ([text] if loose_key(text) in whole else text.split(",") for text in given)
        return [self.find(part.strip()) for parts in listed for part in parts]

    def target(self, options: ReadOptions) -> str | None:
        """Return the target column: the one given, one named like it, or the last.

        Normal rows need none, so for them the last counts only if it holds one value.
        """
        if options.target is not None:
            return self.find(options.target)
        taken = set(map(self.find, options.role_columns))
        free = [name for name in self.names if name not in taken] or self.names
        named = [free[j] for j in look_up(_TARGET_NAMES, free) if j >= 0]
        columns = (name for name in reversed(free) if name not in self.origin.row_labels)
        filled = (name for name in columns if self.column(name).present().drop_null())
        name = named[0] if named else next(filled, free[-1])
        may_lack = options.task == NOVELTY and options.normal is None and not named
        if may_lack and len(pc.unique(self.column(name).present().drop_null())) > 1:
            self.notes.append("Took every row as normal; --target names a column of labels.")
            return None
        self.notes.append(f"Took {name!r} as the target; --target takes another column.")
        return name

    def column(self, name: str) -> Column:
        """Return the cells of a column as they are in the file."""
        return Column(name, self.cells.column(self._position[name]), self.rows, self.spelling)

    def numbers(self, name: str) -> Array:
        """Return floats, with NaN for missing values, or name a cell that is not a number."""
        return as_numbers(self.column(name))

    def labels(self, name: str) -> Array:
        """Return integers or strings as objects, with None for missing labels."""
        labels = as_labels(self.column(name))
        return np.array([*labels.categories.tolist(), None], object)[labels.codes]

    def values(self, name: str, kind: str | None = None) -> Any:
        """Return floats, times or a `Categorical`: the given kind, or else the one that fits."""
        declared = CATEGORY if name in self.origin.categories else None
        return read_column(self.column(name), kind or declared)

    def first(self, n_rows: int) -> "Table":
        """Return the first rows."""
        return replace(self, cells=self.cells.slice(0, n_rows), rows=self.rows[:n_rows])

    def where(self, kept: Array) -> "Table":
        """Return the rows for which `kept` is true."""
        return replace(self, cells=self.cells.filter(kept), rows=self.rows[kept])


def read_table(
    path: Path,
    options: ReadOptions,
    names: Collection[str] = (),
    usual: Spelling = PLAIN,
    counts_rows: bool = False,
) -> Table:
    """Read a whole table, whose header should hold `names`. `usual` fills in its spelling."""
    expected = replace(_expected(options, names), counts_rows=counts_rows)
    cells = open_cells(path, options, expected, whole=True)
    blocks = list(cells.blocks)
    joined = replace(cells, blocks=[pa.concat_tables(blocks)] if blocks else [])
    return next(tables_of(joined, str(path), options, usual))


def read_blocks(
    path: Path, options: ReadOptions, layout: TableLayout, categories: Collection[str]
) -> Iterator[Table]:
    """Read in blocks a table like a model's training file, whose `categories` the model knows."""
    names = layout.columns if layout.has_header else ()
    known = set(map(loose_key, categories)) - {""}
    expected = Expected(options.header, names, options.missing, layout, known)
    cells = open_cells(path, options, expected, whole=False)
    return tables_of(cells, str(path), options, layout.spelling)


def tables_of(cells: Cells, source: str, options: ReadOptions, usual: Spelling) -> Iterator[Table]:
    """Number the rows of each block, and give all blocks the spelling that the first one shows."""
    n_rows, spelling, origin = 0, None, replace(cells, blocks=())
    separator = cells.dialect.separator if cells.dialect else None
    for block in cells.blocks:
        if block.num_rows:
            spelling = spelling or _spelling(block, separator, options, usual)
            rows = np.arange(n_rows + 1, n_rows + block.num_rows + 1)
            n_rows += block.num_rows
            yield Table(source, cells.names, block, rows, spelling, origin, cells.notes)
    if n_rows == 0:
        raise NoRowsError(f"{source} has no rows of data.")


def _expected(options: ReadOptions, names: Collection[str]) -> Expected:
    given = filter(None, (options.target, *options.role_columns))
    named = [name for name in given if not name.removeprefix("-").isdecimal()]
    return Expected(options.header, names or named, options.missing)


def _spelling(
    block: pa.Table, separator: str | None, options: ReadOptions, usual: Spelling
) -> Spelling:
    head = block.slice(0, max(5, _CELLS_SAMPLED // block.num_columns))
    chunks = [c for cells in head.columns if cells.type == pa.string() for c in cells.chunks]
    text = pc.utf8_trim_whitespace(pa.concat_arrays(chunks or [pa.array([], pa.string())]))
    numbers = (cells for cells in head.columns if separator and cells.type == pa.float64())
    had_points = any(np.any(np.modf(cells.to_numpy())[0] > 0) for cells in numbers)
    decimal = decimal_mark(text) or ("point" if had_points else _likely_decimal(separator, usual))
    return Spelling(
        options.decimal or decimal,
        options.dates or date_order(text) or usual.dates,
        [*usual.missing, *options.missing],
    )


def _likely_decimal(separator: str | None, usual: Spelling) -> str | None:
    """Semicolons go with decimal commas, and commas with points. A habit must fit that."""
    if separator == ";":
        return "comma" if usual.decimal == "comma" else "unclear"
    return None if separator == "," and usual.decimal != "point" else usual.decimal
