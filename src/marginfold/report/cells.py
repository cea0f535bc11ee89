"""A grid with a row for each class and a column for each channel, for plots of windows.

It is one collection of lines in one pair of axes: a grid of axes would take seconds to draw.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from marginfold.estimators.signals import as_windows
from marginfold.report.canvas import MAX_CLASSES, WIDTH, PageFigure, name_ticks, styled_axes
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError

_MAX_CHANNELS = 8
# The parts of a cell's width and height that its lines take.
_ACROSS, _UP = 0.92, 0.84


@dataclass(frozen=True)
class Grid:
    """The windows' first channels with their names, and the largest classes with their rows.

    `shown` ends a caption with what there was no room for.
    """

    windows: Array
    channels: Sequence[str]
    classes: Array
    members: list[Array]
    shown: str

    @classmethod
    def of(cls, X: Any, y: Any, channel_names: Sequence[str] | None) -> "Grid":
        """Choose what there is room for."""
        X = as_windows(X, "A plot")
        if len(X) != len(y):
            raise InputError(f"Expected {len(y)} windows, one for each label, not shape {X.shape}.")
        codes, classes = pd.factorize(np.asarray(y), sort=True)
        largest = np.sort(np.argsort(-np.bincount(codes), kind="stable")[:MAX_CLASSES])
        count = min(X.shape[1], _MAX_CHANNELS)
        names = [f"channel {k}" for k in range(count)] if channel_names is None else channel_names
        parts = (len(largest), len(classes), "classes"), (count, X.shape[1], "channels")
        shown = "".join(f"; {n} of {total} {noun}" for n, total, noun in parts if n < total)
        members = [np.flatnonzero(codes == code) for code in largest]
        return cls(X[:, :count], names[:count], classes[largest], members, shown)

    def examples(self, count: int) -> list[Array]:
        """Return the positions of up to `count` windows of each class, spread evenly."""
        counts = (min(count, len(rows)) for rows in self.members)
        return [
            rows[(2 * np.arange(n) + 1) * len(rows) // (2 * n)]
            for rows, n in zip(self.members, counts, strict=True)
        ]

    def axes(self, ax: Axes | None) -> Axes:
        """Return axes with the empty cells and their names."""
        n_rows, n_columns = len(self.classes), len(self.channels)
        ax = styled_axes(ax, WIDTH, 0.7 + n_rows * min(1.3, max(0.42, 5 / n_rows)))
        ax.set_facecolor("#f3f5f7")
        ax.set(xlim=(-0.5, n_columns - 0.5), ylim=(n_rows - 0.49, -0.51))
        slant = {"rotation": 25, "ha": "left", "rotation_mode": "anchor"}
        crowded = max(len(str(name)) for name in self.channels) * n_columns > 80
        ax.xaxis.set_ticks_position("top")
        name_ticks(ax.xaxis, self.channels, 28, **(slant if crowded else {}))
        name_ticks(ax.yaxis, self.classes)
        edges: dict[str, Any] = {"color": "white", "linewidth": 3}
        for edge in np.arange(n_rows + 1) - 0.5:
            ax.axhline(edge, **edges)
        for edge in np.arange(n_columns + 1) - 0.5:
            ax.axvline(edge, **edges)
        return ax

    def across(self, shares: Array) -> Array:
        """Return where shares of a cell's width lie, shaped (channels, shares)."""
        return np.arange(len(self.channels))[:, None] + _ACROSS * (shares - 0.5)

    def draw(self, ax: Axes, rows: Array, heights: Array, colours: Sequence[str]) -> None:
        """Draw a line in each cell of some `rows`, from `heights` between 0 and 1."""
        across = self.across(np.linspace(0, 1, heights.shape[2]))
        up = rows[:, None, None] - _UP * (heights - 0.5)
        lines = np.stack(np.broadcast_arrays(across, up), axis=-1).reshape(-1, up.shape[2], 2)
        # A page holds a fine image that the browser smooths: with few colours it compresses well.
        smooth = not isinstance(ax.figure, PageFigure)
        style: dict[str, Any] = {"linewidths": 0.6, "antialiaseds": smooth, "rasterized": True}
        each = np.repeat(colours, len(self.channels)).tolist()
        ax.add_collection(LineCollection(list(lines), colors=each, **style), autolim=False)


def on_one_scale(values: Array) -> Array:
    """Bring each channel of an array of three axes to heights between 0 and 1."""
    low, high = (f.reduce(values, axis=(0, 2), keepdims=True) for f in (np.fmin, np.fmax))
    return 0.5 + (values - (low + high) / 2) / np.where(high > low, high - low, 1)
