"""The novelty detector that `marginfold train` runs on rows of one class."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from marginfold.estimators.auto.base import AutoEstimator
from marginfold.estimators.auto.descriptions import described
from marginfold.estimators.auto.examples import Examples
from marginfold.estimators.neighbours import NeighbourDetector
from marginfold.models.attributes import View, with_model
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.layout import Layout
from marginfold.tuning.numbers import check_target
from marginfold.tuning.targets import Targets, label_vector

# In a column that never varied, a change of 1 or of its own size counts as this many deviations.
_CHANGE_OF_A_CONSTANT = 100.0


@described
class NoveltyDetector(OutlierMixin, AutoEstimator):
    """Learn from raw data what is normal, and tell the rows that are not.

    Parameters
    ----------
    false_alarms : float, default=0.01
        The share of new normal rows that are to be called unusual.
    normal : label, default=None
        Learn only the rows whose y is this. None learns them all, and ignores y.
    $data_parameters
    $last_parameters

    Attributes
    ----------
    offset_ : float
        `decision_function` is `score_samples` minus this.
    $data_attributes
    detector_ : estimator
        The fitted last step.
    """

    detector_ = View("final")
    _tidies_rows = False  # How often a row occurs says how normal it is.

    def __init__(
        self,
        false_alarms: float = 0.01,
        *,
        normal: Any = None,
        columns: Sequence[str] | Mapping[str, str] | None = None,
        drop: Sequence[str] | None = None,
        text: Sequence[str] | None = None,
        features: Any = None,
        rate: float | None = None,
        layout: Layout | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.false_alarms = false_alarms
        self.normal = normal
        self.columns = columns
        self.drop = drop
        self.text = text
        self.features = features
        self.rate = rate
        self.layout = layout
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:  # type: ignore[override]
        """Prepare the normal rows, and set the threshold on held-out ones.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix, or windows of shape (n_samples, n_channels, n_times)
            The raw rows.
        y : array-like of shape (n_samples,), default=None
            Their labels, if `normal` names one.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group are always held out together. The default is a frame's repeating ID.

        Returns
        -------
        self
            The fitted estimator.
        """
        return super().fit(X, y, None, groups)

    def _target(self, y: Any, n_rows: int, sample_weight: Any) -> Targets:
        if self.normal is None or y is None:
            return check_target(np.zeros(n_rows), n_rows, None)
        are_normal = label_vector(y, n_rows) == self.normal
        if not are_normal.any():
            raise InputError(f"No row has the label {self.normal!r}, which is to count as normal.")
        return check_target(np.zeros(n_rows), n_rows, are_normal.astype(float))

    def _final_step(self) -> NeighbourDetector:
        return NeighbourDetector(self.false_alarms, self.n_jobs)

    def _fit_final(self, final: Any, data: Examples) -> Any:
        return final.fit(data.X, data.structure)

    def _fit_scaling(self, preparation: Any, X: Any) -> tuple[Any, Any]:
        """Strays still do not set the scale, but they stay in the rows: they are what is sought."""
        scaling = preparation.fit(X).model_
        factor = scaling.factor.copy()
        if len(scaling.mean):
            sizes = np.where(scaling.mean == 0, 1.0, np.abs(scaling.mean))
            factor = np.where(factor == 0, _CHANGE_OF_A_CONSTANT / sizes, factor)
        opened = replace(scaling, factor=factor, ranges=scaling.ranges.opened())
        preparation = with_model(preparation, opened)
        return preparation, preparation.transform(X)

    @property
    def offset_(self) -> float:
        """Minus the threshold."""
        return -float(self.detector_.model_.threshold)

    def decision_function(self, X: Any) -> Array:
        """Say how far each row is inside the threshold.

        Parameters
        ----------
        X : DataFrame, matrix, windows, or a dict for one row
            Raw rows. The columns of a frame are matched by name.

        Returns
        -------
        ndarray of shape (n_samples,)
            Negative for an unusual row, in about the spread of the normal rows' scores.
        """
        return self._answer("decision_function", X)

    def score_samples(self, X: Any) -> Array:
        """Return `decision_function` plus `offset_`: about 0 for a typical row, and less if odd."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> Array:
        """Return 1 for each normal row and -1 for each unusual one, as scikit-learn does."""
        return np.where(self.decision_function(X) < 0, -1, 1)
