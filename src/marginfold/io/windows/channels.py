"""Choose which columns of a table of samples are channels, and read them as windows."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from marginfold.io.options import ReadOptions
from marginfold.io.tables import Table
from marginfold.io.windows.clock import is_clock, is_in_order
from marginfold.io.windows.found import FoundWindows, channel_positions
from marginfold.io.windows.samples import Samples
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.layout import WindowsLayout
from marginfold.tables.text import listing, match_names

_CLOCK = "time or position"
_REASONS_SHOWN = 12


def windows_of(
    samples: Samples,
    options: ReadOptions,
    layout: WindowsLayout | None,
    taken: Sequence[str | None] = (),
) -> FoundWindows:
    """Order the samples and read the channels. The `taken` columns have other roles."""
    table = samples.table
    known = known_column(table, layout.order) if layout else None
    order = table.find(options.order) if options.order else known
    group = table.find(options.group_column) if options.group_column else None
    roles = {*taken, order, group}
    kept = [table.find(name) for name in options.keep]
    if clash := roles.intersection(kept):
        raise InputError(f"--keep cannot make {listing(clash)} a channel: it has another role.")
    left_out = roles.union(map(table.find, options.drop))
    free = [name for name in table.names if name not in left_out]

    channels = _model_channels(table, free, layout) or _signals(samples, free, kept)
    if order is None and (order := _shuffled_clock(samples, free, channels)):
        table.notes.append(f"Put the samples in the order of {order!r}.")
    rows = samples.rows if order is None else samples.ordered_by(order).rows
    X = np.empty((len(rows), len(channels), rows.shape[1]))
    for c, name in enumerate(channels):
        X[:, c] = table.numbers(name)[rows]

    positions = match_names(channels, table.names).tolist()
    return FoundWindows(
        X,
        channels if table.has_header else None,
        samples.names,
        groups=None if group is None else samples.groups(group),
        roles={"order": order, "n_columns": len(table.names), "positions": positions},
        notes=table.notes,
    )


def known_column(table: Table, name: str | None) -> str | None:
    """Return the column that had this name in training, if the table has it."""
    position = match_names([name], table.names)[0] if name else -1
    return table.names[position] if position >= 0 else None


def _model_channels(table: Table, free: list[str], layout: WindowsLayout | None) -> list[str]:
    """Return the columns that a model reads, by name or else by position, where it can say."""
    if layout is None:
        return []
    if layout.channels and table.has_header:
        return [free[j] for j in channel_positions(layout.channels, free, table.source)]
    if layout.n_columns == len(table.names):
        return [table.names[j] for j in layout.positions]
    return free if len(free) == layout.n_channels else []


def _signals(samples: Samples, free: list[str], kept: list[str]) -> list[str]:
    """Return the columns that are signals, and say which are not."""
    reasons = {
        name: _why_no_signal(name, samples.numbers(name)) for name in free if name not in kept
    }
    channels = [name for name in free if not reasons.get(name)]
    others = [f"{listing([name])} ({why})" for name, why in reasons.items() if why]
    described = f"{', '.join(others[:_REASONS_SHOWN])}; --keep overrules this" if others else ""
    if not channels:
        raise InputError(
            f"{samples.table.source} has no column that is a signal: {described or 'none is left'}."
        )
    if others:
        samples.table.notes.append(f"Not used as channels: {described}.")
    return channels


def _why_no_signal(name: str, values: Array | None) -> str | None:
    if values is None:
        return "text"
    # Such a column describes the recording, and often gives its class away.
    if not np.any(np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)):
        return "never changes within a window"
    return _CLOCK if is_clock(name, values) else None


def _shuffled_clock(samples: Samples, free: list[str], channels: list[str]) -> str | None:
    """Return a column of times whose order the rows do not follow, unless they follow another."""
    shuffled = None
    for name in (name for name in free if name not in channels):
        with suppress(InputError):  # A fault in a column that is not used does no harm.
            values = samples.numbers(name)
            if values is not None and _why_no_signal(name, values) == _CLOCK:
                if np.all(np.diff(values) != 0) and is_in_order(values):
                    return None
                shuffled = shuffled or (None if is_in_order(values) else name)
    return shuffled
