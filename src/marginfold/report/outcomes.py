"""Plots of held-out predictions: shares with their intervals, and the confusion matrix."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import PercentFormatter
from sklearn.metrics import confusion_matrix
from sklearn.utils.multiclass import unique_labels

from marginfold.evaluation.estimate import Estimate
from marginfold.report.canvas import (
    BLUE,
    INK,
    MAX_CLASSES,
    MUTED,
    ORANGE,
    WIDTH,
    inches,
    name_ticks,
    shortened,
    styled_axes,
)
from marginfold.runtime.arrays import Array
from marginfold.tuning.structure import given_structure

_N_ERRORS_WRITTEN = 150
_SHADES = LinearSegmentedColormap.from_list("shades", [ORANGE, "#fbfcfd", BLUE], N=255)


def plot_accuracy(
    y_true: Any, predictions: Mapping[str, Any], *, groups: Any = None, ax: Axes | None = None
) -> Axes:
    """Plot each method's accuracy with its 95% interval, beside the share of the largest class.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true classes.
    predictions : mapping of str to array-like of shape (n_samples,)
        Each method's name and held-out predictions, such as those of `cross_val_predict`.
    groups : array-like of shape (n_samples,), optional
        Related rows, which widen the intervals.
    ax : Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    Axes
    """
    classes = unique_labels(y_true, *predictions.values())
    truth = classes.searchsorted(y_true)
    units = given_structure(groups, len(truth)).units()
    estimates = {
        name: Estimate.of(classes, truth, classes.searchsorted(y), units)
        for name, y in predictions.items()
    }
    return draw_accuracies(estimates, ax)


def draw_accuracies(estimates: Mapping[str, Estimate], ax: Axes | None = None) -> Axes:
    """Draw `plot_accuracy` for estimates on the same rows."""
    names, majority = list(estimates), next(iter(estimates.values())).majority_accuracy
    accuracies = [estimate.accuracy for estimate in estimates.values()]
    ax = styled_axes(ax, WIDTH, 0.85 + 0.36 * len(names), grid="x")
    places = np.arange(len(names))
    lows, highs = np.transpose([estimate.interval for estimate in estimates.values()])
    ax.hlines(places, lows, highs, BLUE, linewidth=7, alpha=0.3)
    ax.plot(accuracies, places, "o", color=BLUE, clip_on=False)
    for place, accuracy in enumerate(accuracies):
        ax.text(1.02, place, f"{accuracy:.1%}", transform=ax.get_yaxis_transform(), va="center")
    ax.axvline(majority, color=MUTED, linestyle="--", linewidth=1)
    name_ticks(ax.yaxis, names, 36)
    left = min(majority, lows.min())
    ax.set(xlim=(max(0, left - 0.1 * (1 - left)), 1), ylim=(len(names) - 0.5, -0.5))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel("Accuracy and 95% interval. Dashed: always the largest class", color=MUTED)
    return ax


def plot_confusion(y_true: Any, y_pred: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the counts of rows by true and predicted class, shaded by share of the true class.

    Of more than 30 classes, the 30 that take part in most errors are shown.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        The true and the predicted classes.
    ax : Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    Axes
    """
    return draw_confusion(confusion_matrix(y_true, y_pred), unique_labels(y_true, y_pred), ax)


def draw_confusion(confusion: Array, classes: Array, ax: Axes | None = None) -> Axes:
    """Draw `plot_confusion` from counts that are already known."""
    errors = confusion.sum(axis=0) + confusion.sum(axis=1) - 2 * confusion.diagonal()
    shown = np.sort(np.argsort(-errors, kind="stable")[:MAX_CLASSES])
    n, counts = len(shown), confusion[np.ix_(shown, shown)]
    totals = np.maximum(1, confusion.sum(axis=1))[shown]
    margin = inches(shortened(name, 28) for name in classes[shown])
    side = min(1.2 + 0.5 * n, 7.0)
    slanted = margin > 0.85 * side / n
    ax = styled_axes(ax, side + margin + 1.3, 0.75 * side + 0.7 + slanted * 0.7 * margin)

    # The root makes rare errors visible; the sign gives errors their own colour.
    shades = np.sqrt(counts / totals[:, None]) * (2 * np.eye(n) - 1)
    ax.imshow(shades, cmap=_SHADES, vmin=-1, vmax=1, interpolation="none", aspect="auto")
    _write_counts(ax, counts, np.abs(shades) > 0.7, size=min(10.0, max(6.0, 130 / n)))
    for draw_lines in (ax.hlines, ax.vlines):
        draw_lines(np.arange(n - 1) + 0.5, -0.5, n - 0.5, "white", linewidth=1.5)
    recalls = (
        f"{confusion[k, k] / confusion[k].sum():.0%}" if confusion[k].any() else "–" for k in shown
    )
    for row, recall in enumerate(recalls):
        ax.text(1.015, row, recall, transform=ax.get_yaxis_transform(), va="center", size=9)
    ax.text(1.015, 1.01, "Recall", transform=ax.transAxes, va="bottom", size=9, color=MUTED)

    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    name_ticks(ax.xaxis, classes[shown], 28, **slant)
    name_ticks(ax.yaxis, classes[shown])
    part = f" (the {n} most confused of {len(classes)})" if n < len(classes) else ""
    rare = "; rare errors are only shaded" * bool(np.count_nonzero(counts) - n > _N_ERRORS_WRITTEN)
    ax.set_xlabel(f"Predicted class{part}{rare}", color=MUTED)
    ax.set_ylabel("True class", color=MUTED)
    return ax


def _write_counts(ax: Axes, counts: Array, dark: Array, size: float) -> None:
    """Label the cells. In a large matrix zeros go unlabelled, and so do the rarest errors."""
    n = len(counts)
    labelled = np.eye(n, dtype=bool) | (n <= 6)
    errors = np.where(labelled, 0, counts).ravel()
    largest = np.argsort(-errors, kind="stable")[:_N_ERRORS_WRITTEN]
    labelled.flat[largest[errors[largest] > 0]] = True
    for row, column in np.argwhere(labelled):
        count = counts[row, column]
        text = f"{count / 1000:.0f}k" if n > 8 and count >= 1000 else f"{count:,}"
        colour = "white" if dark[row, column] else INK
        ax.text(column, row, text, ha="center", va="center", size=size, c=colour, in_layout=False)
