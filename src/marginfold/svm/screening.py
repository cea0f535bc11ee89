"""Safe screening: pin the rows whose multipliers are certain to end at a bound.

For any (w, b) and feasible α, the optimal w lies in the ball with centre (w + v)/2 and squared
radius gap − ¼‖w − v‖². docs/screening.md derives the rule.
"""

import numpy as np

from marginfold.rows.operations import (
    add_multiple,
    add_row,
    dot,
    inner,
    mean_product,
    set_multiple,
    shift,
)
from marginfold.rows.records import Rows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import inner_jit, jit
from marginfold.svm.intercept import intercept_range
from marginfold.svm.problem import Problem, Solution

# Added to every width, relative to the margin. Rounding errors are a million times smaller.
_PADDING = 1e-9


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
    n_samples = len(signs)
    kinks, widths = np.empty(n_samples), np.empty(n_samples)
    new_lower, new_upper, rest = np.empty(n_samples), np.empty(n_samples), np.empty(len(weights))

    # The centre is stretch × w + rest. Along a path the rest is small, so few rows are read.
    set_multiple(0.5, dual_weights, rest)
    add_multiple(-0.5, weights, rest)
    radius = np.sqrt(max(gap - inner(rows, rest, rest), 0.5 * gap) + 1e-15 * abs(dual))
    along = inner(rows, rest, weights) / (inner(rows, weights, weights) + 1e-300)
    add_multiple(-along, weights, rest)
    stretch, doubt = 1.0 + along, np.sqrt(abs(inner(rows, rest, rest)))
    for i in range(n_samples):
        kinks[i] = signs[i] - stretch * scores[i]
        widths[i] = (radius + doubt) * np.sqrt(rows.norms[i]) + _PADDING * (1.0 + abs(scores[i]))

    least, most = (-np.inf, np.inf) if fit_intercept else (0.0, 0.0)
    if fit_intercept and reads_rows:
        mean = np.zeros(len(weights))
        middle, error = _intercept_from_free_rows(
            rows, lower, upper, alpha, kinks, radius, rest, mean
        )
        least, most = middle - error, middle + error
    typical = (widths[0] + widths[n_samples // 2] + widths[-1]) / 3.0
    if doubt > 0.02 * radius:
        spread = min(0.5 * (most - least), typical)
        _read_doubtful_rows(rows, rest, radius / (radius + doubt), intercept, spread, kinks, widths)
    if most - least > 1.5 * typical:
        # The best intercept rises with every kink, so the ends of the kinks give its ends.
        for i in range(n_samples):
            new_lower[i], new_upper[i] = kinks[i] - widths[i], kinks[i] + widths[i]
        low = intercept_range(new_lower, signs, lower, upper, intercept - typical, 0.3 * typical)
        high = intercept_range(new_upper, signs, lower, upper, intercept + typical, 0.3 * typical)
        least, most = max(least, low[0]), min(most, high[1])

    count = 0
    for i in range(n_samples):
        below, above = kinks[i] + widths[i] < least, kinks[i] - widths[i] > most
        positive = signs[i] > 0.0
        beyond = ((below & positive) | (above & ~positive)) & (alpha[i] == lower[i])
        inside = ((above & positive) | (below & ~positive)) & (alpha[i] == upper[i])
        new_lower[i] = upper[i] if inside else lower[i]
        new_upper[i] = lower[i] if beyond else upper[i]
        count += (beyond | inside) & (lower[i] < upper[i])
    return new_lower, new_upper, count


@inner_jit
def _intercept_from_free_rows(
    rows: Rows,
    lower: Array,
    upper: Array,
    alpha: Array,
    kinks: Array,
    radius: float,
    rest: Array,
    mean: Array,
) -> tuple[float, float]:
    """Return a value and its greatest distance from an optimal b. `mean` is zeroed scratch space.

    With sᵢ the distance of αᵢ from its nearer bound, Σ sᵢ|uᵢ| + ‖w − centre‖² ≤ radius² at the
    optimum. So b is near the s-weighted mean of the kinks, and the mean of the rows is short.
    """
    total = middle = mean_shift = overall = 0.0
    for i in range(len(alpha)):
        overall += shift(rows, i)
        if (lower[i] < alpha[i]) & (alpha[i] < upper[i]):
            room = min(alpha[i] - lower[i], upper[i] - alpha[i])
            add_row(rows, i, room, mean)
            total += room
            middle += room * kinks[i]
            mean_shift += room * shift(rows, i)
    if not total > 1e-150:
        return 0.0, np.inf
    # Like the norms, this is a distance from the mean row.
    squared = abs(inner(rows, mean, mean)) / total**2
    length = np.sqrt(
        abs(squared - 2.0 * mean_shift / total + overall / len(alpha)) + 1e-14 * squared
    )
    distance = min(radius, 0.5 * length * total)
    error = (radius**2 - distance**2) / total + distance * length
    middle = (middle - inner(rows, mean, rest)) / total + mean_product(rows, rest)
    return middle, error + _PADDING * (1.0 + abs(middle))


@inner_jit
def _read_doubtful_rows(
    rows: Rows,
    rest: Array,
    share: float,
    intercept: float,
    spread: float,
    kinks: Array,
    widths: Array,
) -> None:
    """Use the exact centre, and so `share` of the width, for the rows where that may decide."""
    offset = mean_product(rows, rest)
    for i in range(len(kinks)):
        distance = abs(kinks[i] - intercept)
        if share * widths[i] * 0.8 < distance < widths[i] + spread:
            kinks[i] -= dot(rows, i, rest) - offset
            widths[i] = share * widths[i] + _PADDING * (1.0 + abs(kinks[i]))
