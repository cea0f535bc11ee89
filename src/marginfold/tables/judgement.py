"""Decide what the columns of a table are: features of some kind, IDs, or the group."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.runtime.parameters import check_choice
from marginfold.tables.dates import are_times_of_day
from marginfold.tables.frames import column_names, locate, name_of, read_series
from marginfold.tables.groups import group_by_ids, number_values
from marginfold.tables.ids import find_ids
from marginfold.tables.kinds import CATEGORY, DATE, KINDS, NUMBER, TEXT, kind_of_dtype, read_column
from marginfold.tables.layout import TableLayout
from marginfold.tables.names import is_named_id, names_a_thing
from marginfold.tables.text import PLAIN, Column, Spelling, listing, match_names
from marginfold.tables.words import find_texts
from marginfold.tuning.plain_columns import plain_columns


class Judged(NamedTuple):
    """The columns to learn from, with their kinds; the reason for each ID; each row's group."""

    X: Any
    kinds: dict[str, str] | None
    left_out: dict[str, str]
    groups: Array | None


def read_unknown(column: Column) -> Any:
    """Read a column as what it shows. One that is named like an ID may mix numbers and text."""
    try:
        values = read_column(column)
    except InputError:
        if column.is_text and (is_named_id(column.name) or names_a_thing(column.name)):
            return read_column(column, CATEGORY)  # Such as 7b among numbers.
        raise
    is_text = isinstance(values, pd.Categorical) and len(values.categories) > 1
    is_text = is_text and ":" in values.categories[0]  # Far quicker than the pattern.
    return read_column(column, DATE) if is_text and are_times_of_day(values.categories) else values


def as_classes(truth: Array) -> Array:
    """Return class codes as they are, and a numeric target as its two halves, to judge IDs by."""
    return truth if truth.dtype.kind != "f" else (truth > np.median(truth)).astype(int)


def judge_frame(
    frame: pd.DataFrame,
    truth: Array,
    layout: TableLayout | None = None,
    columns: Sequence[str] | Mapping[str, str] | None = None,
    drop: Sequence[str] | None = None,
    text: Sequence[str] | None = None,
) -> Judged:
    """Judge a frame as a file is judged. `truth` holds class codes, or a numeric target as floats.

    Given `columns` are all used, and the only group is then the one that `layout` names.
    """
    frame = frame.set_axis(column_names(frame), axis=1)
    wanted = _wanted(frame.columns.tolist(), columns, drop, text)
    typed = _typed(frame, wanted, layout.spelling if layout else PLAIN)
    kinds = {name: wanted[name] or str(kind_of_dtype(typed[name].dtype)) for name in typed}
    kinds |= dict.fromkeys(
        find_texts({name: typed[name] for name in typed if not wanted[name]}), TEXT
    )
    if columns is not None:
        return Judged(_frame(typed, kinds, frame), kinds, {}, _groups_of_layout(frame, layout))
    classes = as_classes(truth)
    ids = {name: why for name, why in find_ids(typed, classes).items() if kinds[name] != TEXT}
    if len(ids) == len(kinds):
        warnings.warn(
            f"Using {listing(ids)}, which may only name or number the rows, since X has no other "
            "column. If that is meant, list them in `columns`.",
            stacklevel=4,
        )
        ids = {}
    kinds = {name: kind for name, kind in kinds.items() if name not in ids}
    return Judged(_frame(typed, kinds, frame), kinds, ids, group_by_ids(typed, ids, classes).groups)


def _wanted(names: list[str], columns: Any, drop: Any, text: Any) -> dict[str, str | None]:
    """Return the columns to read, each with the kind that the user gave, or None."""

    def found(given: Any) -> list[str]:
        listed = [given] if isinstance(given, str) else [] if given is None else list(given)
        return [names[j] for j in locate(list(map(name_of, listed)), names, "X")] if listed else []

    wanted: dict[str, str | None] = dict.fromkeys(names if columns is None else found(columns))
    if isinstance(columns, Mapping):
        kinds = (check_choice(f"columns[{name!r}]", kind, KINDS) for name, kind in columns.items())
        wanted = dict(zip(wanted, kinds, strict=True))
    wanted |= dict.fromkeys(found(text), TEXT)
    for name in found(drop):
        wanted.pop(name, None)
    if not wanted:
        raise InputError("X has no column to learn from.")
    return wanted


def _typed(
    frame: pd.DataFrame, wanted: dict[str, str | None], spelling: Spelling
) -> dict[str, Any]:
    """Return the columns as numbers, times or categories. Plain numbers are not copied."""
    plain = dict(zip(frame.columns.tolist(), plain_columns(frame), strict=True))

    def read(name: str, kind: str | None) -> Any:
        values = plain[name]
        if isinstance(values, np.ndarray) and values.dtype.kind in "fiu" and kind in (None, NUMBER):
            return values
        if kind is None and not isinstance(values, pd.Categorical):
            return read_unknown(Column.of_series(name, frame[name], spelling))
        return read_series(name, frame[name], kind or CATEGORY, spelling)

    return {name: read(name, kind) for name, kind in wanted.items()}


def _frame(typed: dict[str, Any], kinds: dict[str, str], given: pd.DataFrame) -> pd.DataFrame:
    """Join the columns in use. A frame that was all plain numbers keeps its blocks."""
    are_plain = all(isinstance(d, np.dtype) and d.kind in "fiu" for d in set(given.dtypes.tolist()))
    if are_plain and set(kinds.values()) == {NUMBER}:
        return given if len(kinds) == given.shape[1] else given[list(kinds)]
    return pd.DataFrame({name: typed[name] for name in kinds}, copy=False)


def _groups_of_layout(frame: pd.DataFrame, layout: TableLayout | None) -> Array | None:
    if layout is None or layout.group is None:
        return None
    [position] = match_names([layout.group], frame.columns.tolist())
    return None if position < 0 else number_values(frame.iloc[:, position])
