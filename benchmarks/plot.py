"""Draw the README's figure from the table of tabular fits in docs/benchmarks.md."""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
SERIES = {"C = 0.01": "#9ecae1", "C = 1": "#3182bd", "C = 100": "#08306b"}

table = (DOCS / "benchmarks.md").read_text("utf-8").split("### Tabular sets")[1].split("###")[0]
rows = [line.strip("| ").split(" | ") for line in table.splitlines() if re.search(r"\dx \(", line)]
figure = Figure(figsize=(8, 4.2), layout="constrained")
panels = figure.subplots(1, 2, sharex=True, sharey=True)
for axes, title, first in zip(panels, ("Hinge loss", "Pinball loss"), (1, 4), strict=True):
    for column, (label, colour) in enumerate(SERIES.items(), first):
        cells = np.array([row[column] for row in rows])
        ratios = np.array([float(re.sub(r"[>,]|x.*", "", cell)) for cell in cells])
        bound, places = np.char.startswith(cells, ">"), np.arange(len(rows))
        axes.plot(ratios[~bound], places[~bound], "o", color=colour, label=label)
        axes.plot(ratios[bound], places[bound], ">", color=colour)
    axes.axvline(1, color="0.3", linewidth=1)
    axes.set(title=title, xscale="log", yticks=range(len(rows)), yticklabels=[r[0] for r in rows])
    axes.xaxis.set_major_formatter("{x:,g}x")
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
panels[0].invert_yaxis()
figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
figure.supxlabel("Speed beside the fastest peer (arrow: no peer arrived in time)", size=10)
figure.savefig(DOCS / "speed.png", dpi=110)
