"""Dual coordinate descent: αᵢ ← clip(αᵢ + uᵢ/‖xᵢ‖²), in random order, with shrinking.

This is Yang and Xu's solver, with two additions. For the free intercept, Σαy = 0 enters as an
augmented Lagrangian whose multiplier b is updated after each sweep, and the rows are centred
implicitly. And every few sweeps, α leaps on along its path with Nesterov's momentum.
"""

from typing import NamedTuple

import numpy as np

from marginfold.rows.operations import add_row, dot, inner, prefetch, set_multiple, shift
from marginfold.rows.records import Rows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit, inner_jit
from marginfold.runtime.tasks import stop_flag
from marginfold.svm.certificate import allowed_gap, clip, row_slack
from marginfold.svm.problem import Problem, Round, Solution, Step

# The penalty on Σαy is this share of a typical squared norm. At small C it must be more: enough
# that an imbalance of this share of all the bounds moves b across the margin.
_PENALTY, _IMBALANCE_FOR_MARGIN = 0.05, 0.05
# A resting row is dropped at this many times the last sweep's typical violation.
_CAUTION = 2.0
# Fewer sweeps would not damp the noise that a leap amplifies.
_SWEEPS_FOR_LEAP = 2
_FIRST_LEAP = 6


class _Dual(NamedTuple):
    """The multipliers with their bounds, and v."""

    signs: Array
    lower: Array
    upper: Array
    alpha: Array
    weights: Array
    sums: Array


# The entries of `sums`: Σα, Σαy, and the product of v with the mean row.
_TOTAL, _IMBALANCE, _OFFSET = range(3)


def descend(problem: Problem, start: Solution, this: Round, max_passes: float) -> Step:
    """Sweep until the gap looks small enough, or has fallen a hundredfold."""
    rows, signs, lower, upper, fit_intercept = problem
    dual = _Dual(signs, lower, upper, start.alpha.copy(), start.dual_weights.copy(), np.zeros(3))
    result = _descend(rows, dual, fit_intercept, start.intercept, this, max_passes, stop_flag())
    return Step(dual.alpha, dual.weights, *result)


@fast_jit
def _descend(
    rows: Rows,
    dual: _Dual,
    fit_intercept: bool,
    intercept: float,
    this: Round,
    max_passes: float,
    stop: Array,
) -> tuple[float, int, float, bool]:
    n_samples, alpha, sums = len(dual.alpha), dual.alpha, dual.sums
    order, n_active = np.empty(n_samples, np.uint32), 0
    mean_norm = typical = capacity = 0.0
    for i in range(n_samples):
        order[n_active] = i
        n_active += dual.lower[i] < dual.upper[i]
        sums[_TOTAL] += alpha[i]
        capacity += dual.upper[i] - dual.lower[i]
        sums[_OFFSET] += alpha[i] * dual.signs[i] * shift(rows, i)
        mean_norm += shift(rows, i) / n_samples
        typical += rows.norms[i] / n_samples
    intercept += sums[_OFFSET]
    typical = typical if typical > 0.0 else 1.0
    n_movable, span = n_active, capacity / max(n_active, 1)
    penalty = max(_PENALTY * typical, 1.0 / (_IMBALANCE_FOR_MARGIN * capacity + 1e-300))
    penalty *= fit_intercept
    before_leap, after_leap = np.empty(n_samples), np.empty(n_samples)
    set_multiple(1.0, alpha, before_leap)
    set_multiple(1.0, alpha, after_leap)

    threshold = first_slack = allowed = np.inf
    draw, settled = np.uint64(this.number + 1), False
    n_sweeps = n_read = n_leaps = 0
    while n_sweeps < this.max_iter and n_read <= max_passes * n_samples and not stop[0]:
        if n_sweeps % _SWEEPS_FOR_LEAP == 0 and n_sweeps >= _FIRST_LEAP:
            n_leaps = _leap(rows, dual, order[:n_active], before_leap, after_leap, n_leaps)
        draw = _shuffle(order[:n_active], draw)
        n_sweeps, n_read = n_sweeps + 1, n_read + n_active
        ceiling = 2.0 * abs(sums[_TOTAL]) + 1.0 / typical
        n_active, slack, violation, room = _sweep(
            rows, dual, order[:n_active], intercept, mean_norm, penalty, threshold, ceiling
        )
        intercept += penalty * sums[_IMBALANCE]
        # What the free rows cannot absorb of Σαy will cost slack, and b has farther to go.
        excess = max(abs(sums[_IMBALANCE]) * fit_intercept - room, 0.0)
        slack += excess
        if excess > 2.0 * span:
            n_active, threshold = n_movable, np.inf
        elif this.shrinking:
            threshold = _CAUTION * (np.sqrt(violation / max(n_active, 1)) + penalty * excess)

        # With many features, ‖v‖² costs more than a sweep over a few rows.
        if n_sweeps < 8 or n_sweeps % 8 == 0 or slack <= allowed:
            objective = sums[_TOTAL] - 0.5 * inner(rows, dual.weights, dual.weights)
            allowed = allowed_gap(this.tol, slack, objective, this.null_objective)
        first_slack = slack if n_sweeps == 1 else first_slack
        # After a hundredfold gain, dropped rows get their check, and screening a smaller ball.
        if settled := slack <= allowed or (slack < 0.01 * first_slack and n_sweeps >= 16):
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

    Returns their number, the slack that was seen, with upper bounds capped at `ceiling`, the sum
    of the squared violations, and the sum of the multipliers' distances from a bound.
    """
    signs, lower, upper, alpha, weights, sums = dual
    n_kept, slack, violation, room = 0, 0.0, 0.0, 0.0
    for k in range(len(order)):
        prefetch(rows, order[min(k + 2, len(order) - 1)])
        i = order[k]
        score = dot(rows, i, weights) - sums[_OFFSET]
        score += sums[_IMBALANCE] * (mean_norm - shift(rows, i) + penalty)
        u = 1.0 - signs[i] * (score + intercept)
        resting = alpha[i] == (upper[i] if u > 0.0 else lower[i])
        order[k], order[n_kept] = order[n_kept], i
        n_kept += not (resting & (abs(u) > threshold))
        if not resting:
            slack += row_slack(alpha[i], u, lower[i], min(upper[i], max(ceiling, alpha[i])))
            violation += u * u
            curvature = max(rows.norms[i] + penalty, 1e-100)
            _move(rows, dual, i, clip(alpha[i] + u / curvature, lower[i], upper[i]))
            room += min(alpha[i] - lower[i], upper[i] - alpha[i])
    return n_kept, slack, violation, room


@inner_jit
def _leap(rows: Rows, dual: _Dual, order: Array, before: Array, after: Array, n_leaps: int) -> int:
    """Carry the free multipliers on along their last step. Return the count of leaps in a row.

    The momentum starts again if the sweeps went against the last leap.
    """
    agreement = 0.0
    for i in order:
        agreement += (dual.alpha[i] - after[i]) * (dual.alpha[i] - before[i])
    n_leaps = n_leaps if agreement > 0.0 else 0
    for i in order:
        now = dual.alpha[i]
        new = now + n_leaps / (n_leaps + 3.0) * (now - before[i])
        if dual.lower[i] < new < dual.upper[i] and new != now:
            _move(rows, dual, i, new)
        before[i], after[i] = now, dual.alpha[i]
    return n_leaps + 1


@inner_jit
def _move(rows: Rows, dual: _Dual, i: int, new: float) -> None:
    change = new - dual.alpha[i]
    dual.alpha[i] = new
    add_row(rows, i, change * dual.signs[i], dual.weights)
    dual.sums[_TOTAL] += change
    dual.sums[_IMBALANCE] += change * dual.signs[i]
    dual.sums[_OFFSET] += change * dual.signs[i] * shift(rows, i)


@inner_jit
def _shuffle(order: Array, draw: np.uint64) -> np.uint64:
    """Shuffle with Knuth's linear congruential generator, so that results repeat exactly."""
    for k in range(len(order) - 1, 0, -1):
        draw = draw * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        j = ((draw >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32)
        order[k], order[j] = order[j], order[k]
    return draw
