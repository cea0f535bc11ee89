"""Choose which columns of a table of samples are channels, and read them as windows."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from marginfold.io.options import ReadOptions
from marginfold.io.tables import Table
from marginfold.io.windows.clock import is_clock
from marginfold.io.windows.found import FoundWindows, channel_positions
from marginfold.io.windows.samples import Samples
from marginfold.io.windows.series import Series
from marginfold.io.windows.timing import timed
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
    clocks = {} if order else _clocks(samples, [name for name in free if name not in channels])
    if order is None and (order := _shuffled(clocks)):
        table.notes.append(f"Put the samples in the order of {order!r}.")
    if order is not None:
        samples = samples.ordered_by(order)
        clocks = _clocks(samples, [order], is_sure=True)
    X = np.stack([table.numbers(name)[samples.rows] for name in channels])

    positions = match_names(channels, table.names).tolist()
    found = FoundWindows(
        np.split(X, samples.starts[1:], axis=1),
        channels if table.has_header else None,
        samples.names,
        groups=None if group is None else samples.groups(group),
        roles={"order": order, "n_columns": len(table.names), "positions": positions},
        notes=table.notes,
    )
    by_clock = [timed(found, name, own, options) for name, own in clocks.items() if own.is_in_order]
    # Seconds say more than a count of the samples.
    return max(by_clock, key=lambda own: bool(own.clock and own.clock.rate), default=found)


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


def _why_no_signal(name: str, series: Series | None) -> str | None:
    if series is None:
        return "text"
    # Such a column describes the recording, and often gives its class away.
    if not series.varies:
        return "never changes within a window"
    return _CLOCK if is_clock(name, series) else None


def _clocks(samples: Samples, names: list[str], is_sure: bool = False) -> dict[str, Series]:
    """Return those of some columns that hold times or positions."""
    clocks = {}
    for name in names:
        with suppress(InputError):  # A fault in a column that is not used does no harm.
            series = samples.numbers(name)
            if series is not None and (is_sure or _why_no_signal(name, series) == _CLOCK):
                clocks[name] = series
    return clocks


def _shuffled(clocks: dict[str, Series]) -> str | None:
    """Return a clock whose order the rows do not follow, unless they follow another."""
    if any(times.is_in_order and np.all(times.steps != 0) for times in clocks.values()):
        return None
    return next((name for name, times in clocks.items() if not times.is_in_order), None)
