"""Tell whether a column holds numbers, dates or categories, and read it as such."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from marginfold.tables.dates import are_dates, are_times_of_day, as_dates
from marginfold.tables.numbers import are_durations, are_numbers, as_numbers
from marginfold.tables.text import Column, as_categories, matches

KINDS = NUMBER, DATE, CATEGORY, TEXT = "number", "date", "category", "text"
# Free text is held as categories too. Only its features differ.
_READERS = {NUMBER: as_numbers, DATE: as_dates, CATEGORY: as_categories, TEXT: as_categories}

_NUMBER_TYPES = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_decimal,
    pa.types.is_duration,
)
_SAMPLE = 2_000
# Up to this many different numbers beside some words are codes, such as 1, 2 and "3 or more".
_FEW = 10
_WITH_UNIT = r"[-+]?\d[\d.,]* ?([^\d\s.,][^\d]{0,11})"


def read_column(column: Column, kind: str | None = None) -> Any:
    """Return floats, times or a `Categorical`: the given kind, or else the one that fits."""
    return _READERS[kind or kind_of(column)](column)


def kind_of(column: Column) -> str:
    """Return the kind of most cells, so that a stray one is reported and does not decide."""
    if not column.is_text:
        if any(test(column.cells.type) for test in _NUMBER_TYPES):
            return NUMBER
        is_date = pa.types.is_timestamp(column.cells.type) or pa.types.is_date(column.cells.type)
        return DATE if is_date else CATEGORY
    try:
        pc.cast(column.cells[:_SAMPLE], pa.float64())
        if len(pc.unique(column.cells[: 5 * _FEW])) > _FEW + 1:
            return NUMBER
    except pa.ArrowInvalid:
        pass
    texts = pc.unique(column.cells)
    if _are_words(texts[:_SAMPLE].drop_null().to_pylist(), column.spelling.marks):
        return CATEGORY
    texts = Column(column.name, texts[:_SAMPLE], (), column.spelling).present().drop_null()
    for kind, test in ((NUMBER, are_numbers), (DATE, are_dates)):
        fits = test(texts)
        if fits.all() or (fits.sum() > _FEW and ((~fits).sum() <= 5 or fits.mean() >= 0.9)):
            return kind
    is_duration = are_durations(texts) and not are_times_of_day(texts)
    return NUMBER if is_duration or _has_units(texts) else CATEGORY


def kind_of_dtype(dtype: Any) -> str | None:
    """Return the kind that a pandas type implies, or None if the cells must be looked at."""
    if isinstance(dtype, pd.CategoricalDtype):
        return CATEGORY
    return {"f": NUMBER, "i": NUMBER, "u": NUMBER, "M": DATE}.get(dtype.kind)


def _are_words(texts: list[str], marks: frozenset[str]) -> bool:
    """Settle the commonest case before the slow patterns: some text, and no sign of a number."""
    has_numbers = re.search(r"(?i)\d|inf", " ".join(texts))
    return not has_numbers and any(text.strip().lower() not in marks for text in texts)


def _has_units(texts: Any) -> bool:
    """Measurements such as "12 kg" are to be reported, not dropped as names."""
    with_unit = matches(texts, _WITH_UNIT)
    if with_unit.sum() <= 2 * _FEW or np.mean(with_unit | are_numbers(texts)) < 0.9:
        return False
    return (
        len(pc.unique(pc.replace_substring_regex(texts.filter(with_unit), _WITH_UNIT, r"\1"))) <= 3
    )
