"""Split delimited text into cells. Arrow's CSV reader does all the splitting."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv as arrow_csv

from marginfold.io.text import open_bytes, open_text, reading
from marginfold.runtime.errors import InputError
from marginfold.tables.text import shorten

SPACES = " "
NOT_DATA = re.compile(r"[\s,;|\x1a]*|\s*(#\s|```).*")
_BLOCK_BYTES = 1 << 22
_SMALL_BYTES = 1 << 18
# Short rows take many times their bytes once they are read, and Arrow reads 32 blocks ahead.
ROWS_IN_BLOCK = 1 << 16

# These match a column's first cells, joined by newlines.
_WHOLE_NUMBERS = re.compile(r"(?:(?:0|-?[1-9]\d{0,14})?\n)*+")
_DECIMALS = re.compile(r"(?:(?:-?\d++(?:\.\d++)?(?:[eE][-+]?\d+)?)?\n)*+")
_PROVES_POINT = re.compile(r"\.(?:\d{1,2}|\d{4,})\b|\b0\.|\d{4}\.")
_MANY_VALUES = 20


@dataclass(frozen=True)
class Dialect:
    """How a file's rows are split, and the lines above them. `SPACES` is any run of spaces."""

    encoding: str
    separator: str
    spaced_quotes: bool
    width: int
    above: Sequence[str]
    line_length: int

    @property
    def needs_tidying(self) -> bool:
        """Arrow cannot take a run of spaces as one separator, or a space before a quote."""
        return self.separator == SPACES or self.spaced_quotes

    @cached_property
    def as_text(self) -> Any:
        """Arrow's options for keeping every cell as it is written."""
        return self.converting([pa.string()] * self.width)

    def converting(self, types: Sequence[Any]) -> Any:
        """Return Arrow's options for columns of these types. Only an empty cell is null."""
        return arrow_csv.ConvertOptions(
            column_types={str(j): kind for j, kind in enumerate(types)},
            null_values=[""],
            strings_can_be_null=True,
            # In a single column, "" is a row with no value, and an empty line may be no row.
            quoted_strings_can_be_null=self.width > 1,
        )


def row_texts(text: str, separator: str) -> list[tuple[str, int]]:
    """Return each row of a short text, which may be ragged, and its number of cells."""
    wide: dict[int, tuple[str, int]] = {}

    def note(row: Any) -> str:
        wide[row.number] = row.text, row.actual_columns
        return "skip"

    tidied = _tidied(text, separator).removesuffix("\n") + "\n"
    single = _parse_short(tidied, separator, 1, note)[0].to_pylist()
    quoted = ('"' + cell.replace('"', '""') + '"' if cell else "" for cell in single)
    return [wide.get(n + 1) or (next(quoted), 1) for n in range(len(wide) + len(single))]


def split_rows(text: str, separator: str) -> list[list[str]]:
    """Return the cells of each row of a short text, which may be ragged. A blank line has none."""
    rows = row_texts(text, separator)
    width = max(n_cells for _, n_cells in rows)
    padded = "".join(f"{row}{separator * (width - n_cells)}\n" for row, n_cells in rows)
    # Only the last row can fail, where the text ends inside quotes.
    table = _parse_short(padded, separator, width, lambda _: "skip")
    cells = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return [list(own[:n]) if row else [] for own, (row, n) in zip(cells, rows, strict=False)]


def _parse_short(text: str, separator: str, width: int, on_ragged: Any) -> pa.Table:
    names, data = [str(j) for j in range(width)], text.encode()
    return arrow_csv.read_csv(
        pa.py_buffer(data),
        arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )


def whole_table(path: Path, dialect: Dialect, first_rows: list[list[str]]) -> Iterator[pa.Table]:
    """Read on every core. In a large file, plain numbers skip the step of being text."""
    regular = [row for row in first_rows if len(row) == dialect.width]
    if regular and path.stat().st_size >= _SMALL_BYTES:
        types = [_likely_type(cells, dialect) for cells in zip(*regular, strict=True)]
        with suppress(InputError):  # A later cell is no plain number, or the fault will recur.
            return iter(list(text_blocks(path, dialect, True, dialect.converting(types))))
    return text_blocks(path, dialect, whole=True)


def _likely_type(cells: Sequence[str], dialect: Dialect) -> Any:
    text = "\n".join(cells) + "\n"
    if any(cells) and _WHOLE_NUMBERS.fullmatch(text):
        # Where commas may be decimal marks, a later 1.234 may be a thousand.
        return pa.float64() if dialect.separator == "," else pa.int64()
    # Labels such as 1.10 must keep their spelling, so fractions need many values.
    if len(set(cells)) > _MANY_VALUES and _DECIMALS.fullmatch(text) and _PROVES_POINT.search(text):
        return pa.float64()
    return pa.string()


def text_blocks(
    path: Path, dialect: Dialect, whole: bool, converting: Any = None
) -> Iterator[pa.Table]:
    """Yield the cells, by default as text, and in bounded memory unless `whole`."""
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if NOT_DATA.fullmatch(row.text):
            return "skip"
        ragged.append(row)
        return "error"

    converting = converting or dialect.as_text
    parsing = arrow_csv.ParseOptions(
        delimiter=dialect.separator,
        newlines_in_values=pa.string() in converting.column_types.values(),
        ignore_empty_lines=dialect.width > 1,
        invalid_row_handler=on_ragged,
    )
    quotes_checked = dialect.needs_tidying
    with reading(path):
        try:
            for block in _parse(path, dialect, whole, parsing, converting):
                if not quotes_checked and _has_line_breaks(block):
                    quotes_checked = all(_whole_rows(path, dialect))
                yield block
        except pa.ArrowInvalid:
            if not ragged:
                raise
            all(_whole_rows(path, dialect))  # A stray quote is the likelier cause.
            raise InputError(
                f"{path} has a row of {ragged[0].actual_columns} values where the others have "
                f"{dialect.width}: {shorten(ragged[0].text, 60)!r}."
            ) from None


def _parse(
    path: Path, dialect: Dialect, whole: bool, parsing: Any, converting: Any
) -> Iterator[pa.Table]:
    size = path.stat().st_size
    # A file of a few megabytes is cut finer, so that every core gets some of it.
    usual = min(
        _BLOCK_BYTES, max(1 << 20, size // 8) if whole else ROWS_IN_BLOCK * dialect.line_length
    )
    options = arrow_csv.ReadOptions(
        column_names=[str(j) for j in range(dialect.width)],
        block_size=min(1 << 30, max(usual, 256 * dialect.line_length)),
        use_threads=size >= _SMALL_BYTES,
    )
    if dialect.needs_tidying:
        for text in _whole_rows(path, dialect):
            if data := _tidied(text, dialect.separator).encode():
                yield arrow_csv.read_csv(pa.py_buffer(data), options, parsing, converting)
        return
    options.skip_rows = len(dialect.above)
    options.encoding = "utf8" if dialect.encoding.startswith("utf-8") else dialect.encoding
    with open_bytes(path) as stream:
        if whole:
            yield arrow_csv.read_csv(stream, options, parsing, converting)
        else:
            batches = arrow_csv.open_csv(stream, options, parsing, converting)
            yield from (pa.Table.from_batches([batch]) for batch in batches)


def _has_line_breaks(block: pa.Table) -> bool:
    texts = (c for cells in block.columns if cells.type == pa.string() for c in cells.chunks)
    contents = (bytes(text.buffers()[2] or b"") for text in texts)
    return any(b"\n" in content or b"\r" in content for content in contents)


def _quoted_cell(separator: str, spaced: bool) -> re.Pattern[str]:
    """Match a cell from its opening quote to its closing one, or else to the end of the text."""
    before = r" \t" if separator == SPACES else re.escape(separator)
    spaces = " *" if spaced and separator != SPACES else ""
    return re.compile(rf'(?<![^\n{before}]){spaces}("(?:[^"]++|"")*+("?))')


def _whole_rows(path: Path, dialect: Dialect) -> Iterator[str]:
    """Yield the rows' text in pieces that end outside quotes, or refuse a stray quote.

    Arrow lets a quote run on to the next one or to the end, and the rows between would vanish.
    RFC 4180 tells that from a cell of several lines, whose closing quote ends the cell.
    """
    quoted = _quoted_cell(dialect.separator, dialect.needs_tidying)
    ends_cell = re.compile(rf"[ \t]*(?:{re.escape(dialect.separator)}|\t|\n|\Z)")
    with open_text(path, dialect.encoding) as file:
        for _ in dialect.above:
            file.readline()
        text = ""
        while True:
            # Doubling keeps the time linear while a quote stays open.
            more = file.read(max(_BLOCK_BYTES, len(text))) + file.readline()
            if not (text := text + more):
                return
            for cell in quoted.finditer(text) if '"' in text else ():
                if not cell[2] and more:
                    break
                if not cell[2] or ("\n" in cell[1] and not ends_cell.match(text, cell.end())):
                    start = shorten(cell[1][1:])
                    raise InputError(f"{path} has a quote that is never closed, before {start!r}.")
            else:
                yield text
                text = ""


def _tidied(text: str, separator: str) -> str:
    """Take out the spaces before quoted cells and, if spaces separate, all but one of each run."""
    parts = ["\n" + text]
    if separator != SPACES and f"{separator} " not in text:
        return text
    if '"' in text:
        parts = _quoted_cell(separator, spaced=True).split(parts[0])
        del parts[2::3]
    if separator == SPACES:
        parts[::2] = map(_single_spaced, parts[::2])
    return "".join(parts)[1:].rstrip(" ")


def _single_spaced(text: str) -> str:
    text = text.replace("\t", " ")
    while "  " in text:
        text = text.replace("  ", " ")
    return text.replace("\n ", "\n").replace(" \n", "\n")
