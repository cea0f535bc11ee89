"""Paths that pin rows by forecast, against paths that pin none and gaps computed afresh."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from linear_reference import KINDS, awkward, clouds, objective
from sklearn.metrics.pairwise import rbf_kernel

from marginfold import SVMClassifierCV, svm_path
from marginfold.rows.kernel.functions import KernelFunction
from marginfold.svm.kernel_space import kernel_spaces
from marginfold.svm.linear import LinearSpace
from marginfold.svm.losses import hinge, insensitive, make_problem, quantile
from marginfold.svm.path import trace
from marginfold.svm.problem import Settings
from marginfold.svm.solve import solve

LOSSES = [
    hinge,
    lambda C: hinge(C, 0.4),
    lambda C: insensitive(C, 0.3),
    lambda C: quantile(C, 0.8),
]


@settings(max_examples=60)
@given(
    seed=st.integers(0, 999),
    kind=st.sampled_from([kind for kind in KINDS if kind != "badly scaled"]),
    loss_at=st.sampled_from(LOSSES),
    log_C=st.integers(-4, 1),
    ratio=st.sampled_from([0.95, 1.02, 1.2]),
    fit_intercept=st.booleans(),
    # A plan of 0 solves pins every row at rest, so that many pins fail.
    planned=st.sampled_from([0.0, 8.0]),
)
def test_every_point_is_certified_on_all_rows(
    seed, kind, loss_at, log_C, ratio, fit_intercept, planned
):
    (X, targets), rng = awkward(kind, seed), np.random.default_rng(seed)
    losses = [loss_at(10.0**log_C * ratio**k) for k in range(14)]
    targets = targets if losses[0].mirrored else targets + rng.normal(size=len(targets))
    weights = rng.integers(0, 3, len(targets)) * 1.0
    solver, held_out = LinearSpace(X, fit_intercept).solver(Settings(tol=1e-9)), weights == 0.0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("marginfold.svm.path.FEWEST_ROWS", 0)
        patch.setattr("marginfold.svm.stretch._PLANNED", planned)
        for problem, point in trace(solver, targets, weights, fit_intercept, losses, held_out):
            assert ((problem.lower <= point.beta) & (point.beta <= problem.upper)).all()
            fresh = solver.certify(problem, point.beta.copy(), point.weights.copy(), 0.0)
            assert fresh.relative_gap < 2e-9
            assert point.dual == pytest.approx(fresh.dual, rel=1e-10)
            assert point.intercept == pytest.approx(fresh.intercept, abs=1e-6)
            np.testing.assert_allclose(point.scores[held_out], fresh.scores[held_out], atol=1e-9)


@pytest.mark.parametrize("shift", [1.0, 12.0])
def test_a_long_path_pins_most_rows_and_finds_the_same_solutions(shift):
    (X, signs), Cs = clouds(5000, 8, shift=shift), np.logspace(-3, 1, 60)
    on, off = (svm_path(X, signs, Cs=Cs, screening=s) for s in (True, False))
    assert on.n_screened.mean() > 0.85 * len(signs)
    for k, C in enumerate(Cs):
        found = [objective(X, signs, p.coefs[0, k], p.intercepts[0, k], C) for p in (on, off)]
        assert found[0] == pytest.approx(found[1], rel=2e-8)


def test_pinned_rows_are_seldom_read_and_all_scores_are_exact_unless_fewer_are_asked_for():
    (X, signs), losses = clouds(5000, 8), [hinge(C) for C in np.logspace(-1, 0, 30)]
    solver = LinearSpace(X, True).solver(Settings(tol=1e-8))
    few = trace(solver, signs, signs**2, True, losses, slice(0))
    assert np.median([point.n_passes for _, point in few]) < 0.5
    for _, point in trace(solver, signs, signs**2, True, losses):
        np.testing.assert_allclose(point.scores, (X - solver.rows.centre) @ point.weights, 0, 1e-12)
    alone = solve(solver, make_problem(losses[-1], signs, signs**2, True))
    assert point.dual == pytest.approx(alone.dual, rel=2e-8)


@settings(max_examples=30)
@given(
    seed=st.integers(0, 999),
    loss_at=st.sampled_from(LOSSES),
    log_C=st.integers(-2, 1),
    ratio=st.sampled_from([0.95, 1.02, 1.15]),
    fit_intercept=st.booleans(),
    caution=st.sampled_from([0.0, 1.6]),
    # The near rows' matrix does not fit in the smaller.
    cache_size=st.sampled_from([0.02, 50]),
)
def test_every_point_of_a_kernel_path_is_certified_on_all_rows(
    seed, loss_at, log_C, ratio, fit_intercept, caution, cache_size
):
    rng, losses = np.random.default_rng(seed), [loss_at(10.0**log_C * ratio**k) for k in range(12)]
    X = rng.normal(size=(150, 4))[rng.integers(150, size=200)]
    targets, weights = X[:, 0] + 0.5 * rng.normal(size=200), rng.integers(0, 3, 200) * 1.0
    targets, K = np.sign(targets) if losses[0].mirrored else targets, rbf_kernel(X, gamma=0.5)
    [space] = kernel_spaces([KernelFunction("rbf", 0.5)], X, fit_intercept, cache_size, 1)
    solver = space.solver(Settings(tol=1e-7))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("marginfold.svm.path.FEWEST_ROWS", 0)
        patch.setattr("marginfold.svm.kernel_stretch._CAUTION", caution)
        for problem, point in trace(solver, targets, weights, fit_intercept, losses):
            assert ((problem.lower <= point.beta) & (point.beta <= problem.upper)).all()
            assert not fit_intercept or abs(point.beta.sum()) < 1e-12 * problem.capacity
            w, v = (np.append(coef, K @ coef) for coef in (point.weights[:200], point.beta))
            np.testing.assert_allclose(point.scores, w[200:], atol=1e-9)
            fresh = solver.measure(problem, w, v, 0.0)
            assert fresh.relative_gap < 1.1e-7
            assert point.dual == pytest.approx(fresh.dual, rel=1e-10)


@pytest.mark.parametrize("caution", [0.0, 1.6])
def test_a_kernel_search_scores_the_same_with_pins_right_or_wrong(caution, monkeypatch):
    monkeypatch.setattr("marginfold.svm.path.FEWEST_ROWS", 0)
    monkeypatch.setattr("marginfold.svm.kernel_stretch._CAUTION", caution)
    X, signs = clouds(600, 3)
    options = {"taus": [0], "kernel": "rbf", "gammas": [0.3], "cv": 2, "tol": 1e-9}
    on, off = (
        SVMClassifierCV(np.logspace(-1, 1, 32), scoring="roc_auc", screening=s, **options)
        .fit(X, signs)
        .cv_results_
        for s in (True, False)
    )
    np.testing.assert_allclose(on["mean_test_score"], off["mean_test_score"], atol=1e-4)
    assert on["dual_gap"].max() <= 1e-9
    assert on["screened"].mean() > 0.6
