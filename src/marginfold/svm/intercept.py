"""The best intercept for fixed weights.

In b, the loss has a kink at each tᵢ = yᵢ − w·xᵢ, where its slope rises by upperᵢ − lowerᵢ. So
the best b is a weighted quantile of the tᵢ, and it rises with each of them.
"""

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit, inner_jit

# Balanced classes tie exactly, which sums of floating-point weights miss.
TIE = 1e-12


@fast_jit
def intercept_range(
    kinks: Array, signs: Array, lower: Array, upper: Array, guess: float, spread: float
) -> tuple[float, float]:
    """Return the ends of the interval of best intercepts, searching from guess ± spread.

    For a hard margin, both are the point half-way between the two classes.
    """
    level, total = quantile_level(signs, lower, upper)
    if total == np.inf:
        middle = between_classes(kinks, signs, upper)
        return middle, middle
    low_level, high_level = level - TIE * total, level + TIE * total

    # Few rows lie near a good guess, and counting them is much faster than selecting among all.
    for attempt in range(12):
        start, end = (guess - spread, guess + spread) if attempt < 11 else (-np.inf, np.inf)
        below, inside, count = _weigh(kinks, lower, upper, start, end)
        if below < low_level and below + inside >= high_level:
            break
        spread *= 8.0
    values, weights, k = np.empty(count + 1), np.empty(count + 1), 0
    for i in range(len(kinks)):
        values[k], weights[k] = kinks[i], upper[i] - lower[i]
        k += (start <= kinks[i]) & (kinks[i] <= end) & (upper[i] > lower[i])
    values, weights = values[:k], weights[:k]
    low = _select(values, weights, low_level - below) if low_level > 0.0 else -np.inf
    high = _select(values, weights, high_level - below) if high_level < total else np.inf
    return low, high


@inner_jit
def quantile_level(signs: Array, lower: Array, upper: Array) -> tuple[float, float]:
    """Return the weight of the kinks below the best intercept, and the weight of all."""
    level = total = 0.0
    for i in range(len(signs)):
        low, high = lower[i], upper[i]
        level += high if signs[i] > 0.0 else -low
        total += high - low
    return level, total


@inner_jit
def midpoint(low: float, high: float) -> float:
    """Return the middle of an interval of intercepts, or its finite end."""
    if low == -np.inf:
        return high if high < np.inf else 0.0
    return 0.5 * (low + high) if high < np.inf else low


@inner_jit
def between_classes(kinks: Array, signs: Array, upper: Array) -> float:
    """Return the intercept of a hard margin."""
    low, high = -np.inf, np.inf
    for i in range(len(kinks)):
        if upper[i] > 0.0 and signs[i] > 0.0:
            low = max(low, kinks[i])
        elif upper[i] > 0.0:
            high = min(high, kinks[i])
    return midpoint(low, high)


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
