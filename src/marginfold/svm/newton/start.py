"""Load a certified point into the Newton iteration's workspace."""

from typing import NamedTuple

import numpy as np

from marginfold.runtime.jit import inner_jit
from marginfold.svm.marks import list_marked
from marginfold.svm.newton.active import Workspace, active_rows, diagonal_of, set_point
from marginfold.svm.problem import Problem, Solution
from marginfold.svm.row_terms import distance, gain, resting

# Where multipliers stay far below C, they are of the order of this over a squared norm.
_LARGEST_FIRST_SPAN = 1e4


class Start(NamedTuple):
    """Σ g(β) and Σβ − total over all rows, the first σ, and how far the margins should move."""

    n_active: int
    gained: float
    imbalance: float
    sigma: float
    move: float


@inner_jit
def load(
    work: Workspace, problem: Problem, point: Solution, radius: float, move: float, sigma: float
) -> Start:
    """Make the rows that can move active, and choose σ so that the free zone is about one move."""
    loss, lower, upper, beta = problem.loss, problem.lower, problem.upper, point.beta
    set_point(work, point.weights, point.dual_weights)
    gained, imbalance, largest = 0.0, -problem.total, 0.0
    for i in range(len(beta)):
        work.beta[i] = beta[i]
        gained += gain(loss, beta[i], problem.targets[i], problem.diagonal[i])
        imbalance += beta[i]
        largest = abs(beta[i]) if abs(beta[i]) > largest else largest
    movable = active_rows(work, len(beta)).scratch
    for i in range(len(beta)):
        movable[i] = lower[i] < upper[i]
    n_active = list_marked(movable, work.numbers)
    span, violation = _activate(work, problem, point, n_active)
    move = max(move, 0.5 * violation) if sigma < np.inf else move
    span = min(span, max(largest, _LARGEST_FIRST_SPAN / radius**2))
    if loss.softness > 0.0:
        first = min(loss.C / loss.softness, _LARGEST_FIRST_SPAN / radius**2 / min(move, 1.0))
    else:
        first = 1.5 * span / max(move, 1e-9) if move < 1.0 else 3.0 * span
    return Start(n_active, gained, imbalance, min(sigma, first), move)


@inner_jit
def _activate(
    work: Workspace, problem: Problem, point: Solution, n_active: int
) -> tuple[float, float]:
    """Fill in the active rows. Return their mean range, and their typical violation."""
    loss, active = problem.loss, active_rows(work, n_active)
    span, violation, n_violating = 0.0, 0.0, 0
    for k in range(n_active):
        i = active.numbers[k]
        active.targets[k], active.reach[k] = problem.targets[i], work.reach[i]
        active.lower[k], active.upper[k] = problem.lower[i], problem.upper[i]
        active.beta[k], active.residuals[k] = point.beta[i], point.scores[i]
        # Vector loops read this column whatever the loss, and stray bits would slow them down.
        active.row_weights[k] = problem.row_weights[i] if loss.softness > 0.0 else 1.0
    for k in range(n_active):
        lower, upper, beta = active.lower[k], active.upper[k], active.beta[k]
        r = active.targets[k] - active.residuals[k] - point.intercept
        active.anchor[k], active.residuals[k], active.earlier[k] = beta, r, r
        r -= diagonal_of(loss, active, k) * beta
        wrong = beta != resting(loss, r, lower, upper)
        span += upper - lower
        violation += distance(loss, r) ** 2 * wrong
        n_violating += wrong
    return span / max(n_active, 1), np.sqrt(violation / max(n_violating, 1))
