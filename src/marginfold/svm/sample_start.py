"""Start a tall problem with one round of the working-set loop, which usually finishes it."""

from collections.abc import Callable

import numpy as np

from marginfold.rows.build import as_rows, take
from marginfold.rows.records import DenseRows, SparseRows
from marginfold.svm import working_set
from marginfold.svm.certificate import certify
from marginfold.svm.problem import Problem, Solution

# Solves a smaller problem, given its start, the expected move and the tolerance.
Solve = Callable[[Problem, Solution | None, float, float], Solution]

_ROUGH = 3e-3
# With fewer rows, a sample says too little about the margins to save anything.
_FEWEST_ROWS, _ROWS_FOR_FEATURE = 4000, 800
_LARGEST_SHARE_NEAR = 0.4


def is_tall(problem: Problem) -> bool:
    """Say whether a sample is worth solving first."""
    rows = problem.rows
    if not isinstance(rows, DenseRows | SparseRows):
        return False
    # The working set is copied as float64. Its share falls as the cube root of this ratio.
    rows_for_feature = _ROWS_FOR_FEATURE * (8 // rows.data.itemsize) ** 3
    enough = len(rows.norms) >= _FEWEST_ROWS + rows_for_feature * len(rows.centre)
    return enough and problem.upper.max() < np.inf


def start_from_sample(problem: Problem, solve: Solve, tol: float) -> tuple[Solution, float] | None:
    """Return a certified start and its expected move, or None if too many rows are near."""
    rows, signs, lower, upper, fit_intercept = problem
    heaviest = upper.argmax()
    tau = float(-lower[heaviest] / upper[heaviest])

    size = working_set.sample_size(len(signs), len(rows.centre))
    index, factors = working_set.draw_sample(signs, upper, size)
    sample_rows, scaled = as_rows(take(rows, index), False, may_fill=False), factors * upper[index]
    sample = Problem(sample_rows, signs[index], -tau * scaled, scaled, fit_intercept)
    rough = solve(sample, None, 1.0, _ROUGH)
    band, share = working_set.band_from(sample, rough)
    if share > _LARGEST_SHARE_NEAR:
        return None

    found, groups = working_set.survey(problem, tau, band)
    reduced, alpha = working_set.reduced_problem(found, tau, band, fit_intercept)
    move = min(max(0.3 * band.width, 1e-6), 0.9)
    close = solve(reduced, certify(reduced, alpha, band.weights, band.intercept), move, 0.5 * tol)

    alpha = working_set.spread(problem, groups, found, close.alpha)
    point = certify(problem, alpha, close.weights, close.intercept)
    n_read = rough.n_passes * len(index) + close.n_passes * len(reduced.signs)
    n_iter, n_passes = rough.n_iter + close.n_iter, 2.0 + n_read / len(signs)
    return point._replace(n_iter=n_iter, n_passes=n_passes), 0.5 * move
