"""A quick form of benchmarks/interval_coverage.py, with a learner that memorises."""

import numpy as np
import pytest
from interval_coverage import SOURCES, cell
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator


class Smoother(BaseEstimator):
    """Nearby training rows vote, with weights that fall off by their distance."""

    def fit(self, X, y):
        self.rows_, self.votes_ = X, np.where(y, 1 / y.mean(), -1 / (1 - y.mean()))
        self.classes_, self.n_features_in_ = np.arange(2), X.shape[1]
        return self

    def decision_function(self, X):
        return np.exp(-cdist(X, self.rows_, "sqeuclidean") / X.shape[1]) @ self.votes_


@pytest.mark.parametrize("signal", [False, True])
def test_the_interval_covers_the_accuracy_on_fresh_data(signal):
    cells = [cell(source, signal, Smoother(), n_repeats=20, n_fresh=8) for source in SOURCES]
    covered, widths, estimates, truths, needed = np.transpose(cells)
    assert covered.mean() >= 0.92
    assert covered.min() >= 0.8  # Twenty repeats fall below this 2% of the time at a true 92%.
    assert np.median(widths / needed) < 1.5
    if not signal:
        np.testing.assert_allclose(estimates, truths, atol=0.08)
