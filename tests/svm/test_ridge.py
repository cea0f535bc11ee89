import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from marginfold.svm.ridge import ridge_on_features, ridge_on_kernel


@pytest.mark.parametrize("shape", [(12, 30), (30, 4), (2, 3)])
def test_both_forms_and_leaving_out_match_scikit_learn(shape):
    rng = np.random.default_rng(0)
    X, targets = rng.normal(2, 1, shape), rng.normal(size=(shape[0], 3))
    weights = rng.uniform(0.2, 3, len(X))
    expected = Ridge(0.3).fit(X, targets, weights)
    problem = targets, weights, [0.5 / 0.3], np.arange(len(X))
    [plain], [dual] = ridge_on_features(X, *problem), ridge_on_kernel(X @ X.T, *problem)
    assert_allclose([plain.coef.T, dual.coef.T @ X], [expected.coef_] * 2, atol=1e-9)
    assert_allclose([plain.intercept, dual.intercept], [expected.intercept_] * 2, atol=1e-9)
    assert max(plain.gap, dual.gap) < 1e-12
    for row, others in enumerate(~np.eye(len(X), dtype=bool)):
        without = Ridge(0.3).fit(X[others], targets[others], weights[others])
        found = plain.left_out[row], dual.left_out[row]
        assert_allclose(found, without.predict(X[[row, row]]), atol=1e-9)
