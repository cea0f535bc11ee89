"""Read the training recordings whole, and learn how to read others."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from marginfold.events.axis import Axis, as_numbers, find_axis
from marginfold.events.grid import PATIENCE, joined
from marginfold.events.marks import marks_by_recording, place_marks
from marginfold.events.parts import Part
from marginfold.events.recording import Recording
from marginfold.events.sensor import Sensor, channel_values, position_columns
from marginfold.models.channels import FACTOR
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.frames import kinds_of, locate
from marginfold.tables.kinds import NUMBER
from marginfold.tables.text import listing
from marginfold.tuning.targets import plain_labels

MOST_CHANNELS, MOST_CLASSES = 256, 200
# A channel's range is judged on so many samples, and on those this near to a mark.
_SAMPLES_FOR_RANGE, _NEAR = 100_000, 32
# A column with so few values may be a copy of the marks.
_FEW_VALUES = 30


class Marked(NamedTuple):
    """Training recordings on one grid. The labels of their marks are positions in `classes`."""

    sensor: Sensor
    parts: list[Part]
    classes: Array
    notes: list[str]


def read_marked(
    recordings: Sequence[Recording],
    events: Any,
    rate: float | None,
    order: str | None,
    drop: Sequence[str],
) -> Marked:
    """Find the positions and the channels, and put the samples and the marks on the grid."""
    notes: list[str] = []
    tables = marks_by_recording(events, [recording.name for recording in recordings], notes)
    frames = [pd.concat(recording.frames(), ignore_index=True) for recording in recordings]
    recordings = [
        one._replace(chunks=[frame].copy) for one, frame in zip(recordings, frames, strict=True)
    ]
    first, source = frames[0], f"Recording {recordings[0].name!r}"
    names = first.columns.tolist()
    dropped = [names[j] for j in locate(list(drop), names, source)]
    clocks = position_columns(first.drop(columns=dropped))
    given = [names[locate([order], names, source)[0]]] if order else clocks
    axis = _slowest(recordings, frames, _column_of_marks(given, frames, tables, rate), rate)
    others = {*dropped, *clocks, *given}
    free = {name: kind for name, kind in kinds_of(first).items() if name not in others}
    channels = [name for name in free if free[name] == NUMBER]
    left_out = {name: "not numbers" for name in free if free[name] != NUMBER}
    left_out |= {name: "time or position" for name in clocks if name != axis.column}

    sensor = _sensor(axis, first, recordings[0].named, channels, source)
    parts = [_part(sensor, *own, rate) for own in zip(recordings, tables, strict=True)]
    if sum(len(part.marks.start) for part in parts) < 2:
        raise InputError("At least two marks are needed: one to learn from, and one to hold out.")
    left_out |= _useless(parts, channels)
    useful = [j for j, name in enumerate(channels) if name not in left_out]
    limits = _limits(parts)
    has_codes = any(
        ((limits[0] > p.samples.values.T) | (limits[1] < p.samples.values.T)).any() for p in parts
    )
    sensor = _sensor(axis, first, sensor.named, [channels[j] for j in useful], source)
    sensor = replace(sensor, limits=limits[:, useful])
    if has_codes or len(useful) < len(channels):
        parts = [_part(sensor, *own, rate) for own in zip(recordings, tables, strict=True)]
    if left_out:
        listed = ", ".join(f"{listing([name])} ({why})" for name, why in left_out.items())
        notes.append(f"Not used as channels: {listed}.")
    return Marked(sensor, *_with_codes(parts), notes)


def _column_of_marks(
    columns: list[str], frames: list[pd.DataFrame], tables: list[pd.DataFrame], rate: float | None
) -> Axis:
    """Return, of the ways to count positions, that which holds the marks most snugly."""
    frame, table = max(zip(frames, tables, strict=True), key=lambda pair: len(pair[1]))
    starts, dated = as_numbers(table["start"], "start")
    ways = {Axis(name): as_numbers(frame[name], name) for name in columns if name in frame}
    if not columns:
        rows = np.array([0.0, len(frame)])
        ways = {Axis(rate=rate): (rows, False)}
        ways |= {Axis(unit="s", step=1 / rate, rate=rate): (rows / rate, False)} if rate else {}

    def misfit(way: Axis) -> tuple[bool, float, float]:
        values, are_dates = ways[way]
        low, high = np.nanmin(values), np.nanmax(values)
        return are_dates != dated, np.mean((starts < low) | (starts > high)), high - low

    return (
        min(ways, key=misfit)
        if len(ways) > 1 and len(starts)
        else next(iter(ways), Axis(columns[0] if columns else None))
    )


def _slowest(
    recordings: Sequence[Recording], frames: list[pd.DataFrame], way: Axis, rate: float | None
) -> Axis:
    """Return the axis whose samples lie furthest apart. Other recordings can be thinned to it."""
    if way.column is None:
        return way
    axes = [
        find_axis(frame, way.column, rate, repr(recording.name))
        for recording, frame in zip(recordings, frames, strict=True)
        if way.column in frame
    ]
    return max(axes, key=lambda axis: axis.spacing[1])


def _sensor(
    axis: Axis, frame: pd.DataFrame, named: bool, channels: list[str], source: str
) -> Sensor:
    if not 0 < len(channels) <= MOST_CHANNELS:
        raise InputError(
            f"{source} has {len(channels):,} columns of numbers that vary, besides its positions; "
            f"from 1 to {MOST_CHANNELS} are needed."
        )
    # A channel may be filled in less often than the others, as a GPS is beside an accelerometer.
    filled = [np.flatnonzero(~np.isnan(values)) for values in channel_values(frame, channels)]
    steps = [np.median(np.diff(rows)) if len(rows) > 1 else 1.0 for rows in filled]
    positions = [frame.columns.get_loc(name) for name in channels]
    limits = np.array([[-np.inf], [np.inf]]).repeat(len(channels), axis=1)
    return Sensor(
        axis, channels, named, positions, frame.shape[1], PATIENCE * np.array(steps), limits
    )


def _part(sensor: Sensor, recording: Recording, table: pd.DataFrame, rate: float | None) -> Part:
    axis, stream = sensor.read(recording, rate)
    samples = joined(list(stream))
    marks = place_marks(table, axis, samples.places[-1], recording.name)
    return Part(recording.name, axis, samples, marks)


def _useless(parts: list[Part], channels: list[str]) -> dict[str, str]:
    """Return the channels that only describe a recording or copy its marks, and say which."""
    varies = np.any(
        [np.fmax.reduce(p.samples.values, 1) > np.fmin.reduce(p.samples.values, 1) for p in parts],
        axis=0,
    )
    reasons = {channels[j]: "never changes within a recording" for j in np.flatnonzero(~varies)}
    part = max(parts, key=lambda part: len(part.marks.start))
    places = part.samples.places
    inside = part.marks.cover(places, 1.0)
    middles = places.searchsorted(part.marks.centre.round()).clip(max=len(places) - 1)
    copies = {}
    for name, values in zip(channels, part.samples.values, strict=True):
        rest = values[~inside]
        is_quiet = len(rest) and np.mean(rest == (idle := np.median(rest))) > 0.999
        if is_quiet and np.mean(values[middles] != idle) > 0.9 and len(set(values)) < _FEW_VALUES:
            copies[name] = "a copy of the marks"
    return reasons | copies if len(reasons) + len(copies) < len(channels) else reasons


def _limits(parts: list[Part]) -> Array:
    """Return limits far beyond the background and the usual event."""
    stride = sum(len(part.samples.places) for part in parts) // _SAMPLES_FOR_RANGE + 1
    sample = pd.DataFrame(np.hstack([part.samples.values[:, ::stride] for part in parts]).T)
    lows, highs = [], []
    for part in parts:
        ends = part.samples.places.searchsorted([part.marks.start - _NEAR, part.marks.end + _NEAR])
        around = [part.samples.values[:, a:b] for a, b in ends.T if b > a]
        lows += [np.fmin.reduce(values, axis=1) for values in around]
        highs += [np.fmax.reduce(values, axis=1) for values in around]
    low = np.fmin(sample.quantile(0.005), pd.DataFrame(lows).quantile(0.2)).to_numpy()
    high = np.fmax(sample.quantile(0.995), pd.DataFrame(highs).quantile(0.8)).to_numpy()
    reach = np.where(high > low, FACTOR * (high - low), np.inf)
    return np.array([np.nan_to_num(low) - reach, np.nan_to_num(high) + reach])


def _with_codes(parts: list[Part]) -> tuple[list[Part], Array]:
    labels = np.concatenate([part.marks.label for part in parts if len(part.marks.label)])
    try:
        classes = np.unique(plain_labels(labels))
    except TypeError:
        raise InputError("The marks' labels mix text with numbers.") from None
    if len(classes) > MOST_CLASSES:
        raise InputError(f"The marks have {len(classes):,} labels; the limit is {MOST_CLASSES}.")
    codes = [pd.Index(classes).get_indexer(part.marks.label) for part in parts]
    coded = [p._replace(marks=p.marks._replace(label=c)) for p, c in zip(parts, codes, strict=True)]
    return coded, classes
