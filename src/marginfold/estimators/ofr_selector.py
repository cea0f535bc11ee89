"""Feature selection by orthogonal forward regression."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags

from marginfold.features.forward_regression import centred_design, rank_features
from marginfold.models.attributes import Fitted, View
from marginfold.models.columns import training_rows
from marginfold.models.features import Selection
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.runtime.parameters import check_count, check_number
from marginfold.tuning.targets import encode_targets


class OFRSelector(SelectorMixin, BaseEstimator):
    """Keep the features that explain a class better than a random feature would.

    Features are taken one at a time, each the one that most lowers the squared error of a linear
    fit to the class. With many classes, each is set against the rest and the union is kept.

    Parameters
    ----------
    risk : float in [0, 1], default=0.05
        Stop before the chance that a random feature would have been taken exceeds this. Where
        features outnumber rows, it is the chance for as many random features as there are
        candidates. One feature is always kept.
    n_features_to_select : int, default=None
        Keep this many in all, whatever the risk; the classes take turns. Fewer are kept if the
        rest add nothing to the fit.

    Attributes
    ----------
    ranking_ : ndarray of shape (n_selected,)
        The indices of the kept features, in the order taken.
    risks_ : ndarray of shape (n_selected,)
        The risk that had built up when each was taken.
    """

    model_ = Fitted(Selection)
    n_features_in_ = View("columns.count")
    feature_names_in_ = View("columns.names")
    ranking_ = View("ranking")
    risks_ = View("risks")

    def __init__(self, risk: float = 0.05, *, n_features_to_select: int | None = None) -> None:
        self.risk = risk
        self.n_features_to_select = n_features_to_select

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose the features.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A row of weight k counts as k copies of it, also as evidence.

        Returns
        -------
        self
            The fitted selector.
        """
        risk = check_number("risk", self.risk, 0, 1, "[]")
        X, columns = training_rows(X, type(self).__name__)
        count = X.shape[1]
        if self.n_features_to_select is not None:
            risk, count = 1.0, check_count("n_features_to_select", self.n_features_to_select)
            if count > X.shape[1]:
                raise InputError(
                    f"n_features_to_select is {count}, but X has {X.shape[1]} feature(s)."
                )
        targets = encode_targets(y, X.shape[0], sample_weight)
        design = centred_design(X, targets.positive_rows(), targets.weights())
        rankings = [rank_features(design, k, risk, count) for k in range(targets.n_problems)]

        features, risks = map(np.concatenate, zip(*rankings, strict=True))
        steps = np.concatenate([np.arange(len(ranking.risks)) for ranking in rankings])
        turns = np.argsort(steps, kind="stable")
        firsts = turns[np.sort(np.unique(features[turns], return_index=True)[1])[:count]]
        self.model_ = Selection(columns, features[firsts], risks[firsts])
        return self

    def _get_support_mask(self) -> Array:
        return np.bincount(self.ranking_, minlength=self.n_features_in_) > 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
