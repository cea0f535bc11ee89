"""Every loss is data for the same solvers, screening, paths and leave-one-out."""

import numpy as np
import pytest
from dual_reference import LOSSES, features_of, optimal_values, primal, targets_for
from hypothesis import given
from hypothesis import strategies as st
from linear_reference import KINDS, awkward, clouds
from sklearn.metrics.pairwise import laplacian_kernel

from marginfold.rows.kernel.functions import KernelFunction
from marginfold.svm import row_solver
from marginfold.svm.kernel_space import kernel_spaces
from marginfold.svm.leave_one_out.folds import TOL
from marginfold.svm.leave_one_out.settle import Solved, settle
from marginfold.svm.linear import LinearSpace
from marginfold.svm.losses import make_problem
from marginfold.svm.path import trace
from marginfold.svm.problem import Settings
from marginfold.svm.solve import solve
from marginfold.svm.space import fit_plane

every_loss = pytest.mark.parametrize("name", LOSSES)


def weights_for(signs, seed=0):
    return np.random.default_rng(seed).integers(0, 4, len(signs)) * 1.0


def objective_of(plane, name, C, X, targets, weights):
    values = X @ plane.coef + plane.intercept
    return primal(name, C, targets, weights, values, plane.coef @ plane.coef)


@every_loss
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("C", "fit_intercept"), [(0.01, True), (1.0, False), (30.0, True)])
def test_linear_optima_match_clarabel(name, kind, C, fit_intercept):
    X, signs = awkward(kind)
    targets, weights = targets_for(name, X, signs), weights_for(signs)
    _, best = optimal_values(name, C, X, targets, weights, fit_intercept)
    for solver in ("newton", "dcd"):
        settings, loss = Settings(tol=1e-8, solver=solver), LOSSES[name][0](C)
        plane = fit_plane(LinearSpace(X, fit_intercept), settings, loss, targets, weights)
        assert plane.gap <= 1e-8
        assert objective_of(plane, name, C, X, targets, weights) == pytest.approx(best, rel=1e-6)


@every_loss
@pytest.mark.parametrize(("kind", "n_rows"), [("tall", 150), ("duplicated", 300), ("sparse", 150)])
@pytest.mark.parametrize(("C", "fit_intercept"), [(0.1, False), (10.0, True)])
def test_kernel_optima_match_clarabel(name, kind, n_rows, C, fit_intercept):
    X, signs = (part[:n_rows] for part in awkward(kind))
    targets, weights = np.round(targets_for(name, X, signs), 1), weights_for(signs)
    K = laplacian_kernel(X.toarray() if kind == "sparse" else X, gamma=0.2)
    _, best = optimal_values(name, C, features_of(K), targets, weights, fit_intercept)
    # The small cache makes SMO work through sets of a few rows.
    for solver, cache_size in (("smo", 0.2), ("auto", 50), ("newton", 50), ("dcd", 50)):
        [space] = kernel_spaces([KernelFunction("laplacian", 0.2)], X, fit_intercept, cache_size, 1)
        settings = Settings(tol=1e-8, solver=solver)
        plane = fit_plane(space, settings, LOSSES[name][0](C), targets, weights)
        scores = K @ plane.coef
        found = primal(name, C, targets, weights, scores + plane.intercept, plane.coef @ scores)
        assert plane.gap <= 1e-8
        assert found == pytest.approx(best, rel=1e-6)


@every_loss
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_start_from_a_sample_ends_at_clarabels_optimum(name, fit_intercept, monkeypatch):
    X, signs = clouds(7000, 3, share=0.3)
    targets, weights, starts = targets_for(name, X, signs), weights_for(signs), []
    start = row_solver.start_from_sample
    monkeypatch.setattr(
        row_solver, "start_from_sample", lambda *a: starts.append(start(*a)) or starts[-1]
    )
    _, best = optimal_values(name, 0.5, X, targets, weights, fit_intercept)
    plane = fit_plane(
        LinearSpace(X, fit_intercept), Settings(tol=1e-8), LOSSES[name][0](0.5), targets, weights
    )
    assert objective_of(plane, name, 0.5, X, targets, weights) == pytest.approx(best, rel=1e-7)
    [(point, _)] = starts
    assert point.dual <= best * (1 + 1e-9)
    assert point.dual + point.gap >= best * (1 - 1e-9)
    assert point.relative_gap < 1e-3 or LOSSES[name][0](1.0).softness


@given(
    name=st.sampled_from(list(LOSSES)),
    seed=st.integers(0, 999),
    log_C=st.integers(-3, 1),
    tol=st.sampled_from([1e-2, 1e-7]),
    kernel=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_a_path_pins_no_row_wrongly(name, seed, log_C, tol, kernel, fit_intercept):
    X, signs = clouds(100, 4, seed)
    targets, weights = targets_for(name, X, signs, seed), weights_for(signs, seed)
    space = LinearSpace(X, fit_intercept, cache_size=10 if kernel else None)
    solver, pinned = space.solver(Settings(tol=tol)), []
    screen = solver.screen
    solver.screen = lambda *a: pinned.append(screen(*a)) or pinned[-1]
    grid = [LOSSES[name][0](10.0**log_C * 1.05**k) for k in range(3)]
    for problem, solution in trace(solver, targets, weights, fit_intercept, grid):
        C, epsilon = problem.loss.C, problem.loss.epsilon
        values, best = optimal_values(name, C, X, targets, weights, fit_intercept)
        assert solution.dual - 1e-9 <= best <= solution.dual + solution.gap + 1e-9
        r = targets - values
        for reduced, _ in pinned:
            cannot_fall, cannot_rise = reduced.lower > problem.lower, reduced.upper < problem.upper
            assert (r > np.where(reduced.lower > 0, epsilon, -epsilon) - 1e-6)[cannot_fall].all()
            assert (r < np.where(reduced.upper < 0, -epsilon, epsilon) + 1e-6)[cannot_rise].all()
        pinned.clear()


@every_loss
@pytest.mark.parametrize("kind", ["tall", "wide", "duplicated", "kernel"])
@pytest.mark.parametrize(("C", "fit_intercept"), [(0.003, True), (0.3, False), (10.0, True)])
def test_leave_one_out_equals_refits(name, kind, C, fit_intercept, monkeypatch):
    X, signs = awkward("tall" if kind == "kernel" else kind)
    targets, weights, loss = targets_for(name, X, signs), weights_for(signs) + 1, LOSSES[name][0](C)
    space = LinearSpace(X, fit_intercept)
    if kind == "kernel":
        [space] = kernel_spaces([KernelFunction("rbf", 0.2)], X, fit_intercept, 50, 1)
    solver, problem = (
        space.solver(Settings(tol=TOL)),
        make_problem(loss, targets, weights, fit_intercept),
    )
    refits = []
    monkeypatch.setattr(
        "marginfold.svm.leave_one_out.folds.solve", lambda *a: refits.append(a) or solve(*a)
    )
    values = settle([Solved(solver, problem, solve(solver, problem))], None)[0]
    assert len(refits) <= 0.05 * len(signs)
    for i in range(0, len(signs), 17):
        without = make_problem(loss, targets, weights * (np.arange(len(signs)) != i), fit_intercept)
        refit = solve(space.solver(Settings(tol=TOL)), without)
        assert values[i] == pytest.approx(refit.scores[i] + refit.intercept, abs=2e-5)
