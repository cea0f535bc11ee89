"""Solve a sequence of losses, each from the solutions before it."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from marginfold.runtime.arrays import Array
from marginfold.svm.forecast import Course
from marginfold.svm.kernel_solver import KernelSolver
from marginfold.svm.kernel_stretch import KernelStretch
from marginfold.svm.losses import make_problem
from marginfold.svm.problem import Loss, Problem, Solution
from marginfold.svm.row_solver import RowSolver
from marginfold.svm.separability import NotSeparableError
from marginfold.svm.solve import Solver, is_solved, solve
from marginfold.svm.stretch import Rowset, Stretch

EVERY_ROW, NO_ROW = slice(None), slice(0)
# Guesses of how far the margins will move, which only steer the solver's first steps.
MOVE_FOR_NEW_LOSS = 0.3
_FIRST_MOVE, _LEAST_MOVE = 0.5, 0.01  # For each unit of log C.
_SHARE_OF_LAST_MOVE = 0.3
# With fewer rows, a solve is mostly fixed costs, which a forecast only adds to.
FEWEST_ROWS = 4500
# Where most rows stay near the margin, looking for a stretch at every point would cost 10% more.
_FIRST_WAIT, _LONGEST_WAIT = 3, 24
# A kernel's stretch has so many solves. A longer one has more near rows than it repays.
_FEWEST_SOLVES, _MOST_SOLVES = 2, 5
# So has one with longer steps in log C.
_LONGEST_STRIDE = 0.16


class _Stop(NamedTuple):
    problem: Problem
    solution: Solution

    @property
    def loss(self) -> Loss:
        return self.problem.loss


def trace(
    solver: Solver,
    targets: Array,
    row_weights: Array,
    fit_intercept: bool,
    losses: Sequence[Loss],
    scored: Rowset = EVERY_ROW,
) -> Iterator[tuple[Problem, Solution | None]]:
    """Yield each loss's problem and solution, which is None if there is no hard margin.

    It is fastest on runs of losses that differ only by a rising C. A new run starts from whichever
    end of the last has the nearer C. Only the rows `scored` are sure to have exact scores.
    """
    run: list[_Stop] = []  # The first point of this run, and its last two.
    along_C = _AlongC(solver, scored)
    for number, loss in enumerate(losses):
        problem = make_problem(loss, targets, row_weights, fit_intercept)
        goes_on = bool(run) and _continues(run[-1].loss, loss)
        if goes_on:
            start, move = along_C.start(problem, run[-2:][0], run[-1], losses[number:])
        elif run:
            start, move = _from_other_loss(solver, problem, run), MOVE_FOR_NEW_LOSS
        else:
            start, move = None, 1.0
        try:
            solution = solve(solver, problem, start, move)
        except NotSeparableError:
            yield problem, None
            continue
        run = [*run[:1], *run[1:][-1:]] if goes_on else []
        along_C = along_C if goes_on else _AlongC(solver, scored)
        run.append(_Stop(problem, solution))
        yield problem, solution


def _continues(last: Loss, loss: Loss) -> bool:
    return not loss.hard and last._replace(C=loss.C) == loss


def _from_other_loss(solver: Solver, problem: Problem, run: list[_Stop]) -> Solution:
    C = problem.loss.C
    if problem.loss.hard or run[-1].loss.hard:
        return solver.adapt(problem, run[-1].solution)
    nearest = min(run, key=lambda stop: abs(math.log(C / stop.loss.C)))
    return solver.adapt(problem, nearest.solution, C / nearest.loss.C)


class _AlongC:
    """Starts for the points of one run. One that was solved with pins is usually the solution."""

    def __init__(self, solver: Solver, scored: Rowset) -> None:
        self.solver, self.scored = solver, scored
        self._n_to_wait, self._next_wait = 0, _FIRST_WAIT
        self._stretch: Stretch | None = None
        self._ready: list[Solution] = []

    def start(
        self, problem: Problem, before: _Stop, last: _Stop, losses: Sequence[Loss]
    ) -> tuple[Solution, float]:
        """Return a certified point and its expected move. `losses` remain, from this one on."""
        if self._ready:
            return self._ready.pop(0), _LEAST_MOVE
        solver, course = self.solver, self._course(problem.loss, before, last)
        if isinstance(solver, RowSolver) and (
            stretch := self._stretch_for(solver, course, len(losses))
        ):
            reduced = stretch.problem(problem)
            stops = (s._replace(solution=stretch.reduce(s.solution)) for s in (before, last))
            start, move = _extrapolated(stretch.solver, reduced, *stops)
            found = solve(stretch.solver, reduced, start, move)
            return stretch.expand(problem, found, last.solution), move
        start, move = _extrapolated(solver, problem, before, last)
        tol = solver.settings.tol
        if course and isinstance(solver, KernelSolver) and not is_solved(problem, start, tol):
            start, *self._ready = _solved_ahead(solver, course, losses) or [start]
        return start, move

    def _course(self, loss: Loss, before: _Stop, last: _Stop) -> Course | None:
        """Return what a forecast needs, if rows are to be pinned by one."""
        wanted = self.solver.settings.screening and len(self.solver.norms) >= FEWEST_ROWS
        if not wanted or loss.softness or before.loss.C == last.loss.C:
            return None
        pace = math.log(loss.C / last.loss.C) / math.log(last.loss.C / before.loss.C)
        return Course(last.problem, last.solution, before.solution, pace)

    def _stretch_for(self, solver: RowSolver, course: Course | None, n_left: int) -> Stretch | None:
        if self._stretch and not self._stretch.is_over:
            return self._stretch
        self._stretch, self._n_to_wait = None, self._n_to_wait - 1
        if course and self._n_to_wait < 0:
            self._stretch = Stretch.along(solver, course, n_left, self.scored)
            self._n_to_wait = 0 if self._stretch else self._next_wait
            self._next_wait = min(2 * self._n_to_wait, _LONGEST_WAIT) or _FIRST_WAIT
        return self._stretch


def _solved_ahead(solver: KernelSolver, course: Course, losses: Sequence[Loss]) -> list[Solution]:
    """Return points for the next few losses. All but the first are known to be solutions."""
    first, tol = course.problem, solver.settings.tol
    run = [first.loss]
    for loss in losses[:_MOST_SOLVES]:
        if not _continues(run[-1], loss) or abs(math.log(loss.C / run[-1].C)) > _LONGEST_STRIDE:
            break
        run.append(loss)
    losses = run[1:]
    if len(losses) < _FEWEST_SOLVES or not (
        stretch := KernelStretch.along(solver, course, len(losses))
    ):
        return []
    rows = first.targets, first.row_weights, first.fit_intercept
    problems = [make_problem(loss, *rows) for loss in losses]
    stops = [_Stop(first, stretch.start())]
    for reduced in map(stretch.problem, problems):
        start, move = _extrapolated(stretch.solver, reduced, stops[-2:][0], stops[-1])
        stops.append(_Stop(reduced, solve(stretch.solver, reduced, start, move)))
    points = stretch.expand(problems, [stop.solution for stop in stops[1:]])
    solved = [is_solved(*pair, tol) for pair in zip(problems, points, strict=True)]
    return points[: max([*solved, False].index(False), 1)]


def _extrapolated(
    solver: Solver, problem: Problem, before: _Stop, last: _Stop
) -> tuple[Solution, float]:
    C, C_last, C_before = problem.loss.C, last.loss.C, before.loss.C
    known = C_before != C_last
    ahead = max(0.0, (C - C_last) / (C_last - C_before)) if known else 0.0
    start, moved = solver.extrapolate(problem, last.solution, before.solution, C / C_last, ahead)
    stride = abs(math.log(C / C_last))
    rate = _SHARE_OF_LAST_MOVE * moved / abs(math.log(C_last / C_before)) if known else _FIRST_MOVE
    return start, min(max(max(rate, _LEAST_MOVE) * stride, 1e-6), 0.99)
