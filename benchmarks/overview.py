"""Turn the results into the table of speeds in docs/benchmarks.md, and its two figures."""

import re
import statistics
from collections.abc import Callable

import pandas as pd
from harness import RESULTS
from matplotlib.axes import Axes
from matplotlib.figure import Figure

DOCS = RESULTS.parents[1] / "docs"
_FASTEST = "the fastest linear peer"
_SEARCH = "`GridSearchCV(LinearSVC)`"
# For a study and the title of its ratios: the work, and the peer.
ROWS = {
    ("auto search_time", "All"): ("The default model on a table", "a search over LightGBM"),
    ("signals speed", "Fit against MiniRocket"): ("The default model on windows", "MiniRocket"),
    ("signals speed", "Prediction against MiniRocket"): ("Its prediction", "MiniRocket"),
    ("signals speed", "Fit against MultiRocket-Hydra"): ("The same fit", "MultiRocket-Hydra"),
    ("signals speed", "Prediction against MultiRocket-Hydra"): (
        "The same prediction",
        "MultiRocket-Hydra",
    ),
    ("events heartbeats", "All"): ("Finding and naming heartbeats", "XQRS, which only finds"),
    ("linear defaults", "All"): ("`SVMClassifier()`", "`LinearSVC()`"),
    ("linear tabular", "Hinge"): ("Hinge loss on a table", _FASTEST),
    ("linear tabular", "Pinball"): ("Pinball loss on a table", "ReHLine"),
    ("linear sparse", "Hinge"): ("Hinge loss on other text, and genes", _FASTEST),
    ("linear sparse", "Pinball"): ("Pinball loss on the same", "ReHLine"),
    ("linear small_C", "Hinge"): ("Hinge loss at C = 0.01, simulated", _FASTEST),
    ("linear small_C", "Pinball"): ("Pinball loss at C = 0.01, simulated", "ReHLine"),
    ("linear text", "Hinge"): ("Hinge loss on text", _FASTEST),
    ("linear text", "Pinball"): ("Pinball loss on text", "ReHLine"),
    ("linear text_classes", "Hinge"): ("Text with 20 classes", "LIBLINEAR"),
    ("linear cores", "All"): ("One fit of 12,000 x 784 on two cores", "one core"),
    ("linear search", "All"): ("Five folds, 20 values of C", _SEARCH),
    ("linear text_search", "All"): ("The same on long texts", _SEARCH),
    ("paths leave_one_out", "All"): ("Exact leave-one-out", "that five-fold search"),
    ("paths screening", "All"): ("A linear path of 100 values of C", "`screening=False`"),
    ("paths kernel_screening", "All"): ("An RBF path of 100 values of C", "`screening=False`"),
    ("kernels fit", "All"): ("One RBF fit", "the faster `SVC`"),
    ("kernels many_features", "All"): (
        "One RBF fit on many features, simulated",
        "the faster `SVC`",
    ),
    ("kernels predict", "All"): ("RBF prediction", "the faster `SVC`"),
    ("kernels search", "All"): ("Five folds over C and gamma", "`GridSearchCV(SVC)`"),
    ("kernels leave_one_out", "All"): ("Exact RBF leave-one-out", "the same by refitting `SVC`"),
    ("losses squared", "tabular"): ("Squared hinge on a table", "`LinearSVC()`"),
    ("losses squared", "sparse"): ("Squared hinge on text and wide sets", "`LinearSVC()`"),
    ("losses linear", "insensitive"): ("Linear ε-insensitive regression", "`LinearSVR`, ReHLine"),
    ("losses linear", "quantile"): ("Linear quantile regression", "ReHLine"),
    ("losses rbf", "C"): ("RBF regression", "the faster `SVR`"),
    ("losses rbf", "nu"): ("One class", "the faster `OneClassSVM`"),
    ("shapes fit", "All"): ("Linear fits of many simulated kinds", "`LinearSVC()`"),
    ("shapes tune", "All"): ("Their search on two cores", f"{_SEARCH} on one"),
    ("shapes predict", "All"): ("Their prediction", "`LinearSVC()`"),
}

# For a table of accuracies: its title, our column, the peer's, and the points in a unit.
LEADS = {
    "auto_few_rows": ("Tables of at most 2,000 rows: LightGBM", "Ours", "LightGBM", 1),
    "auto_many_rows": ("Large tables: LightGBM, 600 trees", "Ours, %", "LightGBM, %", 1),
    "signals_archive": ("Windows: MiniRocket", "marginfold", "MiniRocket", 100),
}


def measured() -> list[tuple[str, str, pd.Series]]:
    """Return the work, the peer and each cell's ratio, for the rows that have results."""
    ratios = pd.read_csv(RESULTS / "ratios.csv").groupby(["study", "title"])
    return [
        (*ROWS[key], ratios.get_group(key).set_index("cell").ratio)
        for key in ROWS
        if key in ratios.groups
    ]


def write_table() -> None:
    lines = ["| Work | Against | Cells | Geometric mean | Worst |", "|---|---|---|---|---|"]
    for work, peer, ratios in measured():
        mean, worst = statistics.geometric_mean(ratios), f"{ratios.min():.3g}x ({ratios.idxmin()})"
        lines.append(f"| {work} | {peer} | {len(ratios)} | {float(f'{mean:.2g}'):g}x | {worst} |")
    page, table = DOCS / "benchmarks.md", "\n".join(lines) + "\n"
    old = re.compile(rf"{re.escape(lines[0])}\n(\|.*\n)+")
    page.write_text(old.sub(lambda _: table, page.read_text("utf-8")), "utf-8")
    print(f"\n{table}")


def strips(rows: dict[str, pd.Series], mean: Callable[..., float], level: float) -> Axes:
    """Draw a dot for each value and a bar for each row's mean, beside the peer's `level`."""
    axes = Figure(figsize=(9, 1 + 0.26 * len(rows)), layout="constrained").subplots()
    for place, values in enumerate(rows.values()):
        axes.plot(values, [place] * len(values), "o", color="#3182bd", alpha=0.45, markersize=4)
        axes.plot(mean(values), place, "|", color="black", markersize=13)
    axes.set_yticks(range(len(rows)), list(rows), fontsize=8)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.axvline(level, color="0.3", linewidth=1)
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def draw() -> None:
    ratios = {f"{work}, against {peer}".replace("`", ""): own for work, peer, own in measured()}
    axes = strips(ratios, statistics.geometric_mean, 1)
    axes.set_xscale("log")
    axes.set_xlabel("The peer's time over ours: each cell, and the geometric mean", fontsize=9)
    axes.xaxis.set_major_formatter("{x:,g}x")
    axes.figure.savefig(DOCS / "speed.png", dpi=110)

    leads = {}
    for name, (title, ours, theirs, unit) in LEADS.items():
        table = pd.read_csv(RESULTS / f"{name}.csv").query("Set != 'Mean'")
        leads[title] = unit * (table[ours] - table[theirs]).dropna()
    axes = strips(leads, statistics.mean, 0)
    axes.set_xlabel("Our lead in accuracy, in points: each set, and the mean", fontsize=9)
    axes.figure.savefig(DOCS / "accuracy.png", dpi=110)


if __name__ == "__main__":
    write_table()
    draw()
