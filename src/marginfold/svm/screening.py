"""Safe screening: pin the rows whose multipliers are certain to end where they rest.

For any (w, b) and feasible β, the optimal w lies in the ball with centre (w + v)/2 and squared
radius gap − ¼‖w − v‖². So each row's kink tᵢ − w·xᵢ is known to within a width, and b to within a
range. A row whose kink is clear of that range is pinned. docs/screening.md derives the rule.
"""

from typing import NamedTuple

import numpy as np

from marginfold.rows.operations import (
    add_multiple,
    add_rows,
    inner,
    mean_norm,
    mean_product,
    project,
    set_multiple,
    shift,
)
from marginfold.rows.records import Rows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import inner_jit, jit
from marginfold.svm.intercept import TIE, between_classes
from marginfold.svm.marks import list_marked
from marginfold.svm.problem import Problem, Solution
from marginfold.svm.row_terms import best, distance, resting, rise_level, room

# Added to every width, relative to the margin. Rounding errors are a million times smaller.
_PADDING = 1e-9
_SEARCH_STEPS = 4


class _Kinks(NamedTuple):
    """Each row's kink at the ball's centre and its width, with scratch space for lists of rows."""

    centres: Array
    widths: Array
    numbers: Array
    values: Array
    typical: float  # The mean width.


def screen(rows: Rows, problem: Problem, point: Solution) -> tuple[Problem, int]:
    """Return the problem with certain rows pinned, and their number.

    A row is pinned only if its multiplier is at that value already, so `point` stays feasible.
    """
    lower, upper, count = _screen(rows, problem, point)
    return problem._replace(lower=lower, upper=upper), count


def screen_by_scores(
    problem: Problem, point: Solution, scores: Array, norms: Array, mismatch: float
) -> tuple[Problem, int]:
    """Like `screen`, given the scores of the ball's centre and ‖w − v‖², and reading no row."""
    lower, upper, count = _screen_by_scores(problem, point, scores, norms, mismatch)
    return problem._replace(lower=lower, upper=upper), count


@jit
def count_resting(problem: Problem, beta: Array) -> int:
    """Count the rows at rest. If a start needs no solving, those are as good as pinned."""
    count = 0
    for i in range(len(beta)):
        lower, upper = problem.lower[i], problem.upper[i]
        count += (lower < upper) & (room(problem.loss, beta[i], lower, upper) == 0.0)
    return count


@jit
def _screen_by_scores(
    problem: Problem, point: Solution, scores: Array, norms: Array, mismatch: float
) -> tuple[Array, Array, int]:
    kinks = _new_kinks(problem.targets, scores, 1.0, norms, _radius(point, 0.25 * mismatch))
    widest = np.inf if problem.fit_intercept else 0.0
    return kinks.centres, kinks.widths, _pin(kinks, problem, point, -widest, widest)


@jit
def _screen(rows: Rows, problem: Problem, point: Solution) -> tuple[Array, Array, int]:
    weights = point.weights
    rest, mean = np.empty(len(weights)), np.zeros(len(weights))

    # The centre is stretch × w + rest. Along a path the rest is small, so few rows are read.
    set_multiple(0.5, point.dual_weights, rest)
    add_multiple(-0.5, weights, rest)
    radius = _radius(point, inner(rows, rest, rest))
    along = inner(rows, rest, weights) / (inner(rows, weights, weights) + 1e-300)
    add_multiple(-along, weights, rest)
    doubt = np.sqrt(abs(inner(rows, rest, rest)))
    kinks = _new_kinks(problem.targets, point.scores, 1.0 + along, rows.norms, radius + doubt)

    least, most = (-np.inf, np.inf) if problem.fit_intercept else (0.0, 0.0)
    if problem.fit_intercept and problem.loss.softness == 0.0:
        least, most = _range_from_free_rows(rows, kinks, problem, point.beta, radius, rest, mean)
    if doubt > 0.03 * radius:
        spread, share = min(0.5 * (most - least), kinks.typical), radius / (radius + doubt)
        _read_doubtful_rows(rows, kinks, problem, rest, share, point.intercept, spread)
    return kinks.centres, kinks.widths, _pin(kinks, problem, point, least, most)


@inner_jit
def _radius(point: Solution, squared_offset: float) -> float:
    return np.sqrt(max(point.gap - squared_offset, 0.5 * point.gap) + 1e-15 * abs(point.dual))


@jit
def _new_kinks(
    targets: Array, scores: Array, stretch: float, norms: Array, radius: float
) -> _Kinks:
    size = len(targets)
    centres, widths = np.empty(size), np.empty(size)
    typical = _set_kinks(centres, widths, targets, scores, stretch, norms, radius)
    return _Kinks(centres, widths, np.empty(size + 1, np.uint32), np.empty(size), typical)


@inner_jit
def _set_kinks(
    centres: Array,
    widths: Array,
    targets: Array,
    scores: Array,
    stretch: float,
    norms: Array,
    radius: float,
) -> float:
    total = 0.0
    for i in range(len(targets)):
        centres[i] = targets[i] - stretch * scores[i]
    for i in range(len(targets)):
        widths[i] = radius * np.sqrt(norms[i]) + _PADDING * (1.0 + abs(scores[i]))
        total += widths[i]
    return total / len(targets)


@inner_jit
def _pin(kinks: _Kinks, problem: Problem, point: Solution, least: float, most: float) -> int:
    """Overwrite the centres and widths with new lower and upper bounds. Count the pinned rows.

    Every optimal b is known to lie between `least` and `most`.
    """
    if most - least > 2.0 * kinks.typical:
        # With no free row, the best intercepts can fill the space between two kinks.
        gap = _nearest(kinks, problem, point.intercept) if most - least == np.inf else 0.0
        low, high = _range_from_sums(kinks, problem, point.intercept, gap)
        least, most = max(least, low), min(most, high)
    loss, centres, widths, count = problem.loss, kinks.centres, kinks.widths, 0
    middle, half = (
        (0.5 * (least + most), 0.5 * (most - least)) if most - least < np.inf else (0.0, np.inf)
    )
    for i in range(len(centres)):
        r, low, high, now = centres[i] - middle, problem.lower[i], problem.upper[i], point.beta[i]
        certain = (distance(loss, r) > widths[i] + half) & (now == resting(loss, r, low, high))
        centres[i], widths[i] = now if certain else low, now if certain else high
        count += certain & (low < high)
    return count


@inner_jit
def _range_from_free_rows(
    rows: Rows,
    kinks: _Kinks,
    problem: Problem,
    beta: Array,
    radius: float,
    rest: Array,
    mean: Array,
) -> tuple[float, float]:
    """Return a range that holds every optimal b. `mean` is zeroed scratch space.

    With sᵢ the room of βᵢ, Σ sᵢ × (the row's distance from its margin) + ‖w − centre‖² ≤ radius² at
    the optimum. So b is near the s-weighted mean of the kinks, and the mean of the rows is short.
    """
    loss, index, rooms = problem.loss, kinks.numbers, kinks.values
    for i in range(len(beta)):
        own = room(loss, beta[i], problem.lower[i], problem.upper[i])
        rooms[i] = own if own > 0.0 else 0.0
    n_free = list_marked(rooms, index)
    total = middle = mean_shift = 0.0
    for k in range(n_free):
        total += rooms[k]
        middle += rooms[k] * (kinks.centres[index[k]] - rise_level(loss.epsilon, beta[index[k]]))
        mean_shift += rooms[k] * shift(rows, index[k])
    if not total > 1e-150:
        return -np.inf, np.inf
    add_rows(rows, index[:n_free], rooms, mean)
    # Like the norms, this is a distance from the mean row.
    squared = abs(inner(rows, mean, mean)) / total**2
    length = np.sqrt(abs(squared - 2.0 * mean_shift / total + mean_norm(rows)) + 1e-14 * squared)
    worst = min(radius, 0.5 * length * total)
    middle = (middle - inner(rows, mean, rest)) / total + mean_product(rows, rest)
    error = (radius**2 - worst**2) / total + worst * length + _PADDING * (1.0 + abs(middle))
    return middle - error, middle + error


@inner_jit
def _read_doubtful_rows(
    rows: Rows,
    kinks: _Kinks,
    problem: Problem,
    rest: Array,
    share: float,
    intercept: float,
    spread: float,
) -> None:
    """Use the exact centre, and so `share` of the width, for the rows where that may decide."""
    centres, widths, index, values = kinks.centres, kinks.widths, kinks.numbers, kinks.values
    for i in range(len(centres)):
        clear = distance(problem.loss, centres[i] - intercept) - spread
        values[i] = (share * widths[i] < clear) & (clear < widths[i])
    count = list_marked(values, index)
    project(rows, index[:count], rest, values)
    offset = mean_product(rows, rest) * problem.fit_intercept
    for k in range(count):
        centres[index[k]] -= values[k] - offset
        widths[index[k]] = share * widths[index[k]] + _PADDING * (1.0 + abs(centres[index[k]]))


@inner_jit
def _nearest(kinks: _Kinks, problem: Problem, intercept: float) -> float:
    nearest = np.inf
    for i in range(len(kinks.centres)):
        if problem.lower[i] < problem.upper[i]:
            nearest = min(nearest, distance(problem.loss, kinks.centres[i] - intercept))
    return nearest


@inner_jit
def _range_from_sums(
    kinks: _Kinks, problem: Problem, intercept: float, half: float
) -> tuple[float, float]:
    """Return a range that holds every optimal b, at which the best multipliers meet the total.

    It lies between the intercepts for the kinks' lower and their upper ends. A few trials bracket
    both from outside, which is many times faster than finding them.
    """
    loss, centres, widths, ends = problem.loss, kinks.centres, kinks.widths, kinks.values
    if loss.hard:
        set_multiple(1.0, centres, ends)
        add_multiple(-1.0, widths, ends)
        least = between_classes(problem, ends)
        add_multiple(2.0, widths, ends)
        return least, between_classes(problem, ends)

    least, most, down, up, factor = -np.inf, np.inf, kinks.typical, kinks.typical, 2.0
    for _ in range(_SEARCH_STEPS):
        low, high = intercept - half - down, intercept + half + up
        at_low = at_high = -problem.total
        for i in range(len(centres)):
            lower, upper, diagonal = problem.lower[i], problem.upper[i], problem.diagonal[i]
            at_low += best(loss, centres[i] - widths[i] - low, lower, upper, diagonal)
            at_high += best(loss, centres[i] + widths[i] - high, lower, upper, diagonal)
        tie = TIE * problem.capacity
        least, down = (low, down / factor) if at_low > tie else (least, down * factor)
        most, up = (high, up / factor) if at_high < -tie else (most, up * factor)
        factor = np.sqrt(factor)
    return least, most
