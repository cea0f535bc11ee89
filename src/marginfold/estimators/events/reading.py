"""Read the training recordings whole, and learn how to read others."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from marginfold.estimators.events.channels import channel_limits, useless_channels
from marginfold.events.axis import Axis, as_numbers, find_axis
from marginfold.events.grid import PATIENCE, joined
from marginfold.events.marks import marks_by_recording, place_marks
from marginfold.events.parts import Part, n_marks_in
from marginfold.events.recording import Recording
from marginfold.events.sensor import Sensor, channel_values, position_columns
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.frames import kinds_of, locate
from marginfold.tables.kinds import NUMBER
from marginfold.tables.text import counted, listing
from marginfold.tuning.targets import plain_labels

MOST_CHANNELS, MOST_CLASSES = 256, 200
# A smaller change of the rate than to this share is no news.
_THINNED = 0.8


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
    clocks, channels, left_out = _columns(first, order, drop, source)
    axis = _slowest(recordings, frames, _column_of_marks(clocks, frames, tables, rate), rate)
    left_out.pop(axis.column or "", None)

    def parts_by(sensor: Sensor) -> list[Part]:
        return [_part(sensor, *own, rate) for own in zip(recordings, tables, strict=True)]

    parts = parts_by(_sensor(axis, first, recordings[0].named, channels, source))
    if n_marks_in(parts) < 2:
        raise InputError("At least two marks are needed: one to learn from, and one to hold out.")
    left_out |= useless_channels(parts, channels)
    useful = [j for j, name in enumerate(channels) if name not in left_out]
    sensor = _sensor(axis, first, recordings[0].named, [channels[j] for j in useful], source)
    sensor = replace(sensor, limits=channel_limits(parts)[:, useful])
    # A code for "missing" must go before interpolation spreads it, so the rows are placed again.
    parts = parts_by(sensor)
    return Marked(sensor, *_with_codes(parts), notes + _notes(parts, left_out))


def _columns(
    frame: pd.DataFrame, order: str | None, drop: Sequence[str], source: str
) -> tuple[list[str], list[str], dict[str, str]]:
    """Return the columns that may hold the positions, the channels, and why others are none."""
    names = frame.columns.tolist()
    given = [names[j] for j in locate([order] if order else [], names, source)]
    frame = frame.drop(columns=[*given, *(names[j] for j in locate(list(drop), names, source))])
    clocks = position_columns(frame)
    left_out = {name: "not numbers" for name, kind in kinds_of(frame).items() if kind != NUMBER}
    left_out |= dict.fromkeys(clocks, "time or position")
    return given or clocks, [name for name in frame if name not in left_out], left_out


def _notes(parts: list[Part], left_out: dict[str, str]) -> list[str]:
    notes = []
    if left_out:
        listed = ", ".join(f"{listing([name])} ({why})" for name, why in left_out.items())
        notes.append(f"Not used as channels: {listed}.")
    if thinned := [part for part in parts if part.axis.stride < _THINNED]:
        names = listing(part.name for part in thinned)
        notes.append(f"Thinned {names} to {thinned[0].axis.pace}, like the slowest recording.")
    if n_lost := n_marks_in(parts) - n_marks_in([part.sound() for part in parts]):
        notes.append(f"Cannot learn from {counted(n_lost, 'mark')} where a channel has no values.")
    return notes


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
        if len(starts) and ways
        else Axis(next(iter(columns), None), rate=rate)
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
