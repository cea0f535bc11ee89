"""Bring a stream of rows onto an even grid. The result does not depend on how the rows are cut."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from marginfold.events.axis import ROUNDING, Axis
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.runtime.jit import jit

# Up to so many of a channel's usual steps are bridged by a line. More are a gap.
PATIENCE = 5.5


class Samples(NamedTuple):
    """`values`, shaped (n_channels, n), at rising places on the grid. Gaps are left out."""

    places: Array
    values: Array

    def take(self, which: Array | slice) -> "Samples":
        """Return some of the samples."""
        return Samples(self.places[which], self.values[:, which])


def joined(parts: list[Samples]) -> Samples:
    """Return the parts one after another."""
    if len(parts) == 1:
        return parts[0]
    return Samples(np.concatenate([p.places for p in parts]), np.hstack([p.values for p in parts]))


def runs_of(places: Array, step: float = 1) -> list[slice]:
    """Return the stretches within which no place is more than `step` after the last."""
    if step == 1 and len(places) and places[-1] - places[0] == len(places) - 1:
        return [slice(0, len(places))]
    ends = [0, *(np.flatnonzero(np.diff(places) > step) + 1).tolist(), len(places)]
    return [slice(a, b) for a, b in pairwise(ends) if b > a]


class Placer:
    """Gives the rows of one recording their places on its grid, chunk after chunk."""

    def __init__(self, axis: Axis, name: str) -> None:
        self.axis, self.name = axis, name
        self.n_rows, self.furthest = 0, -np.inf
        self.stamp, self.stamped = np.nan, 0  # The last stamp, and the first row that had it.

    def __call__(self, frame: pd.DataFrame, values: Array) -> Samples:
        """Leave out the rows that have no position, or that do not move on."""
        axis, before, self.n_rows = self.axis, self.n_rows, self.n_rows + len(frame)
        if axis.column is None:
            return Samples(np.arange(before, self.n_rows) * axis.stride, values)
        places = axis.index_of(frame[axis.column], axis.column)
        if axis.coarse:
            rows, is_new = (
                np.arange(before, self.n_rows),
                places != np.append(self.stamp, places[:-1]),
            )
            firsts = np.maximum.accumulate(np.where(is_new, rows, self.stamped))
            self.stamp, self.stamped = places[-1], firsts[-1]
            places = places + (rows - firsts) * axis.stride
        leads, self.furthest = _leads(places, self.furthest, ROUNDING * axis.even)
        if leads.min() > 0.0:
            return Samples(places, values)
        if (back := leads < -PATIENCE).any() and not axis.coarse:
            raise InputError(
                f"Column {axis.column!r} of recording {self.name} goes back in data row "
                f"{before + back.argmax() + 1}. Sort the rows, or split the recording there."
            )
        return Samples(places, values).take(leads > 0.0)


@jit
def _leads(places: Array, furthest: float, rounding: float) -> tuple[Array, float]:
    """Round the `places` that are nearly whole, and say how far each is beyond all before it."""
    leads = np.empty(len(places))
    for i in range(len(places)):
        if abs(places[i] - np.rint(places[i])) < rounding:
            places[i] = np.rint(places[i])
        leads[i] = places[i] - furthest
        furthest = places[i] if leads[i] > 0.0 else furthest
    return leads, furthest


def resample(rows: Iterable[Samples], patience: Array) -> Iterator[Samples]:
    """Interpolate at the whole places. A channel is NaN where it has run out of `patience`."""
    longest, done = float(patience.max()), -1.0
    held: list[Samples] = []
    for chunk in rows:
        if len(chunk.places):
            both = joined([*held, chunk])
            sure = np.floor(both.places[-1] - longest)
            yield _between(both, done, sure, patience)
            done = max(done, sure)
            held = [both.take(slice(both.places.searchsorted(done - longest), None))]
    for last in held:
        yield _between(last, done, last.places[-1], patience)


def _between(rows: Samples, after: float, until: float, patience: Array) -> Samples:
    places = rows.places
    if places[0] % 1 == 0 and (np.diff(places) == 1).all() and not np.isnan(rows.values.sum()):
        own = rows.take(slice(*places.searchsorted([after, until], "right")))
        return Samples(own.places.astype(np.int64), own.values)
    breaks = np.flatnonzero(np.diff(places) > PATIENCE)
    firsts = np.maximum(np.ceil(places[np.append(0, breaks + 1)]), after + 1)
    lasts = np.minimum(np.floor(places[np.append(breaks, -1)]), np.floor(until))
    counts = np.maximum(lasts - firsts + 1, 0).astype(np.int64)
    grid = np.arange(counts.sum()) + np.repeat(firsts - counts.cumsum() + counts, counts)
    values = np.full((len(patience), len(grid)), np.nan)
    for out, channel, longest in zip(values, rows.values, patience, strict=True):
        if (present := ~np.isnan(channel)).any():
            known = np.concatenate([[-np.inf], places[present], [np.inf]])
            following = known.searchsorted(grid)
            near = (known[following] == grid) | (np.diff(known)[following - 1] <= longest)
            out[near] = np.interp(grid[near], known[1:-1], channel[present])
    return Samples(grid.astype(np.int64), values)
