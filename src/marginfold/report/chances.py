"""Plots of held-out probabilities: precision against recall, and calibration."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from sklearn.metrics import precision_recall_curve

from marginfold.evaluation.estimate import Estimate
from marginfold.evaluation.interval import wilson
from marginfold.report.canvas import (
    BLUE,
    COLOURS,
    MUTED,
    WIDTH,
    as_text,
    name_lines,
    shortened,
    styled_axes,
)
from marginfold.report.markup import Markup, figure, section

_N_BINS, _ROWS_IN_BIN = 10, 20
_MOST_POINTS = 1000


def probabilities(estimate: Estimate) -> Markup:
    """Return the section with both plots."""
    if estimate.chances is None or not estimate.chances.ranked:
        return Markup()
    return section(
        "Thresholds and probabilities",
        "A lower threshold finds more of a class (recall), but fewer of its alarms are right "
        "(precision). Probabilities can be taken at their word where they follow the diagonal.",
        figure("Precision against recall", draw_precision_recall, estimate),
        figure("Calibration", draw_calibration, estimate),
    )


def draw_precision_recall(estimate: Estimate, ax: Axes | None = None) -> Axes:
    """Draw the curves of the rarest classes, each with a dot for the model's own answers."""
    chances, ax = estimate.chances, _unit_axes(ax)
    assert chances is not None
    shown, lines = sorted(chances.ranked, key=estimate.counts.__getitem__)[: len(COLOURS)], []
    for k, colour in zip(shown, COLOURS, strict=False):
        curve = precision_recall_curve(chances.truth == k, chances.probabilities[:, k])
        precision, recall = (a[-2 :: -(len(a) // _MOST_POINTS + 1)] for a in curve[:2])
        lines += ax.step(np.r_[0, recall], np.r_[precision[0], precision], color=colour)
        ax.plot(estimate.recalls[k], estimate.precisions[k], "o", color=colour, mec="white", ms=9)
    guess = ""
    if len(shown) == 1:
        ax.axhline(np.mean(chances.truth == shown[0]), color=MUTED, linestyle="--", linewidth=1)
        guess = ". Dashed: guessing"
    name_lines(ax, lines, estimate.classes[shown])
    part = f" of the {len(shown)} rarest classes" * (len(shown) < len(chances.ranked))
    ax.set_xlabel(f"Recall{part}. Dot: the model's answers{guess}", color=MUTED)
    ax.set_ylabel("Precision", color=MUTED)
    return ax


def draw_calibration(estimate: Estimate, ax: Axes | None = None) -> Axes:
    """Draw how often the rarer of two classes, or else the likeliest, was the true one."""
    chances, ax = estimate.chances, _unit_axes(ax)
    assert chances is not None
    is_two = len(estimate.classes) == 2
    named = chances.ranked[0] if is_two else chances.probabilities.argmax(axis=1)
    given = chances.probabilities[np.arange(len(chances.truth)), named]
    n_bins = np.clip(len(given) // _ROWS_IN_BIN, 3, _N_BINS)
    bins = np.unique(np.minimum(given * n_bins, n_bins - 1).astype(int), return_inverse=True)[1]
    counts = np.bincount(bins)
    means, shares = (
        np.bincount(bins, values) / counts for values in (given, chances.truth == named)
    )
    lows, highs = np.transpose([wilson(*one) for one in zip(shares, counts, strict=True)])
    ax.plot([0, 1], [0, 1], color=MUTED, linestyle="--", linewidth=1)
    ax.vlines(means, lows, highs, BLUE, linewidth=7, alpha=0.3)
    ax.plot(means, shares, "o-", color=BLUE)
    whose = shortened(estimate.classes[named], 40) if is_two else "the answer"
    ax.set_xlabel(f"Probability given to {whose}", color=MUTED, **as_text([whose]))
    ax.set_ylabel("How often it was true, and 95% interval", color=MUTED)
    return ax


def _unit_axes(ax: Axes | None) -> Axes:
    ax = styled_axes(ax, WIDTH, 3.6, grid="both")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.03, 1.03))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return ax
