"""Plot a few sensor windows of each class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from marginfold.features.gaps import extents_of
from marginfold.report.canvas import COLOURS, MUTED, number
from marginfold.report.cells import Grid, on_one_scale
from marginfold.runtime.arrays import Array

# About the number of dots across the figure.
_POINTS_PER_ROW = 1200
# A line that runs its full height this often across the figure is a solid block. At the second
# figure, each stroke stands apart, if no other line lies over it.
_SOLID, _CLEAR = 130, 50
_SHORTEST_CLOSE_UP = 32


def plot_windows(
    X: Any,
    y: Any,
    *,
    channel_names: Sequence[str] | None = None,
    n_windows: int = 3,
    rate: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a few windows in a grid, with a row for each class and a column for each channel.

    A channel has one vertical scale for all classes. The 30 largest classes and the first
    8 channels are shown. Of a waveform that is too fast to be read whole, each window shows the
    stretch around its largest swing, one below the other.

    Parameters
    ----------
    X : array-like of shape (n_windows, n_channels, n_times) or (n_windows, n_times)
        The windows. They may be a list of unequal lengths, or padded with NaN.
    y : array-like of shape (n_windows,)
        Their classes.
    channel_names : sequence of str, optional
        A name for each channel.
    n_windows : int, default=3
        Windows for each class, spread evenly over its rows.
    rate : float, optional
        Samples a second, to give the width of a cell in seconds.
    ax : Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    Axes
    """
    grid = Grid.of(X, y, channel_names)
    examples = grid.examples(n_windows)
    rows = np.repeat(np.arange(len(examples)), [len(own) for own in examples])
    turns = np.concatenate([np.arange(len(own)) for own in examples])
    windows = grid.windows[np.concatenate(examples)].astype(float)
    n_times = int(extents_of(windows).lengths.max())
    strokes = _strokes(windows := windows[:, :, :n_times])
    close_up = min(n_times, max(_SHORTEST_CLOSE_UP, round(n_times * _CLEAR / max(strokes, 1))))
    span = n_times if strokes < _SOLID else close_up

    points = _POINTS_PER_ROW // len(grid.channels)
    heights = on_one_scale(_outline(_close_ups(windows, span), points))
    if strokes > _CLEAR:  # Waves out of step would hide each other.
        heights = (turns.max() - turns[:, None, None] + heights) / (turns.max() + 1)
    ax = grid.axes(ax)
    grid.draw(ax, rows, heights, [COLOURS[turn % len(COLOURS)] for turn in turns])
    width = f"{span:,} of {n_times:,} samples" if span < n_times else f"{n_times:,} samples"
    seconds = f" ({number(span / rate)} s)" if rate else ""
    ax.set_xlabel(f"{width}{seconds} in each cell{grid.shown}", color=MUTED)
    return ax


def _strokes(windows: Array) -> float:
    """Return how often a window's lines run their full height, across the figure."""
    ranges = np.fmax.reduce(windows, axis=2) - np.fmin.reduce(windows, axis=2)
    paths = np.nansum(np.abs(np.diff(windows)), axis=2)
    return float(windows.shape[1] * np.median(paths / np.where(ranges > 0, ranges, np.inf)))


def _close_ups(windows: Array, span: int) -> Array:
    """Return the stretch around each window's largest swing, in any channel."""
    swings = np.nan_to_num(np.abs(np.diff(on_one_scale(windows), prepend=np.nan))).max(axis=1)
    lengths = extents_of(windows).lengths
    starts = np.maximum(np.minimum(swings.argmax(axis=1) - span // 2, lengths - span), 0)
    return np.take_along_axis(windows, (starts[:, None] + np.arange(span))[:, None], axis=2)


def _outline(windows: Array, n_points: int) -> Array:
    """Thin long windows to the extremes of each stretch."""
    if windows.shape[2] <= n_points:
        return windows
    starts = np.arange(n_points // 2) * windows.shape[2] // (n_points // 2)
    extremes = [extreme.reduceat(windows, starts, axis=2) for extreme in (np.fmin, np.fmax)]
    return np.stack(extremes, axis=-1).reshape(*windows.shape[:2], -1)
