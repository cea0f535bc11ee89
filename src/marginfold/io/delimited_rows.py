"""Read the rows of a text table whose layout is known."""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from marginfold.io.text import open_bytes, open_text, reading
from marginfold.tables.text import shorten

SPACES = " "
NOT_DATA = re.compile(r"[\s,;|\x1a]*|\s*(#\s|```).*")
_BLOCK_BYTES = 1 << 22
_SMALL_BYTES = 1 << 18

# These match a column's first cells, joined by newlines.
_WHOLE_NUMBERS = re.compile(r"(?:(?:0|-?[1-9]\d{0,14})?\n)*")
_DECIMALS = re.compile(r"(?:(?:-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)?\n)*")
_PROVES_POINT = re.compile(r"\.(?:\d{1,2}|\d{4,})\b|\b0\.|\d{4}\.")
_MANY_VALUES = 20
_TEXT = "O"


@dataclass(frozen=True)
class TextLayout:
    """Where the rows start and how they are split. `SPACES` stands for any run of spaces."""

    encoding: str
    separator: str
    spaced_quotes: bool
    width: int
    rows_above: int
    lines_above: int
    line_length: int

    @property
    def suits_arrow(self) -> bool:
        """Arrow cannot take a run of spaces as one separator, or a space before a quote."""
        return self.separator != SPACES and not self.spaced_quotes


def text_blocks(path: Path, form: TextLayout) -> Iterator[pa.Table]:
    """Yield the cells as text, in bounded memory."""
    if not form.suits_arrow:
        return _spaced_blocks(path, form)
    return _blocks(path, form, whole=False)


def whole_table(path: Path, form: TextLayout, first_rows: list[list[str]]) -> Iterator[pa.Table]:
    """Read on every core. In a large file, plain numbers skip the step of being text."""
    if not form.suits_arrow or path.stat().st_size < _SMALL_BYTES:
        yield from text_blocks(path, form)
    elif (table := _regular_table(path, form, first_rows)) is not None:
        yield _quotes_closed(table, path, form)
    else:
        yield from _blocks(path, form, whole=True)


def _regular_table(path: Path, form: TextLayout, first_rows: list[list[str]]) -> pa.Table | None:
    """Read with pandas, which is quicker, or return None if the file needs a closer look.

    pandas pads short rows in silence, so a gap in the last column is a reason to look.
    """
    if not first_rows or not all(len(row) == form.width and row[-1] for row in first_rows):
        return None
    kinds = [_dtype_kinds(cells, form) for cells in zip(*first_rows, strict=True)]
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                path.resolve(),
                sep=form.separator,
                encoding=form.encoding,
                header=None,
                skiprows=form.rows_above,
                dtype={j: str for j, kind in enumerate(kinds) if kind == _TEXT},
                keep_default_na=False,
                na_values=[""],
            )
    except Exception:  # Each way of unpacking has its own errors, and Arrow will name the fault.
        return None
    as_begun = all(dtype.kind in kind for dtype, kind in zip(frame.dtypes, kinds, strict=False))
    if frame.shape[1] != form.width or not as_begun or frame.iloc[:, -1].isna().any():
        return None
    return pa.table({str(j): _to_arrow(cells) for j, cells in frame.items()})


def _to_arrow(cells: pd.Series) -> Any:
    if cells.dtype.kind == _TEXT:
        return pa.array(cells, pa.string(), from_pandas=True)
    return pa.array(cells.to_numpy())  # Gaps stay NaN, since marking them costs a pass.


def _dtype_kinds(cells: Sequence[str], form: TextLayout) -> str:
    """Return the kinds of NumPy type that a column with these first cells may safely have."""
    text = "\n".join(cells) + "\n"
    if any(cells) and _WHOLE_NUMBERS.fullmatch(text):
        # Where commas may be decimal marks, a later 1.234 may be a thousand.
        return "if" if form.separator == "," else "i"
    # Labels such as 1.10 must keep their spelling, so fractions need many values.
    if len(set(cells)) > _MANY_VALUES and _DECIMALS.fullmatch(text) and _PROVES_POINT.search(text):
        return "f"
    return _TEXT


def _blocks(path: Path, form: TextLayout, whole: bool) -> Iterator[pa.Table]:
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if NOT_DATA.fullmatch(row.text):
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


def _quotes_closed(block: pa.Table, path: Path, form: TextLayout) -> pa.Table:
    """Refuse a cell that holds whole rows, which a stray quote has swallowed."""
    field = rf"[^\r\n{re.escape(form.separator)}]*"

    def fields(count: int) -> str:
        repeats = f"{count - 1}" if count < 900 else "900,"  # Arrow counts up to 1,000.
        return rf"(?:{field}{re.escape(form.separator)}){{{repeats}}}{field}[\r\n]+"

    for j, cells in enumerate(block.columns if form.width > 1 else ()):
        longest = pc.max(pc.binary_length(cells)).as_py() if cells.type == pa.string() else None
        if longest and longest > form.width:
            rest_and_a_row = "^" + fields(form.width - j) + fields(form.width)
            if swallowed := cells.filter(pc.match_substring_regex(cells, rest_and_a_row)):
                start = shorten(swallowed[0].as_py())
                raise ValueError(f"{path} has a quote that is never closed, before {start!r}.")
    return block


def _spaced_blocks(path: Path, form: TextLayout) -> Iterator[pa.Table]:
    schema = pa.schema((str(j), pa.string()) for j in range(form.width))
    by_spaces = form.separator == SPACES
    with reading(path), open_text(path, form.encoding) as text:
        try:
            for frame in pd.read_csv(
                text,
                sep=r"\s+" if by_spaces else form.separator,
                skipinitialspace=True,
                names=schema.names,
                skiprows=form.rows_above,
                dtype=object,
                keep_default_na=False,
                na_values=[""],
                chunksize=max(1, _BLOCK_BYTES // form.line_length),
            ):
                too_short = by_spaces and frame.iloc[:, -1].isna().any()
                if too_short or not isinstance(frame.index, pd.RangeIndex):
                    raise pd.errors.ParserError
                yield pa.Table.from_pandas(frame, schema, preserve_index=False)
        except pd.errors.ParserError:
            raise ValueError(f"Not every row of {path} has {form.width} values.") from None
