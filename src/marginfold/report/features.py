"""Plot the features that move a classifier's scores most."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

from marginfold.estimators.auto.base import AutoEstimator
from marginfold.estimators.auto.inputs import as_rows
from marginfold.report.canvas import (
    BLUE,
    MUTED,
    ORANGE,
    WIDTH,
    as_text,
    inches,
    name_ticks,
    shortened,
    styled_axes,
)
from marginfold.report.models import last_step, linear_weights
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import take_rows

_N_ROWS = 2000
_N_VALUES = 1_000_000
# A kernel model must predict once for each feature, so it gets fewer rows and a short list.
_N_KERNEL_ROWS = 200
_N_KERNEL_FEATURES = 40
_NAME_LENGTH = 72


def plot_features(
    model: Any,
    X: Any,
    *,
    feature_names: Sequence[str] | None = None,
    n_features: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """Plot the features that move a class's score most, and name that class.

    A linear model's bar is the weight times the feature's standard deviation. A kernel model's is
    the same quantity measured by shuffling, for the 40 features most related to its scores.

    Parameters
    ----------
    model : estimator
        A fitted classifier or regressor, a model from `marginfold train`, or a pipeline.
    X : array-like, sparse matrix, DataFrame or windows
        Rows as the model takes them. At most 2,000 are used.
    feature_names : sequence of str, optional
        Names of the columns that reach the classifier. The default asks the model.
    n_features : int, default=15
        The most bars to draw.
    ax : Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    Axes
    """
    classifier = last_step(model)
    rows = _prepared_sample(model, X)
    names = _names(model, rows.shape[1]) if feature_names is None else np.asarray(feature_names)
    if len(names) != rows.shape[1]:
        raise InputError(f"feature_names has {len(names)} names for {rows.shape[1]} features.")
    weights = linear_weights(classifier)
    effects = _shuffled(classifier, rows) if weights is None else weights * _deviations(rows)
    sizes = np.abs(effects).max(axis=0)
    top = np.argsort(-sizes, kind="stable")[: max(1, min(n_features, np.count_nonzero(sizes)))]
    scores = np.abs(effects[:, top]).argmax(axis=0)
    rising = effects[scores, top] >= 0

    classes = [shortened(label, 24) for label in getattr(classifier, "classes_", ())]
    if weights is None:
        notes = [f"{classes[score]}" if len(effects) > 1 else "" for score in scores]
    elif len(effects) == 1:
        notes = [f"for {classes[int(up)]}" for up in rising]
    else:
        notes = [
            f"{'for' if up else 'against'} {classes[k]}"
            for k, up in zip(scores, rising, strict=True)
        ]
    width = 2.6 + inches(shortened(name, _NAME_LENGTH) for name in names[top]) + inches(notes)
    ax = styled_axes(ax, max(WIDTH, width), 0.7 + 0.25 * len(top), grid="x")
    ax.barh(range(len(top)), sizes[top], 0.65, color=np.where(rising, BLUE, ORANGE))
    style = {"transform": ax.get_yaxis_transform(), "va": "center", "size": 9, **as_text(notes)}
    for place, note in enumerate(notes):
        ax.text(1.02, place, note, color=MUTED, **style)
    name_ticks(ax.yaxis, names[top], _NAME_LENGTH)
    ax.set_ylim(len(top) - 0.5, -0.5)
    ax.locator_params(axis="x", nbins=4)
    ax.set_xlabel(
        f"Effect on the {'prediction' if is_regressor(classifier) else 'score'}", color=MUTED
    )
    return ax


def _prepared_sample(model: Any, X: Any) -> Matrix:
    X = sparse.csr_array(X) if sparse.issparse(X) else as_rows(X, "plot_features")
    n_rows = X.shape[0]
    n_wanted = np.clip(_N_VALUES * n_rows // max(1, X.size), _N_KERNEL_ROWS, _N_ROWS)
    rows = take_rows(X, np.random.default_rng(0).choice(n_rows, min(n_rows, n_wanted), False))
    if isinstance(model, AutoEstimator):
        return model.prepare(rows)
    return model[:-1].transform(rows) if isinstance(model, Pipeline) and len(model) > 1 else rows


def _names(model: Any, n_columns: int) -> Array:
    if isinstance(model, AutoEstimator):
        return model.feature_names()
    if isinstance(model, Pipeline) and len(model) > 1:
        return model[:-1].get_feature_names_out()
    if hasattr(model, "feature_names_in_"):
        return model.feature_names_in_
    return np.char.add("x", np.arange(n_columns).astype(str))


def _deviations(rows: Matrix) -> Array:
    if not sparse.issparse(rows):
        return np.asarray(rows, float).std(axis=0)
    rows = sparse.csr_array(rows, dtype=float)
    return np.sqrt(np.maximum(0, (rows * rows).mean(axis=0) - rows.mean(axis=0) ** 2))


def _shuffled(classifier: Any, rows: Matrix) -> Array:
    """Return (scores, features): the change of each score when a feature is shuffled.

    The rows are in random order, so a roll shuffles them. Two draws of a feature differ by √2
    deviations, so dividing by that gives a linear model's |weight| × deviation.
    """
    columns = getattr(rows, "columns", None)
    rows = sparse.csr_array(rows) if sparse.issparse(rows) else np.asarray(rows, float)

    def score(part: Matrix) -> Array:
        named = part if columns is None else pd.DataFrame(part, columns=columns)
        answer = getattr(classifier, "decision_function", None) or classifier.predict
        return answer(named).reshape(part.shape[0], -1)

    rows = rows[:_N_KERNEL_ROWS]
    n_rows, scores = rows.shape[0], score(rows)
    effects = np.zeros((scores.shape[1], rows.shape[1]))
    for feature in _most_related(rows, scores, getattr(classifier, "feature_importances_", 0)):
        values = rows @ (np.arange(rows.shape[1]) == feature)
        places = np.arange(n_rows, dtype=np.int32), np.full(n_rows, feature, np.int32)
        change = sparse.csr_array((np.roll(values, 1) - values, places), shape=rows.shape)
        effects[:, feature] = np.sqrt(np.mean((score(rows + change) - scores) ** 2, axis=0) / 2)
    return effects


def _most_related(rows: Matrix, scores: Array, learnt: Any) -> Array:
    """Rank features by how they or their squares correlate with any score, and by learnt weight."""
    centred = scores - scores.mean(axis=0)
    relation = [
        np.abs(values.T @ centred).max(axis=1) / (_deviations(values) + 1e-12)
        for values in (rows, rows * rows)
    ]
    related = np.maximum(*relation)
    return np.argsort(-(related / (related.sum() or 1.0) + learnt), kind="stable")[
        :_N_KERNEL_FEATURES
    ]
