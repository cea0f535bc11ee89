"""Bounds on how far each row's own score moves when it is left out, without solving a fold.

docs/mathematics.md derives them.
"""

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from marginfold.rows.build import take
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit
from marginfold.runtime.tasks import check_stop
from marginfold.svm.leave_one_out.folds import is_free
from marginfold.svm.problem import Problem, Solution
from marginfold.svm.solve import Solver

_VALUES_IN_BLOCK = 1 << 18
KNOBS = np.array([1 / 3, 1.0])


@fast_jit
def directions(
    signs: Array, lower: Array, upper: Array, fit_intercept: bool, alpha: Array, values: Array
) -> tuple[Array, Array]:
    """Return intervals for the held-out decision values: a margin moves against the sign of α.

    With α = 0 nothing moves, unless the row marks an end of an interval of best intercepts.
    """
    low, high = np.empty(len(signs)), np.empty(len(signs))
    nearest, unique = np.inf, not fit_intercept
    for i in range(len(signs)):
        unique |= is_free(alpha[i], lower[i], upper[i])
        nearest = min(nearest, abs(signs[i] - values[i]) if upper[i] > 0.0 else np.inf)
    for i in range(len(signs)):
        at_end = not unique and upper[i] > 0.0 and abs(signs[i] - values[i]) <= nearest + 1e-9
        pull = alpha[i] * signs[i]
        low[i] = -np.inf if pull > 0.0 or (at_end and pull == 0.0) else values[i]
        high[i] = np.inf if pull < 0.0 or (at_end and pull == 0.0) else values[i]
    return low, high


def largest_moves(
    solver: Solver, problem: Problem, solution: Solution, folds: Array, n_near: int
) -> Array:
    """Return a bound on the move of each row in `folds`, for linear rows and finite C.

    The free rows and the next `n_near` can together take over the pull of a row that is left
    out. One factorisation says how, for all folds, and what that costs bounds the move.
    """
    rows, signs, lower, upper, fit_intercept = problem
    residuals = 1.0 - signs * (solution.scores + solution.intercept)
    distances = np.where(lower < upper, np.abs(residuals), np.inf)
    n_near = min(n_near + np.count_nonzero(distances < 1e-9), np.count_nonzero(lower < upper) - 1)
    nearest = np.argpartition(distances, n_near)
    near, band = nearest[:n_near], max(distances[nearest[n_near]], 1e-9)

    base = _with_room(solver, problem, solution, near, band)
    room = np.minimum(base.alpha - lower, upper - base.alpha)[near]
    near, room = near[room > 0.0], room[room > 0.0]
    if not len(near):
        return np.full(len(folds), np.inf)
    shortfall = solution.dual + solution.gap - base.dual + 1e-13 * abs(solution.dual)

    # For a row z, `share @ z` are the changes in αy, over `room`, whose rows add up to about z.
    Z = _extended(take(rows, near), fit_intercept)
    n_features = Z.shape[1] - fit_intercept
    ridge = np.diag(np.arange(Z.shape[1]) < n_features) * (band * KNOBS[1])
    moments = (Z.T * room) @ Z
    ridge += np.diag(1e-11 * moments.diagonal() * (np.arange(Z.shape[1]) < n_features))
    share = scipy.linalg.cho_solve(scipy.linalg.cho_factor(moments + ridge), Z.T).T
    missed = (Z.T * room) @ share - np.eye(Z.shape[1])
    gains = (room * signs[near]) @ share - base.dual_weights @ missed[:n_features]

    moves = np.empty(len(folds))
    step = max(16, _VALUES_IN_BLOCK // len(near))
    for first in range(0, len(folds), step):
        check_stop()
        block = folds[first : first + step]
        z = _extended(take(rows, block), fit_intercept)
        shares, pull = z @ share.T, np.sign(solution.alpha[block] * signs[block])
        most = 1.0 / np.maximum(np.maximum(shares.max(axis=1), -shares.min(axis=1)), 1e-300)
        curvature = np.square(z @ missed[:n_features].T).sum(axis=1) + 1e-300
        linear = pull * (solution.scores[block] + solution.intercept - z @ gains)
        slope = np.where(solution.alpha[block] > 0.0, upper[block], -lower[block])
        best = slope + np.sqrt(slope**2 + 2.0 * np.abs(shortfall + linear * slope) / curvature)
        force = np.minimum(best, most)
        cost = shortfall + force * (linear + 0.5 * force * curvature)
        usable = (force > slope) & (pull != 0.0)
        moves[first : first + step] = np.where(usable, cost, np.inf) / np.where(
            usable, force - slope, 1.0
        )
    return moves * (1.0 + 1e-6) + 1e-7


def _with_room(
    solver: Solver, problem: Problem, solution: Solution, near: Array, band: float
) -> Solution:
    """Return nearly optimal multipliers that keep the `near` rows well inside their bounds."""
    lower, upper = problem.lower.copy(), problem.upper.copy()
    margin = KNOBS[0] * (upper[near] - lower[near])
    lower[near] += margin
    upper[near] -= margin
    narrowed = problem._replace(lower=lower, upper=upper)
    positive = problem.signs > 0.0
    if problem.fit_intercept and not (
        lower[positive].sum() < upper[~positive].sum()
        and lower[~positive].sum() < upper[positive].sum()
    ):
        return solution
    alpha = np.clip(solution.alpha, lower, upper)
    start = solver.certify(narrowed, alpha, solution.weights.copy(), solution.intercept)
    tol = 0.02 * margin.sum() * band / abs(solution.dual)
    return solver.solve(narrowed, start, min(band, 0.5), max(tol, 1e-9))


def _extended(X: Array, fit_intercept: bool) -> Array:
    X = X.toarray() if sp.issparse(X) else X
    return np.column_stack([X, np.ones(len(X))]) if fit_intercept else X
