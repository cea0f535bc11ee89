"""The Laplacian kernel through the public estimators."""

import numpy as np
import pytest
from linear_reference import clouds
from scipy import sparse
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict
from sklearn.svm import SVC

from marginfold import SVMClassifier, SVMClassifierCV

EXACT = {"kernel": "laplacian", "tol": 1e-10}


def rows_of_both_signs(n_rows, n_features, share_filled):
    X, signs = clouds(n_rows, n_features)
    return X * (np.random.default_rng(0).random(X.shape) < share_filled), signs


@pytest.mark.parametrize(("n_features", "share_filled"), [(5, 1.0), (70, 0.1)])
@pytest.mark.parametrize("stored", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [90, 600])
def test_a_fit_equals_svc_on_the_kernel_matrix(n_features, share_filled, stored, n_rows):
    X, signs = rows_of_both_signs(n_rows, n_features, share_filled)
    X = X.astype(np.float32).astype(float)
    model = SVMClassifier(3.0, **EXACT).fit(stored(X), signs)
    assert model.gamma_ == pytest.approx(1 / (n_features * X.std()))
    K, new = laplacian_kernel(X, gamma=model.gamma_), -2.0 * X[:20]
    theirs = SVC(C=3.0, kernel="precomputed", tol=1e-9).fit(K, signs)
    expected = theirs.decision_function(laplacian_kernel(new, X, gamma=model.gamma_))
    for rows in (new, sparse.csr_array(new)):
        np.testing.assert_allclose(model.decision_function(rows), expected, atol=1e-4)


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_a_search_equals_a_grid_search(stored):
    X, signs = rows_of_both_signs(150, 60, 0.2)
    grid, shared = {"C": [0.5, 20.0], "gamma": [0.01, 0.2]}, {"cv": 3, "scoring": "roc_auc"}
    ours = SVMClassifierCV(grid["C"], gammas=grid["gamma"], **shared, **EXACT).fit(stored(X), signs)
    theirs = GridSearchCV(SVMClassifier(**EXACT), grid, **shared).fit(X, signs)
    key = "mean_test_score"
    np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=1e-9)


def test_leave_one_out_equals_refits():
    X, signs = rows_of_both_signs(40, 6, 0.7)
    values = SVMClassifierCV([2.0], gammas=[0.3], **EXACT)._left_out_values(X, signs)[0, :, 0]
    refit = SVMClassifier(2.0, gamma=0.3, **EXACT)
    expected = cross_val_predict(refit, X, signs, cv=LeaveOneOut(), method="decision_function")
    np.testing.assert_allclose(values, expected, atol=1e-5)


def test_default_gammas_follow_the_columns_scale():
    X, signs = clouds(80, 4)
    small, large = (SVMClassifierCV(3, kernel="laplacian").fit(f * X, signs) for f in (1.0, 1e3))
    assert large.gamma_ == pytest.approx(small.gamma_ / 1e3)
