"""The Newton iteration.

The outer loop is the proximal-point method on the dual, with centre αᵏ and step σ. For fixed αᵏ
and σ, α(w, b) = clip(αᵏ + σu) makes the primal piecewise quadratic, with gradient (w − v, −Σαy).
The inner loop minimises that by Newton steps with a line search.

Only w − v and the residuals u are needed, so rows that are not active cost nothing.
"""

from typing import Any, NamedTuple

import numpy as np

from marginfold.rows.operations import add_multiple, inner, project
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import inner_jit
from marginfold.svm.certificate import allowed_gap
from marginfold.svm.newton.active import (
    Active,
    first_rows,
    line_search,
    measure,
    move_anchor,
    shrink,
    update_multipliers,
)
from marginfold.svm.newton.systems import Request, find_direction


class Vectors(NamedTuple):
    """w, w − v and the direction; and for every row, its multiplier and relative norm."""

    weights: Array
    gradient: Array
    direction: Array
    alpha: Array
    reach: Array


class Goal(NamedTuple):
    """When to stop, and when to drop rows.

    A row is dropped once it is `caution` times farther from the margin than the margins last
    moved, while `fewest_rows` remain. `radius` is a typical row's norm.
    """

    tol: float
    null_objective: float
    max_steps: int
    fit_intercept: bool
    radius: float
    caution: float
    fewest_rows: int
    knobs: Array


class State(NamedTuple):
    """The scalars of the iteration. `move` is how far the margins are expected to move."""

    intercept: float
    total: float
    imbalance: float
    sigma: float
    move: float
    n_steps: int
    n_read: int
    converged: bool


@inner_jit
def iterate(
    rows: Any, system: Any, active: Active, vectors: Vectors, goal: Goal, state: State, stop: Array
) -> State:
    """Solve on the active rows. Overwrites `active` and `vectors`, and updates `system`.

    Returns early if the margins move so far that dropped rows may have crossed them.
    """
    intercept, total, imbalance, sigma, move, n_steps, n_read, converged = state
    weights, gradient, direction = vectors.weights, vectors.gradient, vectors.direction
    leeway = best_gap = anchor_slack = decrement = np.inf
    new_anchor, n_stalled = move < 1.0, 0
    K = goal.knobs
    n_inner = 0
    moved = 1.0

    while n_steps < goal.max_steps and n_stalled < 30 and not stop[0]:
        if new_anchor and len(active.index) > 1.25 * goal.fewest_rows:
            size = shrink(
                active, vectors.reach, goal.caution * move, goal.fewest_rows, vectors.alpha
            )
            if size < len(active.index):
                active = first_rows(active.index, active.free, active.table, size)
                leeway = min(leeway, K[0] * _narrowest(active, goal.caution * move))

        more, tilt, n_free = update_multipliers(
            rows, active, sigma, new_anchor and K[1] > 0, gradient
        )
        total, imbalance = total + more, (imbalance + tilt) * goal.fit_intercept

        if not (new_anchor and K[1] > 0):
            slack, distance = measure(
                active, 2.0 * abs(total) + 1e-300 if active.lower[0] == 0.0 else np.inf
            )
            squared = abs(inner(rows, gradient, gradient))
            mismatch = 0.5 * (np.sqrt(squared) + abs(imbalance) * goal.radius) ** 2
            dual = (
                total
                - 0.5 * (inner(rows, weights, weights) + squared)
                + inner(rows, weights, gradient)
                - intercept * imbalance
            )
            gap = slack + mismatch + abs(imbalance) * min(move, 1.0)
            allowed = allowed_gap(goal.tol, gap, dual, goal.null_objective)
            if gap <= allowed and n_steps > state.n_steps:
                converged = True
                break
            n_stalled = (
                n_stalled + 1
                if gap > 0.9 * best_gap and (best_gap < 1e-9 * dual or not moved > 1e-13)
                else 0
            )
            best_gap = min(best_gap, gap) if dual > 0 else best_gap

            solved = (
                min(decrement * K[2], 2.0 * mismatch + imbalance**2 / sigma)
                <= K[3] * distance / sigma
            )
            if solved and slack > 0.5 * allowed and not new_anchor:
                move = move_anchor(active)
                leeway -= move
                if leeway < 0.0:
                    break
                if slack > K[4] * anchor_slack:
                    sigma *= K[5] if n_inner > 1 else K[6]
                new_anchor, anchor_slack, decrement, n_inner = True, slack, np.inf, 0
                continue

        request = Request(active.free[:n_free], gradient, imbalance, sigma, goal.fit_intercept)
        step, read = find_direction(system, rows, request, direction, stop)
        size_of_move = _set_moves(rows, active, direction, step)
        slope = inner(rows, gradient, direction) - imbalance * step
        most = 2.0 * leeway / size_of_move if size_of_move > 0.0 else np.inf
        most_now = min(most, K[14]) if new_anchor and K[1] > 0 else most
        length = (
            line_search(active, sigma, slope, abs(inner(rows, direction, direction)), most_now)
            if slope < 0.0
            else 0.0
        )
        add_multiple(length, direction, weights)
        add_multiple(length, direction, gradient)
        add_multiple(length, active.moves, active.residuals)
        intercept += length * step
        decrement = np.inf if new_anchor and K[1] > 0 else -slope
        new_anchor, n_steps, n_read = False, n_steps + 1, n_read + read + len(active.index)
        n_inner += 1
        moved = length * size_of_move
        if K[8] > 0 and n_steps < 400:
            j = 25 + 9 * n_steps
            K[j], K[j + 1], K[j + 2], K[j + 3], K[j + 4], K[j + 5], K[j + 6], K[j + 7], K[j + 8] = (
                float(n_steps),
                float(len(active.index)),
                float(n_free),
                float(read),
                sigma,
                length,
                length * size_of_move,
                best_gap,
                leeway,
            )
        if length == most:
            move = min(2.0 * move, length * size_of_move)
            break

    if n_stalled >= 30:
        converged, sigma = True, 0.01 * sigma
    for k in range(len(active.index)):
        vectors.alpha[active.index[k]] = active.alpha[k] if converged else active.anchor[k]
    return State(intercept, total, imbalance, sigma, move, n_steps, n_read, converged)


@inner_jit
def _narrowest(active: Active, width: float) -> float:
    total = 0.0
    for k in range(len(active.index)):
        total += min(abs(active.residuals[k]), 1.0)
    return max(width, 2.0 * total / len(active.index))


@inner_jit
def _set_moves(rows: Any, active: Active, direction: Array, step: float) -> float:
    """Find how the residuals change along the direction. Return the root mean square."""
    moves, total = active.moves, 0.0
    project(rows, active.index, direction, moves)
    for k in range(len(moves)):
        moves[k] = -active.signs[k] * (moves[k] + step)
        total += moves[k] ** 2
    return np.sqrt(total / max(len(moves), 1))
