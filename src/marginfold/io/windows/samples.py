"""Rows of samples, from one long table or from many files, gathered by window."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from marginfold.io.labels import as_labels
from marginfold.io.tables import Table
from marginfold.io.windows.series import Series
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.text import listing, matches

_TIME_OF_DAY = r"\d+:\d\d:\d\d(?:[.,]\d+)?"
_DAY = 86_400


@dataclass(frozen=True)
class Samples:
    """A table, the names of its windows, and each sample's row and window, window after window."""

    table: Table
    names: Array
    rows: Array
    windows: Array

    @classmethod
    def arrange(cls, table: Table, windows: Array, names: Array) -> Self:
        """Gather the rows of each window, given each row's position in `names`."""
        if len(windows) < 2 * len(names):
            raise InputError(
                f"Nearly each window in {table.source} has one row; it needs one for each sample."
            )
        rows = np.argsort(windows, kind="stable")
        return cls(table, names, rows, windows[rows])

    @property
    def starts(self) -> Array:
        """The position of each window's first sample."""
        return np.searchsorted(self.windows, np.arange(len(self.names)))

    def quoted(self, window: int | np.intp) -> str:
        """Name a window in a message."""
        return listing([self.names[window]])

    def labels(self, name: str) -> pd.Categorical:
        """Return each window's one value of a column. Some of its rows may leave it blank."""
        values = as_labels(self.table.column(name))
        codes = values.codes[self.rows]
        own = np.maximum.reduceat(codes, self.starts)
        if (mixed := (codes != own[self.windows]) & (codes >= 0)).any():
            window = self.windows[mixed.argmax()]
            found = values.categories[pd.unique(codes[(self.windows == window) & (codes >= 0)])]
            raise InputError(
                f"Column {name!r} must have one value in a window, but {self.quoted(window)} has "
                f"{listing(found, 3)}; check --target and --group, and that no two windows share "
                "a name."
            )
        return pd.Categorical.from_codes(own, values.categories)

    def groups(self, name: str) -> Array:
        """Return a number for each window's value of a column, which every window must have."""
        codes = self.labels(name).codes
        if codes.min() < 0:
            raise InputError(f"Window {self.quoted(codes.argmin())} has no value in {name!r}.")
        return codes.astype(np.intp)

    def numbers(self, name: str) -> Series | None:
        """Return a column of numbers, dates or times of day as floats, or None for other text."""
        values = self.table.values(name)
        if isinstance(values, pd.Categorical):
            text = self.table.column(name).present()
            if not matches(text, _TIME_OF_DAY).all():
                return None
            times = pd.to_timedelta(text.to_pandas().str.replace(",", "."))
            seconds = times.dt.total_seconds().to_numpy()[self.rows]
            latest = np.maximum.reduceat(seconds, self.starts)[self.windows]
            after_midnight = seconds < latest - _DAY / 2
            return Series(seconds + _DAY * after_midnight, self.windows, in_seconds=True)
        if values.dtype.kind == "M":
            return Series.of_dates(values[self.rows], self.windows)
        return Series(values[self.rows], self.windows)

    def ordered_by(self, name: str) -> Self:
        """Sort each window's samples by a column of times or positions."""
        times = self.numbers(name)
        if times is None or not times.is_complete:
            raise InputError(
                f"To order the samples, {name!r} needs a number or a time in every row."
            )
        if not (times.steps < 0).any():
            return self
        order = times.order()
        if (tied := times.take(order).steps == 0).any():
            raise InputError(
                f"{name!r} repeats a value within window {self.quoted(self.windows[tied.argmax()])}"
                ", so the order of its samples is unclear."
            )
        return replace(self, rows=self.rows[order])
