"""The estimate for new data: equal to a plain loop, and not fooled by groups or copies."""

import numpy as np
import pandas as pd
import pytest
from ending import EndingIn
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import balanced_accuracy_score, confusion_matrix
from sklearn.model_selection import cross_val_predict

from marginfold.evaluation.nested import fit_and_estimate
from marginfold.evaluation.outer_folds import outer_folds
from marginfold.evaluation.sole_column import find_sole_column
from marginfold.tables.dataset import Dataset

# With more columns than rows, this recalls every training row.
MEMORISER = EndingIn(RidgeClassifier(alpha=1e-3))


def estimate_for(data, chain=MEMORISER):
    return fit_and_estimate(chain, data, outer_folds(data))[1].estimate


@pytest.mark.parametrize("n_classes", [2, 3])
def test_equals_refitting_the_whole_chain_in_each_fold(n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=80)
    X = pd.DataFrame({"x": rng.normal(y), "c": rng.choice(list("pqrs"), 80)})
    X.loc[::7, "x"] = np.nan
    chain, folds = EndingIn(RidgeClassifier(alpha=20)), outer_folds(Dataset(X, y))
    model, held_out = fit_and_estimate(chain, Dataset(X, y), folds)

    scores = cross_val_predict(chain, X, y, cv=folds.splits, method="decision_function")
    predicted, estimate = cross_val_predict(chain, X, y, cv=folds.splits), held_out.estimate
    own = held_out.scores[:, 1] if n_classes == 2 else held_out.scores
    np.testing.assert_allclose(own, scores[held_out.rows])
    np.testing.assert_array_equal(estimate.confusion, confusion_matrix(y, predicted))
    assert estimate.accuracy == np.mean(predicted == y)
    assert estimate.balanced_accuracy == pytest.approx(balanced_accuracy_score(y, predicted))
    np.testing.assert_allclose(
        model.decision_function(X), clone(chain).fit(X, y).decision_function(X)
    )


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_copied_noise_scores_chance(store):
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(100, 200)), (3, 1)), np.tile(np.arange(100) % 2, 3)
    estimate = estimate_for(Dataset(store(X), y))
    assert outer_folds(Dataset(store(X), y)).structure.n_copies == 200
    assert estimate.interval[0] < 0.5 < estimate.interval[1]


def test_groups_stay_whole_at_both_levels():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(60), 4))
    X, y = rng.normal(size=(60, 100))[groups] + rng.normal(0, 0.01, (240, 100)), groups % 2
    seen = []

    class Tuned(RidgeClassifier):
        def fit(self, X, y, groups=None):
            seen.append(set(np.unique(groups.groups, return_counts=True)[1]))
            return super().fit(X, y)

    assert estimate_for(Dataset(X, y)).accuracy > 0.95
    estimate = estimate_for(Dataset(X, y, groups), EndingIn(Tuned()))
    assert estimate.accuracy < 0.65
    assert seen == [{4}] * 6


def test_class_of_one_row_is_never_recognised():
    y = np.array([*[0, 2] * 15, 1])
    X = np.random.default_rng(0).normal(y[:, None], 0.1, (31, 2))
    assert estimate_for(Dataset(X, y)).recalls.tolist() == [1, 0, 1]


def test_too_few_groups():
    y = np.arange(40) % 2
    with pytest.raises(ValueError, match="three or more groups"):
        outer_folds(Dataset(np.random.default_rng(0).normal(size=(40, 2)), y, groups=y))


@pytest.mark.parametrize(
    ("n_rows", "n_rare", "group_size", "n_folds"),
    [
        (2000, 900, 1, 5),
        (8000, 900, 1, 2),
        (16_000, 900, 1, 1),
        (16_000, 180, 1, 3),
        (16_000, 900, 8, 5),
    ],
)
def test_many_rows_need_few_folds(n_rows, n_rare, group_size, n_folds):
    X, y = np.random.default_rng(0).normal(size=(n_rows, 2)), np.arange(n_rows) < n_rare
    data = Dataset(X, y, np.arange(n_rows) // group_size)
    folds = outer_folds(data)
    held_out = fit_and_estimate(MEMORISER, data, folds)[1]
    assert len(folds.splits) == n_folds
    assert held_out.estimate.n_rows == n_rows * n_folds // 5
    assert (f"{n_folds} of 5 folds" in folds.describe()) == (n_folds < 5)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_a_column_that_gives_the_class_alone_is_found(store):
    X = np.random.default_rng(0).normal(size=(300, 6))

    def sole(y):
        data = Dataset(store(X), y)
        return find_sole_column(data, outer_folds(data), estimate_for(data))

    assert sole(X[:, 3] > 0.5).name == ("3" if store is pd.DataFrame else 4)
    assert sole(X[:, 3] > X[:, 1]) is None
