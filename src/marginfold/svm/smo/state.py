"""Go between a solution and SMO's state, which leaves out pinned rows and merges equal ones."""

import numpy as np

from marginfold.rows.kernel.matrix import Kernel
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import jit
from marginfold.svm.problem import Problem, Solution
from marginfold.svm.smo.steps import BETA, LOWER, RIDGE, SLOPE, STATE_ROWS, UPPER

_NO_COPIES = np.empty(0, np.int64)


def gather_state(
    problem: Problem, start: Solution, originals: Array | None, keeps_pinned: bool
) -> tuple[Array, Array, Array]:
    """Return the rows in play, their state, and each training row's column in it, or −1."""
    n_rows = len(problem.targets)
    rows, columns = np.empty(n_rows, int), np.empty(n_rows, int)
    state, copies = np.zeros((STATE_ROWS, n_rows)), _NO_COPIES if originals is None else originals
    count = _gather(problem, start.dual_weights, copies, keeps_pinned, rows, state, columns)
    return rows[:count], np.ascontiguousarray(state[:, :count]), columns


@jit
def _gather(
    problem: Problem,
    dual_weights: Array,
    originals: Array,
    keeps_pinned: bool,
    rows: Array,
    state: Array,
    columns: Array,
) -> int:
    targets, n_rows, count = problem.targets, len(problem.targets), 0
    column_of, soft = np.full(2 * len(originals), -1), problem.loss.softness > 0.0
    for i in range(n_rows):
        if not (problem.lower[i] < problem.upper[i] or keeps_pinned):
            columns[i] = -1
            continue
        column = count
        if len(originals):  # Equal rows with one target share a column, and add up their bounds.
            key = 2 * originals[i] + (targets[i] > 0.0)
            known = column_of[key] >= 0 and targets[rows[column_of[key]]] == targets[i]
            column_of[key] = column = column_of[key] if known else count
        if column == count:
            rows[count], state[SLOPE, count] = i, targets[i] - dual_weights[n_rows + i]
            count += 1
        columns[i] = column
        state[BETA, column] += dual_weights[i]
        state[LOWER, column] += problem.lower[i]
        state[UPPER, column] += problem.upper[i]
        if soft and problem.diagonal[i] > 0.0:
            state[RIDGE, column] += 1.0 / problem.diagonal[i]
    for column in range(count if soft else 0):
        if state[RIDGE, column] > 0.0:
            state[RIDGE, column] = 1.0 / state[RIDGE, column]
            state[SLOPE, column] -= state[RIDGE, column] * state[BETA, column]
    return count


def scatter_state(
    problem: Problem, start: Solution, rows: Array, state: Array, columns: Array, kernel: Kernel
) -> Array:
    """Return v for all rows. The products of rows that were not in play are updated here."""
    weights, change = start.dual_weights.copy(), state[BETA].copy()
    _scatter(problem, state, columns, weights, change)
    if len(idle := (columns < 0).nonzero()[0]):
        moved = change.nonzero()[0]
        weights[len(columns) :][idle] += kernel.sums(rows[moved], change[moved], idle)
    return weights


@jit
def _scatter(problem: Problem, state: Array, columns: Array, weights: Array, change: Array) -> None:
    shared = np.zeros(len(change))
    for i in range(len(columns)):
        if columns[i] >= 0:
            change[columns[i]] -= weights[i]
            shared[columns[i]] += problem.row_weights[i]
    for i in range(len(columns)):
        column, own = columns[i], problem.row_weights[i]
        if column < 0:
            continue
        beta = state[BETA, column]
        if own == shared[column]:
            weights[i] = beta
        elif beta == state[UPPER, column] or beta == state[LOWER, column]:
            weights[i] = problem.upper[i] if beta == state[UPPER, column] else problem.lower[i]
        else:  # Copies share in proportion to their weights, as their bounds do.
            weights[i] = min(max(beta * (own / shared[column]), problem.lower[i]), problem.upper[i])
        residual = state[SLOPE, column] + state[RIDGE, column] * beta
        weights[len(columns) + i] = problem.targets[i] - residual
