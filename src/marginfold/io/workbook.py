"""Excel and OpenDocument workbooks."""

import re
import zipfile
from datetime import timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from marginfold.io.cells import Cells, sheet_cells
from marginfold.io.header import HEAD_ROWS, Expected, find_header
from marginfold.io.workbook_xml import ods_merged_ranges, uncalculated_cell
from marginfold.runtime.errors import InputError
from marginfold.tables.text import listing, look_up

Grid = list[list[Any]]


def read_workbook(path: Path, sheet: str | None, expected: Expected) -> Cells:
    """Read the named sheet, or else the first visible one that holds a large share of the cells."""
    try:
        with open(path, "rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        grids = {
            name: grid for name in _wanted(path, book, sheet) if (grid := _grid(path, book, name))
        }
        if not grids:
            raise InputError(f"{path} is empty." if sheet is None else f"Sheet {sheet!r} is empty.")
        name = _likeliest(grids, expected)
        uncalculated = uncalculated_cell(path, name)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged, locked or not a workbook ({error}).") from None
    if uncalculated:
        raise InputError(
            f"Cell {uncalculated} of the sheet {name!r} in {path} has a formula with no stored "
            "value; open the file in a spreadsheet program, recalculate it and save it."
        )
    head = find_header(_head(grids[name]), expected)
    if len(grids) > 1:
        others = listing(other for other in grids if other != name)
        head.notes.insert(0, f"Read the sheet {name!r}; --sheet takes another: {others}.")
    columns = [_column(cells) for cells in zip(*grids[name][head.start :], strict=True)]
    block = pa.table(columns, [str(j) for j in range(len(columns))])
    return sheet_cells(head, [block], expected, path)


def _wanted(path: Path, book: CalamineWorkbook, sheet: str | None) -> list[str]:
    sheets = [s for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
    if sheet is None:
        return [s.name for s in sheets if s.visible == SheetVisibleEnum.Visible]
    names = [s.name for s in sheets]
    if (position := look_up([sheet], names)[0]) < 0:
        raise InputError(f"{path} has no sheet {sheet!r}; it has {listing(names)}.")
    return [names[position]]


def _grid(path: Path, book: CalamineWorkbook, name: str) -> Grid:
    """Return a sheet's rows. Cells merged down a column all get the value that they show."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        merged = ods_merged_ranges(path, name)
    grid, (top, left) = sheet.to_python(), sheet.start or (0, 0)
    for (first, column), (last, _) in merged:
        if 0 <= first - top < len(grid) and 0 <= (j := column - left) < len(grid[0]):
            for row in grid[first - top + 1 : last - top + 1]:
                row[j] = grid[first - top][j]
    return grid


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
    if timedelta in set(map(type, values)):
        values = [v.total_seconds() if isinstance(v, timedelta) else v for v in values]
    if set(map(type, values)) <= {float, int, type(None)}:
        return pa.array(values, pa.float64())
    return pa.array([None if value is None else _text(value) for value in values], pa.string())


def _text(cell: Any) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    # Among text cells with decimal commas, a stored 1.234 must not pass for a thousand.
    return text + "0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text
