"""The rows that the Newton iteration works on, and its loops over them."""

from typing import Any, NamedTuple

import numpy as np

from marginfold.rows.operations import add_multiple, add_rows, set_multiple
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import inner_jit
from marginfold.svm.marks import list_marked
from marginfold.svm.problem import Loss
from marginfold.svm.row_terms import beyond, clip, distance, gain, resting, rise_level, room, slack

# The rows of `Workspace.table`. Those before `_MOVES` last from step to step.
_TARGETS, _LOWER, _UPPER, _ANCHOR, _BETA, _RESIDUALS, _EARLIER, _REACH = range(8)
_WEIGHTS, _MOVES, _SCRATCH = range(8, 11)


class Workspace(NamedTuple):
    """All the arrays of the iteration.

    `weights` is w, `gradient` is w − v, and `beta` and `reach` hold every row's multiplier and
    relative norm. `free` lists the free rows. `numbers` and `table` hold the columns of `Active`.
    """

    weights: Array
    gradient: Array
    direction: Array
    beta: Array
    reach: Array
    free: Array
    numbers: Array
    table: Array


class Active(NamedTuple):
    """One entry for each active row. `numbers` holds row numbers.

    `anchor` is the proximal centre βᵏ, `earlier` is the residual when the anchor was set, and
    `moves` is its change along the Newton direction. `row_weights` are 1 unless the loss has a
    diagonal.
    """

    numbers: Array
    free: Array
    targets: Array
    lower: Array
    upper: Array
    anchor: Array
    beta: Array
    residuals: Array
    earlier: Array
    reach: Array
    row_weights: Array
    moves: Array
    scratch: Array


def new_workspace(reach: Array, n_weights: int) -> Workspace:
    """Return room for all rows to be active, and one more."""
    size = len(reach) + 1
    weights, gradient, direction = np.empty(n_weights), np.empty(n_weights), np.empty(n_weights)
    lists = np.empty(size, np.uint32), np.empty(size, np.uint32)
    table = np.empty((_SCRATCH + 1, size))
    return Workspace(weights, gradient, direction, np.empty(len(reach)), reach, *lists, table)


@inner_jit
def active_rows(work: Workspace, size: int) -> Active:
    """Name the first `size` entries of each column."""
    table = work.table
    return Active(
        work.numbers[:size],
        work.free,
        table[_TARGETS, :size],
        table[_LOWER, :size],
        table[_UPPER, :size],
        table[_ANCHOR, :size],
        table[_BETA, :size],
        table[_RESIDUALS, :size],
        table[_EARLIER, :size],
        table[_REACH, :size],
        table[_WEIGHTS, :size],
        table[_MOVES, :size],
        table[_SCRATCH, :size],
    )


@inner_jit
def set_point(work: Workspace, weights: Array, dual_weights: Array) -> None:
    """Start from this w and v."""
    set_multiple(1.0, weights, work.weights)
    set_multiple(1.0, weights, work.gradient)
    add_multiple(-1.0, dual_weights, work.gradient)


@inner_jit
def _proximal(loss: Loss, sigma: float, anchor: float, r: float, weight: float) -> float:
    """Return β(r) before it is clipped. With a diagonal, σ is for each unit of the row's weight."""
    if loss.softness > 0.0:
        return anchor * (1.0 - sigma * loss.softness / loss.C) + sigma * weight * r
    return beyond(anchor + sigma * r, sigma * loss.epsilon)


@inner_jit
def update_multipliers(
    rows: Any, loss: Loss, active: Active, sigma: float, keep_free: bool, gradient: Array
) -> tuple[float, float, int]:
    """Set β = β(r) and list the free rows; update w − v from the rows that changed.

    With `keep_free`, the rows that are free at the anchor stay free, unclipped, and no other
    moves. The Newton step from there is exact if the free rows do not change.

    Returns the changes in Σ g(β) and Σβ, and the number of free rows.
    """
    beta, changes = active.beta, active.scratch
    gained, imbalance = _set_multipliers(loss, active, sigma, keep_free)
    n_changed = _list_rows(active)
    add_rows(rows, active.free[:n_changed], changes, gradient)
    judged, rooms = active.anchor if keep_free else beta, active.scratch
    for k in range(len(beta)):
        rooms[k] = room(loss, judged[k], active.lower[k], active.upper[k])
    return gained, imbalance, _list_rows(active)


@inner_jit
def _list_rows(active: Active) -> int:
    """Put the numbers of the rows that are marked in `scratch` into `free`, and count them."""
    count = list_marked(active.scratch, active.free)
    for k in range(count):
        active.free[k] = active.numbers[active.free[k]]
    return count


@inner_jit
def _set_multipliers(
    loss: Loss, active: Active, sigma: float, keep_free: bool
) -> tuple[float, float]:
    beta, changes, gained, imbalance = active.beta, active.scratch, 0.0, 0.0
    for k in range(len(beta)):
        anchor, lower, upper = active.anchor[k], active.lower[k], active.upper[k]
        r, target, diagonal = active.residuals[k], active.targets[k], diagonal_of(loss, active, k)
        if keep_free:
            moved = anchor + sigma * (r - rise_level(loss.epsilon, anchor))
            new = moved if room(loss, anchor, lower, upper) > 0.0 else anchor
        else:
            new = clip(_proximal(loss, sigma, anchor, r, active.row_weights[k]), lower, upper)
        gained += gain(loss, new, target, diagonal) - gain(loss, beta[k], target, diagonal)
        changes[k], beta[k] = beta[k] - new, new
        imbalance -= changes[k]
    return gained, imbalance


@inner_jit
def diagonal_of(loss: Loss, active: Active, k: int) -> float:
    """Return the diagonal of an active row."""
    return loss.softness / (loss.C * active.row_weights[k]) if loss.softness > 0.0 else 0.0


@inner_jit
def measure(loss: Loss, active: Active, gained: float) -> tuple[float, float]:
    """Return the slack and ‖β − βᵏ‖². `gained` is Σ g(β).

    If the classes are separated, stretching w removes a violation r for about r × Σ|β|, however
    large C is. Otherwise some |β| is C, and this cap on the price does nothing.
    """
    cap = 2.0 * abs(gained) + 1e-300 if loss.stretches else np.inf
    total = squared = 0.0
    for k in range(len(active.beta)):
        beta, lower, upper = active.beta[k], active.lower[k], active.upper[k]
        lower, upper = lower if lower > -cap else -cap, upper if upper < cap else cap
        total += slack(loss, beta, active.residuals[k], lower, upper, diagonal_of(loss, active, k))
        squared += (beta - active.anchor[k]) ** 2
    return total, squared


@inner_jit
def line_search(
    loss: Loss, active: Active, sigma: float, slope: float, curvature: float, most: float
) -> float:
    """Return the best step length up to `most`.

    Along the direction, the objective's slope is slope + t × curvature + Σ (βᵢ(t) − βᵢ) movesᵢ,
    which is piecewise linear and rising. Newton steps find its root, inside a bracket.
    """
    low, high, length = 0.0, most, min(1.0, most)
    for _ in range(120):
        value, rise = _slope_at(loss, active, sigma, length)
        value, rise = value + slope + length * curvature, sigma * rise + curvature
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
def _slope_at(loss: Loss, active: Active, sigma: float, length: float) -> tuple[float, float]:
    value = rise = 0.0
    for k in range(len(active.beta)):
        move, weight = active.moves[k], active.row_weights[k] if loss.softness > 0.0 else 1.0
        new = _proximal(loss, sigma, active.anchor[k], active.residuals[k] + length * move, weight)
        beta = clip(new, active.lower[k], active.upper[k])
        value += (beta - active.beta[k]) * move
        rise += weight * move * move if (beta == new) & (new != 0.0) else 0.0
    return value, rise


@inner_jit
def move_anchor(active: Active) -> float:
    """Set βᵏ⁺¹ = β. Return how far the margins have moved since βᵏ, as a root mean square."""
    total = 0.0
    for k in range(len(active.beta)):
        active.anchor[k] = active.beta[k]
        total += (active.residuals[k] - active.earlier[k]) ** 2
        active.earlier[k] = active.residuals[k]
    return np.sqrt(total / max(len(active.beta), 1))


@inner_jit
def shrink(
    loss: Loss, active: Active, work: Workspace, width: float, fewest: int
) -> tuple[int, float]:
    """Drop the rows that rest where they should, over `width` from the margin, if that pays.

    The width grows as needed to leave `fewest` rows. Returns the number of rows left, and the
    width of the band that they fill, which is infinite if none was dropped.
    """
    keep, size = active.scratch, len(active.beta)
    for _ in range(4):
        n_kept = 0
        for k in range(size):
            r = active.residuals[k]
            rests = active.beta[k] == resting(loss, r, active.lower[k], active.upper[k])
            keep[k] = not (rests & (distance(loss, r) > width * active.reach[k]))
            n_kept += keep[k] != 0.0
        if n_kept >= fewest:
            break
        width *= max(1.5, fewest / (n_kept + 1.0)) if n_kept * 8 > fewest else 8.0
    if not fewest <= n_kept < 0.8 * size:
        return size, np.inf
    for k in range(size):
        work.beta[active.numbers[k]] = active.beta[k]
    places = active.free[: list_marked(keep, active.free)]
    for k in range(n_kept):
        active.numbers[k] = active.numbers[places[k]]
    for column in range(_MOVES if loss.softness > 0.0 else _WEIGHTS):
        values = work.table[column]
        for k in range(n_kept):
            values[k] = values[places[k]]
    if loss.softness > 0.0:  # Free rows lie anywhere, and say nothing about the band.
        return n_kept, width
    spread = 0.0
    for k in range(n_kept):
        spread += min(distance(loss, active.residuals[k]), 1.0)
    return n_kept, max(width, 2.0 * spread / n_kept)
