"""The rows that the Newton iteration works on, and its loops over them."""

from typing import Any, NamedTuple

import numpy as np

from marginfold.rows.operations import add_rows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import inner_jit
from marginfold.svm.certificate import clip, row_slack

N_COLUMNS = 9


class Active(NamedTuple):
    """One entry for each active row. `index` holds row numbers; `free` lists the free rows.

    `anchor` is the proximal centre αᵏ, `residuals` is u, `moves` is the change in u along the
    Newton direction, and `earlier` is u when the anchor was set. `table` holds the float columns.
    """

    index: Array
    free: Array
    table: Array
    signs: Array
    lower: Array
    upper: Array
    anchor: Array
    alpha: Array
    residuals: Array
    moves: Array
    earlier: Array
    scratch: Array


@inner_jit
def first_rows(index: Array, free: Array, table: Array, size: int) -> Active:
    """Name the columns of `table`, which has shape (N_COLUMNS, at least `size`)."""
    return Active(
        index[:size],
        free,
        table,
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
    active: Active, k: int, i: int, sign: float, lower: float, upper: float, alpha: float, u: float
) -> None:
    """Put row i in place k."""
    active.index[k], active.signs[k], active.lower[k], active.upper[k] = i, sign, lower, upper
    active.anchor[k] = active.alpha[k] = alpha
    active.residuals[k] = active.earlier[k] = u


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
        active.free[n_changed], changes[n_changed] = active.index[k], change
        n_changed += change != 0.0
    add_rows(rows, active.free[:n_changed], changes, gradient)
    judged = active.anchor if keep_free else alpha
    for k in range(len(alpha)):
        active.free[n_free] = active.index[k]
        n_free += (active.lower[k] < judged[k]) & (judged[k] < active.upper[k])
    return total, imbalance, n_free


@inner_jit
def measure(active: Active, ceiling: float) -> tuple[float, float]:
    """Return the slack, with upper bounds capped at `ceiling`, and ‖α − αᵏ‖²."""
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
def shrink(active: Active, reach: Array, width: float, fewest: int, alpha: Array) -> int:
    """Drop the rows that rest on the right bound, over width × reach from the margin.

    Their multipliers go to `alpha`. Returns the number of rows left. Nothing is dropped if that
    would leave under `fewest` rows, or save little.
    """
    keep, size = active.scratch, len(active.alpha)
    for _ in range(4):
        n_kept = 0
        for k in range(size):
            u = active.residuals[k]
            resting = active.alpha[k] == (active.upper[k] if u > 0.0 else active.lower[k])
            keep[k] = not (resting & (abs(u) > width * reach[active.index[k]]))
            n_kept += keep[k] != 0.0
        if n_kept >= fewest:
            break
        width *= max(1.5, fewest / (n_kept + 1.0)) if n_kept * 8 > fewest else 8.0
    if not fewest <= n_kept < 0.8 * size:
        return size
    n_kept = 0
    for k in range(size):
        alpha[active.index[k]] = active.alpha[k]
        active.free[n_kept] = k
        n_kept += keep[k] != 0.0
    places = active.free[:n_kept]
    for k in range(n_kept):
        active.index[k] = active.index[places[k]]
    for column in range(N_COLUMNS - 1):
        values = active.table[column]
        for k in range(n_kept):
            values[k] = values[places[k]]
    return n_kept
