"""Narrow the held-out decision values until the caller's question is answered.

`low` and `high` have one row for each binary problem and one column for each held-out row.
"""

from collections.abc import Callable, Sequence

import numpy as np

from marginfold.rows.records import GramRows
from marginfold.runtime.arrays import Array
from marginfold.svm.leave_one_out.folds import held_out_values
from marginfold.svm.leave_one_out.influence import directions, largest_moves
from marginfold.svm.newton.solver import factorises
from marginfold.svm.problem import Problem, Solution
from marginfold.svm.solve import Solver

# Given `low`, `high` and a problem's number, which of that problem's values still matter.
Question = Callable[[Array, Array, int], Array]
KNOBS = np.array([30, 3.0, 3.0, 4, 0, 0, 0, 0, 0, 300, 1.0])


def settle(
    points: Sequence[tuple[Solver, Problem, Solution]],
    still_open: Question | None,
    solve_folds: Callable[[Solver, Problem, Solution, Array], Array] = held_out_values,
) -> Array:
    """Return values that answer the question as those of real refits would.

    With no question, they are the values of the refits. `points` are the problems, solved to `TOL`.
    """
    values = np.array([solution.scores + solution.intercept for _, _, solution in points])
    low, high = np.empty((2, *values.shape))
    for k, (_, problem, solution) in enumerate(points):
        low[k], high[k] = directions(*problem[1:], solution.alpha, values[k])
        for sign in (1.0, -1.0) if problem.fit_intercept or len(points) > 1 else ():
            alone = _sole_row(problem, sign)
            if alone is not None:  # A refit without it knows nothing of its class.
                low[k, alone] = high[k, alone] = -sign * (np.inf if len(points) > 1 else 1.0)

    def unsettled(k: int) -> Array:
        wanted = low[k] < high[k]
        return (wanted if still_open is None else wanted & still_open(low, high, k)).nonzero()[0]

    for level in range(int(KNOBS[3]) if still_open is not None else 0):
        for k, (solver, problem, solution) in enumerate(points):
            n_near = _rows_for_bound(problem, solution, level)
            if n_near is not None and len(folds := unsettled(k)) > KNOBS[0]:
                KNOBS[4 + level] += len(folds)
                moves = largest_moves(solver, problem, solution, folds, n_near)
                low[k, folds] = np.maximum(low[k, folds], values[k, folds] - moves)
                high[k, folds] = np.minimum(high[k, folds], values[k, folds] + moves)
    for k, point in enumerate(points):
        if len(folds := unsettled(k)):
            KNOBS[8] += len(folds)
            low[k, folds] = high[k, folds] = solve_folds(*point, folds)
    return np.minimum(np.maximum(values, low), high)


def sign_is_open(low: Array, high: Array, _: int) -> Array:
    """The question for two classes: on which side is the row?"""
    return (low[0] <= 0.0) & (high[0] > 0.0)


def winner_is_open(low: Array, high: Array, k: int, truth: Array | None = None) -> Array:
    """The question for many classes: which wins? With `truth`: does the true class win?"""
    contenders = high >= low.max(axis=0)
    undecided = contenders[k] & (contenders.sum(axis=0) > 1)
    return undecided if truth is None else undecided & contenders[truth, np.arange(len(truth))]


def _sole_row(problem: Problem, sign: float) -> int | None:
    rows = ((problem.signs == sign) & (problem.upper > 0.0)).nonzero()[0]
    return int(rows[0]) if len(rows) == 1 else None


def _rows_for_bound(problem: Problem, solution: Solution, level: int) -> int | None:
    """Return how many rows beyond the free ones to spread a pull over, or None if it would not pay."""
    rows, _, lower, upper, _ = problem
    if isinstance(rows, GramRows) or len(lower) < KNOBS[9] or not factorises(rows):
        return None
    if level == 0:
        return 0
    n_near = int(KNOBS[1] * KNOBS[2] ** (level - 1) * (len(rows.centre) + 4))
    n_capped = np.count_nonzero((solution.alpha == upper) & (upper > 0.0))
    return n_near if n_near <= KNOBS[10] * n_capped else None
