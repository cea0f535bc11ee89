"""What the reader of each table format gives: names, and blocks of cells."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from marginfold.runtime.arrays import Array
from marginfold.tables.numbers import are_numbers
from marginfold.tables.text import counted, shorten

_SUMMARY = re.compile(r"(grand |sub)?totals?|sum|summe|gesamt|mean|average", re.IGNORECASE)


@dataclass(frozen=True)
class Cells:
    """A table as its file has it. A column of a block is text unless the format gives a type.

    `separator` is that of a text file, and `categories` are the columns declared to be such.
    """

    names: list[str]
    blocks: Iterable[pa.Table]
    has_header: bool = True
    separator: str | None = None
    categories: frozenset[str] = frozenset()
    notes: list[str] = field(default_factory=list)


def data_rows(
    blocks: Iterable[pa.Table], header: Sequence[str], notes: list[str]
) -> Iterator[pa.Table]:
    """Drop from a sheet or text file blank rows, repeats of the header, and totals or footnotes."""
    last, n_blank = None, 0
    for block in blocks:
        # In a single column, a blank row is a missing value.
        skipped = _rows_like(block, [""] * block.num_columns) & (block.num_columns > 1)
        skipped |= _rows_like(block, header)
        n_blank += int(skipped.sum())
        if not skipped.all():
            if last is not None:
                yield last
            last = block.filter(~skipped) if skipped.any() else block
    if n_blank:
        notes.append(f"Skipped {counted(n_blank, 'row')} with no values or with the names again.")
    if last is not None:
        while word := _summary_word(last) or _footnote(last):
            notes.append(f"Skipped the row {shorten(word)!r} below the data.")
            last = last.slice(0, last.num_rows - 1)
        yield last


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


def _footnote(block: pa.Table) -> str | None:
    """A footnote is a lone phrase under a column of numbers."""
    cells = block.column(0)
    if block.num_rows < 10 or block.num_columns < 2 or cells.type != pa.string():
        return None
    text = cells[-1].as_py() or ""
    if " " not in text.strip() or any(other[-1].is_valid for other in block.columns[1:]):
        return None
    are_values = are_numbers(pc.utf8_trim_whitespace(cells[-20:]))
    return text if are_values.mean() > 0.5 and not are_values[-1] else None


def _summary_word(block: pa.Table) -> str | None:
    """A row of totals starts with such a word, which its column has nowhere else, and has gaps."""
    for j in range(min(3, block.num_columns) if block.num_rows else 0):
        first = block.column(j)[-1].as_py()
        if first is not None:
            if not _SUMMARY.fullmatch(str(first).strip(" :")):
                return None
            has_gaps = any(not cells[-1].is_valid for cells in block.columns)
            alone = pc.sum(pc.equal(block.column(j), first)).as_py() == 1
            return str(first) if alone and (has_gaps or "total" in first.lower()) else None
    return None
