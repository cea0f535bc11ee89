"""What the Auto estimators do only for windows: add views to their features, and work in blocks."""

from itertools import accumulate
from typing import Any

import numpy as np
from sklearn import config_context

from marginfold.estimators.auto.doubts import Prepared
from marginfold.estimators.signals import SignalFeatures, is_ragged
from marginfold.features.gaps import extents_of
from marginfold.features.views import learn_views, view_columns
from marginfold.models.composite import Steps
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
# A fit with views takes 50 kB a window. With more windows, kernels learn enough from the features.
_MOST_WINDOWS = 20_000
# Patterns and scales are learnt from at most this many windows, and fewer if they are long.
_WINDOWS_SAMPLED, _VALUES_SAMPLED, _LEAST_SAMPLED = 384, 1 << 22, 8
# This share of the windows at each end of a column does not set its scale.
_WILD = 0.05
# Of prepared rows. Each block reads the whole model, so a few windows stay together.
_VALUES_IN_BLOCK, _FEW_WINDOWS = 1 << 21, 16


def lists_windows(X: Any) -> bool:
    """Say whether X lists unequal windows. Plain lists of numbers are more likely a bad table."""
    is_list = isinstance(X, list | tuple)
    if is_list and not (X and (hasattr(X[0], "shape") or np.ndim(X[0]) > 1)):
        return False
    return is_ragged(X)


def by_channel(X: Any) -> Array:
    """Return windows with three axes."""
    windows = np.asarray(X)
    return windows if windows.ndim == 3 else windows[:, None]


def blocks_of(windows: Array, n_columns: int) -> list[Array]:
    """Cut new windows into an even number of blocks, for threads to share."""
    n_pairs = -(-len(windows) * n_columns // (2 * _VALUES_IN_BLOCK))
    return np.array_split(windows, min(2 * n_pairs, -(-len(windows) // _FEW_WINDOWS)))


def prepare_windows(steps: Steps, features: Any, X: Any, empty_channels: bool) -> Prepared:
    """With `empty_channels`, one that is mostly NaN is taken for flat, and is not refused."""
    given = windows = features.new_windows(X)
    if empty_channels:
        lengths, are_empty = extents_of(windows)
        are_empty |= lengths[:, None] < features.model_.windows.least
        if are_empty.any():
            windows, given = (np.where(are_empty[..., None], v, given) for v in (0, np.nan))
    with config_context(transform_output="default"):
        rows, watched = steps.preparation.transform_watched(features.transform(windows))
    if steps.views is not None:
        rows = steps.views.extend(rows, windows, features.n_jobs)
    return Prepared(rows, watched, given)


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
