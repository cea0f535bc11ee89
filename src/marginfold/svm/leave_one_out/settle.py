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
# A shared bound pays only for this many folds. Unless rows tie, it also needs this many rows.
_FOLDS_FOR_BOUND, _ROWS_FOR_BOUND = 120, 2500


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

    for k, point in enumerate(points if still_open is not None else ()):
        for n_near in _rows_for_bounds(*point[1:]):
            if len(folds := unsettled(k)) < _FOLDS_FOR_BOUND:
                break
            moves = largest_moves(*point, folds, n_near)
            low[k, folds] = np.maximum(low[k, folds], values[k, folds] - moves)
            high[k, folds] = np.minimum(high[k, folds], values[k, folds] + moves)
    for k, point in enumerate(points):
        if len(folds := unsettled(k)):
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


def _rows_for_bounds(problem: Problem, solution: Solution) -> list[int]:
    """Return, for each bound worth trying, how many rows besides the free ones share a pull."""
    rows, _, lower, upper, _ = problem
    if isinstance(rows, GramRows) or len(lower) < 2 * _FOLDS_FOR_BOUND or not factorises(rows):
        return []
    n_free = np.count_nonzero((lower < solution.alpha) & (solution.alpha < upper))
    n_capped = np.count_nonzero((solution.alpha == upper) & (upper > 0.0))
    size = len(rows.centre) + 4
    levels = [4 * size, 16 * size, 64 * size] if len(lower) >= _ROWS_FOR_BOUND else []
    return [0] * bool(n_free > size) + [count for count in levels if 2 * count <= n_capped]
