"""Excel and OpenDocument workbooks."""

import re
import warnings
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from marginfold.io.cells import Cells, data_rows
from marginfold.io.delimited import skipped_rows_note
from marginfold.io.header import HEAD_ROWS, Expected, column_names, find_header
from marginfold.tables.text import listing, look_up

Grid = list[list[Any]]


def read_workbook(path: Path, sheet: str | None, expected: Expected) -> Cells:
    """Read the named sheet, or else the first that holds a large share of the cells."""
    try:
        with open(path, "rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        # Newer versions warn of a change to merged ranges, which are not used here.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            grids = {n: book.get_sheet_by_name(n).to_python() for n in _wanted(path, names, sheet)}
    except CalamineError as error:
        raise ValueError(f"{path} is damaged, locked or not a workbook ({error}).") from None
    grids = {name: grid for name, grid in grids.items() if grid}
    if not grids:
        raise ValueError(f"{path} is empty." if sheet is None else f"Sheet {sheet!r} is empty.")
    name = _likeliest(grids, expected)
    rows = _head(grids[name])
    header, start = find_header(rows, expected)
    notes = skipped_rows_note(rows, header, start)
    if len(grids) > 1:
        notes.insert(0, f"Read the sheet {name!r} of {listing(grids)}; --sheet takes another.")
    columns = [_column(cells) for cells in zip(*grids[name][start:], strict=True)]
    blocks = [pa.table(columns, [str(j) for j in range(len(columns))])]
    titles = [] if header is None else rows[header]
    found = data_rows(blocks, titles, notes)
    return Cells(column_names(titles, len(rows[0])), found, header is not None, notes=notes)


def _wanted(path: Path, names: list[str], sheet: str | None) -> list[str]:
    if sheet is None:
        return names
    if (position := look_up([sheet], names)[0]) < 0:
        raise ValueError(f"{path} has no sheet {sheet!r}; it has {listing(names)}.")
    return [names[position]]


def _likeliest(grids: dict[str, Grid], expected: Expected) -> str:
    """Prefer sheets with the expected names. Notes are smaller than the data that they describe."""
    known = {n: max(expected.count_names(_head(grid)), default=0) for n, grid in grids.items()}
    sizes = {
        name: sum(len(row) - row.count("") for row in grid)
        for name, grid in grids.items()
        if known[name] == max(known.values())
    }
    return next(name for name, size in sizes.items() if size >= max(sizes.values()) / 2)


def _head(grid: Grid) -> list[list[str]]:
    return [[_text(cell) for cell in row] for row in grid[:HEAD_ROWS]]


def _column(cells: tuple[Any, ...]) -> Any:
    values = [None if cell == "" else cell for cell in cells]
    if set(map(type, values)) <= {float, int, type(None)}:
        return pa.array(values, pa.float64())
    return pa.array([None if value is None else _text(value) for value in values], pa.string())


def _text(cell: Any) -> str:
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    # Among text cells with decimal commas, a stored 1.234 must not pass for a thousand.
    return text + "0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text
