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
from marginfold.svm.newton.active import N_COLUMNS, first_rows, set_row
from marginfold.svm.newton.iteration import Goal, State, Vectors, iterate
from marginfold.svm.newton.solver import KNOBS as NEWTON_KNOBS
from marginfold.svm.path import adapt
from marginfold.svm.problem import Problem, Solution
from marginfold.svm.solve import Solver

TOL = 1e-12
_MAX_STEPS = 400
_BATCH, _BLOCK = 32, 32
# A multiplier this near a bound, as a share of its size, may belong on it.
_INSIDE = 1e-5
KNOBS = np.array([2.0, 30.0, 0.3, 0.25, 0, 0, 0])


class _Base(NamedTuple):
    """The solution on all rows. `order` lists the rows that count, nearest the margin first."""

    signs: Array
    lower: Array
    upper: Array
    alpha: Array
    residuals: Array
    distances: Array
    order: Array
    weights: Array
    dual_weights: Array
    intercept: float


def held_out_values(solver: Solver, problem: Problem, solution: Solution, folds: Array) -> Array:
    """Return each row's decision value from the optimum without that row.

    Every fold must keep a row of each sign if there is an intercept.
    """
    rows, signs, lower, upper, fit_intercept = problem
    newton = solver.newton
    residuals = 1.0 - signs * (solution.scores + solution.intercept)
    distances, n_free, n_counted = _distances(lower, upper, solution.alpha, residuals, newton.reach)
    order = distances.argsort().astype(np.uint32)[:n_counted]
    base = _Base(
        signs,
        lower,
        upper,
        solution.alpha,
        residuals,
        distances,
        order,
        *solution[1:3],
        solution.intercept,
    )
    goal = Goal(
        TOL, np.inf, _MAX_STEPS, fit_intercept, newton.radius, np.inf, len(signs), NEWTON_KNOBS
    )

    values, pending = np.empty(len(folds)), np.arange(len(folds))
    spare = min(n_free, len(solution.weights))
    size = min(n_free + int(KNOBS[0] * spare + KNOBS[1]), n_counted)
    move = distances[order[min(n_free + int(KNOBS[3] * spare) + 2, n_counted - 1)]]
    while len(pending):
        size = n_counted if 2 * size > n_counted else size
        found = _solve_folds(
            rows,
            newton.system,
            base,
            newton.reach,
            goal,
            size,
            move,
            folds[pending],
            stop_flag(),
            KNOBS,
        )
        check_stop()
        values[pending] = found
        pending = pending[np.isnan(found)]
        if size == n_counted:
            break
        size *= 4
    for k in pending:
        KNOBS[6] += 1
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
    base: _Base,
    reach: Array,
    goal: Goal,
    size: int,
    move: float,
    folds: Array,
    stop: Array,
    K: Array,
) -> Array:
    """Return the held-out values on the nearest `size` rows, or NaN where that is not enough."""
    n_samples, n_weights = len(base.signs), len(base.weights)
    values, changes, shifts = (
        np.empty(len(folds)),
        np.empty((_BATCH, n_weights)),
        np.empty((_BATCH, 3)),
    )
    vectors = Vectors(
        np.empty(n_weights), np.empty(n_weights), np.empty(n_weights), np.empty(n_samples), reach
    )
    index, free, table = (
        np.empty(size, np.uint32),
        np.empty(size + 1, np.uint32),
        np.empty((N_COLUMNS, size + 1)),
    )
    scratch = np.empty(_BLOCK)
    total = imbalance = span = far = 0.0
    for i in range(n_samples):
        total += base.alpha[i]
        imbalance += base.alpha[i] * base.signs[i]
        span = max(span, abs(base.alpha[i]))
    for i in base.order[size:]:
        far += base.alpha[i] * base.signs[i]
    sigma = K[2] * span / min(max(move, 1e-7), 1.0)

    for first in range(0, len(folds), _BATCH):
        batch = folds[first : first + _BATCH]
        for k in range(len(batch)):
            row = batch[k]
            own = base.alpha[row] * base.signs[row]
            start = State(
                base.intercept, total - base.alpha[row], imbalance - own, sigma, 1.0, 0, 0, False
            )
            n_active, outside = _load(rows, base, row, size, index, free, table, vectors)
            end = start
            if _can_balance(table, n_active, far - outside) or not goal.fit_intercept:
                end = _iterate(
                    rows, system, index, free, table, n_active, vectors, goal, start, stop
                )
            K[4] += end.n_steps
            K[5] += 1
            intercept, leeway = end.intercept, 0.0
            if goal.fit_intercept and end.converged:
                step, leeway = _centre_intercept(table, n_active, far - outside)
                intercept += step
            set_multiple(1.0, vectors.weights, changes[k])
            add_multiple(-1.0, base.weights, changes[k])
            shifts[k, 0], shifts[k, 1] = intercept - base.intercept, leeway
            solved = end.converged and (leeway < np.inf or size == len(base.order))
            values[first + k] = dot(rows, row, vectors.weights) + intercept if solved else np.nan
        _check(rows, base, size, goal.radius, batch, changes, shifts, scratch, values[first:])
    return values


@inner_jit
def _load(
    rows: Rows,
    base: _Base,
    row: int,
    size: int,
    index: Array,
    free: Array,
    table: Array,
    vectors: Vectors,
) -> tuple[int, float]:
    """Set up the fold. Return the number of active rows, and the row's αy if it was not near."""
    active, n_active = first_rows(index, free, table, size), 0
    for i in base.order[:size]:
        if i != row:
            set_row(
                active,
                n_active,
                i,
                base.signs[i],
                base.lower[i],
                base.upper[i],
                base.alpha[i],
                base.residuals[i],
            )
            n_active += 1
    own = base.alpha[row] * base.signs[row]
    set_multiple(1.0, base.weights, vectors.weights)
    set_multiple(1.0, base.weights, vectors.gradient)
    add_multiple(-1.0, base.dual_weights, vectors.gradient)
    add_row(rows, row, own, vectors.gradient)
    return n_active, own if n_active == size else 0.0


@inner_jit
def _iterate(
    rows: Rows,
    system: Any,
    index: Array,
    free: Array,
    table: Array,
    n_active: int,
    vectors: Vectors,
    goal: Goal,
    start: State,
    stop: Array,
) -> State:
    return iterate(
        rows, system, first_rows(index, free, table, n_active), vectors, goal, start, stop
    )


@inner_jit
def _can_balance(table: Array, n_active: int, far: float) -> bool:
    least = most = far
    size = abs(far)
    for k in range(n_active):
        sign, lower, upper = table[0, k], table[1, k], table[2, k]
        least += lower if sign > 0.0 else -upper
        most += upper if sign > 0.0 else -lower
        size += abs(table[4, k])
    return least <= 1e-12 * size and most >= -1e-12 * size and n_active > 0


@fast_jit
def _centre_intercept(table: Array, n_active: int, far: float) -> tuple[float, float]:
    """Return the step to the middle of the best intercepts, and half the width of their interval."""
    signs, lower, upper, alpha, residuals, kinks = (
        table[0],
        table[1],
        table[2],
        table[4],
        table[5],
        table[8],
    )
    for k in range(n_active):
        if is_free(alpha[k], lower[k], upper[k]):
            return 0.0, 0.0
        kinks[k] = signs[k] * residuals[k]
    # One pinned row stands for all the far ones.
    signs[n_active], lower[n_active], upper[n_active], kinks[n_active] = 1.0, far, far, 0.0
    end = n_active + 1
    low, high = intercept_range(kinks[:end], signs[:end], lower[:end], upper[:end], 0.0, 0.1)
    return midpoint(low, high), 0.5 * (high - low)


@inner_jit
def _check(
    rows: Rows,
    base: _Base,
    size: int,
    radius: float,
    batch: Array,
    changes: Array,
    shifts: Array,
    moves: Array,
    values: Array,
) -> None:
    """Set to NaN the folds in which a far row has reached the margin.

    No row moves by more than its reach times `shifts[k, 2]`, so the check can end early. Each
    block of rows is read once for the whole batch.
    """
    for k in range(len(batch)):
        length = np.sqrt(abs(inner(rows, changes[k], changes[k])))
        shifts[k, 2] = 1.2 * radius * length + 2.0 * (
            abs(shifts[k, 0] + mean_product(rows, changes[k])) + shifts[k, 1]
        )
    for first in range(size, len(base.order), _BLOCK):
        block, n_open = base.order[first : first + _BLOCK], 0
        for k in range(len(batch)):
            if np.isnan(values[k]) or base.distances[block[0]] > shifts[k, 2]:
                continue
            n_open += 1
            project(rows, block, changes[k], moves)
            for j in range(len(block)):
                u = base.residuals[block[j]]
                moved = u - base.signs[block[j]] * (moves[j] + shifts[k, 0])
                if (moved if u > 0.0 else -moved) < shifts[k, 1] and block[j] != batch[k]:
                    values[k] = np.nan
        if n_open == 0:
            return
