"""Draw a recording with its events, and close-ups of some of those."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from marginfold.events.axis import Axis
from marginfold.events.envelope import Envelope
from marginfold.events.health import Doubt
from marginfold.events.marks import Events
from marginfold.events.scan import Scan
from marginfold.report.canvas import (
    BLUE,
    INK,
    MUTED,
    ORANGE,
    WIDTH,
    as_text,
    shortened,
    styled_axes,
)
from marginfold.runtime.arrays import Array

_GREY, _DAY = "#c9cfd6", 86_400
# A lane of events is this share of a channel's height, and has this many cells.
_LANE, _CELLS = 0.4, 700
_COLUMNS = 3


class CloseUp(NamedTuple):
    """The samples from `first` to `last` around one of the `marks` or of the scan's events."""

    title: str
    first: float
    last: float
    envelope: Envelope
    scan: Scan
    marks: Events | None


def draw_recording(
    scan: Scan,
    envelope: Envelope,
    channels: Sequence[str],
    lanes: Mapping[str, Events],
    errors: Mapping[str, Events],
    ax: Axes,
) -> None:
    """Draw the channels, and below them a lane for each kind of event and of error."""
    n_channels, rows = len(envelope.low), [*lanes.items(), *errors.items()]
    depth = n_channels + _LANE * len(rows)
    ax = styled_axes(ax, WIDTH, 0.55 + depth * (0.45 if n_channels < 4 else 0.38))
    line = envelope.line()
    _draw_channels(ax, _across(scan.axis, line.places), line.values)
    middles = n_channels + _LANE * (np.arange(len(rows)) + 0.5)
    for k, (middle, (_, events)) in enumerate(zip(middles, rows, strict=True)):
        ax.axhline(middle, color=_GREY, linewidth=0.5, zorder=0)
        bars = _bars(scan, events.start, events.end)
        ax.broken_barh(bars, (middle - 0.14, 0.28), color=BLUE if k < len(lanes) else ORANGE, lw=0)
    if scan.doubts:
        ax.broken_barh(_bars(scan, *_ends(scan.doubts)), (0, depth), color=_GREY, alpha=0.6, lw=0)
    names = [shortened(name, 20) for name in (*channels[:n_channels], *(name for name, _ in rows))]
    ax.set_yticks([*np.arange(n_channels) + 0.5, *middles], names, **as_text(names))
    ax.set(xlim=_across(scan.axis, np.array([scan.first, scan.last + 1])), ylim=(depth, 0))
    _label_positions(ax, scan.axis)


def _draw_channels(ax: Axes, across: Array, values: Array) -> None:
    """Give each channel a band of height 1, on its own scale."""
    low, high = (f.reduce(values, axis=1, keepdims=True) for f in (np.fmin, np.fmax))
    heights = (values - (low + high) / 2) / np.where(high > low, high - low, 1)
    up = np.arange(len(values))[:, None] + 0.5 - 0.9 * heights
    ax.plot(across, up.T, color=INK, linewidth=0.5, rasterized=True)


def _ends(doubts: Sequence[Doubt]) -> tuple[Array, Array]:
    return np.array([doubt.start for doubt in doubts]), np.array([doubt.end for doubt in doubts])


def _bars(scan: Scan, start: Array, end: Array) -> list[tuple[float, float]]:
    """Round stretches out to whole cells, so that the shortest shows and a million are few."""
    size = (scan.last - scan.first + 1) / _CELLS
    first, last = (((p - scan.first) / size).astype(int).clip(0, _CELLS - 1) for p in (start, end))
    change = np.bincount(first, minlength=_CELLS + 1) - np.bincount(last + 1, minlength=_CELLS + 1)
    edges = np.flatnonzero(np.diff(change.cumsum() > 0, prepend=False))
    return [(a, b - a) for a, b in _across(scan.axis, scan.first + size * edges).reshape(-1, 2)]


def _across(axis: Axis, places: Array) -> Array:
    """Return positions. Matplotlib counts dates in days since 1970."""
    return (axis.origin + places * axis.step) / (_DAY if axis.dated else 1)


def _label_positions(ax: Axes, axis: Axis) -> None:
    if axis.dated:
        zone = axis.positions([0]).tz
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(zone))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
    else:
        ax.ticklabel_format(axis="x", scilimits=(-4, 9), useOffset=False)
        name = shortened(axis.column or axis.unit, 40)
        ax.set_xlabel(name, color=MUTED, **as_text([name]))


def draw_close_ups(close_ups: Sequence[CloseUp], channels: Sequence[str], ax: Axes) -> None:
    """Draw a panel for each, with events in blue above the signal and marks in orange below."""
    n_rows = -(-len(close_ups) // _COLUMNS)
    n_channels = max(len(one.envelope.low) for one in close_ups)
    canvas: Any = ax.figure
    ax.remove()
    panels = canvas.subplots(n_rows, _COLUMNS, squeeze=False).ravel()
    names = [shortened(name, 14) for name in channels[:n_channels]]
    for k, (panel, one) in enumerate(zip(panels, close_ups, strict=False)):
        styled_axes(panel, WIDTH, n_rows * (1.5 + 0.2 * n_channels))
        _draw_close_up(panel, one, n_channels)
        shown = names if k % _COLUMNS == 0 else []
        panel.set_yticks(np.arange(len(shown)) + 0.5, shown, size=8, **as_text(shown))
    for panel in panels[len(close_ups) :]:
        panel.set_axis_off()


def _draw_close_up(ax: Axes, one: CloseUp, n_channels: int) -> None:
    axis, middle = one.scan.axis, (one.first + one.last) / 2
    first, last = max(one.first, one.scan.first - 1), min(one.last, one.scan.last + 1)
    line, edge = one.envelope.line(), 0.07 * max(n_channels, 2)

    def across(places: Any) -> Array:
        return (np.asarray(places) - middle) * axis.step

    def shade(start: Array, end: Array, top: float, height: float, colour: str) -> None:
        near, least = (end >= first) & (start <= last), (last - first) / 120
        bars = zip(across(start[near] - least), across(end[near] + least), strict=True)
        ax.broken_barh([(a, b - a) for a, b in bars], (top, height), color=colour, lw=0)

    if len(line.values):
        _draw_channels(ax, across(line.places), line.values)
    shade(one.scan.events.start, one.scan.events.end, -edge, edge, BLUE)
    if one.marks is not None:
        shade(one.marks.start, one.marks.end, n_channels, edge, ORANGE)
    shade(*_ends(one.scan.doubts), 0, n_channels, _GREY)
    ax.set(xlim=across([first, last]), ylim=(n_channels + edge, -edge), facecolor="#f3f5f7")
    ax.locator_params(axis="x", nbins=4)
    ax.tick_params(labelsize=8)
    ax.set_title(one.title, size=8.5, loc="left", **as_text([one.title]))
