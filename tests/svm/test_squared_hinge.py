"""The squared hinge through the classifiers."""

import numpy as np
import pytest
from dual_reference import optimal_values, primal
from linear_reference import awkward, clouds
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from marginfold import SVMClassifier, SVMClassifierCV

SQUARED = {"loss": "squared_hinge"}


@parametrize_with_checks([SVMClassifier(**SQUARED), SVMClassifierCV(3, **SQUARED)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", ["tall", "sparse"])
def test_the_optimum_is_clarabels_and_linear_svcs(kind):
    X, signs = awkward(kind)
    weights = np.arange(len(signs)) % 3 + 1.0
    model = SVMClassifier(0.5, tol=1e-9, **SQUARED).fit(X, signs, weights)
    _, best = optimal_values("squared hinge", 0.5, X, signs, weights)
    values, squared = model.decision_function(X), np.square(model.coef_).sum()
    assert primal("squared hinge", 0.5, signs, weights, values, squared) == pytest.approx(
        best, 1e-6
    )
    theirs = LinearSVC(C=0.5, fit_intercept=False, tol=1e-9).fit(X, signs, weights)
    model.set_params(fit_intercept=False).fit(X, signs, weights)
    np.testing.assert_allclose(model.coef_, theirs.coef_, atol=1e-4)


@pytest.mark.parametrize(("kernel", "multi_class"), [("linear", "ovr"), ("laplacian", "ovo")])
def test_leave_one_out_equals_refits(kernel, multi_class):
    X, signs = clouds(45, 3)
    y, shared = np.where(signs > 0, 2, X[:, 0] > 0), {"kernel": kernel, "multi_class": multi_class}
    search = SVMClassifierCV([0.1, 4.0], gammas=[0.3], cv="loo", **shared, **SQUARED)
    refit = SVMClassifier(4.0, gamma=0.3, **shared, **SQUARED)
    values = cross_val_predict(refit, X, y, cv=LeaveOneOut(), method="decision_function")
    np.testing.assert_allclose(search._left_out_values(X, y)[1], values, atol=1e-4)
    accuracy = search.fit(X, y).cv_results_["mean_test_score"][1]
    assert accuracy == pytest.approx(np.mean(values.argmax(axis=1) == y))


def test_auto_leaves_one_out_only_on_few_rows():
    X, signs = clouds(1500, 3)
    assert SVMClassifierCV(**SQUARED).fit(X[:60], signs[:60]).n_splits_ == 60
    assert SVMClassifierCV(**SQUARED).fit(X, signs).n_splits_ == 5


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVMClassifier(tau=0.5, **SQUARED), "needs tau=0"),
        (SVMClassifierCV(taus=[0, 0.5], **SQUARED), "needs tau=0"),
        (SVMClassifier(loss="log"), "loss must be"),
    ],
)
def test_mistakes_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*clouds(20, 2))
