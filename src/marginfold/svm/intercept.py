"""The best intercept for fixed weights.

It is the b at which the rows' best multipliers add up to the total. Their sum falls as b rises, in
a step at each kink tᵢ − w·xᵢ ± ε, so b is a weighted quantile of the kinks. With a diagonal the
steps become slopes, and b is a root. Either way it rises with each kink.
"""

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit, inner_jit
from marginfold.svm.problem import Problem
from marginfold.svm.row_terms import best

# Balanced classes tie exactly, which sums of floating-point weights miss.
TIE = 1e-12
# Enough for bisection alone to reach rounding.
_MOST_ROOT_STEPS = 200
# Selecting takes as long for one row as counting does for this many. Tied rows never come apart.
_COUNTS_IN_SELECTION, _MOST_HALVINGS = 24, 6


@fast_jit
def best_intercept(problem: Problem, scores: Array, guess: float, spread: float) -> float:
    """Return the middle of the interval of best intercepts, searching from guess ± spread."""
    loss, lower, upper, n_rows = problem.loss, problem.lower, problem.upper, len(scores)
    kinks = np.empty(2 * n_rows if loss.epsilon > 0.0 else n_rows)
    for i in range(n_rows):
        kinks[i] = problem.targets[i] - scores[i]
    if loss.hard:
        return between_classes(problem, kinks)
    if loss.softness > 0.0:
        return _root(problem, kinks, guess)
    if loss.epsilon > 0.0:  # A row acts as two: one for β above zero, and one for β below.
        lower, upper = np.empty(2 * n_rows), np.empty(2 * n_rows)
        for i in range(n_rows):
            low, high, j = problem.lower[i], problem.upper[i], n_rows + i
            kinks[i], kinks[j] = kinks[i] - loss.epsilon, kinks[i] + loss.epsilon
            lower[i], upper[i] = max(low, 0.0), max(high, 0.0)
            lower[j], upper[j] = min(low, 0.0), min(high, 0.0)
    low, high = quantile_range(kinks, lower, upper, problem.total, guess, spread)
    return midpoint(low, high)


@fast_jit
def quantile_range(
    kinks: Array, lower: Array, upper: Array, total: float, guess: float, spread: float
) -> tuple[float, float]:
    """Return the ends of the interval of b in which the multipliers can add up to `total`."""
    level, whole = -total, 0.0
    for i in range(len(kinks)):
        level += upper[i]
        whole += upper[i] - lower[i]
    low_level, high_level = level - TIE * whole, level + TIE * whole

    # Few rows lie near a good guess, and counting them is much faster than selecting among all.
    for attempt in range(12):
        start, end = (guess - spread, guess + spread) if attempt < 11 else (-np.inf, np.inf)
        below, inside, count = _weigh(kinks, lower, upper, start, end)
        if below < low_level and below + inside >= high_level:
            break
        spread *= 8.0
    for _ in range(_MOST_HALVINGS):
        middle = 0.5 * (start + end)
        if count * _COUNTS_IN_SELECTION <= len(kinks) or not start < middle < end:
            break
        _, inside, n_inside = _weigh(kinks, lower, upper, start, middle)
        if below + inside >= high_level:
            end, count = middle, n_inside
        elif below + inside < low_level:
            start, below, count = np.nextafter(middle, end), below + inside, count - n_inside
        else:
            break
    values, weights, k = np.empty(count + 1), np.empty(count + 1), np.uintp(0)
    for i in range(len(kinks)):
        values[k], weights[k] = kinks[i], upper[i] - lower[i]
        k += np.uintp((start <= kinks[i]) & (kinks[i] <= end) & (upper[i] > lower[i]))
    values, weights = values[:k], weights[:k]
    low = _select(values, weights, low_level - below) if low_level > 0.0 else -np.inf
    high = _select(values, weights, high_level - below) if high_level < whole else np.inf
    return low, high


@inner_jit
def midpoint(low: float, high: float) -> float:
    """Return the middle of an interval of intercepts, or its finite end."""
    if low == -np.inf:
        return high if high < np.inf else 0.0
    return 0.5 * (low + high) if high < np.inf else low


@inner_jit
def between_classes(problem: Problem, kinks: Array) -> float:
    """Return the intercept of a hard margin, half-way between the two classes."""
    low, high = -np.inf, np.inf
    for i in range(len(kinks)):
        if problem.upper[i] > 0.0:
            low = max(low, kinks[i])
        elif problem.lower[i] < 0.0:
            high = min(high, kinks[i])
    return midpoint(low, high)


@inner_jit
def _root(problem: Problem, kinks: Array, guess: float) -> float:
    """Take Newton steps on the sum of the multipliers, inside a bracket."""
    loss, lower, upper, diagonal = problem.loss, problem.lower, problem.upper, problem.diagonal
    low, high = -np.inf, np.inf
    for _ in range(_MOST_ROOT_STEPS):
        excess, slope, magnitude = -problem.total, 0.0, 0.0
        for i in range(len(kinks)):
            beta = best(loss, kinks[i] - guess, lower[i], upper[i], diagonal[i])
            excess += beta
            magnitude += abs(beta)
            slope += problem.row_weights[i] if (lower[i] < beta) & (beta < upper[i]) else 0.0
        new = guess + excess * loss.softness / (loss.C * slope)
        if abs(excess) <= TIE * magnitude or new == guess:
            break
        low, high = (guess, high) if excess > 0.0 else (low, guess)
        new = new if low < new < high else midpoint(low, high)
        if not low < new < high:
            break
        guess = new
    return guess


@inner_jit
def _weigh(
    kinks: Array, lower: Array, upper: Array, start: float, end: float
) -> tuple[float, float, int]:
    below = inside = 0.0
    count = 0
    for i in range(len(kinks)):
        weight, within = upper[i] - lower[i], (start <= kinks[i]) & (kinks[i] <= end)
        below += weight if kinks[i] < start else 0.0
        inside += weight if within else 0.0
        count += within
    return below, inside, count


@inner_jit
def _select(values: Array, weights: Array, level: float) -> float:
    """Return the least value at which the weights reach `level`. Reorders both arrays."""
    start, end, pivot = 0, len(values), 0.0
    draw = 12345
    while start < end:
        draw = (draw * 1103515245 + 12345) & 0x7FFFFFFF
        pivot = values[start + draw % (end - start)]
        less, i, more, weight_less, weight_equal = start, start, end, 0.0, 0.0
        while i < more:
            value, weight = values[i], weights[i]
            if value > pivot:
                more -= 1
                place = more
            elif value < pivot:
                weight_less += weight
                place, less = less, less + 1
            else:
                weight_equal += weight
                place = i
            values[i], weights[i] = values[place], weights[place]
            values[place], weights[place] = value, weight
            i += not value > pivot
        if level <= weight_less and less > start:
            end = less
        elif level <= weight_less + weight_equal:
            break
        else:
            start, level = more, level - weight_less - weight_equal
    return pivot
