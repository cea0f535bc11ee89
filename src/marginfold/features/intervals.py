"""Quantiles within stretches of a window, after QUANT (Dempster et al., 2024).

They are read from the signal, its slope, its curvature and its spectrum, each brought to one
length. The stretches are the whole, its halves, quarters and eighths, and those between them.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from marginfold.features.gaps import stretched
from marginfold.runtime.arrays import Array

SERIES = ("signal", "slope", "curvature", "spectrum")
_CUTS = (1, 2, 4, 8)
_MOST_SAMPLES, _MOST_QUANTILES = 256, 6
# A slope over a few samples is less noisy, where the window has enough of them.
_SLOPE_LAG = 4


class Quantile(NamedTuple):
    """Which quantile of which stretch, all as shares."""

    level: float
    start: float
    end: float


def _common_length(n_times: int) -> int:
    """Half of the shortest stretch must be whole."""
    step = 2 * _CUTS[-1]
    return min(-(-n_times // step) * step, _MOST_SAMPLES)


@lru_cache(maxsize=64)
def _ranks(size: int) -> Array:
    count = min(_MOST_QUANTILES, 1 + (size - 1) // 3)
    return np.linspace(0, size - 1, count).round().astype(int) if count > 1 else np.r_[size // 2]


def quantiles_of(n_times: int) -> list[Quantile]:
    """List what `local_quantiles` measures of each series."""
    length = _common_length(n_times)
    return [
        Quantile(rank / (length // cuts - 1), half / cuts / 2, (half + 2) / cuts / 2)
        for cuts in _CUTS
        for half in range(2 * cuts - 1)
        for rank in _ranks(length // cuts).tolist()
    ]


def local_quantiles(signals: Array) -> Array:
    """Return (windows, channels, series, quantiles). Every other is less its stretch's mean."""
    series, parts = _series(signals), []
    for size in (series.shape[3] // cuts for cuts in _CUTS):
        ordered = np.sort(sliding_window_view(series, size, axis=3)[..., :: size // 2, :])
        values = ordered[..., _ranks(size)]
        values[..., 1::2] -= np.einsum("...t->...", ordered)[..., None] / size
        parts.append(values.reshape(*series.shape[:3], -1))
    return np.concatenate(parts, axis=3)


def _series(signals: Array) -> Array:
    def fitted(values: Array, length: int) -> Array:
        return stretched(values, np.full(len(values), values.shape[2]), length)

    length = _common_length(signals.shape[2])
    signal = fitted(signals, length)
    lag = min(_SLOPE_LAG, length // 16)
    out = np.zeros((*signals.shape[:2], len(SERIES), length), np.float32)
    out[:, :, 0] = signal
    out[:, :, 1, lag // 2 : -lag + lag // 2] = signal[:, :, lag:] - signal[:, :, :-lag]
    out[:, :, 2, 1:-1] = np.diff(signal, 2)
    out[:, :, 3] = fitted(np.abs(np.fft.rfft(signals, norm="ortho")), length)
    return out
