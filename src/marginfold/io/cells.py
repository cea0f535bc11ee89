"""What the reader of each table format gives: names, and blocks of cells."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from marginfold.io.delimited_rows import Dialect
from marginfold.io.header import Expected, Head, column_names
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.numbers import are_numbers
from marginfold.tables.text import counted, listing, match_names, shorten

_SUMMARY = re.compile(r"(grand |sub)?totals?|sum|summe|gesamt|mean|average", re.IGNORECASE)


class NoRowsError(InputError):
    """A table has at most its names."""


@dataclass(frozen=True)
class Cells:
    """A table as its file has it. A column of a block is text unless the format gives a type.

    The file declares the columns in `categories` to be such, and those in `row_labels` to name its
    rows. `descriptions` were under the names, and `dialect` is that of a text file. `size` is about
    the bytes of such a file, or else the rows of one that comes in several blocks.
    """

    names: list[str]
    blocks: Iterable[pa.Table]
    has_header: bool = True
    categories: Collection[str] = ()
    row_labels: Collection[str] = ()
    descriptions: Sequence[dict[str, str]] = ()
    dialect: Dialect | None = None
    notes: list[str] = field(default_factory=list)
    size: float = 0

    def share_of(self, block: pa.Table) -> float:
        """Estimate a block's part of the file."""
        if self.dialect is None:
            return float(block.num_rows / max(self.size, block.num_rows))
        # Arrow spends four bytes on each cell, where the file has one separator.
        return float((block.nbytes - 3 * block.num_rows * block.num_columns) / self.size)


def sheet_cells(head: Head, blocks: Iterable[pa.Table], expected: Expected, path: Path) -> Cells:
    """Take the table out of a sheet or text file, which may hold other things around it."""
    blocks = (block for block in blocks if block.num_rows)
    if (first := next(blocks, None)) is None:
        raise NoRowsError(f"{path} has no rows of data.")
    names, notes = column_names(head.names, first.num_columns), head.notes
    titles = [*head.names, *[""] * len(names)][: len(names)]
    if legend := _legend(first, titles, expected):
        beside = [names[j] for j in legend if titles[j].strip() or _n_filled(first, j)]
        notes.append(f"Left out {listing(beside)} (notes beside the table).")
    kept = [j for j in range(len(names)) if j not in legend]
    tables = (block.select(kept) if legend else block for block in chain([first], blocks))
    header = [titles[j] for j in kept] if head.names else []
    return Cells(
        [names[j] for j in kept],
        _data_rows(tables, header, expected, notes),
        has_header=bool(head.names),
        descriptions=[dict(zip(names, row, strict=False)) for row in head.descriptions],
        notes=notes,
    )


def _n_filled(block: pa.Table, j: int) -> int:
    return block.num_rows - block.column(j).null_count


def _legend(block: pa.Table, titles: list[str], expected: Expected) -> list[int]:
    """Return the columns of a few lines, set apart by empty columns or by having no name."""
    gaps = [not title.strip() and not _n_filled(block, j) for j, title in enumerate(titles)]
    if not any(titles) and len(titles) in expected.widths:
        return []
    parts = groupby(range(len(gaps)), lambda j: (gaps[j], not titles[j].strip()))
    if len(runs := [list(run) for (gap, _), run in parts if not gap]) < 2:
        return []
    heights = [max(_n_filled(block, j) for j in run) for run in runs]
    needed = match_names(list(expected.names), titles)
    aside = [
        run
        for run, height in zip(runs, heights, strict=True)
        if height <= max(heights) / 2 and not np.isin(run, needed).any()
    ]
    return sorted(chain(np.flatnonzero(gaps).tolist(), *aside)) if aside else []


def _data_rows(
    blocks: Iterable[pa.Table], header: Sequence[str], expected: Expected, notes: list[str]
) -> Iterator[pa.Table]:
    """Drop blank rows, repeats of the header, and totals or footnotes."""
    last, n_skipped = None, 0
    for block in blocks:
        skipped = _rows_like(block, header)
        if not expected.keeps_blank_rows and block.num_columns > 1:
            skipped |= _rows_like(block, [""] * block.num_columns)
        n_skipped += int(skipped.sum())
        if not skipped.all():
            if last is not None:
                yield last
            last = block.filter(~skipped) if skipped.any() else block
    below = []
    while last:
        blank = _rows_like(last, [""] * last.num_columns)
        if last.num_columns == 1:
            blank = np.asarray(pc.is_null(last.column(0)))
        if blank[-1]:
            n_blank = len(blank) if blank.all() else int(blank[::-1].argmin())
            last, n_skipped = last.slice(0, len(blank) - n_blank), n_skipped + n_blank
        elif word := _closing_word(last, expected):
            below.append(f"Skipped the row {shorten(word)!r} below the data.")
            last = last.slice(0, last.num_rows - 1)
        else:
            yield last
            break
    if n_skipped:
        notes.append(f"Skipped {counted(n_skipped, 'row')} with no values or with the names again.")
    notes += below


def _rows_like(block: pa.Table, row: Sequence[str]) -> Array:
    alike = np.full(block.num_rows, len(row) > 0)
    for j, text in enumerate(row[: block.num_columns]):
        cells = block.column(j)
        if cells.type == pa.string():
            trimmed = pc.fill_null(pc.utf8_trim_whitespace(cells), "")
            alike &= np.asarray(pc.equal(trimmed, text.strip()))
        else:
            alike &= np.asarray(pc.is_null(cells)) & (not text)
        if not alike.any():
            break
    return alike


def _closing_word(block: pa.Table, expected: Expected) -> str | None:
    """Return the first cell of the last row, if that row is a total or a footnote."""
    firsts = ((j, block.column(j)[-1].as_py()) for j in range(min(3, block.num_columns)))
    j, word = next(((j, cell) for j, cell in firsts if cell is not None), (0, None))
    if not isinstance(word, str) or not (" " in word.strip() or _SUMMARY.match(word.strip())):
        return None
    row = [cells[-1].as_py() for cells in block.columns]
    if expected.has_category(row) or pc.sum(pc.equal(block.column(j), word)).as_py() > 1:
        return None
    if _SUMMARY.fullmatch(word.strip(" :")):
        return word if None in row or "total" in word.lower() else None
    # A footnote is a lone phrase under numbers or, in training, under any column.
    if block.num_rows < 10 or row.count(None) != len(row) - 1 or len(row) < 2:
        return None
    are_values = are_numbers(pc.utf8_trim_whitespace(block.column(j)[-20:]))
    is_misplaced = are_values.mean() > 0.5 or (expected.layout is None and len(row) > 2)
    return word if is_misplaced and not are_values[-1] else None
