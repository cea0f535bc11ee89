"""Turn rows of samples, from one long table or from many files, into windows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from marginfold.estimators.columns_text import listing, look_up, match_names, matches
from marginfold.io.labels import as_labels
from marginfold.io.options import ReadOptions
from marginfold.io.tables import Table
from marginfold.io.windows_clock import is_clock, is_in_order
from marginfold.io.windows_found import FoundWindows
from marginfold.runtime.arrays import Array

_TIME_OF_DAY = r"\d+:\d\d:\d\d(?:[.,]\d+)?"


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
            raise ValueError(
                f"Windows must have one length. In {table.source} {len(names) - len(odd):,} have "
                f"{usual:,} samples but {len(odd):,} do not: {listing([names[odd[0]]])} has "
                f"{lengths[odd[0]]:,}."
            )
        if usual < 2:
            raise ValueError(
                f"Each window in {table.source} has one row; it needs one for each sample."
            )
        return cls(table, names, np.argsort(windows, kind="stable").reshape(len(names), usual))

    def per_window(self, name: str, values: pd.Categorical) -> pd.Categorical:
        """Return each window's one value of a column. Some of its rows may leave it blank."""
        codes = values.codes[self.rows]
        own = codes.max(axis=1)
        if (mixed := ((codes != own[:, None]) & (codes >= 0)).any(axis=1)).any():
            window = mixed.argmax()
            found = values.categories[pd.unique(codes[window][codes[window] >= 0])]
            raise ValueError(
                f"Column {name!r} must have one value in a window, but {listing([self.names[window]])} has "
                f"{listing(found, 3)}; check --target and --group, and that no two windows share a name."
            )
        return pd.Categorical.from_codes(own, values.categories)

    def numbers(self, name: str) -> Array | None:
        """Return a column of numbers, dates or times of day as floats, or None for other text."""
        values = self.table.values(name)
        if isinstance(values, pd.Categorical):
            text = self.table.column(name).present()
            if not matches(text, _TIME_OF_DAY).all():
                return None
            values = pd.to_timedelta(text.to_pandas().str.replace(",", ".")).to_numpy()
        if values.dtype.kind in "mM":
            values = (values - values[np.isnat(values).argmin()]) / np.timedelta64(1, "s")
        return values[self.rows]

    def ordered_by(self, name: str) -> Self:
        """Sort each window's samples by a column of times or positions."""
        times = self.numbers(name)
        if times is None or np.isnan(times).any():
            raise ValueError(
                f"To order the samples, {name!r} needs a number or a time in every row."
            )
        if (np.diff(times) >= 0).all():
            return self
        order = np.argsort(times, kind="stable")
        if (tied := (np.diff(np.take_along_axis(times, order, 1)) == 0).any(axis=1)).any():
            raise ValueError(
                f"{name!r} repeats a value within window {listing([self.names[tied.argmax()]])}, so the "
                "order of its samples is unclear."
            )
        return replace(self, rows=np.take_along_axis(self.rows, order, 1))


def windows_of(
    samples: Samples,
    options: ReadOptions,
    layout: dict[str, Any] | None,
    taken: Sequence[str | None],
) -> FoundWindows:
    """Order the samples and read the channels. The `taken` columns have other roles."""
    table = samples.table
    order = table.find(options.order) if options.order else None
    group = table.find(options.group) if options.group else None
    if order is None and layout and layout.get("order"):
        position = look_up([layout["order"]], table.names)[0]
        order = table.names[position] if position >= 0 else None
    roles = [name for name in (*taken, order, group) if name]
    if clash := [name for name in map(table.find, options.keep) if name in roles]:
        raise ValueError(f"--keep cannot make {clash[0]!r} a channel, since it has another role.")
    left_out = {*roles, *map(table.find, options.drop)}
    free = [name for name in table.names if name not in left_out]

    known = _model_channels(table, free, layout)
    kept = known or [table.find(name) for name in options.keep]
    channels, clock = _choose_channels(samples, free, kept, only_kept=known is not None)
    if order is None and clock is not None:
        order = clock
        table.notes.append(f"Put the samples in the order of {clock!r}.")
    rows = samples.rows if order is None else samples.ordered_by(order).rows

    X = np.empty((len(rows), len(channels), rows.shape[1]))
    for c, name in enumerate(channels):
        X[:, c] = table.numbers(name)[rows]
    groups = None if group is None else _groups(samples, group)
    columns = {
        "order": order,
        "n_columns": len(table.names),
        "columns": [table.names.index(name) for name in channels],
    }
    return FoundWindows(
        X,
        channels if table.has_header else None,
        samples.names,
        "file",
        None,
        groups,
        columns,
        table.notes,
    )


def _model_channels(
    table: Table, free: list[str], layout: dict[str, Any] | None
) -> list[str] | None:
    """Return the columns that a model reads, by name or else by position, where it can say."""
    if layout is None:
        return None
    if layout["channels"] and table.has_header:
        positions = match_names(layout["channels"], free)
        if positions.min() < 0:
            raise ValueError(
                f"{table.source} lacks the channel(s) "
                f"{listing(np.array(layout['channels'])[positions < 0])}; it has {listing(free)}."
            )
        return [free[j] for j in positions]
    if layout.get("n_columns") == len(table.names):
        return [table.names[j] for j in layout["columns"]]
    return free if len(free) == layout["shape"][0] else None


def _choose_channels(
    samples: Samples, free: list[str], kept: list[str], only_kept: bool
) -> tuple[list[str], str | None]:
    """Return the channels, and a column of times whose order the rows do not follow."""
    channels, clock, reasons = [], None, {}
    for name in free:
        values = None if name in kept else samples.numbers(name)
        if name in kept:
            channels.append(name)
        elif values is None:
            reasons[name] = "text"
        elif np.isnan(values).all():
            reasons[name] = "empty"
        elif (np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)).sum() == 0:
            reasons[name] = "the same throughout each window"
        elif is_clock(name, values):
            reasons[name] = "time or position"
            clock = clock or (None if is_in_order(values) else name)
        else:
            channels.append(name)
    if only_kept:
        return kept, clock
    described = ", ".join(f"{listing([name])} ({why})" for name, why in list(reasons.items())[:12])
    if not channels:
        raise ValueError(
            f"{samples.table.source} has no column that is a signal: {described or 'none is left'}; --keep overrules this."
        )
    if reasons:
        samples.table.notes.append(f"Not used as channels: {described}; --keep overrules this.")
    return channels, clock


def _groups(samples: Samples, name: str) -> Array:
    codes = samples.per_window(name, as_labels(samples.table.column(name))).codes
    if codes.min() < 0:
        raise ValueError(
            f"Window {listing([samples.names[codes.argmin()]])} has no value in {name!r}."
        )
    return codes.astype(np.intp)
