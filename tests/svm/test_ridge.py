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


@pytest.mark.parametrize("tests", [[], [8], [7, 5], [0, 3]])
def test_the_solution_does_not_depend_on_the_rows_left_out(tests):
    rng, tests = np.random.default_rng(0), np.array(tests, int)
    X, problem = rng.normal(size=(9, 4)), (rng.normal(size=(9, 2)), rng.uniform(1, 2, 9), [2.0])
    [some], [every] = (ridge_on_kernel(X @ X.T, *problem, rows) for rows in (tests, np.arange(9)))
    assert_allclose(some.coef, every.coef, atol=1e-12)
    assert_allclose(some.left_out, every.left_out[tests], atol=1e-12)
