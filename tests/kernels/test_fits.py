"""Kernel fits against Clarabel, scikit-learn's SVC and their own slow equivalents."""

import _thread
import threading
import time

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from linear_reference import clouds, objective, optimum
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics.pairwise import laplacian_kernel, pairwise_kernels, rbf_kernel, sigmoid_kernel
from sklearn.svm import SVC

from marginfold import NotSeparableError, SVMClassifier
from marginfold.runtime.tasks import stop_flag
from marginfold.svm.smo import ascent as smo

KERNELS = [
    {"kernel": "rbf", "gamma": 0.3},
    {"kernel": "poly", "gamma": 0.3, "degree": 2, "coef0": 1.0},
]


def matrix_of(X, kernel, **params):
    return pairwise_kernels(X, metric=kernel, **params)


def objectives(model, K, signs, weights=1.0):
    """Recompute the primal and the dual from the fitted model, checking that α is feasible."""
    beta = np.zeros(len(K))
    beta[model.support_] = model.dual_coef_[0]
    u, alpha, limit = 1 - signs * (K @ beta + model.intercept_[0]), beta * signs, model.C * weights
    assert (alpha <= limit * (1 + 1e-3)).all()
    assert (alpha >= -(model.tau + 1e-9) * limit).all()
    assert not model.fit_intercept or abs(beta.sum()) <= 1e-11 * np.abs(beta).sum()
    half = 0.5 * beta @ K @ beta
    return half + np.sum(limit * np.maximum(u, -model.tau * u)), alpha.sum() - half


def features_of(K):
    values, vectors = np.linalg.eigh(K)
    kept = values > 1e-13 * values.max()
    return vectors[:, kept] * np.sqrt(values[kept])


@given(
    seed=st.integers(0, 9999),
    n=st.integers(4, 40),
    params=st.sampled_from(KERNELS),
    log_C=st.integers(-4, 3),
    tau=st.sampled_from([0.0, 0.0, 0.3, 1.0]),
    rounded=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_optima_match_clarabel(seed, n, params, log_C, tau, rounded, fit_intercept):
    X, signs = clouds(n, 2, seed)
    X, C = np.round(X) if rounded else X, 10.0**log_C
    weights = np.random.default_rng(seed).choice([0.5, 1.0, 3.0], n)
    K = matrix_of(X, **params)
    model = SVMClassifier(C, tau=tau, fit_intercept=fit_intercept, **params).fit(X, signs, weights)
    Z = features_of(K)
    best = objective(Z, signs, *optimum(Z, signs, C, tau, weights, fit_intercept), C, tau, weights)
    np.testing.assert_allclose(objectives(model, K, signs, weights), best, rtol=1e-7)


@pytest.mark.parametrize(
    "params",
    [
        {"C": 0.01},
        {"C": 100.0},
        {"C": 10.0, "tau": 0.5},
        {"C": 1.0, "fit_intercept": False},
        {"C": 1.0, "tau": 1.0, "fit_intercept": False, "screening": False},
        {"C": 10.0, "cache_size": 0.5},  # The free rows do not fit in a working set.
    ],
)
@pytest.mark.parametrize("rounded", [False, True])
def test_the_reported_gap_is_the_true_one_on_many_rows(params, rounded):
    X, signs = clouds(1700, 5, share=0.3)
    X = np.round(X) if rounded else X
    model = SVMClassifier(kernel="rbf", gamma=0.3, **params).fit(X, signs)
    primal, dual = objectives(model, rbf_kernel(X, gamma=0.3), signs)
    assert model.dual_gap_[0] <= 1e-4
    assert (primal - dual) / primal == pytest.approx(model.dual_gap_[0], abs=1e-10)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "params",
    [
        {"kernel": "rbf"},
        {"kernel": "rbf", "gamma": "auto", "class_weight": "balanced"},
        {"kernel": "poly", "degree": 2, "coef0": 1.0},
        {"kernel": laplacian_kernel},
        {"kernel": "linear"},
    ],
)
def test_decisions_match_svc(params, n_classes):
    X, y = make_blobs([150, 60, 90, 30][:n_classes], 3, cluster_std=4.0, random_state=0)
    X, new = X / 4, X[::3] / 4 + 0.1
    ours = SVMClassifier(2.0, multi_class="ovo", tol=1e-10, **params).fit(X, y)
    theirs = SVC(C=2.0, tol=1e-8, break_ties=True, **params).fit(X, y)
    np.testing.assert_allclose(
        ours.decision_function(new), theirs.decision_function(new), atol=2e-4
    )
    np.testing.assert_array_equal(ours.predict(new), theirs.predict(new))


@pytest.mark.parametrize("multi_class", ["ovr", "ovo"])
def test_every_form_of_input_and_every_solver_gives_one_model(multi_class):
    rng = np.random.default_rng(0)
    X = (rng.random((200, 40)) < 0.15) * rng.integers(1, 4, (200, 40)) * 1.0
    y, K = X[:, :3].argmax(axis=1), rbf_kernel(X, gamma=0.02)

    def scores(data, kernel="rbf", **params):
        model = SVMClassifier(3.0, tau=0.1, kernel=kernel, gamma=0.02, tol=1e-11, **params)
        return model.set_params(multi_class=multi_class).fit(data, y).decision_function(data)

    def function(A, B):
        return rbf_kernel(A, B, gamma=0.02)

    others = [scores(form(X)) for form in (sp.csr_array, sp.csc_matrix, np.float32)]
    others += [scores(K, "precomputed"), scores(sp.csr_array(K), "precomputed")]
    others += [scores(X, function), scores(sp.csr_array(X), function, cache_size=0.2)]
    others += [scores(X, solver=solver) for solver in ("smo", "newton", "dcd")]
    for other in others:
        np.testing.assert_allclose(other, scores(X), atol=1e-4)


def test_results_do_not_depend_on_the_threads_or_on_what_the_cache_holds():
    X, y = make_blobs(1500, 200, centers=3, cluster_std=30.0, random_state=0)
    models = [SVMClassifier(kernel="rbf", cache_size=12, n_jobs=n).fit(X, y) for n in (1, 2, 6)]
    for model in models[1:]:
        np.testing.assert_array_equal(model.dual_coef_, models[0].dual_coef_)
        np.testing.assert_array_equal(model.decision_function(X), models[0].decision_function(X))


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("params", [{}, {"class_weight": "balanced", "tau": 0.5}])
def test_weights_equal_repeated_rows(storage, params):
    X, signs = clouds(40, 3, share=0.3)
    X, weights = np.maximum(X, 0.0), np.random.default_rng(0).integers(0, 4, 40)
    weighted = SVMClassifier(kernel="rbf", **params).fit(storage(X), signs, weights)
    repeated = SVMClassifier(kernel="rbf", **params).fit(
        X.repeat(weights, 0), signs.repeat(weights)
    )
    assert weighted.gamma_ == pytest.approx(1 / (3 * X.repeat(weights, 0).var()), rel=1e-12)
    np.testing.assert_allclose(
        weighted.decision_function(X), repeated.decision_function(X), atol=1e-8
    )


def test_a_shift_of_the_data_changes_nothing():
    X, signs = clouds(100, 3)
    near, far = (
        SVMClassifier(kernel="rbf").fit(Z, signs).decision_function(Z) for Z in (X, X + 1e8)
    )
    np.testing.assert_allclose(far, near, atol=1e-6)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_smo_solves_the_linear_problem(fit_intercept):
    X, signs = clouds(100, 4)
    X += 100.0 * fit_intercept
    model = SVMClassifier(solver="smo", fit_intercept=fit_intercept).fit(X, signs)
    w, b = optimum(X, signs, 1.0, fit_intercept=fit_intercept)
    np.testing.assert_allclose(model.decision_function(X), X @ w + b, atol=1e-6)


@pytest.mark.parametrize("params", KERNELS)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_hard_margin_matches_clarabel(params, fit_intercept):
    X = np.random.default_rng(0).normal(size=(150, 2))
    signs, K = np.sign((X**2).sum(axis=1) - 1.3), matrix_of(X, **params)
    model = SVMClassifier(np.inf, fit_intercept=fit_intercept, **params).fit(X, signs)
    w, _ = optimum(features_of(K), signs, np.inf, fit_intercept=fit_intercept)
    beta = model.dual_coef_[0]
    assert (signs * model.decision_function(X)).min() >= 1 - 1e-8
    assert beta @ K[np.ix_(model.support_, model.support_)] @ beta == pytest.approx(w @ w, rel=1e-4)


@pytest.mark.parametrize("solver", ["auto", "smo"])
@pytest.mark.parametrize("params", KERNELS)
def test_classes_that_cannot_be_separated_are_refused(params, solver):
    X, signs = clouds(200, 2)
    if params["kernel"] == "rbf":
        X, signs = np.r_[X, X[:1]], np.r_[signs, -signs[0]]
    model = SVMClassifier(np.inf, solver=solver, **params)
    with pytest.raises(NotSeparableError, match="finite C"):
        model.fit(X, signs)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_newton_steps_finish_what_smo_cannot():
    X, signs = clouds(150, 3)
    X, params = X * [1, 10, 100], {"kernel": "poly", "degree": 2, "gamma": 1.0, "coef0": 1.0}
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        stalled = SVMClassifier(solver="smo", **params).fit(X * [1, 1, 10], signs)
    assert stalled.n_iter_ < stalled.max_iter
    primal, dual = objectives(SVMClassifier(**params).fit(X, signs), matrix_of(X, **params), signs)
    assert primal - dual <= 2e-4 * primal


def test_max_iter_ends_a_fit_with_its_true_gap():
    X, signs = clouds(600, 3)
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        model = SVMClassifier(1e3, kernel="rbf", gamma=0.3, max_iter=1).fit(X, signs)
    primal, dual = objectives(model, rbf_kernel(X, gamma=0.3), signs)
    assert model.n_iter_ == 1
    assert model.dual_gap_[0] == pytest.approx((primal - dual) / primal)


def test_a_warm_start_ends_at_once_or_reaches_the_new_optimum():
    X, y = make_blobs(600, 3, centers=3, cluster_std=4.0, random_state=0)
    for multi_class in ("ovr", "ovo"):
        params = {"kernel": "rbf", "multi_class": multi_class, "tol": 1e-9}
        model = SVMClassifier(warm_start=True, **params).fit(X, y)
        assert model.fit(X, y).n_iter_ == 0
        for C, n in ((5.0, 600), (0.2, 500)):
            cold = SVMClassifier(C, **params).fit(X[:n], y[:n]).decision_function(X)
            warm = model.set_params(C=C).fit(X[:n], y[:n]).decision_function(X)
            np.testing.assert_allclose(warm, cold, atol=1e-3)


def test_a_refit_with_another_kernel_forgets_the_last():
    X, y = make_blobs(60, 3, centers=3, cluster_std=4.0, random_state=0)
    model = SVMClassifier(multi_class="ovo").fit(X, y).set_params(kernel="rbf", multi_class="ovr")
    fresh = SVMClassifier(kernel="rbf").fit(X, y)
    assert vars(model.fit(X, y)).keys() == vars(fresh).keys()
    np.testing.assert_array_equal(model.decision_function(X), fresh.decision_function(X))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"kernel": "poly", "coef0": -1.0}, "not positive semidefinite"),
        ({"kernel": lambda A, B: sigmoid_kernel(A, B, 2.0)}, "not positive semidefinite"),
        ({"kernel": lambda A, B: 1.0 - rbf_kernel(A, B)}, "not positive semidefinite"),
        ({"kernel": lambda A, B: (A @ B.T)[0]}, "one value for each pair"),
        ({"kernel": lambda A, B: A @ B.T * np.nan}, "NaN"),
        ({"kernel": "poly", "gamma": 1e40, "degree": 9}, "overflow"),
        ({"kernel": "precomputed"}, "square"),
        ({"kernel": "sigmoid"}, "kernel must be"),
        ({"kernel": "rbf", "gamma": "wide"}, "gamma must be"),
        ({"kernel": "rbf", "gamma": -1.0}, "gamma must be"),
        ({"kernel": "poly", "degree": 2.5}, "degree must be"),
        ({"kernel": "rbf", "cache_size": 0}, "cache_size must be"),
        ({"kernel": "rbf", "solver": "newton", "cache_size": 0.1}, "whole kernel matrix"),
        ({"multi_class": "all"}, "multi_class must be"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        SVMClassifier(**params).fit(*clouds(100, 3))


def test_an_asymmetric_matrix_is_refused():
    X, signs = clouds(30, 30)
    with pytest.raises(ValueError, match="symmetric"):
        SVMClassifier(kernel="precomputed").fit(X, signs)


def test_ctrl_c_stops_the_solver(monkeypatch):
    calls, optimise, before = [], smo.optimise, set(threading.enumerate())

    def interrupting(*args):
        calls.append(None)
        if len(calls) == 3:
            _thread.interrupt_main()
            while not stop_flag()[0]:
                time.sleep(0.001)
        return optimise(*args)

    monkeypatch.setattr(smo, "optimise", interrupting)
    with pytest.raises(KeyboardInterrupt):
        SVMClassifier(100.0, kernel="rbf").fit(*clouds(5000, 5))
    for worker in set(threading.enumerate()) - before:
        worker.join()
    assert len(calls) == 3


@pytest.mark.parametrize(("C", "tau"), [(1.0, 0.0), (100.0, 0.0), (10.0, 0.5)])
def test_steps_on_a_stored_matrix_reach_the_optimum_of_working_sets(C, tau):
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((1300, 180)) < 0.25)
    signs = np.where(X[:, :9].sum(axis=1) + rng.normal(size=1300) > 2.5, 1.0, -1.0)
    K, weights = rbf_kernel(X, gamma=0.03), 1.0 * (rng.random(1300) < 0.8)
    stored, computed = (
        SVMClassifier(C, tau=tau, kernel="rbf", gamma=0.03, cache_size=size).fit(X, signs, weights)
        for size in (512, 4)
    )
    primal, dual = objectives(stored, K, signs, weights)
    assert primal - dual <= 1e-4 * primal
    assert primal == pytest.approx(objectives(computed, K, signs, weights)[0], rel=1e-4)
