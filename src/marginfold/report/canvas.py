"""What every plot shares: its axes, its colours, and drawing users' names as plain text."""

import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from marginfold.io.safe_text import safe

INK, MUTED, FAINT = "#1c2733", "#66727f", "#e3e7eb"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
BLUE, ORANGE = COLOURS[:2]
WIDTH = 8.0
# More rows of names than this cannot be read in one figure.
MAX_CLASSES = 30


class PageFigure(Figure):
    """A figure that, unlike a user's own, takes its size from the plot."""


def styled_axes(ax: Axes | None, width: float, height: float, grid: Any = None) -> Axes:
    """Return `ax`, or new axes of this size in inches, with light lines along the axis `grid`."""
    if ax is None:
        from matplotlib import pyplot  # A report needs no window system, so it never gets here.

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    elif isinstance(ax.figure, PageFigure):
        ax.figure.set_size_inches(width, height)
    for spine in ax.spines.values():
        spine.set_visible(False)
    ax.tick_params(which="both", length=0, labelcolor=INK, labelsize=9, pad=5)
    if grid:
        ax.grid(axis=grid, color=FAINT)
        ax.set_axisbelow(True)
    return ax


def name_ticks(axis: Any, names: Iterable[object], limit: int = 28, **style: Any) -> None:
    """Put users' names at 0, 1, 2, ... on an axis."""
    labels = [shortened(name, limit) for name in names]
    axis.set_ticks(range(len(labels)), labels, **as_text(labels), **style)


def name_lines(ax: Axes, lines: Sequence[Any], names: Iterable[object], limit: int = 20) -> None:
    """Add a legend of users' names above the axes."""
    labels = [shortened(name, limit) for name in names]
    # A legend drops labels that start with an underscore, so they are set afterwards.
    legend = ax.legend(
        lines,
        ["name"] * len(lines),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=max(2, 100 // (8 + sum(map(len, labels)) // len(labels))),
        frameon=False,
        fontsize=9,
        borderaxespad=0.2,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **as_text(labels))


def number(value: float) -> str:
    """Write a setting to three figures, with no exponent unless it is tiny or huge."""
    return f"{float(f'{value:.3g}'):,g}"


def shortened(name: object, limit: int) -> str:
    """Return one line about `limit` letters wide, cut in the middle since names differ at ends."""
    text = safe(name)
    if (width := _width(text)) <= limit:
        return text
    half = max(1, len(text) * (limit - 1) // width // 2)
    return f"{text[:half]}…{text[-half:]}"


def inches(labels: Iterable[str]) -> float:
    """Estimate the width of the longest label, to size a figure before it is drawn."""
    return 0.07 * max(map(_width, labels))


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def as_text(labels: Iterable[str]) -> dict[str, Any]:
    """Return text properties that turn off mathtext and TeX, with fonts that have every letter."""
    letters = frozenset(ord(letter) for label in labels for letter in label if not letter.isascii())
    families = [*matplotlib.rcParams["font.family"], *_fallback_families(letters)]
    return {"parse_math": False, "usetex": False, "fontfamily": families}


@lru_cache(maxsize=32)
def _fallback_families(letters: frozenset[int]) -> list[str]:
    """Matplotlib falls back only to fonts that it is told of, so find some that are installed."""
    missing = set(letters)
    if missing:
        missing -= _letters_in(font_manager.findfont(font_manager.FontProperties()))
    families = []
    upright = (font for font in font_manager.fontManager.ttflist if font.style == "normal")
    for font in sorted(upright, key=lambda font: ("Sans" not in font.name, font.name)):
        if not missing:
            break
        # Matplotlib's Last Resort font claims every letter, and draws boxes.
        if "Last Resort" not in font.name and (found := missing & _letters_in(font.fname)):
            families.append(font.name)
            missing -= found
    return families


def _letters_in(path: str) -> set[int]:
    with suppress(OSError, RuntimeError):  # The list of fonts outlives fonts that are removed.
        return set(font_manager.get_font(path).get_charmap())
    return set()
