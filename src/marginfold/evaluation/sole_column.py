"""Find a column that alone gives nearly all of a high accuracy, as a leak of the class would."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from marginfold.evaluation.estimate import Estimate
from marginfold.evaluation.outer_folds import OuterFolds
from marginfold.runtime.arrays import Array
from marginfold.tables.dataset import Dataset, take_rows

_HIGH_ACCURACY = 0.9
# The share of the model's lead over the largest class that the column must reach.
_NEARLY_ALL = 0.9
# Enough to find so strong a column, in a small part of the time that training took.
_MAX_ROWS, _MAX_CELLS, _N_CANDIDATES = 4000, 1 << 18, 3


class SoleColumn(NamedTuple):
    """A column's name or LIBSVM index, and the held-out accuracy of a small tree on it alone."""

    name: str | int
    accuracy: float


def find_sole_column(data: Dataset, folds: OuterFolds, estimate: Estimate) -> SoleColumn | None:
    """Try the columns that a tree on all of them leans on most, on the estimate's own folds."""
    accuracy, majority = estimate.accuracy, estimate.majority_accuracy
    is_high = accuracy >= max(_HIGH_ACCURACY, (1 + majority) / 2) and majority < 1
    if data.has_windows or data.X.shape[1] < 2 or not is_high:
        return None
    cells_in_row = data.X.size / len(data.y)
    sample = _thinned(np.arange(len(data.y)), max(200, _MAX_CELLS / max(1, cells_in_row)))
    tree = _tree(16 + len(estimate.classes)).fit(_ranks(take_rows(data.X, sample)), data.y[sample])
    candidates = np.argsort(-tree.feature_importances_, kind="stable")[:_N_CANDIDATES]
    tried = (
        SoleColumn(_name(data, j), _accuracy_alone(data, folds, j, len(estimate.classes)))
        for j in candidates
    )
    best = max(tried, key=lambda column: column.accuracy)
    return best if best.accuracy - majority >= _NEARLY_ALL * (accuracy - majority) else None


def _name(data: Dataset, position: int) -> str | int:
    if isinstance(data.X, pd.DataFrame):
        return str(data.X.columns[position])
    return int(position + getattr(data.layout, "first_index", 1))


def _accuracy_alone(data: Dataset, folds: OuterFolds, position: int, n_classes: int) -> float:
    column = getattr(data.X, "iloc", data.X)[:, [position]]
    is_category = isinstance(column, pd.DataFrame) and column.dtypes.iloc[0] == "category"
    values = _ranks(column.toarray() if sparse.issparse(column) else column)
    n_right = 0
    for train, test in folds.splits:
        # Categories have no order, so each may need a leaf.
        tree, rows = _tree(None if is_category else 2 * n_classes), _thinned(train)
        n_right += np.sum(
            tree.fit(values[rows], data.y[rows]).predict(values[test]) == data.y[test]
        )
    return float(n_right / len(folds.rows))


def _tree(n_leaves: int | None) -> Any:
    from sklearn.tree import DecisionTreeClassifier  # Slow to import, and seldom needed.

    return DecisionTreeClassifier(max_leaf_nodes=n_leaves, random_state=0)


def _thinned(rows: Array, most: float = _MAX_ROWS) -> Array:
    return np.random.default_rng(0).permutation(rows)[: int(min(most, _MAX_ROWS))]


def _ranks(X: Any) -> Any:
    """Return columns of any type as numbers in the same order, in a form that trees take."""
    if sparse.issparse(X):
        ranks = np.sign(X.data) * (1 + np.unique(np.abs(X.data), return_inverse=True)[1])
        return sparse.csr_array((ranks, X.indices.astype("i4"), X.indptr.astype("i4")), X.shape)
    return np.column_stack([pd.factorize(c, sort=True)[0] for _, c in pd.DataFrame(X).items()])
