"""Solve leave-one-out folds exactly, each from the solution on all rows.

Removing one row moves the margins very little. So each fold is followed on the rows nearest the
margin, and then checked on all. A fold that fails is tried again with the rows that crossed the
margin, and at last given to the solver.
"""

import numpy as np

from marginfold.rows.products import products_between
from marginfold.rows.records import Rows, relative_norms
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit
from marginfold.svm.leave_one_out.near import has_few_features, near_rows, reaches, stiffness
from marginfold.svm.leave_one_out.optimality import checked_changes
from marginfold.svm.leave_one_out.tableau import Folds, Optimum, remove_rows, sweep_free_rows
from marginfold.svm.leave_one_out.twins import describe_folds, merge_twins
from marginfold.svm.problem import Loss, Problem, Solution
from marginfold.svm.row_terms import distance, resting, rise_level, room
from marginfold.svm.solve import Solver, solve

TOL = 1e-13
# The tableau is square, so this bounds its memory.
MOST_NEAR = 2500
_ALL_NEAR, MANY_TIED = 200, 500
# With this many distinct rows on the margin for each feature, most paths would get lost.
_TIED_FOR_FEATURE = 6
_FOLDS_AT_ONCE, _ROUNDS = 256, 8
# The passes of a refit, to weigh against the products that another tableau needs.
_PASSES_OF_REFIT = 40


def held_out_values(solver: Solver, problem: Problem, solution: Solution, folds: Array) -> Array:
    """Return each row's decision value from the optimum without that row.

    With classes and an intercept, every fold must keep a row of each.
    """
    values = np.full(len(folds), np.nan)
    if (rows := solver.readable_rows()) is not None:
        values = solution.scores[folds] + solution.intercept
        values += _changes(rows, problem, solution, folds)
    for k in np.isnan(values).nonzero()[0]:
        lower, upper = problem.lower.copy(), problem.upper.copy()
        lower[folds[k]] = upper[folds[k]] = 0.0
        fold = problem._replace(lower=lower, upper=upper)
        refit = solve(solver, fold, solver.adapt(fold, solution), 0.05, TOL)
        values[k] = refit.scores[folds[k]] + refit.intercept
    return values


def _changes(rows: Rows, problem: Problem, solution: Solution, left_out: Array) -> Array:
    """Return the change in each left-out row's decision value, or NaN."""
    loss, alone = problem.loss, _snapped(problem, solution)
    optimum, leaders = alone, left_out
    distances, n_free, n_counted = _distances(loss, alone)
    tied = n_counted > _ALL_NEAR and n_free > len(solution.weights) + 1
    # Twins can share one β only if its range is all that they add to it.
    if tied and not (loss.hard or loss.softness or loss.epsilon):
        optimum, leader_of = merge_twins(rows, problem.targets, alone)
        leaders, (distances, n_free, n_counted) = leader_of[left_out], _distances(loss, optimum)
    if n_free > max(MANY_TIED, _TIED_FOR_FEATURE * len(solution.weights)):
        return np.full(len(left_out), np.nan)
    folds = describe_folds(optimum, alone, left_out, leaders, rows.norms)

    # The free rows take over the multiplier, and others in proportion come to their help.
    size = n_free + 2 * min(n_free, len(solution.weights)) + 24
    if n_counted <= max(_ALL_NEAR, 1.3 * size):
        size, order = n_counted, distances.argsort()[:n_counted]
    else:
        order = _nearest_first(rows, optimum, distances, size, problem.fit_intercept)[:n_counted]
    near, crossings = order[: min(size, MOST_NEAR)], np.zeros(len(distances))
    changes, pending = np.full(len(left_out), np.nan), np.arange(len(left_out))
    # A path that gets lost among many tied rows does so however many more it is given.
    degenerate = n_free > min(MANY_TIED, max(_ALL_NEAR, 2 * len(solution.weights)))
    hopeless = np.zeros(len(left_out), bool)
    for _ in range(_ROUNDS):
        crossings *= 0.01
        products = products_between(rows, near, near)
        tableau = sweep_free_rows(products, optimum.of(near), problem.fit_intercept)
        for first in range(0, len(pending), _FOLDS_AT_ONCE):
            chosen = pending[first : first + _FOLDS_AT_ONCE]
            batch = (
                folds if len(chosen) == len(left_out) else Folds(*(part[chosen] for part in folds))
            )
            moved = remove_rows(tableau, near, batch, products_between(rows, batch.rows, near))
            hopeless[chosen] = np.isnan(moved[:, 0]) & degenerate
            changes[chosen] = checked_changes(
                rows, optimum, near, batch, moved, problem.fit_intercept, crossings
            )
        pending = (np.isnan(changes) & ~hopeless).nonzero()[0]
        if len(near) == n_counted or len(pending) * _PASSES_OF_REFIT * n_counted < len(near) ** 2:
            break
        # A rare feature can move a far row a long way, so distance alone is not enough.
        crossers, size = crossings.nonzero()[0], size * 3 // 2
        crossers = crossers[np.argsort(-crossings[crossers])[: MOST_NEAR // 2]]
        near = np.union1d(order[: min(size, MOST_NEAR - len(crossers))], crossers)
    return changes


def _nearest_first(
    rows: Rows, optimum: Optimum, distances: Array, size: int, fit_intercept: bool
) -> Array:
    """Order the rows by distance over reach, which is worth measuring for a large tableau."""
    order = (distances / relative_norms(rows)[1]).argsort()
    if size <= MANY_TIED or not has_few_features(rows):
        return order
    index = order[:size]
    near = near_rows(rows, index, stiffness(rows, optimum)[index], fit_intercept)
    return (distances / reaches(rows, near)).argsort()


@fast_jit
def _snapped(problem: Problem, solution: Solution) -> Optimum:
    """Put each row exactly on a margin or exactly at rest, whichever it is nearer to."""
    loss, lower, upper, size = problem.loss, problem.lower, problem.upper, len(solution.beta)
    beta, residuals, largest = np.empty(size), np.empty(size), 0.0
    for value in solution.beta:
        largest = max(largest, abs(value))
    for i in range(size):
        now = solution.beta[i]
        r = problem.targets[i] - solution.scores[i] - solution.intercept - problem.diagonal[i] * now
        rest = resting(loss, r, lower[i], upper[i])
        rests = abs(now - rest) <= distance(loss, r) * min(upper[i] - lower[i], largest)
        beta[i], residuals[i] = (rest, r) if rests else (now, rise_level(loss.epsilon, now or r))
    return Optimum(beta, residuals, lower, upper, problem.diagonal, loss.epsilon)


@fast_jit
def _distances(loss: Loss, optimum: Optimum) -> tuple[Array, int, int]:
    """Return each row's distance from a margin, the number on one, and the number that count."""
    lower, upper = optimum.lower, optimum.upper
    distances, n_free, n_counted = np.empty(len(lower)), 0, 0
    for i in range(len(lower)):
        free = room(loss, optimum.beta[i], lower[i], upper[i]) > 0.0
        distances[i] = -1.0 if free else distance(loss, optimum.residuals[i])
        distances[i] = distances[i] if lower[i] < upper[i] else np.inf
        n_free += distances[i] < 1e-11
        n_counted += lower[i] < upper[i]
    return distances, n_free, n_counted
