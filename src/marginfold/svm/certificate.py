"""The duality gap, which both stops the solvers and sizes the screening ball.

For feasible α, P − D = ½‖w − v‖² + Σ [max(upperᵢ uᵢ, lowerᵢ uᵢ) − αᵢuᵢ]. Each term is at least 0,
so nothing cancels. We call the first part the mismatch and the sum the slack.
"""

import numpy as np

from marginfold.rows.operations import add_multiple, add_rows, inner, project, refresh, set_multiple
from marginfold.rows.records import Rows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit, inner_jit
from marginfold.svm.intercept import intercept_range, midpoint
from marginfold.svm.problem import Problem, Solution

# Relative gaps below this are rounding.
ROUNDING = 4e-15
_BLOCK = 64


def certify(problem: Problem, alpha: Array, weights: Array, intercept: float) -> Solution:
    """Measure a solver's result from scratch, in one pass. Overwrites `alpha` and `weights`."""
    rows, signs, lower, upper, fit_intercept = problem
    if fit_intercept:
        balance(alpha, signs, lower, upper)
    scores, dual_weights, squares = read_rows(rows, signs, alpha, weights)
    scale, intercept, dual, gap = assess(
        signs, lower, upper, fit_intercept, alpha, scores, intercept, squares
    )
    if scale != 1.0:
        weights *= scale
    return Solution(alpha, weights, dual_weights, scores, intercept, dual, gap, n_passes=1.0)


@fast_jit
def allowed_gap(tol: float, gap: float, dual: float, null_objective: float) -> float:
    """Return the gap at which to stop.

    At tiny C even w = 0 has a small relative gap, so the gap must also be small beside all that
    can be gained over w = 0, whose objective is `null_objective`.
    """
    primal = dual + gap if gap < np.inf else dual
    return max(tol * min(primal, null_objective - dual), ROUNDING * primal)


@fast_jit
def null_objective(signs: Array, upper: Array, fit_intercept: bool) -> float:
    """Return the best objective with w = 0, which has b = ±1 if it may."""
    positive = negative = 0.0
    for i in range(len(signs)):
        bound, sign = upper[i], signs[i]
        positive += bound if sign > 0.0 else 0.0
        negative += bound if sign < 0.0 else 0.0
    return 2.0 * min(positive, negative) if fit_intercept else positive + negative


@fast_jit
def balance(alpha: Array, signs: Array, lower: Array, upper: Array) -> None:
    """Restore Σ αᵢyᵢ = 0 within the bounds, in place.

    Rows strictly inside their bounds share the change, as they lie on the margin and cost no
    slack. If they lack the room, other rows take the rest, one after another.
    """
    excess = room = magnitude = 0.0
    for i in range(len(alpha)):
        excess += alpha[i] * signs[i]
        magnitude += abs(alpha[i])
    if abs(excess) <= 0.1 * ROUNDING * magnitude:
        return
    for i in range(len(alpha)):
        room += _room(alpha[i], signs[i] * excess, lower[i], upper[i])
    share = np.copysign(min(1.0, abs(excess) / room) if room > 0.0 else 0.0, excess)
    for i in range(len(alpha)):
        own = _room(alpha[i], signs[i] * excess, lower[i], upper[i])
        alpha[i] = clip(alpha[i] - signs[i] * share * own, lower[i], upper[i])
    excess -= share * room
    for i in range(len(alpha)):
        if abs(excess) <= ROUNDING * magnitude:
            return
        new = clip(alpha[i] - signs[i] * excess, lower[i], upper[i])
        excess += signs[i] * (new - alpha[i])
        alpha[i] = new


@inner_jit
def _room(alpha: float, fall: float, lower: float, upper: float) -> float:
    room = upper - alpha if (fall < 0.0) & (upper - alpha < alpha - lower) else alpha - lower
    return room if alpha < upper else 0.0


@inner_jit
def clip(value: float, lower: float, upper: float) -> float:
    """Return the point of [lower, upper] nearest to `value`."""
    value = value if value > lower else lower
    return value if value < upper else upper


@inner_jit
def row_slack(alpha: float, residual: float, lower: float, upper: float) -> float:
    """Return one row's term of the slack."""
    return residual * ((upper if residual > 0.0 else lower) - alpha)


@fast_jit
def read_rows(
    rows: Rows, signs: Array, alpha: Array, weights: Array
) -> tuple[Array, Array, tuple[float, float, float]]:
    """Return the scores, v, and the squared norms of w, v and w − v."""
    scores, dual_weights = np.empty(len(alpha)), np.zeros(len(weights))
    index, pulls = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK)
    refresh(rows, weights)
    for start in range(0, len(alpha), _BLOCK):
        size = min(_BLOCK, len(alpha) - start)
        for k in range(size):
            index[k] = start + k
        project(rows, index[:size], weights, scores[start:])
        n_pulling = 0
        for i in range(start, start + size):
            index[n_pulling], pulls[n_pulling] = i, alpha[i] * signs[i]
            n_pulling += alpha[i] != 0.0
        add_rows(rows, index[:n_pulling], pulls, dual_weights)
    return scores, dual_weights, squared_norms(rows, weights, dual_weights)


@fast_jit
def squared_norms(rows: Rows, weights: Array, dual_weights: Array) -> tuple[float, float, float]:
    """Return ‖w‖², ‖v‖² and ‖w − v‖²."""
    difference = np.empty(len(weights))
    set_multiple(1.0, weights, difference)
    add_multiple(-1.0, dual_weights, difference)
    return (
        inner(rows, weights, weights),
        inner(rows, dual_weights, dual_weights),
        abs(inner(rows, difference, difference)),
    )


@fast_jit
def assess(
    signs: Array,
    lower: Array,
    upper: Array,
    fit_intercept: bool,
    alpha: Array,
    scores: Array,
    intercept: float,
    squares: tuple[float, float, float],
) -> tuple[float, float, float, float]:
    """Return a factor for w, the best intercept, D and P − D. `intercept` is a first guess.

    The factor is 1 unless w separates the classes and is better stretched until no row is inside
    the margin, as a hard margin requires. `scores` are multiplied by it.
    """
    w_squared, v_squared, mismatch = squares
    if fit_intercept:
        kinks = np.empty(len(signs))
        for i in range(len(signs)):
            kinks[i] = signs[i] - scores[i]
        low, high = intercept_range(kinks, signs, lower, upper, intercept, 1e-3)
        intercept = midpoint(low, high)

    total, slack, n_wrong = 0.0, 0.0, 0
    for i in range(len(signs)):
        margin = signs[i] * (scores[i] + intercept)
        total += alpha[i]
        slack += row_slack(alpha[i], 1.0 - margin, lower[i], upper[i])
        n_wrong += ((margin <= 0.0) & (upper[i] > 0.0)) | (lower[i] != 0.0)
    dual, gap = total - 0.5 * v_squared, 0.5 * mismatch + slack
    if n_wrong:
        return 1.0, intercept, dual, gap

    least = 1.0
    for i in range(len(signs)):
        if upper[i] > 0.0:
            least = min(least, signs[i] * (scores[i] + intercept))
    stretched_gap = max(0.5 * w_squared / least**2 - dual, 0.0)
    if least == 1.0 or gap <= stretched_gap:
        return 1.0, intercept, dual, gap
    set_multiple(1.0 / least, scores, scores)
    return 1.0 / least, intercept / least, dual, stretched_gap
