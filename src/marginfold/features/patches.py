"""Slide banks of nine-tap patterns along windows, and pool their responses.

A bank reads a signed sum of a few channels, smoothed over about its lag, in patches of nine values
a lag apart. Its patterns are filters, as in MiniRocket (Dempster et al., 2021), or shapelets:
patches of the training windows, as in the random dilated shapelet transform (Guillaume et al.).

A filter's response to the patch x is w·x. A shapelet's is w·x − ‖x‖²/2, which is greatest where x
is nearest to w. Smoothing lets long lags take long strides, so they cost little.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import in_place_jit, inner_jit

N_TAPS, N_LEVELS, N_MIXED = 9, 3, 3
# Filters run within the window, or on beyond its ends, where they also learn of position. Shapelets
# are compared as they are, less their mean, or also scaled to length 1.
FILTER, OVERHANGING, SHAPELET, CENTRED, SCALED = range(N_FORMS := 5)
# The columns of `Banks.settings`. There are `STRIDES` patches in a lag.
FORM, LAG, STRIDES = range(3)
# A chunk of patches stays in the fastest cache, and is a whole number of vector steps.
# It holds their first taps, then their second, and so on, at offsets that the compiler knows.
_CHUNK, _STEP = 384, 16
_NEVER = np.float32(-1e30)
# Shares are smooth enough with this many patches in a window.
_ENOUGH_PATCHES = 64
_DRAWS_FOR_PATTERN = 12
# A patch with less than this share of a lively one's energy is mostly noise, and is scaled less.
_QUIET = 0.02
# A shapelet occurs where it is nearer than all but this share of the training patches.
_NEAR = 0.07
_FILTERS = np.array([np.isin(range(N_TAPS), up) * 3.0 - 1 for up in combinations(range(N_TAPS), 3)])


class Banks(NamedTuple):
    """A row for each bank. `weights` and `levels` have a row in that for each of its patterns."""

    settings: Array
    channels: Array
    signs: Array
    floors: Array
    weights: Array
    levels: Array


def learn_banks(
    windows: Array, lengths: Array, forms: Array, n_patterns: int, rng: np.random.Generator
) -> Banks:
    """Draw a bank of each of `forms` from filled windows, with lags from 1 to the longest."""
    n_banks, n_times, sums = len(forms), np.median(lengths), _running_sums(windows)
    reach = (n_times - 1) / (N_TAPS - 1) / np.where(forms < SHAPELET, 1.0, 1.3)
    lags = np.rint(np.maximum(reach, 1) ** ((np.arange(n_banks) + 0.5) / n_banks))
    strides = np.minimum(lags, np.maximum(2, np.rint(lags * _ENOUGH_PATCHES / n_times)))
    settings = np.column_stack([forms, lags, strides]).astype(np.int64)
    channels, signs = _mixes(n_banks, windows.shape[1], rng)
    n_draws = min(_CHUNK, _DRAWS_FOR_PATTERN * n_patterns)
    # The shapelets, which are the first draws of each bank, come from every window in turn.
    rows = np.resize(rng.permutation(len(windows)), (n_draws, n_banks)).T.copy()
    rows[:, n_patterns:] = rng.integers(len(windows), size=(n_banks, n_draws - n_patterns))
    chunks = np.zeros((n_banks, (N_TAPS + 1) * _CHUNK), np.float32)
    _draw(sums, lengths, settings, channels, signs, rows, rng.random(rows.shape), chunks)
    draws = chunks.reshape(n_banks, N_TAPS + 1, _CHUNK)[:, :, :n_draws]
    lively = np.sort(N_TAPS * draws[:, :-1].var(axis=1))[:, n_draws * 3 // 4]
    floors = _QUIET * lively + np.float32(1e-8)
    for chunk, form, floor in zip(chunks, forms, floors, strict=True):
        _shape(chunk, n_draws, form, floor)

    are_filters = (forms < SHAPELET)[:, None, None]
    filters = _FILTERS[rng.random((n_banks, len(_FILTERS))).argsort()[:, :n_patterns]]
    shapelets = draws[:, :-1, :n_patterns].swapaxes(1, 2)
    weights = np.ascontiguousarray(np.where(are_filters, filters, shapelets), np.float32)
    evenly = (rng.random((n_banks, n_patterns, 1)) + np.arange(N_LEVELS)) / N_LEVELS
    responses = np.sort(weights @ draws[:, :-1] + draws[:, -1:])
    ranks = np.where(are_filters, evenly, 1 - _NEAR) * n_draws
    # Flat or quantised readings tie with a level. A nudge keeps rounding from deciding their side.
    nudges = 1e-4 * (responses[:, :, -1:] - responses[:, :, :1]).clip(1e-3, 1.0)
    nudges = np.where(are_filters, nudges, -nudges)
    levels = np.take_along_axis(responses, ranks.astype(np.intp), axis=2) + nudges
    return Banks(settings, channels, signs, floors, weights, levels)


def _mixes(n_banks: int, n_channels: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the channels that each bank adds up, and their signs, which are 0 for those unused."""
    turns = np.resize(rng.permutation(n_channels), n_banks)
    others = 1 + rng.random((n_banks, max(n_channels - 1, 1))).argsort()
    steps = np.column_stack(
        [np.zeros(n_banks, np.int64), others.take(range(N_MIXED - 1), 1, mode="wrap")]
    )
    used = np.arange(N_MIXED) <= rng.integers(min(n_channels, N_MIXED), size=(n_banks, 1))
    signs = np.where(steps > 0, rng.choice([-1.0, 1.0], steps.shape), 1.0)
    return (turns[:, None] + steps) % n_channels, signs * used


def pooled(windows: Array, lengths: Array, banks: Banks) -> Array:
    """Return (windows, banks, patterns, 4): the shares above the levels, and the top response."""
    out = np.zeros((len(windows), *banks.levels.shape[:2], N_LEVELS + 1), np.float32)
    # Copies are writable even if the model is memory-mapped, so the loop compiles once.
    own = Banks(*(part.copy() for part in banks))
    series = np.empty(_CHUNK + (N_TAPS - 1) * banks.settings[:, STRIDES].max(), np.float32)
    chunk = np.zeros((N_TAPS + 1) * _CHUNK, np.float32)
    _pool(_running_sums(windows), lengths, *own, series, chunk, out)
    return out


def _running_sums(windows: Array) -> Array:
    sums = np.zeros((*windows.shape[:2], windows.shape[2] + 1))
    np.cumsum(windows, axis=2, out=sums[:, :, 1:])
    return sums


@inner_jit
def _margin(length: int, setting: Array) -> int:
    """Return how far patches reach beyond each end. Any window has room for one."""
    span = (N_TAPS - 1) * setting[LAG]
    return span // 2 if setting[FORM] == OVERHANGING else max(0, (span + 2 - length) // 2)


@inner_jit
def _count(length: int, setting: Array) -> int:
    starts = length + 2 * _margin(length, setting) - (N_TAPS - 1) * setting[LAG]
    return (starts - 1) * setting[STRIDES] // setting[LAG] + 1


@inner_jit
def _read(
    sums: Array, length: int, setting: Array, channels: Array, signs: Array, first: int, out: Array
) -> None:
    """Write the smoothed mix at each stride from the `first` on. Overhangs read 0."""
    width, margin = (3 * setting[LAG] + 2) // 4, _margin(length, setting)
    stride, overhangs = setting[LAG] / setting[STRIDES], setting[FORM] == OVERHANGING
    one, two, three = sums[channels[0]], sums[channels[1]], sums[channels[2]]
    for j in range(len(out)):
        t = int((first + j) * stride + 1e-6) - margin
        start = np.uint64(min(max(t - width // 2, 0), length - 1))
        end = np.uint64(min(max(t - width // 2 + width, 1), length))
        total = one[end] - one[start]
        if signs[1]:
            total += signs[1] * (two[end] - two[start]) + signs[2] * (three[end] - three[start])
        out[j] = 0.0 if overhangs and not 0 <= t < length else total / np.int64(end - start)


@in_place_jit
def _shape(chunk: Array, count: int, form: int, floor: float) -> None:
    """Put the first patches in a form, and write the rest of their response as a further tap."""
    centring, squaring = (
        np.float32((form >= CENTRED) / N_TAPS),
        np.float32(-0.5 * (form >= SHAPELET)),
    )
    for t in range(count):
        mean = energy = np.float32(0.0)
        for k in range(N_TAPS):
            mean += centring * chunk[k * _CHUNK + t]
        for k in range(N_TAPS):
            energy += (chunk[k * _CHUNK + t] - mean) * (chunk[k * _CHUNK + t] - mean)
        gain = np.float32(1.0) / np.sqrt(energy + floor) if form == SCALED else np.float32(1.0)
        for k in range(N_TAPS):
            chunk[k * _CHUNK + t] = (chunk[k * _CHUNK + t] - mean) * gain
        chunk[N_TAPS * _CHUNK + t] = squaring * energy * gain * gain


@in_place_jit
def _draw(
    sums: Array,
    lengths: Array,
    settings: Array,
    channels: Array,
    signs: Array,
    rows: Array,
    places: Array,
    chunks: Array,
) -> None:
    """Write each bank's patches at some `places`, from 0 to 1, in the windows `rows`."""
    for b in range(len(chunks)):
        setting = settings[b]
        for j in range(rows.shape[1]):
            i = rows[b, j]
            first = int(places[b, j] * _count(lengths[i], setting))
            for k in range(N_TAPS):
                at, tap = first + k * setting[STRIDES], chunks[b, k * _CHUNK + j :][:1]
                _read(sums[i], lengths[i], setting, channels[b], signs[b], at, tap)


@in_place_jit
def _pool(
    sums: Array,
    lengths: Array,
    settings: Array,
    channels: Array,
    signs: Array,
    floors: Array,
    weights: Array,
    levels: Array,
    series: Array,
    chunk: Array,
    out: Array,
) -> None:
    """`series` and `chunk` are scratch space."""
    for i in range(len(out)):
        for b in range(len(settings)):
            setting, strides = settings[b], settings[b, STRIDES]
            total = _count(lengths[i], setting)
            for p in range(weights.shape[1]):
                out[i, b, p, N_LEVELS] = _NEVER
            for first in range(0, total, _CHUNK):
                count = min(_CHUNK, total - first)
                read = series[: count + (N_TAPS - 1) * strides]
                _read(sums[i], lengths[i], setting, channels[b], signs[b], first, read)
                for k in range(N_TAPS):
                    later, taps = series[k * strides :], chunk[k * _CHUNK :]
                    for t in range(count):
                        taps[t] = later[t]
                whole = -(-count // _STEP) * _STEP
                _shape(chunk, whole, setting[FORM], floors[b])
                for t in range(count, whole):
                    chunk[N_TAPS * _CHUNK + t] = _NEVER
                _respond(chunk, whole, weights[b], levels[b], np.float32(1 / total), out[i, b])


@inner_jit
def _respond(
    chunk: Array, count: int, weights: Array, levels: Array, share: np.float32, out: Array
) -> None:
    """Add a `share` for each response above each level, and keep the greatest response."""
    for p in range(len(weights)):
        low = middle = high = np.int32(0)
        # A maximum of floats does not vectorise. The greatest one has the greatest bits as a signed
        # number or, if all are negative, the least as an unsigned one.
        signed = np.float32(out[p, N_LEVELS]).view(np.int32)
        unsigned = np.uint32(signed)
        for t in range(count):
            response = chunk[N_TAPS * _CHUNK + t]
            for k in range(N_TAPS):
                response += weights[p, k] * chunk[k * _CHUNK + t]
            low = np.int32(low + (response > levels[p, 0]))
            middle = np.int32(middle + (response > levels[p, 1]))
            high = np.int32(high + (response > levels[p, 2]))
            bits = np.float32(response).view(np.int32)
            signed, unsigned = max(signed, bits), min(unsigned, np.uint32(bits))
        out[p, 0] += share * np.float32(low)
        out[p, 1] += share * np.float32(middle)
        out[p, 2] += share * np.float32(high)
        out[p, N_LEVELS] = np.int32(signed if signed >= 0 else np.int32(unsigned)).view(np.float32)
