"""Families read from the values of a signal and of its differences."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from marginfold.features import differences
from marginfold.features.batch import Batch
from marginfold.features.differences import PATTERNS, count_series, lags_for
from marginfold.features.family import Family, FeaturePlan
from marginfold.runtime.arrays import Array

SIGNAL_PERCENTILES = (0, 25, 50, 75, 100)
DIFFERENCE_PERCENTILES = (2, 98)
# Levels would cut a normal series into equal steps over this many deviations on each side.
LEVEL_REACH = 2.4


def _percentiles(n_times: int) -> list[tuple[int, int]]:
    """Return each quantile's series and percentage."""
    of_differences = range(1, count_series(n_times))
    return [(0, percent) for percent in SIGNAL_PERCENTILES] + [
        (series, percent) for series in of_differences for percent in DIFFERENCE_PERCENTILES
    ]


def _series_names(layout: FeaturePlan) -> list[str]:
    kinds, lags = ("difference", "second difference"), lags_for(layout.n_times)
    return ["signal", *(f"{kind} at lag {layout.duration(lag)}" for lag in lags for kind in kinds)]


def _quantile_names(layout: FeaturePlan, channels: Sequence[str]) -> list[str]:
    series = _series_names(layout)
    return [
        f"{channel}: {percent}% quantile of {series[s]}"
        for channel in channels
        for s, percent in _percentiles(layout.n_times)
    ]


def _quantiles(layout: FeaturePlan, block: Batch) -> Array:
    """Return signed square roots, so that a few violent windows do not set the scale."""
    series, percent = np.array(_percentiles(layout.n_times)).T
    ranks = (percent / 100 * (block.spans.lengths[:, series] - 1)).round().astype(np.intp)
    values = block.series[np.arange(len(ranks))[:, None], :, series, ranks].transpose(0, 2, 1)
    return np.copysign(np.sqrt(np.abs(values)), values)


def _peak_names(layout: FeaturePlan, channels: Sequence[str]) -> list[str]:
    return [
        f"{channel}: {side} crest factor of {series}"
        for channel in channels
        for series in _series_names(layout)
        for side in ("lower", "upper")
    ]


def _peaks(layout: FeaturePlan, block: Batch) -> Array:
    peaks = np.empty((*block.series.shape[:3], 2))
    differences.write_peaks(block.series, block.spans.lengths, peaks)
    return peaks


def _pattern_names(layout: FeaturePlan, channels: Sequence[str]) -> list[str]:
    return [
        f"{channel}: share of {pattern} at lag {layout.duration(lag)}"
        for channel in channels
        for lag in lags_for(layout.n_times)
        for pattern in PATTERNS
    ]


def _patterns(layout: FeaturePlan, block: Batch) -> Array:
    """Return square roots of the shares, which evens the variance of rare and common patterns."""
    lags = lags_for(layout.n_times)
    shares = np.empty((*block.windows.shape[:2], len(lags), len(PATTERNS)))
    differences.write_pattern_shares(block.windows, *block.spans, shares)
    return np.sqrt(shares, out=shares)


def learn_levels(windows: Array, n_times: int, n_levels: int) -> Array:
    """Return (channels, series, levels): quantiles of each series over all the windows."""
    draws = differences.sampled_series(windows, n_times)
    draws.sort()
    steps = (2 * np.arange(n_levels) + 1) / n_levels - 1
    levels = draws[:, :, (ndtr(LEVEL_REACH * steps) * draws.shape[2]).astype(np.intp)]
    # Quantised readings tie with a level. A nudge keeps rounding from deciding their side.
    return np.ascontiguousarray(levels + 1e-4 * (levels[:, :, -1:] - levels[:, :, :1]))


def _level_names(layout: FeaturePlan, channels: Sequence[str]) -> list[str]:
    return [
        f"{channel}: share of {series} above level {k} ({level:.3g})"
        for channel, of_channel in zip(channels, layout.levels, strict=True)
        for series, levels in zip(_series_names(layout), of_channel, strict=True)
        for k, level in enumerate(levels, 1)
    ]


def _levels(layout: FeaturePlan, block: Batch) -> Array:
    # A copy is writable even if the model is memory-mapped, so the loop compiles once.
    levels = layout.levels.copy()
    shares = np.empty((len(block.series), *levels.shape))
    differences.write_shares_above(block.series, block.spans.lengths, levels, shares)
    return shares


def _length_names(layout: FeaturePlan, channels: Sequence[str]) -> list[str]:
    return ["window: length"] * layout.unequal


def _length(layout: FeaturePlan, block: Batch) -> Array:
    return np.log(block.lengths / layout.n_times)


FAMILIES = {
    "quantiles": Family(_quantile_names, _quantiles),
    "peaks": Family(_peak_names, _peaks),
    "patterns": Family(_pattern_names, _patterns),
    "levels": Family(_level_names, _levels),
    "length": Family(_length_names, _length),
}
