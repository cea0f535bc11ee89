"""Take one row's β down to zero, and follow the optimum (Cauwenberghs and Poggio, 2000).

In β and the residuals r = t − f(x) − dβ, the optimum moves along straight lines, and turns where a
row joins or leaves a margin. All folds share one *tableau*: the matrix [[K + diag d, 1], [1ᵀ, 0]]
swept on the free rows and the intercept. It maps the inputs (a free row's r, or minus a bound
row's β) to the outputs (a free row's β, or a bound row's r). A turn is one more sweep, kept as a
correction, so its cost does not depend on the number of features.

The result is only a proposal. Rounding, or a row outside the tableau, can make it wrong.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from marginfold.rows.operations import add_multiple, set_multiple
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import ZERO, fast_jit, inner_jit
from marginfold.runtime.tasks import stop_flag
from marginfold.svm.row_terms import fall_level, rise_level

# A row whose squared distance from the span of the free rows is below this share depends on them.
_DEPENDENT = 1e-12
_CHUNK = 32


class Optimum(NamedTuple):
    """The solution on all rows: multipliers between their bounds, and residuals."""

    beta: Array
    residuals: Array
    lower: Array
    upper: Array
    diagonal: Array
    epsilon: float

    def of(self, rows: Array) -> "Optimum":
        """Return the part that belongs to some rows."""
        bounds = self.lower[rows], self.upper[rows]
        return Optimum(
            self.beta[rows], self.residuals[rows], *bounds, self.diagonal[rows], self.epsilon
        )


class Folds(NamedTuple):
    """Each fold adds a copy of its row with the opposite β, and gives the row new bounds.

    They pin it, unless it also stands for twins. Residuals must be right to within `accuracy`.
    """

    rows: Array
    beta: Array
    lower: Array
    upper: Array
    accuracy: Array


class Tableau(NamedTuple):
    """The swept matrix and its variables, of which the last is the change in the intercept.

    `scale` is the size of a product, and `offset` was added to every product.
    """

    matrix: Array
    is_free: Array
    start: Optimum
    scale: float
    offset: float


class _Fold(NamedTuple):
    """A fold's row by its place, or −1. A residual may pass zero by `slop`.

    That keeps rounding and ties from causing turns in circles.
    """

    place: int
    lower: float
    upper: float
    slop: float


class _Path(NamedTuple):
    """One fold's state. Each row's output must stay between `low` and `high`.

    `held` is its other quantity. `turned` and `columns` hold each sweep's row, and its column.
    """

    is_free: Array
    outputs: Array
    held: Array
    low: Array
    high: Array
    turned: Array
    columns: Array


def sweep_free_rows(products: Array, optimum: Optimum, fit_intercept: bool) -> Tableau:
    """Return the tableau of some rows."""
    beta, residuals, lower, upper = optimum.beta, optimum.residuals, optimum.lower, optimum.upper
    epsilon = optimum.epsilon
    size, scale = len(beta), float(products.trace()) / len(beta) or 1.0
    free = ((lower < beta) & (beta < upper) & ((beta != 0.0) | (epsilon == 0.0))).nonzero()[0]
    moved = 0.0
    if fit_intercept and not len(free):  # Go to an end of the interval of best intercepts.
        free = np.abs(np.abs(residuals) - epsilon).argmin(axis=0, keepdims=True)
        moved = residuals[free[0]] - np.copysign(epsilon, residuals[free[0]])
        residuals = residuals - moved

    # While Σβ = 0, a constant added to K changes nothing. It makes the free block definite.
    matrix, is_free = np.empty((size + 1, size + 1)), np.zeros(size + 1, bool)
    np.add(products, scale * fit_intercept, out=matrix[:-1, :-1])
    matrix.flat[: -1 : size + 2] += optimum.diagonal
    matrix[-1] = matrix[:, -1] = fit_intercept
    matrix[-1, -1] = 0.0
    if len(free):
        factor, order, rank, _ = lapack.dpstrf(matrix[free][:, free], _DEPENDENT * scale)
        free = free[order[:rank] - 1]
    if len(free):
        # With unit columns for the free rows, one product gives all four blocks of the sweep.
        block = matrix[free]
        block[:, free] = -np.eye(rank)
        matrix[free] = matrix[:, free] = 0.0
        half = blas.dtrsm(1.0, factor[:rank, :rank], block.T, side=1, overwrite_b=True)
        blas.dgemm(-1.0, half, half, 1.0, matrix.T, trans_b=True, overwrite_c=True)
    if fit_intercept:
        column = matrix[-1].copy()
        blas.dger(-1.0 / column[-1], column, column, a=matrix.T, overwrite_a=True)
        matrix[-1] = matrix[:, -1] = column / column[-1]
        matrix[-1, -1] = -1.0 / column[-1]
    is_free[free], is_free[-1] = True, fit_intercept
    state = np.empty((4, size + 1))
    state[:, :-1], state[:, -1] = (beta, residuals, lower, upper), (moved, 0.0, -np.inf, np.inf)
    if not fit_intercept:
        state[2:, -1] = 0.0
    return Tableau(
        matrix,
        is_free,
        Optimum(state[0], state[1], state[2], state[3], optimum.diagonal, epsilon),
        scale,
        scale * fit_intercept,
    )


def remove_rows(tableau: Tableau, rows: Array, folds: Folds, products: Array) -> Array:
    """Return each fold's change in β and then in b, or NaN, shaped (folds, rows + 1).

    `products` are those of each fold's row with the tableau's `rows`.
    """
    swept = tableau.is_free.nonzero()[0]
    directions = np.empty((len(products), len(tableau.is_free)))
    np.add(products, tableau.offset, out=directions[:, :-1])
    directions[:, -1] = tableau.is_free[-1]
    inputs = directions[:, swept]
    directions[:, swept] = 0.0
    directions -= inputs @ tableau.matrix[swept]
    most_turns = min(100 + 4 * len(swept), 1000)
    _remove_rows(tableau, rows, folds, directions, most_turns, stop_flag())
    return directions


@fast_jit
def _remove_rows(
    tableau: Tableau, rows: Array, folds: Folds, directions: Array, most_turns: int, stop: Array
) -> None:
    """Overwrite each fold's direction with its changes."""
    start, size = tableau.start, len(tableau.is_free)
    state, columns = np.empty((4, size)), np.empty((most_turns, size))
    turned = np.empty(most_turns, np.intp)
    path = _Path(np.empty(size, np.bool_), state[0], state[1], state[2], state[3], turned, columns)
    for k in range(len(directions)):
        place = -1
        for i in range(len(rows)):
            place = i if rows[i] == folds.rows[k] else place
        fold = _Fold(place, folds.lower[k], folds.upper[k], 3e-4 * folds.accuracy[k])
        for i in range(size):
            _place(start, path, fold, i, tableau.is_free[i], start.beta[i], start.residuals[i])
        direction = directions[k]
        reached = not stop[0] and _follow(tableau, path, fold, direction, folds.beta[k])
        for i in range(size):
            beta = path.outputs[i] if path.is_free[i] else path.held[i]
            direction[i] = beta - start.beta[i] if reached else np.nan
        direction[-1] += start.beta[-1]


@inner_jit
def _follow(tableau: Tableau, path: _Path, fold: _Fold, direction: Array, left: float) -> bool:
    """Go from turn to turn until nothing of β is `left`. Say whether the end was reached."""
    n_turns = ZERO
    for _ in range(4 * len(path.turned) + len(direction)):
        i, share = _advance(path, direction, left, 1.0)
        if i < 0:
            return True
        if n_turns + 2 > len(path.turned):
            break
        rises, before = left * direction[i] > 0.0, n_turns
        left -= share * left
        _load_column(tableau, path, n_turns, i)
        column = path.columns[n_turns]
        pivot = -column[i] * tableau.scale if path.is_free[i] else column[i] / tableau.scale
        if not (pivot > _DEPENDENT or path.is_free[i]):
            # A twin of a free row moves only by rounding.
            room = fold.slop + abs(left * direction[i])
            path.low[i], path.high[i] = path.low[i] - room, path.high[i] + room
            continue
        if not pivot > _DEPENDENT:
            # The last free row leaves. The intercept moves at no cost until another row joins.
            column[i] = 0.0
            other, share = _advance(path, column, 1.0 if rises else -1.0, 1e100)
            if other < 0:
                return False
            path.held[i] += share if rises else -share
            _load_column(tableau, path, n_turns, other)
            n_turns = _turn(tableau.start, path, fold, n_turns, other)
            _load_column(tableau, path, n_turns, i)
        n_turns = _turn(tableau.start, path, fold, n_turns, i)
        _correct(path, before, n_turns, ZERO - 1, direction)
    return False


@inner_jit
def _place(
    start: Optimum, path: _Path, fold: _Fold, i: int, is_free: bool, beta: float, residual: float
) -> None:
    lower = fold.lower if i == fold.place else start.lower[i]
    upper = fold.upper if i == fold.place else start.upper[i]
    path.is_free[i] = is_free
    path.outputs[i], path.held[i] = (beta, residual) if is_free else (residual, beta)
    if not is_free:
        falls, rises = fall_level(start.epsilon, beta), rise_level(start.epsilon, beta)
        path.low[i] = min(residual, falls) - fold.slop if beta > lower else -np.inf
        path.high[i] = max(residual, rises) + fold.slop if beta < upper else np.inf
    else:  # On one margin, β keeps its sign. The intercept, which comes last, has no margin.
        kinked = start.epsilon > 0.0 and i < len(start.diagonal)
        path.low[i] = max(lower, 0.0) if kinked and residual > 0.0 else lower
        path.high[i] = min(upper, 0.0) if kinked and residual < 0.0 else upper


@inner_jit
def _advance(path: _Path, column: Array, change: float, share: float) -> tuple[int, float]:
    """Add up to `share` × change × column to the outputs, until one reaches its limit.

    Return that row, or −1, and the share reached.
    """
    turning, limit = -1, 0.0
    for first in range(0, len(column), _CHUNK):
        outputs, rates = path.outputs[first:], column[first : first + _CHUNK]
        low, high, n_beyond = path.low[first:], path.high[first:], 0
        for k in range(len(rates)):  # This vectorises, and few chunks need the loop after it.
            new = outputs[k] + share * change * rates[k]
            n_beyond += (new < low[k]) | (new > high[k])
        for k in range(len(rates) if n_beyond else 0):
            rate = change * rates[k]
            new = outputs[k] + share * rate
            if ((new < low[k]) | (new > high[k])) and rate != 0.0:
                turning, limit = first + k, high[k] if rate > 0.0 else low[k]
                share = min(share, max((limit - outputs[k]) / rate, 0.0))
    add_multiple(share * change, column, path.outputs)
    if turning >= 0 and path.is_free[turning]:
        path.outputs[turning] = limit
    return turning, share


@inner_jit
def _turn(start: Optimum, path: _Path, fold: _Fold, n_turns: int, i: int) -> int:
    """Move row i, whose column is loaded, on to or off the margin. Return the count of turns."""
    output, held, was_free = path.outputs[i], path.held[i], path.is_free[i]
    beta, residual = (output, held) if was_free else (held, output)
    _place(start, path, fold, i, not was_free, beta, residual)
    path.turned[n_turns] = i
    return n_turns + 1


@inner_jit
def _load_column(tableau: Tableau, path: _Path, n_turns: int, i: int) -> None:
    column, first = path.columns[n_turns], ZERO
    for turn in range(n_turns):  # A row's own last sweep replaces all that came before.
        first = turn if path.turned[turn] == i else first
    set_multiple(1.0, tableau.matrix[i], column)
    _correct(path, first, n_turns, i, column)


@inner_jit
def _correct(path: _Path, first: int, end: int, i: int, column: Array) -> None:
    """Apply sweeps to the column of variable i."""
    for turn in range(first, end):
        j, swept = path.turned[turn], path.columns[turn]
        pivot, entry = swept[j], column[j]
        if j == i:
            set_multiple(1.0 / abs(pivot), swept, column)
            column[j] = -1.0 / pivot
        elif entry != 0.0:
            add_multiple(-entry / pivot, swept, column)
            column[j] = entry / abs(pivot)
