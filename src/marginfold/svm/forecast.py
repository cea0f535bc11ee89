"""Foresee from the last two solutions of a path which rows will stay at rest.

This pins many more rows than a safe rule can, and for longer. The proof comes afterwards, from the
certificate on all rows, and a solve goes on from there if a pin was wrong.
"""

import math
from typing import NamedTuple

import numpy as np

from marginfold.rows.records import squared_reach
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit
from marginfold.svm.problem import Problem, Solution
from marginfold.svm.row_terms import distance, resting, slack

# A row may stray from its course by this share of a typical row's move.
_STRAY = 0.5


class Course(NamedTuple):
    """The last problem and two solutions. The next step in log C is `pace` times the last."""

    problem: Problem
    last: Solution
    before: Solution
    pace: float


@fast_jit
def solves_at_rest(course: Course, norms: Array) -> Array:
    """Return how many more solves each row should rest for: 0 if it is free, inf if held out."""
    (problem, last, before, pace), n_rows = course, len(norms)
    loss, moves, squared, mean_norm = problem.loss, np.empty(n_rows), 0.0, 1e-300
    for i in range(n_rows):
        moves[i] = pace * (last.scores[i] + last.intercept - before.scores[i] - before.intercept)
        squared += moves[i] ** 2
        mean_norm += norms[i] / n_rows
    stray, counts = _STRAY * math.sqrt(squared / n_rows) + 1e-9, np.empty(n_rows)
    for i in range(n_rows):
        lower, upper = problem.lower[i], problem.upper[i]
        r = problem.targets[i] - last.scores[i] - last.intercept
        nears = (moves[i] * r > 0.0) | (abs(r) < loss.epsilon)
        speed = nears * abs(moves[i]) + stray * math.sqrt(squared_reach(norms[i] / mean_norm))
        rests = last.beta[i] == resting(loss, r, lower, upper)
        counts[i] = rests * distance(loss, r) / speed if lower < upper else np.inf
    return counts


@fast_jit
def check_pins(
    problem: Problem, point: Solution, last: Solution, pinned: Array
) -> tuple[float, int, int]:
    """Return the pinned rows' slack, and count those that have crossed or will in a like step."""
    loss, total, n_crossed, n_due = problem.loss, 0.0, 0, 0
    for i in range(len(pinned)):
        beta, lower, upper = point.beta[i], problem.lower[i], problem.upper[i]
        r = problem.targets[i] - point.scores[i] - point.intercept
        ahead = 2.0 * r - (problem.targets[i] - last.scores[i] - last.intercept)
        crossed = pinned[i] & (beta != resting(loss, r, lower, upper))
        total += slack(loss, beta, r, lower, upper, 0.0) if crossed else 0.0
        n_crossed += crossed
        n_due += crossed | (pinned[i] & (beta != resting(loss, ahead, lower, upper)))
    return total, n_crossed, n_due
