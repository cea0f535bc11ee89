"""Dual coordinate descent: βᵢ ← clip(βᵢ + rᵢ/‖xᵢ‖²), in random order, with shrinking.

This is Yang and Xu's solver, with two additions. For the free intercept, Σβ = total enters as an
augmented Lagrangian whose multiplier b is updated after each sweep, and the rows are centred
implicitly. And every few sweeps, β leaps on along its path with Nesterov's momentum.
"""

from typing import NamedTuple

import numpy as np

from marginfold.rows.operations import add_row, dot, inner, prefetch, set_multiple, shift
from marginfold.rows.records import Rows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit, inner_jit
from marginfold.runtime.tasks import stop_flag
from marginfold.svm.certificate import allowed_gap
from marginfold.svm.problem import Loss, Problem, Round, Solution, Step
from marginfold.svm.row_terms import beyond, clip, distance, gain, resting, room, slack

# The penalty on Σβ is this share of a typical squared norm. At small C it must be more: enough
# that an imbalance of this share of all the bounds moves b across the margin.
_PENALTY, _IMBALANCE_FOR_MARGIN = 0.05, 0.05
# A resting row is dropped at this many times the last sweep's typical violation.
_CAUTION = 2.0
# Fewer sweeps would not damp the noise that a leap amplifies.
_SWEEPS_FOR_LEAP = 2
_FIRST_LEAP = 6


class _Dual(NamedTuple):
    """The multipliers with what a step needs of the problem, and v."""

    loss: Loss
    targets: Array
    lower: Array
    upper: Array
    diagonal: Array
    beta: Array
    weights: Array
    sums: Array


# The entries of `sums`: Σ g(β), Σβ − total, and the product of v with the mean row.
_GAIN, _IMBALANCE, _OFFSET = range(3)


def descend(rows: Rows, problem: Problem, start: Solution, this: Round, max_passes: float) -> Step:
    """Sweep until the gap looks small enough, or has fallen a hundredfold."""
    beta, weights = start.beta.copy(), start.dual_weights.copy()
    result = _descend(rows, problem, beta, weights, start.intercept, this, max_passes, stop_flag())
    return Step(beta, weights, *result)


@fast_jit
def _descend(
    rows: Rows,
    problem: Problem,
    beta: Array,
    weights: Array,
    intercept: float,
    this: Round,
    max_passes: float,
    stop: Array,
) -> tuple[float, int, float, bool]:
    loss, lower, upper, sums = problem.loss, problem.lower, problem.upper, np.zeros(3)
    dual = _Dual(loss, problem.targets, lower, upper, problem.diagonal, beta, weights, sums)
    n_samples, fit_intercept = len(beta), problem.fit_intercept
    order, n_active = np.empty(n_samples, np.uint32), 0
    mean_norm = typical = capacity = 0.0
    for i in range(n_samples):
        order[n_active] = i
        n_active += lower[i] < upper[i]
        capacity += upper[i] - lower[i]
        sums[_GAIN] += gain(loss, beta[i], dual.targets[i], dual.diagonal[i])
        sums[_OFFSET] += beta[i] * shift(rows, i)
        mean_norm += shift(rows, i) / n_samples
        typical += rows.norms[i] / n_samples
    intercept += sums[_OFFSET]
    typical, capacity = typical if typical > 0.0 else 1.0, min(capacity, problem.capacity)
    n_movable, span = n_active, capacity / max(n_active, 1)
    penalty = max(_PENALTY * typical, 1.0 / (_IMBALANCE_FOR_MARGIN * capacity + 1e-300))
    penalty *= fit_intercept
    before_leap, after_leap = np.empty(n_samples), np.empty(n_samples)
    set_multiple(1.0, beta, before_leap)
    set_multiple(1.0, beta, after_leap)

    threshold = first_gap = allowed = np.inf
    draw, settled = np.uint64(this.number + 1), False
    n_sweeps = n_read = n_leaps = 0
    while n_sweeps < this.max_iter and n_read <= max_passes * n_samples and not stop[0]:
        if n_sweeps % _SWEEPS_FOR_LEAP == 0 and n_sweeps >= _FIRST_LEAP:
            n_leaps = _leap(rows, dual, order[:n_active], before_leap, after_leap, n_leaps)
        draw = _shuffle(order[:n_active], draw)
        n_sweeps, n_read = n_sweeps + 1, n_read + n_active
        ceiling = 2.0 * abs(sums[_GAIN]) + 1.0 / typical if loss.stretches else np.inf
        n_active, gap, violation, spare = _sweep(
            rows, dual, order[:n_active], intercept, mean_norm, penalty, threshold, ceiling
        )
        intercept += penalty * sums[_IMBALANCE]
        # What the free rows cannot absorb of it will cost slack, and b has farther to go.
        excess = max(abs(sums[_IMBALANCE]) * fit_intercept - spare, 0.0)
        gap += excess
        if excess > 2.0 * span:
            n_active, threshold = n_movable, np.inf
        elif this.shrinking:
            threshold = _CAUTION * (np.sqrt(violation / max(n_active, 1)) + penalty * excess)

        # With many features, ‖v‖² costs more than a sweep over a few rows.
        if n_sweeps < 8 or n_sweeps % 8 == 0 or gap <= allowed:
            objective = sums[_GAIN] - 0.5 * inner(rows, weights, weights)
            allowed = allowed_gap(this.tol, gap, objective, problem.null_objective)
        first_gap = gap if n_sweeps == 1 else first_gap
        # After a hundredfold gain, dropped rows get their check, and screening a smaller ball.
        if settled := gap <= allowed or (gap < 0.01 * first_gap and n_sweeps >= 16):
            break
    return intercept - sums[_OFFSET], n_sweeps, n_read / n_samples, settled


@inner_jit
def _sweep(
    rows: Rows,
    dual: _Dual,
    order: Array,
    intercept: float,
    mean_norm: float,
    penalty: float,
    threshold: float,
    ceiling: float,
) -> tuple[int, float, float, float]:
    """Update each row of `order`, and move to its front those that are not far at rest.

    Returns their number, the slack that was seen, with bounds capped at `ceiling`, the sum of the
    squared violations, and the sum of the multipliers' room.
    """
    loss, beta, sums = dual.loss, dual.beta, dual.sums
    n_kept, gap, violation, spare = 0, 0.0, 0.0, 0.0
    for k in range(len(order)):
        prefetch(rows, order[min(k + 2, len(order) - 1)])
        i = order[k]
        score = dot(rows, i, dual.weights) - sums[_OFFSET]
        score += sums[_IMBALANCE] * (mean_norm - shift(rows, i) + penalty)
        r, now, lower, upper = (
            dual.targets[i] - score - intercept,
            beta[i],
            dual.lower[i],
            dual.upper[i],
        )
        rests = now == resting(loss, r, lower, upper)
        order[k], order[n_kept] = order[n_kept], i
        n_kept += not (rests & (distance(loss, r) > threshold))
        if not rests:
            diagonal, cap = dual.diagonal[i] if loss.softness > 0.0 else 0.0, max(ceiling, abs(now))
            gap += slack(loss, now, r, max(lower, -cap), min(upper, cap), diagonal)
            violation += distance(loss, r - diagonal * now) ** 2
            rate = 1.0 / max(rows.norms[i] + penalty + diagonal, 1e-100)
            new = clip(beyond(now + rate * (r - diagonal * now), rate * loss.epsilon), lower, upper)
            _move(rows, dual, i, new)
            spare += room(loss, new, lower, upper)
    return n_kept, gap, violation, spare


@inner_jit
def _leap(rows: Rows, dual: _Dual, order: Array, before: Array, after: Array, n_leaps: int) -> int:
    """Carry the free multipliers on along their last step. Return the count of leaps in a row.

    The momentum starts again if the sweeps went against the last leap.
    """
    agreement = 0.0
    for i in order:
        agreement += (dual.beta[i] - after[i]) * (dual.beta[i] - before[i])
    n_leaps = n_leaps if agreement > 0.0 else 0
    for i in order:
        now = dual.beta[i]
        new = now + n_leaps / (n_leaps + 3.0) * (now - before[i])
        crosses_kink = dual.loss.epsilon > 0.0 and new * now <= 0.0
        if dual.lower[i] < new < dual.upper[i] and new != now and not crosses_kink:
            _move(rows, dual, i, new)
        before[i], after[i] = now, dual.beta[i]
    return n_leaps + 1


@inner_jit
def _move(rows: Rows, dual: _Dual, i: int, new: float) -> None:
    loss, old, target = dual.loss, dual.beta[i], dual.targets[i]
    diagonal = dual.diagonal[i] if loss.softness > 0.0 else 0.0
    dual.beta[i] = new
    add_row(rows, i, new - old, dual.weights)
    dual.sums[_GAIN] += gain(loss, new, target, diagonal) - gain(loss, old, target, diagonal)
    dual.sums[_IMBALANCE] += new - old
    dual.sums[_OFFSET] += (new - old) * shift(rows, i)


@inner_jit
def _shuffle(order: Array, draw: np.uint64) -> np.uint64:
    """Shuffle with Knuth's linear congruential generator, so that results repeat exactly."""
    for k in range(len(order) - 1, 0, -1):
        draw = draw * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        j = ((draw >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32)
        order[k], order[j] = order[j], order[k]
    return draw
