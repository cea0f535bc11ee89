"""Put the chosen families side by side."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from marginfold.features import amplitude_families, spectral_families
from marginfold.features.batch import Batch, map_blocks
from marginfold.features.differences import series_lengths
from marginfold.features.family import FeaturePlan
from marginfold.features.fourier import real_columns
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError

FAMILIES = spectral_families.FAMILIES | amplitude_families.FAMILIES
# Levels fill what the other families leave of this many features.
FEATURE_BUDGET = 999
MIN_LEVELS, MAX_LEVELS = 3, 15
# Each thread holds up to 17 series of one whole window.
MAX_CHANNELS, MAX_VALUES = 2_000, 20_000_000


def learn_layout(windows: Array, families: Sequence[str], paired: bool) -> FeaturePlan:
    """Keep the families that such windows have, and learn the levels."""
    _, n_channels, n_times = windows.shape
    if n_channels > MAX_CHANNELS or n_channels * n_times > MAX_VALUES:
        raise InputError(
            f"A window of {n_channels:,} channel(s) and {n_times:,} samples is past the limit of "
            f"{MAX_CHANNELS:,} channels and {MAX_VALUES:,} values; cut it into shorter windows, "
            "or check that the axes are (windows, channels, samples)."
        )
    widths = dict(zip(families, _widths(tuple(families), n_channels, n_times, paired), strict=True))
    levels = np.empty((n_channels, len(series_lengths(n_times)), 0))
    if "levels" in families:
        room = (FEATURE_BUDGET - sum(widths.values())) // (n_channels * levels.shape[1])
        levels = amplitude_families.learn_levels(windows, min(max(room, MIN_LEVELS), MAX_LEVELS))
        widths["levels"] = levels.size
    return FeaturePlan(
        [name for name in families if widths[name]], n_channels, n_times, paired, levels
    )


@lru_cache(maxsize=8)
def _widths(families: tuple[str, ...], n_channels: int, n_times: int, paired: bool) -> list[int]:
    """Count each family's features before any level is learnt."""
    no_levels = np.empty((n_channels, len(series_lengths(n_times)), 0))
    layout = FeaturePlan(families, n_channels, n_times, paired, no_levels)
    return [len(FAMILIES[name].names(layout, [""] * n_channels)) for name in families]


def feature_names(layout: FeaturePlan, channels: Sequence[str]) -> list[str]:
    return [name for family in layout.families for name in FAMILIES[family].names(layout, channels)]


def signal_features(windows: Array, layout: FeaturePlan, n_jobs: int | None) -> Array:
    """Return one row for each window, in the order of `feature_names`."""
    values_per_window = windows[0].size * len(series_lengths(layout.n_times)) + layout.levels.size
    return map_blocks(_features_of_block, layout, windows, values_per_window, n_jobs)


def _features_of_block(layout: FeaturePlan, windows: Array) -> Array:
    block = Batch(windows)
    parts = [real_columns(FAMILIES[name].values(layout, block)) for name in layout.families]
    return np.concatenate(parts, axis=1)
