"""Solve a sequence of losses, each from the solutions before it."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from marginfold.runtime.arrays import Array
from marginfold.svm.losses import make_problem
from marginfold.svm.problem import Loss, Problem, Solution
from marginfold.svm.separability import NotSeparableError
from marginfold.svm.solve import Solver, solve

# Guesses of how far the margins will move, which only steer the solver's first steps.
MOVE_FOR_NEW_LOSS = 0.3
_FIRST_MOVE, _LEAST_MOVE = 0.5, 0.01  # For each unit of log C.
_SHARE_OF_LAST_MOVE = 0.3


class _Stop(NamedTuple):
    loss: Loss
    solution: Solution


def trace(
    solver: Solver, targets: Array, row_weights: Array, fit_intercept: bool, losses: Iterable[Loss]
) -> Iterator[tuple[Problem, Solution | None]]:
    """Yield each loss's problem and solution, which is None if there is no hard margin.

    It is fastest on runs of losses that differ only by a rising C. A new run starts from whichever
    end of the last has the nearer C.
    """
    run: list[_Stop] = []  # The first point of this run, and its last two.
    for loss in losses:
        problem = make_problem(loss, targets, row_weights, fit_intercept)
        goes_on = bool(run) and not loss.hard and run[-1].loss._replace(C=loss.C) == loss
        if goes_on:
            start, move = _along_C(solver, problem, run[-2:][0], run[-1])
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
        run.append(_Stop(loss, solution))
        yield problem, solution


def _from_other_loss(solver: Solver, problem: Problem, run: list[_Stop]) -> Solution:
    C = problem.loss.C
    if problem.loss.hard or run[-1].loss.hard:
        return solver.adapt(problem, run[-1].solution)
    nearest = min(run, key=lambda stop: abs(math.log(C / stop.loss.C)))
    return solver.adapt(problem, nearest.solution, C / nearest.loss.C)


def _along_C(
    solver: Solver, problem: Problem, before: _Stop, last: _Stop
) -> tuple[Solution, float]:
    C, C_last, C_before = problem.loss.C, last.loss.C, before.loss.C
    known = C_before != C_last
    ahead = max(0.0, (C - C_last) / (C_last - C_before)) if known else 0.0
    start, moved = solver.extrapolate(problem, last.solution, before.solution, C / C_last, ahead)
    stride = abs(math.log(C / C_last))
    rate = _SHARE_OF_LAST_MOVE * moved / abs(math.log(C_last / C_before)) if known else _FIRST_MOVE
    return start, min(max(max(rate, _LEAST_MOVE) * stride, 1e-6), 0.99)
