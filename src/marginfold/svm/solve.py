"""Solve one problem: screen, improve, certify, and repeat until the gap is small."""

import itertools
from typing import Any

import numpy as np

from marginfold.rows.operations import vector_size
from marginfold.runtime.tasks import check_stop
from marginfold.svm.certificate import ROUNDING, allowed_gap, certify, null_objective
from marginfold.svm.choice import passes_for_descent
from marginfold.svm.coordinate import descend
from marginfold.svm.newton.solver import Newton
from marginfold.svm.problem import Problem, Round, Settings, Solution, Step
from marginfold.svm.sample_start import is_tall, start_from_sample
from marginfold.svm.screening import screen
from marginfold.svm.separability import check_separable
from marginfold.svm.warm_start import extrapolate, follow_margins

# A solver's own estimate of the gap leaves out dropped rows and the repair of Σαy.
_AIM = 0.7
_ROUNDS_WITHOUT_GAIN = 8
_STEPS_TO_SEPARATE = 40
# Coordinate descent has stalled after this many sweeps in a round, or this many rounds that do
# not halve the gap.
_MOST_SWEEPS, _MOST_STRIKES = 2000, 4
_ROWS_SOLVED_EXACTLY = 256
_MOVE_AFTER_DESCENT = 0.3


class Solver:
    """Solves problems on one set of rows, one after another, on one thread.

    Rows that compiled code cannot read need a subclass with its own `improve`, `certify`,
    `screen`, `extrapolate`, `follow_margins` and `check_separable`.
    """

    certify = staticmethod(certify)
    screen = staticmethod(screen)
    extrapolate = staticmethod(extrapolate)
    follow_margins = staticmethod(follow_margins)
    check_separable = staticmethod(check_separable)

    def __init__(self, rows: Any, settings: Settings) -> None:
        self.rows, self.settings = rows, settings
        self._newton: Newton | None = None
        # Coordinate descent only gets slower as C grows, so remember where it was too slow.
        self._too_hard = np.inf
        self._patience, self._newton_rounds, self._gap_to_beat, self._n_strikes = 0.0, 0, np.inf, 0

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
        point, move = (start, move) if start is not None else self._cold_start(problem, tol)
        null = null_objective(problem.signs, problem.upper, problem.fit_intercept)
        best, n_iter, n_passes, n_screened, n_idle = point, point.n_iter, point.n_passes, 0, 0
        # Until a hard margin is known to exist, the solvers get few steps to find one.
        in_doubt = null == point.gap == np.inf
        limit = min(settings.max_iter, _STEPS_TO_SEPARATE) if in_doubt else settings.max_iter

        reduced, screened_at, highest = problem, np.inf, max(point.dual, 0.0)

        for number in itertools.count():
            done = best.gap <= allowed_gap(tol, best.gap, best.dual, null)
            # A ball that is hardly smaller than the last would pin few more rows.
            if settings.screening and point.gap < 0.1 * screened_at and not (done and n_iter):
                (reduced, count), screened_at = self.screen(problem, point), point.gap
                n_screened = n_screened if n_iter else count
            if done or n_iter >= limit or n_idle >= _ROUNDS_WITHOUT_GAIN:
                break

            work = n_iter, n_passes
            this = Round(number, _AIM * tol, null, limit - n_iter, move, settings.shrinking, *work)
            step = self.improve(reduced, point, this)
            check_stop()
            point = self.certify(problem, step.alpha, step.weights, step.intercept)
            n_iter += step.n_iter
            n_passes += step.n_passes + 1.0

            gained = point.gap < 0.9 * best.gap or point.dual > highest * (1.0 + 1e3 * ROUNDING)
            highest = max(highest, point.dual)
            n_idle = 0 if gained or not step.settled else n_idle + 1
            reduced = problem if n_idle else reduced
            best = best if best.gap < point.gap else point
            if in_doubt and (best.gap < np.inf or n_iter >= limit or n_idle):
                if best.gap == np.inf:
                    self.check_separable(problem, point.alpha)
                in_doubt, limit = False, settings.max_iter
        return Solution(*best[:7], n_iter, n_passes, n_screened)

    def fit(self, problem: Problem, start: Solution | None = None, move: float = 1.0) -> Solution:
        """Solve for a model to keep. A few rows are solved exactly, which costs little more."""
        few = len(problem.signs) <= _ROWS_SOLVED_EXACTLY and self.settings.tol <= 1e-4
        return self.solve(problem, start, move, 0.0 if few else None)

    def improve(self, problem: Problem, start: Solution, this: Round) -> Step:
        """Take coordinate sweeps while they gain quickly, and then Newton steps."""
        if this.number == 0:
            self._patience, self._newton_rounds = self._passes_for_descent(problem, this), 0
            self._gap_to_beat, self._n_strikes = np.inf, 0
        self._n_strikes += start.gap > self._gap_to_beat
        self._gap_to_beat = min(self._gap_to_beat, 0.5 * start.gap)
        if self._patience and self._n_strikes < _MOST_STRIKES:
            brief = this._replace(max_iter=min(this.max_iter, _MOST_SWEEPS))
            step = descend(problem, start, brief, self._patience)
            if step.n_iter < this.max_iter and not step.settled:
                self._patience, self._too_hard = 0.0, float(problem.upper.max())
            return step
        move = this.move if this.number == 0 else min(this.move, _MOVE_AFTER_DESCENT)
        self._newton_rounds += 1
        return self.newton.improve(problem, start, self._newton_rounds - 1, this, move)

    def _passes_for_descent(self, problem: Problem, this: Round) -> float:
        if self.settings.solver != "auto":
            return np.inf if self.settings.solver == "dcd" else 0.0
        largest = min(float(problem.upper.max()), 1e300)
        if largest >= self._too_hard:
            return 0.0
        return passes_for_descent(self.rows, largest, cold=this.move >= 1.0)

    def _cold_start(self, problem: Problem, tol: float) -> tuple[Solution, float]:
        settings = self.settings
        if settings.shrinking and settings.solver != "dcd" and is_tall(problem):
            inner = settings._replace(screening=False, max_iter=settings.max_iter // 3)

            def solve(small: Problem, *how: Any) -> Solution:
                return Solver(small.rows, inner).solve(small, *how)

            if inner.max_iter and (found := start_from_sample(problem, solve, tol)):
                return found
        return self.origin(problem), 1.0
