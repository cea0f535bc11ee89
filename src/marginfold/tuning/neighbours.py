"""Find from the values whether neighbouring rows are more alike than chance, and how far.

Sorting also makes neighbours alike, but leaks nothing. So each class's mean is taken out first,
and where the rows are sorted by a column, so is the local trend.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import fft, sparse
from scipy.special import ndtri

from marginfold.runtime.arrays import Array
from marginfold.tuning.plain_columns import plain_columns

# Long files are judged on evenly spread stretches, and wide ones on some of their columns.
_N_STRETCHES, _STRETCH, _MAX_CELLS = 100, 48, 1 << 20
# The share of files of independent rows that each of the two tests takes for related ones.
_FALSE_ALARMS = 5e-4
# Short enough for the trend that sorting gives to be straight, and long enough to show a drift.
_TREND_ROWS = 24
# Outcomes come in runs if they are this correlated with the next: with two classes, runs of five.
_IN_RUNS = 0.6
# The correlation at which likeness has ended.
_FADED = 0.1
# With more categories, new ones keep appearing, and numbers in that order would seem to drift.
_MANY_CATEGORIES = 20
_N_BANDS = _N_CLASSES = 16


class _Likeness(NamedTuple):
    """The neighbours' correlation in one column, or lead over other pairs in all, in deviations."""

    correlation: float
    lead: float


# Less than this leaks next to nothing, however certain it is. Where outcomes come in runs, placing
# a row roughly is enough to learn its outcome. Elsewhere it takes a near twin.
_LEAST_WITH_RUNS, _LEAST_WITHOUT = _Likeness(0.3, 0.2), _Likeness(0.7, 1.0)


@np.errstate(over="ignore", invalid="ignore")  # What overflows counts as missing.
def find_reach(X: Any, classes: Array, rows: Array, target: Array | None = None) -> int:
    """Return over how many places the sequence `X[rows]` stays alike, or 0 if it does not.

    `classes` are the labels of all rows. For a numeric `target` they are all the same.
    """
    n_rows, rows = len(rows), _stretches(rows)
    if n_rows < _TREND_ROWS:
        return 0
    codes = np.unique(classes[rows], return_inverse=True)[1]
    values, is_time = _as_numbers(X, rows, codes)
    is_key = _are_sorted(values, codes) & ~is_time
    keys, values = values[:, is_key], _standardised(values[:, ~is_key], codes)
    if target is not None and _are_sorted(target[rows, None], codes)[0]:
        keys = target[rows, None]
    outcomes = (
        codes[:, None] == np.argsort(-np.bincount(codes))[:_N_CLASSES]
        if target is None
        else target[rows]
    )
    outcomes = _standardised(outcomes.reshape(len(rows), -1).astype(float), 0 * codes)
    in_runs = np.sum(outcomes[1:] * outcomes[:-1]) >= _IN_RUNS * outcomes.size
    least = _LEAST_WITH_RUNS if in_runs else _LEAST_WITHOUT
    if not _are_alike(_without_trend(values, keys) if keys.size else values, least):
        return 0
    # Rows with alike values and unrelated outcomes tell little about each other.
    reach = _fading_lag(values)
    if outcomes.size:
        reach = min(reach, max(_fading_lag(outcomes), len(rows) // _N_STRETCHES))
    return reach if reach < _STRETCH // 2 else reach * n_rows // len(rows)


def _stretches(rows: Array) -> Array:
    if len(rows) <= _N_STRETCHES * _STRETCH:
        return rows
    starts = np.linspace(0, len(rows) - _STRETCH, _N_STRETCHES).astype(int)
    return rows[(starts[:, None] + np.arange(_STRETCH)).ravel()]


def _as_numbers(X: Any, rows: Array, codes: Array) -> tuple[Array, Array]:
    """Return some rows as a matrix of floats, and which of its columns are dates."""
    width = _MAX_CELLS // len(rows)
    if sparse.issparse(X):
        part = X[rows]
        used, counts = np.unique(part.indices, return_counts=True)
        values = part[:, np.sort(used[np.argsort(-counts, kind="stable")[:width]])].toarray()
    elif X.ndim == 3:
        parts = np.array_split(rows, 1 + len(rows) * X[0].size // _MAX_CELLS)
        values = np.vstack([_window_summaries(X[part])[:, :width] for part in parts])
    elif isinstance(X, pd.DataFrame):
        columns = plain_columns(X)[:: 1 + X.shape[1] // width]
        values = np.column_stack([_column_numbers(column, rows, codes) for column in columns])
        return values, np.array([column.dtype.kind == "M" for column in columns])
    else:
        values = X[:, :: 1 + X.shape[1] // width][rows]
    return values.astype(float), np.zeros(values.shape[1], bool)


def _column_numbers(column: Any, rows: Array, codes: Array) -> Array:
    kind = column.dtype.kind
    if kind in "biuf":
        return column[rows].astype(float)
    is_coded = isinstance(column, pd.Categorical)
    levels = (
        column.codes[rows].astype(int)
        if is_coded
        else pd.factorize(column[rows], sort=kind in "mM")[0]
    )
    if kind in "mM":
        return np.where(levels < 0, np.nan, levels)
    # Numbered as they appear in each class, so that sorted categories rise, whatever the alphabet.
    by_class, numbers = np.argsort(codes, kind="stable"), np.empty(len(codes))
    numbers[by_class], kinds = pd.factorize((levels * len(codes) + codes)[by_class])
    if levels.max() >= _MANY_CATEGORIES and np.any(np.diff(numbers[by_class]) < 0):
        return np.random.default_rng(0).permutation(len(kinds))[numbers.astype(int)] * 1.0
    return numbers


def _window_summaries(windows: Array) -> Array:
    """Windows that overlap differ sample by sample, but share their levels and their spectrum."""
    windows = np.nan_to_num(windows.astype(float))
    summaries = [f(windows, axis=2, keepdims=True) for f in (np.mean, np.std, np.min, np.max)]
    for series in (windows, np.abs(fft.rfft(windows))):
        starts = np.unique(np.arange(_N_BANDS) * series.shape[2] // _N_BANDS)
        summaries.append(np.add.reduceat(series, starts, axis=2))
    return np.concatenate(summaries, axis=2).reshape(len(windows), -1)


def _are_sorted(values: Array, codes: Array) -> Array:
    """Say of each column whether it only rises, or only falls, within every class."""
    order = np.argsort(codes, kind="stable")
    steps = np.diff(values[order], axis=0)[np.diff(codes[order]) == 0]
    return (steps > 0).any(axis=0) != (steps < 0).any(axis=0)


def _standardised(values: Array, codes: Array) -> Array:
    """Clip wild cells, take out each class's mean, and scale the columns that still vary."""
    ranked = np.sort(values[:: 1 + len(values) // 500], axis=0)
    last = np.maximum(np.sum(~np.isnan(ranked), axis=0) - 1, 0)
    low, middle, high = np.take_along_axis(ranked, (np.c_[[0.01, 0.5, 0.99]] * last).astype(int), 0)
    span = np.where(high > low, high - low, np.inf)
    values = np.nan_to_num((values.clip(low, high) - middle) / span, copy=False)
    members = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    values -= (members @ values / np.bincount(codes)[:, None])[codes]
    spreads = np.sqrt(np.mean(values**2, axis=0))
    return values[:, spreads > 1e-9] / spreads[spreads > 1e-9]


def _without_trend(values: Array, keys: Array) -> Array:
    """Fit each few rows by their position and the finest key, and return what that leaves.

    Each part is put on one scale, so that a few large steps do not dominate.
    """
    shape = len(values) // _TREND_ROWS, _TREND_ROWS
    size = shape[0] * shape[1]
    parts = values[:size].reshape(*shape, values.shape[1])
    key = np.nan_to_num(keys[:size, np.count_nonzero(np.diff(keys, axis=0), axis=0).argmax()])
    trends = np.linalg.qr(np.c_[np.ones(size), np.arange(size), key].reshape(*shape, 3)).Q
    steps = np.diff(parts, axis=1)
    follows_key = (steps >= 0).all(axis=1, keepdims=True) | (steps <= 0).all(axis=1, keepdims=True)
    rest = np.where(follows_key, 0.0, parts - trends @ (trends.swapaxes(1, 2) @ parts))
    rest /= np.maximum(rest.std(axis=1, keepdims=True), 1e-9)
    return rest.reshape(size, values.shape[1])


def _are_alike(values: Array, least: _Likeness) -> bool:
    """Test the products of neighbours for a positive mean, in any one column or in all together."""
    if not values.any():
        return False
    products = values[1:] * values[:-1]
    in_one = _exceeds_chance(products, _FALSE_ALARMS / values.shape[1])
    if np.any(in_one & (products.mean(axis=0) > least.correlation)):
        return True
    together = products.sum(axis=1)
    by_chance = np.sum(values * np.random.default_rng(0).permutation(values), axis=1)
    lead = together.mean() > least.lead * by_chance.std()
    return bool(lead and _exceeds_chance(together, _FALSE_ALARMS))


def _exceeds_chance(products: Array, false_alarms: float) -> Array:
    # Judged by the products' own size, so that a few large ones count for little.
    return products.sum(axis=0) > -ndtri(false_alarms) * np.sqrt(np.sum(products**2, axis=0))


def _fading_lag(values: Array) -> int:
    """Return the lag at which the autocorrelation fades, weighting each column by its first."""
    size = fft.next_fast_len(2 * len(values))
    weights = np.maximum(np.mean(values[1:] * values[:-1], axis=0), 0)
    curve = fft.irfft(np.abs(fft.rfft(values, size, axis=0)) ** 2 @ weights, size)
    return 1 + int(np.argmax(curve[1 : len(values)] <= _FADED * curve[0]))
