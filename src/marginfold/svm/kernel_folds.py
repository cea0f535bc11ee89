"""Exact leave-one-out folds for a kernel, by taking one row's multiplier down to zero.

As in Cauwenberghs and Poggio (2000), the optimum then moves along straight lines, and turns where
a row joins or leaves the margin. All folds share one *tableau*: the matrix [[K, 1], [1ᵀ, 0]] swept
on the free rows and the intercept. It maps the inputs (a free row's residual, or minus a bound
row's β) to the outputs (a free row's β, or a bound row's residual). A turn is one more sweep, kept
as a correction, so it costs no new factorisation.

The path only proposes multipliers. Each fold is then certified, and SMO finishes it if need be.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit, inner_jit
from marginfold.runtime.tasks import check_stop
from marginfold.svm.certificate import clip
from marginfold.svm.problem import Problem, Solution

TOL = 1e-10
STATS = [0, 0, 0]
_FOLDS_WORTH_A_TABLEAU = 6
_MOST_TURNS = 400
# A row whose distance² from the span of the free rows is below this share counts as dependent.
_DEPENDENT = 1e-12


class _Tableau(NamedTuple):
    """The swept matrix, and the solution on all rows. The intercept is the last variable."""

    matrix: Array
    is_free: Array
    beta: Array
    residuals: Array  # y − f(x).
    lower: Array
    upper: Array
    scale: float


class _Turns(NamedTuple):
    """The sweeps of one fold: each one's variable, and its column just before."""

    variables: Array
    columns: Array


def held_out_values(solver: Any, problem: Problem, solution: Solution, folds: Array) -> Array:
    """Return each row's decision value from the optimum without that row."""
    tableau = None
    if solver.gram is not None and len(folds) >= _FOLDS_WORTH_A_TABLEAU:
        tableau = _sweep_free_rows(solver.gram().data, problem, solution)
    turns = _Turns(
        np.empty(_MOST_TURNS, int),
        np.empty((_MOST_TURNS * (tableau is not None), len(problem.signs) + 1)),
    )
    values = np.empty(len(folds))
    for place, row in enumerate(folds.tolist()):
        check_stop()
        lower, upper, alpha = problem.lower.copy(), problem.upper.copy(), solution.alpha.copy()
        if tableau is not None:
            STATS[2] += _remove_row(tableau, turns, row, problem.signs, alpha)
        lower[row] = upper[row] = alpha[row] = 0.0
        fold = Problem(problem.rows, problem.signs, lower, upper, problem.fit_intercept)
        refit = solver.certify(fold, alpha, solution.dual_weights, solution.intercept)
        refit = solver.solve(fold, refit, tol=TOL)
        STATS[0] += 1
        STATS[1] += refit.n_iter > 0
        values[place] = refit.scores[row] + refit.intercept
    return values


def _sweep_free_rows(gram: Array, problem: Problem, solution: Solution) -> _Tableau:
    _, signs, lower, upper, fit_intercept = problem
    n_rows, alpha, scale = len(signs), solution.alpha, float(gram.diagonal().mean()) or 1.0
    residuals = signs - solution.scores - solution.intercept
    free = ((lower < alpha) & (alpha < upper)).nonzero()[0]
    if fit_intercept and not len(free):  # Go to the nearer end of the interval of intercepts.
        free = np.where(lower < upper, np.abs(residuals), np.inf).argmin(keepdims=True)
        residuals -= residuals[free]

    # While Σβ = 0, a constant added to K changes nothing. It makes the free block definite.
    matrix = np.zeros((n_rows + 1, n_rows + 1))
    np.add(gram, scale * fit_intercept, out=matrix[:-1, :-1])
    matrix[-1, :-1] = matrix[:-1, -1] = fit_intercept
    if len(free):
        factor, order, rank, _ = lapack.dpstrf(matrix[np.ix_(free, free)], _DEPENDENT * scale)
        free = free[order[:rank] - 1]
    if len(free):
        # With unit columns for the free rows, one product gives all four blocks of the sweep.
        block = matrix[free]
        block[:, free] = -np.eye(rank)
        matrix[free] = matrix[:, free] = 0.0
        check_stop()
        half = blas.dtrsm(1.0, factor[:rank, :rank], block.T, side=1, overwrite_b=True)
        check_stop()
        blas.dgemm(-1.0, half, half, 1.0, matrix.T, trans_b=True, overwrite_c=True)
    is_free = np.zeros(n_rows + 1, bool)
    is_free[free], is_free[-1] = True, fit_intercept
    if fit_intercept:
        column = matrix[-1].copy()
        blas.dger(-1.0 / column[-1], column, column, a=matrix.T, overwrite_a=True)
        matrix[-1] = matrix[:, -1] = column / column[-1]
    limits = np.where(signs > 0.0, [lower, upper], [-upper, -lower])
    return _Tableau(matrix, is_free, alpha * signs, residuals, limits[0], limits[1], scale)


@fast_jit
def _remove_row(tableau: _Tableau, turns: _Turns, row: int, signs: Array, alpha: Array) -> int:
    """Set `alpha` to the multipliers at the end of the path, or as far as it could be followed."""
    is_free, beta, residuals = tableau.is_free.copy(), tableau.beta.copy(), tableau.residuals.copy()
    here = _Tableau(
        tableau.matrix, is_free, beta, residuals, tableau.lower, tableau.upper, tableau.scale
    )
    direction, n_turns = tableau.matrix[row].copy(), 0
    turning = row if is_free[row] else -1
    while n_turns < len(turns.variables) - 2:
        if turning >= 0:
            before = n_turns
            n_turns = _turn(here, turns, n_turns, turning, row)
            if n_turns < 0:
                break
            _correct(turns, before, n_turns, row, direction)
        turning, share = _advance(here, direction, beta[row], row, row, 1.0)
        beta[row] -= share * beta[row]
        if turning < 0:
            break
    for i in range(len(alpha)):
        alpha[i] = signs[i] * clip(beta[i], tableau.lower[i], tableau.upper[i])
    return n_turns


@inner_jit
def _advance(
    here: _Tableau, column: Array, change: float, moving: int, removed: int, limit: float
) -> tuple[int, float]:
    """Move the input of `moving` by up to `limit` times `change`, until a row must turn.

    Return that row, or −1, and the multiple reached.
    """
    turning, share = -1, limit
    for i in range(len(here.beta)):
        rate = change * column[i]
        if here.is_free[i]:
            room = (here.upper[i] if rate > 0.0 else here.lower[i]) - here.beta[i]
            matters = abs(rate) > 1e-13 * abs(here.beta[i])
        else:
            room = -here.residuals[i]
            matters = here.beta[i] < here.upper[i] if rate > 0.0 else here.beta[i] > here.lower[i]
            matters &= abs(rate) > 1e-13
        if (room * rate < share * rate * rate) & matters & (i != moving) & (i != removed):
            turning, share = i, max(room / rate, 0.0)
    if share == np.inf:
        return -1, share
    for i in range(len(here.beta)):
        step = share * change * column[i] * (i != moving)
        here.beta[i] += step if here.is_free[i] else 0.0
        here.residuals[i] += 0.0 if here.is_free[i] else step
    if turning >= 0 and here.is_free[turning]:
        here.beta[turning] = (here.upper if change * column[turning] > 0.0 else here.lower)[turning]
    return turning, share


@inner_jit
def _turn(here: _Tableau, turns: _Turns, n_turns: int, i: int, removed: int) -> int:
    """Move row i on to or off the margin. Return the new count of turns, or −1 if that fails."""
    _load_column(here, turns, n_turns, i)
    column, leaves = turns.columns[n_turns], here.is_free[i]
    if (-column[i] * here.scale if leaves else column[i] / here.scale) > _DEPENDENT:
        return _sweep(here, turns, n_turns, i)
    # The pivot is zero: i is the last free row, or depends on the free rows. Its own input can
    # then move at no cost, until another row turns and makes the sweep possible.
    if leaves:
        rises = here.beta[i] > 0.0 if i == removed else here.beta[i] == here.upper[i]
        change, limit = (1.0 if rises else -1.0), np.inf
    else:
        return -1
    other, share = _advance(here, column, change, i, removed, limit)
    if other < 0:
        return -1
    here.residuals[i] += share * change
    _load_column(here, turns, n_turns, other)
    n_turns = _sweep(here, turns, n_turns, other)
    _load_column(here, turns, n_turns, i)
    return _sweep(here, turns, n_turns, i)


@inner_jit
def _sweep(here: _Tableau, turns: _Turns, n_turns: int, i: int) -> int:
    turns.variables[n_turns] = i
    here.is_free[i] = not here.is_free[i]
    return n_turns + 1


@inner_jit
def _load_column(here: _Tableau, turns: _Turns, n_turns: int, i: int) -> None:
    column = turns.columns[n_turns]
    for k in range(len(column)):
        column[k] = here.matrix[i, k]
    _correct(turns, 0, n_turns, i, column)


@inner_jit
def _correct(turns: _Turns, first: int, end: int, i: int, column: Array) -> None:
    """Apply sweeps to the column of variable i."""
    for turn in range(first, end):
        j, swept = turns.variables[turn], turns.columns[turn]
        pivot = swept[j]
        if j == i:
            for k in range(len(column)):
                column[k] = swept[k] / abs(pivot)
            column[j] = -1.0 / pivot
        else:
            entry, factor = column[j], column[j] / pivot
            for k in range(len(column)):
                column[k] -= factor * swept[k]
            column[j] = entry / abs(pivot)
