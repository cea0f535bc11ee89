"""What every regressor shares: predicting from its record."""

import copy
from typing import Any

from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags

from marginfold.models.attributes import Fitted, View
from marginfold.models.regressor import RegressorModel
from marginfold.runtime.arrays import Array
from marginfold.runtime.lazy import is_lazy
from marginfold.runtime.parameters import check_n_jobs


class MarginRegressor(RegressorMixin, BaseEstimator):
    """A regressor whose fitted state is one `RegressorModel`."""

    n_jobs: int | None = None

    model_ = Fitted(RegressorModel)
    n_features_in_ = View("columns.count")
    feature_names_in_ = View("columns.names")
    coef_ = View("decider.coef", key=0)
    intercept_ = View("decider.intercept")
    n_iter_ = View("training.n_iter")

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
        if is_lazy(X):
            from marginfold.distributed.predict import lazily  # Dask is optional.

            return lazily(copy.copy(self).predict, X)  # type: ignore[return-value]
        rows = self.model_.columns.new_rows(X, type(self).__name__)
        return self.model_.values(rows, check_n_jobs(self.n_jobs))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
