"""Start the Newton iteration from a solution, with the right system for the rows."""

from typing import Any

import numpy as np

from marginfold.rows.operations import vector_size
from marginfold.rows.records import GramRows, Rows, relative_norms
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit
from marginfold.runtime.tasks import stop_flag
from marginfold.svm.newton.active import Workspace, new_workspace, set_point, set_row
from marginfold.svm.newton.features import feature_system
from marginfold.svm.newton.iteration import Limits, Start, iterate
from marginfold.svm.newton.iterative import iterative_system
from marginfold.svm.newton.products import product_system
from marginfold.svm.problem import Problem, Round, Solution, Step

MAX_FEATURES = 3000
# Each round that ends with dropped rows on the wrong side makes the next more cautious.
_CAUTION, _MORE_CAUTION = 5.0, 1.5
# Where multipliers stay far below C, they are of the order of this over a squared norm.
_LARGEST_FIRST_SPAN = 1e4


def factorises(rows: Rows) -> bool:
    """Say whether the Newton system of these rows is small enough to solve directly."""
    if isinstance(rows, GramRows):
        return True
    return len(rows.centre) <= min(MAX_FEATURES, max(4 * len(rows.norms), 200))


class Newton:
    """The Newton solver for one set of rows. It keeps its factorisation between solves."""

    def __init__(self, rows: Rows) -> None:
        n_samples, size = len(rows.norms), vector_size(rows)
        self.system: Any
        if isinstance(rows, GramRows):
            self.system, self.fewest_rows = product_system(n_samples), n_samples
        else:
            self.system = (feature_system if factorises(rows) else iterative_system)(
                n_samples, size
            )
            self.fewest_rows = 4 * min(size, 500) + 40
        self.radius, reach = relative_norms(rows)
        self.work = new_workspace(reach, size)
        self._move, self._sigma = 1.0, np.inf

    def improve(
        self, problem: Problem, start: Solution, number: int, this: Round, move: float
    ) -> Step:
        """Run until the gap looks small enough, or dropped rows need a check.

        `number` counts this solver's rounds on the problem. Later ones go on from the last.
        """
        rows, signs, lower, upper, fit_intercept = problem
        if number == 0:
            self._move, self._sigma = move, np.inf
        work, point = self.work, start[:5]
        first = _load(work, signs, lower, upper, point, self.radius, self._move, self._sigma)
        if first.n_active == 0:  # Screening has fixed every multiplier.
            return Step(start.alpha.copy(), start.dual_weights.copy(), start.intercept, 1, 0.0)
        caution = _CAUTION * _MORE_CAUTION ** min(number, 100) if this.shrinking else np.inf
        limits = this.tol, this.null_objective, this.max_iter
        goal = Limits(*limits, fit_intercept, self.radius, caution, self.fewest_rows)
        end = iterate(rows, self.system, work, goal, first, stop_flag())
        self._move, self._sigma = end.move, end.sigma
        counts = end.n_steps, end.n_read / len(signs)
        return Step(work.alpha.copy(), work.weights.copy(), end.intercept, *counts, end.settled)


@fast_jit
def _load(
    work: Workspace,
    signs: Array,
    lower: Array,
    upper: Array,
    point: tuple[Array, Array, Array, Array, float],
    radius: float,
    move: float,
    sigma: float,
) -> Start:
    """Make the rows that can move active, and choose σ so that the free zone is about one move."""
    alpha, weights, dual_weights, scores, intercept = point
    set_point(work, weights, dual_weights)
    n_active = n_violating = 0
    total = imbalance = span = largest = violation = 0.0
    for i in range(len(signs)):
        work.alpha[i] = alpha[i]
        total += alpha[i]
        imbalance += alpha[i] * signs[i]
        largest = max(largest, abs(alpha[i]))
    for i in range(len(signs)):
        work.free[n_active] = i
        n_active += lower[i] < upper[i]
    for k in range(n_active):
        i = work.free[k]
        u = 1.0 - signs[i] * (scores[i] + intercept)
        set_row(work, k, i, signs[i], lower[i], upper[i], alpha[i], u)
        span += upper[i] - lower[i]
        wrong = alpha[i] != (upper[i] if u > 0.0 else lower[i])
        violation += u * u * wrong
        n_violating += wrong
    if sigma < np.inf:
        move = max(move, 0.5 * np.sqrt(violation / max(n_violating, 1)))
    span = min(span / max(n_active, 1), max(largest, _LARGEST_FIRST_SPAN / radius**2))
    sigma = min(sigma, 1.5 * span / max(move, 1e-9) if move < 1.0 else 3.0 * span)
    return Start(n_active, intercept, total, imbalance, sigma, move)
