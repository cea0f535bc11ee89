"""Models whose parts are fitted estimators, which users can take out and use by themselves."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from marginfold.models.checks import require, require_indices
from marginfold.models.columns import Columns
from marginfold.runtime.arrays import Array, Matrix


@dataclass(frozen=True, eq=False)
class PerClass:
    """A decider with a two-class classifier for each problem, on some of `n_features` columns.

    A problem that has no solution has None, and values of NaN.
    """

    n_features: int
    features: list[Array]
    classifiers: list[Any]

    def __post_init__(self) -> None:
        require(len(self.features) == len(self.classifiers), "columns for each classifier")
        for kept, classifier in zip(self.features, self.classifiers, strict=True):
            require_indices("each class's columns", kept, self.n_features)
            fits = classifier is None or classifier.model_.decider.shape == (1, len(kept))
            require(fits, "each class's classifier to match its columns")

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of problems and of features."""
        return len(self.classifiers), self.n_features

    def values(self, X: Matrix, n_jobs: int | None) -> Array:
        """Return the values of checked rows, shaped (n_samples, n_problems)."""
        values = np.full((X.shape[0], len(self.classifiers)), np.nan)
        for k, (kept, one) in enumerate(zip(self.features, self.classifiers, strict=True)):
            if one is not None:
                values[:, [k]] = one.model_.scores(take_columns(X, kept), n_jobs)
        return values


@dataclass(frozen=True, eq=False)
class Steps:
    """The steps of an Auto estimator, each as wide as the next takes. Only windows have `features`.

    `frame` are all the columns of a training frame, and `left_out` says why some were not used.
    A numeric target has a `target_mean`.
    """

    features: Any
    preparation: Any
    final: Any
    frame: Columns | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    target_mean: float | None = None

    def __post_init__(self) -> None:
        if self.features is not None:
            fits = self.features.model_.n_outputs == self.preparation.n_features_in_
            require(fits, "its preparation to match its features")
        fits = self.preparation.model_.n_outputs == self.final.n_features_in_
        require(fits, "its last step to match its preparation")

    @property
    def columns(self) -> Columns:
        """The second axis of the raw rows."""
        if self.features is not None:
            return self.features.model_.windows.columns
        return self.frame or self.preparation.model_.columns


def take_columns(X: Matrix, features: Array) -> Matrix:
    """Return the columns with the given sorted indices, with no copy if that is all of them."""
    if len(features) == X.shape[1]:
        return X
    return X.take(features, axis=1) if isinstance(X, np.ndarray) else X[:, features]
