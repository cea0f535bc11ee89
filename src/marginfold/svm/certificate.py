"""The duality gap, which both stops the solvers and sizes the screening ball.

For feasible β, P − D = ½‖w − v‖² + Σ slackᵢ. Each term is at least 0, so nothing cancels. We call
the first part the mismatch. `rounding` makes the gap true of the model that is finally kept.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from marginfold.rows.operations import (
    ENTRIES_IN_PIECE,
    add_multiple,
    add_rows,
    inner,
    project,
    refresh,
    set_multiple,
)
from marginfold.rows.records import Rows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import ZERO, fast_jit, inner_jit
from marginfold.runtime.pieces import in_pieces, piece_count, piece_of
from marginfold.svm.intercept import best_intercept
from marginfold.svm.problem import Loss, Problem, Solution
from marginfold.svm.row_terms import clip, gain, room, slack

# Relative gaps below this are rounding.
ROUNDING = 4e-15
_BLOCK = 64


class Squares(NamedTuple):
    """‖w‖², ‖v‖² and ‖w − v‖²."""

    weights: float
    dual_weights: float
    mismatch: float


@fast_jit
def certify(
    rows: Rows, problem: Problem, beta: Array, weights: Array, intercept: float
) -> Solution:
    """Measure a solver's result from scratch, in one pass. Overwrites `beta` and `weights`."""
    if problem.fit_intercept:
        balance(problem, beta)
    scores, dual_weights = read_rows(rows, beta, weights)
    squares = squared_norms(rows, weights, dual_weights)
    scale, intercept, dual, gap = assess(problem, beta, scores, intercept, squares)
    if scale != 1.0:
        set_multiple(scale, weights, weights)
    return Solution(beta, weights, dual_weights, scores, intercept, dual, gap, ZERO, 1.0, ZERO)


def primal_at_zero(problem: Problem) -> float:
    """Return the least objective with w = 0."""
    zeros = np.zeros(len(problem.targets))
    _, intercept, _, loss = assess(problem, zeros, zeros, 0.0, Squares(0.0, 0.0, 0.0))
    return loss + problem.total * intercept


@register_jitable
def allowed_gap(tol: float, gap: float, dual: float, null_objective: float) -> float:
    """Return the gap at which to stop.

    At tiny C even w = 0 has a small relative gap, so the gap must also be small beside all that
    can be gained over w = 0.
    """
    size = abs(dual + gap if gap < np.inf else dual)
    return max(tol * min(size, null_objective - dual), ROUNDING * size)


@fast_jit
def balance(problem: Problem, beta: Array) -> None:
    """Restore Σβ = total within the bounds, in place.

    Free rows share the change, as they lie on the margin and cost no slack. If they lack the
    room, other rows take the rest, one after another.
    """
    loss, lower, upper = problem.loss, problem.lower, problem.upper
    excess, space, magnitude = -problem.total, 0.0, 0.0
    for i in range(len(beta)):
        excess += beta[i]
        magnitude += abs(beta[i])
    if abs(excess) <= 0.1 * ROUNDING * magnitude:
        return
    for i in range(len(beta)):
        space += _spare(loss, beta[i], excess, lower[i], upper[i])
    share = np.copysign(min(1.0, abs(excess) / space) if space > 0.0 else 0.0, excess)
    for i in range(len(beta)):
        own = _spare(loss, beta[i], excess, lower[i], upper[i])
        beta[i] = clip(beta[i] - share * own, lower[i], upper[i])
    excess -= share * space
    for i in range(len(beta)):
        if abs(excess) <= ROUNDING * magnitude:
            return
        new = clip(beta[i] - excess, lower[i], upper[i])
        excess += new - beta[i]
        beta[i] = new


@inner_jit
def _spare(loss: Loss, beta: float, excess: float, lower: float, upper: float) -> float:
    """A free row may go all the way to zero, but no farther from it than its room."""
    own = room(loss, beta, lower, upper)
    own = own if own < np.inf else abs(beta)
    towards_zero = beta - max(lower, 0.0) if excess > 0.0 else min(upper, 0.0) - beta
    return towards_zero if (own > 0.0) & (towards_zero > own) else own


@fast_jit
def read_rows(rows: Rows, beta: Array, weights: Array) -> tuple[Array, Array]:
    """Return the scores and v."""
    # Each piece adds up a v of its own, which should cost little beside its rows.
    count = piece_count(rows.data.size, ENTRIES_IN_PIECE + 16 * len(weights))
    scores, sums = np.empty(len(beta)), np.zeros((count, len(weights)))
    lists = np.empty((count, _BLOCK), np.uint32), np.empty((count, _BLOCK))
    refresh(rows, weights)
    _read_runs(count, (rows, beta, weights, scores, sums, *lists))
    dual_weights = np.zeros(len(weights))
    for piece in range(count):
        add_multiple(1.0, sums[piece], dual_weights)
    return scores, dual_weights


@in_pieces
def _read_runs(
    piece: int,
    count: int,
    rows: Rows,
    beta: Array,
    weights: Array,
    scores: Array,
    sums: Array,
    indices: Array,
    multipliers: Array,
) -> None:
    run, index, factors = piece_of(piece, count, len(beta)), indices[piece], multipliers[piece]
    for start in range(run.start, run.stop, _BLOCK):
        size = min(_BLOCK, run.stop - start)
        for k in range(size):
            index[k] = start + k
        project(rows, index[:size], weights, scores[start:])
        n_used = np.uintp(0)
        for i in range(start, start + size):
            index[n_used], factors[n_used] = i, beta[i]
            n_used += np.uintp(beta[i] != 0.0)
        add_rows(rows, index[:n_used], factors, sums[piece])


@fast_jit
def squared_norms(rows: Any, weights: Array, dual_weights: Array) -> Squares:
    """Measure w and v, which are vectors for these rows."""
    difference = np.empty(len(weights))
    set_multiple(1.0, weights, difference)
    add_multiple(-1.0, dual_weights, difference)
    return Squares(
        inner(rows, weights, weights),
        inner(rows, dual_weights, dual_weights),
        abs(inner(rows, difference, difference)),
    )


@fast_jit
def assess(
    problem: Problem, beta: Array, scores: Array, intercept: float, squares: Squares
) -> tuple[float, float, float, float]:
    """Return a factor for w, the best intercept, D and P − D. `intercept` is a first guess.

    The factor is 1 unless w separates the classes and is better stretched until no row is inside
    the margin, as a hard margin requires. `scores` are multiplied by it.
    """
    loss, targets, lower, upper = problem.loss, problem.targets, problem.lower, problem.upper
    if problem.fit_intercept:
        intercept = best_intercept(problem, scores, intercept, 1e-3)

    dual, gap, n_wrong = -0.5 * squares.dual_weights, 0.5 * squares.mismatch, 0
    for i in range(len(targets)):
        value, diagonal = scores[i] + intercept, problem.diagonal[i]
        dual += gain(loss, beta[i], targets[i], diagonal)
        gap += slack(loss, beta[i], targets[i] - value, lower[i], upper[i], diagonal)
        n_wrong += (targets[i] * value <= 0.0) & (lower[i] < upper[i])
    if n_wrong or not loss.stretches:
        return 1.0, intercept, dual, gap

    least = 1.0
    for i in range(len(targets)):
        if lower[i] < upper[i]:
            least = min(least, targets[i] * (scores[i] + intercept))
    stretched_gap = max(0.5 * squares.weights / least**2 - dual, 0.0)
    if least == 1.0 or gap <= stretched_gap:
        return 1.0, intercept, dual, gap
    set_multiple(1.0 / least, scores, scores)
    return 1.0 / least, intercept / least, dual, stretched_gap
