"""Quantiles within stretches of a window, after QUANT (Dempster et al., 2024).

They are read from the signal, its slope, its curvature and its spectrum, each brought to one
length. The stretches are the whole, its halves, quarters and eighths, and those between them.
"""

from functools import lru_cache

import numpy as np

from marginfold.features.gaps import stretched
from marginfold.runtime.arrays import Array

SERIES = ("signal", "slope", "curvature", "spectrum")
CUTS = (1, 2, 4, 8)
_MOST_SAMPLES, _MOST_STRETCHES, _MOST_QUANTILES = 256, 160, 6
# A slope over a few samples is less noisy, where the window has enough of them.
_SLOPE_LAG = 4


def _common_length(n_times: int) -> int:
    """Half of the shortest stretch must be whole."""
    step = 2 * CUTS[-1]
    return min(-(-n_times // step) * step, _MOST_SAMPLES)


@lru_cache(maxsize=64)
def _ranks(size: int) -> Array:
    count = min(_MOST_QUANTILES, 1 + (size - 1) // 3)
    return np.linspace(0, size - 1, count).round().astype(int) if count > 1 else np.r_[size // 2]


def choose_stretches(n_channels: int, rng: np.random.Generator) -> Array:
    """Return the stretches to measure: all those of one channel, or a sample of those of several.

    A row holds one of `CUTS`, the channel, the series, and the start in halves of the stretch.
    """
    every = np.vstack(
        [
            np.insert(
                np.argwhere(np.ones((n_channels, len(SERIES), 2 * cuts - 1))), 0, cuts, axis=1
            )
            for cuts in CUTS
        ]
    )
    return every[np.sort(rng.permutation(len(every))[:_MOST_STRETCHES])]


def levels_of(n_times: int, cuts: int) -> Array:
    """Return the quantiles that are measured in a stretch, as shares."""
    size = _common_length(n_times) // cuts
    return _ranks(size) / (size - 1)


def local_quantiles(signals: Array, stretches: Array) -> Array:
    """Return the quantiles of each stretch in turn. Every other one is less the stretch's mean."""
    series, parts = _series(signals), []
    for cuts in CUTS:
        _, channels, kinds, halves = stretches[stretches[:, 0] == cuts].T[:, :, None]
        size = series.shape[3] // cuts
        in_halves = series.reshape(len(series), -1, size // 2)
        places = (channels * len(SERIES) + kinds) * 2 * cuts + halves + np.arange(2)
        ordered = in_halves.take(places, axis=1).reshape(len(series), -1, size)
        means = np.einsum("wst->ws", ordered)[:, :, None] / size
        ordered.sort()
        values = ordered.take(_ranks(size), axis=2)
        values[:, :, 1::2] -= means
        parts.append(values.reshape(len(series), -1))
    return np.hstack(parts)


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
