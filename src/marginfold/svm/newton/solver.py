"""Start the Newton iteration from a solution, with the right system for the rows."""

from typing import Any

import numpy as np

from marginfold.rows.operations import vector_size
from marginfold.rows.records import GramRows, Rows, relative_norms
from marginfold.runtime.arrays import Array
from marginfold.runtime.tasks import stop_flag
from marginfold.svm.newton.active import new_workspace
from marginfold.svm.newton.features import feature_system
from marginfold.svm.newton.iteration import Limits, iterate
from marginfold.svm.newton.iterative import iterative_system
from marginfold.svm.newton.products import product_system
from marginfold.svm.problem import Problem, Round, Solution, Step

MAX_FEATURES = 3000
# Each round that ends with dropped rows on the wrong side makes the next more cautious.
_CAUTION, _MORE_CAUTION = 5.0, 1.5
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
        caution = _CAUTION * _MORE_CAUTION ** min(number, 100) if this.shrinking else np.inf
        limits = Limits(this.tol, this.max_iter, self.radius, caution, self.fewest_rows)
        end = iterate(
            self.rows,
            self.system,
            work,
            problem,
            start,
            limits,
            self._move,
            self._sigma,
            stop_flag(),
        )
        if not (end.n_steps or stop_flag()[0]):  # Screening has fixed every multiplier.
            return Step(start.beta.copy(), start.dual_weights.copy(), start.intercept, 1, 0.0)
        self._move, self._sigma = end.move, end.sigma
        counts = end.n_steps, end.n_read / len(work.beta)
        return Step(work.beta.copy(), work.weights.copy(), end.intercept, *counts, end.settled)


def _new_system(rows: Rows, row_weights: Array) -> Any:
    if isinstance(rows, GramRows):
        return product_system(len(rows.norms), row_weights)
    make = feature_system if factorises(rows) else iterative_system
    return make(len(rows.norms), len(rows.centre), row_weights)
