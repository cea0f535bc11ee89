"""Judge the channels of the training recordings: which are signals, and what range they have."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from marginfold.events.parts import Part, fullest, sample_of
from marginfold.models.channels import FACTOR
from marginfold.runtime.arrays import Array

# A channel's range includes so many samples to each side of a mark.
_NEAR = 32
# A column with so few values may be a copy of the marks.
_FEW_VALUES = 30


def useless_channels(parts: list[Part], channels: list[str]) -> dict[str, str]:
    """Return the channels that only describe a recording or copy its marks, and say which."""
    values = [part.samples.values for part in parts]
    varies = np.any([np.fmax.reduce(own, 1) > np.fmin.reduce(own, 1) for own in values], axis=0)
    reasons = {channels[j]: "never changes within a recording" for j in np.flatnonzero(~varies)}
    copies = {channels[j]: "a copy of the marks" for j in _copies(fullest(parts))}
    return reasons | copies if len(reasons) + len(copies) < len(channels) else reasons


def _copies(part: Part) -> Iterator[int]:
    places = part.samples.places
    inside = part.marks.cover(places, 1.0)
    middles = places.searchsorted(part.marks.centre.round()).clip(max=len(places) - 1)
    for j, values in enumerate(() if inside.all() else part.samples.values):
        idle = np.median(values[~inside])
        follows = (
            np.mean(values[~inside] == idle) > 0.999 and np.mean(values[middles] != idle) > 0.9
        )
        if follows and len(np.unique(values)) < _FEW_VALUES:
            yield j


def channel_limits(parts: list[Part]) -> Array:
    """Return limits far beyond the background and most events of each class."""
    lows, highs, labels = [], [], []
    for part in parts:
        ends = part.samples.places.searchsorted([part.marks.start - _NEAR, part.marks.end + _NEAR])
        for (first, stop), label in zip(ends.T, part.marks.label, strict=True):
            around = part.samples.values[:, first:stop]
            lows.append(np.fmin.reduce(around, axis=1, initial=np.nan))
            highs.append(np.fmax.reduce(around, axis=1, initial=np.nan))
            labels.append(str(label))
    sample, classes = pd.DataFrame(sample_of(parts).T), np.array(labels)
    low = np.fmin(sample.quantile(0.005), pd.DataFrame(lows).groupby(classes).quantile(0.2).min())
    high = np.fmax(sample.quantile(0.995), pd.DataFrame(highs).groupby(classes).quantile(0.8).max())
    reach = np.where(high > low, FACTOR * (high - low), np.inf)
    return np.array([np.nan_to_num(low) - reach, np.nan_to_num(high) + reach])
