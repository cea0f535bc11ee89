"""What a family of signal features is."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from marginfold.features.batch import Batch
from marginfold.runtime.arrays import Array


class FeaturePlan(NamedTuple):
    """All that fixes the features of a window, besides the window."""

    families: Sequence[str]
    n_channels: int
    n_times: int
    paired: bool
    # (channels, series, levels), learnt from training windows.
    levels: Array
    # Whether the training windows differed in length. `n_times` is then their median.
    unequal: bool = False
    rate: float | None = None

    def duration(self, n_samples: int) -> str:
        """Put a number of samples in seconds, if the rate is known."""
        return f"{n_samples}" if self.rate is None else f"{_rounded(n_samples / self.rate, 3)} s"

    def frequencies(self, low: float, high: float) -> str:
        """Put a range of cycles in `n_times` samples in hertz, if the rate is known."""
        factor, unit = 1.0, f"cycles/{self.n_times} samples" if self.unequal else "cycles/window"
        if self.rate is not None:
            factor, unit = self.rate / self.n_times, "Hz"
        digits = max(3, len(str(int(high))) + 1)  # Enough to tell neighbouring bins apart.
        ends = (_rounded(cycles * factor, digits) for cycles in (low, high))
        return f"{'-'.join(dict.fromkeys(ends))} {unit}"


@lru_cache(maxsize=256)
def _rounded(value: float, digits: int) -> str:
    return np.format_float_positional(value, digits, fractional=False, trim="-")


class Family(NamedTuple):
    """Names given the channels' names, and an array whose first axis is the block's windows."""

    names: Callable[[FeaturePlan, Sequence[str]], list[str]]
    values: Callable[[FeaturePlan, Batch], Array]
