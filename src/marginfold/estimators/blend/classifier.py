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

    Parameters
    ----------
    kernel : {"auto", "linear", "rbf", "laplacian", "poly"}, default="auto"
        "auto" tries the linear SVM, RBF, and the Laplacian kernel on ranks.
    scoring : str or callable, default=None
        A scikit-learn scorer to choose by. None is the log-loss.
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows, in the SVMs and in the probabilities.
    taus : array-like, default=None
        Try the pinball loss at these values, in place of the hinge and its square.
    views : list of (str, str, int, int), default=()
        The name, kernel, start and stop of runs of columns. If there are any, the candidates are a
        least-squares SVM on each.
    n_jobs : int, default=None
        The number of threads. None uses every core. The result does not depend on it.

    Attributes
    ----------
    cv_results_ : dict
        Each candidate's `params`, `mean_test_score`, and `share` of the result.
    best_params_, best_score_, best_index_, n_splits_
        The candidate with the largest share.
    dual_gap_ : ndarray
        The largest relative duality gap of any SVM in the result.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the learnt distances, if a kernel has a share.
    coef_, intercept_ : ndarray
        The SVM's own planes, before the link, if the result is one linear SVM against the rest.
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
        """Score the candidates on held-out rows, then fit the chosen ones to all rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, with their columns on one scale.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for fitting and for scoring. A row of weight zero counts as absent.
        groups : array-like of shape (n_samples,) or Structure, default=None
            Rows of one group are always held out together.

        Returns
        -------
        self
            The fitted estimator.
        """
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
