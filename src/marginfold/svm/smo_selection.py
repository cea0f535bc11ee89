"""Measure how far a state is from optimal, and choose the rows to work on next.

At the optimum there is a *level*, the intercept, that no β which may rise has a slope above, and
no β which may fall has a slope below.
"""

from typing import NamedTuple

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit, inner_jit
from marginfold.svm.smo_steps import BETA, LOWER, SLOPE, UPPER

_MOST_FREE_SHARE = 0.7


class Survey(NamedTuple):
    """`violation` is the steepest rising slope less the lowest falling one.

    `n_near` counts the rows that are free, violate the level, or are within `reach` of doing so.
    """

    violation: float
    level: float
    n_free: int
    free_room: float  # The sum of the free rows' distances from their nearer bounds.
    n_near: int


@fast_jit
def survey(state: Array, fit_intercept: bool, reach: float, near: Array) -> Survey:
    """Measure a state and mark the near rows. `reach` is a share of the violation."""
    slopes, beta, lower, upper = state[SLOPE], state[BETA], state[LOWER], state[UPPER]
    highest, lowest = (-np.inf, np.inf) if fit_intercept else (0.0, 0.0)
    total, room, n_free, n_near = 0.0, 0.0, 0, 0
    for t in range(len(slopes)):
        highest = max(highest, slopes[t] if beta[t] < upper[t] else -np.inf)
        lowest = min(lowest, slopes[t] if beta[t] > lower[t] else np.inf)
        free = _is_free(beta[t], lower[t], upper[t])
        total += slopes[t] if free else 0.0
        room += min(upper[t] - beta[t], beta[t] - lower[t]) if free else 0.0
        n_free += free
    level = total / n_free if n_free else 0.5 * (highest + lowest)
    level = level if fit_intercept else 0.0
    margin = reach * min(highest - lowest, 1.0)
    for t in range(len(slopes)):
        rises = (beta[t] < upper[t]) & (slopes[t] > level - margin)
        near[t] = rises | ((beta[t] > lower[t]) & (slopes[t] < level + margin))
        n_near += near[t]
    return Survey(highest - lowest, level, n_free, room, n_near)


def working_set(state: Array, found: Survey, size: int, turn: int) -> Array:
    """Mark about `size` rows: the free ones if they fit, and as many that would rise as fall."""
    n_rows = state.shape[1]
    chosen, keys = np.empty(n_rows, bool), np.empty((2, n_rows))
    takes_free = holds_free_rows(size, found)
    _rank(state, found.level, takes_free, turn, chosen, keys)
    half = (size - takes_free * found.n_free) // 2
    chosen[keys.argpartition(half)[:, :half]] = True
    return chosen


def holds_free_rows(size: int, found: Survey) -> bool:
    """Say whether a working set of this size has room for the free rows and enough others."""
    return found.n_free <= _MOST_FREE_SHARE * size


@fast_jit
def _rank(
    state: Array, level: float, takes_free: bool, turn: int, free: Array, keys: Array
) -> None:
    """Give low keys to the rows that should rise, in `keys[0]`, and fall, in `keys[1]`.

    The worst violators lie close together and make a poor subproblem, so each violation is
    scaled by a pseudo-random factor. The worst pair always comes first, which ensures progress.
    """
    slopes, beta, lower, upper = state[SLOPE], state[BETA], state[LOWER], state[UPPER]
    top = bottom = 0
    highest, lowest = -np.inf, np.inf
    for t in range(len(slopes)):
        may_rise, may_fall = beta[t] < upper[t], beta[t] > lower[t]
        if may_rise & (slopes[t] > highest):
            top, highest = t, slopes[t]
        if may_fall & (slopes[t] < lowest):
            bottom, lowest = t, slopes[t]
        free[t] = takes_free & _is_free(beta[t], lower[t], upper[t])
        excess, luck = slopes[t] - level, _uniform(t + turn * len(slopes)) ** 2
        last = 1e300 * (1.0 + luck)  # Distinct keys keep the partition quick.
        keys[0, t] = max(-excess, -excess * luck) if may_rise & ~free[t] else last
        keys[1, t] = max(excess, excess * luck) if may_fall & ~free[t] else last
    keys[0, top] = keys[1, bottom] = -np.inf


@inner_jit
def _is_free(beta: float, lower: float, upper: float) -> bool:
    """With the pinball loss, a row that has not moved yet is inside its bounds, but not free."""
    return (lower < beta) & (beta < upper) & (beta != 0.0)


@inner_jit
def _uniform(seed: int) -> float:
    code = np.uint64(seed + 1) * np.uint64(0x9E3779B97F4A7C15)
    code = (code ^ (code >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return np.int64(code >> np.uint64(40)) / 2.0**24
