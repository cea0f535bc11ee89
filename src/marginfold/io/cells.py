"""What the reader of each table format gives: names, and blocks of cells."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from marginfold.estimators.columns_text import matches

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


def data_rows(blocks: Iterable[pa.Table], notes: list[str]) -> Iterator[pa.Table]:
    """Drop the blank rows of a sheet or text file, and a last row of totals."""
    last = None
    for block in map(_without_blank_rows, blocks):
        if block.num_rows:
            if last is not None:
                yield last
            last = block
    if last is not None:
        if word := _summary_word(last):
            notes.append(f"Skipped the last row, which starts with {word!r}.")
            last = last.slice(0, last.num_rows - 1)
        yield last


def _without_blank_rows(block: pa.Table) -> pa.Table:
    blank = np.ones(block.num_rows, bool)
    for j in range(block.num_columns):
        cells = block.column(j)
        empty = np.asarray(pc.is_null(cells))
        blank &= empty | matches(cells, r"\s*") if pa.types.is_string(cells.type) else empty
        if not blank.any():
            return block
    return block.filter(~blank)


def _summary_word(block: pa.Table) -> str | None:
    """A row of totals starts with such a word, which its column has nowhere else, and has gaps."""
    for j in range(min(3, block.num_columns)):
        first = block.column(j)[-1].as_py()
        if first is not None:
            if not _SUMMARY.fullmatch(str(first).strip(" :")):
                return None
            has_gaps = any(not cells[-1].is_valid for cells in block.columns)
            alone = pc.sum(pc.equal(block.column(j), first)).as_py() == 1
            return str(first) if alone and (has_gaps or "total" in first.lower()) else None
    return None
