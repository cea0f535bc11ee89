"""CSV and TSV files: settle the separator and the header from the first lines."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice, pairwise
from pathlib import Path

import pyarrow as pa

from marginfold.io.cells import Cells, sheet_cells
from marginfold.io.delimited_rows import (
    NOT_DATA,
    SPACES,
    Dialect,
    row_texts,
    split_rows,
    text_blocks,
    whole_table,
)
from marginfold.io.header import HEAD_ROWS, Expected, find_header
from marginfold.io.text import open_text, reading, unpacked_size
from marginfold.runtime.errors import InputError
from marginfold.tables.text import counted, unnamed

# Ties go to the first, since decimal commas are as regular as separators.
_SEPARATORS = ("\t", ";", "|", ",")
_HEAD_CHARACTERS = 1 << 20


def first_lines(path: Path, encoding: str, count: int | None = None) -> list[str]:
    """Return `count` lines, or by default enough to show the layout."""
    lines: list[str] = []
    size = 0
    with reading(path), open_text(path, encoding) as text:
        for line in islice(text, HEAD_ROWS if count is None else count):
            lines.append(line)
            size += len(line)
            if size > _HEAD_CHARACTERS and len(lines) >= 12:
                break
    return lines


def read_delimited(path: Path, encoding: str, expected: Expected, whole: bool) -> Cells:
    """Open a text table, to be read in one block if `whole`, or else in bounded memory."""
    lines = first_lines(path, encoding)
    text = "".join(lines)
    separator = _separator(text, expected)
    rows = split_rows(text, separator)
    if not any(cell.strip() for row in rows for cell in row):
        raise InputError(f"{path} is empty.")
    head = find_header(rows, expected)
    body = [row for row in rows[head.start :] if row]
    width = _usual_width((" ".join(row[:50]), len(row)) for row in body)[0] or len(head.names)
    n_noted = _n_with_legend(rows, head.start, width)
    if _has_legend(head.names, width):
        head = replace(head, names=head.names[:width])
    has_row_names = len(head.names) == width - 1 > 0 and _are_row_names(body, separator, lines[-1])
    if has_row_names:
        head = replace(head, names=["", *head.names])
    elif head.names:
        head = replace(head, names=_over_columns(head.names, body, width, path))
    n_above = sum(1 + "".join(row).count("\n") for row in rows[: head.start + n_noted])
    spaced_quotes = f'{separator} "' in text
    dialect = Dialect(
        encoding, separator, spaced_quotes, width, lines[:n_above], max(map(len, lines))
    )
    blocks: Iterable[pa.Table] = ()
    if n_above < len(lines):
        typed = whole and not n_noted
        blocks = whole_table(path, dialect, body) if typed else text_blocks(path, dialect, whole)
    if n_noted:
        head.notes.append("Left out the notes beside the table.")
        blocks = chain([_block_of(rows[head.start :][:n_noted], width)], blocks)
    cells = sheet_cells(head, blocks, expected, path)
    row_labels = [unnamed(0)] * has_row_names
    return replace(cells, dialect=dialect, row_labels=row_labels, size=unpacked_size(path))


def _has_legend(row: list[str], width: int) -> bool:
    return len(row) > width + 1 > 2 and not row[width].strip() and any(row[width:])


def _n_with_legend(rows: list[list[str]], start: int, width: int) -> int:
    """Count the data rows down to the last that a legend, typed after empty cells, makes longer."""
    body = rows[start:]
    count = max((i + 1 for i, row in enumerate(body) if _has_legend(row, width)), default=0)
    fit = all(len(row) in (0, width) or _has_legend(row, width) for row in body[:count])
    return count if fit else 0


def _block_of(rows: list[list[str]], width: int) -> pa.Table:
    columns = {str(j): [row[j] or None for row in rows if row] for j in range(width)}
    return pa.table(columns, pa.schema((name, pa.string()) for name in columns))


def _over_columns(names: list[str], body: list[list[str]], width: int, path: Path) -> list[str]:
    """Line the names up with the columns, or refuse to guess."""
    if len(names) == width + 1 and names[0] == "#":  # NumPy writes its header as a comment.
        return names[1:]
    if len(names) == width - 1 and _end_in_a_separator(body):
        return names
    if len(names) < width or any(name.strip() for name in names[width:]):
        remedy = (
            "name every column, row names too, and quote any value that holds the separator"
            if len(names) < width
            else "write the empty ones too"
        )
        raise InputError(
            f"{path} has {counted(len(names), 'column name')} but {counted(width, 'value')} in "
            f"most rows; {remedy}."
        )
    return names


def _end_in_a_separator(body: list[list[str]]) -> bool:
    return not any(row[-1].strip() for row in body if len(row) == len(body[0]))


def _are_row_names(body: list[list[str]], separator: str, line: str) -> bool:
    """R writes no name above them. A number with a decimal comma also makes one cell too many."""
    cells = [row[0] for row in body]
    if len(set(cells)) < len(cells) or (_end_in_a_separator(body) and not line.startswith('"')):
        return False
    if separator != "," or line.startswith('"') or re.search(r"\d\.\d", line):
        return True
    if all(cell.isdecimal() for cell in cells):
        numbers = [int(cell) for cell in cells]
        is_shuffled = len(numbers) >= 8 and max(numbers) <= 2 * len(numbers)
        return is_shuffled or all(a < b for a, b in pairwise(numbers))
    return all(re.search(r"[^\W\d]", cell) for cell in cells)


def _separator(text: str, expected: Expected) -> str:
    """Take the training file's if it fits, or else the one that splits most rows evenly."""
    layout, first_line = expected.layout, text.partition("\n")[0]
    if layout and layout.separator and not layout.has_header:
        width = _usual_width(row_texts(text, layout.separator))[0]
        if width in expected.widths and (width > 1 or not re.search(r"[\t;|]", first_line)):
            return layout.separator
    if len(expected.names) <= 4 and expected.count_names([[first_line]]) == [1]:
        return _SEPARATORS[0]  # A single column, whose commas are decimal marks.
    present = [s for s in _SEPARATORS if s in text]
    found = {s: _usual_width(row_texts(text, s)) for s in present}
    regular = {s: n_rows for s, (width, n_rows) in found.items() if width > 1}
    best = max(regular, key=regular.__getitem__, default=None)
    if best not in (None, "\t"):
        return str(best)
    width, n_spaced = _usual_width(row_texts(text, SPACES))
    # Columns lined up with several tabs are ragged unless runs of them count as one.
    n_tabbed = sum("\t" in line.strip() for line in text.split("\n"))
    is_spaced = width > 1 and (best is None or n_spaced == n_tabbed > regular[best])
    return SPACES if is_spaced else _SEPARATORS[0]


def _usual_width(rows: Iterable[tuple[str, int]]) -> tuple[int, int]:
    """Return the commonest number of cells, and the number of rows that have it."""
    widths = Counter(width for text, width in rows if not NOT_DATA.fullmatch(text))
    if not widths:
        return 0, 0
    width = max(widths, key=lambda w: (widths[w] * min(w, 3), w))
    return width, widths[width]
