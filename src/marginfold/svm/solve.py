"""Solve one problem: screen, improve, certify, and repeat until the gap is small."""

from typing import Any

import numpy as np

from marginfold.rows.build import as_rows, take
from marginfold.rows.operations import vector_size
from marginfold.rows.records import DenseRows, GramRows, SparseRows
from marginfold.runtime.tasks import check_stop
from marginfold.svm import working_set
from marginfold.svm.certificate import ROUNDING, allowed_gap, certify, null_objective
from marginfold.svm.coordinate import descend
from marginfold.svm.newton.solver import Newton, factorises
from marginfold.svm.problem import Problem, Round, Settings, Solution, Step
from marginfold.svm.screening import screen
from marginfold.svm.separability import check_separable
from marginfold.svm.warm_start import extrapolate

# A solver's own estimate of the gap leaves out dropped rows and the repair of Σαy.
_AIM = 0.7
_ROUNDS_WITHOUT_GAIN = 8
_STEPS_BEFORE_SEPARABILITY_TEST = 40
_ROUGH = 3e-3
_MOST_SWEEPS = 2000
_ROWS_SOLVED_EXACTLY = 256
KNOBS = np.array([30.0, 30.0, 60.0, 30.0, 0.3])


class Solver:
    """Solves problems on one set of rows, one after another, on one thread.

    Rows that compiled code cannot read need a subclass with its own `improve`, `certify`,
    `screen`, `extrapolate` and `check_separable`.
    """

    certify = staticmethod(certify)
    screen = staticmethod(screen)
    extrapolate = staticmethod(extrapolate)
    check_separable = staticmethod(check_separable)

    def __init__(self, rows: Any, settings: Settings) -> None:
        self.rows, self.settings = rows, settings
        self._newton: Newton | None = None
        # Coordinate descent only gets slower as C grows, so remember where it was too slow.
        self._too_hard = np.inf

    @property
    def newton(self) -> Newton:
        """The Newton solver, whose workspace is made on first use."""
        self._newton = self._newton or Newton(self.rows)
        return self._newton

    def origin(self, problem: Problem) -> Solution:
        """Return w = 0 and α = 0, the start when nothing is known."""
        on_rows, in_space = np.zeros(len(problem.signs)), np.zeros(vector_size(self.rows))
        return Solution(on_rows, in_space, in_space, on_rows, 0.0, 0.0, np.inf)

    def solve(
        self,
        problem: Problem,
        start: Solution | None = None,
        move: float = 1.0,
        tol: float | None = None,
    ) -> Solution:
        """Return the best solution found from a certified `start`.

        `move` is how far the margins are expected to go. `tol` overrides the settings.
        """
        settings, tol = self.settings, self.settings.tol if tol is None else tol
        if start is None:
            start, move = self._from_sample(problem, tol) or (self.origin(problem), move)
        best = point = start
        null = null_objective(problem.signs, problem.upper, problem.fit_intercept)
        may_be_inseparable = null == np.inf
        n_iter, n_passes, n_screened, number, idle = point.n_iter, point.n_passes, 0, 0, 0
        while True:
            done = best.gap <= allowed_gap(tol, best.gap, best.dual, null)
            reduced = problem
            if settings.screening and point.gap < np.inf and not (done and n_iter):
                reduced, count = self.screen(problem, point)
                n_screened = n_screened if n_iter else count
            if done or n_iter >= settings.max_iter or idle >= _ROUNDS_WITHOUT_GAIN:
                return Solution(*best[:7], n_iter, n_passes, n_screened)

            n_left = settings.max_iter - n_iter
            if may_be_inseparable and point.gap == np.inf:
                n_left = min(n_left, _STEPS_BEFORE_SEPARABILITY_TEST)
            this = Round(
                number, _AIM * tol, null, n_left, move, settings.shrinking, n_iter, n_passes
            )
            step = self.improve(reduced, point, this)
            check_stop()
            point = self.certify(problem, step.alpha, step.weights, step.intercept)
            n_iter, n_passes, number = (
                n_iter + step.n_iter,
                n_passes + step.n_passes + 1,
                number + 1,
            )

            if (
                may_be_inseparable
                and point.gap == np.inf
                and n_iter >= min(_STEPS_BEFORE_SEPARABILITY_TEST, settings.max_iter)
            ):
                self.check_separable(problem, point.alpha)
                may_be_inseparable = False
            gained = point.gap < 0.9 * best.gap or point.dual > best.dual * (1.0 + 1e3 * ROUNDING)
            idle = 0 if gained or not step.settled else idle + 1
            best = best if best.gap < point.gap else point

    def fit(self, problem: Problem, start: Solution | None = None, move: float = 1.0) -> Solution:
        """Solve for a model to keep. A few rows are solved exactly, which costs little more."""
        few = len(problem.signs) <= _ROWS_SOLVED_EXACTLY and self.settings.tol <= 1e-4
        return self.solve(problem, start, move, 0.0 if few else None)

    def _from_sample(self, problem: Problem, tol: float) -> tuple[Solution, float] | None:
        """Start a tall problem on a sample and then a working set. Return the start and its move."""
        rows, signs, lower, upper, fit_intercept = problem
        if not isinstance(rows, DenseRows | SparseRows) or len(signs) < 4000 + 800 * len(
            rows.centre
        ):
            return None
        top = upper.argmax()
        if (
            upper[top] == np.inf
            or not (factorises(rows) and self.settings.shrinking)
            or self.settings.solver == "dcd"
        ):
            return None
        tau = float(-lower[top] / upper[top])
        settings = self.settings._replace(
            screening=False, max_iter=max(1, self.settings.max_iter // 3)
        )

        index, factors = working_set.draw_sample(
            signs, upper, working_set.sample_size(len(signs), len(rows.centre))
        )
        factors *= upper[index]
        sample = Problem(
            as_rows(take(rows, index), False, False),
            signs[index],
            -tau * factors,
            factors,
            fit_intercept,
        )
        rough = Solver(sample.rows, settings).solve(sample, tol=_ROUGH)
        band, share = working_set.band_from(sample, rough)
        move, n_iter, n_passes = (
            min(0.3 * band.width, 0.9),
            rough.n_iter,
            rough.n_passes * len(index) / len(signs),
        )
        if share > 0.4:
            return None

        found, groups = working_set.survey(problem, tau, band)
        reduced, alpha = working_set.reduced_problem(found, tau, band, fit_intercept)
        start = certify(reduced, alpha, band.weights, band.intercept)
        close = Solver(reduced.rows, settings).solve(reduced, start, max(move, 1e-6), 0.5 * tol)
        alpha = working_set.spread(problem, groups, found, close.alpha)
        point = certify(problem, alpha, close.weights, close.intercept)
        n_passes += 2.0 + close.n_passes * len(reduced.signs) / len(signs)
        return point._replace(n_iter=n_iter + close.n_iter, n_passes=n_passes), max(
            0.5 * move, 1e-6
        )

    def improve(self, problem: Problem, start: Solution, this: Round) -> Step:
        """Take coordinate sweeps while they promise to be quicker, and then Newton steps."""
        if this.number == 0:
            self._patience, self._newton_rounds = self._passes_for_descent(problem), 0
            self._patience += this.n_passes
        if this.n_passes < self._patience and this.n_iter < _MOST_SWEEPS:
            limit = min(this.max_iter, _MOST_SWEEPS - this.n_iter)
            return descend(
                problem, start, this._replace(max_iter=limit), self._patience - this.n_passes
            )
        if self._newton_rounds == 0 and this.number > 0:
            self._too_hard = float(problem.upper.max())
        self._newton_rounds += 1
        move = min(this.move, KNOBS[4]) if this.number >= self._newton_rounds else this.move
        return self.newton.improve(problem, start, self._newton_rounds - 1, this, move)

    def _passes_for_descent(self, problem: Problem) -> float:
        """Return the work to spend on coordinate descent: a part of what Newton would need."""
        rows, solver = self.rows, self.settings.solver
        if solver != "auto":
            return np.inf if solver == "dcd" else 0.0
        size = len(rows.norms if isinstance(rows, GramRows) else rows.centre)
        if size < 100 or (largest := float(problem.upper.max())) >= self._too_hard:
            return 0.0
        if not factorises(rows):
            return KNOBS[2]
        if isinstance(rows, GramRows):
            return size / KNOBS[3]
        easy = largest * rows.norms.mean() < KNOBS[1]
        return size / KNOBS[0] if easy and (isinstance(rows, DenseRows) or size > 400) else 0.0
