"""The Newton iteration.

The outer loop is the proximal-point method on the dual, with anchor βᵏ and step σ. For fixed βᵏ
and σ, β(r) = clip(βᵏ + σr) makes the primal piecewise quadratic, with gradient (w − v, total − Σβ).
The inner loop minimises that by Newton steps with a line search. A loss with a diagonal is smooth
already: at the largest σ the anchor drops out, and the inner loop solves the problem itself.

Only w − v and the residuals r are needed, so rows that are not active cost nothing.
"""

from typing import Any, NamedTuple

import numpy as np

from marginfold.rows.operations import add_multiple, inner, project
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import ZERO, in_place_jit, inner_jit
from marginfold.svm.certificate import allowed_gap
from marginfold.svm.newton.active import (
    Active,
    Workspace,
    active_rows,
    line_search,
    measure,
    move_anchor,
    shrink,
    update_multipliers,
)
from marginfold.svm.newton.start import load
from marginfold.svm.newton.systems import Equations, find_direction
from marginfold.svm.problem import Loss, Problem, Solution

# The anchor moves once the Newton decrement is under this share of ‖β − βᵏ‖²/σ.
_INNER_ACCURACY = 1.2
# σ grows unless the slack falls this fast without, since a new σ needs a new factor.
_GROWTH, _FAST = 3.5, 0.01
# The first step from an anchor assumes that no row changes sides, so trust it only this far.
_LONGEST_PREDICTION = 1.5
# An inner problem that takes this many steps has too large a σ.
_PATIENCE, _RETREAT = 24, 0.2
_STEPS_WITHOUT_GAIN = 30


class Limits(NamedTuple):
    """When to stop, and when to drop rows. `radius` is a typical row's norm.

    A row is dropped once it is `caution` times farther from the margin than the margins last
    moved, while `fewest_rows` remain.
    """

    tol: float
    max_steps: int
    radius: float
    caution: float
    fewest_rows: int


class End(NamedTuple):
    """`settled` says that the active rows are solved, or that rounding prevents it."""

    intercept: float
    sigma: float
    move: float
    n_steps: int
    n_read: int
    settled: bool


@in_place_jit
def iterate(
    rows: Any,
    system: Any,
    work: Workspace,
    problem: Problem,
    point: Solution,
    limits: Limits,
    move: float,
    sigma: float,
    stop: Array,
) -> End:
    """Solve from `point` in `work`, with a σ of at most `sigma`. Keeps `system` up to date.

    Returns early if the margins move so far that dropped rows may have crossed them.
    """
    start = load(work, problem, point, limits.radius, move, sigma)
    loss, n_active, intercept, sigma = problem.loss, start.n_active, point.intercept, start.sigma
    gained, imbalance, move = start.gained, start.imbalance, start.move
    largest_sigma = loss.C / loss.softness if loss.softness > 0.0 else np.inf
    active = active_rows(work, n_active)
    leeway = best_gap = anchor_slack = decrement = moved = np.inf
    at_anchor, settled = move < 1.0, False
    n_steps = n_read = n_idle = n_free = ZERO
    patience = deadline = _PATIENCE

    while n_active and n_steps < limits.max_steps and leeway > 0.0 and not stop[0]:
        if at_anchor and n_active > 1.25 * limits.fewest_rows:
            n_active, width = shrink(loss, active, work, limits.caution * move, limits.fewest_rows)
            active, leeway = active_rows(work, n_active), min(leeway, 0.5 * width)

        keep_free = at_anchor and loss.softness == 0.0
        more, tilt, n_free = update_multipliers(rows, loss, active, sigma, keep_free, work.gradient)
        gained, imbalance = gained + more, (imbalance + tilt) * problem.fit_intercept

        if not at_anchor:
            slack, distance = measure(loss, active, gained)
            mismatch, dual = _mismatch(
                rows, work, gained - intercept * imbalance, imbalance, limits
            )
            gap = slack + mismatch + abs(imbalance) * min(move, 1.0)
            allowed = allowed_gap(limits.tol, gap, dual, problem.null_objective)
            near_rounding = best_gap < 1e-9 * abs(dual) or not moved > 1e-13
            n_idle = n_idle + 1 if near_rounding and not gap < 0.9 * best_gap else 0
            best_gap = min(best_gap, gap)
            if settled := (gap <= allowed and n_steps > 0) or n_idle == _STEPS_WITHOUT_GAIN:
                break

            error = min(decrement, 4.0 * mismatch + 2.0 * imbalance**2 / sigma)
            if error <= _INNER_ACCURACY * distance / sigma and slack > 0.5 * allowed:
                move = move_anchor(active)
                growth = _GROWTH if slack > _FAST * anchor_slack else 1.0
                sigma = min(sigma * growth, largest_sigma)
                at_anchor, anchor_slack, leeway = True, slack, leeway - move
                deadline = n_steps + patience
                continue
            if n_steps >= deadline and slack <= mismatch:
                sigma, patience = _RETREAT * sigma, patience + _PATIENCE // 2
                deadline, decrement = n_steps + patience, np.inf
                continue

        equations = Equations(
            work.free[:n_free], work.gradient, imbalance, sigma, problem.fit_intercept
        )
        step, read = find_direction(system, rows, equations, work.direction, stop)
        slope = inner(rows, work.gradient, work.direction) - imbalance * step
        length, moved = _advance(
            rows, loss, active, work, step, sigma, slope, at_anchor, 2.0 * leeway
        )
        intercept += length * step
        decrement, at_anchor = np.inf if at_anchor else -slope, False
        n_steps, n_read = n_steps + 1, n_read + read + n_active
        if moved > 1.99 * leeway:
            move, leeway = min(2.0 * move, moved), 0.0

    # Between anchors, β follows every trial of w and can be far worse than the anchor.
    for k in range(n_active):
        work.beta[active.numbers[k]] = active.beta[k] if settled else active.anchor[k]
    # A large σ magnifies rounding, so a further attempt should use a smaller one.
    sigma *= 0.01 if n_idle == _STEPS_WITHOUT_GAIN else 1.0
    return End(intercept, sigma, move, n_steps, n_read, settled)


@inner_jit
def _mismatch(
    rows: Any, work: Workspace, linear_part: float, imbalance: float, limits: Limits
) -> tuple[float, float]:
    """Return ½‖w − v‖², allowing for the repair of Σβ, and the dual objective."""
    squared = abs(inner(rows, work.gradient, work.gradient))
    v_squared = inner(rows, work.weights, work.weights) + squared
    v_squared -= 2.0 * inner(rows, work.weights, work.gradient)
    return 0.5 * (
        np.sqrt(squared) + abs(imbalance) * limits.radius
    ) ** 2, linear_part - v_squared / 2


@inner_jit
def _advance(
    rows: Any,
    loss: Loss,
    active: Active,
    work: Workspace,
    step: float,
    sigma: float,
    slope: float,
    predicting: bool,
    farthest: float,
) -> tuple[float, float]:
    """Move to the best point along the direction. Return the length, and the margins' move."""
    direction, moves, squared = work.direction, active.moves, 0.0
    project(rows, active.numbers, direction, moves)
    for k in range(len(moves)):
        moves[k] = -(moves[k] + step)
        squared += moves[k] ** 2
    if not (slope < 0.0 and squared < np.inf):
        return 0.0, 0.0
    typical = np.sqrt(squared / len(moves))
    longest = min(farthest / typical, _LONGEST_PREDICTION if predicting else np.inf)
    length = line_search(
        loss, active, sigma, slope, abs(inner(rows, direction, direction)), longest
    )
    add_multiple(length, direction, work.weights)
    add_multiple(length, direction, work.gradient)
    add_multiple(length, moves, active.residuals)
    return length, length * typical
