"""Make a gap true of the model that is kept, whatever rounding did to the solver's own figures.

A score is known only to within an error, which the loss charges for near its kinks. With a large
C on large values, that can be most of the objective. So the gap is taken at its worst.
"""

import math

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit
from marginfold.svm.certificate import Squares
from marginfold.svm.problem import Problem, Solution
from marginfold.svm.row_terms import gain, slack

EPSILON = float(np.finfo(float).eps)
# The allowance for rounding can be this share of the objective, whatever the tolerance.
ROUNDING_ALONE = 1e-8
# One that is this share of the objective or of the gap is not worth a pass to reduce.
_OF_OBJECTIVE, _OF_GAP = 1e-9, 5e-3


def sum_error(n_terms: float) -> float:
    """Return a sum's error as a share of its terms' sizes. Roundings add up as a random walk."""
    return EPSILON * (1.0 + 0.25 * math.sqrt(n_terms))


def rough_gap(problem: Problem, solution: Solution, error: float, vector_error: float) -> float:
    """Bound the gap, in no pass, if every score may be off by `error` and v by `vector_error`."""
    if problem.loss.hard:
        return math.inf
    if problem.loss.softness:
        vector_error, error = vector_error + error * math.sqrt(problem.capacity), 0.0
    root = math.sqrt(max(solution.gap, 0.0)) + vector_error
    return root * root + error * problem.capacity


def is_tight(gap: float, solution: Solution, tol: float) -> bool:
    """Say whether a bound on the true gap is as good as the solver's own figure."""
    size = abs(solution.dual + solution.gap)
    close = gap - solution.gap <= max(_OF_OBJECTIVE * size, _OF_GAP * solution.gap)
    return close and (gap <= tol * size or solution.gap > tol * size)


@fast_jit
def worst_gap(
    problem: Problem,
    beta: Array,
    values: Array,
    errors: Array,
    squares: Squares,
    vector_error: float,
) -> tuple[float, float, float]:
    """Return a factor for w and b, D, and a bound on the gap of the model times that factor.

    The true decision values lie within `errors` of `values`, and the true v within `vector_error`.
    """
    loss, targets, lower, upper = problem.loss, problem.targets, problem.lower, problem.upper
    dual, gap = -0.5 * squares.dual_weights, 0.5 * (np.sqrt(squares.mismatch) + vector_error) ** 2
    least, doubt = np.inf, vector_error * np.sqrt(abs(squares.dual_weights))  # The error in D.
    for i in range(len(beta)):
        r, diagonal = targets[i] - values[i], problem.diagonal[i]
        dual += gain(loss, beta[i], targets[i], diagonal)
        if lower[i] < upper[i]:
            gap += max(
                slack(loss, beta[i], r - errors[i], lower[i], upper[i], diagonal),
                slack(loss, beta[i], r + errors[i], lower[i], upper[i], diagonal),
            )
            least = min(least, targets[i] * values[i] - 2.0 * errors[i])  # Stretching rounds again.
            doubt += abs(beta[i]) * errors[i]
    if not (loss.stretches and least > 0.0):
        return 1.0, dual, gap
    stretched = 0.5 * squares.weights / least**2 - dual + doubt
    return (1.0 / least, dual, max(stretched, 0.0)) if stretched < gap else (1.0, dual, gap)
