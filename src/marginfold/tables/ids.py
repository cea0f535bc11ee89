"""Recognise columns that only name or number the rows, by their values first and names second.

In a file sorted by class they give the class away, and they say nothing about new rows.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from marginfold.runtime.arrays import Array
from marginfold.tables import names

NAMED, NUMBERING, TEXT = "named like an ID", "numbers the rows", "text that seldom repeats"
COUNTER, TIMES, INDEX = "counts the rows", "times in the order of the rows", "labels the rows"
# With fewer values than this, a measurement can be in order by chance.
_ENOUGH = 8
# Hours and days of the month are also consecutive numbers that repeat evenly.
_LONGEST_CYCLE = 31
# A measurement in whole units, such as an age, seldom takes more values than this evenly.
_MANY_LEVELS = 100


def find_ids(columns: Mapping[str, Any] | pd.DataFrame, y: Any = None) -> dict[str, str]:
    """Return the reason for each ID among columns of numbers, dates or categories.

    `y` are the classes. Where they come in blocks, whatever rises with the rows gives them away.
    """
    in_blocks = y is not None and _in_blocks(np.asarray(y))
    reasons = {
        name: _why(str(name), values, j == 0, in_blocks)
        for j, (name, values) in enumerate(columns.items())
    }
    return {name: why for name, why in reasons.items() if why}


def is_constant(values: Any) -> bool:
    """Whether every row has the same value, or none has any."""
    array = values.codes if isinstance(values, pd.Categorical) else values
    return len(pd.unique(array[:20])) == 1 and len(pd.unique(array)) == 1


def renames(values: Any, classes: Array) -> bool:
    """Whether a column has one value for each class."""
    array = values.codes if isinstance(values, pd.Categorical) else values
    if len(array) < 2 * _ENOUGH or len(pd.unique(array[:100])) != len(set(classes[:100].tolist())):
        return False
    return np.array_equal(*(pd.factorize(a, use_na_sentinel=False)[0] for a in (array, classes)))


def _in_blocks(y: Array) -> bool:
    counts = np.bincount(pd.factorize(y, use_na_sentinel=False)[0])
    if len(counts) < 2:
        return False
    by_chance = len(y) - counts @ counts / len(y)
    return bool(np.sum(y[1:] != y[:-1]) <= max(len(counts), 0.05 * by_chance))


def _why(name: str, values: Any, first: bool, in_blocks: bool) -> str | None:
    if values.dtype.kind == "O":
        return _why_text(
            name,
            values if isinstance(values, pd.Categorical) else pd.Categorical(values),
            in_blocks,
        )
    if values.dtype.kind == "M":
        times = pd.DatetimeIndex(values).dropna().asi8
        are_many = _in_order(times) and (in_blocks or np.mean(np.diff(times) != 0) >= 0.5)
        return TIMES if are_many else None
    numbers = np.asarray(values, float)
    head = numbers[:200][np.isfinite(numbers[:200])]
    if not np.any(head != np.round(head)):
        return _why_whole(name, numbers[np.isfinite(numbers)], first, in_blocks)
    if not (_counts(head) or names.names_a_time(name)):
        return None
    numbers = numbers[np.isfinite(numbers)]
    return COUNTER if _counts(numbers) else TIMES if _is_clock(name, numbers, in_blocks) else None


def _why_text(name: str, values: pd.Categorical, in_blocks: bool) -> str | None:
    if len(values.categories) < _ENOUGH and not names.is_named_id(name):
        return None
    values = values.remove_unused_categories()
    n_distinct, codes = len(values.categories), values.codes[values.codes >= 0]
    if names.is_named_id(name) and n_distinct > 2:
        return NAMED
    if n_distinct < _ENOUGH:
        return None
    if n_distinct > (0.5 if n_distinct > 50 else 0.9) * len(codes):
        return TEXT
    # Codes such as P-017 are judged by their numbers.
    if not str(values.categories[0])[-1:].isdigit():
        return None
    parts = values.categories.astype(str).str.extract(r"^(.*?)([0-9]{1,15})$")
    if parts[1].isna().any():
        return None
    if names.names_a_thing(name):
        return NAMED
    numbers = parts[1].to_numpy(float)[codes]
    return _why_whole(name, numbers, False, in_blocks) if parts[0].nunique() == 1 else None


def _why_whole(name: str, values: Array, first: bool, in_blocks: bool) -> str | None:
    if len(values) < _ENOUGH or np.ptp(values) < _ENOUGH - 1:
        return NAMED if names.is_named_id(name) and len(pd.unique(values)) > 2 else None
    if _counts(values):
        return COUNTER
    if _is_clock(name, values, in_blocks):
        return TIMES
    levels, repeats = np.unique(values, return_counts=True)
    if names.is_named_id(name):
        return NAMED if len(levels) > 2 else None
    if len(levels) < _ENOUGH:
        return None
    if _is_numbering(name, values, levels, repeats):
        return NUMBERING
    if _seldom_repeat(repeats) or _repeat_evenly(repeats):
        steps = np.diff(values)
        if _in_order(values) and in_blocks and not _has_tails(values):
            return NUMBERING
        # Serial numbers start again now and then. A sort does so only once for each class.
        if first and np.mean(steps > 0) > 0.75 and np.sum(steps < 0) > max(10, len(values) / 50):
            return NUMBERING
    return NAMED if _is_named_serial(name, levels, repeats) else None


def _is_numbering(name: str, values: Array, levels: Array, repeats: Array) -> bool:
    """Whether numbers were handed out one by one, to single rows or to a few rows each."""
    # So many measurements in so small a range would often be equal by chance.
    low, high = np.quantile(levels, [0.25, 0.75])
    by_chance = len(values) ** 2 / (4 * (high - low))
    if by_chance >= _ENOUGH and len(values) - len(levels) < min(by_chance, len(values)) / 10:
        return True
    runs = values[np.append(True, np.diff(values) != 0)]
    in_runs, consecutive = len(runs) <= 1.1 * len(levels), np.mean(np.diff(levels) == 1) >= 0.9
    if _repeat_evenly(repeats) and len(levels) > 2 * np.median(repeats):
        if in_runs:
            return bool(consecutive or (_counts(runs) and len(levels) > _MANY_LEVELS))
        is_cycle = np.mean(np.diff(runs) == 1) > 0.5
        return bool(consecutive and len(levels) > _LONGEST_CYCLE and not is_cycle)
    are_many = len(levels) > _MANY_LEVELS or names.names_a_number(name)
    return bool(in_runs and consecutive and are_many and not _has_tails(values))


def _is_named_serial(name: str, levels: Array, repeats: Array) -> bool:
    """Scattered whole numbers may be either. Serial numbers tend to be long, and of one length."""
    if names.names_a_thing(name):
        return True
    if not _seldom_repeat(repeats) or levels[0] < 0:
        return False
    shortest, longest = (len(f"{level:.0f}") for level in levels[[0, -1]])
    if names.names_a_code(name):
        return shortest == longest or not _has_tails(levels)
    return names.names_a_number(name) and shortest == longest > 6


def _is_clock(name: str, values: Array, in_blocks: bool) -> bool:
    """A file may also be sorted by a measured time, such as a time to react."""
    if not (names.names_a_time(name) and _in_order(values)):
        return False
    return in_blocks or (np.mean(np.diff(values) != 0) >= 0.5 and not _has_tails(values))


def _seldom_repeat(repeats: Array) -> bool:
    return bool(len(repeats) >= 0.9 * repeats.sum())


def _repeat_evenly(repeats: Array) -> bool:
    return bool(np.bincount(repeats)[2:].max(initial=0) >= 0.8 * len(repeats))


def _has_tails(values: Array) -> bool:
    """Whether values thin out towards their ends, as measurements do and numbering does not."""
    steps = np.diff(np.sort(values))
    steps[np.argsort(steps)[-2:]] = 0  # Numbering may jump to a new series.
    widths = [tenth.sum() for tenth in np.array_split(steps, 10)]
    return bool((widths[0] + widths[-1]) / 2 > 1.8 * np.median(widths))


def _counts(values: Array) -> bool:
    """Whether most steps are equal, as in 1, 2, 3 or 0.1, 0.2, 0.3, with gaps or new starts.

    A setting that cycles through a few values, as in a designed experiment, is no count.
    """
    steps = np.diff(values[:2000])
    if len(steps) < _ENOUGH - 1 or (step := np.sort(steps)[len(steps) // 2]) == 0:
        return False
    # A scaled count is written with few digits.
    steady = np.mean(np.abs(steps - step) <= 0.01 * abs(step)) >= 0.8
    return bool(steady and len(pd.unique(values)) >= len(values) / 2)


def _in_order(values: Array) -> bool:
    steps = np.diff(values)
    if np.count_nonzero(steps) < _ENOUGH - 1:
        return False
    return bool(np.all(steps >= 0) or np.all(steps <= 0))
