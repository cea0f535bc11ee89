"""Start the Newton iteration from a solution, with the right system for the rows."""

from typing import Any

import numpy as np

from marginfold.rows.operations import vector_size
from marginfold.rows.records import GramRows, Rows, relative_norms
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import ZERO, fast_jit, inner_jit
from marginfold.runtime.tasks import stop_flag
from marginfold.svm.newton.active import Workspace, active_rows, new_workspace, set_point
from marginfold.svm.newton.features import feature_system
from marginfold.svm.newton.iteration import Limits, Start, iterate
from marginfold.svm.newton.iterative import iterative_system
from marginfold.svm.newton.products import product_system
from marginfold.svm.problem import Problem, Round, Solution, Step
from marginfold.svm.row_terms import distance, gain, resting

MAX_FEATURES = 3000
# Each round that ends with dropped rows on the wrong side makes the next more cautious.
_CAUTION, _MORE_CAUTION = 5.0, 1.5
# Where multipliers stay far below C, they are of the order of this over a squared norm.
_LARGEST_FIRST_SPAN = 1e4
_UNWEIGHTED = np.empty(0)


def factorises(rows: Rows) -> bool:
    """Say whether the Newton system of these rows is small enough to solve directly."""
    if isinstance(rows, GramRows):
        return True
    return len(rows.centre) <= min(MAX_FEATURES, max(4 * len(rows.norms), 200))


class Newton:
    """The Newton solver for one set of rows. It keeps its factorisation between solves."""

    def __init__(self, rows: Rows) -> None:
        n_samples, size = len(rows.norms), vector_size(rows)
        self.rows, self.system = rows, _new_system(rows, _UNWEIGHTED)
        self.fewest_rows = n_samples if isinstance(rows, GramRows) else 4 * min(size, 500) + 40
        self.radius, reach = relative_norms(rows)
        self.work = new_workspace(reach, size)
        self._move, self._sigma = 1.0, np.inf

    def improve(
        self, problem: Problem, start: Solution, number: int, this: Round, move: float
    ) -> Step:
        """Run until the gap looks small enough, or dropped rows need a check.

        `number` counts this solver's rounds on the problem. Later ones go on from the last.
        """
        loss, work = problem.loss, self.work
        if number == 0:
            self._move, self._sigma = move, np.inf
        weights = problem.row_weights if loss.softness else _UNWEIGHTED
        if weights is not self.system.row_weights:
            self.system = _new_system(self.rows, weights)
        first = _load(work, problem, start, self.radius, self._move, self._sigma)
        if first.n_active == 0:  # Screening has fixed every multiplier.
            return Step(start.beta.copy(), start.dual_weights.copy(), start.intercept, 1, 0.0)
        limits = Limits(
            loss,
            this.tol,
            problem.null_objective,
            this.max_iter,
            problem.fit_intercept,
            self.radius,
            _CAUTION * _MORE_CAUTION ** min(number, 100) if this.shrinking else np.inf,
            self.fewest_rows,
            loss.C / loss.softness if loss.softness else np.inf,
        )
        end = iterate(self.rows, self.system, work, limits, first, stop_flag())
        self._move, self._sigma = end.move, end.sigma
        counts = end.n_steps, end.n_read / len(work.beta)
        return Step(work.beta.copy(), work.weights.copy(), end.intercept, *counts, end.settled)


def _new_system(rows: Rows, row_weights: Array) -> Any:
    if isinstance(rows, GramRows):
        return product_system(len(rows.norms), row_weights)
    make = feature_system if factorises(rows) else iterative_system
    return make(len(rows.norms), len(rows.centre), row_weights)


@fast_jit
def _load(
    work: Workspace, problem: Problem, point: Solution, radius: float, move: float, sigma: float
) -> Start:
    """Make the rows that can move active, and choose σ so that the free zone is about one move."""
    loss, lower, upper, beta = problem.loss, problem.lower, problem.upper, point.beta
    set_point(work, point.weights, point.dual_weights)
    n_active, gained, imbalance, largest = ZERO, 0.0, -problem.total, 0.0
    for i in range(len(beta)):
        work.beta[i] = beta[i]
        gained += gain(loss, beta[i], problem.targets[i], problem.diagonal[i])
        imbalance += beta[i]
        largest = abs(beta[i]) if abs(beta[i]) > largest else largest
    for i in range(len(beta)):
        work.numbers[n_active] = i
        n_active += lower[i] < upper[i]
    span, violation = _activate(work, problem, point, n_active)
    move = max(move, 0.5 * violation) if sigma < np.inf else move
    span = min(span, max(largest, _LARGEST_FIRST_SPAN / radius**2))
    if loss.softness > 0.0:
        first = min(loss.C / loss.softness, _LARGEST_FIRST_SPAN / radius**2 / min(move, 1.0))
    else:
        first = 1.5 * span / max(move, 1e-9) if move < 1.0 else 3.0 * span
    return Start(n_active, point.intercept, gained, imbalance, min(sigma, first), move)


@inner_jit
def _activate(
    work: Workspace, problem: Problem, point: Solution, n_active: int
) -> tuple[float, float]:
    """Fill in the active rows. Return their mean range, and their typical violation."""
    loss, active = problem.loss, active_rows(work, n_active)
    span, violation, n_violating = 0.0, 0.0, 0
    for k in range(n_active):
        i = active.numbers[k]
        lower, upper, beta = problem.lower[i], problem.upper[i], point.beta[i]
        r = problem.targets[i] - point.scores[i] - point.intercept
        active.targets[k], active.lower[k], active.upper[k] = problem.targets[i], lower, upper
        active.anchor[k] = active.beta[k] = beta
        active.residuals[k] = active.earlier[k] = r
        if loss.softness > 0.0:
            active.row_weights[k], r = problem.row_weights[i], r - problem.diagonal[i] * beta
        wrong = beta != resting(loss, r, lower, upper)
        span += upper - lower
        violation += distance(loss, r) ** 2 * wrong
        n_violating += wrong
    return span / max(n_active, 1), np.sqrt(violation / max(n_violating, 1))
