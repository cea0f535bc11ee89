"""Both Ho–Kashyap estimators, held to the paper's equations run one fold at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from marginfold import HoKashyapClassifier, HoKashyapClassifierCV
from marginfold.estimators.ho_kashyap.family import HoKashyapFamily
from marginfold.ho_kashyap import basis, factorise
from marginfold.ho_kashyap.training import Rule
from marginfold.tuning.held_out import Need
from marginfold.tuning.targets import encode_targets


def equations(X, signs, weights, alpha, n_iter, rate=0.5):
    """Return (b, w) after each iteration: a ridge regression, then equation 7."""
    mean = np.average(X, axis=0, weights=weights)
    roots = np.sqrt(weights)
    stacked = np.vstack([(X - mean) * roots[:, None], np.sqrt(alpha) * np.eye(X.shape[1])])
    inverse = np.linalg.pinv(stacked, rcond=1e-13)[:, : len(X)]
    margins, models = np.ones(len(X)), []
    for _ in range(n_iter):
        level = np.average(signs * margins, weights=weights)
        w = inverse @ (roots * (signs * margins - level))
        models.append(np.append(level - mean @ w, w))
        errors = signs * (level + (X - mean) @ w) - margins
        margins += rate * (errors + np.abs(errors))
    return np.array(models)


def data(kind, n_classes=2, seed=0):
    rng = np.random.default_rng(seed)
    n_rows, n_features = {"wide": (16, 40), "square": (16, 15), "many alone": (60, 3)}.get(
        kind.removesuffix(" repeated"), (30, 4)
    )
    y = np.arange(n_rows) % n_classes
    X = rng.normal(size=(n_rows, n_features)) + y[:, None] * rng.normal(size=n_features)
    if kind == "collinear":
        X = np.c_[X, X[:, 0] - 2 * X[:, 1], np.full(n_rows, 0.1), np.zeros(n_rows)]
    elif kind in ("alone", "many alone"):
        X = np.c_[X, np.eye(n_rows)[:, : n_rows - 26]]
    elif kind == "outlier":
        X[3, 0] = 1e8
    elif kind == "unscaled":
        X = X * [1e-3, 1, 1e3, 1e5] + [0, 1e4, 0, 0]
    elif kind.endswith("repeated"):
        X[-n_classes:] = X[:n_classes]
    return X, y, rng.choice([0, 0.5, 1, 3], n_rows, p=[0.1, 0.3, 0.3, 0.3])


KINDS = ["tall", "collinear", "alone", "many alone", "outlier", "unscaled", "square", "wide"]
KINDS += ["wide repeated"]


def test_the_papers_own_form():
    X, y, _ = data("tall")
    Z = np.c_[np.ones(len(X)), X] * (2 * y - 1)[:, None]
    B = np.ones(len(X))
    for _ in range(25):
        W = np.linalg.inv(Z.T @ Z) @ Z.T @ B
        gradient = -2 * (Z @ W - B)
        B = B - 0.3 / 2 * (gradient - np.abs(gradient))
    model = HoKashyapClassifier(25, learning_rate=0.3, stop_when_separated=False).fit(X, y)
    np.testing.assert_allclose(np.append(model.intercept_, model.coef_), W)
    assert model.n_iter_ == 25


@pytest.mark.parametrize("alpha", [0, 2.0])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("many_values", [0, np.inf])
def test_fit_follows_the_equations(kind, alpha, storage, many_values, monkeypatch):
    monkeypatch.setattr(basis, "_MANY_VALUES", many_values)
    X, y, weights = data(kind, 3)
    model = HoKashyapClassifier(30, alpha=alpha, stop_when_separated=False)
    model.fit(storage(X), y, weights)
    for label in range(3):
        expected = equations(X, np.where(y == label, 1, -1), weights, alpha, 30)[-1]
        found = np.append(model.intercept_[label], model.coef_[label])
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("kind", ["wide", "wide repeated"])
def test_large_sparse_rows_stay_sparse(kind, monkeypatch):
    X, y, weights = data(kind)
    dense = HoKashyapClassifierCV(20, cv=3, scoring="roc_auc").fit(X, y, weights)
    monkeypatch.setattr(factorise, "_MAX_VALUES_TO_DENSIFY", 0)
    kept = HoKashyapClassifierCV(20, cv=3, scoring="roc_auc").fit(sparse.csr_array(X), y, weights)
    np.testing.assert_allclose(kept.decision_function(X + 1), dense.decision_function(X + 1))
    np.testing.assert_allclose(*(fit.cv_results_["mean_test_score"] for fit in (kept, dense)))


@pytest.mark.parametrize("alpha", [0, 2.0])
def test_tall_sparse_rows_are_iterated_as_they_are(alpha):
    rng = np.random.default_rng(0)
    X = np.c_[np.eye(40)[rng.integers(0, 40, 2500)], np.zeros(2500), rng.normal(size=2500)]
    y, weights = np.digitize(X @ rng.normal(size=42), [-1, 1]), rng.integers(0, 3, 2500)
    stored = sparse.csr_array(X)
    assert basis.orthonormal_basis(stored, weights).factors.front is not None
    model = HoKashyapClassifier(30, alpha=alpha, stop_when_separated=False).fit(stored, y, weights)
    expected = equations(X, np.where(y == 2, 1, -1), weights, alpha, 30)[-1]
    np.testing.assert_allclose(np.append(model.intercept_[2], model.coef_[2]), expected, atol=1e-9)
    shifted = HoKashyapClassifier(**model.get_params()).fit(X - 0.3, y, weights)
    np.testing.assert_allclose(shifted.decision_function(X - 0.3), model.decision_function(X))
    curves = (HoKashyapClassifierCV(30, cv=2, alphas=[alpha]).fit(rows, y) for rows in (stored, X))
    np.testing.assert_allclose(*(fit.cv_results_["mean_test_score"] for fit in curves))


@pytest.mark.parametrize("X", [np.ones((6, 2)), np.ones((6, 9)), sparse.csr_array((6, 9))])
def test_rows_that_are_all_alike_get_the_largest_class(X):
    model = HoKashyapClassifierCV(5).fit(X, [0, 1, 1, 1, 1, 0])
    assert model.predict(X).tolist() == [1] * 6
    assert not model.coef_.any()


def check_left_out_curve(X, y, weights, alpha, n_iter):
    targets = encode_targets(y, len(y), weights)
    family = HoKashyapFamily(X, targets, np.array([alpha]), Rule(n_iter, 0.5), None)
    [found] = family.leave_one_out(Need.VALUES)
    for at, row in enumerate(weights.nonzero()[0]):
        others = weights * (np.arange(len(y)) != row)
        for problem in range(targets.n_problems):
            models = equations(X, targets.signs(problem), others, alpha, n_iter)
            expected = models @ np.append(1, X[row])
            np.testing.assert_allclose(found.outcomes[:, at, problem], expected, 1e-6, 1e-7)


@pytest.mark.parametrize("alpha", [0, 1e-9, 2.0])
@pytest.mark.parametrize(("kind", "n_classes"), [(kind, 2) for kind in KINDS] + [("alone", 3)])
def test_left_out_curve_follows_the_equations(kind, n_classes, alpha):
    X, y, weights = data(kind, n_classes)
    check_left_out_curve(X, y, weights + (kind == "many alone"), alpha, 15)


def test_left_out_curve_after_the_iteration_has_settled():
    X = np.random.default_rng(0).normal(size=(12, 1))
    check_left_out_curve(X, np.arange(12) % 2, np.ones(12), 0.0, 200)


@given(st.integers(4, 12), st.integers(1, 14), st.sampled_from([0, 0.5]), st.integers(0, 999))
def test_left_out_curve_on_small_whole_numbers(n_rows, n_features, alpha, seed):
    X = np.random.default_rng(seed).poisson(0.5, (n_rows, n_features)).astype(float)
    check_left_out_curve(X, np.arange(n_rows) % 2, np.ones(n_rows), alpha, 6)


@pytest.mark.parametrize("kind", ["tall", "wide"])
@pytest.mark.parametrize(("n_classes", "scoring"), [(2, "roc_auc"), (3, "f1_macro"), (3, None)])
def test_k_fold_equals_grid_search(kind, n_classes, scoring):
    X, y, weights = data(kind, n_classes)
    common = {"class_weight": "balanced", "learning_rate": 0.9}
    ours = HoKashyapClassifierCV(5, cv=3, alphas=[0, 5], scoring=scoring, **common)
    plain = HoKashyapClassifier(stop_when_separated=False, **common)
    grid = {"alpha": [5, 0], "max_iter": range(1, 6)}
    theirs = GridSearchCV(plain, grid, cv=3, scoring=scoring).fit(X, y, sample_weight=weights + 1)
    ours.fit(X, y, weights + 1)
    np.testing.assert_allclose(*(fit.cv_results_["mean_test_score"] for fit in (ours, theirs)))
    assert ours.best_params_ == theirs.best_params_
    np.testing.assert_allclose(ours.coef_, theirs.best_estimator_.coef_)


def test_both_ways_to_stop():
    X, y = load_breast_cancer(return_X_y=True)
    X, y = X[::3, :8], y[::3]
    best = HoKashyapClassifierCV(300).fit(X, y)
    early = HoKashyapClassifierCV(300, stopping="first_rise").fit(X, y)
    curve = best.cv_results_["mean_test_score"]
    first_fall = np.flatnonzero(np.diff(curve) < 0)[0] + 1
    assert best.n_splits_ == len(y)
    assert best.n_iter_ == curve.argmax() + 1
    assert early.n_iter_ == curve[:first_fall].argmax() + 1 < best.n_iter_
    plain = HoKashyapClassifier(best.n_iter_, stop_when_separated=False).fit(X, y)
    np.testing.assert_array_equal(best.coef_, plain.coef_)


def test_only_wide_data_get_a_ridge_and_it_follows_their_scale():
    assert set(HoKashyapClassifierCV(2).fit(*data("tall")).cv_results_["param_alpha"]) == {0}
    X, y, _ = data("wide")
    small, large = (HoKashyapClassifierCV(2).fit(X * scale, y) for scale in (1, 10))
    assert large.alpha_ == pytest.approx(100 * small.alpha_)
    assert small.alpha_ > 0


def test_a_class_of_one_row_is_missed_when_left_out():
    X, y = data("wide")[0], [0, 1] * 7 + [1, 2]
    X[-1] = 5 * (X[0] + X[1])
    right = cross_val_score(HoKashyapClassifier(1), X, y, cv=LeaveOneOut())
    model = HoKashyapClassifierCV(1, cv="loo", alphas=[0]).fit(X, y)
    assert (right[-1], model.best_score_) == (0, right.mean())


def test_threads_do_not_change_the_result():
    X, y, _ = data("tall", 3)
    one, two = (HoKashyapClassifierCV(50, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    np.testing.assert_array_equal(*(fit.cv_results_["mean_test_score"] for fit in (one, two)))


def test_each_way_to_end_is_reported():
    X, y = load_iris(return_X_y=True)
    model = HoKashyapClassifier(5000).fit(X, y)
    assert model.outcomes_[:2] == ["separated", "not separable"]
    assert model.separable_ is False
    assert HoKashyapClassifier().fit(X, y == 0).separable_ is True
    assert HoKashyapClassifier(alpha=1.0).fit(X, y == 1).outcomes_ == ["converged"]
    short = HoKashyapClassifier(3).fit(X, y == 2)
    assert (short.outcomes_, short.separable_, short.n_iter_) == (["max_iter"], None, 3)


def test_training_stops_at_the_first_separating_iteration():
    X = np.array([[0.0], [1], [2], [3], [30], [40]])
    signs = np.array([-1, -1, 1, 1, 1, 1])
    models = equations(X, signs, np.ones(6), 0, 1000)
    first = (signs * (models @ np.c_[np.ones(6), X].T) > 0).all(axis=1).argmax()
    model = HoKashyapClassifier().fit(X, signs)
    assert model.n_iter_ == first + 1 > 1
    np.testing.assert_allclose(model.coef_[0], models[first, 1:])


@given(st.integers(3, 14), st.integers(1, 4), st.integers(0, 999))
def test_verdict_agrees_with_a_linear_programme(n_rows, n_features, seed):
    X = np.random.default_rng(seed).integers(0, 4, (n_rows, n_features)).astype(float)
    signs = np.arange(n_rows) % 2 * 2 - 1
    Z = np.c_[np.ones(n_rows), X] * signs[:, None]
    feasible = linprog(np.zeros(n_features + 1), -Z, -np.ones(n_rows), bounds=(None, None)).success
    assert HoKashyapClassifier(100_000).fit(X, signs).separable_ is bool(feasible)


def test_data_past_the_limits_are_refused():
    with pytest.raises(ValueError, match="too large"):
        HoKashyapClassifier().fit(sparse.eye_array(6001, format="csr"), np.arange(6001) % 2)
    with pytest.raises(ValueError, match="at most 20,000 rows"):
        HoKashyapClassifierCV(cv="loo").fit(np.ones((20_001, 1)), np.arange(20_001) % 2)


@pytest.mark.parametrize(
    "model",
    [
        HoKashyapClassifier(0),
        HoKashyapClassifier(learning_rate=1),
        HoKashyapClassifier(alpha=-1),
        HoKashyapClassifier(stop_when_separated="yes"),
        HoKashyapClassifierCV(stopping="never"),
        HoKashyapClassifierCV(alphas=[]),
        HoKashyapClassifierCV(alphas=[np.nan]),
    ],
)
def test_bad_parameters_are_named(model):
    with pytest.raises(ValueError, match="must be"):
        model.fit(*data("tall"))


@parametrize_with_checks([HoKashyapClassifier(), HoKashyapClassifierCV(20)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
