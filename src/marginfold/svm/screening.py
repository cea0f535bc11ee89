"""Safe screening: pin the rows whose multipliers are certain to end at a bound.

For any (w, b) and feasible α, the optimal w lies in the ball with centre (w + v)/2 and squared
radius gap − ¼‖w − v‖². So each row's kink yᵢ − w·xᵢ is known to within a width, and b to within a
range. A row whose kink is clear of that range is pinned. docs/screening.md derives the rule.
"""

from typing import NamedTuple

import numpy as np

from marginfold.rows.operations import (
    add_multiple,
    add_rows,
    inner,
    mean_product,
    project,
    set_multiple,
    shift,
)
from marginfold.rows.records import Rows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import inner_jit, jit
from marginfold.svm.intercept import TIE, between_classes, quantile_level
from marginfold.svm.problem import Problem, Solution

# Added to every width, relative to the margin. Rounding errors are a million times smaller.
_PADDING = 1e-9
_SEARCH_STEPS = 4


class _Kinks(NamedTuple):
    """Each row's kink at the ball's centre and its width, with scratch space for lists of rows."""

    centres: Array
    widths: Array
    numbers: Array
    values: Array


def screen(problem: Problem, point: Solution, reads_rows: bool = True) -> tuple[Problem, int]:
    """Return the problem with certain rows pinned, and their number.

    A row is pinned only if its multiplier is at that bound already, so `point` stays feasible.
    Without `reads_rows`, no row is added to a vector, at the price of a wider range for b.
    """
    rows, signs, _, _, fit_intercept = problem
    lower, upper, count = _screen(*problem, point[:7], reads_rows)
    return Problem(rows, signs, lower, upper, fit_intercept), count


@jit
def _screen(
    rows: Rows,
    signs: Array,
    lower: Array,
    upper: Array,
    fit_intercept: bool,
    point: tuple[Array, Array, Array, Array, float, float, float],
    reads_rows: bool,
) -> tuple[Array, Array, int]:
    alpha, weights, dual_weights, scores, intercept, dual, gap = point
    size, rest, mean = len(signs), np.empty(len(weights)), np.zeros(len(weights))
    kinks = _Kinks(np.empty(size), np.empty(size), np.empty(size + 1, np.uint32), np.empty(size))

    # The centre is stretch × w + rest. Along a path the rest is small, so few rows are read.
    set_multiple(0.5, dual_weights, rest)
    add_multiple(-0.5, weights, rest)
    radius = np.sqrt(max(gap - inner(rows, rest, rest), 0.5 * gap) + 1e-15 * abs(dual))
    along = inner(rows, rest, weights) / (inner(rows, weights, weights) + 1e-300)
    add_multiple(-along, weights, rest)
    doubt = np.sqrt(abs(inner(rows, rest, rest)))
    typical = _set_kinks(kinks, signs, scores, 1.0 + along, rows.norms, radius + doubt)

    least, most = (-np.inf, np.inf) if fit_intercept else (0.0, 0.0)
    if fit_intercept and reads_rows:
        least, most = _range_from_free_rows(rows, kinks, lower, upper, alpha, radius, rest, mean)
    if doubt > 0.03 * radius:
        spread = min(0.5 * (most - least), typical)
        _read_doubtful_rows(rows, kinks, rest, radius / (radius + doubt), intercept, spread)
    if most - least > 2.0 * typical:
        # With no free row, the best intercepts can fill the space between two kinks.
        half = _nearest(kinks, lower, upper, intercept) if most - least == np.inf else 0.0
        low, high = _range_from_quantiles(kinks, signs, lower, upper, intercept, half, typical)
        least, most = max(least, low), min(most, high)
    count = _pin(kinks, signs, lower, upper, alpha, least, most)
    return kinks.centres, kinks.widths, count


@inner_jit
def _set_kinks(
    kinks: _Kinks, signs: Array, scores: Array, stretch: float, norms: Array, radius: float
) -> float:
    """Fill in the kinks, and return the mean width."""
    centres, widths, total = kinks.centres, kinks.widths, 0.0
    for i in range(len(signs)):
        centres[i] = signs[i] - stretch * scores[i]
    for i in range(len(signs)):
        widths[i] = radius * np.sqrt(norms[i]) + _PADDING * (1.0 + abs(scores[i]))
        total += widths[i]
    return total / len(signs)


@inner_jit
def _pin(
    kinks: _Kinks, signs: Array, lower: Array, upper: Array, alpha: Array, least: float, most: float
) -> int:
    """Overwrite the centres and widths with new lower and upper bounds. Count the pinned rows."""
    centres, widths, count = kinks.centres, kinks.widths, 0
    middle, half = (
        (0.5 * (least + most), 0.5 * (most - least)) if most - least < np.inf else (0.0, np.inf)
    )
    for i in range(len(signs)):
        u, width = signs[i] * (centres[i] - middle), widths[i] + half
        low, high, now = lower[i], upper[i], alpha[i]
        certain = ((u > width) & (now == high)) | ((u < -width) & (now == low))
        centres[i], widths[i] = now if certain else low, now if certain else high
        count += certain & (low < high)
    return count


@inner_jit
def _range_from_free_rows(
    rows: Rows,
    kinks: _Kinks,
    lower: Array,
    upper: Array,
    alpha: Array,
    radius: float,
    rest: Array,
    mean: Array,
) -> tuple[float, float]:
    """Return a range that holds every optimal b. `mean` is zeroed scratch space.

    With sᵢ the distance of αᵢ from its nearer bound, Σ sᵢ|uᵢ| + ‖w − centre‖² ≤ radius² at the
    optimum. So b is near the s-weighted mean of the kinks, and the mean of the rows is short.
    """
    index, rooms, n_free, overall = kinks.numbers, kinks.values, 0, 0.0
    for i in range(len(alpha)):
        overall += shift(rows, i)
        if (lower[i] < alpha[i]) & (alpha[i] < upper[i]):
            index[n_free], rooms[n_free] = i, min(alpha[i] - lower[i], upper[i] - alpha[i])
            n_free += 1
    total = middle = mean_shift = 0.0
    for k in range(n_free):
        total += rooms[k]
        middle += rooms[k] * kinks.centres[index[k]]
        mean_shift += rooms[k] * shift(rows, index[k])
    if not total > 1e-150:
        return -np.inf, np.inf
    add_rows(rows, index[:n_free], rooms, mean)
    # Like the norms, this is a distance from the mean row.
    squared = abs(inner(rows, mean, mean)) / total**2
    length = np.sqrt(
        abs(squared - 2.0 * mean_shift / total + overall / len(alpha)) + 1e-14 * squared
    )
    distance = min(radius, 0.5 * length * total)
    middle = (middle - inner(rows, mean, rest)) / total + mean_product(rows, rest)
    error = (radius**2 - distance**2) / total + distance * length + _PADDING * (1.0 + abs(middle))
    return middle - error, middle + error


@inner_jit
def _read_doubtful_rows(
    rows: Rows, kinks: _Kinks, rest: Array, share: float, intercept: float, spread: float
) -> None:
    """Use the exact centre, and so `share` of the width, for the rows where that may decide."""
    centres, widths, index, values = kinks
    for i in range(len(centres)):
        beyond = abs(centres[i] - intercept) - spread
        values[i] = (share * widths[i] < beyond) & (beyond < widths[i])
    count = 0
    for i in range(len(centres)):
        index[count] = i
        count += values[i] != 0.0
    project(rows, index[:count], rest, values)
    offset = mean_product(rows, rest)
    for k in range(count):
        centres[index[k]] -= values[k] - offset
        widths[index[k]] = share * widths[index[k]] + _PADDING * (1.0 + abs(centres[index[k]]))


@inner_jit
def _nearest(kinks: _Kinks, lower: Array, upper: Array, intercept: float) -> float:
    distance = np.inf
    for i in range(len(lower)):
        if lower[i] < upper[i]:
            distance = min(distance, abs(kinks.centres[i] - intercept))
    return distance


@inner_jit
def _range_from_quantiles(
    kinks: _Kinks,
    signs: Array,
    lower: Array,
    upper: Array,
    intercept: float,
    half: float,
    typical: float,
) -> tuple[float, float]:
    """Return a range that holds every optimal b, which is a quantile of the kinks.

    It lies between the quantiles of their lower and their upper ends. A few trials bracket both
    from outside, which is many times faster than finding them.
    """
    centres, widths, _, ends = kinks
    level, total = quantile_level(signs, lower, upper)
    if total == np.inf:
        set_multiple(1.0, centres, ends)
        add_multiple(-1.0, widths, ends)
        least = between_classes(ends, signs, upper)
        add_multiple(2.0, widths, ends)
        return least, between_classes(ends, signs, upper)

    least, most, down, up, factor = -np.inf, np.inf, typical, typical, 2.0
    for _ in range(_SEARCH_STEPS):
        maybe_below = surely_below = 0.0
        for i in range(len(signs)):
            weight, centre, width = upper[i] - lower[i], centres[i] - intercept, widths[i]
            maybe_below += weight if centre - width < -half - down else 0.0
            surely_below += weight if centre + width <= half + up else 0.0
        holds = maybe_below < level - TIE * total, surely_below > level + TIE * total
        least, down = (
            (intercept - half - down, down / factor) if holds[0] else (least, down * factor)
        )
        most, up = (intercept + half + up, up / factor) if holds[1] else (most, up * factor)
        factor = np.sqrt(factor)
    return least, most
