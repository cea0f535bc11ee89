"""The parts of a report on a novelty detector."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from marginfold.evaluation.alarms import Alarms, HeldOutAlarms
from marginfold.report import sections
from marginfold.report.canvas import BLUE, MUTED, ORANGE, WIDTH, name_lines, styled_axes
from marginfold.report.markup import Markup, figure, section, table, tiles
from marginfold.tables.dataset import Dataset

_N_BINS = 50


def outcome(held_out: HeldOutAlarms) -> list[Markup]:
    """Return the nested rates of alarms, and the plot of the held-out scores."""
    return [
        section(
            "Alarms on new data",
            "Rows were scored by a model that had not seen them. To the right of the dashed line "
            "a row is called unusual. The last bar also holds the rows beyond it.",
            _tiles(held_out.estimate),
            figure("Histogram of the scores", _draw_scores, held_out),
        )
    ]


def separate_file(name: str, alarms: Alarms) -> Markup:
    return sections.on_separate_file("Alarms", name, alarms.n_rows, _tiles(alarms))


def worst(data: Dataset, held_out: HeldOutAlarms) -> Markup:
    """Return the normal rows that look least so."""
    rows, scores = held_out.rows[held_out.are_normal], held_out.scores[held_out.are_normal]
    highest = np.argsort(-scores, kind="stable")[: sections.N_MISTAKES]
    cells = ([sections.row_name(data, rows[k]), f"{scores[k]:.2f}"] for k in highest)
    return section(
        "Least normal training rows",
        "A fault that is learnt as normal hides others like it. Check these, and remove any such.",
        table([sections.row_heading(data), "Score"], cells, "figures"),
    )


def _tiles(alarms: Alarms) -> Markup:
    rates = {"false alarms": alarms.normal, "other rows caught": alarms.others}
    return tiles({name: f"{own.accuracy:.1%}" for name, own in rates.items() if own.n_rows})


def _draw_scores(held_out: HeldOutAlarms, ax: Axes) -> None:
    ax, scores = styled_axes(ax, WIDTH, 3.0, grid="y"), held_out.scores
    reach = max(1.0, -float(scores.min()))
    edges = np.linspace(-reach, np.clip(scores.max(), 0.2 * reach, 2 * reach), _N_BINS + 1)
    kinds = {"normal": (held_out.are_normal, BLUE), "others": (~held_out.are_normal, ORANGE)}
    drawn = {}
    for name, (rows, colour) in kinds.items():
        if rows.any():
            shares = np.histogram(scores[rows].clip(max=edges[-1]), edges)[0] / rows.sum()
            drawn[name] = ax.stairs(shares, edges, fill=True, color=colour, alpha=0.6)
    name_lines(ax, list(drawn.values()), drawn)
    ax.axvline(0, color=MUTED, linestyle="--", linewidth=1)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel("Score", color=MUTED)
    ax.set_ylabel("Share of the rows", color=MUTED)
