"""Add views of the windows to their signal features, and say which kernel suits each."""

from itertools import accumulate
from typing import Any

import numpy as np

from marginfold.estimators.signals import SignalFeatures
from marginfold.features.views import learn_views, view_columns
from marginfold.models.views import Views
from marginfold.runtime.arrays import Array

# Shares add up well. Distances and mixed measures need curves, and quantiles need thresholds.
_KERNELS = {
    "signal features": "rbf",
    "filters": "linear",
    "shapelets": "rbf",
    "stretches": "laplacian",
    "samples": "linear",
}
# The views take 15 kB for each window. With more windows, kernels learn enough from the features.
_MOST_WINDOWS = 20_000
# Patterns and scales are learnt from at most this many windows, and fewer if they are long.
_WINDOWS_SAMPLED, _VALUES_SAMPLED, _LEAST_SAMPLED = 384, 1 << 22, 8
# This share of the windows at each end of a column does not set its scale.
_WILD = 0.01


def suit_views(features: Any, n_windows: int) -> bool:
    """Say whether windows get views. A user's own choice of features is used alone."""
    is_default = isinstance(features, SignalFeatures) and features.families is None
    return is_default and n_windows <= _MOST_WINDOWS


def fit_views(rows: Array, windows: Array, n_times: int, n_jobs: int | None) -> tuple[Views, Array]:
    """Return the fitted views, and the prepared rows followed by them."""
    order = np.random.default_rng(0).permutation(len(windows))[:_WINDOWS_SAMPLED]
    plan = learn_views(
        windows[order[: max(_LEAST_SAMPLED, _VALUES_SAMPLED // windows[0].size)]], n_times
    )
    columns = view_columns(windows, plan, n_jobs)
    views = Views(plan, *_scaling(columns, order))
    return views, views.after(rows, columns)


def _scaling(columns: Array, sample: Array) -> tuple[Array, Array]:
    """Return each column's mean and factor, with its extremes held near to its other values."""
    ordered = np.sort(np.ascontiguousarray(columns[sample].T))
    n_wild = int(np.ceil(_WILD * len(sample))) if len(sample) > 3 else 0
    low, high = ordered[:, [n_wild]], ordered[:, [-1 - n_wild]]
    reach = np.where(high > low, high - low, np.inf)
    ordered.clip(low - reach, high + reach, out=ordered)
    mean, deviation = ordered.mean(axis=1), ordered.std(axis=1)
    # Less than this is the rounding of single precision.
    return mean, 1 / np.where(deviation > 1e-6 * np.maximum(np.abs(mean), 1), deviation, np.inf)


def view_kernels(views: Views, n_columns: int) -> list[tuple[str, str, int, int]]:
    """Return the `views` of a blend, whose rows have `n_columns` with the signal features."""
    widths = {"signal features": n_columns - len(views.mean)} | views.plan.widths
    ends = zip(widths.items(), accumulate(widths.values()), strict=True)
    return [(name, _KERNELS[name], end - width, end) for (name, width), end in ends]
