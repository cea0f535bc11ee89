"""The rows that the Newton iteration works on, and its loops over them."""

from typing import Any, NamedTuple

import numpy as np

from marginfold.rows.operations import add_multiple, add_rows, set_multiple
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import inner_jit
from marginfold.svm.certificate import clip, row_slack

_N_COLUMNS = 9


class Workspace(NamedTuple):
    """All the arrays of the iteration.

    `weights` is w, `gradient` is w − v, and `alpha` and `reach` hold every row's multiplier and
    relative norm. `free` lists the free rows. `numbers` and `table` hold the columns of `Active`.
    """

    weights: Array
    gradient: Array
    direction: Array
    alpha: Array
    reach: Array
    free: Array
    numbers: Array
    table: Array


class Active(NamedTuple):
    """One entry for each active row. `numbers` holds row numbers.

    `anchor` is the proximal centre αᵏ, `residuals` is u, `earlier` is u when the anchor was set,
    and `moves` is the change in u along the Newton direction.
    """

    numbers: Array
    free: Array
    signs: Array
    lower: Array
    upper: Array
    anchor: Array
    alpha: Array
    residuals: Array
    earlier: Array
    moves: Array
    scratch: Array


def new_workspace(reach: Array, n_weights: int) -> Workspace:
    """Return room for all rows to be active, and one more."""
    size = len(reach) + 1
    weights, gradient, direction = np.empty(n_weights), np.empty(n_weights), np.empty(n_weights)
    lists = np.empty(size, np.uint32), np.empty(size, np.uint32)
    table = np.empty((_N_COLUMNS, size))
    return Workspace(weights, gradient, direction, np.empty(len(reach)), reach, *lists, table)


@inner_jit
def active_rows(work: Workspace, size: int) -> Active:
    """Name the first `size` entries of each column."""
    table = work.table
    return Active(
        work.numbers[:size],
        work.free,
        table[0, :size],
        table[1, :size],
        table[2, :size],
        table[3, :size],
        table[4, :size],
        table[5, :size],
        table[6, :size],
        table[7, :size],
        table[8, :size],
    )


@inner_jit
def set_row(
    work: Workspace, k: int, i: int, sign: float, lower: float, upper: float, alpha: float, u: float
) -> None:
    """Make row i the active row number k."""
    table, work.numbers[k] = work.table, i
    table[0, k], table[1, k], table[2, k] = sign, lower, upper
    table[3, k] = table[4, k] = alpha
    table[5, k] = table[6, k] = u


@inner_jit
def set_point(work: Workspace, weights: Array, dual_weights: Array) -> None:
    """Start from this w and v."""
    set_multiple(1.0, weights, work.weights)
    set_multiple(1.0, weights, work.gradient)
    add_multiple(-1.0, dual_weights, work.gradient)


@inner_jit
def update_multipliers(
    rows: Any, active: Active, sigma: float, keep_free: bool, gradient: Array
) -> tuple[float, float, int]:
    """Set α = clip(αᵏ + σu) and list the free rows; update w − v from the rows that changed.

    With `keep_free`, the rows that are free at the anchor stay free, unclipped, and no other
    moves. The Newton step from there is exact if the free rows do not change.

    Returns the changes in Σα and Σαy, and the number of free rows.
    """
    alpha, changes = active.alpha, active.scratch
    total = imbalance = 0.0
    for k in range(len(alpha)):
        anchor, lower, upper = active.anchor[k], active.lower[k], active.upper[k]
        target = anchor + sigma * active.residuals[k]
        kept = target if (lower < anchor) & (anchor < upper) else anchor
        new = kept if keep_free else clip(target, lower, upper)
        changes[k] = (alpha[k] - new) * active.signs[k]
        total += new - alpha[k]
        imbalance -= changes[k]
        alpha[k] = new
    n_free = n_changed = 0
    for k in range(len(alpha)):
        change = changes[k]
        active.free[n_changed], changes[n_changed] = active.numbers[k], change
        n_changed += change != 0.0
    add_rows(rows, active.free[:n_changed], changes, gradient)
    judged = active.anchor if keep_free else alpha
    for k in range(len(alpha)):
        active.free[n_free] = active.numbers[k]
        n_free += (active.lower[k] < judged[k]) & (judged[k] < active.upper[k])
    return total, imbalance, n_free


@inner_jit
def measure(active: Active, total: float) -> tuple[float, float]:
    """Return the slack and ‖α − αᵏ‖². `total` is Σα.

    If the classes are separated, stretching w removes a violation u for about u × Σα, however
    large C is. Otherwise some α is C, and this cap on the price does nothing.
    """
    ceiling = 2.0 * abs(total) + 1e-300 if active.lower[0] == 0.0 else np.inf
    slack = distance = 0.0
    for k in range(len(active.alpha)):
        alpha, upper = active.alpha[k], active.upper[k]
        upper = upper if upper < ceiling else ceiling
        slack += row_slack(alpha, active.residuals[k], active.lower[k], upper)
        distance += (alpha - active.anchor[k]) ** 2
    return slack, distance


@inner_jit
def line_search(active: Active, sigma: float, slope: float, curvature: float, most: float) -> float:
    """Return the best step length up to `most`.

    Along the direction, the objective's slope is slope + t × curvature + Σ (αᵢ(t) − αᵢ) movesᵢ,
    which is piecewise linear and rising. Newton steps find its root, inside a bracket.
    """
    low, high, length = 0.0, most, min(1.0, most)
    for _ in range(120):
        value, rise = slope + length * curvature, curvature
        for k in range(len(active.alpha)):
            move = active.moves[k]
            target = active.anchor[k] + sigma * (active.residuals[k] + length * move)
            alpha = clip(target, active.lower[k], active.upper[k])
            value += (alpha - active.alpha[k]) * move
            rise += sigma * move * move if alpha == target else 0.0
        if abs(value) <= 0.01 * abs(slope) or (value < 0.0 and length == most):
            return length
        low, high = (length, high) if value < 0.0 else (low, length)
        if low >= (1.0 - 1e-15) * high:
            break
        length -= value / rise
        if high == most and value < 0.0:
            length = min(length, 30.0 * low, most)
        elif not low < length < high:
            length = 0.1 * high if low == 0.0 else np.sqrt(low * high)
    return low


@inner_jit
def move_anchor(active: Active) -> float:
    """Set αᵏ⁺¹ = α. Return how far the margins have moved since αᵏ, as a root mean square."""
    total = 0.0
    for k in range(len(active.alpha)):
        active.anchor[k] = active.alpha[k]
        total += (active.residuals[k] - active.earlier[k]) ** 2
        active.earlier[k] = active.residuals[k]
    return np.sqrt(total / max(len(active.alpha), 1))


@inner_jit
def shrink(active: Active, work: Workspace, width: float, fewest: int) -> tuple[int, float]:
    """Drop the rows that rest on the right bound, over `width` from the margin, if that pays.

    The width grows as needed to leave `fewest` rows. Returns the number of rows left, and the
    width of the band that they fill, which is infinite if none was dropped.
    """
    keep, size = active.scratch, len(active.alpha)
    for _ in range(4):
        n_kept = 0
        for k in range(size):
            u = active.residuals[k]
            resting = active.alpha[k] == (active.upper[k] if u > 0.0 else active.lower[k])
            keep[k] = not (resting & (abs(u) > width * work.reach[active.numbers[k]]))
            n_kept += keep[k] != 0.0
        if n_kept >= fewest:
            break
        width *= max(1.5, fewest / (n_kept + 1.0)) if n_kept * 8 > fewest else 8.0
    if not fewest <= n_kept < 0.8 * size:
        return size, np.inf
    n_kept = 0
    for k in range(size):
        work.alpha[active.numbers[k]] = active.alpha[k]
        active.free[n_kept] = k
        n_kept += keep[k] != 0.0
    places = active.free[:n_kept]
    for k in range(n_kept):
        active.numbers[k] = active.numbers[places[k]]
    for column in range(_N_COLUMNS - 2):
        values = work.table[column]
        for k in range(n_kept):
            values[k] = values[places[k]]
    spread = 0.0
    for k in range(n_kept):
        spread += min(abs(active.residuals[k]), 1.0)
    return n_kept, max(width, 2.0 * spread / n_kept)
