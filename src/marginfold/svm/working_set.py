"""Solve a problem with many rows on the few that lie near the margin.

A sample gives a rough hyperplane and the width of a band around its margins. One pass collects the
rows inside the band and merges the others into groups, whose rows all rest at the same share of
their weight. A group acts as its mean row, with its mean target and all its weight. So multipliers
for this working set spread back to feasible ones for all rows, with the same dual objective.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numba.extending import register_jitable

from marginfold.rows.build import as_stored, take
from marginfold.rows.operations import add_rows, project, vector_size
from marginfold.rows.products import scores_of
from marginfold.rows.records import Rows, relative_norms, squared_reach
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.jit import fast_jit, inner_jit
from marginfold.svm.losses import make_problem
from marginfold.svm.problem import Loss, Problem, Solution
from marginfold.svm.row_terms import distance
from marginfold.svm.warm_start import follow_margins

N_GROUPS = 4
_BLOCK = 128
# Sampling errors of this many standard deviations stay inside the band.
_CAUTION = 5.5


class Band(NamedTuple):
    """The rows within `width` of a margin of this hyperplane, times their relative norm."""

    weights: Array
    intercept: float
    width: float
    mean_norm: float


class WorkingSet(NamedTuple):
    """The near rows as a matrix, and the far ones summed by group.

    `sums` holds the weighted sum of (x, 1, t) for each group.
    """

    near: Matrix
    targets: Array
    row_weights: Array
    sums: Array


@register_jitable
def group_of(loss: Loss, target: Any, r: Any) -> Any:
    """Return 0 for a row below the margins, 1 between and 2 above, plus 1 if it is mirrored."""
    return 1 * (r > -loss.epsilon) + (r > loss.epsilon) + (loss.mirrored & (target < 0.0))


def group_rates(loss: Loss) -> Array:
    """Return the β at which each group's rows rest, for each unit of weight."""
    return loss.C * np.array([-loss.fall, -loss.rise * loss.mirrored, loss.rise, loss.fall])


def sample_size(n_samples: int, n_features: int) -> int:
    """Return the number of rows that makes the sample and the working set cost about the same."""
    return int(1.2 * (n_samples * n_samples * n_features) ** (1 / 3))


def draw_sample(
    strata: Array, row_weights: Array, size: int, kinds: Iterable[float] = (False, True)
) -> tuple[Array, Array]:
    """Return evenly spread rows, and the factor on their weights. A rare kind gets extra rows."""
    classes = [((strata == kind) & (row_weights > 0.0)).nonzero()[0] for kind in kinds]
    roots = [len(rows) ** 0.5 for rows in classes]
    parts, factors = [np.zeros(0, np.intp)], [np.zeros(0)]
    for rows, root in zip(classes, roots, strict=True):
        count = min(len(rows), int(size * root / (sum(roots) or 1.0)) + 1)
        if count:
            # The golden ratio's multiples fall in step with no period in the data.
            steps = np.arange(count, dtype=np.float64)
            places = (steps + steps * 0.6180339887498949 % 1.0) * (len(rows) / count)
            parts.append(rows[places.astype(np.intp)])
            factors.append(np.full(count, len(rows) / count))
    return np.concatenate(parts), np.concatenate(factors)


def band_from(rows: Rows, sample: Problem, solution: Solution) -> tuple[Band, float]:
    """Return a band that should hold every row on the wrong side, and the share of rows in it.

    Sampling error moves the margin past about √(features × support vectors) rows of the sample.
    """
    (radius, reach), loss, beta = relative_norms(rows), sample.loss, solution.beta
    residuals = sample.targets - solution.scores - solution.intercept
    distances = np.abs(np.abs(residuals) - loss.epsilon) / reach
    shares = beta / (loss.C * np.where(sample.row_weights > 0.0, sample.row_weights, 1.0))
    n_free = int(np.count_nonzero((sample.lower < beta) & (beta < sample.upper) & (beta != 0.0)))
    count = n_free + int(_CAUTION * np.sqrt(len(solution.weights) * (shares @ shares + 1.0)))
    count = min(count, len(beta) - 1)
    width = float(np.partition(distances, count)[count])
    return Band(solution.weights, solution.intercept, width, radius**2), count / len(beta)


def least_share_near(loss: Loss, n_sampled: int, n_features: int) -> float:
    """Foresee the share that `band_from` gives if no β rests at 0, as with the pinball loss."""
    if loss.epsilon or loss.softness or not loss.fall:
        return 0.0
    # Σβ = 0 makes the mean of the squared shares about rise × fall.
    return _CAUTION * math.sqrt(n_features * loss.rise * loss.fall / max(n_sampled, 1))


def collect(rows: Rows, problem: Problem, band: Band) -> tuple[WorkingSet, Array]:
    """Read the rows once. Also return each row's group, which is `N_GROUPS` if it is near."""
    groups, near, sums = _collect(rows, problem, band)
    found = WorkingSet(take(rows, near), problem.targets[near], problem.row_weights[near], sums)
    return found, groups


def merge(rows: Rows, problem: Problem, groups: Array, near: Array) -> WorkingSet:
    """Like `collect`, given the groups and the list of near rows."""
    sums = _merge(rows, problem, groups, vector_size(rows))
    return WorkingSet(take(rows, near), problem.targets[near], problem.row_weights[near], sums)


def reduced_rows(found: WorkingSet, loss: Loss, fit_intercept: bool) -> tuple[Rows, Array]:
    """Return the near rows followed by the groups' mean rows, and their targets."""
    totals = found.sums[:, -2]
    means = found.sums / np.where(totals > 0.0, totals, 1.0)[:, None]
    X = (
        np.concatenate([found.near, means[:, :-2]])
        if isinstance(found.near, np.ndarray)
        else sp.vstack([found.near, sp.csr_array(means[:, :-2])], "csr")
    )
    targets = np.sign(means[:, -1]) if loss.mirrored else means[:, -1]
    return as_stored(X, fit_intercept), np.concatenate([found.targets, targets])


def reduced_problem(
    found: WorkingSet, loss: Loss, weights: Array, fit_intercept: bool
) -> tuple[Rows, Problem, Array]:
    """Return the reduced rows, their problem, and the β that suits w.

    The means are not pinned, so the problem is feasible however poor the band was.
    """
    rows, targets = reduced_rows(found, loss, fit_intercept)
    row_weights = np.concatenate([found.row_weights, found.sums[:, -2]])
    problem = make_problem(loss, targets, row_weights, fit_intercept)
    beta, _ = follow_margins(problem, 0.0 * targets, scores_of(rows, weights))
    return rows, problem, beta


def spread(problem: Problem, groups: Array, found: WorkingSet, beta: Array) -> Array:
    """Return multipliers for all rows from those of the reduced problem."""
    totals = found.sums[:, -2]
    return _spread(problem, groups, beta, beta[-N_GROUPS:] / np.where(totals > 0.0, totals, 1.0))


@fast_jit
def _collect(rows: Rows, problem: Problem, band: Band) -> tuple[Array, Array, Array]:
    loss, targets, row_weights = problem.loss, problem.targets, problem.row_weights
    n_samples, n_near = len(targets), 0
    groups, near = np.empty(n_samples, np.uint8), np.empty(n_samples + 1, np.uint32)
    sums = np.zeros((N_GROUPS, len(band.weights) + 2))
    index, factors, scores = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK), np.empty(_BLOCK)
    for start in range(0, n_samples, _BLOCK):
        size = min(_BLOCK, n_samples - start)
        for k in range(size):
            index[k] = start + k
        project(rows, index[:size], band.weights, scores)
        for k in range(size):
            i = np.uintp(start + k)
            r = targets[i] - scores[k] - band.intercept
            reach = squared_reach(rows.norms[i] / band.mean_norm)
            inside = (distance(loss, r) ** 2 <= band.width**2 * reach) & (row_weights[i] > 0.0)
            groups[i] = N_GROUPS if inside else group_of(loss, targets[i], r)
            near[n_near] = i
            n_near += inside
        _add_to_groups(rows, problem, groups, start, index[:size], factors, sums)
    return groups, near[:n_near], sums


@fast_jit
def _merge(rows: Rows, problem: Problem, groups: Array, n_features: int) -> Array:
    sums = np.zeros((N_GROUPS, n_features + 2))
    index, factors = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK)
    for start in range(0, len(groups), _BLOCK):
        _add_to_groups(rows, problem, groups, start, index[: len(groups) - start], factors, sums)
    return sums


@inner_jit
def _add_to_groups(
    rows: Rows,
    problem: Problem,
    groups: Array,
    start: int,
    index: Array,
    factors: Array,
    sums: Array,
) -> None:
    """Add the rows from `start` on to their sums, as many as fit the scratch space `index`."""
    for group in range(N_GROUPS):
        count, total, target = 0, 0.0, 0.0
        for k in range(len(index)):
            i = np.uintp(start + k)
            index[count] = i
            count += groups[i] == group
        for k in range(count):
            factors[k] = problem.row_weights[index[k]]
            total += factors[k]
            target += factors[k] * problem.targets[index[k]]
        sums[group, -2] += total
        sums[group, -1] += target
        add_rows(rows, index[:count], factors, sums[group])


@fast_jit
def _spread(problem: Problem, groups: Array, reduced: Array, rates: Array) -> Array:
    beta, n_near = np.empty(len(groups)), 0
    for i in range(len(groups)):
        beta[i] = rates[groups[i] % N_GROUPS] * problem.row_weights[i]
        if groups[i] == N_GROUPS:
            beta[i] = reduced[n_near]
            n_near += 1
    for i in range(len(groups)):  # Rounding must not lift a whole group off its bound.
        value, lower, upper = beta[i], problem.lower[i], problem.upper[i]
        close = 1e-14 * (upper - lower)
        value = lower if value <= lower + close else value
        beta[i] = upper if value >= upper - close else value
    return beta
