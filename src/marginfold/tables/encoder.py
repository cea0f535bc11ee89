"""Impute, encode and scale the columns of a table.

Once their ranges are known, fitting is a sum of summaries, one for each block of rows, and each
block is transformed alone.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from marginfold.models.attributes import Fitted, View
from marginfold.models.checks import require, require_finite, require_indices
from marginfold.models.columns import Columns
from marginfold.rows.moments import Moments
from marginfold.runtime.arrays import Array, Matrix
from marginfold.tables.dates import DATE_PARTS, calendar_features
from marginfold.tables.frames import (
    Categories,
    Values,
    kinds_of,
    of_kind,
    read_frame,
    watched_names,
)
from marginfold.tables.kinds import CATEGORY, DATE, KINDS, NUMBER, TEXT
from marginfold.tables.misfits import Misfits
from marginfold.tables.ranges import Ranges
from marginfold.tables.scaler import standardised
from marginfold.tables.strays import find_ranges
from marginfold.tables.text import (
    PLAIN,
    Spelling,
    look_up,
    value_key,
)
from marginfold.tables.words import Vocabulary

MAX_LEVELS = 10_000
# More indicator columns than this, and than there are numbers, make the output sparse.
_DENSE_LEVELS = 200
_NO_LEVEL = ""


@dataclass(frozen=True)
class Summary:
    """All that `ColumnEncoder` needs to know of some rows. Those of two blocks add up."""

    kinds: dict[str, str]
    ranges: Ranges
    misfits: Misfits
    moments: Moments
    levels: dict[str, Counter[str]]

    def __add__(self, other: "Summary") -> "Summary":
        return replace(
            self,
            misfits=self.misfits + other.misfits,
            moments=self.moments + other.moments,
            levels={name: counts + other.levels[name] for name, counts in self.levels.items()},
        )


def summarise(
    frame: pd.DataFrame,
    kinds: dict[str, str],
    spelling: Spelling = PLAIN,
    ranges: Ranges | None = None,
) -> Summary:
    """Summarise rows with these kinds of column. Blocks to be added need the same `ranges`."""
    return _summary(read_frame(frame, kinds, spelling), kinds, frame.index, ranges)


def _summary(found: Values, kinds: dict[str, str], rows: Any, ranges: Ranges | None) -> Summary:
    ranges = ranges or find_ranges(found.watched)
    levels = {}
    for name, values in found.categories.items():
        counts = np.bincount(values.codes + 1, minlength=len(values.categories) + 1).tolist()
        levels[name] = +Counter(dict(zip([_NO_LEVEL, *values.categories], counts, strict=True)))
    misfits = Misfits.of(found.watched, ranges, rows)
    return Summary(kinds, ranges, misfits, Moments.of(_quantities(found, ranges)), levels)


@dataclass(frozen=True, eq=False)
class Encoding:
    """A fitted `ColumnEncoder`, whose attributes describe these fields."""

    kinds: dict[str, str]
    mean: Array
    factor: Array
    flagged: Array
    levels: dict[str, list[str]]
    sparse: bool
    ranges: Ranges
    vocabularies: dict[str, Vocabulary] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(set(self.kinds.values()) <= set(KINDS), "known kinds of column")
        n_numbers = len(_numbers(self.kinds))
        require(len(self.ranges.low) == len(self.kinds), "a range for each column")
        require_finite("the means", self.mean, (n_numbers + len(self.ranges.clustered),))
        require_finite("the factors", self.factor, self.mean.shape)
        require_indices("the flagged columns", self.flagged, n_numbers)
        require(list(self.levels) == of_kind(self.kinds, CATEGORY), "each column's categories")
        require(list(self.vocabularies) == of_kind(self.kinds, TEXT), "each text's words")

    @property
    def columns(self) -> Columns:
        """The columns that are needed."""
        return Columns(len(self.kinds), np.array(list(self.kinds), object))

    @property
    def n_outputs(self) -> int:
        """The width of the output."""
        n_words = sum(len(vocabulary.words) for vocabulary in self.vocabularies.values())
        return len(self.mean) + len(self.flagged) + sum(map(len, self.levels.values())) + n_words

    @cached_property
    def places(self) -> dict[str, dict[str, int]]:
        """The position of each category among those of its column."""
        return {name: {text: i for i, text in enumerate(own)} for name, own in self.levels.items()}


class ColumnEncoder(TransformerMixin, BaseEstimator):
    """Turn a data frame into a matrix, matching its columns by name.

    Numbers and the parts of dates are standardised. A missing one becomes the mean, with an
    indicator if training had any. So does a stray one, with an indicator if training had a cluster
    of them. Each category is an indicator, and an unseen one sets none. Free text becomes tf-idf.

    Parameters
    ----------
    columns : dict of str to {"number", "date", "category", "text"}, or None
        The columns to use, and how to read each. None takes them all, as what they show.
    spelling : Spelling or None
        For cells that are still as a file wrote them: the decimal mark, the order of the day and
        the month, and further marks for a missing value.

    Attributes
    ----------
    kinds_ : dict of str to {"number", "date", "category", "text"}
        The columns that are needed.
    mean_, factor_ : array
        What is subtracted from each number, part of a date and indicator of a cluster, and what it
        is then multiplied by.
    flagged_ : array
        Which of those have an indicator for missing values.
    levels_ : dict of str to list of str
        The categories of each column, with "" for missing.
    sparse_ : bool
        Whether the output is a CSR matrix.
    ranges_ : Ranges
        The ordinary values of the numbers, then the dates, the categories and the texts.
    """

    model_ = Fitted(Encoding)
    kinds_ = View("kinds")
    mean_ = View("mean")
    factor_ = View("factor")
    flagged_ = View("flagged")
    levels_ = View("levels")
    sparse_ = View("sparse")
    ranges_ = View("ranges")

    def __init__(
        self, columns: dict[str, str] | None = None, spelling: Spelling | None = None
    ) -> None:
        self.columns = columns
        self.spelling = spelling

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Learn the kinds, means, scales and categories.

        Parameters
        ----------
        X : DataFrame
            The training rows.
        y : None
            Unused; pipelines pass it.
        """
        self._fit(X)
        return self

    def fit_transform(self, X: pd.DataFrame, y: Any = None) -> Matrix:
        """Fit and transform, reading the frame once.

        Parameters
        ----------
        X : DataFrame
            The training rows.
        y : None
            Unused; pipelines pass it.
        """
        return self._encode(self._fit(X))

    def _fit(self, X: pd.DataFrame) -> Values:
        spelling = self.spelling or PLAIN
        kinds = self.columns or kinds_of(X, spelling)
        found = read_frame(X, kinds, spelling)
        vocabularies = {name: Vocabulary.of(cells) for name, cells in found.texts.items()}
        self.fit_summary(_summary(found, kinds, X.index, None), vocabularies)
        return found

    def fit_summary(
        self, summary: Summary, vocabularies: dict[str, Vocabulary] | None = None
    ) -> Self:
        """Fit from the summed summaries of all blocks.

        Parameters
        ----------
        summary : Summary
            The sum of `summarise` over the blocks.
        vocabularies : dict of str to Vocabulary, or None
            The words of any columns of free text.
        """
        kinds, moments = summary.kinds, summary.moments
        first_parts = _first_parts(kinds)
        filled = summary.misfits.filled[: len(first_parts)]
        flagged = first_parts[(filled > 0) & (filled < summary.misfits.n_rows)]
        levels = {name: _commonest(counts) for name, counts in summary.levels.items()}
        is_sparse = sum(map(len, levels.values())) > max(_DENSE_LEVELS, len(moments.mean))
        self.model_ = Encoding(
            kinds,
            *moments.for_scaling(),
            flagged,
            levels,
            is_sparse or bool(vocabularies),
            summary.ranges,
            vocabularies or {},
        )
        return self

    def transform(self, X: pd.DataFrame) -> Matrix:
        """Return the numbers, then their missing-value indicators, the categories and the words.

        Parameters
        ----------
        X : DataFrame
            Rows with the training columns, in any order and among any others.
        """
        check_is_fitted(self)
        return self.transform_watched(X)[0]

    def transform_watched(self, X: pd.DataFrame) -> tuple[Matrix, Array]:
        """Return what `transform` does, and the cells that `ranges_` describes."""
        found = read_frame(X, self.kinds_, self.spelling or PLAIN)
        return self._encode(found), found.watched

    def _encode(self, found: Values) -> Matrix:
        n_rows = len(found.watched)
        n_numbers, n_dense = len(self.mean_), len(self.mean_) + len(self.flagged_)
        n_levels = sum(map(len, self.levels_.values()))
        out = np.zeros((n_rows, n_dense + (0 if self.sparse_ else n_levels)))
        standardised(_quantities(found, self.ranges_), self.mean_, self.factor_, out[:, :n_numbers])
        flagged = np.searchsorted(_first_parts(self.kinds_), self.flagged_)
        out[:, n_numbers:n_dense] = np.isnan(found.watched[:, flagged])
        rows, levels = self._indicators(found)
        if not self.sparse_:
            out[rows, n_dense + levels] = 1
            return out
        ones = sparse.csr_array((np.ones(len(rows)), (rows, levels)), (n_rows, n_levels))
        words = [own.features(found.texts[name]) for name, own in self.model_.vocabularies.items()]
        return sparse.hstack([sparse.csr_array(out), ones, *words], format="csr")

    def level_positions(self, name: str, values: Categories) -> Array:
        """Return the position of each value in `levels_[name]`, or -1 if it was never seen.

        Parameters
        ----------
        name : str
            A column of categories.
        values : Categorical
            Its values in some rows.
        """
        places, texts = self.model_.places[name], list(values.categories)
        found = [places.get(text, -1) for text in texts]
        if -1 in found:
            found = look_up(texts, self.levels_[name]).tolist()
        return np.array([*found, places.get(_NO_LEVEL, -1)])[values.codes]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return a name for each output column.

        Parameters
        ----------
        input_features : None
            Unused, since the names were learnt from the frame; pipelines pass it.
        """
        check_is_fitted(self)
        numbers = _numbers(self.kinds_)
        names = [f"{name} ({part})" if part else name for name, part in numbers]
        names += self.ranges_.cluster_names(watched_names(self.kinds_))
        names += [f"{numbers[j][0]} is missing" for j in self.flagged_]
        for name, levels in self.levels_.items():
            names += [f"{name} = {level}" if level else f"{name} is missing" for level in levels]
        for name, vocabulary in self.model_.vocabularies.items():
            names += [f"{name} has {word!r}" for word in vocabulary.words]
        return np.array(names, object)

    def sources(self) -> Array:
        """Name the column that each output comes from. A word stands for itself."""
        numbers, watched = [name for name, _ in _numbers(self.kinds_)], watched_names(self.kinds_)
        names = numbers + [watched[j] for j in self.ranges_.clustered]
        names += [numbers[j] for j in self.flagged_]
        names += [name for name, levels in self.levels_.items() for _ in levels]
        return np.array([*names, *self.get_feature_names_out()[len(names) :]], object)

    def _indicators(self, found: Values) -> tuple[Array, Array]:
        """Return the rows and the columns of the ones."""
        positions = np.empty((len(found.categories), len(found.watched)), int)
        for j, (name, values) in enumerate(found.categories.items()):
            positions[j] = self.level_positions(name, values)
        starts = np.cumsum([0, *map(len, self.levels_.values())])
        owners, rows = (positions >= 0).nonzero()
        return rows, starts[owners] + positions[owners, rows]


def _numbers(kinds: dict[str, str]) -> list[tuple[str, str]]:
    dates = [(name, part) for name in of_kind(kinds, DATE) for part in DATE_PARTS]
    return [(name, "") for name in of_kind(kinds, NUMBER)] + dates


def _first_parts(kinds: dict[str, str]) -> Array:
    """Return where each number and each date starts among the quantities."""
    return np.flatnonzero([part in ("", DATE_PARTS[0]) for _, part in _numbers(kinds)])


def _quantities(found: Values, ranges: Ranges) -> Array:
    """Return the numbers, the parts of dates, and the clusters' indicators, with NaN for strays."""
    tamed, n_columns = ranges.tamed(found.watched), found.watched.shape[1]
    parts = [tamed[:, : found.n_numbers]]
    for j in range(found.n_numbers, found.n_measured):
        # A day long after training still has its weekday and its hour.
        parts += [tamed[:, [j]], calendar_features(found.watched[:, j])]
    return (
        parts[0]
        if n_columns == found.n_numbers == tamed.shape[1]
        else np.hstack([*parts, tamed[:, n_columns:]])
    )


def _commonest(counts: Counter[str]) -> list[str]:
    """Keep one spelling of each category, in an order that does not depend on the spelling."""
    ranked = sorted(counts, key=lambda level: (-counts[level], level))[:MAX_LEVELS]
    spelling = {value_key(level): level for level in reversed(ranked)}
    return [spelling[key] for key in sorted(spelling)]
