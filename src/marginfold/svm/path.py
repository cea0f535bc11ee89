"""Solve a sequence of losses, each from the solutions before it."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from marginfold.runtime.arrays import Array
from marginfold.svm.forecast import Course, solve_with_pins
from marginfold.svm.losses import make_problem
from marginfold.svm.problem import Loss, Problem, Solution
from marginfold.svm.row_solver import RowSolver
from marginfold.svm.separability import NotSeparableError
from marginfold.svm.solve import Solver, solve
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
# Over a longer step in log C, some pin of a kernel usually fails, which costs another round.
_LONGEST_STRIDE = 0.3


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
        goes_on = bool(run) and not loss.hard and run[-1].loss._replace(C=loss.C) == loss
        if goes_on:
            start, move = along_C.start(problem, run[-2:][0], run[-1], len(losses) - number)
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

    def start(
        self, problem: Problem, before: _Stop, last: _Stop, n_left: int
    ) -> tuple[Solution, float]:
        """Return a certified point and its expected move. `n_left` losses remain, with this one."""
        solver, course = self.solver, self._course(problem.loss, before, last)
        if isinstance(solver, RowSolver):
            if stretch := self._stretch_for(solver, course, n_left):
                reduced = stretch.problem(problem)
                stops = (s._replace(solution=stretch.reduce(s.solution)) for s in (before, last))
                start, move = _extrapolated(stretch.solver, reduced, *stops)
                found = solve(stretch.solver, reduced, start, move)
                return stretch.expand(problem, found, last.solution), move
            course = None  # Its certificate reads every row, so pins for one solve save nothing.
        start, move = _extrapolated(solver, problem, before, last)
        if course and abs(math.log(problem.loss.C / last.loss.C)) <= _LONGEST_STRIDE:
            start = solve_with_pins(solver, problem, course, start, move)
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
