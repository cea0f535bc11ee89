"""Put the chosen families side by side."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from marginfold.features import amplitude_families, spectral_families
from marginfold.features.batch import Batch, fineness_for, map_blocks
from marginfold.features.differences import count_series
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


def check_size(windows: Array) -> None:
    """Refuse windows that are too large, before any value is read."""
    _, n_channels, n_times = windows.shape
    if n_channels > MAX_CHANNELS or n_channels * n_times > MAX_VALUES:
        raise InputError(
            f"A window of {n_channels:,} channel(s) and {n_times:,} samples is past the limit of "
            f"{MAX_CHANNELS:,} channels and {MAX_VALUES:,} values; cut it into shorter windows, "
            "or check that the axes are (windows, channels, samples)."
        )


def learn_layout(windows: Array, wanted: FeaturePlan) -> FeaturePlan:
    """Keep those of a plan's families that such windows have, and learn its levels."""
    families, n_channels, n_times, paired = wanted[:4]
    counts = _widths(tuple(families), n_channels, n_times, paired, wanted.unequal)
    widths = dict(zip(families, counts, strict=True))
    levels = np.empty((n_channels, count_series(n_times), 0))
    if "levels" in families:
        room = (FEATURE_BUDGET - sum(counts)) // (n_channels * levels.shape[1])
        n_levels = min(max(room, MIN_LEVELS), MAX_LEVELS)
        levels = amplitude_families.learn_levels(windows, n_times, n_levels)
        widths["levels"] = levels.size
    return wanted._replace(families=[name for name in families if widths[name]], levels=levels)


@lru_cache(maxsize=16)
def _widths(
    families: tuple[str, ...], n_channels: int, n_times: int, paired: bool, unequal: bool
) -> list[int]:
    """Count each family's features before any level is learnt."""
    no_levels = np.empty((n_channels, count_series(n_times), 0))
    layout = FeaturePlan(families, n_channels, n_times, paired, no_levels, unequal)
    return [len(FAMILIES[name].names(layout, [""] * n_channels)) for name in families]


def count_features(layout: FeaturePlan) -> int:
    counts = _widths(tuple(layout.families), *layout[1:4], layout.unequal)
    return sum(counts) + layout.levels.size * ("levels" in layout.families)


def feature_names(layout: FeaturePlan, channels: Sequence[str]) -> list[str]:
    return [name for family in layout.families for name in FAMILIES[family].names(layout, channels)]


def signal_features(windows: Array, layout: FeaturePlan, n_jobs: int | None) -> Array:
    """Return one row for each window, in the order of `feature_names`."""
    values_per_window = windows[0].size * count_series(layout.n_times) + layout.levels.size
    return map_blocks(_features_of_block, layout, windows, values_per_window, n_jobs)


def _features_of_block(layout: FeaturePlan, windows: Array) -> Array:
    block = Batch(windows, layout.n_times)
    # A window's features must not depend on how long the others in its block are.
    coarser = fineness_for(block.lengths, layout.n_times) < block.fineness
    if not coarser.any():
        return _side_by_side(layout, block)
    finest = _side_by_side(layout, Batch(windows[~coarser], layout.n_times))
    out = np.empty((len(windows), finest.shape[1]))
    out[~coarser] = finest
    out[coarser] = _features_of_block(layout, windows[coarser, :, : block.lengths[coarser].max()])
    return out


def _side_by_side(layout: FeaturePlan, block: Batch) -> Array:
    parts = [real_columns(FAMILIES[name].values(layout, block)) for name in layout.families]
    return np.concatenate(parts, axis=1)
