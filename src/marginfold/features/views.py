"""Views of a window that keep the shape and the position which the signal families lose."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from marginfold.features import patches
from marginfold.features.batch import map_blocks
from marginfold.features.family import FeaturePlan
from marginfold.features.gaps import filled, stretched
from marginfold.features.intervals import CUTS, SERIES, choose_stretches, levels_of, local_quantiles
from marginfold.features.patches import LAG, N_LEVELS, Banks, learn_banks, pooled
from marginfold.runtime.arrays import Array

# A third more patterns gained under a tenth of a point, and slowed prediction by a tenth.
_N_BANKS, _N_PATTERNS = 12, 24
_FILTER_FORMS = (patches.OVERHANGING, patches.FILTER)
_SHAPELET_FORMS = (patches.SHAPELET, patches.CENTRED, patches.SCALED, patches.SCALED)
# Of the samples: in all channels together, and in one.
_MOST_COLUMNS, _MOST_SAMPLES = 768, 256
# In units of a channel's spread. Its square must fit single precision.
_WILDEST = 1e9


class ViewPlan(NamedTuple):
    """Channels are measured from `centres` in units of `spreads`.

    `stretches` are from `choose_stretches`, and are cut from windows brought to `n_times` samples.
    """

    n_times: int
    centres: Array
    spreads: Array
    filters: Banks
    shapelets: Banks
    stretches: Array

    @property
    def n_samples(self) -> int:
        """The length of each channel in the view of the samples."""
        return max(1, min(self.n_times, _MOST_SAMPLES, _MOST_COLUMNS // len(self.centres)))

    @property
    def widths(self) -> dict[str, int]:
        """The number of columns in each view."""
        return {
            "filters": self.filters.levels[..., 0].size * (N_LEVELS + 1),
            "shapelets": self.shapelets.levels[..., 0].size * 2,
            "stretches": sum(
                len(levels_of(self.n_times, cuts)) * int(np.sum(self.stretches[:, 0] == cuts))
                for cuts in CUTS
            ),
            "samples": self.n_samples * len(self.centres),
        }


def learn_views(sample: Array, n_times: int) -> ViewPlan:
    """Draw the patterns from some training windows. The draws are the same in every fit."""
    (windows, lengths), rng = filled(sample), np.random.default_rng(0)
    centres, spreads = _scales(stretched(windows, lengths, n_times))
    _rescale(windows, centres, spreads)
    # Several channels need more banks to be seen alone and together, so each bank is smaller.
    split = min(4, 2 ** (len(centres).bit_length() // 2))
    filters, shapelets = (
        learn_banks(windows, lengths, np.resize(forms, _N_BANKS * split), _N_PATTERNS // split, rng)
        for forms in (_FILTER_FORMS, _SHAPELET_FORMS)
    )
    return ViewPlan(
        n_times, centres, spreads, filters, shapelets, choose_stretches(len(centres), rng)
    )


def _scales(windows: Array) -> tuple[Array, Array]:
    """Medians over the windows, so that a wild one does not count."""
    centres = np.median(windows.mean(axis=2), axis=0)
    sizes = np.abs(windows - centres[:, None]).mean(axis=2)
    # Where most windows are flat, the others give the scale.
    lively = [own[own > 1e-12 * abs(centre)] for own, centre in zip(sizes.T, centres, strict=True)]
    return centres, np.array([np.median(own) if len(own) else 1.0 for own in lively])


def _rescale(windows: Array, centres: Array, spreads: Array) -> None:
    windows -= centres[:, None]
    windows /= spreads[:, None]
    windows.clip(-_WILDEST, _WILDEST, out=windows)


def view_columns(windows: Array, plan: ViewPlan, n_jobs: int | None) -> Array:
    """Return one row for each window, in the order of `view_names`."""
    values_per_window = 8 * windows[0].size + sum(plan.widths.values()) // 2
    return map_blocks(_views_of_block, plan, windows, values_per_window, n_jobs)


def _views_of_block(plan: ViewPlan, block: Array) -> Array:
    windows, lengths = filled(block)
    _rescale(windows, plan.centres, plan.spreads)
    found = pooled(windows, lengths, plan.shapelets)
    squares = np.square(plan.shapelets.weights).sum(axis=2) - 2 * found[..., -1]
    parts = (
        pooled(windows, lengths, plan.filters),
        np.sqrt(np.stack([squares.clip(0), found[..., 0]], axis=3)),
        local_quantiles(stretched(windows, lengths, plan.n_times), plan.stretches),
        stretched(windows, lengths, plan.n_samples),
    )
    return np.concatenate(
        [part.reshape(len(block), -1) for part in parts], axis=1, dtype=np.float32
    )


def view_names(plan: ViewPlan, units: FeaturePlan, channels: Sequence[str]) -> list[str]:
    """Name each column, with lags and frequencies in the `units` of the signal features."""
    of_filter = [*(f"share above level {k + 1}" for k in range(N_LEVELS)), "top response"]
    of_shapelet = ["least distance", "share of near patches"]
    quantiles = (
        f"{channels[channel]}: {level:.0%} local quantile of {SERIES[series]} "
        f"at {_extent(series, half / cuts / 2, (half + 2) / cuts / 2, units)}"
        for cuts, channel, series, half in plan.stretches.tolist()
        for level in levels_of(plan.n_times, cuts)
    )
    places = (np.arange(plan.n_samples) + 0.5) * 100 / plan.n_samples
    return [
        *(
            f"{one}, {of}"
            for one in _patterns("filter", plan.filters, units, channels)
            for of in of_filter
        ),
        *(
            f"{one}, {of}"
            for one in _patterns("shapelet", plan.shapelets, units, channels)
            for of in of_shapelet
        ),
        *quantiles,
        *(f"{channel}: value at {place:.1f}%" for channel in channels for place in places),
    ]


def _extent(series: int, first: float, last: float, units: FeaturePlan) -> str:
    """Name a stretch, given as shares of its series."""
    if SERIES[series] != "spectrum":
        return f"{100 * first:g}-{100 * last:g}%"
    return units.frequencies(first * (units.n_times // 2), last * (units.n_times // 2))


def _patterns(
    kind: str, banks: Banks, units: FeaturePlan, channels: Sequence[str]
) -> Iterator[str]:
    n_patterns = banks.weights.shape[1]
    for b, (numbers, signs) in enumerate(zip(banks.channels, banks.signs, strict=True)):
        terms = (
            f"{'+-'[int(s < 0)]} {channels[c]}" for c, s in zip(numbers, signs, strict=True) if s
        )
        mix, lag = " ".join(terms)[2:], units.duration(banks.settings[b, LAG])
        yield from (
            f"{mix}: {kind} {b * n_patterns + k + 1} at lag {lag}" for k in range(n_patterns)
        )
