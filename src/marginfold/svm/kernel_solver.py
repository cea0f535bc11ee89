"""The solver for kernel matrices: SMO inside the common loop of screening and certifying.

Vectors are those of `GramRows`: coefficients on the rows, then products with them. The products
are carried along from the rows that change, so a certificate needs no pass over the matrix.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from marginfold.rows.build import read_only
from marginfold.rows.kernel.matrix import Kernel
from marginfold.rows.records import GramRows
from marginfold.runtime.arrays import Array
from marginfold.svm.certificate import allowed_gap, assess, balance
from marginfold.svm.newton.solver import Newton
from marginfold.svm.problem import Problem, Round, Settings, Solution, Step
from marginfold.svm.screening import screen
from marginfold.svm.separability import NotSeparableError
from marginfold.svm.smo.ascent import NOT_POSITIVE, Smo
from marginfold.svm.smo.selection import Violation, survey
from marginfold.svm.smo.state import gather_state, scatter_state
from marginfold.svm.smo.steps import INDEFINITE_BEYOND
from marginfold.svm.solve import Solver
from marginfold.svm.warm_start import extrapolate

_NO_DATA = read_only(np.empty((0, 0)))
_EPSILON = float(np.finfo(float).eps)
_ROWS_SOLVED_EXACTLY, _LEAST_TOL = 128, 1e-12
_SMALL_LOSS = 0.5
_HOPELESS_RADIUS = 1.5
_SWEEPS_IN_ROUND = 100
_SWEEPS_BEFORE_NEWTON, _STEPS_BEFORE_NEWTON = 200, 300_000
# Near the end, the gap is about this share of the violation times the free rows' room.
_GAP_FOR_VIOLATION = 0.5
_NO_MARGIN = (
    "The classes are not separable with this kernel, or only by a margin too narrow to find, so "
    "C=inf has no solution. Use a finite C."
)


def without_data(kernel: Kernel) -> GramRows:
    """Return rows for the compiled code that reads only their norms."""
    return GramRows(_NO_DATA, kernel.norms)


class KernelSolver(Solver):
    """Solves by SMO, holding up to `n_values` kernel values.

    `gram` computes the whole matrix, if that fits. Newton steps on it finish where SMO is slow.
    """

    def __init__(
        self,
        kernel: Kernel,
        fit_intercept: bool,
        settings: Settings,
        n_values: int,
        gram: Callable[[], GramRows] | None,
    ) -> None:
        super().__init__(without_data(kernel), settings)
        self.kernel, self.gram = kernel, None if gram is None else cache(gram)
        self._smo = Smo(kernel, fit_intercept, n_values, settings.shrinking)
        self._smallest_norm, self._largest_norm = kernel.norms.min(), kernel.norms.max()
        self._has_own_w = False

    def solve(
        self,
        problem: Problem,
        start: Solution | None = None,
        move: float = 1.0,
        tol: float | None = None,
    ) -> Solution:
        """Solve, and treat a stall short of a hard margin as its absence."""
        tol = max(self.settings.tol if tol is None else tol, _LEAST_TOL)
        found = super().solve(problem, start, move, tol)
        if found.gap == np.inf and found.n_iter < self.settings.max_iter:
            raise NotSeparableError(_NO_MARGIN)
        return found

    def fit(self, problem: Problem, start: Solution | None = None, move: float = 1.0) -> Solution:
        """Solve for a model to keep, whose w is made of the support vectors alone if it can be."""
        tol = self.settings.tol
        few = len(problem.signs) <= _ROWS_SOLVED_EXACTLY and tol <= 1e-4
        found = self.solve(problem, start, move, 0.0 if few else tol)
        if self._newton is not None:
            sparser = self.certify(problem, found.alpha.copy(), np.zeros(len(found.weights)), 0.0)
            if sparser.relative_gap <= max(found.relative_gap, tol):
                return Solution(*sparser[:7], *found[7:])
        return found

    def improve(self, problem: Problem, start: Solution, this: Round) -> Step:
        """Take SMO steps, counted in sweeps of one step for each row; in the end, Newton steps."""
        if this.number == 0:
            self._newton_rounds, self._checkpoint = 0, (0, np.inf, -np.inf)
        patience = max(_SWEEPS_BEFORE_NEWTON, _STEPS_BEFORE_NEWTON // len(problem.signs))
        if this.n_iter >= patience and self.gram is not None:
            whole = problem._replace(rows=self.gram())
            self._newton, self._has_own_w = self._newton or Newton(whole.rows), True
            self._newton_rounds += 1
            return self._newton.improve(whole, start, self._newton_rounds - 1, this, 0.3)
        if this.n_iter >= patience and self._has_stalled(start, this.n_iter):
            return Step(*self.origin(problem)[:2], 0.0, 0, -1.0)  # The best point so far stands.
        return self._sweep(problem, start, this)

    def _sweep(self, problem: Problem, start: Solution, this: Round) -> Step:
        n_rows, smo = len(problem.signs), self._smo
        rows, state, columns = gather_state(
            problem, start, self.kernel.originals, smo.whole is not None
        )
        n_sweeps = min(this.max_iter, max(_SWEEPS_IN_ROUND, this.n_iter // 2))
        smo.restart()
        smo.ascend(rows, state, self._tolerance(problem, state, start, this), n_rows * n_sweeps)
        alpha, weights = scatter_state(problem, start, rows, state, columns, self.kernel)
        if this.null_objective == np.inf:
            _stretch(alpha, weights)
        n_sweeps = min(n_sweeps, math.ceil(smo.n_steps / n_rows))
        # The caller counts a pass for the certificate, which reads nothing here.
        return Step(alpha, weights, start.intercept, n_sweeps, smo.n_read / n_rows**2 - 1.0)

    def _tolerance(self, problem: Problem, state: Array, start: Solution, this: Round) -> float:
        """Return the violation at which the gap should be small enough."""
        if start.gap == np.inf and this.number == 0:
            return max(10.0 * this.tol, 1e-13)
        found = Violation(*survey(state, problem.fit_intercept, np.empty(state.shape[1], bool)))
        allowed = allowed_gap(this.tol, start.gap, start.dual, this.null_objective)
        if this.number == 0:
            wanted = allowed / (_GAP_FOR_VIOLATION * found.free_room + 1e-300)
            wanted = min(max(wanted, this.tol), 300.0 * this.tol)
        else:
            # Near the end, the gap falls in step with the violation.
            least = min(this.tol, 0.01 * found.violation)
            wanted = max(found.violation * allowed / start.gap, least)
        rounding = 4.0 * _EPSILON * (1.0 + self._largest_norm * float(np.abs(start.alpha).max()))
        return max(min(wanted, 0.5 * found.violation), rounding)

    def _has_stalled(self, point: Solution, n_iter: int) -> bool:
        """Say whether twice the work has neither halved the gap nor closed a tenth of it."""
        due, gap, dual = self._checkpoint
        if n_iter < due:
            return False
        if due and not (point.gap < 0.5 * gap or point.dual - dual > 0.1 * point.gap):
            return True
        self._checkpoint = 2 * n_iter, point.gap, point.dual
        return False

    def certify(self, problem: Problem, alpha: Array, weights: Array, intercept: float) -> Solution:
        """Get v from `weights` and the rows where α differs. Except after Newton steps, w is v."""
        _, signs, lower, upper, fit_intercept = problem
        n_rows, size = len(signs), float(np.abs(alpha).sum())
        if fit_intercept and abs(alpha @ signs) > 1e-14 * size:
            balance(alpha, signs, lower, upper)
        beta = alpha * signs
        difference, dual_weights = beta - weights[:n_rows], weights
        if np.count_nonzero(difference):
            dual_weights = np.concatenate([beta, weights[n_rows:] + self.kernel.times(difference)])
        v_squared = float(beta @ dual_weights[n_rows:])
        if v_squared < 0.0 and v_squared < -INDEFINITE_BEYOND * self._largest_norm * (beta @ beta):
            raise ValueError(NOT_POSITIVE)
        if self._has_own_w:
            mismatch = abs(float(difference @ (dual_weights - weights)[n_rows:]))
            squares = float(weights[:n_rows] @ weights[n_rows:]), v_squared, mismatch
        else:
            weights, squares = dual_weights, (v_squared, v_squared, 0.0)
        self._has_own_w = False

        scores = weights[n_rows:].copy()
        scale, intercept, dual, gap = assess(
            signs, lower, upper, fit_intercept, alpha, scores, intercept, squares
        )
        # No margin is wider than ‖v‖ / Σα. Below this, it would be lost in the kernel's rounding.
        if gap == np.inf and size and v_squared <= 1e-14 * self._largest_norm * size**2:
            raise NotSeparableError(_NO_MARGIN)
        return Solution(alpha, scale * weights, dual_weights, scores, intercept, dual, gap)

    def screen(self, problem: Problem, point: Solution) -> tuple[Problem, int]:  # type: ignore[override]
        """Screen from the scores and the diagonal, unless the ball is far wider than the margin."""
        if point.gap * self._smallest_norm > _HOPELESS_RADIUS**2:
            return problem, 0
        return screen(problem, point, reads_rows=False)

    def extrapolate(  # type: ignore[override]
        self, problem: Problem, last: Solution, before: Solution, ratio: float, ahead: float
    ) -> tuple[Solution, float]:
        """Scale α with C, unless the loss is so small that α has almost stopped growing."""
        total = float(last.alpha.sum())
        v_squared = 2.0 * (total - last.dual)
        if ratio > 1.0 and total - v_squared < _SMALL_LOSS * (ratio - 1.0) * v_squared:
            ratio = 1.0
        return extrapolate(problem, last, before, ratio, ahead, reads_rows=False)

    @staticmethod
    def follow_margins(
        signs: Array, lower: Array, upper: Array, fit_intercept: bool, alpha: Array, scores: Array
    ) -> tuple[Array, float]:
        """Only clip α. Here w is v, so sending rows to their bounds would spoil the scores."""
        return np.clip(alpha, lower, upper), 0.0

    def check_separable(self, problem: Problem, alpha: Array) -> None:
        """Do nothing: `certify` watches the margin, as a linear programme would be too large."""


def _stretch(alpha: Array, weights: Array) -> None:
    """Without upper bounds, α can go to the best point on its ray."""
    v_squared = weights[: len(alpha)] @ weights[len(alpha) :]
    if v_squared > 0.0 and (factor := alpha.sum() / v_squared) > 1.01:
        alpha *= min(factor, 1e3)
        weights *= min(factor, 1e3)
