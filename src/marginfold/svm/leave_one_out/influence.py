"""Bounds on how far each row's own score moves when it is left out, without solving a fold.

docs/mathematics.md derives them.
"""

import numpy as np

from marginfold.rows.build import take
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit
from marginfold.runtime.tasks import check_stop
from marginfold.svm.leave_one_out.near import extended
from marginfold.svm.problem import Problem, Solution
from marginfold.svm.row_solver import RowSolver
from marginfold.svm.row_terms import distance, room
from marginfold.svm.solve import solve

_VALUES_IN_BLOCK = 1 << 18
# The share of their range by which the near rows are kept from each bound.
_ROOM = 0.36
_STEPS = 60


@fast_jit
def directions(problem: Problem, beta: Array, values: Array) -> tuple[Array, Array]:
    """Return intervals for the held-out decision values: each moves against the sign of its β.

    With β = 0 nothing moves, unless the row marks an end of an interval of best intercepts.
    """
    loss, lower, upper = problem.loss, problem.lower, problem.upper
    low, high, distances = np.empty(len(beta)), np.empty(len(beta)), np.empty(len(beta))
    nearest, unique = np.inf, not problem.fit_intercept
    for i in range(len(beta)):
        # A multiplier that is clearly free holds the intercept in place.
        span = upper[i] - lower[i] if upper[i] - lower[i] < np.inf else abs(beta[i])
        unique |= room(loss, beta[i], lower[i], upper[i]) > 1e-5 * span
        counts = lower[i] < upper[i]
        distances[i] = distance(loss, problem.targets[i] - values[i]) if counts else np.inf
        nearest = min(nearest, distances[i])
    for i in range(len(beta)):
        at_end = not unique and lower[i] < upper[i] and distances[i] <= nearest + 1e-9
        low[i] = -np.inf if beta[i] > 0.0 or at_end else values[i]
        high[i] = np.inf if beta[i] < 0.0 or at_end else values[i]
    return low, high


def largest_moves(
    solver: RowSolver, problem: Problem, solution: Solution, folds: Array, n_near: int
) -> Array:
    """Return a bound on the move of each row in `folds`, for few features and no ε or diagonal.

    The free rows and the next `n_near` can together take over the β of a row that is left out.
    One factorisation says how, for all folds, and what that costs bounds the move.
    """
    rows, targets, fit_intercept = solver.rows, problem.targets, problem.fit_intercept
    residuals = targets - solution.scores - solution.intercept
    base, band = _with_room(solver, problem, solution, n_near) if n_near else (solution, 0.0)
    rooms = np.minimum(base.beta - problem.lower, problem.upper - base.beta)
    near = rooms.nonzero()[0]
    if not len(near):
        return np.full(len(folds), np.inf)
    shortfall = solution.dual + solution.gap - base.dual + 1e-13 * abs(solution.dual)

    # For a row z, the multipliers space × (shares @ z) on the near rows add up to z + missed @ z.
    Z, space = extended(take(rows, near), fit_intercept), rooms[near]
    moments, penalised = (Z.T * space) @ Z, np.arange(Z.shape[1]) < len(solution.weights)
    ridge = np.diag(penalised * (max(10.0 * band, 1e-4) + 1e-10 * moments.diagonal()))
    inverse = np.linalg.inv(moments + ridge)
    shares, missed = Z @ inverse, (moments @ inverse - np.eye(len(ridge)))[penalised]
    gains = (space * targets[near]) @ shares - base.dual_weights @ missed

    moves = np.empty(len(folds))
    step = max(64, _VALUES_IN_BLOCK // len(near))
    for first in range(0, len(folds), step):
        check_stop()
        block = folds[first : first + step]
        z, beta, r = (
            extended(take(rows, block), fit_intercept),
            solution.beta[block],
            residuals[block],
        )
        taken, side = z @ shares.T, np.sign(beta)
        most = 1.0 / np.maximum(np.maximum(taken.max(axis=1), -taken.min(axis=1)), 1e-100)
        # A force λ on the row gives (λ × kept − held) × move ≤ fixed + λ × linear + λ² × square.
        own = rooms[block] * np.einsum("ij,ij->i", z @ inverse, z)
        kept, held = np.maximum(1.0 - own, 1e-9), side * base.beta[block]
        fixed = shortfall + (base.beta[block] - beta) * r
        linear = side * (targets[block] - r - z @ gains + own * r)
        square = 0.5 * np.square(z @ missed.T).sum(axis=1) + 1e-100
        least = np.abs(held) / kept
        force = np.minimum(
            least + np.sqrt(least**2 + np.abs(fixed + linear * least) / square), most
        )
        cost, lever = fixed + force * (linear + force * square), force * (1.0 - own) - held
        usable = (lever > 1e-6 * force) & (side != 0.0)
        moves[first : first + step] = np.where(usable, cost, np.inf) / np.where(usable, lever, 1.0)
    return np.abs(moves) * (1.0 + 1e-6) + 1e-7


def _with_room(
    solver: RowSolver, problem: Problem, solution: Solution, n_near: int
) -> tuple[Solution, float]:
    """Return nearly optimal multipliers that keep the nearest rows well inside their bounds.

    Also return the distance of those rows from the margin.
    """
    lower, upper = problem.lower.copy(), problem.upper.copy()
    distances = np.abs(problem.targets - solution.scores - solution.intercept)
    distances[lower == upper] = np.inf
    n_free, n_counted = int((distances < 1e-9).sum()), int((lower < upper).sum())
    n_near = min(n_near + n_free, n_counted - 1)
    nearest = np.argpartition(distances, n_near)
    near, band = nearest[:n_near], max(distances[nearest[n_near]], 1e-9)
    margin = _ROOM * (upper[near] - lower[near])
    lower[near] += margin
    upper[near] -= margin
    if band < 1e-6 or (problem.fit_intercept and not lower.sum() < problem.total < upper.sum()):
        return solution, 0.0
    loss = problem.loss._replace(stretches=False)  # The near rows no longer rest at zero.
    narrowed = problem._replace(lower=lower, upper=upper, loss=loss)
    beta = np.clip(solution.beta, lower, upper)
    start = solver.certify(narrowed, beta, solution.weights.copy(), solution.intercept)
    tol = 0.02 * margin.sum() * band / abs(solution.dual)
    # Any feasible multipliers give a valid bound, so a few steps are enough.
    hasty = RowSolver(solver.rows, solver.settings._replace(max_iter=_STEPS, solver="newton"))
    return solve(hasty, narrowed, start, min(band, 0.5), max(tol, 1e-9)), band
