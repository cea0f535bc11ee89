"""Plot a few sensor windows of each class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from marginfold.report.canvas import (
    COLOURS,
    MAX_CLASSES,
    MUTED,
    WIDTH,
    PageFigure,
    name_ticks,
    styled_axes,
)
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError

_MAX_CHANNELS = 8
# About the number of dots across the figure.
_POINTS_PER_ROW = 1200


def plot_windows(
    X: Any,
    y: Any,
    *,
    channel_names: Sequence[str] | None = None,
    n_windows: int = 3,
    ax: Axes | None = None,
) -> Axes:
    """Plot a few windows in a grid, with a row for each class and a column for each channel.

    A channel has one vertical scale for all classes. The 30 largest classes and the first
    8 channels are shown.

    Parameters
    ----------
    X : array-like of shape (n_windows, n_channels, n_times) or (n_windows, n_times)
        The windows.
    y : array-like of shape (n_windows,)
        Their classes.
    channel_names : sequence of str, optional
        A name for each channel.
    n_windows : int, default=3
        Windows for each class, spread evenly over its rows.
    ax : Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    Axes
    """
    X = np.asarray(X)
    X = X[:, None] if X.ndim == 2 else X
    if X.ndim != 3 or len(X) != len(y):
        raise InputError(f"Expected {len(y)} windows, one for each label, not shape {X.shape}.")
    codes, classes = pd.factorize(np.asarray(y), sort=True)
    shown = np.sort(np.argsort(-np.bincount(codes), kind="stable")[:MAX_CLASSES])
    examples = [_spread(np.flatnonzero(codes == code), n_windows) for code in shown]
    n_channels = min(X.shape[1], _MAX_CHANNELS)
    times, values = _outline(
        X[np.concatenate(examples), :n_channels], _POINTS_PER_ROW // n_channels
    )

    # One collection in one pair of axes: a grid of axes would take seconds to draw.
    low, high = values.min(axis=(0, 2), keepdims=True), values.max(axis=(0, 2), keepdims=True)
    heights = 0.84 * (values - (low + high) / 2) / np.where(high > low, high - low, 1)
    rows = np.repeat(np.arange(len(shown)), [len(own) for own in examples])
    across = np.arange(n_channels)[:, None] + 0.92 * (times - 0.5)
    points = np.stack(np.broadcast_arrays(across, rows[:, None, None] - heights), axis=-1)
    colours = [COLOURS[k % len(COLOURS)] for own in examples for k in range(len(own))]

    ax = styled_axes(ax, WIDTH, 0.7 + len(shown) * min(0.9, max(0.42, 5 / len(shown))))
    lines = list(points.reshape(-1, len(times), 2))
    # A page holds a fine image that the browser smooths: with few colours it compresses well.
    smooth = not isinstance(ax.figure, PageFigure)
    style: dict[str, Any] = {"linewidths": 0.6, "antialiaseds": smooth, "rasterized": True}
    ax.add_collection(
        LineCollection(lines, colors=np.repeat(colours, n_channels).tolist(), **style)
    )
    ax.set_facecolor("#f3f5f7")
    ax.hlines(np.arange(len(shown) + 1) - 0.5, -0.5, n_channels - 0.5, "white", linewidth=3)
    ax.vlines(np.arange(n_channels + 1) - 0.5, -0.5, len(shown) - 0.5, "white", linewidth=3)
    ax.set(xlim=(-0.5, n_channels - 0.5), ylim=(len(shown) - 0.49, -0.51))
    names = [f"channel {k}" for k in range(n_channels)] if channel_names is None else channel_names
    slant = {"rotation": 25, "ha": "left", "rotation_mode": "anchor"}
    crowded = max(len(str(name)) for name in names[:n_channels]) * n_channels > 80
    ax.xaxis.set_ticks_position("top")
    name_ticks(ax.xaxis, names[:n_channels], 28, **(slant if crowded else {}))
    name_ticks(ax.yaxis, classes[shown])
    ax.set_xlabel(
        f"{X.shape[2]:,} samples in each cell; {len(shown)} of {len(classes)} classes, "
        f"{n_channels} of {X.shape[1]} channels",
        color=MUTED,
    )
    return ax


def _spread(rows: Array, count: int) -> Array:
    count = min(count, len(rows))
    return rows[(2 * np.arange(count) + 1) * len(rows) // (2 * count)]


def _outline(windows: Array, n_points: int) -> tuple[Array, Array]:
    """Return times from 0 to 1 and values. Long windows keep each stretch's extremes."""
    n_times = windows.shape[2]
    if n_times > n_points:
        starts = np.arange(n_points // 2) * n_times // (n_points // 2)
        extremes = [
            extreme.reduceat(windows, starts, axis=2) for extreme in (np.minimum, np.maximum)
        ]
        windows = np.stack(extremes, axis=-1).reshape(*windows.shape[:2], -1)
    return np.linspace(0, 1, windows.shape[2]), windows.astype(float)
