"""The series of a channel: itself, and its first and second differences at lags 1, 2, 4, ...

Series 0 is the signal. Series 2k + 1 is x[t + lag] − x[t] for the kth lag, and series 2k + 2 is the
same difference taken twice. Sorting each series once serves quantiles, peaks and levels.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from marginfold.features.gaps import filled
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit, jit

MAX_LAGS = 8
# Not a power of two, which would put every series' draws on the same cache lines.
_N_DRAWS = 4000
_VALUES_SAMPLED = 2**21
_GOLDEN = (5**0.5 - 1) / 2
# How three samples, a lag apart, can be ordered. Equal samples count as falling.
PATTERNS = (
    "two falls",
    "peaks that end lower",
    "dips that end lower",
    "peaks that end higher",
    "dips that end higher",
    "two rises",
)


@lru_cache(maxsize=8)
def lags_for(n_times: int) -> Array:
    """Return powers of two up to a quarter of the window, thinned evenly if there are many."""
    n_powers = ((n_times + 1) // 4).bit_length()
    return 2 ** np.linspace(0, n_powers - 1, min(n_powers, MAX_LAGS)).round().astype(np.int64)


def count_series(n_times: int) -> int:
    return 1 + 2 * len(lags_for(n_times))


class Spans(NamedTuple):
    """For each window, its lags and the length of each series."""

    lags: Array
    lengths: Array


def spans_of(lengths: Array, n_times: int) -> Spans:
    """Take the lags of `n_times` samples. A window too short for one takes the longest it has."""
    lags = np.minimum(lags_for(n_times), (lengths[:, None] - 1) // 2)
    lost = np.zeros((len(lengths), count_series(n_times)), np.int64)
    lost[:, 1::2], lost[:, 2::2] = lags, 2 * lags
    return Spans(lags, lengths[:, None] - lost)


def sorted_series(windows: Array, spans: Spans) -> Array:
    """Return (windows, channels, series, samples): each series ascending, then infinities."""
    series = np.empty((*windows.shape[:2], spans.lengths.shape[1], spans.lengths.max()))
    _write_series(windows, *spans, series)
    series.sort()  # NumPy's vectorised sort is several times faster than a compiled one.
    return series


def sampled_series(windows: Array, n_times: int) -> Array:
    """Return (channels, series, draws): values of each series from all over the windows."""
    n_windows, n_channels, _ = windows.shape
    n_kept = min(n_windows, _N_DRAWS, max(16, _VALUES_SAMPLED // (n_channels * n_times)))
    # Stepping by the golden ratio covers evenly, and never falls in step with a cycle of classes.
    offsets = np.arange(n_kept) * _GOLDEN % 1
    rows = np.arange(n_kept) * n_windows // n_kept + (offsets * (n_windows // n_kept)).astype(int)
    kept, lengths = filled(windows[rows])
    draws = np.empty((n_channels, count_series(n_times), min(_N_DRAWS, n_kept * n_times)))
    _write_draws(kept, *spans_of(lengths, n_times), draws)
    return draws


@jit
def _write_draws(windows: Array, lags: Array, lengths: Array, draws: Array) -> None:
    n_channels, n_series, n_draws = draws.shape
    for draw in range(n_draws):
        i = draw * len(windows) // n_draws
        position = draw * _GOLDEN - int(draw * _GOLDEN)
        for s in range(n_series):
            t, lag = int(position * lengths[i, s]), lags[i, (s - 1) // 2] if s else 0
            for c in range(n_channels):
                value = windows[i, c, t]
                if s > 0:
                    value = windows[i, c, t + lag] - value
                    if s % 2 == 0:
                        value = windows[i, c, t + 2 * lag] - windows[i, c, t + lag] - value
                draws[c, s, draw] = value


@jit
def _write_series(windows: Array, lags: Array, lengths: Array, series: Array) -> None:
    for i in range(series.shape[0]):
        for c in range(series.shape[1]):
            for t in range(lengths[i, 0]):
                series[i, c, 0, t] = windows[i, c, t]
            for s in range(1, series.shape[2]):
                # Unsigned indices need no check for negatives, which lets the loop vectorise.
                lag, source = np.uint64(lags[i, (s - 1) // 2]), 0 if s % 2 else s - 1
                for t in range(np.uint64(lengths[i, s])):
                    series[i, c, s, t] = series[i, c, source, t + lag] - series[i, c, source, t]
            for s in range(series.shape[2]):
                for t in range(lengths[i, s], series.shape[3]):
                    series[i, c, s, t] = np.inf


@fast_jit
def write_peaks(series: Array, lengths: Array, peaks: Array) -> None:
    """Write each series' lowest and highest value over its root mean square (crest factors).

    The signal is measured from its mean, and differences from zero.
    """
    for i in range(series.shape[0]):
        for c in range(series.shape[1]):
            for s in range(series.shape[2]):
                length = lengths[i, s]
                centre = 0.0
                if s == 0:
                    for t in range(length):
                        centre += series[i, c, s, t] - series[i, c, s, 0]
                    centre = series[i, c, s, 0] + centre / length
                total = 0.0
                for t in range(length):
                    total += (series[i, c, s, t] - centre) ** 2
                gain = np.sqrt(length) / np.sqrt(total) if total > 0 else 0.0
                peaks[i, c, s, 0] = (series[i, c, s, 0] - centre) * gain
                peaks[i, c, s, 1] = (series[i, c, s, length - 1] - centre) * gain


@jit
def write_shares_above(series: Array, lengths: Array, levels: Array, shares: Array) -> None:
    """Write the share of each sorted series that is above each of its levels."""
    n_levels = levels.shape[2]
    low = np.empty(n_levels, np.uint64)
    for i in range(series.shape[0]):
        for c in range(series.shape[1]):
            for s in range(series.shape[2]):
                # Bisect for all levels in step: with no branch, their memory reads overlap.
                width = np.uint64(lengths[i, s])
                for k in range(n_levels):
                    low[k] = 0
                while width > np.uint64(1):
                    half = width >> np.uint64(1)
                    for k in range(n_levels):
                        low[k] += half * np.uint64(
                            series[i, c, s, low[k] + half] <= levels[c, s, k]
                        )
                    width -= half
                for k in range(n_levels):
                    below = np.int64(low[k]) + (series[i, c, s, low[k]] <= levels[c, s, k])
                    shares[i, c, s, k] = (lengths[i, s] - below) / lengths[i, s]


@jit
def write_pattern_shares(windows: Array, lags: Array, lengths: Array, shares: Array) -> None:
    """Write how often each of `PATTERNS` occurs at each lag: the ordinal patterns of order 3."""
    for i in range(shares.shape[0]):
        for c in range(shares.shape[1]):
            for k in range(shares.shape[2]):
                lag, n = np.uint64(lags[i, k]), lengths[i, 2 * k + 2]
                # Sums of comparisons vectorise, where a histogram would not.
                first = second = both = higher_peaks = higher_dips = 0
                for t in range(np.uint64(n)):
                    start, middle = windows[i, c, t], windows[i, c, t + lag]
                    end = windows[i, c, t + lag + lag]
                    rises, then_rises, higher = middle > start, end > middle, end > start
                    first += rises
                    second += then_rises
                    both += rises & then_rises
                    higher_peaks += higher & (end <= middle)
                    higher_dips += higher & (middle <= start)
                shares[i, c, k, 0] = (n - first - second + both) / n
                shares[i, c, k, 1] = (first - both - higher_peaks) / n
                shares[i, c, k, 2] = (second - both - higher_dips) / n
                shares[i, c, k, 3] = higher_peaks / n
                shares[i, c, k, 4] = higher_dips / n
                shares[i, c, k, 5] = both / n
