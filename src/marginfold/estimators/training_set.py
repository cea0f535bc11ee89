"""Check the arguments of a classifier's `fit`."""

from typing import Any, NamedTuple

from marginfold.models.columns import Columns, training_rows
from marginfold.runtime.arrays import Matrix
from marginfold.tuning.targets import Targets, encode_targets


class TrainingSet(NamedTuple):
    """Checked rows, with their columns, classes and weights."""

    X: Matrix
    columns: Columns
    targets: Targets


def training_set(
    user: str, X: Any, y: Any, sample_weight: Any = None, class_weight: Any = None
) -> TrainingSet:
    """Check the arguments of `fit`. Messages name the estimator as `user`."""
    X, columns = training_rows(X, user)
    return TrainingSet(X, columns, encode_targets(y, X.shape[0], sample_weight, class_weight))
