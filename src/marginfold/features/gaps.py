"""Windows of unequal lengths, and with gaps.

Both are NaN in an array shaped (windows, channels, samples). A window ends at the last sample that
any of its channels has. What follows is padding, and any NaN before it is a gap.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.runtime.jit import jit

# Squares of differences, summed over a window, must not overflow.
LARGEST_VALUE = 1e150
_VALUES_PER_BLOCK = 2**18
# So many missing samples are filled, however short the window.
_SHORT_GAP = 2
# Beyond this many values, padding may not multiply the memory that the windows take.
_FREE_VALUES, _MOST_PADDING = 2**28, 16


class Extents(NamedTuple):
    """Each window's length, and which of its channels lack over half of those samples."""

    lengths: Array
    are_empty: Array


def padded(windows: Sequence[Array]) -> Array:
    """Stack windows shaped (channels, samples) or (samples,), with NaN after the shorter ones."""
    each = [np.atleast_2d(window) for window in windows]
    if len(heights := {window.shape[:-1] for window in each}) > 1 or each[0].ndim > 2:
        raise InputError(
            "Each window must be shaped (channels, samples), with the same channels, but these "
            f"begin with {sorted(heights)[:4]}. Transpose any that are (samples, channels)."
        )
    if any(window.dtype.kind not in "fiub" for window in each):
        raise InputError("Windows must hold real numbers.")
    shape = len(each), len(each[0]), max(window.shape[1] for window in each)
    if np.prod(shape) > max(_FREE_VALUES, _MOST_PADDING * sum(window.size for window in each)):
        raise InputError(
            f"The longest window has {shape[2]:,} samples, over {_MOST_PADDING} times the mean. "
            "Cut the long ones into shorter windows."
        )
    out = np.full(shape, np.nan, np.result_type(np.float32, *{window.dtype for window in each}))
    for row, window in zip(out, each, strict=True):
        row[:, : window.shape[1]] = window
    return out


def extents_of(windows: Array) -> Extents:
    """Measure the windows with no working copy, and refuse values that are too large."""
    low, high = (float(f.reduce(windows, axis=None)) for f in (np.fmin, np.fmax))
    if low <= -LARGEST_VALUE or high >= LARGEST_VALUE:
        raise InputError(f"The windows contain infinity or a value beyond {LARGEST_VALUE:g}.")
    n_windows, n_channels, width = windows.shape
    found = Extents(np.full(n_windows, width), np.zeros((n_windows, n_channels), bool))
    step = _VALUES_PER_BLOCK // windows[0].size + 1
    for rows in (slice(at, at + step) for at in range(0, n_windows, step)):
        if not (known := ~np.isnan(windows[rows])).all():
            found.lengths[rows] -= known[:, :, ::-1].max(axis=1).argmax(axis=1)
            n_known = known.sum(axis=2)
            n_missing = found.lengths[rows, None] - n_known
            found.are_empty[rows] = (n_missing > np.maximum(n_known, _SHORT_GAP)) | (n_known == 0)
    return found


def filled(windows: Array) -> tuple[Array, Array]:
    """Return a float64 copy with straight lines across the gaps, and each window's length.

    A channel keeps its first value before that, and its last one from there through the padding.
    """
    copy = np.array(windows, np.float64, order="C")
    lengths = np.full(len(copy), copy.shape[2])
    if np.isnan(copy.min()):
        _fill(copy, lengths)
    return copy, lengths


@jit
def _fill(windows: Array, lengths: Array) -> None:
    n_windows, n_channels, width = windows.shape
    for i in range(n_windows):
        lengths[i] = 1
        for c in range(n_channels):
            last, before = -1, 0.0
            for t in range(width):
                value = windows[i, c, t]
                if not np.isnan(value):
                    for gap in range(last + 1, t):
                        share = (t - gap) / (t - last) if last >= 0 else 0.0
                        windows[i, c, gap] = value + share * (before - value)
                    last, before = t, value
            for t in range(last + 1, width):
                windows[i, c, t] = before
            lengths[i] = max(lengths[i], last + 1)


def stretched(windows: Array, lengths: Array, n_times: int) -> Array:
    """Bring filled windows to one length. Those that shrink are averaged, so little aliases."""
    if windows.shape[2] == n_times and (lengths == n_times).all():
        return windows
    out = np.empty((*windows.shape[:2], n_times))
    _stretch(windows, lengths, out)
    return out


@jit
def _stretch(windows: Array, lengths: Array, out: Array) -> None:
    """Take the mean of the signal, as steps, over a span that is at least one sample wide."""
    for i in range(len(out)):
        step = lengths[i] / out.shape[2]
        for t in range(out.shape[2]):
            middle, half = (t + 0.5) * step, max(step, 1.0) / 2
            start, end = max(middle - half, 0.0), min(middle + half, lengths[i])
            for c in range(out.shape[1]):
                # Measured from the first sample, a flat channel stays exactly flat.
                first, total = windows[i, c, int(start)], 0.0
                for k in range(int(start) + 1, int(np.ceil(end))):
                    total += (windows[i, c, k] - first) * (min(k + 1.0, end) - k)
                out[i, c, t] = first + total / (end - start)
