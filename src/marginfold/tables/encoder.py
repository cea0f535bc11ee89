"""Impute, encode and scale the columns of a table.

Fitting is a sum of summaries, one for each block of rows, and each block is transformed alone.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from marginfold.models.attributes import Fitted, View
from marginfold.models.checks import require, require_finite, require_indices
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.errors import InputError
from marginfold.tables.dates import DATE_PARTS, date_features
from marginfold.tables.kinds import (
    CATEGORY,
    DATE,
    NUMBER,
    kind_of,
    kind_of_dtype,
    read_column,
)
from marginfold.tables.scaler import Moments
from marginfold.tables.text import (
    PLAIN,
    Column,
    Spelling,
    listing,
    look_up,
    match_names,
    unnamed,
    value_key,
)

MAX_LEVELS = 10_000
# More indicator columns than this, and than there are numbers, make the output sparse.
_DENSE_LEVELS = 200
_NO_LEVEL = ""


@dataclass(frozen=True)
class Summary:
    """All that `ColumnEncoder` needs to know of some rows. Those of two blocks add up."""

    kinds: dict[str, str]
    n_rows: int
    moments: Moments
    levels: dict[str, Counter[str]]

    def __add__(self, other: "Summary") -> "Summary":
        levels = {name: counts + other.levels[name] for name, counts in self.levels.items()}
        return Summary(self.kinds, self.n_rows + other.n_rows, self.moments + other.moments, levels)


def kinds_of(frame: pd.DataFrame, spelling: Spelling = PLAIN) -> dict[str, str]:
    """Return the kind of each column, from its type or else from its cells."""
    return {
        name: kind_of_dtype(dtype) or kind_of(Column.of_series(name, frame.iloc[:, j], spelling))
        for j, (name, dtype) in enumerate(zip(_names(frame), frame.dtypes, strict=True))
    }


def summarise(frame: pd.DataFrame, kinds: dict[str, str], spelling: Spelling = PLAIN) -> Summary:
    """Summarise a block of rows, whose columns have the given kinds."""
    numbers, categories = _split(frame, kinds, spelling)
    levels = {}
    for name, values in categories.items():
        counts = np.bincount(values.codes + 1, minlength=len(values.categories) + 1).tolist()
        levels[name] = +Counter(dict(zip([_NO_LEVEL, *values.categories], counts, strict=True)))
    return Summary(kinds, len(frame), Moments.of(numbers), levels)


@dataclass(frozen=True, eq=False)
class Encoding:
    """A fitted `ColumnEncoder`, whose attributes describe these fields."""

    kinds: dict[str, str]
    mean: Array
    factor: Array
    flagged: Array
    levels: dict[str, list[str]]
    sparse: bool

    def __post_init__(self) -> None:
        require(set(self.kinds.values()) <= {NUMBER, DATE, CATEGORY}, "known kinds of column")
        n_numbers = len(_numbers(self.kinds))
        require_finite("the means", self.mean, (n_numbers,))
        require_finite("the factors", self.factor, (n_numbers,))
        require_indices("the flagged columns", self.flagged, n_numbers)
        require(list(self.levels) == _of_kind(self.kinds, CATEGORY), "each column's categories")

    @property
    def n_outputs(self) -> int:
        """The width of the output."""
        return len(self.mean) + len(self.flagged) + sum(map(len, self.levels.values()))


class ColumnEncoder(TransformerMixin, BaseEstimator):
    """Turn a data frame into a matrix, matching its columns by name.

    Numbers and the parts of dates are standardised. A missing one becomes the mean, with an
    indicator if training had any. Each category is an indicator, and an unseen one sets none.

    Parameters
    ----------
    columns : dict of str to {"number", "date", "category"}, or None
        The columns to use, and how to read each. None takes them all, as what they show.
    spelling : Spelling or None
        For cells that are still as a file wrote them: the decimal mark, the order of the day and
        the month, and further marks for a missing value.

    Attributes
    ----------
    kinds_ : dict of str to {"number", "date", "category"}
        The columns that are needed.
    mean_, factor_ : array
        What is subtracted from each number or part of a date, and what it is then multiplied by.
    flagged_ : array
        Which of those have an indicator for missing values.
    levels_ : dict of str to list of str
        The categories of each column, with "" for missing.
    sparse_ : bool
        Whether the output is a CSR matrix.
    """

    model_ = Fitted(Encoding)
    kinds_ = View("kinds")
    mean_ = View("mean")
    factor_ = View("factor")
    flagged_ = View("flagged")
    levels_ = View("levels")
    sparse_ = View("sparse")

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
        spelling = self.spelling or PLAIN
        return self.fit_summary(summarise(X, self.columns or kinds_of(X, spelling), spelling))

    def fit_summary(self, summary: Summary) -> Self:
        """Fit from the summed summaries of all blocks.

        Parameters
        ----------
        summary : Summary
            The sum of `summarise(block, kinds)` over the blocks.
        """
        kinds, moments = summary.kinds, summary.moments
        incomplete = (moments.count < summary.n_rows) & (moments.count > 0)
        first_part = np.array([part in ("", DATE_PARTS[0]) for _, part in _numbers(kinds)], bool)
        flagged = np.flatnonzero(incomplete & first_part)
        levels = {name: _commonest(counts) for name, counts in summary.levels.items()}
        is_sparse = sum(map(len, levels.values())) > max(_DENSE_LEVELS, len(moments.mean))
        self.model_ = Encoding(kinds, moments.mean, moments.factor, flagged, levels, is_sparse)
        return self

    def transform(self, X: pd.DataFrame) -> Matrix:
        """Return the numbers, then their missing-value indicators, then the categories.

        Parameters
        ----------
        X : DataFrame
            Rows with the training columns, in any order and among any others.
        """
        check_is_fitted(self)
        numbers, categories = _split(X, self.kinds_, self.spelling or PLAIN)
        n_numbers, n_dense = len(self.mean_), len(self.mean_) + len(self.flagged_)
        n_levels = sum(map(len, self.levels_.values()))
        out = np.zeros((len(X), n_dense + (0 if self.sparse_ else n_levels)))
        scaled = np.subtract(numbers, self.mean_, out=out[:, :n_numbers])
        missing = np.isnan(scaled)
        scaled[missing] = 0
        scaled *= self.factor_
        out[:, n_numbers:n_dense] = missing[:, self.flagged_]
        rows, levels = self._indicators(categories)
        if not self.sparse_:
            out[rows, n_dense + levels] = 1
            return out
        ones = sparse.csr_array((np.ones(len(rows)), (rows, levels)), (len(X), n_levels))
        return sparse.hstack([sparse.csr_array(out), ones], format="csr")

    def level_positions(self, name: str, values: pd.Categorical) -> Array:
        """Return the position of each value in `levels_[name]`, or -1 if it was never seen.

        Parameters
        ----------
        name : str
            A column of categories.
        values : Categorical
            Its values in some rows.
        """
        return look_up([_NO_LEVEL, *values.categories], self.levels_[name])[values.codes + 1]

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
        names += [f"{numbers[j][0]} is missing" for j in self.flagged_]
        for name, levels in self.levels_.items():
            names += [f"{name} = {level}" if level else f"{name} is missing" for level in levels]
        return np.array(names, object)

    def _indicators(self, categories: dict[str, pd.Categorical]) -> tuple[Array, Array]:
        rows, columns, start = [np.zeros(0, int)], [np.zeros(0, int)], 0
        for name, values in categories.items():
            positions = self.level_positions(name, values)
            rows.append(np.flatnonzero(positions >= 0))
            columns.append(start + positions[rows[-1]])
            start += len(self.levels_[name])
        return np.concatenate(rows), np.concatenate(columns)


def locate(wanted: list[str], names: list[str], source: str) -> Array:
    """Return the position of each wanted column, or name those that `source` lacks."""
    found = match_names(wanted, names)
    if lacking := [name for name, j in zip(wanted, found, strict=True) if j < 0]:
        columns = "column" if len(lacking) == 1 else "columns"
        raise InputError(f"{source} lacks the {columns} {listing(lacking)}, which the model needs.")
    return found


def _names(frame: pd.DataFrame) -> list[str]:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"This model needs a pandas DataFrame, not {type(frame).__name__}.")
    names = [unnamed(c) if isinstance(c, int) else str(c) for c in frame.columns.tolist()]
    if len(set(names)) < len(names):
        twice = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"The frame has more than one column named {listing(twice)}.")
    return names


def _of_kind(kinds: dict[str, str], kind: str) -> list[str]:
    return [name for name in kinds if kinds[name] == kind]


def _numbers(kinds: dict[str, str]) -> list[tuple[str, str]]:
    dates = [(name, part) for name in _of_kind(kinds, DATE) for part in DATE_PARTS]
    return [(name, "") for name in _of_kind(kinds, NUMBER)] + dates


def _split(
    frame: pd.DataFrame, kinds: dict[str, str], spelling: Spelling
) -> tuple[Array, dict[str, pd.Categorical]]:
    """Return the numbers and the parts of dates as one matrix, and the categories by name."""
    position = dict(zip(kinds, locate(list(kinds), _names(frame), "The frame"), strict=True))

    def read(name: str) -> Any:
        values = frame.iloc[:, position[name]]
        if kinds[name] == CATEGORY and _is_tidy(values.dtype, spelling):
            return values.array
        return read_column(Column.of_series(name, values, spelling), kinds[name])

    names = _of_kind(kinds, NUMBER)
    numbers = _plain_numbers(frame.iloc[:, [position[name] for name in names]])
    if numbers is None or (names and spelling.missing):
        numbers = np.column_stack([read(name) for name in names])
    if dates := _of_kind(kinds, DATE):
        numbers = np.hstack([numbers, *(date_features(read(name)) for name in dates)])
    return numbers, {name: read(name) for name in _of_kind(kinds, CATEGORY)}


def _is_tidy(dtype: Any, spelling: Spelling) -> bool:
    """Categories of text need no reading again, unless one of them means missing."""
    if not isinstance(dtype, pd.CategoricalDtype) or dtype.categories.inferred_type != "string":
        return False
    return spelling.marks.isdisjoint(text.strip().lower() for text in dtype.categories.tolist())


def _plain_numbers(frame: pd.DataFrame) -> Array | None:
    if any(kind_of_dtype(dtype) != NUMBER for dtype in set(frame.dtypes)):
        return None
    numbers = frame.to_numpy(float)
    return None if np.isinf(numbers).any() else numbers


def _commonest(counts: Counter[str]) -> list[str]:
    """Keep one spelling of each category, in an order that does not depend on the spelling."""
    ranked = sorted(counts, key=lambda level: (-counts[level], level))[:MAX_LEVELS]
    spelling = {value_key(level): level for level in reversed(ranked)}
    return [spelling[key] for key in sorted(spelling)]
