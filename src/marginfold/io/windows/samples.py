"""Rows of samples, from one long table or from many files, gathered by window."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from marginfold.io.labels import as_labels
from marginfold.io.tables import Table
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.text import listing, matches

_TIME_OF_DAY = r"\d+:\d\d:\d\d(?:[.,]\d+)?"
_DAY = 86_400


@dataclass(frozen=True)
class Samples:
    """A table, the names of its windows, and the row of each sample, shaped (windows, samples)."""

    table: Table
    names: Array
    rows: Array

    @classmethod
    def arrange(cls, table: Table, windows: Array, names: Array) -> Self:
        """Gather the rows of each window, given each row's position in `names`."""
        lengths = np.bincount(windows, minlength=len(names))
        usual = int(np.bincount(lengths).argmax())
        if len(odd := np.flatnonzero(lengths != usual)):
            raise InputError(
                f"Windows must have one length. In {table.source} {len(names) - len(odd):,} have "
                f"{usual:,} samples but {len(odd):,} do not: {listing([names[odd[0]]])} has "
                f"{lengths[odd[0]]:,}."
            )
        if usual < 2:
            raise InputError(
                f"Each window in {table.source} has one row; it needs one for each sample."
            )
        return cls(table, names, np.argsort(windows, kind="stable").reshape(len(names), usual))

    def quoted(self, window: int | np.intp) -> str:
        """Name a window in a message."""
        return listing([self.names[window]])

    def labels(self, name: str) -> pd.Categorical:
        """Return each window's one value of a column. Some of its rows may leave it blank."""
        values = as_labels(self.table.column(name))
        codes = values.codes[self.rows]
        own = codes.max(axis=1)
        if (mixed := ((codes != own[:, None]) & (codes >= 0)).any(axis=1)).any():
            window = mixed.argmax()
            found = values.categories[pd.unique(codes[window][codes[window] >= 0])]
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

    def numbers(self, name: str) -> Array | None:
        """Return a column of numbers, dates or times of day as floats, or None for other text."""
        values = self.table.values(name)
        if isinstance(values, pd.Categorical):
            text = self.table.column(name).present()
            if not matches(text, _TIME_OF_DAY).all():
                return None
            times = pd.to_timedelta(text.to_pandas().str.replace(",", "."))
            seconds = times.dt.total_seconds().to_numpy()[self.rows]
            after_midnight = seconds < seconds.max(axis=1, keepdims=True) - _DAY / 2
            return seconds + _DAY * after_midnight
        if values.dtype.kind == "M":
            values = (values - values[np.isnat(values).argmin()]) / np.timedelta64(1, "s")
        return values[self.rows]

    def ordered_by(self, name: str) -> Self:
        """Sort each window's samples by a column of times or positions."""
        times = self.numbers(name)
        if times is None or np.isnan(times).any():
            raise InputError(
                f"To order the samples, {name!r} needs a number or a time in every row."
            )
        if (np.diff(times) >= 0).all():
            return self
        order = np.argsort(times, kind="stable")
        if (tied := (np.diff(np.take_along_axis(times, order, 1)) == 0).any(axis=1)).any():
            raise InputError(
                f"{name!r} repeats a value within window {self.quoted(tied.argmax())}, so the "
                "order of its samples is unclear."
            )
        return replace(self, rows=np.take_along_axis(self.rows, order, 1))
