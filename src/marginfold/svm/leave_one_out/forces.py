"""Bounds on a left-out row's move from pushing it the other way, for no ε or diagonal.

Pin the row's multiplier at −λ times its sign. For any feasible multipliers of that problem, weak
duality gives λ × move ≤ P − D − (|βᵢ| + λ)|rᵢ|, with P the objective on all rows. Unlike those
of `influence`, these bounds need no room on any one row, so they serve where many rows tie.
"""

import math

import numpy as np
import scipy.sparse as sp

from marginfold.rows.build import take
from marginfold.runtime.arrays import Array
from marginfold.runtime.tasks import check_stop
from marginfold.svm.certificate import ROUNDING
from marginfold.svm.coordinate import Patience, descend
from marginfold.svm.problem import Problem, Round, Solution
from marginfold.svm.row_solver import RowSolver

# The dual objective comes close long before the gap does.
_FEW_SWEEPS = Round(number=1, tol=0.0, max_iter=6, move=0.0, shrinking=True, n_iter=0)


def moves_by_spreading(
    solver: RowSolver, problem: Problem, solution: Solution, folds: Array
) -> Array:
    """Let the free rows share each change in β by their room, so that v moves from their mean."""
    rooms = np.minimum(solution.beta - problem.lower, problem.upper - solution.beta)
    free, own, X = rooms.nonzero()[0], np.abs(solution.beta[folds]), take(solver.rows, folds)
    squared = (X.multiply(X) if sp.issparse(X) else X * X).sum(axis=1)
    push, tilt = np.abs(pushes(solution, folds)), 0.0
    if problem.fit_intercept:
        shares = rooms[free] / (rooms.sum() or 1.0)
        mean = shares @ take(solver.rows, free)
        squared = (1.0 + 1e-12) * (squared + mean @ mean) - 2.0 * (X @ mean)
        residuals = problem.targets[free] - solution.scores[free] - solution.intercept
        # A free row must not take a share of its own change, which can only lengthen the step.
        others = 1.0 - rooms[folds] / (rooms.sum() or 1.0)
        push = np.minimum(push, others * rooms.sum() - own)
        others = np.maximum(others, 1e-9)
        squared, tilt = squared / others**2, shares @ np.abs(residuals) / others
    force, gap = own + push, padded_gap(solution)
    cost = force * tilt + (math.sqrt(gap) + force * np.sqrt(0.5 * squared)) ** 2
    return np.where(push > 0.0, cost, np.inf) / np.where(push > 0.0, push, 1.0) + 1e-7


def moves_by_sweeping(
    solver: RowSolver, problem: Problem, solution: Solution, folds: Array
) -> Array:
    """Let coordinate descent find the other multipliers, for one row after another."""
    moves, primal = np.full(len(folds), np.inf), solution.dual + padded_gap(solution)
    lower, upper = problem.lower.copy(), problem.upper.copy()
    loss = problem.loss._replace(stretches=False)
    pushed = problem._replace(lower=lower, upper=upper, loss=loss)
    pins = -pushes(solution, folds)
    for k in pins.nonzero()[0]:
        check_stop()
        i, beta = folds[k], solution.beta.copy()
        own, r = beta[i], problem.targets[i] - solution.scores[i] - solution.intercept
        lower[i] = upper[i] = beta[i] = pins[k]
        start = solver.certify(pushed, beta, solution.weights.copy(), solution.intercept)
        step = descend(solver.rows, pushed, start, _FEW_SWEEPS, Patience(math.inf))
        end = solver.certify(pushed, step.beta, step.weights, step.intercept)
        excess = abs(end.beta.sum() - problem.total) * problem.fit_intercept
        if excess <= 1e3 * ROUNDING * np.abs(end.beta).sum():
            moves[k] = max(primal - end.dual - (own - pins[k]) * r, 0.0) / abs(pins[k]) + 1e-7
        lower[i], upper[i] = problem.lower[i], problem.upper[i]
    return moves


def pushes(solution: Solution, folds: Array) -> Array:
    """Return λ with the sign of β. It is |β|, unless the gap would swamp so small a push."""
    beta = solution.beta[folds]
    return np.sign(beta) * np.maximum(np.abs(beta), 1e-3 * np.abs(solution.beta).max())


def padded_gap(solution: Solution) -> float:
    """Return the gap with room for its own rounding."""
    return max(solution.gap, 0.0) + 1e-12 * abs(solution.dual)
