"""Screening is judged by Clarabel's optimum."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from linear_reference import KINDS, awkward, clouds, objective, optimum

from marginfold import SVMClassifier, SVMClassifierCV, svm_path
from marginfold.svm.linear import LinearSpace
from marginfold.svm.losses import hinge, make_problem
from marginfold.svm.path import trace
from marginfold.svm.problem import Settings
from marginfold.svm.screening import screen
from marginfold.svm.solve import solve
from marginfold.svm.warm_start import best_mixture, scaled


def record_screening(solver):
    calls = []

    def recorded(problem, point):
        reduced, count = screen(solver.rows, problem, point)
        calls.append((problem, reduced, count))
        return reduced, count

    solver.screen = recorded
    return calls


@settings(max_examples=50)
@given(
    seed=st.integers(0, 999),
    kind=st.sampled_from(KINDS),
    log_C=st.integers(-6, 4),
    ratio=st.sampled_from([0.8, 1.01, 1.1, 2.0]),
    taus=st.sampled_from([(0, 0), (0.5, 0.5), (0, 0.02), (1, 0.97), (0.1, 0.5)]),
    tol=st.sampled_from([0.3, 1e-2, 1e-4, 1e-9]),
    fit_intercept=st.booleans(),
    name=st.sampled_from(["newton", "dcd"]),
)
def test_no_row_is_pinned_wrongly(seed, kind, log_C, ratio, taus, tol, fit_intercept, name):
    X, signs = awkward(kind, seed)
    weights = np.random.default_rng(seed).integers(0, 3, len(signs)) * 1.0 if seed % 2 else signs**2
    grid = [(10.0**log_C * ratio**k, taus[k // 2]) for k in range(3)]
    solver = LinearSpace(X, fit_intercept).solver(Settings(tol=tol, solver=name))
    calls = record_screening(solver)
    path = trace(solver, signs, weights, fit_intercept, [hinge(*point) for point in grid])
    for (C, tau), _ in zip(grid, path, strict=True):
        w, b = optimum(X, signs, C, tau, weights, fit_intercept)
        r = signs - (X @ w + b)
        for problem, reduced, _ in calls:
            assert (r[reduced.lower > problem.lower] > -1e-6).all()
            assert (r[reduced.upper < problem.upper] < 1e-6).all()
        calls.clear()


def test_it_is_the_dvi_rule_at_fixed_tau_with_no_intercept():
    X, signs = clouds(400, 5)
    solver, (C0, C) = LinearSpace(X, False).solver(Settings(tol=0.0)), (0.1, 0.13)
    before, now = (make_problem(hinge(c, 0.3), signs, signs**2, False) for c in (C0, C))
    last = solve(solver, before)
    beta, unchanged = scaled(now, last.beta, C / C0), 0.0 * last.weights
    start, _ = best_mixture(solver.rows, now, last, last, C / C0, 0.0, beta, beta, unchanged)
    reduced, count = solver.screen(now, start)
    # Wang, Wonka and Ye (2014).
    centre = (C + C0) / (2 * C0) * signs * (X @ last.weights)
    width = (C - C0) / (2 * C0) * np.linalg.norm(last.weights) * np.linalg.norm(X, axis=1)
    sides = signs * np.sign((reduced.lower - now.lower) + (reduced.upper - now.upper))
    np.testing.assert_array_equal(sides < 0, centre - width > 1)
    np.testing.assert_array_equal(sides > 0, centre + width < 1)
    assert count > 200


@pytest.mark.parametrize("kind", ["tall", "sparse", "wide"])
@pytest.mark.parametrize("solver", ["newton", "dcd"])
def test_paths_agree_with_it_on_and_off(kind, solver):
    X, signs = awkward(kind)
    Cs, taus = np.logspace(-3, 0, 40), [0.0, 0.1]
    on, off = (
        svm_path(X, signs, Cs=Cs, taus=taus, solver=solver, screening=s) for s in (True, False)
    )
    assert on.n_screened.mean() > 0.2 * len(signs)
    assert not off.n_screened.any()
    for j, k in np.ndindex(2, 40):
        found = [
            objective(X, signs, p.coefs[j, k], p.intercepts[j, k], Cs[k], taus[j])
            for p in (on, off)
        ]
        assert found[0] == pytest.approx(found[1], rel=2e-7)


def test_it_works_when_C_and_tau_change_together():
    X, signs = clouds(400, 5)
    solver, grid = LinearSpace(X, True).solver(Settings(tol=1e-8)), [(0.01, 0.1), (0.0105, 0.12)]
    (_, first), (_, second) = trace(solver, signs, signs**2, True, [hinge(*p) for p in grid])
    assert first.n_screened == 0
    assert second.n_screened > 200


def test_it_removes_more_rows_as_the_gap_falls():
    X, signs = clouds(2000, 20)
    solver = LinearSpace(X, True).solver(Settings(tol=1e-9, solver="dcd"))
    calls = record_screening(solver)
    solve(solver, make_problem(hinge(0.1), signs, signs**2, True))
    assert calls[0][2] < calls[-1][2]
    assert calls[-1][2] > 1500


def test_the_estimators_obey_the_switch(monkeypatch):
    X, signs = clouds(500, 5)
    calls = []
    monkeypatch.setattr(
        "marginfold.svm.row_solver.screen", lambda *a: calls.append(1) or screen(*a)
    )
    for model in (SVMClassifier(solver="dcd", tol=1e-9), SVMClassifierCV(cv=3)):
        model.set_params(screening=False).fit(X, signs)
        assert not calls
        model.set_params(screening=True).fit(X, signs)
        assert calls
        calls.clear()
