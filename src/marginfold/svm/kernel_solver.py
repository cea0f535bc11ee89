"""The solver for kernel matrices: SMO inside the common loop of screening and certifying.

Vectors are those of `GramRows`: coefficients on the rows, then products with them. The products
are carried along from the rows that change, so a certificate needs no pass over the matrix.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from marginfold.rows.build import read_only
from marginfold.rows.kernel import Kernel
from marginfold.rows.records import GramRows
from marginfold.runtime.arrays import Array
from marginfold.svm.certificate import allowed_gap, assess, balance
from marginfold.svm.newton.solver import Newton
from marginfold.svm.problem import Problem, Round, Settings, Solution, Step
from marginfold.svm.screening import screen
from marginfold.svm.separability import NotSeparableError
from marginfold.svm.smo import NOT_POSITIVE, Smo
from marginfold.svm.smo_selection import Survey
from marginfold.svm.smo_state import gather_state, scatter_state
from marginfold.svm.smo_steps import INDEFINITE_BEYOND
from marginfold.svm.solve import Solver
from marginfold.svm.warm_start import extrapolate

Q = dict(sweeps=100, newton=300, est=0.3, ex=1)
_NO_DATA = read_only(np.empty((0, 0)))
_ROWS_SOLVED_EXACTLY = 128
_EXACT_TOL = 1e-11
_SWEEPS_BEFORE_STALL = 800
_EPSILON = float(np.finfo(float).eps)


def without_data(kernel: Kernel) -> GramRows:
    """Return rows for the compiled code that reads only their norms."""
    return GramRows(_NO_DATA, kernel.norms)


class KernelSolver(Solver):
    """Solves by SMO. `gram` returns the whole matrix, for Newton steps where SMO is slow."""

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
        self._largest_norm = float(kernel.norms.max())

    def fit(self, problem: Problem, start: Solution | None = None, move: float = 1.0) -> Solution:
        """Solve for a model to keep, whose w is made of the support vectors alone if it can be."""
        few = len(problem.signs) <= _ROWS_SOLVED_EXACTLY and self.settings.tol <= 1e-4
        found = self.solve(
            problem, start, move, min(self.settings.tol, _EXACT_TOL) if few else None
        )
        if self._newton is not None:
            sparser = self.certify(problem, found.alpha.copy(), np.zeros(len(found.weights)), 0.0)
            if sparser.relative_gap <= max(found.relative_gap, self.settings.tol):
                return Solution(*sparser[:7], *found[7:])
        return found

    def improve(self, problem: Problem, start: Solution, this: Round) -> Step:
        """Take SMO steps. They are counted in sweeps, of one step for each row."""
        if this.number == 0:
            self._newton_rounds, self._checkpoint = 0, (_SWEEPS_BEFORE_STALL // 4, np.inf)
        if self.gram is not None and this.n_iter >= Q["newton"]:
            return self._newton_steps(problem, start, this, self.gram())
        n_rows, smo = len(problem.signs), self._smo
        if self._has_stalled(start, this):
            return Step(start.alpha.copy(), start.dual_weights.copy(), start.intercept, 0, 0.0)
        smo.n_sets = smo.n_steps = smo.n_read = 0
        rows, state, groups = gather_state(problem, start, self.kernel.originals)
        last_step = n_rows * min(this.max_iter, max(Q["sweeps"], this.n_iter // 2))
        smo.ascend(rows, state, self._tolerance(state, start, this), last_step)
        alpha, weights = scatter_state(problem, start, rows, state, groups, self.kernel)
        if this.null_objective == np.inf:
            _stretch(alpha, weights)
        n_sweeps, n_passes = math.ceil(smo.n_steps / n_rows), smo.n_read / n_rows**2
        return Step(alpha, weights, start.intercept, n_sweeps, n_passes - 1.0)

    def _tolerance(self, state: Array, start: Solution, this: Round) -> float:
        """Return the violation at which the gap should be small enough."""
        if start.gap == np.inf and this.number == 0:
            return max(10.0 * this.tol, 1e-13)
        found: Survey = self._smo.survey(state)[0]
        allowed = allowed_gap(this.tol, start.gap, start.dual, this.null_objective)
        if this.number == 0:
            wanted = min(
                max(allowed / (Q["est"] * found.free_room + 1e-300), this.tol), 300 * this.tol
            )
        else:
            wanted = max(
                found.violation * allowed / start.gap, min(this.tol, 0.01 * found.violation)
            )
        rounding = 4.0 * _EPSILON * (1.0 + self._largest_norm * float(np.abs(start.alpha).max()))
        return max(min(wanted, 0.5 * found.violation), rounding)

    def _has_stalled(self, start: Solution, this: Round) -> bool:
        """Say whether four times the work has failed to halve the gap."""
        n_iter, gap = self._checkpoint
        if this.n_iter < n_iter:
            return False
        if n_iter >= _SWEEPS_BEFORE_STALL and not start.relative_gap < 0.5 * gap:
            if start.gap == np.inf:
                raise NotSeparableError
            return True
        self._checkpoint = 4 * this.n_iter, start.relative_gap
        return False

    def _newton_steps(self, problem: Problem, start: Solution, this: Round, gram: GramRows) -> Step:
        self._newton = self._newton or Newton(gram)
        self._newton_rounds += 1
        return self._newton.improve(
            problem._replace(rows=gram), start, self._newton_rounds - 1, this, 0.3
        )

    def certify(self, problem: Problem, alpha: Array, weights: Array, intercept: float) -> Solution:  # type: ignore[override]
        """Take v from `weights` and the rows where they differ. Outside Newton steps, w is v."""
        _, signs, lower, upper, fit_intercept = problem
        n_rows, beta = len(signs), alpha * signs
        size = float(np.abs(alpha).sum())
        if fit_intercept and abs(beta.sum()) > 1e-14 * size:
            balance(alpha, signs, lower, upper)
            beta = alpha * signs
        difference = beta - weights[:n_rows]
        dual_weights = weights.copy()
        if difference.any():
            dual_weights = np.concatenate([beta, weights[n_rows:] + self.kernel.times(difference)])
        v_squared = float(beta @ dual_weights[n_rows:])
        squares = v_squared, v_squared, 0.0
        if getattr(self, "_newton_rounds", 0) and weights.any():
            mismatch = abs(float(difference @ (dual_weights - weights)[n_rows:]))
            squares = float(weights[:n_rows] @ weights[n_rows:]), v_squared, mismatch
        else:
            weights = dual_weights.copy()
        if v_squared < -INDEFINITE_BEYOND * self._largest_norm * float(beta @ beta):
            raise ValueError(NOT_POSITIVE)
        scores = weights[n_rows:].copy()
        scale, *rest = assess(signs, lower, upper, fit_intercept, alpha, scores, intercept, squares)
        # No margin is wider than ‖v‖ / Σα. Below this, it would be lost in the kernel's rounding.
        if rest[-1] == np.inf and size and v_squared <= 1e-14 * self._largest_norm * size**2:
            raise NotSeparableError
        return Solution(alpha, scale * weights, dual_weights, scores, *rest)

    def screen(self, problem: Problem, point: Solution) -> tuple[Problem, int]:  # type: ignore[override]
        """Screen from the scores and the diagonal alone."""
        return screen(problem, point, reads_rows=False)

    def extrapolate(  # type: ignore[override]
        self, problem: Problem, last: Solution, before: Solution, ratio: float, ahead: float
    ) -> tuple[Solution, float]:
        """Scale α, which reads no row."""
        return extrapolate(problem, last, before, ratio, ahead, reads_rows=False)

    def check_separable(self, problem: Problem, alpha: Array) -> None:  # type: ignore[override]
        """Do nothing: `certify` watches the margin, as a linear programme would be too large."""


def _stretch(alpha: Array, weights: Array) -> None:
    """Without upper bounds, α can go to the best point on its ray."""
    v_squared = weights[: len(alpha)] @ weights[len(alpha) :]
    if v_squared > 0.0 and (factor := alpha.sum() / v_squared) > 1.01:
        alpha *= min(factor, 1e3)
        weights *= min(factor, 1e3)
