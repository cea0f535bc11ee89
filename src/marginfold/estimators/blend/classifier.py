"""The classifier inside `AutoClassifier`, which takes prepared rows."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from marginfold.estimators.base import MarginClassifier
from marginfold.estimators.blend.base import Blended
from marginfold.estimators.blend.candidates import Views
from marginfold.estimators.blend.tasks import Classification
from marginfold.estimators.odds import HeldValues, tradeoff_of
from marginfold.models.classes import Classes
from marginfold.models.classifier import ClassifierModel
from marginfold.runtime.parameters import check_numbers


class BlendClassifier(MarginClassifier, Blended):
    """The best of a few SVMs on held-out rows, or their average, with calibrated scores.

    The parameters are those of `AutoClassifier`, and the `views` that `Blended` describes.
    If the result is one linear SVM against the rest, `coef_` holds its planes before the link.
    """

    probability = True

    def __init__(
        self,
        kernel: str = "auto",
        *,
        scoring: Any = None,
        class_weight: Any = None,
        taus: Sequence[float] | None = None,
        views: Views = (),
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.scoring = scoring
        self.class_weight = class_weight
        self.taus = taus
        self.views = views
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score the candidates on held-out rows, then fit the chosen ones to all rows."""
        taus = None if self.taus is None else check_numbers("taus", self.taus, 0.0).tolist()
        data = self._training_set(X, y, sample_weight)
        targets = data.targets
        blend = self._blend(data.X, targets, groups, partial(Classification, taus=taus))
        self.model_ = ClassifierModel(
            data.columns,
            blend.decider,
            Classes(targets.classes),
            blend.certificate,
            blend.search,
            blend.link,
            blend.importances,
            tradeoff_of(HeldValues(blend.held_scores, blend.held, np.ones(1)), targets),
        )
        return self
