"""What every regressor shares: preparing a fit, and predicting from its record."""

from typing import Any

from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags

from marginfold.estimators.lazy import lazy_on_dask
from marginfold.estimators.training_set import TrainingSet
from marginfold.models.attributes import Fitted, View
from marginfold.models.columns import training_rows
from marginfold.models.regressor import RegressorModel
from marginfold.runtime.arrays import Array
from marginfold.runtime.lazy import is_lazy
from marginfold.runtime.parameters import check_n_jobs
from marginfold.tuning.numbers import check_target


class MarginRegressor(RegressorMixin, BaseEstimator):
    """A regressor whose fitted state is one `RegressorModel`."""

    n_jobs: int | None = None

    model_ = Fitted(RegressorModel)
    n_features_in_ = View("columns.count")
    feature_names_in_ = View("columns.names")
    coef_ = View("decider.coef", key=0)
    intercept_ = View("decider.intercept")
    n_iter_ = View("training.n_iter")

    def _training_set(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        X, columns = training_rows(X, type(self).__name__)
        return TrainingSet(X, columns, check_target(y, X.shape[0], sample_weight))

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """Predict the target.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            A number for each row.
        """
        rows = self.model_.columns.new_rows(X, type(self).__name__)
        return self.model_.values(rows, check_n_jobs(self.n_jobs))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure R².

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.

        Returns
        -------
        float
            1 less the squared error of `predict`, as a share of that of the mean.
        """
        if not is_lazy(X):
            return super().score(X, y, sample_weight)
        from marginfold.distributed.errors import r2_score  # Dask is optional.

        self.predict(X)  # Checks the columns, and reads nothing.
        return r2_score(self.predict, X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
