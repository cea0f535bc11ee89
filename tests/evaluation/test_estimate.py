"""Counts that add up, and their interval."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from marginfold.evaluation.estimate import Estimate
from marginfold.tuning.splits import stratified_splits
from marginfold.tuning.structure import Units


def accuracy_interval(right, units=None):
    return Estimate.of(
        np.arange(2), np.ones(len(right), int), right, units if units is None else Units(units)
    ).interval


@given(st.integers(0, 200), st.booleans())
def test_blocks_add_up_to_the_whole(cut, related):
    rng, classes = np.random.default_rng(cut), np.array(list("abc"))
    truth, predicted, groups = rng.integers([-1, 0, 0], [3, 3, 9], (200, 3)).T
    first, second, whole = (
        Estimate.of(classes, truth[rows], predicted[rows], Units(groups[rows]) if related else None)
        for rows in (slice(cut), slice(cut, None), slice(None))
    )
    total = Estimate.empty(classes) + first + second
    np.testing.assert_array_equal(total.confusion, whole.confusion)
    assert total.accuracy == np.mean(truth == predicted)
    assert total.interval == whole.interval


@pytest.mark.parametrize("n_right", [0, 31, 40])
def test_interval_is_wilsons(n_right):
    right = np.arange(40) < n_right
    expected = tuple(binomtest(n_right, 40).proportion_ci(method="wilson"))
    assert accuracy_interval(right) == pytest.approx(expected)
    assert accuracy_interval(right, np.arange(40)) == pytest.approx(expected, abs=0.01)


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
    splits = stratified_splits(y)
    covered = []
    for X in rng.normal(size=(1000, 100, 20)):
        scores = np.zeros((100, 2))
        for train, test in splits:
            scores[test, 1] = X[test] @ ((2 * y[train] - 1) @ X[train])
        intervals = (
            Estimate.of(np.arange(2), y, scores.argmax(axis=1), None, cv).interval
            for cv in (True, False)
        )
        covered.append([low <= 0.5 <= high for low, high in intervals])
    widened, plain = np.mean(covered, axis=0)
    assert plain < 0.9 < 0.93 < widened
