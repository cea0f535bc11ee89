"""A table with one row for each sample: of named windows, or of recordings one after another."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from marginfold.io.labels import as_labels
from marginfold.io.options import ReadOptions
from marginfold.io.tables import Table, read_table
from marginfold.io.windows.channels import known_column, windows_of
from marginfold.io.windows.clock import is_clock, seconds_in_unit
from marginfold.io.windows.cutting import is_length
from marginfold.io.windows.found import FoundWindows
from marginfold.io.windows.samples import Samples
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import CLASSIFY
from marginfold.tables.layout import WindowsLayout
from marginfold.tables.text import tidy

# A table is a recording, unasked, if it has this many rows a second and in each run of a class.
_FAST, _LONG_RUN = 10, 500
# The first rows are enough to tell which column is the clock.
_FIRST_ROWS = 200
# A class that changes more often than this is no property of a stretch of signal.
_SHORTEST_RUN = 8


def read_long(path: Path, options: ReadOptions, layout: WindowsLayout | None) -> FoundWindows:
    """Read a long table."""
    unnamed = replace(options, window=None) if is_length(options.window) else options
    table = read_table(path, unnamed, (layout.channels if layout else None) or ())
    return windows_in(table, options, layout)


def windows_in(table: Table, options: ReadOptions, layout: WindowsLayout | None) -> FoundWindows:
    """Gather the samples. To predict, a table with no window column may be a single window."""
    window = _window_column(table, options, layout)
    options = options if window else replace(options, window=options.window and "none")
    target = table.target(options) if layout is None else known_column(table, layout.target)
    if window is not None:
        samples = Samples.arrange(table, *_number_windows(table, window))
    elif layout is None or layout.is_cut or options.window:
        samples = _runs(table, options, target)
    elif len(table) < 2 * layout.n_times:
        samples = _as_one(table)
    else:
        raise InputError(
            f"{table.source} has {len(table):,} rows, but a window has {layout.n_times:,} samples; "
            "if it holds several, give --window the column that names them, or their length."
        )
    labels = None if target is None else samples.labels(target)
    found = windows_of(samples, options, layout, taken=[window, target])
    if window is None and found.times is None:
        found = replace(found, times=np.split(samples.rows, samples.starts[1:]))
    roles = {**found.roles, "window": window, "target": target}
    return replace(
        found, labels=labels, name_heading=window or "file", roles=roles, must_cut=window is None
    )


def _window_column(table: Table, options: ReadOptions, layout: WindowsLayout | None) -> str | None:
    """A number is a column's position if the table has that many, and otherwise a length."""
    if (given := options.window_column) is None:
        return known_column(table, layout.window) if layout else None
    is_position = given.isdecimal() and int(given) <= len(table.names)
    if is_length(given) and not is_position and given not in table.names:
        return None
    return table.find(given)


def _as_one(table: Table) -> Samples:
    names = np.array([Path(table.source).name])
    return Samples.arrange(table, np.zeros(len(table), np.intp), names)


def _number_windows(table: Table, window: str) -> tuple[Array, Array]:
    """Return each row's window, numbered in order of first appearance, and the windows' names."""
    column = table.column(window)
    codes, texts = column.distinct()
    merged, names = pd.factorize(np.array([tidy(text) or None for text in texts], object))
    if merged.min() < 0:
        raise InputError(
            f"Data row {table.rows[merged[codes].argmin()]} of {table.source} has nothing in "
            f"{window!r}; every row must name its window."
        )
    return merged[codes], names


def _runs(table: Table, options: ReadOptions, target: str | None) -> Samples:
    """A recording ends where the class or the group changes, or the clock starts again."""
    group = table.find(options.group_column) if options.group_column else None
    are_first = np.zeros(len(table), bool)
    for name in filter(None, (target, group)):
        are_first |= _changes(table, name)
        if are_first.mean() > 1 / _SHORTEST_RUN:
            raise InputError(
                f"To cut {table.source} into windows, {name!r} must stay the same for long runs of "
                f"rows, but it changes {are_first.sum():,} times in {len(table):,}; check --target "
                "and --group, or give --window the column that names each row's window."
            )
    for name in _clocks(table, (target, group)):
        times = _as_one(table).numbers(name)
        if times is not None and np.mean(times.steps < 0) < 1 / _FIRST_ROWS:
            are_first |= times.steps < 0
    runs = are_first.cumsum()
    return Samples.arrange(table, runs, np.full(runs[-1] + 1, Path(table.source).name))


def _changes(table: Table, name: str) -> Array:
    codes = as_labels(table.column(name)).codes
    return np.diff(codes, prepend=codes[0]) != 0


def _clocks(table: Table, taken: tuple[str | None, ...] = ()) -> dict[str, float]:
    """Return the columns that keep time in the first rows, with their samples a second or 0."""
    head, rates = _as_one(table.first(_FIRST_ROWS)), {}
    for name in (name for name in table.names if name not in taken):
        times = head.numbers(name)
        if times is not None and times.varies and is_clock(name, times):
            step = float(np.nanmean(np.abs(times.steps)))
            rates[name] = 1 / (step * (seconds_in_unit(name, times, step) or np.inf))
    return rates


def is_recording(table: Table, options: ReadOptions) -> bool:
    """Whether a table that was given with no sign of it is a fast signal, in runs of each class."""
    said = options.window, options.order, options.category, options.text
    if any(said) or options.task not in (None, CLASSIFY) or len(table) < 2 * _LONG_RUN:
        return False
    target = str(replace(table, notes=[]).target(options))
    # Most tables fail this first, and cheapest, test.
    if _changes(table.first(_FIRST_ROWS), target).sum() > 2:
        return False
    n_runs = _changes(table, target).sum() + 1
    if not 2 <= n_runs <= len(table) / _LONG_RUN:
        return False
    try:
        return max(_clocks(table, (target,)).values(), default=0) >= 0.99 * _FAST
    except InputError:  # The table's own reader names the cell, if its column is used.
        return False
