"""Solve a sequence of (C, τ), each from the solutions before it. A plain fit is a path of one."""

from collections.abc import Iterable, Iterator

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.svm.problem import Problem, Solution, bounds
from marginfold.svm.separability import NotSeparableError
from marginfold.svm.solve import Solver

# Guesses of how far the margins will move, which only steer the solver's first steps.
_MOVE_FOR_NEW_LOSS = 0.3
_FIRST_MOVE, _LEAST_MOVE = 0.5, 0.01  # For each unit of log C.
_SHARE_OF_LAST_MOVE = 0.3


def trace(
    solver: Solver,
    signs: Array,
    row_weights: Array,
    fit_intercept: bool,
    grid: Iterable[tuple[float, float]],
) -> Iterator[tuple[Problem, Solution | None]]:
    """Yield each grid point's problem and solution, which is None if there is no hard margin.

    It is fastest with C rising within each τ. A new τ starts from the first point of the last.
    """
    run: list[tuple[float, Solution]] = []  # The last two points at this τ.
    first: tuple[float, Solution] | None = None
    last_tau = None
    for C, tau in grid:
        problem = Problem(solver.rows, signs, *bounds(row_weights, C, tau), fit_intercept)
        run = run if tau == last_tau else []
        if run and max(C, run[-1][0]) < np.inf:
            start, move = _along_C(solver, problem, C, run)
        elif run or first:
            earlier_C, earlier = run[-1] if run else first  # type: ignore[misc]
            ratio = C / earlier_C if max(C, earlier_C) < np.inf else 1.0
            start, move = adapt(solver, problem, earlier, ratio), _MOVE_FOR_NEW_LOSS
        else:
            start, move = None, 1.0
        try:
            solution = solver.solve(problem, start, move)
        except NotSeparableError:
            yield problem, None
            continue
        first = first if run else (C, solution)
        run, last_tau = [*run[-1:], (C, solution)], tau
        yield problem, solution


def resume(solver: Solver, problem: Problem, alpha: Array, weights: Array) -> Solution:
    """Solve from the α and w of an earlier fit, whose bounds and rows may have been different."""
    kept = solver.certify(problem, np.clip(alpha, problem.lower, problem.upper), weights, 0.0)
    if kept.relative_gap <= solver.settings.tol:
        return solver.solve(problem, kept, 0.01)
    return solver.fit(problem, adapt(solver, problem, kept), _MOVE_FOR_NEW_LOSS)


def adapt(solver: Solver, problem: Problem, earlier: Solution, ratio: float = 1.0) -> Solution:
    """Make a start from a solution on the same rows with any other bounds. This takes a pass."""
    alpha, intercept = solver.follow_margins(*problem[1:], ratio * earlier.alpha, earlier.scores)
    return solver.certify(problem, alpha, earlier.weights.copy(), intercept)


def _along_C(
    solver: Solver, problem: Problem, C: float, run: list[tuple[float, Solution]]
) -> tuple[Solution, float]:
    (C_before, before), (C_last, last) = run[0], run[-1]
    known = C_before != C_last and C_before < np.inf
    ahead = max(0.0, (C - C_last) / (C_last - C_before)) if known else 0.0
    start, moved = solver.extrapolate(problem, last, before, C / C_last, ahead)
    stride = abs(np.log(C / C_last))
    move = (
        _SHARE_OF_LAST_MOVE * moved * stride / abs(np.log(C_last / C_before))
        if known
        else _FIRST_MOVE * stride
    )
    return start, min(max(move, _LEAST_MOVE * stride, 1e-6), 0.99)
