"""The reported gap against that of the returned model in 80-digit arithmetic."""

import warnings
from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from linear_reference import clouds
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

from marginfold import NotSeparableError, OneClassSVM, SVMClassifier, SVMRegressor, svm_path

exact = np.frompyfunc(Decimal, 1, 1)
exponential = np.frompyfunc(Decimal.exp, 1, 1)


def loss_and_gain(model, y, values, beta, used):
    """Return the summed loss, and the rows' own terms of the dual."""
    if isinstance(model, OneClassSVM):
        return np.maximum(-values, 0).sum(), 0
    r, gain = exact(y) - values, beta @ exact(y[used])
    if isinstance(model, SVMRegressor):
        if model.quantile:
            return np.maximum(
                Decimal(model.quantile) * r, (Decimal(model.quantile) - 1) * r
            ).sum(), gain
        epsilon = Decimal(model.epsilon)
        return np.maximum(abs(r) - epsilon, 0).sum(), gain - epsilon * abs(beta).sum()
    u = exact(y) * r
    if model.loss == "squared_hinge":
        return (np.maximum(u, 0) ** 2).sum(), gain - beta @ beta / 4 / Decimal(model.C)
    return np.maximum(u, -Decimal(model.tau) * u).sum(), gain


def true_gap(model, X, y):
    """Return (P − D) / |P| for the model's own numbers. An imbalance is priced at its intercept."""
    with localcontext(prec=80):
        X, beta, b = exact(X), exact(model.dual_coef_[0]), Decimal(model.intercept_[0])
        vectors = X[model.support_]
        if model.kernel == "linear":
            centre = X.sum(axis=0) / len(X) * model.fit_intercept
            w, v = exact(model.coef_.ravel()), beta @ (vectors - centre)
            values, squared_w, squared_v, b_centred = X @ w + b, w @ w, v @ v, b + w @ centre
        else:
            gamma, apart = Decimal(model.gamma_), X[:, None] - vectors
            measure = (apart * apart if model.kernel == "rbf" else abs(apart)).sum(axis=2)
            scores = exponential(-gamma * measure) @ beta
            squared_w = squared_v = beta @ scores[model.support_]
            values, b_centred = scores + b, b
        loss, gain = loss_and_gain(model, y, values, beta, model.support_)
        total = Decimal(getattr(model, "nu", 0)) * len(X)
        primal = squared_w / 2 + total * b + (Decimal(getattr(model, "C", 1)) * loss if loss else 0)
        dual = gain - squared_v / 2 - b_centred * (beta.sum() - total)
        return float((primal - dual) / abs(primal or 1)) if primal.is_finite() else 1.0


def fit_quietly(model, X, signs):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(X, signs)


@settings(max_examples=150)
@given(
    seed=st.integers(0, 9999),
    shape=st.sampled_from([(40, 3), (30, 12), (12, 60)]),
    solver=st.sampled_from(["auto", "newton", "dcd", "smo"]),
    log_scale=st.integers(-4, 6),
    log_C=st.sampled_from([*range(-6, 11, 2), np.inf]),
    log_stray=st.sampled_from([0, 0, 5, 9]),
    log_offset=st.sampled_from([0, 0, 6]),
    tau=st.sampled_from([0.0, 0.0, 0.5]),
    stored=st.sampled_from([np.asarray, sparse.csr_array]),
    fit_intercept=st.booleans(),
)
def test_a_linear_gap_is_true(
    seed, shape, solver, log_scale, log_C, log_stray, log_offset, tau, stored, fit_intercept
):
    X, signs = clouds(*shape, seed, shift=2.0)
    X *= (np.abs(X) > 0.9) * 10.0**log_scale
    X[0, 0] *= 10.0**log_stray
    X[:, 1] += 10.0**log_offset - 1
    options = {"solver": solver, "fit_intercept": fit_intercept, "max_iter": 2000}
    model = SVMClassifier(10.0**log_C, tau=tau * (log_C < np.inf), **options)
    try:
        fit_quietly(model, stored(X), signs)
    except NotSeparableError:
        return
    assert min(true_gap(model, X, signs), 1.0) <= model.dual_gap_[0] * (1 + 1e-6) + 1e-13


@settings(max_examples=40)
@given(
    seed=st.integers(0, 9999),
    kernel=st.sampled_from(["rbf", "laplacian"]),
    solver=st.sampled_from(["auto", "newton", "dcd", "smo"]),
    log_level=st.sampled_from([0, 3, 7, 12]),
    log_gamma=st.integers(-2, 1),
    log_C=st.integers(-4, 9),
    tau=st.sampled_from([0.0, 0.5]),
)
def test_a_kernel_gap_is_true(seed, kernel, solver, log_level, log_gamma, log_C, tau):
    X, signs = clouds(30, 3, seed)
    X[::2, 0] += 10.0**log_level
    options = {"kernel": kernel, "gamma": 10.0**log_gamma, "solver": solver, "max_iter": 2000}
    model = fit_quietly(SVMClassifier(10.0**log_C, tau=tau, **options), X, signs)
    assert min(true_gap(model, X, signs), 1.0) <= model.dual_gap_[0] * (1 + 1e-6) + 1e-13


@settings(max_examples=150)
@given(
    seed=st.integers(0, 9999),
    loss=st.sampled_from(["squared_hinge", "insensitive", "quantile"]),
    kernel=st.sampled_from(["linear", "linear", "linear", "laplacian"]),
    shape=st.sampled_from([(30, 3), (12, 60)]),
    solver=st.sampled_from(["auto", "newton", "dcd", "smo"]),
    log_scale=st.integers(-4, 6),
    log_C=st.integers(-6, 10),
    log_unit=st.sampled_from([-6, 0, 9]),
    level=st.sampled_from([0.0, 3.0, 1e10]),
    fit_intercept=st.booleans(),
)
def test_the_gaps_of_other_losses_are_true(
    seed, loss, kernel, shape, solver, log_scale, log_C, log_unit, level, fit_intercept
):
    X, y = clouds(*shape, seed, shift=2.0)
    options = {"kernel": kernel, "solver": solver, "fit_intercept": fit_intercept, "max_iter": 500}
    model, unit = SVMClassifier(10.0**log_C, loss="squared_hinge", **options), 10.0**log_unit
    if loss != "squared_hinge":
        y, quantile = unit * (y + X[:, 0] + level), 0.9 if loss == "quantile" else None
        model = SVMRegressor(unit * model.C, epsilon=0.2 * unit, quantile=quantile, **options)
    X *= 10.0**log_scale
    fit_quietly(model, X, y)
    assert min(true_gap(model, X, y), 1.0) <= model.dual_gap_[0] * (1 + 1e-6) + 1e-13


@settings(max_examples=30)
@given(
    seed=st.integers(0, 9999),
    kernel=st.sampled_from(["rbf", "laplacian"]),
    log_level=st.sampled_from([0, 7, 12]),
    log_gamma=st.integers(-6, 2),
    nu=st.sampled_from([1e-4, 0.1, 0.5, 1.0]),
    tol=st.sampled_from([1e-2, 1e-6]),
)
def test_a_one_class_gap_is_true(seed, kernel, log_level, log_gamma, nu, tol):
    X = clouds(30, 3, seed)[0]
    X[::2, 0] += 10.0**log_level
    model = OneClassSVM(kernel=kernel, gamma=10.0**log_gamma, nu=nu, tol=tol).fit(X)
    assert true_gap(model, X, None) <= model.dual_gap_[0] * (1 + 1e-6) + 1e-13


@pytest.mark.parametrize(("kernel", "metric"), [("rbf", "sqeuclidean"), ("laplacian", "cityblock")])
@pytest.mark.parametrize("level", [3e7, 1e9, 1e14])
@pytest.mark.parametrize("n_empty", [0, 40])
def test_distances_are_true_at_any_level(kernel, metric, level, n_empty):
    X, signs = clouds(300, 3)
    X[::2, 0] += level
    X = np.c_[X, np.zeros((300, n_empty))]
    rows = sparse.csr_array(X) if n_empty else X
    model = SVMClassifier(kernel=kernel, gamma=0.5, tol=1e-9).fit(rows, signs)
    K = np.exp(-0.5 * cdist(X, X, metric))
    expected = SVMClassifier(kernel="precomputed", tol=1e-9).fit(K, signs).decision_function(K)
    np.testing.assert_allclose(model.decision_function(rows), expected, atol=1e-6)
    alone = [model.decision_function(X[[i]])[0] for i in range(6)]
    np.testing.assert_allclose(alone, model.decision_function(rows)[:6], atol=1e-12)


def test_smo_survives_a_huge_cell():
    X, signs = clouds(120, 20)
    X[5, 3] = 1e9
    smo, newton = (SVMClassifier(solver=name).fit(X, signs) for name in ("smo", "newton"))
    assert true_gap(smo, X, signs) <= smo.dual_gap_[0] + 1e-13 <= 1e-4
    np.testing.assert_allclose(smo.coef_, newton.coef_, atol=0.02)


def test_a_huge_C_on_large_values_still_converges():
    X, signs = clouds(20, 80)
    model = SVMClassifier(1e8).fit(X * 1e4, signs)
    assert true_gap(model, X * 1e4, signs) <= model.dual_gap_[0] <= 1e-10
    path = svm_path(X * 1e4, signs, Cs=[1e7, 1e8])
    model.coef_[:], model.intercept_[:] = path.coefs[0, 1], path.intercepts[0, 1]
    assert true_gap(model, X * 1e4, signs) <= 1e-8
