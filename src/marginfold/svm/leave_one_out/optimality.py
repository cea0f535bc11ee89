"""Check many folds against every row's optimality condition, and find their intercepts.

A row whose pull could rise needs a residual of at most 0, and one whose pull could fall needs at
least 0. So each row limits the change in b from one side or both. A fold is optimal if a range
is left, and its intercept is the middle of that range.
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


class _Tally(NamedTuple):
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

    `moved` is the result of `remove_pulls` on the rows `near`. Each other row's entry in
    `crossings` is raised by the number of folds in which it has crossed the margin.
    """
    moved, ends = np.ascontiguousarray(moved.T), np.empty((3, len(moved)))
    ends[0], ends[1] = -np.inf, np.inf
    tally, places = _Tally(ends[0], ends[1], ends[2]), np.full(len(optimum.pulls), -1)
    places[near] = np.arange(len(near))
    for start, block in score_changes(rows, near, moved[:-1], folds.rows, -folds.pulls):
        check_stop()
        _narrow(optimum, places, folds, moved, start, block, tally, crossings)
    return _conclude(folds, moved, tally, fit_intercept)


@fast_jit
def _narrow(
    optimum: Optimum,
    places: Array,
    folds: Folds,
    moved: Array,
    start: int,
    block: Array,
    tally: _Tally,
    crossings: Array,
) -> None:
    """Take in a block of score changes, shaped (rows, folds), which this overwrites."""
    (least, most, own), n_folds = tally, len(folds.rows)
    rounding = 0.0
    for fold in range(n_folds):
        rounding = max(rounding, 1e-10 * abs(folds.pulls[fold]))
    for fold in range(n_folds):  # A fold's own row has other bounds.
        i = folds.rows[fold]
        if start <= i < start + len(block):
            own[fold], block[i - start, fold] = block[i - start, fold], np.nan
            pull = optimum.pulls[i] + (moved[places[i], fold] if places[i] >= 0 else 0.0)
            near = min(rounding, 1e-10 * (optimum.upper[i] - optimum.lower[i]))
            if pull < folds.upper[fold] - near:
                least[fold] = max(least[fold], optimum.residuals[i] - own[fold])
            if pull > folds.lower[fold] + near:
                most[fold] = min(most[fold], optimum.residuals[i] - own[fold])

    for k in range(len(block)):
        i, changes = start + k, block[k]
        residual, pull = optimum.residuals[i], optimum.pulls[i]
        near = min(rounding, 1e-10 * (optimum.upper[i] - optimum.lower[i]))
        top, bottom = optimum.upper[i] - near, optimum.lower[i] + near
        if places[i] >= 0:
            shifts = moved[places[i]]
            for fold in range(n_folds):
                new, now = residual - changes[fold], pull + shifts[fold]
                least[fold] = new if (now < top) & (new > least[fold]) else least[fold]
                most[fold] = new if (now > bottom) & (new < most[fold]) else most[fold]
            continue
        n_crossed, intercepts = 0, moved[-1]
        for fold in range(n_folds if pull < top else 0):
            new = residual - changes[fold]
            least[fold] = new if new > least[fold] else least[fold]
            n_crossed += new > intercepts[fold] + folds.accuracy[fold]
        for fold in range(n_folds if pull > bottom else 0):
            new = residual - changes[fold]
            most[fold] = new if new < most[fold] else most[fold]
            n_crossed += new < intercepts[fold] - folds.accuracy[fold]
        crossings[i] += n_crossed


@fast_jit
def _conclude(folds: Folds, moved: Array, tally: _Tally, fit_intercept: bool) -> Array:
    changes = np.zeros(len(folds.rows))
    for k in range(len(moved) - 1):
        for fold in range(len(changes)):
            changes[fold] += moved[k, fold]
    for fold in range(len(changes)):
        least, most, pull = tally.least[fold], tally.most[fold], folds.pulls[fold]
        shift = midpoint(least, most) if fit_intercept else 0.0
        optimal = least - folds.accuracy[fold] <= shift <= most + folds.accuracy[fold]
        balanced = abs(changes[fold] - pull) <= 1e-8 * abs(pull) or not fit_intercept
        changes[fold] = tally.own[fold] + shift if optimal and balanced else np.nan
    return changes
