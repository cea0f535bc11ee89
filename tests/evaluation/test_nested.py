"""The estimate for new data: equal to a plain loop, and not fooled by groups or copies."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import binomtest
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import balanced_accuracy_score, confusion_matrix
from sklearn.model_selection import cross_val_predict

from marginfold.estimators.chain import Chain
from marginfold.evaluation.estimate import Estimate
from marginfold.evaluation.interval import accuracy_interval
from marginfold.evaluation.nested import fit_and_estimate, outer_folds
from marginfold.tables.dataset import Dataset
from marginfold.tables.encoder import ColumnEncoder
from marginfold.tables.scaler import Scaler
from marginfold.tuning.copies import find_copies, join_copies

# With more columns than rows, this recalls every training row.
MEMORISER = Chain(Scaler(), RidgeClassifier(alpha=1e-3))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_equals_refitting_the_whole_chain_in_each_fold(n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=80)
    X = pd.DataFrame({"x": rng.normal(y), "c": rng.choice(list("pqrs"), 80)})
    X.loc[::7, "x"] = np.nan
    chain, totals = Chain(ColumnEncoder(), RidgeClassifier(alpha=20)), []
    model, estimate = fit_and_estimate(chain, Dataset(X, y), on_fit=totals.append)

    splits = outer_folds(X, y).splits
    scores = cross_val_predict(chain, X, y, cv=splits, method="decision_function")
    predicted = cross_val_predict(chain, X, y, cv=splits)
    np.testing.assert_allclose(estimate.scores[:, 1] if n_classes == 2 else estimate.scores, scores)
    np.testing.assert_array_equal(estimate.confusion, confusion_matrix(y, predicted))
    assert estimate.accuracy == np.mean(predicted == y)
    assert estimate.balanced_accuracy == pytest.approx(balanced_accuracy_score(y, predicted))
    np.testing.assert_allclose(
        model.decision_function(X), clone(chain).fit(X, y).decision_function(X)
    )
    assert totals == [6] * 6


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_copied_noise_scores_chance(store):
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(100, 200)), (3, 1)), np.tile(np.arange(100) % 2, 3)
    _, estimate = fit_and_estimate(MEMORISER, Dataset(store(X), y))
    assert estimate.n_copies == 200
    assert estimate.interval[0] < 0.5 < estimate.interval[1]


def test_groups_stay_whole_at_both_levels():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 4)
    X, y = rng.normal(size=(60, 100))[groups] + rng.normal(0, 0.01, (240, 100)), groups % 2
    seen = []

    class Tuned(RidgeClassifier):
        def fit(self, X, y, groups=None):
            seen.append(set(np.unique(groups, return_counts=True)[1]))
            return super().fit(X, y)

    assert fit_and_estimate(MEMORISER, Dataset(X, y))[1].accuracy > 0.95
    _, estimate = fit_and_estimate(Chain(Scaler(), Tuned()), Dataset(X, y, groups))
    assert estimate.accuracy < 0.65
    assert seen == [{4}] * 6


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_chance_repeats_are_not_copies(store):
    X = np.random.default_rng(0).integers(3, size=(300, 2)).astype(float)
    np.testing.assert_array_equal(find_copies(store(X)), np.arange(300))


def test_copied_windows_join_their_groups():
    windows = np.random.default_rng(0).normal(size=(12, 2, 9))
    windows[11] = windows[0]
    joined = join_copies(np.repeat(list("abcdef"), 2), find_copies(windows))
    assert joined.tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 0, 0]


def test_class_of_one_row_is_never_recognised():
    y = np.array([*[0, 2] * 15, 1])
    X = np.random.default_rng(0).normal(y[:, None], 0.1, (31, 2))
    assert fit_and_estimate(MEMORISER, Dataset(X, y))[1].recalls.tolist() == [1, 0, 1]


def test_too_few_groups():
    y = np.arange(40) % 2
    with pytest.raises(ValueError, match="three or more groups"):
        outer_folds(np.random.default_rng(0).normal(size=(40, 2)), y, groups=y)


@pytest.mark.parametrize("n_right", [0, 31, 40])
def test_interval_is_wilsons(n_right):
    right = np.arange(40) < n_right
    expected = tuple(binomtest(n_right, 40).proportion_ci(method="wilson"))
    assert accuracy_interval(right) == pytest.approx(expected)
    assert accuracy_interval(right, np.arange(40)) == pytest.approx(expected)


@pytest.mark.parametrize(("n_groups", "accuracy"), [(5, 0.8), (10, 0.95), (40, 0.8)])
def test_interval_covers_when_groups_fail_together(n_groups, accuracy):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(n_groups), 30)
    draws = [
        rng.random(len(groups)) < rng.beta(accuracy, 1 - accuracy, n_groups)[groups]
        for _ in range(400)
    ]

    def coverage(groups):
        low, high = np.transpose([accuracy_interval(right, groups) for right in draws])
        return np.mean((low <= accuracy) & (accuracy <= high))

    assert coverage(groups) > 0.92
    assert coverage(None) < 0.6


def test_interval_covers_chance_on_noise():
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    splits = outer_folds(rng.normal(size=(100, 20)), y).splits
    covered = []
    for X in rng.normal(size=(1000, 100, 20)):
        scores = np.zeros((100, 2))
        for train, test in splits:
            scores[test, 1] = X[test] @ ((2 * y[train] - 1) @ X[train])
        intervals = (Estimate(np.arange(2), y, scores, n_folds=n).interval for n in (5, 1))
        covered.append([low <= 0.5 <= high for low, high in intervals])
    widened, plain = np.mean(covered, axis=0)
    assert plain < 0.9 < 0.93 < widened
