"""The working-set loop for one problem. It yields what it wants surveyed, so passes can be shared.

A survey gives the exact primal objective of its plane, and a small problem whose dual objective is
a lower bound. The best of each make the certificate.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.svm.certificate import allowed_gap, certify
from marginfold.svm.out_of_core import reduced
from marginfold.svm.out_of_core.focus import cuts_for, focus_on, width_after
from marginfold.svm.out_of_core.records import Focus, Goal, Survey, Terms
from marginfold.svm.problem import Loss
from marginfold.svm.row_solver import RowSolver
from marginfold.svm.solve import solve
from marginfold.svm.working_set import WorkingSet, reduced_problem

_MOST_PASSES = 60
_PASSES_WITHOUT_GAIN = 10
# After this many surveys, each is asked for a bound, however unpromising.
_HOPEFUL_PASSES = 3
# Sums over many blocks are not known more exactly than this.
_ROUNDING = 1e-12
# Shares of the tolerance. A bound needs a plane much nearer the optimum than the tolerance does.
_STEP_TOL, _BOUND_TOL = 1e-4, 0.05


class Result(NamedTuple):
    """The best plane, for centred rows, with its relative duality gap."""

    plane: Array
    gap: float
    n_iter: int


class _Point(NamedTuple):
    plane: Array
    primal: float
    gradient: Array


class _Optimum(NamedTuple):
    plane: Array
    dual: float
    null: float
    n_iter: int


def working_set_loop(goal: Goal, terms: Terms, focus: Focus) -> Generator[Focus, Survey, Result]:
    """Improve the plane of a sample until its gap on all the rows is small."""
    loss, tol, max_iter = goal.loss, terms.settings.tol, terms.settings.max_iter
    best, dual, gap, idle, n_iter = _Point(focus.plane, np.inf, focus.plane), 0.0, np.inf, 0, 0
    failures: list[Array] = []
    for number in range(_MOST_PASSES):
        found = yield focus
        plane, near = focus.plane, found.kept - terms.geometry.centre
        primal = 0.5 * float(plane[:-1] @ plane[:-1]) + loss.C * found.loss
        point = _Point(plane, primal, reduced.gradient(found, plane, loss))
        best = point if primal < best.primal else best
        step = _solve(reduced.estimate(found, near, plane, loss), focus, loss, terms, _STEP_TOL)
        n_iter += step.n_iter

        # Until the best plane looks good enough, no bound could show that it is.
        hoped = _allowed(tol, best.primal, step.dual, step.null)
        if best.primal - step.dual <= hoped or number >= _HOPEFUL_PASSES or n_iter >= max_iter:
            bound = _solve(reduced.bound(found, near), focus, loss, terms, _BOUND_TOL)
            dual, n_iter = max(dual, bound.dual), n_iter + bound.n_iter
            idle, gap = 0 if best.primal - dual < 0.8 * gap else idle + 1, best.primal - dual
            failures.insert(0, bound.plane)
        patience = 2 if gap <= tol * best.primal else _PASSES_WITHOUT_GAIN
        if (
            gap <= _allowed(tol, best.primal, dual, step.null)
            or idle >= patience
            or n_iter >= max_iter
        ):
            break

        overshot = primal > best.primal + 0.1 * hoped
        ahead = _backtrack(best, point) if overshot else step.plane
        width = width_after(found, near, ahead - plane, loss, overshot)
        cuts = cuts_for(failures, near, terms, number)
        focus = focus_on(ahead, width, reduced.group_sums(found)[:, -2], loss, terms)._replace(
            cuts=cuts, n_doublings=focus.n_doublings + (overshot or len(failures) > 0)
        )
        del found, near  # Hundreds of loops may be waiting.
    return Result(best.plane, max(best.primal - dual, 0.0) / (best.primal or 1.0), n_iter)


def _allowed(tol: float, primal: float, dual: float, null: float) -> float:
    return max(allowed_gap(tol, max(primal - dual, 0.0), dual, null), _ROUNDING * primal)


def _solve(found: WorkingSet, focus: Focus, loss: Loss, terms: Terms, share: float) -> _Optimum:
    weights = focus.plane[:-1].copy()
    rows, problem, beta = reduced_problem(found, loss, weights, terms.fit_intercept)
    start = certify(rows, problem, beta, weights, float(focus.plane[-1]))
    move, tol = min(max(focus.width, 1e-6), 0.9), share * terms.settings.tol
    solved = solve(RowSolver(rows, terms.settings), problem, start, move, tol)
    # Merging keeps the loss of w = 0 only where the merged rows share their target.
    null = problem.null_objective if loss.mirrored else np.inf
    return _Optimum(np.append(solved.weights, solved.intercept), solved.dual, null, solved.n_iter)


def _backtrack(best: _Point, worse: _Point) -> Array:
    """Guess the lowest point between two planes, taking the objective for a bowl or for a kink."""
    way = worse.plane - best.plane
    fall, rise = max(-best.gradient @ way, 0.0), max(worse.gradient @ way, 1e-300)
    share = min(fall, rise - (worse.primal - best.primal)) / (fall + rise)
    return best.plane + min(max(share, 0.02), 0.5) * way
