"""The sums behind a regressor's figures, and the threshold behind a detector's."""

import numpy as np
import pytest
from scipy import stats

from marginfold.evaluation.errors import Errors
from marginfold.tuning.alarms import alarm_threshold
from marginfold.tuning.structure import Units


def errors_of(truth, predicted, units=None):
    return Errors.of(truth, predicted[:, None] + [0, -1, 1, 0], units)


def test_blocks_add_up():
    truth, predicted = 1e9 + np.random.default_rng(0).normal(size=(2, 90))
    whole = errors_of(truth, predicted)
    parts = [errors_of(truth[a:b], predicted[a:b]) for a, b in ((0, 0), (0, 30), (30, 90))]
    total = parts[0] + parts[1] + parts[2]
    for name in ("rmse", "mae", "r2", "coverage", "n_rows"):
        np.testing.assert_allclose(getattr(total, name), getattr(whole, name), rtol=1e-6)


@pytest.mark.parametrize("size", [1, 10])
def test_the_interval_covers_the_true_rmse_also_of_groups(size):
    rng, groups = np.random.default_rng(0), np.arange(600) // size
    found = [
        errors_of(rng.normal(size=600)[groups], np.zeros(600), Units(groups)) for _ in range(1000)
    ]
    assert 0.92 < np.mean([low < 1 < high for low, high in (one.interval for one in found)]) < 0.98


@pytest.mark.parametrize("n_rows", [30, 150, 1000, 20_000])
def test_false_alarms_are_seldom_twice_the_rate(n_rows):
    samples = np.random.default_rng(0).exponential(size=(200, n_rows))
    rates = stats.expon.sf([alarm_threshold(scores, 0.01) for scores in samples])
    assert np.mean(rates > 0.02) < 0.08
    assert 0.003 < rates.mean() < 0.0105
