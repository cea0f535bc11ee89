"""Check many folds against every row's optimality condition, and find their intercepts.

A row whose β could rise needs a residual no higher than its margin, and one whose β could fall
needs one no lower. So each row limits the change in b from one side or both. A fold is optimal if
a range is left, and its intercept is the middle of that range.
"""

from typing import NamedTuple

import numpy as np

from marginfold.rows.products import score_changes
from marginfold.rows.records import Rows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit
from marginfold.runtime.tasks import check_stop
from marginfold.svm.intercept import midpoint
from marginfold.svm.leave_one_out.tableau import Folds, Optimum
from marginfold.svm.row_terms import fall_level, rise_level


class _Ranges(NamedTuple):
    """For each fold, the range for the change in b, and the change in its own row's score."""

    least: Array
    most: Array
    own: Array


def checked_changes(
    rows: Rows,
    optimum: Optimum,
    near: Array,
    folds: Folds,
    moved: Array,
    fit_intercept: bool,
    crossings: Array,
) -> Array:
    """Return the change in each left-out row's decision value, or NaN if the fold is not optimal.

    `moved` is the result of `remove_rows` on the rows `near`. Each other row's entry in
    `crossings` is raised by the number of folds in which it has crossed the margin.
    """
    moved, ends = np.ascontiguousarray(moved.T), np.empty((3, len(moved)))
    ends[0], ends[1] = -np.inf, np.inf
    ranges, places = _Ranges(ends[0], ends[1], ends[2]), np.full(len(optimum.beta), -1)
    places[near] = np.arange(len(near))
    for start, block in score_changes(rows, near, moved[:-1], folds.rows, -folds.beta):
        check_stop()
        _narrow(optimum, places, folds, moved, start, block, ranges, crossings)
    return _conclude(folds, moved, ranges, fit_intercept)


@fast_jit
def _narrow(
    optimum: Optimum,
    places: Array,
    folds: Folds,
    moved: Array,
    start: int,
    block: Array,
    ranges: _Ranges,
    crossings: Array,
) -> None:
    """Take in a block of score changes, shaped (rows, folds), which this overwrites."""
    least, most, own, n_folds = ranges.least, ranges.most, ranges.own, len(folds.rows)
    rounding, epsilon = 0.0, optimum.epsilon
    for fold in range(n_folds):
        rounding = max(rounding, 1e-10 * abs(folds.beta[fold]))
    for fold in range(n_folds):  # A fold's own row has other bounds, with room only for twins.
        i = folds.rows[fold]
        if start <= i < start + len(block):
            own[fold], block[i - start, fold] = block[i - start, fold], np.nan
            beta = optimum.beta[i] + (moved[places[i], fold] if places[i] >= 0 else 0.0)
            near = min(rounding, 1e-10 * (optimum.upper[i] - optimum.lower[i]))
            if beta < folds.upper[fold] - near:
                least[fold] = max(least[fold], optimum.residuals[i] - own[fold])
            if beta > folds.lower[fold] + near:
                most[fold] = min(most[fold], optimum.residuals[i] - own[fold])

    for k in range(len(block)):
        i, changes = start + k, block[k]
        residual, beta, diagonal = optimum.residuals[i], optimum.beta[i], optimum.diagonal[i]
        near = min(rounding, 1e-10 * (optimum.upper[i] - optimum.lower[i]))
        top, bottom = optimum.upper[i] - near, optimum.lower[i] + near
        if places[i] >= 0:
            shifts = moved[places[i]]
            for fold in range(n_folds):
                new, now = residual - changes[fold] - diagonal * shifts[fold], beta + shifts[fold]
                low, high = (
                    new - rise_level(epsilon, now + near),
                    new - fall_level(epsilon, now - near),
                )
                least[fold] = low if (now < top) & (low > least[fold]) else least[fold]
                most[fold] = high if (now > bottom) & (high < most[fold]) else most[fold]
            continue
        n_crossed, intercepts = 0, moved[-1]
        for fold in range(n_folds if beta < top else 0):
            new = residual - rise_level(epsilon, beta) - changes[fold]
            least[fold] = new if new > least[fold] else least[fold]
            n_crossed += new > intercepts[fold] + folds.accuracy[fold]
        for fold in range(n_folds if beta > bottom else 0):
            new = residual - fall_level(epsilon, beta) - changes[fold]
            most[fold] = new if new < most[fold] else most[fold]
            n_crossed += new < intercepts[fold] - folds.accuracy[fold]
        crossings[i] += n_crossed


@fast_jit
def _conclude(folds: Folds, moved: Array, ranges: _Ranges, fit_intercept: bool) -> Array:
    changes = np.zeros(len(folds.rows))
    for k in range(len(moved) - 1):
        for fold in range(len(changes)):
            changes[fold] += moved[k, fold]
    for fold in range(len(changes)):
        least, most, beta = ranges.least[fold], ranges.most[fold], folds.beta[fold]
        shift = midpoint(least, most) if fit_intercept else 0.0
        optimal = least - folds.accuracy[fold] <= shift <= most + folds.accuracy[fold]
        balanced = abs(changes[fold] - beta) <= 1e-8 * abs(beta) or not fit_intercept
        changes[fold] = ranges.own[fold] + shift if optimal and balanced else np.nan
    return changes
