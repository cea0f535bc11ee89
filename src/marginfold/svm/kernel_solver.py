"""The solver for kernel matrices: SMO, and Newton's method where that is slow.

Vectors are those of `GramRows`: coefficients on the rows, then products with them. The products
are carried along from the rows that change, so a certificate needs no pass over the matrix.
"""

import math
from collections.abc import Callable

import numpy as np

from marginfold.rows.kernel.matrix import Kernel
from marginfold.rows.records import GramRows, KernelVectors
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.svm.certificate import Squares, allowed_gap, assess, balance, squared_norms
from marginfold.svm.newton.solver import Newton
from marginfold.svm.problem import Problem, Round, Settings, Solution, Step
from marginfold.svm.rounding import EPSILON
from marginfold.svm.screening import screen_by_scores
from marginfold.svm.separability import NotSeparableError
from marginfold.svm.smo.ascent import NOT_POSITIVE, Smo
from marginfold.svm.smo.selection import violation_of
from marginfold.svm.smo.state import gather_state, scatter_state
from marginfold.svm.smo.steps import INDEFINITE_BEYOND
from marginfold.svm.warm_start import best_mixture, origin, scaled

# Once the loss is under this share of the objective, β has almost stopped growing with C.
_SMALL_LOSS = 0.5
# A ball this many times wider than the margin pins no row.
_HOPELESS_RADIUS = 1.5
_SWEEPS_IN_ROUND = 100
# Enough to tell the outer rows from the inner, at a small part of the cost of a solve.
_ROWS_IN_SAMPLE = 32
_SWEEPS_BEFORE_NEWTON, _STEPS_BEFORE_NEWTON = 200, 300_000
_MOVE_AFTER_SMO = 0.3
# Near the end, the gap is about this share of the violation times the free rows' room.
_GAP_FOR_VIOLATION = 0.5
# A squared length under this share of its terms' is lost in the kernel's rounding.
_LOST = 1e-14
_NO_MARGIN = (
    "The classes are not separable with this kernel, or only by a margin too narrow to find, so "
    "C=inf has no solution. Use a finite C."
)


class KernelSolver:
    """A `Solver` that holds up to `n_values` kernel values.

    `gram` computes the whole matrix, if that fits. Newton steps on it finish where SMO is slow.
    """

    least_tol, few_rows = 1e-12, 128

    def __init__(
        self,
        kernel: Kernel,
        fit_intercept: bool,
        settings: Settings,
        n_values: int,
        gram: Callable[[], GramRows] | None,
    ) -> None:
        self.kernel, self.norms, self.settings = kernel, kernel.norms, settings
        self.n_values, self._make_gram, self._vectors = n_values, gram, KernelVectors(kernel.norms)
        self._smo = Smo(kernel, fit_intercept, n_values, settings.shrinking)
        self._smallest_norm, self._largest_norm = kernel.norm_range
        self._gram: GramRows | None = None
        self._newton: Newton | None = None

    def on(self, kernel: Kernel, n_values: int) -> "KernelSolver":
        """Return a solver like this for another matrix."""
        return KernelSolver(kernel, self._smo.fit_intercept, self.settings, n_values, None)

    def lend(self, n_values: int) -> Array:
        """Return memory for a solver from `on`, which may use it until this one is next called."""
        return self._smo.lend(n_values)

    def cold_start(self, problem: Problem, tol: float) -> tuple[Solution, float]:
        """Start from nothing or, if β must have a total, from the rows least like a sample."""
        n_rows = len(problem.targets)
        if not problem.total:
            return origin(self, problem, 2 * n_rows), 1.0
        sample = self.kernel.every_row[:: n_rows // _ROWS_IN_SAMPLE + 1]
        order = self.kernel.sums(sample, np.ones(len(sample)), self.kernel.every_row).argsort()
        beta, upper = np.empty(n_rows), problem.upper[order]
        beta[order] = np.clip(problem.total - (upper.cumsum() - upper), 0.0, upper)
        return self.certify(
            problem, beta, np.concatenate([beta, self.kernel.times(beta)]), 0.0
        ), 1.0

    def improve(self, problem: Problem, start: Solution, this: Round) -> Step | None:
        """Take SMO steps, counted in sweeps of one step for each row; in the end, Newton steps."""
        if this.number == 0:
            self._newton_rounds, self._checkpoint = 0, (0, np.inf, -np.inf)
        if problem.total and -2.0 * start.dual <= _LOST * problem.total**2 * self._largest_norm:
            return None  # The rows surround the origin, so w and the objective tend to 0.
        if this.n_iter < max(_SWEEPS_BEFORE_NEWTON, _STEPS_BEFORE_NEWTON // len(start.beta)):
            return self._sweep(problem, start, this)
        if (gram := self.readable_rows()) is None:
            return (
                None if self._has_stalled(start, this.n_iter) else self._sweep(problem, start, this)
            )
        self._newton = self._newton or Newton(gram)
        self._newton_rounds += 1
        return self._newton.improve(problem, start, self._newton_rounds - 1, this, _MOVE_AFTER_SMO)

    def _sweep(self, problem: Problem, start: Solution, this: Round) -> Step:
        n_rows, smo = len(start.beta), self._smo
        rows, state, columns = gather_state(
            problem, start, self.kernel.originals, smo.wants_every_row(problem)
        )
        n_sweeps = min(this.max_iter, max(_SWEEPS_IN_ROUND, this.n_iter // 2))
        smo.restart(problem.loss.epsilon)
        smo.ascend(rows, state, self._tolerance(problem, state, start, this), n_rows * n_sweeps)
        weights = scatter_state(problem, start, rows, state, columns, self.kernel)
        if problem.loss.hard:
            weights *= min(max(_best_factor(problem, weights), 1.0), 1e3)
        n_sweeps = min(n_sweeps, math.ceil(smo.n_steps / n_rows))
        return Step(
            weights[:n_rows].copy(), weights, start.intercept, n_sweeps, smo.n_read / n_rows**2
        )

    def _tolerance(self, problem: Problem, state: Array, start: Solution, this: Round) -> float:
        """Return the violation at which the gap should be small enough."""
        if start.gap == np.inf and this.number == 0:
            return max(10.0 * this.tol, 1e-13)
        near = np.empty(state.shape[1], bool)
        found = violation_of(state, problem.loss.epsilon, problem.fit_intercept, near)
        allowed = allowed_gap(this.tol, start.gap, start.dual, problem.null_objective)
        if problem.loss.softness:  # The gap falls with the square of the violation.
            wanted = math.sqrt(8.0 * allowed / problem.capacity)
        elif this.number == 0:
            wanted = allowed / (_GAP_FOR_VIOLATION * found.free_room + 1e-300)
            wanted = min(max(wanted, this.tol), 300.0 * this.tol)
        else:  # Near the end, the gap falls in step with the violation.
            wanted = max(found.size * allowed / start.gap, min(this.tol, 0.01 * found.size))
        rounding = 4.0 * EPSILON * (1.0 + self._largest_norm * float(np.abs(start.beta).max()))
        return max(min(wanted, 0.5 * found.size), rounding)

    def _has_stalled(self, point: Solution, n_iter: int) -> bool:
        """Say whether twice the work has neither halved the gap nor closed a tenth of it."""
        due, gap, dual = self._checkpoint
        if n_iter < due:
            return False
        if due and not (point.gap < 0.5 * gap or point.dual - dual > 0.1 * point.gap):
            return True
        self._checkpoint = 2 * n_iter, point.gap, point.dual
        return False

    def certify(self, problem: Problem, beta: Array, weights: Array, intercept: float) -> Solution:
        """Get v from w and the rows in which they differ."""
        n_rows = len(beta)
        if problem.fit_intercept:
            balance(problem, beta)
        difference, dual_weights = beta - weights[:n_rows], weights
        if np.count_nonzero(difference):
            dual_weights = np.concatenate([beta, weights[n_rows:] + self.kernel.times(difference)])
        return self.measure(problem, weights, dual_weights, intercept)

    def measure(
        self, problem: Problem, weights: Array, dual_weights: Array, intercept: float
    ) -> Solution:
        """Certify a w and a feasible v, reading no row."""
        n_rows, squares = len(self.norms), squared_norms(self._vectors, weights, dual_weights)
        beta, scores = dual_weights[:n_rows].copy(), weights[n_rows:].copy()
        self._check_norm(problem, beta, squares)
        scale, intercept, dual, gap = assess(problem, beta, scores, intercept, squares)
        weights = weights if scale == 1.0 else scale * weights
        return Solution(beta, weights, dual_weights, scores, intercept, dual, gap)

    def _check_norm(self, problem: Problem, beta: Array, squares: Squares) -> None:
        squared = squares.dual_weights / (self._largest_norm or 1.0)
        if squared < 0.0 and squared < -INDEFINITE_BEYOND * (beta @ beta):
            raise InputError(NOT_POSITIVE)
        # No margin is wider than ‖v‖ / Σ|β|.
        if problem.loss.hard and beta.any() and squared <= _LOST * np.abs(beta).sum() ** 2:
            raise NotSeparableError(_NO_MARGIN)

    def screen(self, problem: Problem, point: Solution) -> tuple[Problem, int]:
        """Screen from the scores and the diagonal."""
        if point.gap * self._smallest_norm > _HOPELESS_RADIUS**2:
            return problem, 0
        scores, mismatch = point.scores, 0.0
        if point.weights is not point.dual_weights:
            scores = 0.5 * (scores + point.dual_weights[len(scores) :])
            mismatch = squared_norms(self._vectors, point.weights, point.dual_weights).mismatch
        return screen_by_scores(problem, point, scores, self.kernel.norms, mismatch)

    def check_separable(self, problem: Problem, point: Solution, stalled: bool) -> None:
        """Take a stall for the lack of a margin, as a linear programme would be too large."""
        if stalled:
            raise NotSeparableError(_NO_MARGIN)

    def extrapolate(
        self, problem: Problem, last: Solution, before: Solution, ratio: float, ahead: float
    ) -> tuple[Solution, float]:
        """Only scale β, since any other change would need rows of the matrix."""
        if problem.loss.softness:
            ratio = _best_factor(problem, last.dual_weights)
        elif ratio > 1.0 and not problem.total:
            loss_part = _best_factor(problem, last.dual_weights) - 1.0
            ratio = 1.0 if loss_part < _SMALL_LOSS * (ratio - 1.0) else ratio
        if ratio == 1.0 and problem.lower.max() > 0.0:  # The pins of a stretch grow all the same.
            return self.adapt(problem, last), 0.0
        beta, unchanged = scaled(problem, last.beta, ratio), np.zeros(len(last.weights))
        start, moved = best_mixture(
            self._vectors, problem, last, before, ratio, ahead, beta, beta, unchanged
        )
        # They differ by a rounding, for which every row at a bound would be read.
        start.dual_weights[: len(beta)] = start.beta
        return start, moved

    def adapt(self, problem: Problem, earlier: Solution, ratio: float = 1.0) -> Solution:
        """Only clip β. SMO starts from v, whose scores any other change would spoil."""
        beta = np.clip(ratio * earlier.beta, problem.lower, problem.upper)
        return self.certify(problem, beta, ratio * earlier.dual_weights, earlier.intercept)

    def readable_rows(self) -> GramRows | None:
        """Compute the whole matrix, once."""
        if self._gram is None and self._make_gram is not None:
            self._gram = self._make_gram()
        return self._gram


def _best_factor(problem: Problem, vector: Array) -> float:
    """Return the multiple of this v that has the highest dual objective, were there no bounds."""
    beta, products = vector[: len(problem.targets)], vector[len(problem.targets) :]
    gain, curvature = beta @ problem.targets, beta @ products
    if problem.loss.epsilon:
        gain -= problem.loss.epsilon * np.abs(beta).sum()
    if problem.loss.softness:
        curvature += (beta * beta) @ problem.diagonal
    return float(gain / curvature) if curvature > 0.0 and gain > 0.0 else 1.0
