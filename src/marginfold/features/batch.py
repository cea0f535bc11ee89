"""A block of windows, and the views of it that several families share.

Windows are shaped (windows, channels, samples). Each view is computed when first asked for.
"""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import numpy as np

from marginfold.features.differences import sorted_series, spans_of
from marginfold.features.gaps import filled, stretched
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit
from marginfold.runtime.tasks import check_stop, map_tasks, thread_count

Plan = TypeVar("Plan")

_VALUES_PER_BLOCK = 2**18
_BLOCKS_PER_TASK = 16
_TASKS_PER_THREAD = 2
_BLOCKS_WORTH_THREADS = 2


class Batch:
    """A few windows as float64, each channel also centred and scaled to unit variance.

    Each is measured over its own length, at the lags and frequencies that suit `n_times` samples.
    """

    def __init__(self, windows: Array, n_times: int) -> None:
        self.windows, self.lengths = filled(windows)
        self.n_times, self.spans = n_times, spans_of(self.lengths, n_times)
        self.unit = np.zeros_like(self.windows)
        self.deviation = np.empty(windows.shape[:2])
        _standardise(self.windows, self.lengths, self.unit, self.deviation)
        # A spectrum has this many bins for each cycle in `n_times`, so that no window is cut.
        self.fineness = int(fineness_for(self.lengths.max(), n_times))
        # Python 3.11's `cached_property` has one lock for all instances, so threads would queue.
        self._harmonics: dict[float, Array] = {}
        self._spectrum: Array | None = None
        self._series: Array | None = None

    def harmonics(self, taper: float = 0.0) -> Array:
        """Return the Fourier coefficients of the unit signals, from one cycle a window up."""
        if taper not in self._harmonics:
            signals = stretched(self._tapered(taper), self.lengths, self.n_times)
            self._harmonics[taper] = np.fft.rfft(signals, norm="forward")[:, :, 1:]
        return self._harmonics[taper]

    @property
    def spectrum(self) -> Array:
        """Coefficients at fixed frequencies, scaled so that their powers add up to the signal's.

        The taper is full, so that a strong tone does not leak into distant bands.
        """
        if self._spectrum is None:
            gains = (self.lengths * self.fineness * self.n_times)[:, None, None] ** -0.5
            self._spectrum = self.transform(self._tapered(1.0)) * gains
        return self._spectrum

    def transform(self, signals: Array) -> Array:
        """Return the Fourier transform of signals that are zero beyond their lengths."""
        return np.fft.rfft(signals, self.fineness * self.n_times)

    def in_bands(self, values: Array, edges: Array) -> Array:
        """Add up bins of a transform. A band runs from above one edge, in cycles, to the next."""
        bins = (edges + 1) * self.fineness - self.fineness // 2
        return np.add.reduceat(values[:, :, : bins[-1]], bins[:-1], axis=2)

    @property
    def series(self) -> Array:
        """The signal and its differences, each sorted."""
        if self._series is None:
            self._series = sorted_series(self.windows, self.spans)
        return self._series

    def _tapered(self, share: float) -> Array:
        if not share:
            return self.unit
        lengths, which = np.unique(self.lengths, return_inverse=True)
        return self.unit * edge_taper(lengths[:, None], share, self.unit.shape[2])[which, None]


def edge_taper(n_times: Array | int, share: float, width: int = 0) -> Array:
    """Return a Tukey window whose two ramps cover `share` of the samples, then zeros to `width`."""
    position = (np.arange(width or int(n_times)) + 0.5) / n_times
    ramp = np.minimum(position, 1 - position) / (share / 2)
    return np.sin(np.pi / 2 * ramp.clip(0, 1)) ** 2


def fineness_for(lengths: Array, n_times: int) -> Array:
    """Return the power of two by which `n_times` must grow to hold each length."""
    return 2 ** np.ceil(np.log2(np.maximum(lengths / n_times, 1))).astype(int)


def map_blocks(
    function: Callable[[Plan, Array], Array],
    plan: Plan,
    windows: Array,
    values_per_window: int,
    n_jobs: int | None,
) -> Array:
    """Stack `function(plan, block)` over blocks of windows, holding few blocks at a time.

    `values_per_window` is the size of the function's largest working array for one window.
    """
    _keep_freed_memory()
    size = max(1, _VALUES_PER_BLOCK // values_per_window)
    if len(windows) <= size:
        return function(plan, windows)
    n_blocks = -(-len(windows) // size)
    if len(windows) * values_per_window < _BLOCKS_WORTH_THREADS * _VALUES_PER_BLOCK:
        return _map_run((function, plan, size), windows)
    step = size * min(_BLOCKS_PER_TASK, -(-n_blocks // (2 * thread_count(n_jobs))))
    per_round = step * _TASKS_PER_THREAD * thread_count(n_jobs)
    result = np.empty(0)
    for first in range(0, len(windows), per_round):
        rows = slice(first, first + per_round)
        runs = np.split(windows[rows], range(step, len(windows[rows]), step))
        parts = map_tasks(_map_run, (function, plan, size), runs, n_jobs)
        if first == 0:
            result = np.empty((len(windows), parts[0].shape[1]), parts[0].dtype)
        np.concatenate(parts, out=result[rows])
        del parts
    return result


@cache
def _keep_freed_memory() -> None:
    """Free one large array, whose pages are never touched.

    glibc hands freed memory back once it exceeds twice the largest array freed so far. Every block
    would then fault its working arrays in again, which takes longer than its arithmetic.
    """
    np.empty(12 * _VALUES_PER_BLOCK)


def _map_run(job: tuple[Callable[[Plan, Array], Array], Plan, int], windows: Array) -> Array:
    function, plan, size = job
    result = np.empty(0)
    for first in range(0, len(windows), size):
        check_stop()
        part = function(plan, windows[first : first + size])
        if first == 0:
            result = np.empty((len(windows), part.shape[1]), part.dtype)
        result[first : first + size] = part
    return result


@fast_jit
def _standardise(windows: Array, lengths: Array, unit: Array, deviation: Array) -> None:
    """Fill `unit` and `deviation`, with zeros for a flat channel."""
    for i in range(len(windows)):
        n_times = lengths[i]
        for c in range(windows.shape[1]):
            # Measured from the first sample, a flat channel is exactly zero.
            first = windows[i, c, 0]
            total = 0.0
            for t in range(n_times):
                unit[i, c, t] = windows[i, c, t] - first
                total += unit[i, c, t]
            mean = total / n_times
            power = 0.0
            for t in range(n_times):
                power += (unit[i, c, t] - mean) ** 2
            spread = np.sqrt(power / n_times)
            deviation[i, c] = spread
            gain = 1 / spread if spread > 0 else 0.0
            for t in range(n_times):
                unit[i, c, t] = (unit[i, c, t] - mean) * gain
