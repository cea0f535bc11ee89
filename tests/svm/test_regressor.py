"""The regressors against Clarabel, scikit-learn, grid searches and real refits."""

import numpy as np
import pytest
from dual_reference import features_of, optimal_values, primal, targets_for
from linear_reference import awkward, clouds
from sklearn import config_context
from sklearn.metrics import make_scorer, mean_pinball_loss, mean_squared_error
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut, cross_val_predict
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import parametrize_with_checks

from marginfold import SVMRegressor, SVMRegressorCV, load_model, save_model

X, SIGNS = clouds(120, 4)
Y = 3.0 * targets_for("insensitive", X, SIGNS) + 20.0
WEIGHTS = np.arange(120) % 4 * 1.0
# The parameters of the reference's two losses.
PARAMS = {"insensitive": {"epsilon": 0.3}, "quantile": {"quantile": 0.8}}
every_loss = pytest.mark.parametrize("name", PARAMS)
both_kernels = pytest.mark.parametrize("kernel", ["linear", "rbf"])


@parametrize_with_checks(
    [
        SVMRegressor(),
        SVMRegressor(quantile=0.6, kernel="laplacian"),
        SVMRegressorCV(Cs=3, epsilons=2),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@every_loss
@pytest.mark.parametrize("kind", ["tall", "wide", "sparse", "duplicated"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_linear_optima_match_clarabel(name, kind, fit_intercept):
    X, signs = awkward(kind)
    y, weights = 5.0 * targets_for(name, X, signs) + 7.0, np.arange(len(signs)) % 3 * 1.0
    model = SVMRegressor(2.0, fit_intercept=fit_intercept, tol=1e-8, **PARAMS[name])
    model.fit(X, y, weights)
    _, best = optimal_values(name, 2.0, X, y, weights, fit_intercept)
    found = primal(name, 2.0, y, weights, model.predict(X), model.coef_ @ model.coef_)
    assert found == pytest.approx(best, rel=1e-6)
    assert model.coef_.shape == (X.shape[1],)
    assert model.dual_gap_[0] <= 1e-8


@every_loss
def test_kernel_optima_match_clarabel(name):
    model = SVMRegressor(5.0, kernel="rbf", gamma=0.3, tol=1e-8, **PARAMS[name]).fit(X, Y, WEIGHTS)
    _, best = optimal_values(name, 5.0, features_of(rbf_kernel(X, gamma=0.3)), Y, WEIGHTS)
    beta = model.dual_coef_[0]
    squared = beta @ rbf_kernel(model.support_vectors_, gamma=0.3) @ beta
    assert primal(name, 5.0, Y, WEIGHTS, model.predict(X), squared) == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "precomputed"])
def test_predictions_match_svr(kernel):
    rows = rbf_kernel(X) if kernel == "precomputed" else X
    ours, theirs = (kind(kernel=kernel, tol=1e-8).fit(rows, Y) for kind in (SVMRegressor, SVR))
    np.testing.assert_allclose(ours.predict(rows), theirs.predict(rows), atol=1e-4)


@both_kernels
@pytest.mark.parametrize(("factor", "shift"), [(1e-6, 0.0), (1e9, 0.0), (1.0, 1e6)])
def test_the_targets_units_do_not_matter(kernel, factor, shift):
    y = factor * Y + shift
    scaled = SVMRegressor(factor, epsilon=0.1 * factor, kernel=kernel).fit(X, y).predict(X)
    plain = SVMRegressor(kernel=kernel).fit(X, Y).predict(X)
    np.testing.assert_allclose((scaled - shift) / factor, plain, atol=1e-5)
    first, second = (SVMRegressorCV(4, gammas=1, kernel=kernel).fit(X, t) for t in (Y, y))
    assert second.epsilon_ == pytest.approx(factor * first.epsilon_, rel=1e-2)
    assert second.best_score_ == pytest.approx(first.best_score_, abs=1e-3)


@both_kernels
@pytest.mark.parametrize("quantile", [None, 0.3])
def test_a_constant_target_is_predicted(kernel, quantile):
    for model in (SVMRegressor(), SVMRegressorCV(2, gammas=1)):
        model.set_params(kernel=kernel, quantile=quantile).fit(X, np.full(120, 0.7))
        np.testing.assert_allclose(model.predict(X), 0.7)


@pytest.mark.parametrize("quantile", [0.1, 0.9])
def test_a_quantile_has_its_share_of_rows_below(quantile):
    predicted = SVMRegressor(quantile=quantile).fit(X, Y).predict(X)
    assert np.mean(predicted - 1e-6 > Y) <= quantile <= np.mean(predicted + 1e-6 > Y)


@both_kernels
def test_a_warm_start_ends_where_a_cold_one_does(kernel):
    warm = SVMRegressor(kernel=kernel, warm_start=True).fit(X, Y)
    assert warm.fit(X, Y).n_iter_ == 0
    warm.set_params(C=30.0, epsilon=2.0).fit(X, 10.0 * Y)
    cold = SVMRegressor(30.0, epsilon=2.0, kernel=kernel).fit(X, 10.0 * Y)
    np.testing.assert_allclose(warm.predict(X), cold.predict(X), atol=1e-3)


def looks_inside(model, X, y, sample_weight=None):
    return model.score(X, y, sample_weight) - 1e-3 * model.dual_gap_[0]


@both_kernels
@pytest.mark.parametrize(
    "scoring",
    [
        None,
        "neg_root_mean_squared_error",
        "neg_mean_absolute_error",
        "neg_median_absolute_error",
        looks_inside,
    ],
)
def test_a_search_equals_a_grid_search(kernel, scoring):
    shared, grid = {"kernel": kernel, "tol": 1e-10}, {"C": [0.3, 5.0], "epsilon": [0.0, 1.0]}
    ours = SVMRegressorCV(grid["C"], epsilons=grid["epsilon"], gammas=[0.1], cv=3, **shared)
    ours.set_params(scoring=scoring).fit(X, Y, WEIGHTS + 1)
    theirs = GridSearchCV(SVMRegressor(gamma=0.1, **shared), grid, cv=3, scoring=scoring)
    theirs.fit(X, Y, sample_weight=WEIGHTS + 1)
    for key in ("mean_test_score", "split1_test_score"):
        np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=1e-5)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-5)


@both_kernels
@pytest.mark.parametrize("quantile", [None, 0.77])
def test_leave_one_out_equals_refits(kernel, quantile):
    rows, y, shared = X[:40], Y[:40], {"kernel": kernel, "quantile": quantile}
    search = SVMRegressorCV([3.0, 20.0], epsilons=[0.4], gammas=[0.1], cv="loo", **shared)
    values = search._left_out_values(rows, y)[:, :, 0]
    refit = SVMRegressor(20.0, epsilon=0.4, gamma=0.1, **shared)
    expected = cross_val_predict(refit, rows, y, cv=LeaveOneOut())
    np.testing.assert_allclose(values[1], expected, atol=1e-4)
    score = search.fit(rows, y).cv_results_["mean_test_score"][1]
    if quantile is None:
        assert score == pytest.approx(1 - mean_squared_error(y, expected) / y.var(), abs=1e-5)
    else:
        assert score == pytest.approx(-mean_pinball_loss(y, expected, alpha=quantile), abs=1e-5)
        assert not hasattr(search, "epsilon_")


def test_groups_stay_whole_and_may_each_have_one_target():
    groups = np.argsort(np.argsort(Y)) // 24
    y, grid = np.bincount(groups, Y)[groups] / 24, [1e-4, 1.0]
    ours = SVMRegressorCV(grid, epsilons=[0.1], tol=1e-9).fit(X, y, groups=groups)
    scoring = make_scorer(mean_squared_error, greater_is_better=False)
    theirs = GridSearchCV(SVMRegressor(tol=1e-9), {"C": grid}, cv=GroupKFold(5), scoring=scoring)
    assert ours.best_score_ == pytest.approx(theirs.fit(X, y, groups=groups).best_score_, rel=1e-3)
    assert ours.C_ == 1.0


@pytest.mark.parametrize("cv", [3, "loo"])
def test_scores_may_decline_the_weights(cv):
    search = SVMRegressorCV([1.0], epsilons=[0.1], cv=cv)
    weighted = search.fit(X, Y, WEIGHTS).best_score_
    with config_context(enable_metadata_routing=True):
        plain = search.set_score_request(sample_weight=False).fit(X, Y, WEIGHTS).best_score_
    assert 1e-6 < abs(plain - weighted) < 0.1


def test_the_default_grid_stops_where_scores_are_flat():
    for seed in range(8):
        rows, signs = clouds(100, 3, seed)
        search = SVMRegressorCV(epsilons=1, tol=1e-10).fit(rows, rows[:, 0] + signs)
        assert len(search.cv_results_["params"]) <= 14


def test_the_default_grid_reaches_a_faint_direction():
    rows = np.c_[X[:, 0], X[:, 0] + 1e-4 * X[:, 1]]
    assert SVMRegressorCV().fit(rows, X[:, 1]).best_score_ > 0.99


@pytest.mark.parametrize("model", [SVMRegressor(kernel="rbf"), SVMRegressorCV(2, quantile=0.2)])
def test_a_saved_model_predicts_the_same(model, tmp_path):
    save_model(model.fit(X, Y), tmp_path / "model")
    np.testing.assert_array_equal(load_model(tmp_path / "model").predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (SVMRegressor(np.inf), Y, "C must be"),
        (SVMRegressor(epsilon=-1), Y, "epsilon must be"),
        (SVMRegressor(quantile=1.0), Y, "quantile must be"),
        (SVMRegressor(), ["worn"] * 120, "must hold a number"),
        (SVMRegressor(), np.r_[np.nan, Y[1:]], "NaN"),
        (SVMRegressor(), 1e200 * Y, "overflow"),
        (SVMRegressorCV([1.0, np.inf]), Y, "Each of Cs"),
        (SVMRegressorCV(epsilons=0.1), Y, "epsilons must be"),
        (SVMRegressorCV(scoring="luck"), Y, "scoring must be"),
    ],
)
def test_mistakes_are_named(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
