"""Recognise columns that only name or number the rows.

In a file sorted by class they give the class away, and they say nothing about new rows.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from marginfold.runtime.arrays import Array

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|#")
_ID_WORDS = {"id", "ids", "uid", "uuid", "guid", "identifier", "rowid", "userid"}
# These also end the names of counts and measurements, so the values must look like IDs too.
_HINT_WORDS = {"#", "no", "nr", "num", "number", "index", "idx", "key", "code", "serial"}
_HINT_WORDS |= {"row", "case", "sample", "record", "unnamed", "patient", "subject", "ticket"}
_TIME_WORDS = {"t", "time", "timestamp", "date", "datetime", "elapsed", "seconds"}
# With fewer rows than this, a measurement can be in order by chance.
_ENOUGH = 8


def why_identifier(name: str, values: Any, first: bool) -> str | None:
    """Say why a typed column is an ID, or return None. `first` marks a table's first column."""
    if isinstance(values, pd.Categorical):
        return _why_text(name, values)
    if values.dtype.kind == "M":
        times = values[~np.isnat(values)].astype(np.int64)
        return "dates in the order of the rows" if _in_order(times, distinct=0.5) else None
    head = values[:200]
    if np.any(np.abs(head - np.round(head)) > 0):
        if _TIME_WORDS.intersection(_words(name)) and _in_order(values[~np.isnan(values)], 0.5):
            return "times in the order of the rows"
        present = values[~np.isnan(values)] if _counts(head[~np.isnan(head)]) else head[:0]
        return "counts the rows" if _counts(present) else None
    return _why_whole(name, values[~np.isnan(values)], first)


def is_constant(values: Any) -> bool:
    """Whether every row has the same value, or none has any."""
    array = values.codes if isinstance(values, pd.Categorical) else values
    return len(pd.unique(array[:20])) == 1 and len(pd.unique(array)) == 1


def renames(values: Any, classes: Array) -> bool:
    """Whether a column has one value for each class."""
    array = values.codes if isinstance(values, pd.Categorical) else values
    return len(array) >= 2 * _ENOUGH and all(
        np.array_equal(*(pd.factorize(a[:n], use_na_sentinel=False)[0] for a in (array, classes)))
        for n in (100, len(array))
    )


def shares_a_word(name: str, target: str) -> bool:
    """Whether a column is named after the class, as "species code" is after "species"."""
    return bool(set(_words(name)) & {*_words(target), "class", "label", "target"} - {"column", ""})


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)] or [""]


def is_named_id(name: str) -> bool:
    """Whether the name alone says that a column is an ID."""
    words = _words(name)
    return words[-1] in _ID_WORDS or words[0] in _ID_WORDS


def _why_text(name: str, values: pd.Categorical) -> str | None:
    n_distinct, n_present = len(values.categories), int(np.sum(values.codes >= 0))
    if is_named_id(name) and n_distinct > 2:
        return "named like an ID"
    if n_distinct >= _ENOUGH and n_distinct > (0.5 if n_distinct > 50 else 0.9) * n_present:
        return "text that seldom repeats"
    return None


def _why_whole(name: str, values: Array, first: bool) -> str | None:
    if is_named_id(name) and len(pd.unique(values)) > 2:
        return "named like an ID"
    if _counts(values):
        return "counts the rows"
    head = values[:2000]
    if len(values) < _ENOUGH or len(pd.unique(head)) < 0.9 * len(head):
        return None
    if _words(name)[-1] in _HINT_WORDS:
        return "named like an ID"
    if np.ptp(values) < 1.5 * len(values) and len(pd.unique(values)) == len(values) >= 2 * _ENOUGH:
        return "numbers the rows"
    rising = np.mean(np.diff(values) > 0)
    if _in_order(values, distinct=0.9) or (first and len(values) >= 30 and rising > 0.75):
        return "whole numbers in the order of the rows"
    return None


def _counts(values: Array) -> bool:
    """Whether most steps are equal, as in 1, 2, 3 or 0.1, 0.2, 0.3, with gaps or new starts.

    A setting that cycles through a few values, as in a designed experiment, is no count.
    """
    steps = np.diff(values[:2000])
    if len(steps) < _ENOUGH - 1 or (step := np.sort(steps)[len(steps) // 2]) == 0:
        return False
    steady = np.mean(np.abs(steps - step) <= 1e-6 * abs(step)) >= 0.8
    return bool(steady and len(pd.unique(values)) > len(values) / 2)


def _in_order(values: Array, distinct: float) -> bool:
    steps = np.diff(values)
    if len(values) < _ENOUGH or np.mean(steps != 0) < distinct:
        return False
    return bool(np.all(steps >= 0) or np.all(steps <= 0))
