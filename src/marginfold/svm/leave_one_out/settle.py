"""Narrow the held-out decision values until the caller's question is answered.

`low` and `high` have one row for each binary problem and one column for each held-out row.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from marginfold.rows.records import GramRows, Rows
from marginfold.runtime.arrays import Array
from marginfold.svm.leave_one_out.folds import MANY_TIED, MOST_NEAR, held_out_values
from marginfold.svm.leave_one_out.forces import moves_by_spreading, moves_by_sweeping
from marginfold.svm.leave_one_out.influence import directions, largest_moves
from marginfold.svm.leave_one_out.near import has_few_features
from marginfold.svm.leave_one_out.splitting import FEWEST_FOLDS, moves_by_splitting
from marginfold.svm.problem import Problem, Solution
from marginfold.svm.row_solver import RowSolver
from marginfold.svm.solve import Solver

# Given `low`, `high` and a problem's number, which of that problem's values still matter.
Question = Callable[[Array, Array, int], Array]
# A bound on how far the scores of some rows move when each is left out.
Bound = Callable[[RowSolver, Problem, Solution, Array], Array]
# A shared bound pays only for this many folds. Unless rows tie, it also needs this many rows.
_FOLDS_FOR_BOUND, _ROWS_FOR_BOUND = 120, 2500
_ON_MARGIN = 1e-9


class Solved(NamedTuple):
    """A problem, solved to `TOL`, with its solver."""

    solver: Solver
    problem: Problem
    solution: Solution


def settle(points: Sequence[Solved], still_open: Question | None) -> Array:
    """Return values that answer the question as those of real refits would.

    With no question, they are the values of the refits.
    """
    values = np.array([solution.scores + solution.intercept for _, _, solution in points])
    low, high = np.empty((2, *values.shape))
    for k, (_, problem, solution) in enumerate(points):
        low[k], high[k] = directions(problem, solution.beta, values[k])
        needs_both = problem.loss.mirrored and (problem.fit_intercept or len(points) > 1)
        for sign in (1.0, -1.0) if needs_both else ():
            alone = _sole_row(problem, sign)
            if alone is not None:  # A refit without it knows nothing of its class.
                low[k, alone] = high[k, alone] = -sign * (np.inf if len(points) > 1 else 1.0)

    def unsettled(k: int) -> Array:
        wanted = low[k] < high[k]
        return (wanted if still_open is None else wanted & still_open(low, high, k)).nonzero()[0]

    for k, (solver, problem, solution) in enumerate(points if still_open is not None else ()):
        if not isinstance(solver, RowSolver):
            break
        for bound, fewest in _bounds(solver.rows, problem, solution, _leads(values, k)):
            if len(folds := unsettled(k)) < fewest:
                continue
            moves = bound(solver, problem, solution, folds)
            low[k, folds] = np.maximum(low[k, folds], values[k, folds] - moves)
            high[k, folds] = np.minimum(high[k, folds], values[k, folds] + moves)
    for k, point in enumerate(points):
        if len(folds := unsettled(k)):
            low[k, folds] = high[k, folds] = held_out_values(*point, folds)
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
    rows = ((problem.targets == sign) & (problem.row_weights > 0.0)).nonzero()[0]
    return int(rows[0]) if len(rows) == 1 else None


def _leads(values: Array, k: int) -> Array:
    """Return how far each of a problem's values can move without changing the order."""
    if len(values) == 1:
        return np.abs(values[0])
    return 0.5 * np.abs(values[k] - np.delete(values, k, axis=0).max(axis=0))


def _bounds(
    rows: Rows, problem: Problem, solution: Solution, leads: Array
) -> Iterator[tuple[Bound, int]]:
    """Yield the bounds worth trying, cheapest first, with the fewest folds that each pays for."""
    loss, lower, upper, beta = problem.loss, problem.lower, problem.upper, solution.beta
    if isinstance(rows, GramRows) or len(lower) < 2 * _FOLDS_FOR_BOUND:
        return
    if loss.softness or loss.epsilon or loss.hard:
        return
    on_margin = np.abs(problem.targets - solution.scores - solution.intercept) < _ON_MARGIN
    n_tied, size = np.count_nonzero(on_margin & (lower < upper)), len(rows.centre) + 4
    tied, many = n_tied > MANY_TIED, len(lower) >= _ROWS_FOR_BOUND
    # The folds of tied rows are dear, so a bound pays for very few of them.
    fewest = FEWEST_FOLDS if tied else _FOLDS_FOR_BOUND
    if tied or (many and not has_few_features(rows)):
        yield moves_by_spreading, 1
    # Room for all folds at once is tight only if the rows outnumber the square of the features.
    free = (lower < beta) & (beta < upper)
    n_capped = np.count_nonzero(~free & (beta * problem.targets > 0.0))
    if np.count_nonzero(free) > size**2:
        yield partial(largest_moves, n_near=0), fewest
    for count in (4 * size, 16 * size, 64 * size) if many else ():
        if max(2 * count, size**2) <= n_capped:
            yield partial(largest_moves, n_near=count), fewest
    if has_few_features(rows):
        if many or tied:
            yield partial(moves_by_splitting, enough=leads), fewest
    elif tied and n_tied > min(size, MOST_NEAR):  # Otherwise a fold costs less than the sweeps.
        yield moves_by_sweeping, 1
