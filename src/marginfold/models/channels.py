"""What each channel of the training windows looked like, and the faults of a sensor."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from marginfold.features.gaps import extents_of, filled
from marginfold.models.checks import require_finite
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit, inner_jit

# The gauges of a channel: its range, the middle of that, the share of samples at one end of it,
# and the evidence that it is not white noise: in itself, and in its ties to the next few channels.
# For noise those two are about χ², with a degree of freedom for each of their terms.
SWING, MIDDLE, PINNED, PATTERN, TIES = range(_N_GAUGES := 5)
FAULTS = ("is empty", "is flat", "is on another scale", "is saturated", "is noise")
# A new kind of event may well be a few times stronger or weaker than any in training,
FACTOR = 20
# though hardly in several channels at once.
_FACTOR_OF_SEVERAL = 4
# A range that never varied was normalised, and stays put within this share of its width.
_NORMALISED = 0.05
# Saturated samples rest at an extreme this much more often than ever before, and twice as often.
_SATURATED = 0.15
# A channel that has spent this share of a window at an extreme may also rest throughout.
_RESTFUL = 0.75
_LAGS = (1, 2, 4, 8, 16)
_N_TERMS = len(_LAGS) + 1
_N_NEXT = 4
# Noise never repeats a value, so each repeat counts as much as three standard deviations.
_REPEAT = 9.0


def gauges(windows: Array) -> Array:
    """Return an array shaped (n_windows, n_channels, n_gauges), with NaN for empty channels."""
    out = np.zeros((*windows.shape[:2], _N_GAUGES))
    step = (1 << 20) // windows[0].size + 1
    for at in range(0, len(out), step):
        block, lengths = filled(windows[at : at + step])
        own = out[at : at + step]
        each = lengths.repeat(block.shape[1])
        _measure(block.reshape(-1, block.shape[2]), each, own.reshape(-1, _N_GAUGES))
        powers = np.einsum("wct,wct->wc", block, block) + 1e-150
        for gap in range(1, min(_N_NEXT + 1, block.shape[1])):
            shared = np.einsum("wct,wct->wc", block[:, gap:], block[:, :-gap]) ** 2
            own[:, :-gap, TIES] += lengths[:, None] * shared / (powers[:, gap:] * powers[:, :-gap])
    out[extents_of(windows).are_empty] = np.nan
    return out


@fast_jit
def _measure(series: Array, lengths: Array, out: Array) -> None:
    """Leaves `series` centred, and zero beyond their lengths."""
    for i in range(len(series)):
        x = series[i, : lengths[i]]
        series[i, lengths[i] :] = 0.0
        low, high, mean = x.min(), x.max(), x.mean()
        n_low, n_high = 0, 0
        for t in range(len(x)):
            n_low, n_high = n_low + (x[t] == low), n_high + (x[t] == high)
        for t in range(len(x)):
            x[t] = (x[t] - mean) / (high - low) if high > low else 0.0
        out[i, SWING], out[i, MIDDLE] = high - low, (high + low) / 2
        out[i, PINNED], out[i, PATTERN] = max(n_low, n_high) / len(x), _pattern(x)


@inner_jit
def _pattern(x: Array) -> float:
    """Add up, for a centred series, its correlations in time, its spikes and its repeats."""
    n, power, fourth, repeats = len(x), 1e-150, 0.0, 0
    for t in range(n):
        power, fourth = power + x[t] ** 2, fourth + x[t] ** 4
    for t in range(n - 1):
        repeats += x[t] == x[t + 1]
    evidence = n / 24 * max(n * fourth / power**2 - 3.0, 0.0) ** 2 + _REPEAT * repeats
    for lag in _LAGS:
        later, product = x[lag:], 0.0
        for t in range(len(later)):
            product += x[t] * later[t]
        evidence += n * (product / power) ** 2
    return evidence


@dataclass(frozen=True, eq=False)
class Channels:
    """The least and greatest gauges of each channel in training.

    Of whole windows, `plainest` is the least evidence against noise in all channels together,
    and `stillest` the least swing of the liveliest channel.
    """

    low: Array
    high: Array
    plainest: float
    stillest: float

    def __post_init__(self) -> None:
        require_finite("the channels' least gauges", self.low, (None, _N_GAUGES))
        require_finite("the channels' greatest gauges", self.high, self.low.shape)

    def faults(self, windows: Array) -> Array:
        """Mark each of `FAULTS`, in an array shaped (n_windows, n_faults, n_channels)."""
        found = gauges(windows).transpose(2, 0, 1)
        pinned, most = found[PINNED], self.high[:, PINNED]
        marks = (
            np.isnan(pinned),
            self._flat(found[SWING]),
            self._rescaled(found[SWING], found[MIDDLE]),
            pinned > np.maximum(most + _SATURATED, 2 * most),
            self._noisy(found[PATTERN], found[TIES]),
        )
        return np.stack(marks, axis=1)

    def _flat(self, swing: Array) -> Array:
        alone = (swing < self.low[:, SWING] / FACTOR) & (self.high[:, PINNED] < _RESTFUL)
        return alone | (swing.max(axis=1, keepdims=True) < self.stillest / FACTOR)

    def _rescaled(self, swing: Array, middle: Array) -> Array:
        (least, lowest), (most, highest) = self.low.T[:2], self.high.T[:2]
        size = np.where(most > 0.0, np.maximum(most, highest - lowest), np.inf)
        excess = np.maximum(swing, np.maximum(lowest - middle, middle - highest)) / size
        several = excess > _FACTOR_OF_SEVERAL
        several &= several.sum(axis=1, keepdims=True) > 1
        change = np.maximum(np.abs(swing - most), np.abs(middle - highest))
        changed = (least == most) & (lowest == highest) & (change > _NORMALISED * size)
        return (excess > FACTOR) | several | changed

    def _noisy(self, pattern: Array, ties: Array) -> Array:
        """Only where no training window came near to noise."""
        limit = chdtri(_N_TERMS, 1e-4)
        alone = (pattern < limit) & (self.low[:, PATTERN] > 4 * limit)
        degrees = (_N_TERMS + np.minimum(np.arange(len(self.low)), _N_NEXT)).sum()
        if self.plainest < chdtri(degrees, 0.01):
            return alone
        limit = min(chdtri(degrees, 1e-5), (degrees + self.plainest) / 2)
        return alone | ((pattern + ties).sum(axis=1, keepdims=True) < limit)
