"""The regressor inside `AutoRegressor`, which takes prepared rows."""

from typing import Any, Self

import numpy as np

from marginfold.estimators.blend.base import Blended
from marginfold.estimators.blend.candidates import Views
from marginfold.estimators.blend.tasks import Regression
from marginfold.estimators.regressor import MarginRegressor
from marginfold.models.regressor import RegressorModel
from marginfold.runtime.arrays import Array
from marginfold.runtime.parameters import check_number


class BlendRegressor(MarginRegressor, Blended):
    """The best of a few least-squares SVMs on held-out rows, or their average.

    The parameters are those of `AutoRegressor`, and the `views` that `Blended` describes.
    With no scorer, a score is minus the mean squared error, as a share of the target's variance.
    """

    def __init__(
        self,
        kernel: str = "auto",
        *,
        scoring: Any = None,
        views: Views = (),
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.scoring = scoring
        self.views = views
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score the candidates on held-out rows, then fit the chosen ones to all rows."""
        X, columns, target = self._training_set(X, y, sample_weight)
        blend = self._blend(X, target, groups, Regression)
        errors = np.sort(np.abs(blend.held_scores[:, 0] - target.labels[blend.held]))
        self.model_ = RegressorModel(
            columns,
            blend.decider,
            blend.certificate,
            blend.search,
            blend.link,
            blend.importances,
            errors,
        )
        return self

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Give the ends of a conformal interval, from the errors on held-out rows."""
        coverage = check_number("coverage", coverage, 0.0, 1.0, "()")
        return self.predict(X)[:, None] + np.array([-1.0, 1.0]) * self.model_.half_width(coverage)
