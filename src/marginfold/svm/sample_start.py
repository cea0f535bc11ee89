"""Start a tall problem with one round of the working-set loop, which usually finishes it."""

from collections.abc import Callable

import numpy as np

from marginfold.rows.build import as_stored, take
from marginfold.rows.operations import vector_size
from marginfold.rows.records import GramRows, Rows
from marginfold.svm import working_set
from marginfold.svm.certificate import certify
from marginfold.svm.losses import make_problem
from marginfold.svm.problem import Problem, Solution
from marginfold.svm.solve import Solver, solve

_ROUGH = 3e-3
# With fewer rows, a sample says too little about the margins to save anything.
_FEWEST_ROWS, _ROWS_FOR_FEATURE = 4000, 800
# With more rows near, the working set saves too little. Free rows add to the share foreseen.
_LARGEST_SHARE_NEAR, _LARGEST_FORESEEN = 0.4, 0.3


def is_tall(rows: Rows, problem: Problem) -> bool:
    """Say whether a sample is worth solving first."""
    if isinstance(rows, GramRows) or problem.loss.hard:
        return False
    n_rows, n_features = len(rows.norms), len(rows.centre)
    # The working set is copied as float64. Its share falls as the cube root of this ratio.
    if n_rows < _FEWEST_ROWS + _ROWS_FOR_FEATURE * (8 // rows.data.itemsize) ** 3 * n_features:
        return False
    size = working_set.sample_size(n_rows, n_features)
    return working_set.least_share_near(problem.loss, size, n_features) <= _LARGEST_FORESEEN


def start_from_sample(
    rows: Rows, problem: Problem, new_solver: Callable[[Rows], Solver], tol: float
) -> tuple[Solution, float] | None:
    """Return a certified start and its expected move, or None if too many rows are near."""
    loss, targets, n_rows = problem.loss, problem.targets, len(problem.targets)
    weights, size = problem.row_weights, working_set.sample_size(n_rows, vector_size(rows))
    index, factors = working_set.draw_sample(targets > 0.0, weights, size)
    sample_rows = as_stored(take(rows, index), problem.fit_intercept)
    sample = make_problem(loss, targets[index], factors * weights[index], problem.fit_intercept)
    rough = solve(new_solver(sample_rows), sample, None, 1.0, _ROUGH)
    band, share = working_set.band_from(sample_rows, sample, rough)
    move, n_read = min(max(0.3 * band.width, 1e-6), 0.9), rough.n_passes * len(index)
    if loss.softness:  # Its multipliers do not rest, so no rows can be merged.
        point = certify(rows, problem, np.zeros(n_rows), rough.weights, rough.intercept)
        return point._replace(n_iter=rough.n_iter, n_passes=1.0 + n_read / n_rows), move
    if share > _LARGEST_SHARE_NEAR:
        return None

    found, groups = working_set.collect(rows, problem, band)
    near, reduced, beta = working_set.reduced_problem(
        found, loss, band.weights, problem.fit_intercept
    )
    start = certify(near, reduced, beta, band.weights, band.intercept)
    close = solve(new_solver(near), reduced, start, move, 0.5 * tol)

    beta = working_set.spread(problem, groups, found, close.beta)
    point = certify(rows, problem, beta, close.weights, close.intercept)
    n_read += close.n_passes * len(close.beta)
    n_iter, n_passes = rough.n_iter + close.n_iter, 2.0 + n_read / n_rows
    return point._replace(n_iter=n_iter, n_passes=n_passes), 0.5 * move
