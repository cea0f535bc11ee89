"""The parts of a report on a numeric target."""

import numpy as np
from matplotlib.axes import Axes

from marginfold.evaluation.errors import Errors, HeldOutNumbers
from marginfold.report import sections
from marginfold.report.canvas import BLUE, MUTED, WIDTH, styled_axes
from marginfold.report.markup import Markup, figure, section, table, tiles
from marginfold.runtime.arrays import Array
from marginfold.tables.dataset import Dataset
from marginfold.tables.text import rounded

_MOST_POINTS, _N_BINS = 5000, 50


def outcome(held_out: HeldOutNumbers) -> list[Markup]:
    """Return the nested figures, and the plots of the held-out predictions."""
    truth, predicted = held_out.truth, held_out.answers[:, 0]
    return [
        section(
            "Error on new data",
            "Rows were predicted by a model that was prepared and tuned without them. On the "
            "dashed line the prediction is exact.",
            _tiles(held_out.estimate),
            figure("Predicted against true", _draw_predictions, truth, predicted),
        ),
        section(
            "The errors",
            "Predicted minus true. The outer bars also hold the rows beyond them.",
            figure("Histogram of the errors", _draw_errors, predicted - truth),
        ),
    ]


def separate_file(name: str, errors: Errors) -> Markup:
    return sections.on_separate_file("Error", name, errors.n_rows, _tiles(errors))


def worst(data: Dataset, held_out: HeldOutNumbers) -> Markup:
    """Return the rows with the largest errors."""
    truth, predicted = held_out.truth, held_out.answers[:, 0]
    rows = (
        [
            sections.row_name(data, held_out.rows[k]),
            *map(rounded, (truth[k], predicted[k], predicted[k] - truth[k])),
        ]
        for k in np.argsort(-np.abs(predicted - truth), kind="stable")[: sections.N_MISTAKES]
    )
    return section(
        "Largest errors",
        "Check these held-out rows for a wrong value or a faulty measurement.",
        table([sections.row_heading(data), "True", "Predicted", "Error"], rows, "figures"),
    )


def _tiles(errors: Errors) -> Markup:
    return tiles(
        {
            "RMSE": rounded(errors.rmse[0]),
            "95% interval": " – ".join(map(rounded, errors.interval)),
            "MAE": rounded(errors.mae[0]),
            "R²": f"{errors.r2[0]:.3f}",
            "RMSE of the mean": rounded(errors.rmse[1]),
        }
    )


def _draw_predictions(truth: Array, predicted: Array, ax: Axes) -> None:
    ax = styled_axes(ax, WIDTH, 4.6, grid="both")
    shown = np.random.default_rng(0).permutation(len(truth))[:_MOST_POINTS]
    alpha = float(np.clip(20 / np.sqrt(len(shown)), 0.25, 0.8))
    ax.scatter(truth[shown], predicted[shown], 10, BLUE, alpha=alpha, linewidths=0, rasterized=True)
    ax.axline((truth.mean(), truth.mean()), slope=1, color=MUTED, linestyle="--", linewidth=1)
    ax.set_xlabel("True", color=MUTED)
    ax.set_ylabel("Predicted", color=MUTED)


def _draw_errors(errors: Array, ax: Axes) -> None:
    ax = styled_axes(ax, WIDTH, 2.6, grid="y")
    reach = float(np.quantile(np.abs(errors), 0.99)) or 1.0
    n_bins = min(_N_BINS, 2 * round(np.sqrt(len(errors))))
    ax.hist(errors.clip(-reach, reach), n_bins, range=(-reach, reach), color=BLUE, rwidth=0.9)
    ax.axvline(0, color=MUTED, linestyle="--", linewidth=1)
    ax.set_xlabel("Error", color=MUTED)
    ax.set_ylabel("Rows", color=MUTED)
