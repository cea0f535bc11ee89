"""Read the columns of a data frame by name, each as its kind."""

import math
from collections import Counter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.dates import day_numbers
from marginfold.tables.kinds import (
    CATEGORY,
    DATE,
    KINDS,
    NUMBER,
    TEXT,
    kind_of,
    kind_of_dtype,
    read_column,
)
from marginfold.tables.numbers import LARGEST
from marginfold.tables.text import PLAIN, Column, Spelling, listing, match_names, tidy, unnamed

_NUMBER_TYPES = {int, float, np.int64, np.int32, np.float64, np.float32}
# Up to this many cells are quicker to take one by one than as a frame.
_FEW_CELLS = 50


class _OneCell(NamedTuple):
    """The fields of a `Categorical`, which takes longer to make than a row does to predict."""

    codes: Array
    categories: list[str]


Categories: TypeAlias = pd.Categorical | _OneCell


class Values(NamedTuple):
    """`watched` has a float for each cell, or NaN if it is empty, in the order of `watched_names`.

    Up to `n_numbers` these are numbers, and up to `n_measured` days. A category or text is 0.
    """

    watched: Array
    n_numbers: int
    n_measured: int
    categories: dict[str, Categories]
    texts: dict[str, pd.Categorical]


def kinds_of(frame: pd.DataFrame, spelling: Spelling = PLAIN) -> dict[str, str]:
    """Return the kind of each column, from its type or else from its cells."""
    return {
        name: kind_of_dtype(dtype) or kind_of(Column.of_series(name, frame.iloc[:, j], spelling))
        for j, (name, dtype) in enumerate(zip(column_names(frame), frame.dtypes, strict=True))
    }


def watched_names(kinds: dict[str, str]) -> list[str]:
    """Return the names of the numbers, then of the dates, the categories and the texts."""
    return [name for kind in KINDS for name in of_kind(kinds, kind)]


def read_frame(frame: pd.DataFrame, kinds: dict[str, str], spelling: Spelling) -> Values:
    """Read the columns in `kinds`, which may be in any order and among any others."""
    places = locate(list(kinds), column_names(frame), "The frame")
    position = dict(zip(kinds, places.tolist(), strict=True))
    is_one_row = len(frame) == 1

    def read(name: str) -> Any:
        j, kind = position[name], kinds[name]
        if is_one_row and kind == CATEGORY and (cell := _one_cell(frame.iat[0, j], spelling)):
            return cell
        return read_series(name, frame.iloc[:, j], kind, spelling)

    names = of_kind(kinds, NUMBER)
    numbers = _plain_numbers(frame, [position[name] for name in names])
    if numbers is None or (names and spelling.missing):
        numbers = np.column_stack([read(name) for name in names])
    days = [day_numbers(read(name)) for name in of_kind(kinds, DATE)]
    categories = {name: read(name) for name in of_kind(kinds, CATEGORY)}
    texts = {name: read(name) for name in of_kind(kinds, TEXT)}
    codes = [c.codes for c in (categories | texts).values()]
    others = days + ([np.where(np.array(codes) < 0, np.nan, 0)] if codes else [])
    watched = np.vstack([numbers.T, *others]).T if others else numbers
    return Values(watched, len(names), len(names) + len(days), categories, texts)


def read_series(name: str, values: pd.Series, kind: str, spelling: Spelling) -> Any:
    """Read one column of a frame as this kind."""
    if kind in (CATEGORY, TEXT) and _is_tidy(values.dtype, spelling):
        return values.array
    return read_column(Column.of_series(name, values, spelling), kind)


def locate(wanted: list[str], names: list[str], source: str) -> Array:
    """Return the position of each wanted column, or name those that `source` lacks."""
    found = match_names(wanted, names)
    if lacking := [name for name, j in zip(wanted, found, strict=True) if j < 0]:
        columns = "column" if len(lacking) == 1 else "columns"
        raise InputError(f"{source} lacks the {columns} {listing(lacking)}, which the model needs.")
    return found


def name_of(label: Any) -> str:
    """Return a column's label as its name. A whole number is a position."""
    return unnamed(label) if isinstance(label, int) else str(label)


def column_names(frame: pd.DataFrame) -> list[str]:
    """Return the names as text, and refuse any that occurs twice."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"This model needs a pandas DataFrame, not {type(frame).__name__}.")
    names = list(map(name_of, frame.columns.tolist()))
    if len(set(names)) < len(names):
        twice = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"The frame has more than one column named {listing(twice)}.")
    return names


def of_kind(kinds: dict[str, str], kind: str) -> list[str]:
    """Return the names of the columns of one kind."""
    return [name for name in kinds if kinds[name] == kind]


def _is_tidy(dtype: Any, spelling: Spelling) -> bool:
    """Categories of text need no reading again, unless one of them means missing."""
    if not isinstance(dtype, pd.CategoricalDtype) or dtype.categories.inferred_type != "string":
        return False
    return spelling.marks.isdisjoint(text.strip().lower() for text in dtype.categories.tolist())


def _one_cell(cell: Any, spelling: Spelling) -> _OneCell | None:
    """Read a cell as `as_categories` does, unless its text depends on the column's type."""
    if cell is None or cell is pd.NA or (isinstance(cell, float) and math.isnan(cell)):
        cell = ""
    if isinstance(cell, bool) or not isinstance(cell, str | int | np.integer):
        return None
    text = tidy(str(cell))
    texts = [] if text.lower() in spelling.marks else [text]
    return _OneCell(np.array([len(texts) - 1]), texts)


def _plain_numbers(frame: pd.DataFrame, positions: list[int]) -> Array | None:
    if not positions:
        return np.zeros((len(frame), 0))
    if len(frame) == 1 and len(positions) <= _FEW_CELLS:
        cells = [frame.iat[0, j] for j in positions]
        if all(type(cell) in _NUMBER_TYPES and not abs(float(cell)) > LARGEST for cell in cells):
            return np.array([cells], float)
    frame = frame.iloc[:, positions]
    if any(kind_of_dtype(dtype) != NUMBER for dtype in set(frame.dtypes)):
        return None
    numbers = frame.to_numpy(float)
    # Infinite and overlarge values need the careful reader.
    return None if np.any(numbers > LARGEST) or np.any(numbers < -LARGEST) else numbers
