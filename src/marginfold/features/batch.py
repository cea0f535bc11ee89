"""A block of windows, and the views of it that several families share.

Windows are shaped (windows, channels, samples). Each view is computed when first asked for.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import TypeVar

import numpy as np

from marginfold.features.differences import sorted_series
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.runtime.jit import fast_jit
from marginfold.runtime.tasks import check_stop, map_tasks, thread_count

Plan = TypeVar("Plan")

# Squares of differences, summed over a window, must not overflow.
LARGEST_VALUE = 1e150
_NOT_FINITE = (
    f"The windows contain NaN, infinity or a value beyond {LARGEST_VALUE:g}. "
    "Fill the gaps or leave those windows out."
)
_VALUES_PER_BLOCK = 2**18
_BLOCKS_PER_TASK = 16
_TASKS_PER_THREAD = 2
_BLOCKS_WORTH_THREADS = 4


class Batch:
    """A few windows as float64, each channel also centred and scaled to unit variance."""

    def __init__(self, windows: Array) -> None:
        self.windows = np.array(windows, np.float64, order="C")
        self.unit = np.empty_like(self.windows)
        self.deviation = np.empty(windows.shape[:2])
        if not _standardise(self.windows, self.unit, self.deviation):
            raise InputError(_NOT_FINITE)
        # Python 3.11's `cached_property` has one lock for all instances, so threads would queue.
        self._spectra: dict[float, Array] = {}
        self._series: Array | None = None

    def spectrum(self, taper: float = 0.0) -> Array:
        """Return the Fourier coefficients of the unit signals, from one cycle a window up."""
        if taper not in self._spectra:
            signals = self.unit * edge_taper(self.unit.shape[2], taper) if taper else self.unit
            self._spectra[taper] = np.fft.rfft(signals, norm="forward")[:, :, 1:]
        return self._spectra[taper]

    @property
    def series(self) -> Array:
        """The signal and its differences, each sorted."""
        if self._series is None:
            self._series = sorted_series(self.windows)
        return self._series


def check_finite(windows: Array) -> None:
    """Refuse what `Batch` would, with no working copy."""
    if not -LARGEST_VALUE < float(windows.min()) <= float(windows.max()) < LARGEST_VALUE:
        raise InputError(_NOT_FINITE)


@lru_cache(maxsize=8)
def edge_taper(n_times: int, share: float) -> Array:
    """Return a Tukey window whose two ramps cover `share` of the samples, none weighted 0."""
    position = (np.arange(n_times) + 0.5) / n_times
    ramp = np.minimum(position, 1 - position) / (share / 2)
    return np.sin(np.pi / 2 * np.minimum(ramp, 1)) ** 2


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
            result = np.empty((len(windows), parts[0].shape[1]))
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
            result = np.empty((len(windows), part.shape[1]))
        result[first : first + size] = part
    return result


@fast_jit
def _standardise(windows: Array, unit: Array, deviation: Array) -> bool:
    """Fill `unit` and `deviation`, with zeros for a flat channel. Return whether all is finite."""
    n_windows, n_channels, n_times = windows.shape
    for i in range(n_windows):
        for c in range(n_channels):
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
            if not spread + abs(first) < LARGEST_VALUE:
                return False
            deviation[i, c] = spread
            gain = 1 / spread if spread > 0 else 0.0
            for t in range(n_times):
                unit[i, c, t] = (unit[i, c, t] - mean) * gain
    return True
