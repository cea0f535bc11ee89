"""Build HTML in which everything that is not marked as markup is escaped."""

import html
import io
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import resources
from typing import Any

import matplotlib.style
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.layout_engine import ConstrainedLayoutEngine

from marginfold.io.safe_text import safe
from marginfold.report.canvas import INK, PageFigure

# The page may load nothing, and run nothing.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_FIGURE_STYLE = {
    # Text stays text, so that the browser's fonts draw any script and a reader can search it.
    "svg.fonttype": "none",
    "svg.hashsalt": "marginfold",
    "font.size": 9.5,
    "text.color": INK,
}
_RASTER_DPI = 200
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


class Markup(str):
    """Text that is already HTML."""


def tag(name: str, *children: object, **attributes: str) -> Markup:
    """Return an element. Write `class_` for the attribute `class`."""
    opening = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(value)}"'
        for key, value in attributes.items()
    )
    inner = "".join(c if isinstance(c, Markup) else html.escape(safe(c)) for c in children)
    return Markup(f"<{name}{opening}>{inner}</{name}>")


def section(title: str, explanation: str, *content: Markup) -> Markup:
    return tag("section", tag("h2", title), tag("p", explanation, class_="hint"), *content)


def table(head: Sequence[object], rows: Iterable[Sequence[object]], kind: str = "") -> Markup:
    heading = tag("thead", tag("tr", *(tag("th", name) for name in head)))
    body = (tag("tr", *(tag("td", tag("bdi", cell)) for cell in row)) for row in rows)
    return scrolling(tag("table", heading, tag("tbody", *body), class_=kind))


def tiles(figures: Mapping[str, str]) -> Markup:
    cells = (tag("div", tag("b", value), tag("span", name)) for name, value in figures.items())
    return tag("div", *cells, class_="tiles")


def scrolling(wide: Markup) -> Markup:
    return tag("div", wide, class_="scroll")


def figure(description: str, plot: Callable[..., Any], *arguments: Any, **options: Any) -> Markup:
    """Draw `plot(*arguments, **options, ax=...)` as inline SVG."""
    drawing = io.StringIO()
    with matplotlib.style.context(["default", _FIGURE_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        canvas = FigureCanvasSVG(PageFigure(dpi=72)).figure
        plot(*arguments, **options, ax=canvas.add_subplot())
        # A figure that owns a layout engine is drawn twice when it is saved.
        ConstrainedLayoutEngine().execute(canvas)
        canvas.savefig(drawing, format="svg", dpi=_RASTER_DPI, metadata=_NO_METADATA)
    svg = drawing.getvalue()
    return tag("figure", Markup(svg[svg.index("<svg") :]), aria_label=description, class_="scroll")


def document(title: str, *content: Markup) -> bytes:
    """Return a whole page."""
    style = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    head = Markup(
        '<meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
    )
    page = tag(
        "html",
        tag("head", head, tag("title", title), tag("style", Markup(style))),
        tag("body", tag("main", *content)),
        lang="en",
    )
    return f"<!doctype html>\n{page}\n".encode()
