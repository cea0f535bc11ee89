"""CSV and TSV files. The first lines settle the layout, and Arrow reads the rest."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from marginfold.estimators.columns_text import shorten
from marginfold.io.cells import Cells, data_rows
from marginfold.io.header import HEAD_ROWS, Expected, column_names, find_header
from marginfold.io.text import open_bytes, open_text, reading

# Ties go to the first, since decimal commas are as regular as separators.
_SEPARATORS = ("\t", ";", "|", ",")
_SPACES = " "
_HEAD_CHARACTERS = 1 << 20
_BLOCK_BYTES = 1 << 22
_NOT_DATA = re.compile(r"[\s,;|\x1a]*|\s*(#\s|```).*")


@dataclass(frozen=True)
class _Format:
    encoding: str
    separator: str
    width: int
    lines_above: int
    line_length: int


def first_lines(path: Path, encoding: str) -> list[str]:
    """Return enough lines to show the layout."""
    lines: list[str] = []
    size = 0
    with reading(path), open_text(path, encoding) as text:
        for line in islice(text, HEAD_ROWS):
            lines.append(line)
            size += len(line)
            if size > _HEAD_CHARACTERS and len(lines) >= 12:
                break
    return lines


def read_delimited(path: Path, encoding: str, expected: Expected, whole: bool) -> Cells:
    """Open a text table, to be read in one block if `whole`, or else in bounded memory."""
    lines = first_lines(path, encoding)
    separator = _separator(lines, expected)
    rows, ends = _split(lines, separator)
    if not any(cell.strip() for row in rows for cell in row):
        raise ValueError(f"{path} is empty.")
    header, start = find_header(rows, expected)
    names = [] if header is None else rows[header]
    width = _usual_width(rows[start:])[0] or len(names)
    if len(names) == width - 1 > 1 and any(row[-1].strip() for row in rows[start:] if row):
        names = ["", *names]  # R writes no name above its row names.
    if header is not None and not len(names) - _blanks_at_end(names) <= width <= len(names) + 1:
        raise ValueError(
            f"{path} has {len(names)} column names but {width} values in most rows; a value that "
            f"holds {separator!r} must be in quotes."
        )
    form = _Format(
        encoding, separator, width, ends[start - 1] if start else 0, max(map(len, lines))
    )
    notes = skipped_rows_note(rows, header, start)
    blocks = _spaced_blocks(path, form) if separator == _SPACES else _blocks(path, form, whole)
    found = (
        data_rows(blocks, notes) if any(map(any, rows[start:])) or lines[HEAD_ROWS - 1 :] else ()
    )
    return Cells(column_names(names, width), found, header is not None, separator, notes=notes)


def skipped_rows_note(rows: list[list[str]], header: int | None, start: int) -> list[str]:
    """Say which rows above the data were neither the header nor blank."""
    texts = [" ".join(" ".join(row).split()) for i, row in enumerate(rows[:start]) if i != header]
    texts = [text for text in texts if text]
    more = f" and {len(texts) - 1} more" if len(texts) > 1 else ""
    return [f"Skipped the row {shorten(texts[0])!r}{more} above the data."] if texts else []


def _separator(lines: list[str], expected: Expected) -> str:
    """Take the separator that splits most rows into the same number of fields."""
    if len(expected.names) <= 3 and expected.count_names([[line] for line in lines[:1]]) == [1]:
        return _SEPARATORS[0]  # A single column, whose commas are decimal marks.
    found = {s: _usual_width(_split(lines, s)[0]) for s in (*_SEPARATORS, _SPACES)}
    regular = {s: n_rows for s, (width, n_rows) in found.items() if width > 1}
    spaced = regular.pop(_SPACES, 0)
    best = max(regular, key=regular.__getitem__, default=_SPACES if spaced else _SEPARATORS[0])
    # Columns lined up with several tabs are ragged unless runs of them count as one.
    n_filled = sum(bool(line.strip()) for line in lines)
    return _SPACES if best == "\t" and spaced == n_filled > found[best][1] else best


def _split(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """Return the rows, and the number of lines up to the end of each."""
    if separator == _SPACES:
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator == _SPACES)
    rows, ends = [], []
    try:
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:  # A very long field: the wrong separator, or a document in a cell.
        pass
    return rows, ends


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """Return the commonest number of fields, and the number of rows that have it."""
    widths = Counter(len(row) for row in rows if not _NOT_DATA.fullmatch(" ".join(row[:50])))
    if not widths:
        return 0, 0
    width = max(widths, key=lambda w: (widths[w] * min(w, 3), w))
    return width, widths[width]


def _blanks_at_end(names: list[str]) -> int:
    return next((i for i, name in enumerate(reversed(names)) if name.strip()), len(names))


def _blocks(path: Path, form: _Format, whole: bool) -> Iterator[pa.Table]:
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if _NOT_DATA.fullmatch(row.text):
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(j) for j in range(form.width)]
    options = (
        arrow_csv.ReadOptions(
            column_names=names,
            skip_rows=form.lines_above,
            encoding="utf8" if form.encoding.startswith("utf-8") else form.encoding,
            block_size=min(1 << 30, max(_BLOCK_BYTES, 256 * form.line_length)),
        ),
        arrow_csv.ParseOptions(
            delimiter=form.separator, newlines_in_values=True, invalid_row_handler=on_ragged
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    with reading(path), open_bytes(path) as stream:
        try:
            if whole:
                yield _quotes_closed(arrow_csv.read_csv(stream, *options), path, form)
            else:
                for batch in arrow_csv.open_csv(stream, *options):
                    yield _quotes_closed(pa.Table.from_batches([batch]), path, form)
        except pa.ArrowInvalid:
            if not ragged:
                raise
            raise ValueError(
                f"{path} has a row of {ragged[0].actual_columns} values where the others have "
                f"{form.width}: {shorten(ragged[0].text, 60)!r}."
            ) from None


def _quotes_closed(block: pa.Table, path: Path, form: _Format) -> pa.Table:
    """Refuse a cell that holds whole rows, which a stray quote has swallowed."""
    separator = re.escape(form.separator)
    whole_row = rf"[\r\n](?:[^\r\n{separator}]*{separator}){{{min(form.width - 1, 900)}}}"
    for cells in block.columns if form.width > 1 else ():
        if (pc.max(pc.binary_length(cells)).as_py() or 0) > form.width:
            swallowed = cells.filter(pc.match_substring_regex(cells, whole_row))
            if len(swallowed):
                start = shorten(swallowed[0].as_py())
                raise ValueError(f"{path} has a quote that is never closed, before {start!r}.")
    return block


def _spaced_blocks(path: Path, form: _Format) -> Iterator[pa.Table]:
    """Arrow cannot take a run of spaces as one separator."""
    schema = pa.schema((str(j), pa.string()) for j in range(form.width))
    with reading(path), open_text(path, form.encoding) as text:
        try:
            for frame in pd.read_csv(
                text,
                sep=r"\s+",
                names=schema.names,
                skiprows=form.lines_above,
                dtype=object,
                na_filter=False,
                chunksize=max(1, _BLOCK_BYTES // form.line_length),
            ):
                if (frame.iloc[:, -1] == "").any() or not isinstance(frame.index, pd.RangeIndex):
                    raise pd.errors.ParserError
                yield pa.Table.from_pandas(frame, schema, preserve_index=False)
        except pd.errors.ParserError:
            raise ValueError(
                f"{path} is separated by spaces, but not every row has {form.width} values."
            ) from None
