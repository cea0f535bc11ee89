"""What the Auto estimators share: every step from raw rows up to the last."""

import copy
from collections.abc import Callable, Mapping, Sequence
from operator import call
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.utils import Tags

from marginfold.estimators.auto.doubts import Assessment, Prepared, familiarity_of
from marginfold.estimators.auto.examples import Examples, examples_of
from marginfold.estimators.auto.inputs import as_rows, frame_columns, rows_for
from marginfold.estimators.auto.reasons import cells_of, effects_of, names_of, sources_of
from marginfold.estimators.auto.windows import (
    blocks_of,
    by_channel,
    fit_views,
    lists_windows,
    prepare_windows,
    suit_views,
    view_kernels,
)
from marginfold.estimators.familiarity import fit_channels, fit_familiarity
from marginfold.estimators.signals import SignalFeatures, as_windows
from marginfold.models.attributes import Fitted, View
from marginfold.models.columns import training_rows
from marginfold.models.composite import Steps
from marginfold.models.effects import largest
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.errors import InputError
from marginfold.runtime.parameters import check_count, check_n_jobs
from marginfold.runtime.progress import portion
from marginfold.runtime.tasks import map_tasks
from marginfold.tables.encoder import ColumnEncoder
from marginfold.tables.judgement import Judged, judge_frame
from marginfold.tables.layout import Layout, TableLayout
from marginfold.tables.scaler import Scaler
from marginfold.tuning.targets import Targets

# Roughly their part of a fit's time, for the progress display.
_SHARE_OF_FEATURES = 0.2


class AutoEstimator(BaseEstimator):
    """Signal features for windows, a preparation, and a final step that a subclass supplies."""

    # With metadata routing on, groups reach the inner folds without being asked for.
    __metadata_request__fit: ClassVar = {"groups": True}

    columns: Sequence[str] | Mapping[str, str] | None
    drop: Sequence[str] | None
    text: Sequence[str] | None
    features: Any
    rate: float | None
    layout: Layout | None
    n_jobs: int | None

    # Whether copies become weights, and the order of independent rows is forgotten.
    _tidies_rows = True

    model_ = Fitted(Steps)
    n_features_in_ = View("columns.count")
    feature_names_in_ = View("columns.names")
    left_out_ = View("left_out")
    features_ = View("features", or_none=True)
    preparation_ = View("preparation")

    @property
    def _blends_freely(self) -> bool:
        """Whether the final step is a blend that no option ties to certain candidates."""
        return False

    def _final_step(self) -> Any:
        """Check the parameters, and return the unfitted estimator of prepared rows."""
        raise NotImplementedError

    def _target(self, y: Any, n_rows: int, sample_weight: Any) -> Targets:
        """Check y and the weights."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Prepare the rows, try the candidates on held-out ones, and fit the chosen model to all.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix, or windows of shape (n_samples, n_channels, n_times)
            The raw rows. A frame may be pandas' or polars'. NaN is a missing value. Windows of
            unequal lengths are a list of arrays, or are padded with NaN.
        y : array-like of shape (n_samples,)
            What is to be predicted.
        sample_weight : array-like of shape (n_samples,), default=None
            A row of weight k counts as k copies of it.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group are always held out together. The default is a frame's repeating ID.

        Returns
        -------
        self
            The fitted estimator.
        """
        check_n_jobs(self.n_jobs)
        final, X = self._final_step(), self._training_rows(X)
        target = self._target(y, X.shape[0], sample_weight)
        judged = self._judge(X, target)
        data = examples_of(judged.X, target, judged.groups if groups is None else groups)
        if self._tidies_rows:
            data = data.without_copies()
        share = _SHARE_OF_FEATURES * self._are_windows(X)
        with portion(share):
            features, preparation, rows = self.fit_preparation(data.X, judged.kinds)
        n_prepared, channels, views = rows.shape[1], None, None
        if features is not None:
            channels = fit_channels(by_channel(data.X))
        if self._blends_freely and suit_views(features, len(data.y)):
            views, rows = fit_views(
                rows, by_channel(data.X), features.window_shape_[1], self.n_jobs
            )
            final.set_params(views=view_kernels(views, rows.shape[1]))
        data = data._replace(X=rows)
        if self._tidies_rows:
            rows = data = data.in_canonical_order()  # Rebinding `rows` frees the first matrix.
        with portion(1.0 - share):
            final = self._fit_final(final, data)
        mean = float(np.average(data.y, weights=data.weights)) if is_regressor(self) else None
        rows = data.X if views is None else data.X[:, :n_prepared]
        known = fit_familiarity(rows, data.structure, data.truth if is_classifier(self) else None)
        self.model_ = Steps(
            features,
            preparation,
            final,
            frame_columns(X),
            judged.left_out,
            mean,
            known,
            channels,
            views,
        )
        return self

    def _training_rows(self, X: Any) -> Any:
        if lists_windows(X):
            return as_windows(X, type(self).__name__)
        X = as_rows(X, type(self).__name__)
        if self._are_windows(X):
            return np.asarray(X)
        if self.rate is not None:
            raise InputError("rate is for windows, shaped (windows, channels, samples).")
        if isinstance(X, pd.DataFrame):
            return X
        return training_rows(X, type(self).__name__, gaps=True)[0]

    def _are_windows(self, X: Any) -> bool:
        return bool(X.ndim == 3 or self.features is not None)

    def _judge(self, X: Any, target: Targets) -> Judged:
        """Choose among the columns of a frame. Those of an array are all used."""
        choices: Any = {"columns": self.columns, "drop": self.drop, "text": self.text}
        if isinstance(X, pd.DataFrame):
            layout = self.layout if isinstance(self.layout, TableLayout) else None
            return judge_frame(X, target.codes, layout, **choices)
        if given := [name for name, value in choices.items() if value is not None]:
            raise InputError(f"{given[0]} names the columns of a data frame, but X is not one.")
        return Judged(X, None, {}, None)

    def _fit_final(self, final: Any, data: Examples) -> Any:
        return final.fit(data.X, data.y, sample_weight=data.weights, groups=data.structure)

    def fit_preparation(self, X: Any, kinds: Any = None) -> tuple[Any, Any, Matrix]:
        """Return the fitted signal features and preparation, and the rows that they make.

        Parameters
        ----------
        X : DataFrame, matrix or windows
            The training rows.
        kinds : dict of str to str, default=None
            The columns of a frame to use, and their kinds. The default is `columns`.
        """
        features = None
        if self._are_windows(X):
            features = SignalFeatures() if self.features is None else clone(self.features)
            if self.rate is not None and hasattr(features, "rate"):
                features.rate = self.rate
            features = self._threaded(features).fit(X)
        with config_context(transform_output="default"):  # Steps hand on plain matrices.
            X = X if features is None else features.transform(X)
            preparation: Any = Scaler(codes=features is None)
            if isinstance(X, pd.DataFrame):
                spelling = getattr(self.layout, "spelling", None)
                preparation = ColumnEncoder(kinds or self.columns, spelling)  # type: ignore[arg-type]
            return features, *self._fit_scaling(preparation, X)

    def _fit_scaling(self, preparation: Any, X: Any) -> tuple[Any, Matrix]:
        return preparation, preparation.fit_transform(X)

    def prepare(self, X: Any) -> Matrix:
        """Return the matrix that the final step sees.

        Parameters
        ----------
        X : DataFrame, matrix, windows, or a dict for one row
            Raw rows. The columns of a frame are matched by name.
        """
        return self._prepared(X).rows

    def _prepared(self, X: Any, *, empty_channels: bool = False) -> Prepared:
        X = rows_for(self.model_, X, type(self).__name__)
        if self.features_ is None:
            return Prepared(*self.preparation_.transform_watched(X))
        return prepare_windows(self.model_, self._threaded(self.features_), X, empty_channels)

    def familiarity(self, X: Any) -> Array:
        """Say how like the training rows each row is.

        Parameters
        ----------
        X : DataFrame, matrix, windows, or a dict for one row
            Raw rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            From 0 to 1. Of rows like those of training, at most about a share r is under r. It is
            exactly 0 for a row that is far from anything seen, whose answer means nothing.
        """
        found = self.assess(X, lambda rows: np.zeros(0)).familiarity
        if found is None:
            raise InputError("This model was saved with no familiarity. Train it again for one.")
        return found

    def assess(self, X: Any, answer: Callable[[Matrix], Array] | None = None) -> Assessment:
        """Give the scores and the familiarity from one preparation of the rows.

        Parameters
        ----------
        X : DataFrame, matrix, windows, or a dict for one row
            Raw rows.
        answer : callable, default=None
            What to compute from prepared rows. None is the decision function, or the number.

        Returns
        -------
        Assessment
            `answers`, `familiarity`, and `doubts`: in words, why a familiarity is 0.
        """

        def judge(block: Any) -> tuple[Array, tuple[Array, Array] | None]:
            new = self._prepared(block, empty_channels=self.model_.channels is not None)
            is_known = self.model_.familiarity is not None
            known = familiarity_of(self.model_, new, self.n_jobs) if is_known else None
            return (answer or self._scores)(new.rows), known

        answers, known = zip(*self._over_blocks(judge, X), strict=True)
        shares, doubts = map(np.concatenate, zip(*known, strict=True)) if known[0] else (None, None)
        return Assessment(np.concatenate(answers), shares, doubts)

    def explain(self, X: Any, n: int | None = 5) -> pd.DataFrame:
        """Name the columns that moved each answer most.

        An effect is how much the answer's score would fall if the column had its mean in training.
        For a linear model the effects add up to the score, less a constant for each class. For a
        kernel they do not, and each column costs one more prediction.

        Parameters
        ----------
        X : DataFrame, matrix, windows, or a dict for one row
            Raw rows.
        n : int or None, default=5
            How many to name for each row. None is all that have an effect.

        Returns
        -------
        DataFrame
            Each `row`'s position, a `column`, its `value` if X is a frame, and its `effect`,
            largest first. A positive effect speaks for the predicted class, or raises the number.
        """
        n = None if n is None else check_count("n", n)
        owners, names = pd.factorize(
            sources_of(self.model_, getattr(self.layout, "first_index", 1))
        )
        found, n_before = [], 0
        for block in self._blocks(X):
            prepared = self._prepared(block, empty_channels=True).rows
            rows, *rest = largest(effects_of(self.model_, prepared, owners, self._scores), n)
            found.append((rows + n_before, *rest))
            n_before += prepared.shape[0]
        rows, groups, effects = map(np.concatenate, zip(*found, strict=True))
        values = cells_of(rows_for(self.model_, X, type(self).__name__), rows, names[groups])
        columns = {"row": rows, "column": names[groups], "value": pd.Series(values, dtype=object)}
        return pd.DataFrame(columns | {"effect": effects})

    def feature_names(self) -> Array:
        """Return a name for each column of the prepared matrix."""
        return names_of(self.model_)

    def _answer(self, method: str, X: Any, *options: Any) -> Array:
        """Call a method of the final step on raw rows."""
        answer = getattr(self._threaded(self.model_.final), method)
        if self.features_ is not None:  # So that an error counts the windows of X, not of a block.
            X = self.features_.whole_windows(X)
        return np.concatenate(self._over_blocks(lambda b: answer(self.prepare(b), *options), X))

    def _scores(self, rows: Matrix) -> Array:
        final = self._threaded(self.model_.final)
        return final.predict(rows) if is_regressor(self) else final.decision_function(rows)

    def _blocks(self, X: Any) -> list[Any]:
        """Features are made for a block of windows at a time."""
        if self.features_ is None:
            return [X]
        return blocks_of(self.features_.new_windows(X), self.model_.final.n_features_in_)

    def _over_blocks(self, work: Callable[[Any], Any], X: Any) -> list[Any]:
        blocks = self._blocks(X)
        return map_tasks(call, work, blocks, self.n_jobs, brief=len(blocks) == 1, local=True)

    def _threaded(self, step: Any) -> Any:
        """Hold a step to `n_jobs` as it is now, which may have been set after the fit."""
        if getattr(step, "n_jobs", self.n_jobs) != self.n_jobs:
            step = copy.copy(step)
            step.n_jobs = self.n_jobs
        return step

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags
