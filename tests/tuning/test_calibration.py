"""The fit of held-out scores, against SciPy's optimisers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear, minimize
from scipy.special import log_softmax

from marginfold.tuning.calibration import Prior, calibrate, fit_line


@pytest.mark.parametrize("seed", range(6))
def test_it_reaches_the_least_log_loss(seed):
    rng, n_classes = np.random.default_rng(seed), 2 + seed % 3
    codes, weights = rng.integers(n_classes, size=200), rng.uniform(0.5, 2, 200)
    own = np.eye(n_classes)[codes]
    scores = rng.normal(size=(3, 200, n_classes)) + np.multiply.outer([1.0, 0.5, -0.5], own)
    scores = scores[..., 1:] if n_classes == 2 else scores
    doubts = 2 / n_classes / (own.sum(axis=0)[codes, None] + 2)
    truth = np.where(own, 1 - doubts, doubts / (n_classes - 1))

    def log_shares(numbers):
        odds = np.tensordot(numbers[:3], scores, 1) + numbers[3:]
        return log_softmax(np.column_stack([np.zeros(200), odds])[:, -n_classes:], axis=1)

    def loss(numbers):
        prior = numbers[:3] @ (numbers[:3] + 0.5)
        return prior - weights @ (truth * log_shares(numbers)).sum(axis=1)

    found = calibrate(scores, codes, weights, Prior(2.0, 0.5))
    numbers = np.append(found.factors, found.bias)
    bounds = [(0, None)] * 3 + [(None, None)] * len(found.bias)
    assert loss(numbers) <= minimize(loss, 0 * numbers, bounds=bounds).fun + 0.01
    assert found.factors[2] == 0.0
    assert_allclose(found.losses, -log_shares(numbers)[own > 0])


def test_a_line_is_bounded_least_squares():
    rng = np.random.default_rng(0)
    y = rng.normal(size=100)
    values = rng.normal(size=(3, 100)) + np.outer([1.0, 0.5, -0.5], y)
    found = fit_line(values[..., None], y, np.ones(100))
    design = np.column_stack([*values, np.ones(100)])
    expected = lsq_linear(design, y, ([0, 0, 0, -np.inf], np.inf)).x
    assert_allclose(np.append(found.factors, found.bias), expected, atol=1e-6)
