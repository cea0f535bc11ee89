"""Solve leave-one-out folds exactly, each from the solution on all rows.

Removing one row moves the margins very little. So a fold is solved on the rows nearest the
margin, and then checked on the others. A fold that fails the check is tried on more rows.
"""

from typing import Any, NamedTuple

import numpy as np

from marginfold.rows.operations import (
    add_multiple,
    add_row,
    dot,
    inner,
    mean_product,
    project,
    set_multiple,
)
from marginfold.rows.records import Rows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit, inner_jit
from marginfold.runtime.tasks import check_stop, stop_flag
from marginfold.svm.intercept import intercept_range, midpoint
from marginfold.svm.newton.active import Workspace, active_rows, set_point, set_row
from marginfold.svm.newton.iteration import Goal, Start, iterate
from marginfold.svm.path import adapt
from marginfold.svm.problem import Problem, Solution
from marginfold.svm.solve import Solver

TOL = 1e-12
_MAX_STEPS = 400
_BATCH, _BLOCK = 32, 32
# A multiplier this near a bound, as a share of its size, may belong on it.
_INSIDE = 1e-5


class _Base(NamedTuple):
    """The solution on all rows. `order` lists the rows that count, nearest the margin first."""

    signs: Array
    lower: Array
    upper: Array
    alpha: Array
    weights: Array
    dual_weights: Array
    intercept: float
    residuals: Array
    distances: Array
    order: Array


class _Batch(NamedTuple):
    """For some folds: the row left out, its value, the changes in w and b, and b's play each way."""

    rows: Array
    values: Array
    changes: Array
    shifts: Array
    plays: Array


def held_out_values(solver: Solver, problem: Problem, solution: Solution, folds: Array) -> Array:
    """Return each row's decision value from the optimum without that row.

    Every fold must keep a row of each sign if there is an intercept.
    """
    rows, signs, lower, upper, fit_intercept = problem
    newton, point = solver.newton, (*solution[:3], solution.intercept)
    residuals = 1.0 - signs * (solution.scores + solution.intercept)
    distances, n_free, n_counted = _distances(
        lower, upper, solution.alpha, residuals, newton.work.reach
    )
    order = distances.argsort()[:n_counted].astype(np.uint32)
    base = _Base(signs, lower, upper, *point, residuals, distances, order)
    goal = Goal(TOL, np.inf, _MAX_STEPS, fit_intercept, newton.radius, np.inf, len(signs))

    # The free rows take over the pull, and a number of others in proportion come to their help.
    n_helping = min(n_free, len(solution.weights))
    move = distances[order[min(n_free + n_helping // 4 + 2, n_counted - 1)]]
    size, values, pending = n_free + 2 * n_helping + 24, np.empty(len(folds)), np.arange(len(folds))
    while len(pending) and size < np.inf:
        n_near = n_counted if 1.5 * size > n_counted else int(size)
        how = goal, n_near, move, folds[pending], stop_flag()
        values[pending] = found = _solve_folds(rows, newton.system, newton.work, base, *how)
        check_stop()
        pending, size = pending[np.isnan(found)], np.inf if n_near == n_counted else 4 * size
    for k in pending:
        values[k] = _refit(solver, problem, solution, folds[k])
    return values


def _refit(solver: Solver, problem: Problem, solution: Solution, row: int) -> float:
    lower, upper = problem.lower.copy(), problem.upper.copy()
    lower[row] = upper[row] = 0.0
    fold = problem._replace(lower=lower, upper=upper)
    refit = solver.solve(fold, adapt(solver, fold, solution), 0.1, TOL)
    return refit.scores[row] + refit.intercept


@inner_jit
def is_free(alpha: float, lower: float, upper: float) -> bool:
    """Say whether a multiplier is clearly inside its bounds, which makes the intercept unique."""
    size = upper - lower if upper < np.inf else alpha
    return (alpha - lower > _INSIDE * size) & (upper - alpha > _INSIDE * size)


@fast_jit
def _distances(
    lower: Array, upper: Array, alpha: Array, residuals: Array, reach: Array
) -> tuple[Array, int, int]:
    distances, n_free, n_counted = np.empty(len(alpha)), 0, 0
    for i in range(len(alpha)):
        resting = alpha[i] == (upper[i] if residuals[i] > 0.0 else lower[i])
        distances[i] = abs(residuals[i]) / reach[i] if resting else 0.0
        distances[i] = distances[i] if lower[i] < upper[i] else np.inf
        n_free += distances[i] < 1e-11
        n_counted += lower[i] < upper[i]
    return distances, n_free, n_counted


@fast_jit
def _solve_folds(
    rows: Rows,
    system: Any,
    work: Workspace,
    base: _Base,
    goal: Goal,
    n_near: int,
    move: float,
    folds: Array,
    stop: Array,
) -> Array:
    """Return the held-out values from the nearest rows, or NaN where they are not enough."""
    values, changes = np.empty(len(folds)), np.empty((_BATCH, len(base.weights)))
    shifts, plays, scratch = np.empty(_BATCH), np.empty(_BATCH), np.empty(_BATCH + _BLOCK)
    total = imbalance = largest = far = 0.0
    for place in range(len(base.order)):
        alpha, sign = base.alpha[base.order[place]], base.signs[base.order[place]]
        total, imbalance, largest = (
            total + alpha,
            imbalance + alpha * sign,
            max(largest, abs(alpha)),
        )
        far += alpha * sign * (place >= n_near)
    # One σ serves all folds, so that each can update the factor of the last.
    sigma = largest / min(max(move, 1e-7), 1.0)

    for first in range(0, len(folds), _BATCH):
        batch = _Batch(folds[first : first + _BATCH], values[first:], changes, shifts, plays)
        for k in range(len(batch.rows)):
            row, batch.values[k] = batch.rows[k], np.nan
            pull = base.alpha[row] * base.signs[row]
            n_active = _load(rows, work, base, row, n_near)
            outside = far - pull * (n_active == n_near)
            if n_active == 0 or (goal.fit_intercept and not _can_balance(work, n_active, outside)):
                continue
            start = Start(
                n_active, base.intercept, total - base.alpha[row], imbalance - pull, sigma, 1.0
            )
            end = iterate(rows, system, work, goal, start, stop)
            step, plays[k] = (
                _centre_intercept(work, n_active, outside) if goal.fit_intercept else (0.0, 0.0)
            )
            if (
                end.settled
                and end.sigma >= sigma
                and (plays[k] < np.inf or n_near == len(base.order))
            ):
                batch.values[k] = dot(rows, row, work.weights) + end.intercept + step
                shifts[k] = end.intercept + step - base.intercept
                set_multiple(1.0, work.weights, changes[k])
                add_multiple(-1.0, base.weights, changes[k])
        _check(rows, base, n_near, goal.radius, batch, scratch)
    return values


@inner_jit
def _load(rows: Rows, work: Workspace, base: _Base, row: int, n_near: int) -> int:
    """Make the near rows but `row` active, and return their number."""
    signs, lower, upper, alpha = base[:4]
    n_active = np.intp(0)
    for i in base.order[:n_near]:
        set_row(work, n_active, i, signs[i], lower[i], upper[i], alpha[i], base.residuals[i])
        n_active += i != row
    set_point(work, base.weights, base.dual_weights)
    add_row(rows, row, alpha[row] * signs[row], work.gradient)
    return n_active


@inner_jit
def _can_balance(work: Workspace, n_active: int, outside: float) -> bool:
    """Say whether the active rows can make Σαy zero, given the sum `outside` over the others."""
    active, least, most, size = active_rows(work, n_active), outside, outside, abs(outside)
    for k in range(n_active):
        least += active.lower[k] if active.signs[k] > 0.0 else -active.upper[k]
        most += active.upper[k] if active.signs[k] > 0.0 else -active.lower[k]
        size += abs(active.alpha[k])
    return least <= 1e-12 * size and most >= -1e-12 * size


@fast_jit
def _centre_intercept(work: Workspace, n_active: int, outside: float) -> tuple[float, float]:
    """Return the step to the middle of the best intercepts, and half the width of their range."""
    if _find_kinks(work, n_active, outside):
        return 0.0, 0.0
    signs, lower, upper = work.table[0], work.table[1], work.table[2]
    kinks, end = work.table[-1], n_active + 1
    low, high = intercept_range(kinks[:end], signs[:end], lower[:end], upper[:end], 0.0, 0.1)
    return midpoint(low, high), 0.5 * (high - low)


@inner_jit
def _find_kinks(work: Workspace, n_active: int, outside: float) -> bool:
    """Return True if a row is free. Otherwise list the kinks in b, in the scratch column."""
    active = active_rows(work, n_active + 1)
    for k in range(n_active):
        if is_free(active.alpha[k], active.lower[k], active.upper[k]):
            return True
        active.scratch[k] = active.signs[k] * active.residuals[k]
    # One pinned row stands for all the far ones.
    active.signs[-1], active.lower[-1], active.upper[-1], active.scratch[-1] = (
        1.0,
        outside,
        outside,
        0.0,
    )
    return False


@inner_jit
def _check(
    rows: Rows, base: _Base, n_near: int, radius: float, batch: _Batch, scratch: Array
) -> None:
    """Set to NaN the folds in which a far row has reached the margin.

    No row moves by more than its relative norm times the fold's limit, so the check can end early.
    Each block of rows is read once for the whole batch.
    """
    limits, moves = scratch[:_BATCH], scratch[_BATCH:]
    for k in range(len(batch.rows)):
        change = batch.changes[k]
        in_b = abs(batch.shifts[k] + mean_product(rows, change)) + batch.plays[k]
        limits[k] = 1.2 * radius * np.sqrt(abs(inner(rows, change, change))) + 2.0 * in_b
    for first in range(n_near, len(base.order), _BLOCK):
        block, n_open = base.order[first : first + _BLOCK], 0
        for k in range(len(batch.rows)):
            if np.isnan(batch.values[k]) or base.distances[block[0]] > limits[k]:
                continue
            n_open += 1
            project(rows, block, batch.changes[k], moves)
            for j in range(len(block)):
                u = base.residuals[block[j]]
                new = u - base.signs[block[j]] * (moves[j] + batch.shifts[k])
                if (new if u > 0.0 else -new) < batch.plays[k] and block[j] != batch.rows[k]:
                    batch.values[k] = np.nan
        if n_open == 0:
            return
