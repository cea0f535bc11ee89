"""The regressor inside `AutoRegressor`, which takes prepared rows."""

from typing import Any, Self

import numpy as np

from marginfold.estimators.blend.base import Blended
from marginfold.estimators.blend.candidates import Views
from marginfold.estimators.blend.tasks import Regression
from marginfold.estimators.regressor import MarginRegressor
from marginfold.models.columns import training_rows
from marginfold.models.regressor import RegressorModel
from marginfold.runtime.arrays import Array
from marginfold.runtime.parameters import check_number
from marginfold.tuning.numbers import check_target


class BlendRegressor(MarginRegressor, Blended):
    """The best of a few least-squares SVMs on held-out rows, or their average.

    Parameters
    ----------
    kernel : {"auto", "linear", "rbf", "laplacian", "poly"}, default="auto"
        "auto" tries the linear model, RBF, and the Laplacian kernel on ranks.
    scoring : str or callable, default=None
        A scikit-learn scorer to choose by. None is the squared error.
    views : list of (str, str, int, int), default=()
        The name, kernel, start and stop of runs of columns. If there are any, the candidates are a
        least-squares SVM on each.
    n_jobs : int, default=None
        The number of threads. None uses every core. The result does not depend on it.

    Attributes
    ----------
    cv_results_ : dict
        Each candidate's `params`, `share` of the result, and `mean_test_score`: by default minus
        its mean squared error, as a share of the target's variance.
    best_params_, best_score_, best_index_, n_splits_
        The candidate with the largest share.
    dual_gap_ : ndarray
        The largest relative duality gap of any SVM in the result.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the learnt distances, if a kernel has a share.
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
        """Score the candidates on held-out rows, then fit the chosen ones to all rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, with their columns on one scale.
        y : array-like of shape (n_samples,)
            Their targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for fitting and for scoring. A row of weight zero counts as absent.
        groups : array-like of shape (n_samples,) or Structure, default=None
            Rows of one group are always held out together.

        Returns
        -------
        self
            The fitted estimator.
        """
        X, columns = training_rows(X, type(self).__name__)
        target = check_target(y, X.shape[0], sample_weight)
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
        """Give a conformal interval around each prediction, from the errors on held-out rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        coverage : float, default=0.9
            The share of new rows, drawn like the training rows, whose target is to lie inside.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and the upper ends. They are infinite if too few rows were held out.
        """
        coverage = check_number("coverage", coverage, 0.0, 1.0, "()")
        return self.predict(X)[:, None] + np.array([-1.0, 1.0]) * self.model_.half_width(coverage)
