"""Dual coordinate descent: αᵢ ← clip(αᵢ + uᵢ/‖xᵢ‖²), in random order, with shrinking.

This is Yang and Xu's solver. For the free intercept, Σαy = 0 enters as an augmented Lagrangian
whose multiplier b is updated after each sweep, and the rows are centred implicitly.
"""

import numpy as np

from marginfold.rows.operations import add_row, dot, inner, prefetch, set_multiple, shift
from marginfold.rows.records import Rows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit, inner_jit
from marginfold.runtime.tasks import stop_flag
from marginfold.svm.certificate import allowed_gap, clip, row_slack
from marginfold.svm.problem import Problem, Round, Solution, Step

KNOBS = np.array([0.05, 2.0, 1.0, 1.0])


def descend(problem: Problem, start: Solution, this: Round, max_passes: float) -> Step:
    """Sweep until the gap looks small enough, or has fallen a hundredfold."""
    point = start.alpha, start.dual_weights, start.intercept
    return Step(*_descend(*problem, point, this, max_passes, stop_flag(), KNOBS))


@fast_jit
def _descend(
    rows: Rows,
    signs: Array,
    lower: Array,
    upper: Array,
    fit_intercept: bool,
    start: tuple[Array, Array, float],
    this: Round,
    max_passes: float,
    stop: Array,
    K: Array,
) -> tuple[Array, Array, float, int, float]:
    n_samples = len(signs)
    alpha, weights, intercept = np.empty(n_samples), np.empty(len(start[1])), start[2]
    set_multiple(1.0, start[0], alpha)
    set_multiple(1.0, start[1], weights)
    order, n_movable = np.empty(n_samples, np.uint32), 0
    # With the mean row m: `mean_norm` is m·m, and `offset` is v·m.
    total = offset = mean_norm = typical = imbalance = 0.0
    for i in range(n_samples):
        order[n_movable] = i
        n_movable += lower[i] < upper[i]
        total += alpha[i]
        offset += alpha[i] * signs[i] * shift(rows, i)
        mean_norm += shift(rows, i) / n_samples
        typical += rows.norms[i] / n_samples
    intercept += offset
    penalty = K[0] * (typical if typical > 0.0 else 1.0) if fit_intercept else 0.0

    n_active, threshold, draw = n_movable, np.inf, np.uint64(this.number + 1)
    n_sweeps = n_read = 0
    first_slack = last_gap = np.inf
    while n_sweeps < this.max_iter and not stop[0]:
        draw = _shuffle(order[:n_active], draw)
        swept, n_active = n_active, 0
        slack = violation = 0.0
        ceiling = 2.0 * abs(total) + 1.0 / (typical + 1e-300)
        for k in range(swept):
            prefetch(rows, order[min(k + 2, swept - 1)])
            i = order[k]
            own_shift = shift(rows, i)
            score = dot(rows, i, weights) - offset + imbalance * (mean_norm - own_shift + penalty)
            u = 1.0 - signs[i] * (score + intercept)
            resting = alpha[i] == (upper[i] if u > 0.0 else lower[i])
            if not (resting and abs(u) > threshold):
                order[k], order[n_active] = order[n_active], i
                n_active += 1
            if resting:
                continue
            slack += row_slack(alpha[i], u, lower[i], min(upper[i], max(ceiling, alpha[i])))
            violation += u * u
            new = clip(alpha[i] + K[3] * u / (rows.norms[i] + penalty + 1e-300), lower[i], upper[i])
            change, alpha[i] = new - alpha[i], new
            add_row(rows, i, change * signs[i], weights)
            total += change
            imbalance += change * signs[i] * fit_intercept
            offset += change * signs[i] * own_shift
        intercept += penalty * imbalance
        n_sweeps, n_read = n_sweeps + 1, n_read + swept

        if n_sweeps < 8 or n_sweeps % 4 == 0 or slack <= last_gap:
            dual = total - 0.5 * inner(rows, weights, weights)
            last_gap = allowed_gap(this.tol, slack, dual, this.null_objective)
        if slack <= K[2] * last_gap:
            break
        if n_read > max_passes * n_samples:
            break
        first_slack = slack if n_sweeps == 1 else first_slack
        if slack < 0.01 * first_slack and n_sweeps >= 16:
            break  # Dropped rows get their check, and screening gets a smaller ball.
        if this.shrinking:
            threshold = K[1] * np.sqrt(violation / max(n_active, 1))
    return alpha, weights, intercept - offset, n_sweeps, n_read / n_samples


@inner_jit
def _shuffle(order: Array, draw: np.uint64) -> np.uint64:
    """Shuffle with Knuth's linear congruential generator, so that results repeat exactly."""
    for k in range(len(order) - 1, 0, -1):
        draw = draw * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        j = ((draw >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32)
        order[k], order[j] = order[j], order[k]
    return draw
