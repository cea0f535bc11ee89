"""Every solver against Clarabel, and the reported gap against one computed from scratch."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from linear_reference import KINDS, awkward, clouds, objective, optimum

from marginfold import NotSeparableError, SVMClassifier, svm_path
from marginfold.svm.certificate import certify
from marginfold.svm.coordinate import Patience, descend
from marginfold.svm.intercept import quantile_range
from marginfold.svm.linear import LinearSpace
from marginfold.svm.losses import hinge, make_problem
from marginfold.svm.problem import Round, Settings


def fitted_objective(model, X, signs, weights=1.0):
    return objective(X, signs, model.coef_[0], model.intercept_[0], model.C, model.tau, weights)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("C", "tau"), [(0.01, 0.0), (1.0, 0.5), (100.0, 0.0), (100.0, 1.0)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_optima_match_clarabel(kind, C, tau, fit_intercept):
    X, signs = awkward(kind)
    best = objective(X, signs, *optimum(X, signs, C, tau, None, fit_intercept), C, tau)
    for solver in ("auto", "newton", "dcd"):
        model = SVMClassifier(C, tau=tau, fit_intercept=fit_intercept, solver=solver, tol=1e-8)
        assert fitted_objective(model.fit(X, signs), X, signs) == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("kind", ["tall", "wide", "sparse", "sparse wide"])
@pytest.mark.parametrize("tau", [0.0, 0.5])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_coordinate_descent_alone_reaches_the_optimum(kind, tau, fit_intercept):
    X, signs = awkward(kind)
    space = LinearSpace(X, fit_intercept)
    problem = make_problem(hinge(0.1, tau), signs, np.ones(len(signs)), fit_intercept)
    point = space.solver(Settings()).cold_start(problem, 0.0)[0]
    for number in range(30):
        step = descend(
            space.rows, problem, point, Round(number, 1e-10, 1000, 1.0, True, 0), Patience(np.inf)
        )
        point = certify(space.rows, problem, step.beta, step.weights, step.intercept)
    best = objective(X, signs, *optimum(X, signs, 0.1, tau, None, fit_intercept), 0.1, tau)
    assert objective(X, signs, *space.hyperplane(point), 0.1, tau) == pytest.approx(best, rel=1e-6)


@given(
    seed=st.integers(0, 999),
    kind=st.sampled_from(KINDS),
    log_C=st.integers(-5, 3),
    tau=st.sampled_from([0.0, 0.1, 1.0, 2.0]),
    solver=st.sampled_from(["newton", "dcd"]),
    tol=st.sampled_from([1e-1, 1e-3, 1e-6]),
)
def test_the_gap_is_a_true_certificate(seed, kind, log_C, tau, solver, tol):
    X, signs = awkward(kind, seed)
    weights, C = np.random.default_rng(seed).integers(0, 4, len(signs)) * 1.0, 10.0**log_C
    model = SVMClassifier(C, tau=tau, solver=solver, tol=tol).fit(X, signs, weights)
    beta = np.zeros(len(signs))
    beta[model.support_] = model.dual_coef_[0]
    alpha = beta * signs
    assert (alpha <= C * weights).all()
    assert (alpha >= -tau * C * weights * (1 + 1e-15)).all()
    assert abs(beta.sum()) <= 1e-12 * np.abs(beta).sum()
    v = beta @ X - beta.sum() * X.mean(axis=0)
    primal, dual = fitted_objective(model, X, signs, weights), alpha.sum() - 0.5 * v @ v
    assert (primal - dual) / primal == pytest.approx(model.dual_gap_[0], rel=1e-2, abs=1e-8)
    assert model.dual_gap_[0] <= tol


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("solver", ["newton", "dcd"])
def test_hard_margins_match_clarabel(kind, solver):
    X, signs = awkward(kind)
    model = SVMClassifier(np.inf, solver=solver, tol=1e-8)
    if optimum(X, signs, np.inf) is None:
        with pytest.raises(NotSeparableError, match="finite C"):
            model.fit(X, signs)
        scores = X @ optimum(X, signs, 1.0)[0]
        signs = np.where(scores > np.median(scores) + 1e-3 * np.ptp(scores), 1.0, -1.0)
        signs = (
            signs if np.ptp(scores) > 1e-6 else np.where(X @ np.eye(X.shape[1])[0] > 0.5, 1.0, -1.0)
        )
    best = objective(X, signs, *optimum(X, signs, np.inf), np.inf)
    assert fitted_objective(model.fit(X, signs), X, signs) == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("solver", ["auto", "dcd"])
def test_a_path_holds_the_optimum_of_each_point_in_the_order_given(kind, solver):
    X, signs = awkward(kind)
    Cs, taus = [1.0, 0.001, 0.01, 0.03, 0.1, 0.1, 10.0], [0.5, 0.0, 0.6]
    path = svm_path(X, signs, Cs=Cs, taus=taus, solver=solver)
    assert path.dual_gaps.max() <= 1e-7
    for j, k in np.ndindex(3, 7):
        alone = SVMClassifier(Cs[k], tau=taus[j], tol=1e-9).fit(X, signs)
        found = objective(X, signs, path.coefs[j, k], path.intercepts[j, k], Cs[k], taus[j])
        assert found == pytest.approx(fitted_objective(alone, X, signs), rel=2e-7)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_products_of_few_sparse_rows_give_the_same_optimum(fit_intercept):
    X, signs = (part[:50] for part in awkward("sparse wide"))
    assert LinearSpace(X, fit_intercept).rows.data.shape == (50, 50)
    model = SVMClassifier(0.1, tau=0.2, fit_intercept=fit_intercept).fit(X, signs)
    best = objective(X, signs, *optimum(X, signs, 0.1, 0.2, None, fit_intercept), 0.1, 0.2)
    assert fitted_objective(model, X, signs) == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("C", [1e-5, 1e-3, 0.1])
@pytest.mark.parametrize("tau", [0.0, 0.5])
def test_coordinate_descent_finds_the_intercept_of_uneven_classes(C, tau, monkeypatch):
    X, signs = clouds(3000, 10, share=0.2)
    monkeypatch.setattr("marginfold.svm.row_solver.RowSolver.newton", None)
    assert SVMClassifier(C, tau=tau, solver="dcd").fit(X, signs).dual_gap_[0] <= 1e-4


@pytest.mark.parametrize(("n", "d", "C"), [(20_000, 8, 1.0), (3000, 120, 0.01), (700, 900, 1.0)])
def test_dropping_rows_changes_no_optimum(n, d, C):
    X, signs = clouds(n, d)
    on, off = (svm_path(X, signs, Cs=[C], shrinking=flag, screening=flag) for flag in (True, False))
    found = [objective(X, signs, p.coefs[0, 0], p.intercepts[0, 0], C) for p in (on, off)]
    assert found[0] == pytest.approx(found[1], rel=2e-7)


@given(seed=st.integers(0, 9999), n=st.integers(2, 40), tau=st.sampled_from([0.0, 0.5, 1.0]))
def test_the_intercept_range_is_the_set_of_minimisers(seed, n, tau):
    rng = np.random.default_rng(seed)
    signs, kinks = np.resize([1.0, -1.0], n), rng.integers(-5, 6, n) * 0.3
    weights = np.r_[1.0, 1.0, rng.integers(0, 3, n - 2)]
    problem, u = (
        make_problem(hinge(0.1, tau), signs, weights, True),
        signs * (kinks - kinks[:, None]),
    )
    losses = 0.1 * np.maximum(u, -tau * u) @ weights
    best = kinks[losses <= losses.min() + 1e-12]
    found = quantile_range(kinks, problem.lower, problem.upper, 0.0, rng.normal(), 1e-3)
    assert found == (best.min(), best.max())


@pytest.mark.parametrize("C", [1e-4, 0.05, 20.0])
def test_a_constant_column_of_sparse_rows_does_not_slow_coordinate_descent(C):
    X, signs = awkward("sparse wide")
    extended = sp.hstack([X, np.full((len(signs), 1), 30.0)], format="csr")
    plain, model = (
        SVMClassifier(C, tau=0.2, fit_intercept=False, solver="dcd", tol=2e-4).fit(rows, signs)
        for rows in (X, extended)
    )
    w, _ = optimum(extended, signs, C, 0.2, fit_intercept=False)
    found, best = (objective(extended, signs, v, 0.0, C, 0.2) for v in (model.coef_[0], w))
    assert found == pytest.approx(best, rel=2e-4)
    assert model.n_iter_ <= 3 * plain.n_iter_ + 20
