"""CSV and TSV files: settle the separator and the header from the first lines."""

import csv
import re
from collections import Counter
from itertools import islice, pairwise
from pathlib import Path

from marginfold.io.cells import Cells, data_rows
from marginfold.io.delimited_rows import NOT_DATA, SPACES, TextLayout, text_blocks, whole_table
from marginfold.io.header import HEAD_ROWS, Expected, column_names, find_header
from marginfold.io.text import open_text, reading
from marginfold.tables.text import counted, shorten

# Ties go to the first, since decimal commas are as regular as separators.
_SEPARATORS = ("\t", ";", "|", ",")
_HEAD_CHARACTERS = 1 << 20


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
    body = [row for row in rows[start:] if row]
    names = [] if header is None else rows[header]
    width = _usual_width(body)[0] or len(names)
    if header is not None:
        names = _over_columns(names, body, width, path)
    spaced_quotes = any(f'{separator} "' in line for line in lines)
    above = ends[start - 1] if start else 0
    form = TextLayout(encoding, separator, spaced_quotes, width, start, above, max(map(len, lines)))
    notes = skipped_rows_note(rows, header, start)
    blocks = whole_table(path, form, body) if whole else text_blocks(path, form)
    found = data_rows(blocks, names, notes) if above < len(lines) else ()
    return Cells(column_names(names, width), found, header is not None, separator, notes=notes)


def _over_columns(names: list[str], body: list[list[str]], width: int, path: Path) -> list[str]:
    """Line the names up with the columns, or refuse to guess."""
    if len(names) == width + 1 and names[0] == "#":  # NumPy writes its header as a comment.
        return names[1:]
    if len(names) == width - 1 and not any(
        cell.strip() for row in body for cell in row[width - 1 :]
    ):
        return names
    if len(names) == width - 1 > 1 and _are_row_names([row[0] for row in body]):
        return ["", *names]  # R writes no name above them.
    if len(names) < width or any(name.strip() for name in names[width:]):
        remedy = (
            "quote any value that holds the separator"
            if len(names) < width
            else "write the empty ones too"
        )
        raise ValueError(
            f"{path} has {counted(len(names), 'column name')} but {counted(width, 'value')} in "
            f"most rows; {remedy}."
        )
    return names


def _are_row_names(cells: list[str]) -> bool:
    if all(cell.isdecimal() for cell in cells):
        return all(int(a) < int(b) for a, b in pairwise(cells))
    return len(set(cells)) == len(cells) and all(re.search(r"[^\W\d]", cell) for cell in cells)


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
    found = {s: _usual_width(_split(lines, s)[0]) for s in (*_SEPARATORS, SPACES)}
    regular = {s: n_rows for s, (width, n_rows) in found.items() if width > 1}
    spaced = regular.pop(SPACES, 0)
    best = max(regular, key=regular.__getitem__, default=SPACES if spaced else _SEPARATORS[0])
    # Columns lined up with several tabs are ragged unless runs of them count as one.
    n_tabbed = sum("\t" in line.strip() for line in lines)
    return SPACES if best == "\t" and spaced == n_tabbed > found[best][1] else best


def _split(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """Return the rows, and the number of lines up to the end of each."""
    if separator == SPACES:
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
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
    widths = Counter(len(row) for row in rows if not NOT_DATA.fullmatch(" ".join(row[:50])))
    if not widths:
        return 0, 0
    width = max(widths, key=lambda w: (widths[w] * min(w, 3), w))
    return width, widths[width]
