"""What a model knows of the recordings' columns, and how it reads a recording by that."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd

from marginfold.events.axis import (
    HEAD_ROWS,
    TIME,
    Axis,
    are_even,
    as_numbers,
    find_axis,
    on_grid_of,
    unit_of,
)
from marginfold.events.grid import Placer, Samples, resample
from marginfold.events.recording import Recording
from marginfold.models.checks import require, require_array, require_finite
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.dates import are_times_of_day
from marginfold.tables.frames import kinds_of, locate, read_series
from marginfold.tables.kinds import CATEGORY, DATE, NUMBER
from marginfold.tables.text import PLAIN, counted, match_names

# A column that moves one way over so many rows holds positions, if it is first or its steps even.
_ROWS_RISING = 100


@dataclass(frozen=True, eq=False)
class Sensor:
    """The `axis` of a training recording, and the `channels`, at `positions` among `n_columns`.

    Each channel has a `patience`: the longest gap that is filled, in samples. Values outside its
    `limits`, shaped (2, n_channels), are codes for "missing".
    """

    axis: Axis
    channels: list[str]
    named: bool
    positions: list[int]
    n_columns: int
    patience: Array
    limits: Array

    def __post_init__(self) -> None:
        require(len(self.positions) == len(self.channels) > 0, "a position for each channel")
        require_finite("the channels' patience", self.patience, (len(self.channels),))
        require_array("the channels' limits", self.limits, (2, len(self.channels)))

    def read(
        self, recording: Recording, rate: float | None = None
    ) -> tuple[Axis, Iterator[Samples]]:
        """Return a recording's axis and its samples. `rate` is its own, if no column gives it."""
        frames, name = recording.frames(), repr(recording.name)
        head = next(frames)
        channels = self._channels(head, recording)
        axis = self._axis(head, channels, rate, name)
        place = Placer(axis, name)
        rows = (place(frame, self._values(frame, channels)) for frame in chain([head], frames))
        return axis, resample(rows, self.patience)

    def _channels(self, head: pd.DataFrame, recording: Recording) -> list[str]:
        names = head.columns.tolist()
        if self.named and recording.named:
            return [names[j] for j in locate(self.channels, names, f"Recording {recording.name!r}")]
        if len(names) == self.n_columns:
            return [names[j] for j in self.positions]
        clocks = position_columns(head) if len(names) > len(self.channels) else []
        if len(free := [name for name in names if name not in clocks]) != len(self.channels):
            raise InputError(
                f"Recording {recording.name!r} has {counted(len(free), 'channel')}, but the "
                f"model was trained on {len(self.channels)}."
            )
        return free

    def _axis(self, head: pd.DataFrame, channels: list[str], rate: float | None, name: str) -> Axis:
        names = [column for column in head.columns.tolist() if column not in channels]
        known = match_names([self.axis.column], names)[0] if self.axis.column else -1
        column = (
            names[known]
            if known >= 0
            else next(iter(position_columns(head[names][:HEAD_ROWS])), None)
        )
        if column is None and self.axis.column is None:  # Marks may have been in seconds.
            own = rate or self.axis.rate
            own_step = 1.0 if self.axis.unit == "samples" or own is None else 1.0 / own
            return on_grid_of(self.axis, replace(self.axis, step=own_step, rate=own), name)
        axis = on_grid_of(self.axis, find_axis(head, column, rate, name), name)
        quantity, spacing = self.axis.spacing
        return replace(axis, rate=axis.rate or 1.0 / spacing) if quantity == TIME else axis

    def _values(self, frame: pd.DataFrame, channels: list[str]) -> Array:
        values = channel_values(frame, channels)
        low, high = self.limits[:, :, None]
        values[(values < low) | (values > high)] = np.nan
        return values


def channel_values(frame: pd.DataFrame, channels: list[str]) -> Array:
    """Return floats shaped (n_channels, n_rows), or name a cell that is no number."""
    values = np.empty((len(channels), len(frame)))
    for out, name in zip(values, channels, strict=True):
        cells = frame[name]
        is_plain = isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "fiu"
        out[:] = cells.to_numpy() if is_plain else read_series(name, cells, NUMBER, PLAIN)
    values[np.isinf(values)] = np.nan
    return values


def position_columns(frame: pd.DataFrame) -> list[str]:
    """Return the columns that count samples, time or distance."""
    found = []
    for j, (name, kind) in enumerate(kinds_of(frame).items()):
        if kind == DATE or frame[name].dtype.kind == "m":
            found.append(name)
        elif kind != CATEGORY or are_times_of_day(frame[name].iloc[:100].dropna().astype(str)):
            values = as_numbers(frame[name], name)[0]
            if _are_positions(name, np.diff(values[np.isfinite(values)]), is_first=j == 0):
                found.append(name)
    return found


def _are_positions(name: str, steps: Array, is_first: bool) -> bool:
    one_way = max(np.sum(steps > 0), np.sum(steps < 0))
    if not one_way or name.lower() in ("time", "timestamp"):
        return bool(one_way)
    if unit_of(name) or "pos" in name.lower():
        return bool(one_way >= 0.99 * np.count_nonzero(steps))
    return bool(one_way == len(steps) >= _ROWS_RISING and (is_first or are_even(steps, 0.1)))
