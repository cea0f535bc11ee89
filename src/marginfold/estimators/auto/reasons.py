"""Name the user's columns that moved each answer most."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from marginfold.features.views import view_names
from marginfold.models.composite import Steps
from marginfold.models.deciders import Planes
from marginfold.models.effects import Groups, linear_effects, removal_effects
from marginfold.runtime.arrays import Array, Matrix
from marginfold.tables.encoder import ColumnEncoder
from marginfold.tables.frames import column_names
from marginfold.tables.text import match_names

# What tells apart the features of one kind: a quantile, a frequency, a lag or a level.
_DETAILS = re.compile(r"^[\d.]+% | at .*| \d.*")


def names_of(steps: Steps) -> Array:
    """Name each column that the final step sees."""
    given = None if steps.features is None else steps.features.get_feature_names_out()
    return np.append(steps.preparation.get_feature_names_out(given), _names_of_views(steps))


def _names_of_views(steps: Steps) -> Array:
    if steps.views is None:
        return np.zeros(0, object)
    features = steps.features
    return np.array(
        view_names(steps.views.plan, features.model_.plan, features.name_channels()), object
    )


def sources_of(steps: Steps, first_index: int) -> Array:
    """Name what each prepared column was made from: a column, a word, or a kind of feature."""
    if isinstance(steps.preparation, ColumnEncoder):
        return steps.preparation.sources()
    inputs = steps.preparation.sources()
    if steps.features is None:
        return np.array([f"feature {j + first_index}" for j in inputs], object)
    names = np.append(steps.features.get_feature_names_out()[inputs], _names_of_views(steps))
    parts = (name.rpartition(": ") for name in names)
    return np.array([f"{where}: {_DETAILS.sub('', what)}" for where, _, what in parts], object)


def effects_of(
    steps: Steps, rows: Matrix, owners: Array, scores_of: Callable[[Matrix], Array]
) -> Matrix:
    """Return the effect of each source on each row's own answer, or on a predicted number."""
    model, scores = steps.final.model_, scores_of(rows).reshape(rows.shape[0], -1)
    which, signs = scores.argmax(axis=1), np.ones(len(scores))
    if scores.shape[1] == 1 and not is_regressor(steps.final):
        signs[scores[:, 0] <= 0.0] = -1.0
    groups = Groups(owners, np.zeros(len(owners)))
    if steps.familiarity is not None:  # The columns of any views follow, and have a mean of 0.
        groups.neutral[: len(steps.familiarity.centre)] = steps.familiarity.centre

    def score(changed: Matrix, at: Array) -> Array:
        return scores_of(changed).reshape(len(at), -1)[np.arange(len(at)), which[at]]

    if isinstance(getattr(model, "decider", None), Planes):
        slopes = model.decider.coef * (1.0 if model.link is None else model.link.scale)
        effects = linear_effects(rows, groups, slopes, which)
    else:
        effects = removal_effects(rows, groups, score)
    effects.data *= signs.repeat(np.diff(effects.indptr))
    return effects


def cells_of(X: Any, rows: Array, names: Array) -> Array:
    """Return the cells of a frame that go with some reasons. Any other reason has None."""
    values = np.full(len(rows), None, object)
    if isinstance(X, pd.DataFrame):
        codes, distinct = pd.factorize(names)
        for code, j in enumerate(match_names(list(distinct), column_names(X))):
            if j >= 0:
                values[codes == code] = X.iloc[rows[codes == code], j].to_numpy(
                    object, na_value=np.nan
                )
    return values
