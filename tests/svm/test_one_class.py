"""The one-class SVM against Clarabel and scikit-learn."""

import clarabel
import numpy as np
import pytest
import scipy.sparse as sp
from linear_reference import clouds
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import laplacian_kernel, pairwise_kernels
from sklearn.utils.estimator_checks import parametrize_with_checks

from marginfold import OneClassSVM, load_model, save_model

X = clouds(150, 4)[0] + 2.0


@parametrize_with_checks([OneClassSVM()])
def test_estimator_checks(estimator, check):
    check(estimator)


def least_objective(K, weights, nu):
    """Return the optimum of the dual, which is minus the least ½ βᵀKβ."""
    n, settings = len(K), clarabel.DefaultSettings()
    settings.verbose, settings.tol_gap_rel, settings.tol_feas = False, 1e-11, 1e-11
    settings.tol_gap_abs = 1e-14
    A = sp.vstack([np.ones((1, n)), sp.eye(n), -sp.eye(n)], "csc")
    limits, cones = np.r_[nu * weights.sum(), weights, np.zeros(n)], [clarabel.ZeroConeT(1)]
    cones.append(clarabel.NonnegativeConeT(2 * n))
    solver = clarabel.DefaultSolver(
        sp.triu(K, format="csc"), np.zeros(n), A, limits, cones, settings
    )
    return -solver.solve().obj_val


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear", "poly"])
@pytest.mark.parametrize("nu", [0.002, 0.1, 0.9, 1.0])
@pytest.mark.parametrize("cache_size", [0.2, 50])
def test_optima_match_clarabel(kernel, nu, cache_size):
    rows, weights = np.r_[X, X[:30]], np.arange(180) % 3 * 1.0
    model = OneClassSVM(kernel=kernel, gamma=0.3, nu=nu, tol=1e-8, cache_size=cache_size)
    model.fit(rows, sample_weight=weights)
    K = pairwise_kernels(rows, metric=kernel, filter_params=True, gamma=0.3, coef0=0.0)
    beta, used = model.dual_coef_[0], model.support_
    loss = weights @ np.maximum(-model.decision_function(rows), 0.0)
    found = 0.5 * beta @ K[np.ix_(used, used)] @ beta + loss - nu * weights.sum() * model.offset_[0]
    assert found == pytest.approx(least_objective(K, weights, nu), rel=1e-6)
    assert model.dual_gap_[0] <= 1e-8


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "precomputed", laplacian_kernel])
@pytest.mark.parametrize("stored", [np.asarray, sp.csr_array])
def test_scores_and_attributes_are_scikit_learns(kernel, stored):
    rows = laplacian_kernel(X) if kernel == "precomputed" else X
    theirs = svm.OneClassSVM(kernel=kernel, nu=0.21, tol=1e-9).fit(rows)
    ours = OneClassSVM(**theirs.get_params()).fit(stored(rows))
    size = theirs.offset_[0]
    for method in ("decision_function", "score_samples"):
        found, expected = getattr(ours, method)(stored(rows)), getattr(theirs, method)(rows)
        np.testing.assert_allclose(found, expected, atol=1e-4 * size)
    for name in ("offset_", "intercept_", "n_support_", "support_", "dual_coef_", "coef_"):
        assert hasattr(ours, name) == hasattr(theirs, name)
        if hasattr(theirs, name):
            np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-4, 1e-3)


@pytest.mark.parametrize("nu", [0.02, 0.5])
def test_many_rows_leave_nu_outside(nu):
    rows = clouds(3000, 3)[0]
    model = OneClassSVM(nu=nu).fit(rows)
    assert np.mean(model.predict(rows) < 0) == pytest.approx(nu, abs=0.01)
    assert model.dual_coef_.sum() == pytest.approx(3000 * nu)


def test_a_linear_model_of_rows_around_the_origin_warns():
    with pytest.warns(ConvergenceWarning, match="surround the origin"):
        OneClassSVM(kernel="linear").fit(X - X.mean(axis=0))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_saved_model_scores_the_same(kernel, tmp_path):
    model = OneClassSVM(kernel=kernel).fit(X)
    save_model(model, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.score_samples(X), model.score_samples(X))


@pytest.mark.parametrize("params", [{"nu": 0}, {"nu": 1.5}, {"kernel": "sigmoid"}, {"max_iter": 0}])
def test_mistakes_are_named(params):
    with pytest.raises(ValueError, match=f"{next(iter(params))} must be"):
        OneClassSVM(**params).fit(X)
