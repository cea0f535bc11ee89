"""Go between a solution and SMO's state, which leaves out pinned rows and merges equal ones."""

import numpy as np

from marginfold.rows.kernel.matrix import Kernel
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import jit
from marginfold.svm.problem import Problem, Solution
from marginfold.svm.smo.steps import BETA, LOWER, SLOPE, UPPER

_NO_COPIES = np.empty(0, np.int64)


def gather_state(
    problem: Problem, start: Solution, originals: Array | None, keeps_pinned: bool
) -> tuple[Array, Array, Array]:
    """Return the rows in play, their state, and each training row's column in it, or −1."""
    n_rows = len(problem.signs)
    rows, state, columns = np.empty(n_rows, int), np.zeros((4, n_rows)), np.empty(n_rows, int)
    copies = _NO_COPIES if originals is None else originals
    count = _gather(*problem[1:4], start.dual_weights, copies, keeps_pinned, rows, state, columns)
    return rows[:count], np.ascontiguousarray(state[:, :count]), columns


@jit
def _gather(
    signs: Array,
    lower: Array,
    upper: Array,
    dual_weights: Array,
    originals: Array,
    keeps_pinned: bool,
    rows: Array,
    state: Array,
    columns: Array,
) -> int:
    n_rows, count = len(signs), 0
    column_of = np.full(2 * len(originals), -1)
    for i in range(n_rows):
        if not (lower[i] < upper[i] or keeps_pinned):
            columns[i] = -1
            continue
        column = count
        if len(originals):  # Equal rows of one sign share a column, with the sum of their bounds.
            key = 2 * originals[i] + (signs[i] > 0.0)
            column_of[key] = column = count if column_of[key] < 0 else column_of[key]
        if column == count:
            rows[count], state[SLOPE, count] = i, signs[i] - dual_weights[n_rows + i]
            count += 1
        columns[i] = column
        state[BETA, column] += dual_weights[i]
        state[LOWER, column] += lower[i] if signs[i] > 0.0 else -upper[i]
        state[UPPER, column] += upper[i] if signs[i] > 0.0 else -lower[i]
    return count


def scatter_state(
    problem: Problem, start: Solution, rows: Array, state: Array, columns: Array, kernel: Kernel
) -> tuple[Array, Array]:
    """Return α and v for all rows. The products of rows that were not in play are updated here."""
    alpha, weights = start.alpha.copy(), start.dual_weights.copy()
    change = state[BETA].copy()
    _scatter(*problem[1:4], state, columns, alpha, weights, change)
    if len(idle := (columns < 0).nonzero()[0]):
        moved = change.nonzero()[0]
        weights[len(alpha) :][idle] += kernel.sums(rows[moved], change[moved], idle)
    return alpha, weights


@jit
def _scatter(
    signs: Array,
    lower: Array,
    upper: Array,
    state: Array,
    columns: Array,
    alpha: Array,
    weights: Array,
    change: Array,
) -> None:
    before, n_sharing = np.zeros(len(change)), np.zeros(len(change))
    for i in range(len(signs)):
        if columns[i] >= 0:
            before[columns[i]] += weights[i]
            n_sharing[columns[i]] += 1.0
    for i in range(len(signs)):
        column = columns[i]
        if column < 0:
            continue
        beta = state[BETA, column]
        change[column] = beta - before[column]
        own = upper[i] if beta * signs[i] > 0.0 else lower[i]
        joint = state[UPPER, column] if beta > 0.0 else state[LOWER, column]
        if n_sharing[column] == 1.0 or abs(own) == np.inf or beta == 0.0:
            alpha[i] = beta * signs[i] / n_sharing[column]
        else:  # Each copy goes the same share of the way to its bound.
            alpha[i] = own * (beta / joint)
        weights[i], weights[len(signs) + i] = alpha[i] * signs[i], signs[i] - state[SLOPE, column]
