"""The default regressor, and the one that `marginfold train` runs on a numeric target."""

from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.base import RegressorMixin

from marginfold.estimators.auto.base import AutoEstimator
from marginfold.estimators.auto.descriptions import described
from marginfold.estimators.blend.regressor import BlendRegressor
from marginfold.models.attributes import View
from marginfold.runtime.arrays import Array
from marginfold.tables.layout import Layout
from marginfold.tuning.numbers import check_target
from marginfold.tuning.targets import Targets


@described
class AutoRegressor(RegressorMixin, AutoEstimator):
    """A regressor of raw data that chooses among linear and kernel SVMs, or averages a few.

    Parameters
    ----------
    kernel : {"auto", "linear", "rbf", "laplacian", "poly"}, default="auto"
        "auto" tries the linear model, RBF, and the Laplacian kernel on ranks.
    scoring : str or callable, default=None
        A scikit-learn scorer to choose by. None is the squared error.
    $data_parameters
    $last_parameters

    Attributes
    ----------
    $search_attributes
    target_mean_ : float
        The mean of y in training: the answer that any model must beat.
    $data_attributes
    regressor_ : estimator
        The fitted last step.
    """

    regressor_ = View("final")
    target_mean_ = View("target_mean")
    cv_results_ = View("final.cv_results_")
    best_params_ = View("final.best_params_")
    best_score_ = View("final.best_score_")
    dual_gap_ = View("final.dual_gap_")

    def __init__(
        self,
        kernel: str = "auto",
        *,
        scoring: Any = None,
        columns: Sequence[str] | Mapping[str, str] | None = None,
        drop: Sequence[str] | None = None,
        text: Sequence[str] | None = None,
        features: Any = None,
        rate: float | None = None,
        layout: Layout | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.scoring = scoring
        self.columns = columns
        self.drop = drop
        self.text = text
        self.features = features
        self.rate = rate
        self.layout = layout
        self.n_jobs = n_jobs

    @property
    def _blends_freely(self) -> bool:
        return self.kernel == "auto"

    def _target(self, y: Any, n_rows: int, sample_weight: Any) -> Targets:
        return check_target(y, n_rows, sample_weight)

    def _final_step(self) -> BlendRegressor:
        return BlendRegressor(self.kernel, scoring=self.scoring, n_jobs=self.n_jobs)

    def predict(self, X: Any) -> Array:
        """Predict the target.

        Parameters
        ----------
        X : DataFrame, matrix, windows, or a dict for one row
            Raw rows. The columns of a frame are matched by name.

        Returns
        -------
        ndarray of shape (n_samples,)
            A number for each row.
        """
        return self._answer("predict", X)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Give an interval around each prediction, calibrated on held-out errors.

        Parameters
        ----------
        X : DataFrame, matrix, windows, or a dict for one row
            Raw rows.
        coverage : float, default=0.9
            The share of new rows, drawn like the training rows, whose target is to lie inside.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and the upper ends. They are infinite if too few rows were held out.
        """
        return self._answer("predict_interval", X, coverage)
