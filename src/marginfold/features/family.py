"""What a family of signal features is."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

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


class Family(NamedTuple):
    """Names given the channels' names, and an array whose first axis is the block's windows."""

    names: Callable[[FeaturePlan, Sequence[str]], list[str]]
    values: Callable[[FeaturePlan, Batch], Array]
