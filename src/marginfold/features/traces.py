"""Features of every moment of a long signal, at a cost that does not grow with the window.

A signal is split into octave bands and thinned to one *frame* for each `hop` samples. A *trace* is
a series over the frames: a band's waveform, its smoothed power, or the signal's level. The features
of a frame are a few *taps* of each trace around it, close together for a fast trace and far apart
for a slow one. So a linear model of the features is a convolution of the traces.
"""

from typing import NamedTuple

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit, in_place_jit, inner_jit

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


Traces = tuple[Trace, ...]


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
    shape = len(signal), signal.shape[1] // hop
    bands = Bands(*(np.empty((n, *shape), "f") for n in (n_bands(hop), _N_LEVELS, _N_LEVELS)))
    _fill_bands(signal, np.empty((2, signal.shape[1]), "f"), *bands)
    return bands


@in_place_jit
def _fill_bands(signal: Array, scratch: Array, powers: Array, waves: Array, levels: Array) -> None:
    n_fast, n_frames = len(powers) - _N_LEVELS, powers.shape[2]
    hop = signal.shape[1] // n_frames
    for c in range(len(signal)):
        faster = signal[c]
        for octave in range(n_fast):
            slower = scratch[octave % 2]
            _smooth(faster, 1 << octave, slower)
            _mean_squares(faster, slower, powers[octave, c])
            faster = slower
        thinned = scratch[n_fast % 2, :n_frames]
        for t in range(n_frames):
            thinned[t] = faster[np.uint64(t * hop + hop // 2)]
        for level in range(_N_LEVELS):
            slower, wave, power = levels[level, c], waves[level, c], powers[n_fast + level, c]
            _smooth(thinned, 1 << level, slower)
            for t in range(n_frames):
                wave[t] = thinned[t] - slower[t]
                power[t] = wave[t] * wave[t]
            thinned = slower


@inner_jit
def _mean_squares(first: Array, second: Array, out: Array) -> None:
    """Write the mean squared difference within each frame."""
    hop = len(first) // len(out)
    for frame in range(len(out)):
        total = np.float32(0.0)
        for t in range(np.uint64(frame * hop), np.uint64(frame * hop + hop)):
            total += (first[t] - second[t]) ** 2
        out[frame] = total / np.float32(hop)


def normal_of(bands: Bands, frames: Array) -> Normal:
    """Measure some frames."""
    shares = np.bincount(frames, minlength=bands.powers.shape[2]) / len(frames)
    level = np.median(bands.levels[2][:, frames[:: len(frames) // _FRAMES_FOR_LEVEL + 1]], axis=1)
    return Normal(level, bands.powers @ shares.astype(np.float32))


def traces_of(bands: Bands, normal: Normal) -> Traces:
    """Compare the bands with what is normal, on scales that a wild value cannot dominate."""
    power, centre = normal.power.astype(np.float32), normal.level.astype(np.float32)
    powers, n_fast, traces = bands.powers / power[..., None], len(power) - _N_LEVELS, []
    sizes, spread, zeros = np.sqrt(power), np.sqrt(power[n_fast:].sum(axis=0)), 0 * centre
    for level, wave in enumerate(bands.waves):
        spacing = 2**level * (2 if level <= 2 else 1)
        traces.append(Trace(_tamed(wave, zeros, sizes[n_fast + level]), _WAVE_TAPS * spacing))
        if level:
            _smooth_all(powers, 1 << level - 1)
        if level in _TAPPED:
            traces.append(Trace(_log_powers(powers[: n_fast + level + 1]), _POWER_TAPS * 2**level))
            height = bands.levels[level]
            squares = np.square((height - centre[:, None]) / spread[:, None])
            both = [_tamed(height, centre, spread), np.log(squares + 1)]
            traces.append(Trace(np.vstack(both), _LEVEL_TAPS))
    return tuple(traces)


def _log_powers(powers: Array) -> Array:
    if powers.shape[1] > 2:  # A few marks can weigh the channels' mean better than each one.
        powers = np.concatenate([powers, powers.mean(axis=1, keepdims=True)], axis=1)
    raised = powers.reshape(-1, powers.shape[2]) + 1
    return np.log(raised, out=raised)


def features_at(traces: Traces, frames: Array, columns: Array | None = None) -> Array:
    """Return for each frame a row of all features, or of some `columns`, given in order."""
    if columns is None:
        columns = np.arange(sum(len(series) * len(taps) for series, taps in traces))
    X = np.empty((len(frames), len(columns)), np.float32)
    _gather(traces, frames, columns.astype(np.int64), X)
    return X


@in_place_jit
def _gather(traces: Traces, frames: Array, columns: Array, X: Array) -> None:
    feature = j = 0
    for series, taps in traces:
        for tap in taps:
            for row in series:
                if j < len(columns) and columns[j] == feature:
                    for i in range(len(frames)):
                        X[i, j] = row[np.uint64(frames[i] + tap)]
                    j += 1
                feature += 1


def convolve(traces: Traces, weights: Array) -> Array:
    """Return `features_at(traces, frames) @ weights` for all frames but `REACH` at each end."""
    n_frames, at = traces[0].series.shape[1], 0
    total = np.zeros(n_frames, np.float32)
    for series, taps in traces:
        own = weights[at : (at := at + len(series) * len(taps))].astype(np.float32)
        for tap, part in zip(taps, own.reshape(len(taps), -1) @ series, strict=True):
            total[REACH:-REACH] += part[REACH + tap : n_frames - REACH + tap]
    return total


@inner_jit
def _smooth(values: Array, lag: int, out: Array) -> None:
    """Average with weights of 1, 2 and 1. The ends are left as they are."""
    for t in range(lag):
        out[t], out[-1 - t] = values[t], values[-1 - t]
    middle, here, later = out[lag:-lag], values[lag:], values[2 * lag :]
    for t in range(len(middle)):
        middle[t] = (here[t] + here[t] + values[t] + later[t]) * np.float32(0.25)


@fast_jit
def _smooth_all(powers: Array, lag: int) -> None:
    for band in powers:
        for series in band:
            _smooth(series.copy(), lag, series)


@fast_jit
def _tamed(series: Array, centres: Array, spreads: Array) -> Array:
    """Standardise. Then leave small values as they are, and take about the root of large ones."""
    out = np.empty_like(series)
    for c in range(len(series)):
        centre, spread = centres[c], spreads[c]
        for t in range(series.shape[1]):
            value = (series[c, t] - centre) / spread
            out[c, t] = value / np.sqrt(np.float32(1.0) + np.float32(0.5) * abs(value))
    return out
