"""Features of every moment of a long signal, at a cost that does not grow with the window.

A signal is split into octave bands and thinned to one *frame* for each `hop` samples. A *trace* is
a series over the frames: a band's waveform, its smoothed power, or the signal's level. The features
of a frame are a few *taps* of each trace around it, close together for a fast trace and far apart
for a slow one. So a linear model of the features is a convolution of the traces.
"""

from typing import NamedTuple

import numpy as np

from marginfold.runtime.arrays import Array

# A window is this many frames. Coarser taps see the context, up to `REACH` frames to each side.
FRAMES_IN_WINDOW, REACH = 16, 80
_N_LEVELS = 5
_FRAMES_FOR_LEVEL = 1024
# The levels at which powers and the signal's own level are tapped.
_TAPPED = (0, 2, 4)
_WAVE_TAPS, _POWER_TAPS, _LEVEL_TAPS = np.arange(-2, 3), np.array([-2, 0, 2]), np.array([0])


class Bands(NamedTuple):
    """Arrays shaped (n_bands, n_channels, n_frames), from fast to slow.

    All bands have `powers`. The slowest, which frames can follow, also have `waves`, and `levels`
    are what is left of the signal below each of those.
    """

    powers: Array
    waves: Array
    levels: Array


class Normal(NamedTuple):
    """The usual `level` of each channel, and its usual `power` in each band."""

    level: Array
    power: Array


class Trace(NamedTuple):
    """Series shaped (n_series, n_frames), and the offsets at which each is tapped."""

    series: Array
    taps: Array


def n_bands(hop: int) -> int:
    """Return how many octaves lie between one sample and the slowest level."""
    return (hop - 1).bit_length() + _N_LEVELS


def n_features(hop: int, n_channels: int) -> int:
    """Return how many features a frame has."""
    powers = sum(n_bands(hop) - _N_LEVELS + level + 1 for level in _TAPPED) * len(_POWER_TAPS)
    others = _N_LEVELS * len(_WAVE_TAPS) + 2 * len(_TAPPED)
    return n_channels * (powers + others) + powers * (n_channels > 2)


def split_bands(signal: Array, hop: int) -> Bands:
    """Split float32 samples shaped (n_channels, n_frames × hop)."""
    powers, waves, levels = [], [], []
    mean = np.full(hop, 1 / hop, np.float32)
    for octave in range(n_bands(hop) - _N_LEVELS):
        slower = _smoothed(signal, 1 << octave)
        powers.append(np.square(signal - slower).reshape(len(signal), -1, hop) @ mean)
        signal = slower
    signal = np.ascontiguousarray(signal[:, hop // 2 :: hop])
    for level in range(_N_LEVELS):
        levels.append(_smoothed(signal, 1 << level))
        waves.append(signal - levels[-1])
        signal = levels[-1]
    return Bands(np.array([*powers, *np.square(waves)]), np.array(waves), np.array(levels))


def normal_of(bands: Bands, frames: Array) -> Normal:
    """Measure some frames."""
    shares = np.bincount(frames, minlength=bands.powers.shape[2]) / len(frames)
    level = np.median(bands.levels[2][:, frames[:: len(frames) // _FRAMES_FOR_LEVEL + 1]], axis=1)
    return Normal(level, bands.powers @ shares.astype(np.float32))


def traces_of(bands: Bands, normal: Normal) -> list[Trace]:
    """Compare the bands with what is normal, on scales that a wild value cannot dominate."""
    power = normal.power.astype(np.float32)[..., None]
    powers, n_fast, traces = bands.powers / power, len(power) - _N_LEVELS, []
    spread = np.sqrt(power[n_fast:].sum(axis=0))
    for level, wave in enumerate(bands.waves):
        spacing = 2**level * (2 if level <= 2 else 1)
        traces.append(Trace(_tamed(wave / np.sqrt(power[n_fast + level])), _WAVE_TAPS * spacing))
        powers = _smoothed(powers, 1 << level - 1) if level else powers
        if level in _TAPPED:
            own = powers[: n_fast + level + 1]
            if own.shape[1] > 2:  # A few marks can weigh the channels' mean better than each one.
                own = np.concatenate([own, own.mean(axis=1, keepdims=True)], axis=1)
            traces.append(Trace(np.log(own + 1).reshape(-1, own.shape[2]), _POWER_TAPS * 2**level))
            height = (bands.levels[level] - normal.level.astype(np.float32)[:, None]) / spread
            traces.append(Trace(np.vstack([_tamed(height), np.log(height**2 + 1)]), _LEVEL_TAPS))
    return traces


def features_at(traces: list[Trace], frames: Array, columns: Array | None = None) -> Array:
    """Return for each frame a row of all features, or of some `columns`, given in order."""
    widths = [len(series) * len(taps) for series, taps in traces]
    columns = np.arange(sum(widths)) if columns is None else columns
    X, first = np.empty((len(frames), len(columns)), np.float32), 0
    for (series, taps), width in zip(traces, widths, strict=True):
        own = slice(*columns.searchsorted([first, first + width]))
        tap, row = np.divmod(columns[own] - first, len(series))
        X[:, own] = series.take(frames[:, None] + (row * series.shape[1] + taps[tap]))
        first += width
    return X


def convolve(traces: list[Trace], weights: Array) -> Array:
    """Return `features_at(traces, frames) @ weights` for all frames but `REACH` at each end."""
    n_frames, at = traces[0].series.shape[1], 0
    total = np.zeros(n_frames, np.float32)
    for series, taps in traces:
        own = weights[at : (at := at + len(series) * len(taps))].astype(np.float32)
        for tap, part in zip(taps, own.reshape(len(taps), -1) @ series, strict=True):
            total[REACH:-REACH] += part[REACH + tap : n_frames - REACH + tap]
    return total


def _smoothed(values: Array, lag: int) -> Array:
    """Average along the last axis with weights of 1, 2 and 1. The ends are left as they are."""
    out = values.copy()
    middle = out[..., lag:-lag]
    middle += middle
    middle += values[..., : -2 * lag]
    middle += values[..., 2 * lag :]
    middle *= 0.25
    return out


def _tamed(values: Array) -> Array:
    """Leave small values as they are, and take about the square root of large ones."""
    return values / np.sqrt(1 + 0.5 * np.abs(values))
