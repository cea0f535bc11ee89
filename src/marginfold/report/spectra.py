"""Plot the mean spectrum of each class of windows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import fft

from marginfold.features.gaps import filled
from marginfold.report.canvas import BLUE, MUTED, number
from marginfold.report.cells import Grid, on_one_scale
from marginfold.runtime.arrays import Array
from marginfold.runtime.parameters import check_number

# More windows of a class would not change its mean visibly, nor more samples the picture.
_N_WINDOWS, _SEGMENT = 60, 1024
# What lies further below a channel's peak is mostly rounding.
_DECIBELS = 80


def plot_spectra(
    X: Any,
    y: Any,
    rate: float,
    *,
    channel_names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each class's mean power in decibels against hertz, over the mean of all classes.

    The grid is that of `plot_windows`, and a channel has one vertical scale for all classes.

    Parameters
    ----------
    X : array-like of shape (n_windows, n_channels, n_times) or (n_windows, n_times)
        The windows. They may be a list of unequal lengths, or padded with NaN.
    y : array-like of shape (n_windows,)
        Their classes.
    rate : float
        Samples a second.
    channel_names : sequence of str, optional
        A name for each channel.
    ax : Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    Axes
    """
    rate, grid = check_number("rate", rate, 0, ends="()"), Grid.of(X, y, channel_names)
    size = min(_SEGMENT, grid.windows.shape[2] + grid.windows.shape[2] % 2)
    powers = np.array([_mean_power(grid.windows[own], size) for own in grid.examples(_N_WINDOWS)])
    floor = powers.max(axis=(0, 2), keepdims=True) * 10 ** (-_DECIBELS / 10) + 1e-300
    heights = on_one_scale(np.log(np.maximum(powers, floor)))

    ax, rows = grid.axes(ax), np.arange(len(heights))
    grid.draw(
        ax, rows, np.broadcast_to(heights.mean(axis=0), heights.shape), ["#aab3bc"] * len(rows)
    )
    grid.draw(ax, rows, heights, [BLUE] * len(rows))
    locator = MaxNLocator(max(2, 10 // len(grid.channels)), steps=[1, 2, 5, 10])
    hertz = np.array(locator.tick_values(0, rate / 2))
    # A label at a cell's very end would run into the next cell's 0.
    hertz = hertz[hertz <= rate / 2 * (1 if len(grid.channels) == 1 else 0.85)]
    scale = ax.secondary_xaxis("bottom")
    scale.set_ticks(
        grid.across(2 * hertz / rate).ravel(), [*map(number, hertz)] * len(grid.channels)
    )
    scale.tick_params(labelsize=8, color=MUTED)
    scale.spines["bottom"].set_visible(False)
    scale.set_xlabel(f"Hz, up to {number(rate / 2)} in each cell{grid.shown}", color=MUTED)
    return ax


def _mean_power(windows: Array, size: int) -> Array:
    """Average the tapered segments of all windows, as Welch does. Short ones get zeros added."""
    whole, lengths = filled(windows)
    total, count = np.zeros((windows.shape[1], size // 2 + 1)), 0
    for window, length in zip(whole, lengths, strict=True):
        taper = np.hanning(min(size, length) + 2)[1:-1]
        segments = window[:, : length - length % len(taper)].reshape(len(window), -1, len(taper))
        segments = (segments - segments.mean(axis=2, keepdims=True)) * taper
        total += np.sum(np.abs(fft.rfft(segments, size)) ** 2, axis=1) / np.sum(taper**2)
        count += segments.shape[1]
    return total / count
