"""Measure how far a state is from optimal, and choose the rows to work on next.

At the optimum there is a *level*, the intercept, that no β which may rise has a slope above, and
no β which may fall has a slope below.
"""

from typing import NamedTuple

import numpy as np

from marginfold.rows.kernel.matrix import Kernel
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit, inner_jit
from marginfold.svm.row_terms import fall_level, rise_level
from marginfold.svm.smo.steps import BETA, LOWER, SLOPE, UPPER

# A row at a bound is near the margin within this share of the violation.
_REACH = 0.3
# The shares of a working set that the free rows may fill, and that one neighbourhood fills.
_FREE_SHARE, _LOCAL_SHARE = 0.7, 0.75


class Violation(NamedTuple):
    """`size` is the steepest rising slope less the lowest falling one.

    `n_near` counts the rows that are free, violate the level, or nearly do.
    """

    size: float
    level: float
    n_free: int
    free_room: float  # The sum of the free rows' distances from their nearer bounds.
    n_near: int


@fast_jit
def violation_of(state: Array, epsilon: float, fit_intercept: bool, near: Array) -> Violation:
    """Measure a state, and mark the near rows."""
    slopes, beta, lower, upper = state[SLOPE], state[BETA], state[LOWER], state[UPPER]
    highest, lowest = (-np.inf, np.inf) if fit_intercept else (0.0, 0.0)
    total, room, n_free, n_near = 0.0, 0.0, 0, 0
    for t in range(len(slopes)):
        rising, falling = _slopes(slopes[t], beta[t], epsilon)
        highest = max(highest, rising if beta[t] < upper[t] else -np.inf)
        lowest = min(lowest, falling if beta[t] > lower[t] else np.inf)
        free = _is_free(beta[t], lower[t], upper[t])
        total += rising if free else 0.0
        room += min(upper[t] - beta[t], beta[t] - lower[t]) if free else 0.0
        n_free += free
    level = total / n_free if n_free else 0.5 * (highest + lowest)
    level = level if fit_intercept else 0.0
    margin = _REACH * min(highest - lowest, 1.0)
    for t in range(len(slopes)):
        rising, falling = _slopes(slopes[t], beta[t], epsilon)
        rises = (beta[t] < upper[t]) & (rising > level - margin)
        near[t] = rises | ((beta[t] > lower[t]) & (falling < level + margin))
        n_near += near[t]
    return Violation(highest - lowest, level, n_free, room, n_near)


@inner_jit
def _slopes(slope: float, beta: float, epsilon: float) -> tuple[float, float]:
    return slope - rise_level(epsilon, beta), slope - fall_level(epsilon, beta)


def working_set(
    kernel: Kernel,
    rows: Array,
    state: Array,
    epsilon: float,
    found: Violation,
    size: int,
    turn: int,
) -> Array:
    """Mark up to `size` rows: the free ones, and as many violators that would rise as fall.

    If the free rows do not fit, take those around one violator. The slowest directions of the
    dual are differences between close rows, which can move only in a set that holds them all.
    """
    chosen, keys = np.empty(len(rows), bool), np.empty((2, len(rows)))
    takes_free = found.n_free <= _FREE_SHARE * size
    centre = _rank(state, epsilon, found.level, takes_free, turn, chosen, keys)
    n_reserved = found.n_free if takes_free else int(_LOCAL_SHARE * size)
    half = (size - n_reserved) // 2
    chosen[keys.argpartition(half)[:, :half]] = True
    if not takes_free:
        others = ((np.minimum(*keys) <= 0.0) & ~chosen).nonzero()[0]
        if len(others) > n_reserved:
            products = kernel.block(rows[centre : centre + 1], rows[others])[0, : len(others)]
            distances = kernel.norms[rows[others]] - 2.0 * products
            others = others[distances.argpartition(n_reserved)[:n_reserved]]
        chosen[others] = True
    return chosen


@fast_jit
def _rank(
    state: Array,
    epsilon: float,
    level: float,
    takes_free: bool,
    turn: int,
    free: Array,
    keys: Array,
) -> int:
    """Give low keys to the rows that should rise, in `keys[0]`, and fall, in `keys[1]`.

    The worst violators lie close together and make a poor subproblem, so each violation is
    scaled by a pseudo-random factor. The worst pair always comes first, which ensures progress.
    Return the row with the lowest key before that.
    """
    slopes, beta, lower, upper = state[SLOPE], state[BETA], state[LOWER], state[UPPER]
    top = bottom = first = 0
    highest, lowest, least = -np.inf, np.inf, np.inf
    for t in range(len(slopes)):
        may_rise, may_fall = beta[t] < upper[t], beta[t] > lower[t]
        rising, falling = _slopes(slopes[t] - level, beta[t], epsilon)
        if may_rise & (rising > highest):
            top, highest = t, rising
        if may_fall & (falling < lowest):
            bottom, lowest = t, falling
        free[t] = takes_free & _is_free(beta[t], lower[t], upper[t])
        luck = _uniform(t + turn * len(slopes)) ** 2
        last = 1e300 * (1.0 + luck)  # Distinct keys keep the partition quick.
        keys[0, t] = max(-rising, -rising * luck) if may_rise & ~free[t] else last
        keys[1, t] = max(falling, falling * luck) if may_fall & ~free[t] else last
        if min(keys[0, t], keys[1, t]) < least:
            first, least = t, min(keys[0, t], keys[1, t])
    keys[0, top] = keys[1, bottom] = -np.inf
    return first


@inner_jit
def _is_free(beta: float, lower: float, upper: float) -> bool:
    """With the pinball loss, a row that has not moved yet is inside its bounds, but not free."""
    return (lower < beta) & (beta < upper) & (beta != 0.0)


@inner_jit
def _uniform(seed: int) -> float:
    code = np.uint64(seed + 1) * np.uint64(0x9E3779B97F4A7C15)
    code = (code ^ (code >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return np.int64(code >> np.uint64(40)) / 2.0**24
