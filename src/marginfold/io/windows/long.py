"""A table with one row for each sample, and a column that names each row's window."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from marginfold.io.options import ReadOptions
from marginfold.io.tables import Table, read_table
from marginfold.io.windows.channels import known_column, windows_of
from marginfold.io.windows.found import FoundWindows
from marginfold.io.windows.samples import Samples
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.layout import WindowsLayout
from marginfold.tables.text import tidy


def read_long(path: Path, options: ReadOptions, layout: WindowsLayout | None) -> FoundWindows:
    """Read a long table. To predict, a table with no window column is a single window."""
    table = read_table(path, options, (layout.channels if layout else None) or ())
    window: str | None
    target: str | None
    if layout is None:
        window, target = table.find(str(options.window)), table.target(options)
    else:
        window = (
            table.find(options.window) if options.window else known_column(table, layout.window)
        )
        target = known_column(table, layout.target)
        if window is None and len(table) > layout.n_times:
            raise InputError(
                f"{path} has {len(table):,} rows, but a window has {layout.n_times:,} samples; "
                "if it holds several, give the column that names them with --window."
            )
    if window is None:
        samples = Samples.arrange(table, np.zeros(len(table), np.intp), np.array([path.name]))
    else:
        samples = Samples.arrange(table, *_number_windows(table, window))
    labels = None if target is None else samples.labels(target)
    found = windows_of(samples, options, layout, taken=[window, target])
    roles = {**found.roles, "window": window, "target": target}
    return replace(found, labels=labels, name_heading=window or "file", roles=roles)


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
