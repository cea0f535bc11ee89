"""The sections that only the report of a comparison has."""

import math

from marginfold.evaluation.comparison.result import Comparison, MethodResult
from marginfold.report import sections
from marginfold.report.canvas import MAX_CLASSES, shortened
from marginfold.report.markup import Markup, figure, scrolling, section, table, tag
from marginfold.report.outcomes import draw_accuracies

_FEATURES_NAMED = 6


def verdict(comparison: Comparison) -> Markup:
    estimates = {m.title: m.estimate for m in comparison.methods if m.estimate is not None}
    return section(
        "Accuracy on new data" if comparison.protocol == "nested" else "Accuracy, optimistic",
        comparison.how_estimated,
        tag("p", comparison.verdict, class_="verdict"),
        sections.accuracy_tiles(comparison.answers.estimate),
        figure("Each method's accuracy", draw_accuracies, estimates),
    )


def accuracies(comparison: Comparison) -> Markup:
    """Return the paper's Table 1, with the best held-out figure of each row in bold."""
    methods, titles = comparison.methods, comparison.row_titles
    names = (tag("th", m.heading[0], tag("small", m.heading[1]), colspan="2") for m in methods)
    kinds = [tag("th", "train"), tag("th", "held out")] * len(methods)
    head = tag("thead", tag("tr", tag("th"), *names), tag("tr", tag("th", "Accuracy, %"), *kinds))
    shown = [row for row in range(len(titles)) if row < MAX_CLASSES or row >= len(titles) - 2]
    rows = []
    for row in shown:
        best = max(m.held_out[row] for m in methods if not math.isnan(m.held_out[row]))
        cells = (cell for method in methods for cell in _cells(method, row, best))
        rows.append(tag("tr", tag("td", tag("bdi", shortened(titles[row], 60))), *cells))
    seconds = (tag("td", f"{method.seconds:.2f}", colspan="2") for method in methods)
    body = tag("tbody", *rows, tag("tr", tag("td", "Seconds"), *seconds))
    part = f" The first {MAX_CLASSES} classes are shown." if len(shown) < len(titles) else ""
    return section(
        "Every method, class by class",
        "A classifier that is far better on its training rows than on held-out rows has learnt "
        f"their noise.{part}",
        scrolling(tag("table", head, body, class_="figures methods")),
    )


def _cells(method: MethodResult, row: int, best: float) -> list[Markup]:
    training, held_out = method.training[row], method.held_out[row]
    if math.isnan(training):
        return [tag("td", method.missing, colspan="2", class_="quiet")]
    text = "–" if math.isnan(held_out) else f"{100 * held_out:.1f}"
    return [
        tag("td", f"{100 * training:.1f}", class_="quiet"),
        tag("td", tag("b", text) if held_out == best else text),
    ]


def selection(comparison: Comparison) -> Markup:
    if comparison.selected is None:
        return sections.NOTHING
    labels = comparison.classes if len(comparison.selected) > 1 else ["Both"]
    rows = (
        [
            shortened(label, 60),
            len(names),
            "; ".join(shortened(name, 80) for name in names[:_FEATURES_NAMED])
            + "; …" * (len(names) > _FEATURES_NAMED),
        ]
        for label, names in zip(labels[:MAX_CLASSES], comparison.selected, strict=False)
    )
    return section(
        "Features selected",
        f"Chosen on all rows by orthogonal forward regression, out of {comparison.n_features:,}.",
        table(["Class", "Count", "Features"], rows, "lists"),
    )
