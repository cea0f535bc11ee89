"""Leave-one-out against real refits."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from linear_reference import KINDS, awkward, clouds
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score

from marginfold import NotSeparableError, SVMClassifier, SVMClassifierCV
from marginfold.svm.leave_one_out.folds import TOL, held_out_values
from marginfold.svm.leave_one_out.forces import moves_by_spreading, moves_by_sweeping
from marginfold.svm.leave_one_out.influence import largest_moves
from marginfold.svm.leave_one_out.settle import settle, sign_is_open, winner_is_open
from marginfold.svm.leave_one_out.splitting import moves_by_splitting
from marginfold.svm.linear import LinearSpace
from marginfold.svm.losses import hinge, make_problem
from marginfold.svm.problem import Settings
from marginfold.svm.solve import solve


def refits(X, y, weights=None, method="decision_function", rows=None, **params):
    weights, results = np.ones(len(y)) if weights is None else weights, []
    for i in np.flatnonzero(weights) if rows is None else rows:
        rest = np.arange(len(y)) != i
        model = SVMClassifier(tol=1e-13, **params).fit(X[rest], y[rest], weights[rest])
        results.append(getattr(model, method)(X[[i]])[0])
    return np.array(results)


def solved(X, signs, C, tau, weights, fit_intercept=True):
    solver = LinearSpace(X, fit_intercept).solver(Settings(tol=TOL))
    problem = make_problem(hinge(C, tau), signs, weights, fit_intercept)
    return solver, problem, solve(solver, problem)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("C", "tau"), [(1e-5, 0.0), (0.01, 0.5), (1.0, 0.0), (100.0, 0.1)])
def test_values_equal_refits(kind, C, tau):
    X, signs = awkward(kind)
    rows = np.arange(0, len(signs), 7)
    values = settle([solved(X, signs, C, tau, signs**2)], None)[0]
    np.testing.assert_allclose(values[rows], refits(X, signs, rows=rows, C=C, tau=tau), atol=2e-5)


@settings(max_examples=200)
@given(
    seed=st.integers(0, 9999),
    n=st.integers(6, 30),
    d=st.integers(1, 8),
    log_C=st.integers(-6, 3),
    tau=st.sampled_from([0.0, 0.0, 0.5, 1.0]),
    rounded=st.booleans(),
    weighted=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_small_problems_with_ties(seed, n, d, log_C, tau, rounded, weighted, fit_intercept):
    X, signs = clouds(n, d, seed)
    X, C = np.round(X) if rounded else X, 10.0**log_C
    weights = np.random.default_rng(seed).integers(1, 3, n) * 1.0 if weighted else signs**2
    truth = refits(X, signs, weights, C=C, tau=tau, fit_intercept=fit_intercept)
    point = solved(X, signs, C, tau, weights, fit_intercept)
    np.testing.assert_allclose(settle([point], None)[0], truth, atol=1e-6)
    clear = np.abs(truth) > 1e-9
    np.testing.assert_array_equal((settle([point], sign_is_open)[0] > 0)[clear], (truth > 0)[clear])


@pytest.mark.parametrize("kind", ["tall", "duplicated", "wide", "sparse", "sparse wide"])
@pytest.mark.parametrize(("C", "tau"), [(1e-4, 0.0), (0.1, 0.5), (10.0, 0.0)])
def test_folds_seldom_need_the_solver(kind, C, tau, monkeypatch):
    X, signs = awkward(kind)
    point, calls = solved(X, signs, C, tau, signs**2), []
    monkeypatch.setattr(
        "marginfold.svm.leave_one_out.folds.solve", lambda *how: calls.append(how) or solve(*how)
    )
    settle([point], None)
    assert len(calls) <= 3


def test_a_rare_feature_moves_rows_that_are_far_from_the_margin():
    X, signs = clouds(1500, 3, shift=2.0)
    X = np.c_[X, np.arange(1500)[:, None] // 4 == np.arange(20)]
    signs[:80:4] *= -1
    rows = np.arange(0, 80, 2)
    values = held_out_values(*solved(X, signs, 10.0, 0.0, signs**2), rows)
    np.testing.assert_allclose(values, refits(X, signs, rows=rows, C=10.0), atol=1e-6)


def test_a_row_that_only_ends_the_interval_of_intercepts_still_counts():
    X, signs = (
        np.array([[-1.0], [1.0], [1.5], [9.0], [-1.2], [-30.0]]),
        np.array([-1.0, 1, 1, 1, -1, -1]),
    )
    for C in np.logspace(-4, 1, 30):
        values = settle([solved(X, signs, C, 0.0, signs**2)], None)[0]
        np.testing.assert_allclose(values, refits(X, signs, C=C), atol=1e-7)


@pytest.mark.parametrize(
    ("C", "tau", "share"), [(0.01, 0.0, 0.5), (10.0, 0.0, 0.3), (1.0, 0.5, 0.1)]
)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_shared_bound_holds_and_is_useful(C, tau, share, fit_intercept):
    X, signs = clouds(3000, 4, share=share)
    weights = np.random.default_rng(0).integers(1, 3, 3000) * 1.0
    solver, problem, solution = point = solved(X, signs, C, tau, weights, fit_intercept)
    folds = np.flatnonzero(solution.beta)
    moved = np.abs(held_out_values(*point, folds) - solution.scores[folds] - solution.intercept)
    bounds = np.array([largest_moves(solver, problem, solution, folds, k) for k in (0, 60, 200)])
    assert (moved <= bounds).all()
    assert np.median(bounds.min(axis=0)) < 0.6


@pytest.mark.parametrize(("n", "d"), [(40, 3), (30, 60)])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("scoring", ["accuracy", "f1_macro"])
def test_scores_equal_refits_with_weights_and_a_class_of_one_row(n, d, n_classes, scoring):
    rng = np.random.default_rng(n)
    y = np.r_[n_classes - 1, np.arange(n - 1) % max(2, n_classes - 1)]
    X, weights = (
        rng.normal(size=(n, d)) + np.eye(n_classes, d)[y],
        np.r_[1, rng.integers(0, 3, n - 1)],
    )
    fixed = {"class_weight": {0: 2.0, 1: 1.0, 2: 1.0, 3: 1.0}}
    model = SVMClassifierCV([1e-4, 0.1, 30.0], taus=[0, 0.5], cv="loo", scoring=scoring, **fixed)
    results = model.fit(X, y, weights).cv_results_
    assert "split0_test_score" not in results
    for params, score in zip(results["params"], results["mean_test_score"], strict=True):
        pooled = y[weights > 0], refits(X, y, weights, "predict", **params, **fixed)
        kept = {"sample_weight": weights[weights > 0]}
        expected = (
            accuracy_score(*pooled, **kept)
            if scoring == "accuracy"
            else f1_score(*pooled, average="macro", **kept)
        )
        assert score == pytest.approx(expected)


def test_a_scorer_that_needs_values_gets_those_of_refits():
    X, signs = clouds(50, 3)
    model = SVMClassifierCV([0.5], taus=[0.1], cv="loo", scoring="roc_auc").fit(X, signs)
    assert model.best_score_ == pytest.approx(
        roc_auc_score(signs, refits(X, signs, C=0.5, tau=0.1))
    )


def test_the_only_row_of_one_of_two_classes_is_wrong():
    X, y = clouds(12, 2)[0], np.arange(12) == 0
    model = SVMClassifierCV([1.0], taus=[0], cv="loo").fit(X, y)
    assert model.best_score_ == pytest.approx(
        (~refits(X, y, None, "predict", range(1, 12))).sum() / 12
    )


@pytest.mark.parametrize(("n", "d", "shift"), [(60, 5, 3.0), (30, 80, 1.0)])
def test_hard_margins(n, d, shift):
    X, signs = clouds(n, d, shift=shift)
    values = settle([solved(X, signs, np.inf, 0.0, signs**2)], None)[0]
    np.testing.assert_allclose(values, refits(X, signs, C=np.inf), atol=1e-6)


def test_a_hard_margin_that_does_not_exist_is_never_chosen():
    X, signs = clouds(80, 2, shift=0.3)
    model = SVMClassifierCV([1.0, np.inf], taus=[0, 1], cv="loo").fit(X, signs)
    assert np.isnan(model.cv_results_["mean_test_score"][-1])
    assert model.C_ == 1.0
    with pytest.raises(NotSeparableError):
        SVMClassifierCV([np.inf], taus=[0], cv="loo").fit(X, signs)


def tightest_by_splitting(solver, problem, solution, folds):
    return moves_by_splitting(solver, problem, solution, folds, np.zeros(len(solution.beta)))


@pytest.mark.parametrize("bound", [moves_by_spreading, moves_by_sweeping, tightest_by_splitting])
@pytest.mark.parametrize("kind", ["tall", "duplicated", "sparse", "rare"])
@pytest.mark.parametrize(("C", "tau"), [(0.01, 0.0), (0.03, 0.5), (3.0, 0.0)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_bounds_by_force_hold(bound, kind, C, tau, fit_intercept):
    X, signs = awkward(kind)
    solver, problem, solution = solved(X, signs, C, tau, signs**2, fit_intercept)
    folds = np.flatnonzero(solution.beta)[::3]
    values = solution.scores[folds] + solution.intercept
    moves = np.abs(held_out_values(solver, problem, solution, folds) - values)
    assert (moves <= bound(solver, problem, solution, folds) + 1e-6).all()


def test_many_tied_rows_are_settled_with_few_refits(monkeypatch):
    rng, refitted = np.random.default_rng(0), []
    codes = rng.integers(0, 4, (1500, 8))
    X, signs = np.eye(4)[codes].reshape(1500, -1), np.where(codes[:, :2].min(axis=1), 1.0, -1.0)
    signs[:8] *= -1.0
    point = solved(X, signs, 1.0, 0.0, signs**2)
    monkeypatch.setattr(
        "marginfold.svm.leave_one_out.settle.held_out_values",
        lambda *args: refitted.extend(args[-1]) or held_out_values(*args),
    )
    rows, values = np.arange(0, 1500, 50), settle([point], sign_is_open)[0]
    np.testing.assert_array_equal(values[rows] > 0.0, refits(X, signs, rows=rows) > 0.0)
    assert len(refitted) < 15


def one_hot(n_rows, n_columns, n_levels):
    """Return CSR rows of deficient rank, with twins, rare levels, and noisy labels."""
    rng = np.random.default_rng(0)
    codes = np.minimum(rng.geometric(0.55, (n_rows, n_columns)), n_levels) - 1
    effects = rng.normal(size=(n_columns, n_levels))[np.arange(n_columns), codes].sum(axis=1)
    signs = np.where(effects + rng.normal(size=n_rows) > np.median(effects), 1.0, -1.0)
    return sp.csr_array(np.eye(n_levels)[codes].reshape(n_rows, -1)), signs


@pytest.mark.parametrize(("C", "tau"), [(0.02, 0.0), (1.0, 0.5), (30.0, 0.0)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_splitting_settles_most_signs_of_one_hot_rows_as_refits_do(C, tau, fit_intercept):
    X, signs = one_hot(2500, 6, 8)
    weights = np.random.default_rng(0).integers(1, 3, 2500) * 1.0
    _, _, solution = point = solved(X, signs, C, tau, weights, fit_intercept)
    values = solution.scores + solution.intercept
    folds = np.flatnonzero(np.sign(solution.beta) * values > 1e-6)  # Some lie on the boundary.
    bounds = moves_by_splitting(*point, folds, np.abs(values))
    shares = bounds / np.abs(values[folds])
    moves = np.abs(held_out_values(*point, folds) - values[folds])
    assert (moves <= bounds + 1e-6).all()
    # Even the best multipliers give a bound of about twice the move.
    assert (shares < 1.0)[4.0 * moves < np.abs(values[folds])].mean() > 0.9
    closest = np.abs(np.log(shares)).argsort()[:6]
    rows = folds[np.r_[closest, shares.argsort()[-6:]]]
    truth = refits(X, signs, weights, rows=rows, C=C, tau=tau, fit_intercept=fit_intercept)
    assert (np.abs(truth - values[rows])[:6] <= bounds[closest] + 1e-6).all()
    clear = np.abs(truth) > 1e-6
    np.testing.assert_array_equal(
        (settle([point], sign_is_open)[0, rows] > 0.0)[clear], (truth > 0.0)[clear]
    )


def test_a_large_tableau_of_one_hot_rows_gives_the_values_of_refits():
    X, signs = one_hot(2000, 24, 9)
    _, _, solution = point = solved(X, signs, 3.0, 0.0, signs**2)
    rows = np.flatnonzero(solution.beta)[::60]
    values = held_out_values(*point, rows)
    np.testing.assert_allclose(values, refits(X, signs, rows=rows, C=3.0), atol=2e-5)


def test_bounds_leave_the_winner_among_many_classes_as_it_is():
    X, signs = one_hot(2500, 4, 5)
    y = np.where(signs > 0.0, X[:, [0]].toarray()[:, 0], 2)
    points = [solved(X, np.where(y == k, 1.0, -1.0), 0.05, 0.0, signs**2) for k in range(3)]
    exact = settle(points, None)
    clear = np.diff(np.sort(exact, axis=0)[-2:], axis=0)[0] > 1e-6
    winners = settle(points, winner_is_open).argmax(axis=0)
    np.testing.assert_array_equal(winners[clear], exact.argmax(axis=0)[clear])
