"""Plots of a search: the held-out error of each candidate, and the rows that screening removed."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullLocator, PercentFormatter

from marginfold.evaluation.candidates import Tried, candidates_of, measure_of
from marginfold.report.canvas import (
    COLOURS,
    MAX_CLASSES,
    MUTED,
    WIDTH,
    name_lines,
    number,
    styled_axes,
)
from marginfold.report.models import Part, last_step, parts_of
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError

# A curve runs along the first of these that was searched, and each value of the second gets one.
_ALONG = {"C": "C", "max_iter": "Iteration"}
_ACROSS = {"tau": "τ", "alpha": "ridge"}
_MAX_LINES_IN_LEGEND = 12
_NOT_RECORDED = (
    "Nothing to show: this model's search does not record the rows that it screened.\n"
    "SVMClassifierCV does, as do train --select and compare."
)


def plot_tuning(model: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the search's error against C for each tau, or against Ho–Kashyap's iteration.

    A dot marks the choice. A kernel is shown at its chosen gamma. With a `scoring` other than
    accuracy, the score is plotted. An Auto estimator has a curve for each kind of SVM that it
    tried, and a dot for each that it kept.

    Parameters
    ----------
    model : estimator
        A fitted `SVMClassifierCV` or `HoKashyapClassifierCV`, or a model from `marginfold train`,
        a pipeline or a `OneVsRestClassifier` that ends in one.
    ax : Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    Axes
    """
    if tried := candidates_of(last_step(model)):
        return _draw_candidates(last_step(model), tried, ax)
    parts = _searched_parts(model, "mean_test_score")
    scoring = parts[0].classifier.scoring
    scores = [part.classifier.cv_results_["mean_test_score"] for part in parts]
    if scoring in (None, "accuracy"):
        ax = _draw_curves(parts, [1 - values for values in scores], "Error in the search", ax)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        low, high = ax.get_ylim()
        ax.set_ylim(max(low, -0.04 * high), high)
        return ax
    return _draw_curves(parts, scores, scoring if isinstance(scoring, str) else "Score", ax)


def plot_screening(model: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the share of rows that safe screening removed, against C for each tau.

    Parameters
    ----------
    model : estimator
        A fitted `SVMClassifierCV`, or a model that ends in one, as for `plot_tuning`. The default
        search of an Auto estimator does not record this, and the axes then say so.
    ax : Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    Axes
    """
    if candidates_of(last_step(model)) and not has_results(model, "screened"):
        ax = styled_axes(ax, WIDTH, 1.0)
        ax.text(0.5, 0.5, _NOT_RECORDED, ha="center", va="center", transform=ax.transAxes)
        ax.set_axis_off()
        return ax
    parts = _searched_parts(model, "screened")
    shares = [part.classifier.cv_results_["screened"] for part in parts]
    ax = _draw_curves(parts, shares, "Rows screened", ax)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylim(-0.02, 1.02)
    return ax


def has_results(model: Any, key: str) -> bool:
    """Whether the model comes from a search that recorded `key`."""
    return all(key in getattr(part.classifier, "cv_results_", ()) for part in parts_of(model))


def _searched_parts(model: Any, key: str) -> list[Part]:
    if not has_results(model, key):
        raise InputError(f"This plot needs a model that tuned itself, with {key!r} in cv_results_.")
    return parts_of(model)[:MAX_CLASSES]


def _draw_candidates(search: Any, tried: list[Tried], ax: Axes | None) -> Axes:
    ax, (measure, sign) = styled_axes(ax, WIDTH, 3.0, grid="y"), measure_of(search)
    Cs, values = search.cv_results_["param_C"], sign * search.cv_results_["mean_test_score"]
    lines = []
    for one, colour in zip(tried, cycle(COLOURS)):
        places = one.places[np.argsort(Cs[one.places])]
        lines += ax.plot(Cs[places], values[places], ".-", color=colour, linewidth=1.6)
        if one.share:
            _mark(ax, Cs[one.best], values[one.best], colour)
    name_lines(ax, lines, [one.title for one in tried], limit=50)
    return _labelled(ax, "C", f"Held-out {measure}")


def _mark(ax: Axes, x: float, y: float, colour: Any) -> None:
    ax.plot(x, y, "o", color=colour, mec="white", ms=8, zorder=3, clip_on=False)


def _draw_curves(parts: list[Part], values: list[Array], label: str, ax: Axes | None) -> Axes:
    """Colour the curves by the second parameter if it varies, and otherwise by class."""
    ax = styled_axes(ax, WIDTH, 3.0, grid="y")
    along = next(name for name in _ALONG if name in parts[0].classifier.best_params_)
    curves = [
        (setting or part.label, part.classifier, own, candidates)
        for part, own in zip(parts, values, strict=True)
        for setting, candidates in _candidates_by_curve(part.classifier, along)
    ]
    names = list(dict.fromkeys(name for name, *_ in curves))
    many = len(names) > len(COLOURS)
    palette = colormaps["viridis"](np.linspace(0, 0.9, len(names))) if many else COLOURS
    lines = {}
    for name, search, own, candidates in curves:
        colour = palette[names.index(name)]
        x = np.asarray(search.cv_results_[f"param_{along}"], float)
        width = 1.6 if len(curves) <= len(COLOURS) else 0.9
        (lines[name],) = ax.plot(x[candidates], own[candidates], color=colour, linewidth=width)
        if (best := search.best_index_) in candidates:
            _mark(ax, x[best], own[best], colour)
    if 1 < len(names) <= _MAX_LINES_IN_LEGEND:
        name_lines(ax, list(lines.values()), names)
    return _labelled(ax, _ALONG[along], label)


def _labelled(ax: Axes, along: str, label: str) -> Axes:
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xlabel(along, color=MUTED)
    ax.set_ylabel(label, color=MUTED, labelpad=10)
    return ax


def _candidates_by_curve(search: Any, along: str) -> list[tuple[str, Array]]:
    """Return each curve's setting and candidates, with other parameters at their chosen values."""
    grid = {name: np.asarray(search.cv_results_[f"param_{name}"]) for name in search.best_params_}
    candidates = np.argsort(grid[along], kind="stable")
    for name in grid.keys() - {along, *_ACROSS}:
        candidates = candidates[grid[name][candidates] == grid[name][search.best_index_]]
    for name, symbol in _ACROSS.items():
        if len(settings := np.unique(grid.get(name, []))) > 1:
            return [
                (f"{symbol} = {number(setting)}", candidates[grid[name][candidates] == setting])
                for setting in settings
            ]
    return [("", candidates)]
