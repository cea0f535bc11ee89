"""Families read from the spectrum. Frequencies are counted in cycles for `n_times` samples."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations, pairwise

import numpy as np

from marginfold.features.batch import Batch
from marginfold.features.family import Family, FeaturePlan
from marginfold.features.fourier import POWER_FLOOR, TINY, descriptor_names, descriptors, power
from marginfold.runtime.arrays import Array

N_DESCRIPTORS = 12
# A real signal's descriptors are powers at single frequencies, which bands measure more steadily.
N_DESCRIPTORS_BESIDE_BANDS = 4
N_COEFFICIENTS = 4
N_BANDS = 16
# An envelope is read up to a frequency this many times below the signal's highest.
ENVELOPE_SLOWNESS = 16
# Pairs of channels share this many bands among them, so that they do not swamp the rest.
N_CROSS_BANDS = 24
MAX_BANDS_FOR_A_PAIR = 8
MAX_CHANNELS_FOR_ALL_PAIRS = 8


def _orders(layout: FeaturePlan) -> range:
    beside_bands = not layout.paired and "bands" in layout.families
    last = N_DESCRIPTORS_BESIDE_BANDS if beside_bands else N_DESCRIPTORS
    # A real signal's first descriptor is always 1.
    return range(1 if layout.paired else 2, min(last, layout.n_times // 2) + 1)


def _descriptor_names(layout: FeaturePlan, channels: Sequence[str]) -> list[str]:
    return descriptor_names(channels, _orders(layout), layout.paired)


def _descriptors(layout: FeaturePlan, block: Batch) -> Array:
    """Return d / (1 + |d|): where C_1 is small, plain descriptors are huge outliers."""
    orders = _orders(layout)
    values = descriptors(block.harmonics()[:, :, : orders[-1]], block.deviation, layout.paired)
    values = values[:, :, orders[0] - 1 :]
    return values / (1 + np.abs(values))


def _n_coefficients(layout: FeaturePlan) -> int:
    # At half the sampling rate there is no sine.
    return min(N_COEFFICIENTS, (layout.n_times - 1) // 2)


def _coefficient_names(layout: FeaturePlan, channels: Sequence[str]) -> list[str]:
    return [
        f"{channel}: Fourier coefficient {j + 1}, {part} part"
        for channel in channels
        for j in range(_n_coefficients(layout))
        for part in ("real", "imaginary")
    ]


def _coefficients(layout: FeaturePlan, block: Batch) -> Array:
    return block.harmonics()[:, :, : _n_coefficients(layout)]


@lru_cache(maxsize=16)
def _band_edges(n_times: int, n_bands: int) -> Array:
    """Return log-spaced edges, as indices of a spectrum that starts at one cycle."""
    return np.unique(np.geomspace(1, n_times // 2 + 1, n_bands + 1).round().astype(np.intp)) - 1


def _band_labels(layout: FeaturePlan, edges: Array) -> list[str]:
    return [layout.frequencies(low + 1, high) for low, high in pairwise(edges)]


def _band_names(layout: FeaturePlan, channels: Sequence[str]) -> list[str]:
    bands = _band_labels(layout, _band_edges(layout.n_times, N_BANDS))
    return [f"{channel}: power at {band}" for channel in channels for band in bands]


def _bands(layout: FeaturePlan, block: Batch) -> Array:
    """Return the eighth root of each band's power: close to a logarithm, but finite at zero."""
    shares = block.in_bands(power(block.spectrum), _band_edges(layout.n_times, N_BANDS))
    return np.sqrt(np.sqrt(np.sqrt(shares) * block.deviation[:, :, None]))


def _envelope_edges(layout: FeaturePlan) -> Array:
    slow = max(2, layout.n_times // ENVELOPE_SLOWNESS)
    return _band_edges(min(slow, layout.n_times), N_BANDS)


def _envelope_names(layout: FeaturePlan, channels: Sequence[str]) -> list[str]:
    bands = _band_labels(layout, _envelope_edges(layout))
    return [f"{channel}: envelope at {band}" for channel in channels for band in bands]


def _envelope(layout: FeaturePlan, block: Batch) -> Array:
    """Return how strongly the signal's roughness pulses in each band, as under repeated knocks.

    The envelope is the size of each step over the mean size. Steps stress the ringing that a knock
    sets off, and mute the slow swings beneath it.
    """
    steps = np.abs(block.unit[:, :, 1:] - block.unit[:, :, :-1])
    own = np.arange(steps.shape[2]) < block.lengths[:, None, None] - 1
    steps *= own
    totals = steps.sum(axis=2, keepdims=True) + 1e-150
    # Less their mean, the steps of a window of another length show no pulse where they end.
    differs = (block.lengths != layout.n_times)[:, None, None]
    if differs.any():
        steps -= differs * own * totals / np.maximum(own.sum(axis=2, keepdims=True), 1)
    pulses = block.in_bands(power(block.transform(steps)), _envelope_edges(layout))
    return np.sqrt(pulses * block.lengths[:, None, None] / block.fineness / layout.n_times) / totals


@lru_cache(maxsize=8)
def _pairs(n_channels: int) -> Array:
    """Return every pair of a few channels; of many, those at most two apart, like x, y and z."""
    if n_channels <= MAX_CHANNELS_FOR_ALL_PAIRS:
        pairs = list(combinations(range(n_channels), 2))
    else:
        pairs = [(a, b) for a in range(n_channels) for b in (a + 1, a + 2) if b < n_channels]
    return np.array(pairs, np.intp).reshape(-1, 2)


def _cross_edges(layout: FeaturePlan) -> Array:
    n_bands = N_CROSS_BANDS // max(1, len(_pairs(layout.n_channels)))
    return _band_edges(layout.n_times, max(1, min(n_bands, MAX_BANDS_FOR_A_PAIR)))


def _cross_names(layout: FeaturePlan, channels: Sequence[str]) -> list[str]:
    return [
        f"{channels[a]} and {channels[b]}: {measure} at {band}"
        for measure in ("in-phase coherence", "quadrature coherence", "power balance")
        for a, b in _pairs(layout.n_channels)
        for band in _band_labels(layout, _cross_edges(layout))
    ]


def _cross(layout: FeaturePlan, block: Batch) -> Array:
    """Return the normalised cross-spectrum, and (P − Q) / (P + Q) for the two powers."""
    a, b = _pairs(layout.n_channels).T
    edges, spectrum = _cross_edges(layout), block.spectrum
    shares = block.in_bands(power(spectrum), edges) + POWER_FLOOR
    shared = block.in_bands(spectrum[:, a] * spectrum.conj()[:, b], edges)
    shared /= np.sqrt(shares[:, a] * shares[:, b])
    powers = shares * block.deviation[:, :, None] ** 2 + TINY
    first, second = powers[:, a], powers[:, b]
    return np.concatenate([shared.real, shared.imag, (first - second) / (first + second)], axis=1)


FAMILIES = {
    "descriptors": Family(_descriptor_names, _descriptors),
    "coefficients": Family(_coefficient_names, _coefficients),
    "bands": Family(_band_names, _bands),
    "envelope": Family(_envelope_names, _envelope),
    "cross": Family(_cross_names, _cross),
}
