"""Solve one problem: screen, improve, certify, and repeat until the gap is small."""

import itertools
from typing import Protocol

import numpy as np

from marginfold.rows.records import Rows
from marginfold.runtime.arrays import Array
from marginfold.runtime.tasks import check_stop
from marginfold.svm.certificate import ROUNDING, allowed_gap
from marginfold.svm.problem import Problem, Round, Settings, Solution, Step
from marginfold.svm.screening import count_resting

# A solver's own estimate of the gap leaves out dropped rows and the repair of Σβ.
_AIM = 0.7
_ROUNDS_WITHOUT_GAIN = 8
# Until a hard margin is known to exist, the solvers get this many steps to find one.
_STEPS_TO_SEPARATE = 40


class Solver(Protocol):
    """What the loop, paths and leave-one-out need of one set of rows. It serves one thread."""

    settings: Settings
    norms: Array  # Of the rows, squared.
    # The smallest relative gap worth aiming for, and the most rows that reach it at little cost.
    least_tol: float
    few_rows: int

    def cold_start(self, problem: Problem, tol: float) -> tuple[Solution, float]:
        """Return a first point, and how far its margins are expected to move."""

    def improve(self, problem: Problem, start: Solution, this: Round) -> Step | None:
        """Do one round of work, or return None if more would be in vain."""

    def certify(self, problem: Problem, beta: Array, weights: Array, intercept: float) -> Solution:
        """Make β feasible, and measure the gap. It may overwrite both arrays."""

    def screen(self, problem: Problem, point: Solution) -> tuple[Problem, int]:
        """Return the problem with rows pinned whose multipliers are certain, and their number."""

    def check_separable(self, problem: Problem, point: Solution, stalled: bool) -> None:
        """Raise `NotSeparableError` if there is no hard margin, where none has been found."""

    def extrapolate(
        self, problem: Problem, last: Solution, before: Solution, ratio: float, ahead: float
    ) -> tuple[Solution, float]:
        """Carry two solutions on to a C that is `ratio` times the last, as `warm_start` does."""

    def adapt(self, problem: Problem, earlier: Solution, ratio: float = 1.0) -> Solution:
        """Make a start from a solution on the same rows with any other bounds."""

    def readable_rows(self) -> Rows | None:
        """Return the rows in a form that compiled code can read, if there is room for one."""


class _Progress:
    """The best point so far, the work done, and the rounds in a row that gained nothing."""

    def __init__(self, start: Solution) -> None:
        self.best, self.n_iter, self.n_passes = start, start.n_iter, start.n_passes
        self.n_idle, self._highest = 0, start.dual

    def record(self, step: Step, point: Solution) -> None:
        self.n_iter += step.n_iter
        self.n_passes += step.n_passes + point.n_passes
        higher = point.dual - self._highest > 1e3 * ROUNDING * abs(point.dual)
        gained = higher or point.gap < 0.9 * self.best.gap
        self.n_idle = 0 if gained or not step.settled else self.n_idle + 1
        self._highest = max(self._highest, point.dual)
        self.best = self.best if self.best.gap < point.gap else point


def solve(
    solver: Solver,
    problem: Problem,
    start: Solution | None = None,
    move: float = 1.0,
    tol: float | None = None,
) -> Solution:
    """Return the best solution found from a certified `start`.

    `move` is how far the margins are expected to go. `tol` overrides the settings.
    """
    settings = solver.settings
    tol = max(settings.tol if tol is None else tol, solver.least_tol)
    point, move = solver.cold_start(problem, tol) if start is None else (start, move)
    progress, in_doubt = _Progress(point), problem.loss.hard and point.gap == np.inf
    reduced, screened_at, n_screened = problem, np.inf, point.n_screened

    for number in itertools.count():
        best, n_iter = progress.best, progress.n_iter
        done = is_solved(problem, best, tol)
        # A ball that is hardly smaller than the last would pin few more rows.
        if settings.screening and point.gap < 0.1 * screened_at and not done:
            (reduced, count), screened_at = solver.screen(problem, point), point.gap
            n_screened = n_screened if n_iter else count
        elif settings.screening and done and not (n_iter or n_screened):
            n_screened = count_resting(problem, point.beta)
        if done or n_iter >= settings.max_iter or progress.n_idle >= _ROUNDS_WITHOUT_GAIN:
            break

        limit = min(settings.max_iter, _STEPS_TO_SEPARATE) if in_doubt else settings.max_iter
        this = Round(number, _AIM * tol, limit - n_iter, move, settings.shrinking, n_iter)
        step = solver.improve(reduced, point, this)
        check_stop()
        if step is None:
            progress.n_idle = _ROUNDS_WITHOUT_GAIN
        else:
            point = solver.certify(problem, step.beta, step.weights, step.intercept)
            progress.record(step, point)
        reduced = problem if progress.n_idle else reduced
        if problem.loss.hard:
            in_doubt = _still_in_doubt(solver, problem, point, progress, in_doubt, limit)
    return progress.best._replace(
        n_iter=progress.n_iter, n_passes=progress.n_passes, n_screened=n_screened
    )


def is_solved(problem: Problem, point: Solution, tol: float) -> bool:
    """Say whether the gap is small enough to stop."""
    return point.gap <= allowed_gap(tol, point.gap, point.dual, problem.null_objective)


def _still_in_doubt(
    solver: Solver,
    problem: Problem,
    point: Solution,
    progress: _Progress,
    in_doubt: bool,
    limit: int,
) -> bool:
    """Ask whether a hard margin exists, once the first steps or a stall have shown none."""
    if progress.best.gap < np.inf:
        return False
    stalled = progress.n_idle >= _ROUNDS_WITHOUT_GAIN
    if stalled or (in_doubt and (progress.n_iter >= limit or progress.n_idle)):
        solver.check_separable(problem, point, stalled)
        return False
    return in_doubt
