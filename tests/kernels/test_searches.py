"""Kernel and one-against-one searches against real refits, and the estimator checks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from linear_reference import clouds
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_circles
from sklearn.metrics import make_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.utils.estimator_checks import check_estimator

from marginfold import NotSeparableError, SVMClassifier, SVMClassifierCV, load_model, save_model
from marginfold.tuning.held_out import Need, predicted_codes


def blobs(sizes, seed=0):
    X, y = make_blobs(sizes, 2, cluster_std=3.0, center_box=(-5, 5), random_state=seed)
    return X / 3, y


def mean_value(y, values):
    return float(np.mean(np.tanh(values)))


@pytest.mark.parametrize(
    "scoring", [None, make_scorer(mean_value, response_method="decision_function")]
)
@pytest.mark.parametrize(
    ("sizes", "params"),
    [
        ([60, 40], {"kernel": "rbf"}),
        ([30, 30, 20], {"kernel": "poly", "coef0": 1.0, "fit_intercept": False}),
        ([30, 30, 20, 20], {"kernel": "rbf", "multi_class": "ovo", "class_weight": "balanced"}),
        ([30, 30, 20], {"kernel": "linear", "multi_class": "ovo"}),
    ],
)
def test_scores_equal_those_of_a_grid_search(sizes, params, scoring):
    X, y = blobs(sizes)
    shared = {"cv": ShuffleSplit(2, test_size=0.3, random_state=0), "scoring": scoring}
    grid = {"C": [0.1, 1.0, 10.0], "tau": [0.0, 0.3], "gamma": [0.2, 1.0]}
    ours = SVMClassifierCV(grid["C"], taus=grid["tau"], gammas=grid["gamma"], tol=1e-11, **params)
    ours.set_params(**shared).fit(X, y)
    if params["kernel"] == "linear":
        del grid["gamma"]
    theirs = GridSearchCV(SVMClassifier(tol=1e-11, **params), grid, **shared).fit(X, y)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    means = [search.cv_results_["mean_test_score"] for search in (ours, theirs)]
    np.testing.assert_allclose(*means, atol=1e-5)
    plain = SVMClassifier(tol=1e-11, **params, **ours.best_params_).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), plain.decision_function(X), atol=1e-6)


def test_screening_removes_rows_and_changes_no_score():
    X, signs = clouds(1200, 3, shift=1.5)
    search = SVMClassifierCV(
        np.geomspace(0.05, 0.06, 6), kernel="rbf", gammas=[0.3], cv=2, tol=1e-9
    )
    search.set_params(
        taus=[0, 0.5], scoring=make_scorer(mean_value, response_method="decision_function")
    )
    on, off = (
        clone(search).set_params(screening=s).fit(X, signs).cv_results_ for s in (True, False)
    )
    assert on["screened"].max() > 0.3
    np.testing.assert_allclose(on["mean_test_score"], off["mean_test_score"], atol=1e-6)


def left_out(X, y, weights, need, C, tau, **params):
    """Return the outcomes of the search's own leave-one-out."""
    search = SVMClassifierCV([C], taus=[tau], gammas=[0.5], **params)
    method = search._method(search._training_set(X, y, weights))
    family = method.family(method.grid.candidates)
    return family.leave_one_out(need)[0].outcomes[0]


def refits(X, y, weights, method, **params):
    model, results = SVMClassifier(gamma=0.5, tol=1e-10, **params), []
    for i in np.flatnonzero(weights):
        model.fit(X, y, weights * (np.arange(len(y)) != i))
        results.append(getattr(model, method)(X[[i]])[0])
    return np.array(results)


@given(
    seed=st.integers(0, 9999),
    sizes=st.sampled_from([[4, 4], [12, 20], [8, 8, 5]]),
    C=st.sampled_from([1e-3, 0.3, 10.0, 1e3]),
    tau=st.sampled_from([0.0, 0.0, 0.5]),
    rounded=st.booleans(),
    multi_class=st.sampled_from(["ovr", "ovo"]),
    fit_intercept=st.booleans(),
    cache_size=st.sampled_from([512, 512, 1e-3]),
)
def test_leave_one_out_equals_refits(seed, sizes, rounded, **params):
    X, y = blobs(sizes, seed)
    X, weights = np.round(2 * X) / 2 if rounded else X, 1.0 + (np.arange(len(y)) % 3 == 0)
    truth = refits(X, y, weights, "decision_function", kernel="rbf", **params).reshape(len(y), -1)
    values = left_out(X, y, weights, Need.VALUES, kernel="rbf", **params)
    np.testing.assert_allclose(values, truth, atol=1e-5)
    ordered = np.sort(np.c_[truth, -truth] if len(sizes) == 2 else truth, axis=1)
    clear = ordered[:, -1] - ordered[:, -2] > 1e-5
    classes = left_out(X, y, weights, Need.CLASS, kernel="rbf", **params)
    np.testing.assert_array_equal(classes[clear], predicted_codes(truth)[clear])


@pytest.mark.parametrize(
    ("sizes", "params"),
    [
        ([130, 130], {"kernel": "rbf", "C": 30.0}),
        ([15, 15], {"kernel": "rbf", "C": np.inf}),
        ([15, 15, 1, 10], {"kernel": "rbf", "C": 1.0, "multi_class": "ovo"}),
        ([15, 15, 15, 10], {"kernel": "linear", "C": 1.0, "multi_class": "ovo"}),
    ],
)
def test_leave_one_out_predicts_as_refits_do(sizes, params):
    X, y = blobs(sizes)
    weights = 1.0 * (np.arange(len(y)) != 3)
    classes = left_out(X, y, weights, Need.CLASS, tau=0.0, **params)
    np.testing.assert_array_equal(classes, refits(X, y, weights, "predict", **params))


def test_a_precomputed_search_equals_the_computed_one():
    X, y = blobs([40, 40])
    search = SVMClassifierCV([0.1, 10.0], taus=[0], kernel="rbf", gammas=[0.5], cv="loo")
    given_matrix = clone(search).set_params(kernel="precomputed").fit(rbf_kernel(X, gamma=0.5), y)
    assert list(given_matrix.best_params_) == ["C", "tau"]
    means = [model.cv_results_["mean_test_score"] for model in (search.fit(X, y), given_matrix)]
    np.testing.assert_array_equal(*means)


def test_the_default_grid_follows_the_scale_of_the_data():
    X, y = make_circles(200, noise=0.1, factor=0.5, random_state=0)
    plain, moved = (
        SVMClassifierCV(4, taus=[0], kernel="rbf").fit(Z, y) for Z in (X, 1e3 * X + [0, 1e6])
    )
    assert plain.best_score_ == moved.best_score_ > 0.95
    assert moved.gamma_ == pytest.approx(1e-6 * plain.gamma_)


def test_a_hard_margin_that_does_not_exist_is_never_chosen():
    X, signs = clouds(60, 2)
    search = SVMClassifierCV([1.0, np.inf], taus=[0], kernel="poly", degree=2, cv=3).fit(X, signs)
    assert search.C_ == 1.0
    assert np.isnan(search.cv_results_["mean_test_score"][1])
    with pytest.raises(NotSeparableError):
        search.set_params(Cs=[np.inf]).fit(X, signs)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_a_model_file_holds_the_result(kernel, tmp_path):
    X, y = blobs([30, 30, 20])
    model = SVMClassifierCV(2, kernel=kernel, gammas=2, multi_class="ovo", cv=2).fit(X, y)
    save_model(model, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))


@pytest.mark.parametrize(
    "estimator",
    [
        SVMClassifier(kernel="rbf"),
        SVMClassifier(kernel="poly", degree=2, coef0=1.0, tau=0.5, multi_class="ovo"),
        SVMClassifier(kernel="precomputed"),
        SVMClassifierCV([0.5, 5.0], taus=[0], kernel="rbf", gammas=2, cv=2),
    ],
    ids=str,
)
def test_estimator_checks(estimator):
    refused = {
        "check_estimators_dtypes": "Rounding a kernel matrix to integers makes it indefinite."
    }
    expected = refused if estimator.kernel == "precomputed" else None
    check_estimator(estimator, expected_failed_checks=expected, on_skip=None)


def test_the_default_grid_keeps_the_pinball_loss_to_small_C_on_many_rows():
    X, signs = clouds(400, 2)
    results = SVMClassifierCV(kernel="rbf", gammas=1, taus=[0, 0.5], cv=2).fit(X, signs).cv_results_
    C, tau = results["param_C"], results["param_tau"]
    assert np.count_nonzero(tau == 0) == 20
    assert 3 <= np.count_nonzero(tau > 0) <= 7
    assert C[tau > 0].max() <= 25 < C.max()


def test_folds_that_all_train_on_one_class_are_refused():
    X, y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) // 20
    with pytest.raises(ValueError, match="Every fold trains on one class"):
        SVMClassifierCV(3, cv=[(np.arange(20), np.arange(20, 40))]).fit(X, y)
