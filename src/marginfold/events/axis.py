"""Where a recording's samples lie: the column of positions, its unit, and an even grid along it."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.frames import read_series
from marginfold.tables.kinds import DATE, NUMBER
from marginfold.tables.text import PLAIN, rounded

SAMPLES, TIME, DISTANCE, UNKNOWN = "samples", "time", "distance", "unknown"
# Each unit's quantity, its size in seconds or metres, and the words of a column's name that say so.
# The first that fits counts, so that "time_ms" is not in seconds.
UNITS = {
    "ns": (TIME, 1e-9, "ns|nanos|nanoseconds"),
    "µs": (TIME, 1e-6, "us|µs|μs|micros|microseconds"),
    "ms": (TIME, 1e-3, "ms|msec|millis|milliseconds"),
    "min": (TIME, 60.0, "min|minutes?"),
    "h": (TIME, 3600.0, "h|hours?"),
    "km": (DISTANCE, 1e3, "km|kilomet(er|re)s?"),
    "mm": (DISTANCE, 1e-3, "mm"),
    "cm": (DISTANCE, 1e-2, "cm"),
    "ft": (DISTANCE, 0.3048, "ft|feet"),
    "mi": (DISTANCE, 1609.344, "mi|miles?"),
    "m": (DISTANCE, 1.0, "m|met(er|re)s?|dist|distance|chainage|odometer"),
    "s": (TIME, 1.0, "t|s|secs?|seconds?|time|timestamp|elapsed|epoch|zeit|temps"),
    "samples": (SAMPLES, 1.0, "samples?|index|idx|frame|tick|row|n|unnamed"),
    "": (UNKNOWN, 1.0, ".*"),
}
# Counts since 1970 that are this large are not in seconds.
_EPOCHS = {"ns": 1e17, "µs": 1e14, "ms": 1e11}
# So many rows, whatever the blocks in which they come, settle a recording's step.
HEAD_ROWS = 8192
# A position that is within this share of a step from the grid may just have been rounded.
ROUNDING = 0.4
# A step of this many usual ones has lost a sample. Below it, a stamp may just be late.
SKIPPED = 1.75


@dataclass(frozen=True)
class Axis:
    """Sample number i of the grid lies at `origin` + i × `step`, in `unit`.

    With no `column`, each row is the next sample. Dates count as seconds since 1970, and come back
    in their `zone`. `rate` is samples a second, where the unit does not give it. A `coarse` clock
    stamps several rows alike. An `even` one misses the grid by no more than its rounding.
    Rows are about `stride` samples of the grid apart.
    """

    column: str | None = None
    unit: str = "samples"
    origin: float = 0.0
    step: float = 1.0
    rate: float | None = None
    dated: bool = False
    zone: str | None = None
    coarse: bool = False
    even: bool = True
    stride: float = 1.0

    def __post_init__(self) -> None:
        if self.unit not in UNITS or not 0.0 < abs(self.step) < math.inf:
            raise InputError(f"Samples cannot lie {self.step} {self.unit} apart.")

    @property
    def spacing(self) -> tuple[str, float]:
        """What lies between two samples: a quantity, and how much in seconds or metres."""
        quantity, size, _ = UNITS[self.unit]
        if self.rate is not None and quantity in (SAMPLES, UNKNOWN):
            return TIME, 1.0 / self.rate
        return quantity, abs(self.step) * size

    @property
    def pace(self) -> str:
        """The spacing in words."""
        quantity, size = self.spacing
        if quantity == TIME:
            return f"{rounded(1 / size)} sample{'s' * (rounded(1 / size) != '1')} a second"
        return f"a sample every {self.length(1)}"

    def length(self, n_samples: float) -> str:
        """Return the length of some samples, in words."""
        return f"{rounded(n_samples * abs(self.step))} {self.unit}".strip()

    def read_length(self, text: str, name: str) -> float:
        """Return, in `unit`, a length that may name its own: 0.5, 150ms, 2m or 64 samples."""
        match = re.fullmatch(r"(\d*\.?\d+(?:e-?\d+)?) ?([^\W\d]*)", text)
        if match is None or (match[2] and not unit_of(match[2])):
            raise InputError(f"The {name} must be a length, such as 0.5 or 150ms, not {text!r}.")
        unit = match[2] and unit_of(match[2])
        return float(match[1]) * self.size_of(unit, f"The {name} is {text}")

    def size_of(self, unit: str, what: str) -> float:
        """Return another unit in this one. An empty unit is this one, and `what` is given in it."""
        (quantity, size, _), (own, spacing) = UNITS[unit], self.spacing
        if unit in ("", self.unit):
            return 1.0
        if quantity not in (SAMPLES, own):
            lacking = f"{what}, but the recordings' positions are no {quantity}."
            raise InputError(lacking, *["rate"] * (quantity == TIME and own != DISTANCE))
        return abs(self.step) * (1 if quantity == SAMPLES else size / spacing)

    def index_of(self, values: pd.Series, name: str, unit: str = "") -> Array:
        """Return the places of some positions on the grid, in samples.

        Sample numbers beside other positions, and numbers beside dates, count from the first row.
        """
        numbers, dated = as_numbers(values, name, self.zone)
        if dated and not self.dated:
            raise InputError(f"{name} holds dates, but the recording's positions are numbers.")
        if unit and not dated and self.unit:
            numbers = numbers * self.size_of(unit, f"The marks' {name} is in {unit}")
        is_offset = (self.dated and not dated) or unit == "samples" != self.unit
        return numbers / abs(self.step) if is_offset else (numbers - self.origin) / self.step

    def positions(self, index: Any) -> Any:
        """Return the positions of some samples, as the recording writes them."""
        values = self.origin + np.asarray(index, float) * self.step
        if self.dated:
            dates = pd.to_datetime(np.rint(values * 1e6).astype(np.int64), unit="us")
            return dates if self.zone is None else dates.tz_localize("UTC").tz_convert(self.zone)
        if self.unit == "samples" and self.step % 1 == self.origin % 1 == 0:
            return np.rint(values).astype(np.int64)
        return values.round(max(0, 3 - math.floor(math.log10(abs(self.step)))))


def as_numbers(values: pd.Series, name: str, zone: str | None = None) -> tuple[Array, bool]:
    """Return a column of positions as floats, and whether they were dates."""
    if values.dtype.kind in "fiu":
        return values.to_numpy(float, na_value=np.nan), False
    if values.dtype.kind == "m":
        return values.dt.total_seconds().to_numpy(float), False
    if values.dtype.kind != "M":
        try:
            return read_series(name, values, NUMBER, PLAIN), False
        except InputError:
            values = pd.Series(read_series(name, values, DATE, PLAIN))
    elif values.dt.tz is None and zone is not None:
        values = values.dt.tz_localize(zone)
    return (values - pd.Timestamp(0, tz=values.dt.tz)).dt.total_seconds().to_numpy(float), True


def find_axis(head: pd.DataFrame, column: str | None, rate: float | None, name: str) -> Axis:
    """Measure the positions in a recording's first rows."""
    if column is None:
        return Axis(rate=rate)
    cells = head[column].iloc[:HEAD_ROWS]
    values, dated = as_numbers(cells, column)
    values = values[np.isfinite(values)]
    if len(values) < 2 or values[0] == values[-1]:
        raise InputError(f"Column {column!r} of recording {name} does not move on from row to row.")
    unit = "s" if dated or cells.dtype.kind == "m" else unit_of(column, values[0])
    moves = np.flatnonzero(np.diff(values)) + 1
    coarse = UNITS[unit][0] == TIME and 1 < len(moves) < 0.75 * len(values)
    places = moves if coarse else np.append(0, moves)
    step, even = _step(values[places], np.diff(places) if coarse else np.ones(len(moves)))
    zone = getattr(cells.dtype, "tz", None)
    axis = Axis(column, unit, float(values[0]), step, rate, dated, zone and str(zone), coarse, even)
    quantity, spacing = axis.spacing
    if rate is not None and quantity == TIME and not 0.9 < spacing * rate < 1.1:
        raise InputError(
            f"The rate is given as {rate:g}, but column {column!r} of recording {name} "
            f"has {axis.pace}."
        )
    return axis


def on_grid_of(trained: Axis, own: Axis, name: str) -> Axis:
    """Return a recording's axis with the samples as far apart as they were in training.

    A faster recording is thinned. A slower one lacks the detail that the model reads.
    """
    (wanted, usual), (given, spacing) = trained.spacing, own.spacing
    if wanted != given and {wanted, given} != {TIME, DISTANCE}:
        return own  # Nothing says how fast one of them is, so a row is a sample.
    ratio = spacing / usual
    if wanted != given or not 1 / 64 < ratio < (1.1 if own.even else 1.6):
        raise InputError(f"Recording {name} has {own.pace}, but the model needs {trained.pace}.")
    if own.even and abs(ratio - 1) < 0.02:
        return own
    rate = own.rate and own.rate * ratio
    return replace(own, step=own.step / ratio, rate=rate, even=False, stride=ratio)


def unit_of(column: str, first: float = 0.0) -> str:
    """Return the unit that a column's name and first value show, or an empty one."""
    words = re.findall(r"[^\W\d_]+", re.sub("([a-z])([A-Z])", r"\1 \2", column).lower()) or [""]
    unit = next(u for u in UNITS if any(re.fullmatch(UNITS[u][2], word) for word in words))
    fine = (name for name, least in _EPOCHS.items() if unit == "s" and first > least)
    return next(fine, unit)


def are_even(steps: Array, slack: float, share: float = 0.9) -> bool:
    """Say whether a `share` of some steps, of one sign, are within `slack` times their median."""
    return bool(np.mean(np.abs(steps / np.median(steps) - 1) < slack) >= share)


def _step(values: Array, n_rows: Array) -> tuple[float, bool]:
    """Return the step from row to row, leaving out gaps, and whether the rows keep to it."""
    steps = np.diff(values) / n_rows
    if steps.min() == steps.max():
        return float(steps[0]), True
    usual = np.abs(steps) < SKIPPED * np.abs(np.quantile(steps, 0.5, method="lower"))
    step = float(np.diff(values)[usual].sum() / n_rows[usual].sum()) or float(steps[0])
    # Rounded positions give the step roughly. If it is a round number, or its rate is, they fit it.
    for digits in range(1, 7):
        for guess in (float(f"{step:.{digits}g}"), 1 / float(f"{1 / step:.{digits}g}"), step):
            places = (values - values[0]) / guess
            if (
                abs(guess / step - 1) < 0.02
                and np.mean(np.abs(places - places.round()) < ROUNDING) > 0.99
            ):
                return guess, True
    return step, False
