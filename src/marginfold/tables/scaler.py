"""Put the columns of a matrix on one scale. Sparse rows stay sparse."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from marginfold.models.attributes import Fitted, View
from marginfold.models.checks import require, require_finite, require_indices
from marginfold.models.columns import Columns, training_rows
from marginfold.rows.moments import Moments
from marginfold.runtime.arrays import Array, Matrix
from marginfold.tables.ranges import Ranges
from marginfold.tables.strays import find_ranges

# From this share of non-zeros on, a dense matrix is hardly larger than a sparse one.
_DENSE = 1 / 3


@dataclass(frozen=True, eq=False)
class Scaling:
    """A fitted `Scaler`. `kept` are the input columns in use, and `flagged` those with gaps."""

    columns: Columns
    kept: Array
    mode: str
    mean: Array
    factor: Array
    ranges: Ranges
    flagged: Array = field(default_factory=lambda: np.zeros(0, np.intp))

    def __post_init__(self) -> None:
        require(self.mode in ("standard", "largest", "counts", "unit"), "a known way to scale")
        require_indices("the kept columns", self.kept, self.columns.count)
        require(len(self.ranges.low) == len(self.kept), "a range for each kept column")
        require_indices("the flagged columns", self.flagged, len(self.kept))
        n_scaled = self.n_outputs - len(self.flagged)
        require_finite("the means", self.mean, (n_scaled * (self.mode == "standard"),))
        require_finite("the factors", self.factor, (n_scaled,))

    @property
    def n_outputs(self) -> int:
        """The width of the output."""
        return len(self.kept) + len(self.ranges.clustered) + len(self.flagged)


class Scaler(TransformerMixin, BaseEstimator):
    """Standardise dense columns, and scale sparse ones without filling their zeros.

    Sparse columns are divided by their largest value, and those never used are dropped. Word
    counts become tf-idf rows of length 1, and rows that already have length 1 are left so. In
    other rows a stray value counts as none, and each cluster of them adds an indicator at the end.
    In a dense matrix NaN becomes the mean, with an indicator if training had any.

    Parameters
    ----------
    codes : bool, default=True
        Whether a value that recurs beyond a gap may stand for none, as it cannot if it is computed.

    Attributes
    ----------
    n_features_in_ : int
        The width of the input.
    mode_ : {"standard", "largest", "counts", "unit"}
        Which of those cases the training rows were.
    columns_ : array
        The input columns that are used.
    mean_, factor_ : array
        What is subtracted from each output column, and what it is then multiplied by.
    ranges_ : Ranges
        The ordinary values of the columns that are used.
    """

    model_ = Fitted(Scaling)
    n_features_in_ = View("columns.count")
    feature_names_in_ = View("columns.names")
    columns_ = View("kept")
    mode_ = View("mode")
    mean_ = View("mean")
    factor_ = View("factor")
    ranges_ = View("ranges")

    def __init__(self, codes: bool = True) -> None:
        self.codes = codes

    def fit(self, X: Matrix, y: Any = None) -> Self:
        """Measure the columns.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : None
            Unused; pipelines pass it.
        """
        X, columns = training_rows(X, type(self).__name__, gaps=True)
        kept = np.arange(X.shape[1]) if isinstance(X, np.ndarray) else _used_columns(X)
        X = _select(X, kept)
        mode = _mode(X)
        ranges = _ranges(X, mode, self.codes)
        has_gaps = (ranges.gaps > 0) & (ranges.gaps < 1) & isinstance(X, np.ndarray)
        X = ranges.tamed(_as_scaled(X, mode))
        if mode == "standard":
            mean, factor = Moments.of(X).for_scaling()
        else:
            mean, factor = np.zeros(0), _sparse_factor(X, mode)
        self.model_ = Scaling(columns, kept, mode, mean, factor, ranges, np.flatnonzero(has_gaps))
        return self

    def transform(self, X: Matrix) -> Matrix:
        """Return the scaled rows.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
            Rows as wide as the training rows.
        """
        return self.transform_watched(X)[0]

    def transform_watched(self, X: Matrix) -> tuple[Matrix, Matrix]:
        """Return what `transform` does, and the cells that `ranges_` describes."""
        watched = _as_scaled(self.watched(X), self.mode_)
        return self._scaled(watched), watched

    def sources(self) -> Array:
        """Return the input column that each output comes from."""
        return self.columns_[
            np.r_[: len(self.columns_), self.ranges_.clustered, self.model_.flagged]
        ]

    def _scaled(self, watched: Matrix) -> Matrix:
        X, flagged = self.ranges_.tamed(watched), self.model_.flagged
        if self.mode_ == "standard":
            scaled = standardised(X, self.mean_, self.factor_)
            return np.hstack([scaled, np.isnan(watched[:, flagged])]) if len(flagged) else scaled
        values = np.log1p(np.maximum(X.data, 0)) if self.mode_ == "counts" else X.data
        X = sparse.csr_array((values * self.factor_[X.indices], X.indices, X.indptr), X.shape)
        if self.mode_ == "counts":
            X.data /= np.repeat(np.maximum(_lengths(X), 1e-300), np.diff(X.indptr))
        return X

    def watched(self, X: Matrix) -> Matrix:
        """Return the columns that `ranges_` describes.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
            Rows as wide as the training rows.
        """
        rows = self.model_.columns.new_rows(X, type(self).__name__, gaps=True)
        return _select(rows, self.columns_)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the name of each output column.

        Parameters
        ----------
        input_features : array of str or None
            The names of the input columns. By default they are numbered from 1.
        """
        check_is_fitted(self)
        if input_features is None:
            names = [f"feature {j + 1}" for j in self.columns_]
        else:
            names = list(np.asarray(input_features, object)[self.columns_])
        gaps = [f"{names[j]} is missing" for j in self.model_.flagged]
        return np.array([*names, *self.ranges_.cluster_names(names), *gaps], object)


def standardised(X: Array, mean: Array, factor: Array, out: Array | None = None) -> Array:
    """Centre and scale the columns, and put the mean in the place of NaN."""
    scaled = np.subtract(X, mean, out=out, order="C")
    scaled[np.isnan(scaled)] = 0
    scaled *= factor
    return scaled


def _as_scaled(X: Matrix, mode: str) -> Matrix:
    if mode != "standard":
        return sparse.csr_array(X, dtype=float)
    return X.toarray() if sparse.issparse(X) else X


def _ranges(X: Matrix, mode: str, codes: bool) -> Ranges:
    if mode in ("counts", "unit"):  # Rows of length 1 cannot be wild.
        return Ranges.unbounded(X.shape[1])
    ranges = find_ranges(_as_scaled(X, mode), codes)
    if not sparse.issparse(X):
        return ranges
    # A zero that is not stored shows a missing feature only where training always had it.
    is_full = np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]
    return replace(ranges, gaps=np.where(is_full & (ranges.high > ranges.low), 1 / X.shape[0], 1))


def _select(X: Matrix, columns: Array) -> Matrix:
    if len(columns) == X.shape[1]:
        return X
    if not sparse.issparse(X):
        return X[:, columns]
    # SciPy's own selection allocates for every column, and indices can reach billions.
    position = pd.Index(columns).get_indexer(X.indices)
    kept = position >= 0
    starts = np.concatenate([[0], np.cumsum(kept)])[X.indptr]
    index = np.int32 if X.nnz < 2**31 else np.int64
    parts = X.data[kept], position[kept].astype(index), starts.astype(index)
    return sparse.csr_array(parts, (X.shape[0], len(columns)))


def _used_columns(X: Matrix) -> Array:
    used = np.sort(pd.unique(X.indices[X.data != 0]))
    return used if len(used) else np.zeros(1, int)


def _lengths(X: Matrix) -> Array:
    squares = sparse.csr_array((X.data**2, X.indices, X.indptr), X.shape)
    return np.sqrt(squares @ np.ones(X.shape[1]))


def _mode(X: Matrix) -> str:
    if not sparse.issparse(X) or X.nnz >= _DENSE * X.shape[0] * X.shape[1]:
        return "standard"
    lengths = _lengths(X)
    if np.allclose(lengths[lengths > 0], 1, atol=0.01):
        return "unit"
    is_vocabulary = X.shape[1] >= 1000 and X.nnz < 0.05 * X.shape[0] * X.shape[1]
    if is_vocabulary and X.data.min() >= 0 and np.all(X.data == np.round(X.data)):
        return "counts"
    return "largest"


def _sparse_factor(X: Matrix, mode: str) -> Array:
    if mode == "unit":
        return np.ones(X.shape[1])
    if mode == "counts":
        return 1 + np.log((1 + X.shape[0]) / (1 + np.bincount(X.indices, minlength=X.shape[1])))
    largest = np.zeros(X.shape[1])
    np.maximum.at(largest, X.indices, np.abs(X.data))
    return 1 / np.where(largest > 0, largest, 1)
