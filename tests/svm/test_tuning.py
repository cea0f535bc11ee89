"""The k-fold search against GridSearchCV, and scikit-learn's own checks."""

import numpy as np
import pytest
import sklearn
from linear_reference import awkward, clouds
from sklearn.datasets import load_wine
from sklearn.metrics import hinge_loss, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit, cross_validate
from sklearn.utils.estimator_checks import parametrize_with_checks

from marginfold import SVMClassifier, SVMClassifierCV

GRID = {"C": [0.003, 0.1, 5.0], "tau": [0.0, 0.2]}
BY_VALUES = make_scorer(hinge_loss, greater_is_better=False, response_method="decision_function")


@parametrize_with_checks(
    [SVMClassifier(), SVMClassifier(solver="dcd"), SVMClassifierCV(Cs=4, taus=[0, 0.5])]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("data", "cv", "scoring", "options"),
    [
        (awkward("tall"), 5, None, {}),
        (awkward("wide"), 3, "roc_auc", {"fit_intercept": False}),
        (awkward("sparse"), ShuffleSplit(3, random_state=0), BY_VALUES, {}),
        (awkward("rare"), 4, "f1", {"class_weight": "balanced"}),
        (awkward("tall"), GroupKFold(3), lambda model, X, y: -np.abs(model.coef_).sum(), {}),
        (load_wine(return_X_y=True), 3, "balanced_accuracy", {}),
    ],
)
def test_scores_equal_grid_search(data, cv, scoring, options):
    groups = np.arange(len(data[1])) // 7 if isinstance(cv, GroupKFold) else None
    shared = {"cv": cv, "scoring": scoring}
    slow = GridSearchCV(SVMClassifier(tol=1e-12, **options), GRID, **shared).fit(
        *data, groups=groups
    )
    fast = SVMClassifierCV(GRID["C"], taus=GRID["tau"], tol=1e-12, **shared, **options)
    fast.fit(*data, groups=groups)
    assert fast.cv_results_["params"] == slow.cv_results_["params"]
    for key in ("mean_test_score", "split0_test_score"):
        np.testing.assert_allclose(fast.cv_results_[key], slow.cv_results_[key], atol=1e-5)
    assert fast.best_params_ == slow.best_params_
    np.testing.assert_allclose(fast.coef_, slow.best_estimator_.coef_, atol=1e-5)


def test_groups_are_routed_to_the_inner_folds():
    X, signs = clouds(120, 3)
    groups, model = np.arange(120) // 10, SVMClassifierCV(3, cv=GroupKFold(3))
    with sklearn.config_context(enable_metadata_routing=True):
        result = cross_validate(
            model, X, signs, cv=GroupKFold(2), params={"groups": groups}, return_estimator=True
        )
    assert [fitted.n_splits_ for fitted in result["estimator"]] == [3, 3]


@pytest.mark.parametrize("scale", [1e-4, 1e3])
def test_the_default_grid_follows_the_scale(scale):
    X, signs = clouds(200, 5)
    plain, scaled = (SVMClassifierCV(taus=[0]).fit(X * s + 3 * s, signs) for s in (1.0, scale))
    assert len(plain.cv_results_["param_C"]) == 20
    np.testing.assert_allclose(
        scaled.cv_results_["param_C"] * scale**2, plain.cv_results_["param_C"]
    )
    assert scaled.best_score_ == pytest.approx(plain.best_score_)


def test_auto_leaves_one_out_only_where_that_is_cheap_and_splits_no_group():
    X, signs = clouds(140, 15)
    model = SVMClassifierCV(3, taus=[0])
    assert model.fit(X, signs).n_splits_ == 140
    assert model.fit(X, signs, groups=np.arange(140) // 2).n_splits_ == 5
    assert model.fit(*clouds(6000, 90)).n_splits_ == 5
