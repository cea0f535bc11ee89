"""Sequential minimal optimisation (SMO) on a small kernel matrix, with momentum.

Maximises the dual within its bounds, keeping Σβ fixed. Each step raises one β and lowers another,
chosen by the second-order rule of Fan, Chen and Lin (2005), as in LIBSVM. With an ε, a step stops
where a β reaches zero, as its slope changes there.

At large C, and with the pinball loss, the steps zigzag along flat valleys. So after each short run
of steps, β moves on in the direction of that run, as in Nesterov's method. The slopes are linear
in β, so this reads kernel rows only where β meets a bound. A run that loses ground is undone.
"""

import numpy as np

from marginfold.rows.lanes import WIDTH, fma, load, maximum, spread, store, tag, tag_of_largest
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import inner_jit, jit
from marginfold.svm.row_terms import fall_level, rise_level

# The rows of a state, which has one column for each β. RIDGE is the problem's diagonal d, and the
# slope is the gradient but for ε: t − Kβ − dβ.
SLOPE, BETA, LOWER, UPPER, RIDGE = range(STATE_ROWS := 5)
# The further rows of a workspace. A bar is what ε takes from the gain of a move that way, or hugely
# negative if β may not make it. `_KEPT` and `_FIRST` each start an earlier SLOPE and BETA.
_EPSILON, _DIAGONAL, _RISE_BAR, _FALL_BAR, _KEPT, _FIRST = 5, 6, 7, 8, 9, 11
WORKSPACE_ROWS = 13
# What `optimise` returns in place of a count of steps.
INDEFINITE, UNBOUNDED = -1, -2

# A problem with no flat valleys is solved in about this many steps for each row. Until then the
# runs are long, as momentum overshoots after one that has moved few of the free rows.
_EASY_SWEEPS = 3
_BARRED = -1e300
_TINY = 1e-100
_FLAT = 1e-15
# Kernel matrices that were computed in float32 are indefinite by rounding.
INDEFINITE_BEYOND = 1e-5


@jit
def optimise(
    block: Array,
    work: Array,
    state: Array,
    epsilon: float,
    level: float,
    tolerance: float,
    max_steps: int,
) -> int:
    """Improve `state` until no pair's slopes differ by over `tolerance`. Return the steps taken.

    `block` is the state's kernel matrix, in whole lanes, and `work` is as wide. A further row and
    column of zeros in `block` mean that there is no intercept. `level` is near the free slopes.
    """
    _set_up(block, work, state, epsilon, level)
    n_steps = n_runs = 0
    while True:
        run_length = 16 + len(block) // (4 if n_steps < _EASY_SWEEPS * len(block) else 16)
        _set_bars(work)
        taken = _take_steps(block, work, tolerance, run_length)
        if taken < 0:
            return taken
        n_steps += taken + 1
        if n_runs > 1 and _gain(work) < 0.0:
            _undo(work)
            n_runs = 0
        elif taken < run_length or n_steps >= max_steps:
            break
        else:
            n_runs += 1
            _coast(block, work, (n_runs - 1) / (n_runs + 2))
    if n_steps > run_length:
        _refresh_slopes(block, work)
    for t in range(state.shape[1]):
        state[SLOPE, t], state[BETA, t] = work[SLOPE, t] + level, work[BETA, t]
    return n_steps


@inner_jit
def _set_up(block: Array, work: Array, state: Array, epsilon: float, level: float) -> None:
    size = state.shape[1]
    for t in range(work.shape[1]):
        for row in range(len(state)):
            work[row, t] = state[row, t] if t < size else 0.0
        work[SLOPE, t] -= level
        work[_EPSILON, t] = epsilon if t < size else 0.0
        work[_DIAGONAL, t] = block[t, t] + work[RIDGE, t] if t < size else 0.0
        for row in (SLOPE, BETA):
            work[_FIRST + row, t] = work[_KEPT + row, t] = work[row, t]
    if len(block) > size:
        # An unbounded β for a row at the origin takes up any change in Σβ, at no cost.
        work[LOWER, size], work[UPPER, size] = -np.inf, np.inf


@jit
def _take_steps(block: Array, work: Array, tolerance: float, max_steps: int) -> int:
    slopes, beta, ridge = work[SLOPE], work[BETA], work[RIDGE]
    diagonal, rise_bar, fall_bar = work[_DIAGONAL], work[_RISE_BAR], work[_FALL_BAR]
    width = len(slopes)
    i = j = n_steps = 0
    step = 0.0
    while True:
        # Apply the last step, and find the steepest β that may rise and that may fall.
        highest = lowest = spread(_BARRED)
        for t in range(0, width, WIDTH):
            change = load(block, j * width + t) - load(block, i * width + t)
            moved = fma(change, step, load(slopes, t))
            store(slopes, t, moved)
            highest = maximum(tag(load(rise_bar, t) + moved, t), highest)
            lowest = maximum(tag(load(fall_bar, t) - moved, t), lowest)
        i, j = tag_of_largest(highest), tag_of_largest(lowest)
        if (
            n_steps == max_steps
            or not slopes[i] - slopes[j] + rise_bar[i] + fall_bar[j] > tolerance
        ):
            return n_steps

        # Give i the partner that gains most: (difference of slopes)² / curvature.
        best, steepest = spread(0.0), slopes[i] + rise_bar[i]
        for t in range(0, width, WIDTH):
            rate = maximum(load(fall_bar, t) + (steepest - load(slopes, t)), 0.0)
            norms = load(diagonal, t) + diagonal[i]
            curvatures = fma(load(block, i * width + t), -2.0, norms)
            gains = rate * rate / maximum(curvatures, fma(norms, _FLAT, _TINY))
            best = maximum(tag(gains, t), best)
        j = tag_of_largest(best)

        norm = diagonal[i] + diagonal[j]
        curvature, flat = norm - 2.0 * block[i, j], _FLAT * norm + _TINY
        top, bottom = _reach(work, i, beta[i])[1], _reach(work, j, beta[j])[0]
        room_i, room_j = top - beta[i], beta[j] - bottom
        if curvature < -INDEFINITE_BEYOND * norm:
            return INDEFINITE
        if curvature <= flat and min(room_i, room_j) == np.inf:
            return UNBOUNDED
        step = min((steepest - slopes[j] + fall_bar[j]) / max(curvature, flat), room_i, room_j)
        beta[i] = top if step == room_i else min(beta[i] + step, top)
        beta[j] = bottom if step == room_j else max(beta[j] - step, bottom)
        if ridge[i] + ridge[j] > 0.0:
            slopes[i], slopes[j] = slopes[i] - ridge[i] * step, slopes[j] + ridge[j] * step
        _set_bar(work, i)
        _set_bar(work, j)
        n_steps += 1


@inner_jit
def _coast(block: Array, work: Array, momentum: float) -> None:
    """Keep this point, go on past it, and then return within the bounds and to the same Σβ."""
    for row in (SLOPE, BETA):
        now, kept = work[row], work[_KEPT + row]
        for t in range(len(now)):
            now[t], kept[t] = now[t] + momentum * (now[t] - kept[t]), now[t]
    beta, kept, excess = work[BETA], work[_KEPT + BETA], 0.0
    for t in range(len(block)):
        if beta[t] != kept[t]:
            bottom, top = _reach(work, t, kept[t])
            if kept[t] == 0.0 and work[_EPSILON, t] > 0.0:
                bottom = top = 0.0
            if beta[t] < bottom or beta[t] > top:
                _move(block, work, t, min(max(beta[t], bottom), top))
            excess += beta[t] - kept[t]
    for _ in range(len(block)):
        chosen, steepest = -1, -np.inf
        direction, bound = (1.0, UPPER) if excess < 0.0 else (-1.0, LOWER)
        for t in range(len(block)):
            slope = direction * work[SLOPE, t] - rise_level(work[_EPSILON, t], direction * beta[t])
            if beta[t] != work[bound, t] and slope > steepest:
                chosen, steepest = t, slope
        if chosen < 0 or excess == 0.0:
            return
        (bottom, top), wanted = _reach(work, chosen, beta[chosen]), beta[chosen] - excess
        excess += _move(block, work, chosen, min(max(wanted, bottom), top))
        if beta[chosen] == wanted:
            return


@inner_jit
def _reach(work: Array, t: int, beta: float) -> tuple[float, float]:
    """Return how far down and up a β can go from this value with no change of slope."""
    lower, upper, kinked = work[LOWER, t], work[UPPER, t], work[_EPSILON, t] > 0.0
    return (
        0.0 if kinked and lower < 0.0 < beta else lower,
        0.0 if kinked and beta < 0.0 < upper else upper,
    )


@inner_jit
def _move(block: Array, work: Array, i: int, new: float) -> float:
    """Set one β, and return the change."""
    change, work[BETA, i] = new - work[BETA, i], new
    _add_row(block, work, i, change)
    return change


@inner_jit
def _add_row(block: Array, work: Array, i: int, change: float) -> None:
    width = work.shape[1]
    for t in range(0, width, WIDTH):
        at = SLOPE * width + t
        store(work, at, fma(load(block, i * width + t), -change, load(work, at)))
    work[SLOPE, i] -= work[RIDGE, i] * change


@inner_jit
def _gain(work: Array) -> float:
    """Return twice the rise in the objective since the point that was kept."""
    total = 0.0
    for t in range(work.shape[1]):
        now, kept = work[BETA, t], work[_KEPT + BETA, t]
        total += (now - kept) * (work[SLOPE, t] + work[_KEPT + SLOPE, t])
        total -= 2.0 * work[_EPSILON, t] * (abs(now) - abs(kept))
    return total


@inner_jit
def _undo(work: Array) -> None:
    for row in (SLOPE, BETA):
        for t in range(work.shape[1]):
            work[row, t] = work[_KEPT + row, t]


@inner_jit
def _refresh_slopes(block: Array, work: Array) -> None:
    """Momentum magnifies rounding, so take the slopes afresh from the net change in β."""
    for t in range(work.shape[1]):
        work[SLOPE, t] = work[_FIRST + SLOPE, t]
    for i in range(len(block)):
        if work[BETA, i] != work[_FIRST + BETA, i]:
            _add_row(block, work, i, work[BETA, i] - work[_FIRST + BETA, i])


@inner_jit
def _set_bars(work: Array) -> None:
    for t in range(work.shape[1]):
        _set_bar(work, t)


@inner_jit
def _set_bar(work: Array, t: int) -> None:
    beta, epsilon = work[BETA, t], work[_EPSILON, t]
    work[_RISE_BAR, t] = -rise_level(epsilon, beta) if beta < work[UPPER, t] else _BARRED
    work[_FALL_BAR, t] = fall_level(epsilon, beta) if beta > work[LOWER, t] else _BARRED
