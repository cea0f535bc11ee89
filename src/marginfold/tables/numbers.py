"""Numbers as people write them: 1,234.5 or 1.234,5 or (12) or 45% or $3.

A cell that shows its own decimal mark is read by it. Only cells such as 1,234 depend on the rest
of their column, and then on the rest of the file.
"""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from marginfold.runtime.arrays import Array
from marginfold.tables.text import Column, matches

LARGEST = 1e150  # Its square must not overflow.

_EXPONENT = r"(?:[eE][-+]?\d+)?"
_WITH_POINT = rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:,\d\d\d?)*,\d{{3}})(?:\.\d*)?|\.\d+){_EXPONENT}"
_WITH_COMMA = rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:\.\d{{3}})+)(?:,\d+)?|,\d+){_EXPONENT}"
_INFINITE = r"(?i)[-+]?inf(?:inity)?"
# As spreadsheets, pandas and Python write them: 26:10:00, or 1 days 02:10:00.
_DURATION = (
    r"\d{1,5}:[0-5]\d:[0-5]\d(?:\.\d+)?|-?\d{1,4} days?(?:,? \+?\d\d?:[0-5]\d:[0-5]\d(?:\.\d+)?)?"
)
_REWRITES = (
    (r"[−–]", "-"),
    (r"\s*[$€£¥₹%]\s*", ""),
    (r"(\d)[ '’](\d{3})", r"\1\2"),
    (r"(\d)[ '’](\d{3})", r"\1\2"),  # Matches cannot overlap, so millions need a second pass.
    (r"^\((.*)\)$", r"-\1"),
    (r"^([^-]*\d)-$", r"-\1"),
)


def as_numbers(column: Column) -> Array:
    """Return floats with NaN for missing or infinite values, or name a cell that is no number."""
    values = _typed(column)
    if values is None:
        values = _plain(column.cells, column.spelling.decimal)
    if values is None:
        text = column.present()
        values = _plain(text, column.spelling.decimal)
        if values is None:
            values = _durations(text) if are_durations(text.drop_null()) else _spelled(column, text)
    if column.spelling.missing:
        marks = [m.replace(",", ".") for m in column.spelling.missing]
        codes = [float(mark) for mark in marks if re.fullmatch(r"[-+]?\d+(\.\d*)?", mark)]
        values = np.where(np.isin(values, codes), np.nan, values)
    if not np.einsum("i,i", values, values) <= LARGEST**2:  # One quick pass clears most columns.
        large = np.abs(values) > LARGEST
        if (finite := large & np.isfinite(values)).any():
            raise column.refuse(int(finite.argmax()), f"is past the limit of {LARGEST:g}")
        values = np.where(large, np.nan, values)
    return values


def are_numbers(text: Any) -> Array:
    """Return which of these trimmed Arrow strings are numbers in some spelling."""
    return matches(_bare(text), f"{_WITH_POINT}|{_WITH_COMMA}|{_INFINITE}")


def are_durations(text: Any) -> bool:
    """Whether all of these trimmed Arrow strings are lengths of time."""
    return bool(matches(text[:1], _DURATION).all() and matches(text, _DURATION).all())


def decimal_mark(text: Any) -> str | None:
    """Return "point" or "comma", whichever more of these cells prove, or None."""
    bare = _bare(text)
    point, comma = matches(bare, _WITH_POINT), matches(bare, _WITH_COMMA)
    lead = int(point.sum()) - int(comma.sum())
    return None if lead == 0 else "point" if lead > 0 else "comma"


def _typed(column: Column) -> Array | None:
    if column.is_text:
        return None
    if pa.types.is_duration(column.cells.type):
        return np.asarray(column.cells) / np.timedelta64(1, "s")
    try:
        return np.asarray(pc.cast(column.cells, pa.float64(), safe=False))
    except pa.ArrowException:
        raise column.refuse(0, "is not a number") from None


def _plain(text: Any, decimal: str | None) -> Array | None:
    """Convert in one step if every cell is a bare number."""
    if decimal in ("comma", "unclear"):
        if pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".") if decimal == "comma" else text
    try:
        pc.cast(text[:50], pa.float64())  # A cast that fails is slow, so fail early.
        return np.asarray(pc.cast(text, pa.float64()))
    except pa.ArrowInvalid:
        return None


def _durations(text: Any) -> Array:
    return pd.to_timedelta(np.asarray(text, object)).total_seconds().to_numpy()


def _spelled(column: Column, text: Any) -> Array:
    bare = _bare(text)
    point, comma = matches(bare, _WITH_POINT), matches(bare, _WITH_COMMA)
    if (bad := np.asarray(pc.is_valid(text)) & ~(point | comma | matches(bare, _INFINITE))).any():
        raise column.refuse(int(bad.argmax()), "is not a number", "missing", "drop", "category")
    either = point & comma & matches(bare, ".*[.,].*")
    mark = (decimal_mark(text) or column.spelling.decimal) if either.any() else "point"
    if mark is None and not (either & matches(bare, ".*,.*")).any():
        mark = "point"
    if mark not in ("point", "comma"):
        raise column.refuse(
            int(either.argmax()), "can be read in two ways", "decimal point", "decimal comma"
        )
    standard = pc.if_else(
        comma & (~point | (mark == "comma")),
        pc.replace_substring(pc.replace_substring(bare, ".", ""), ",", "."),
        pc.replace_substring(bare, ",", ""),
    )
    values = np.asarray(pc.cast(standard, pa.float64()))
    return np.where(matches(text, ".*%.*"), values / 100, values)


def _bare(text: Any) -> Any:
    """Strip all but the sign, the digits and the marks between them."""
    dressed = ~matches(text, r"[-+]?[\d.,]*(?:[eE][-+]?\d+)?") & np.asarray(pc.is_valid(text))
    if not dressed.any():
        return text
    cells = pc.utf8_normalize(text.filter(dressed), "NFKD")
    for pattern, replacement in _REWRITES:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    positions = np.where(dressed, len(text) + np.cumsum(dressed) - 1, np.arange(len(text)))
    return pa.chunked_array([*_chunks(text), *_chunks(cells)]).take(positions)


def _chunks(text: Any) -> list[Any]:
    return list(getattr(text, "chunks", [text]))
