"""Models whose parts are fitted estimators, which users can take out and use by themselves."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import log_expit

from marginfold.models.channels import Channels
from marginfold.models.checks import require, require_indices
from marginfold.models.columns import Columns
from marginfold.models.familiarity import Familiarity
from marginfold.models.views import Views
from marginfold.runtime.arrays import Array, Matrix


@dataclass(frozen=True, eq=False)
class PerClass:
    """A decider with a two-class classifier for each problem, on some of `n_features` columns.

    A problem that has no solution has None, and values of NaN. Several classifiers with links
    give log-probabilities, which a softmax then only has to scale to a sum of 1.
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
                own = one.model_.scores(take_columns(X, kept), n_jobs)
                values[:, [k]] = log_expit(own) if one.model_.link and values.shape[1] > 1 else own
        return values


@dataclass(frozen=True, eq=False)
class Steps:
    """The steps of an Auto estimator, each as wide as the next takes. Only windows have `features`.

    `frame` are all the columns of a training frame, and `left_out` says why some were not used.
    A numeric target has a `target_mean`. Models of format version 1 have no `familiarity`.
    The columns of any `views` follow those of the preparation, and only the final step sees them.
    """

    features: Any
    preparation: Any
    final: Any
    frame: Columns | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    target_mean: float | None = None
    familiarity: Familiarity | None = None
    channels: Channels | None = None
    views: Views | None = None

    def __post_init__(self) -> None:
        if self.features is not None:
            fits = self.features.model_.n_outputs == self.preparation.n_features_in_
            require(fits, "its preparation to match its features")
        n_prepared = self.preparation.model_.n_outputs
        n_viewed = 0 if self.views is None else len(self.views.mean)
        fits = n_prepared + n_viewed == self.final.n_features_in_
        require(fits, "its last step to match its preparation")
        if self.familiarity is not None:
            fits = len(self.familiarity.centre) == n_prepared
            require(fits, "its prototypes to match its preparation")
        if self.channels is not None:
            fits = len(self.channels.low) == self.features.model_.windows.n_channels
            require(fits, "gauges for each channel")
        if self.views is not None:
            fits = len(self.views.plan.centres) == self.features.model_.windows.n_channels
            require(fits, "views of each channel")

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
