"""Solve a problem with many rows on the few that lie near the margin.

A sample gives a rough hyperplane and the width of a band around its margins. One pass, the survey,
collects the rows inside the band and merges the others into four: one for each class and side.
Multipliers for this working set spread back to feasible ones for all rows.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from marginfold.rows.build import as_rows, take
from marginfold.rows.operations import add_rows, project
from marginfold.rows.records import Rows, relative_norms
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.jit import fast_jit
from marginfold.svm.problem import Problem, Solution
from marginfold.svm.warm_start import follow_margins

N_GROUPS = 4
GROUP_SIGNS = np.array([-1.0, -1.0, 1.0, 1.0])
_BLOCK = 128
# Sampling errors of this many standard deviations stay inside the band.
_CAUTION = 5.5


class Band(NamedTuple):
    """The rows whose |u| under this hyperplane is at most `width`, times their relative norm."""

    weights: Array
    intercept: float
    width: float
    mean_norm: float


class WorkingSet(NamedTuple):
    """The near rows as a matrix, and the far ones summed by group.

    A group is 2 × (sign is +1) + (u is positive). `sums` holds Σ upperᵢxᵢ for each group, and
    `totals` holds Σ upperᵢ. `loss` is the loss of all the rows under the band's hyperplane.
    """

    near: Matrix
    signs: Array
    upper: Array
    scores: Array
    sums: Array
    totals: Array
    loss: float


def sample_size(n_samples: int, n_features: int) -> int:
    """Return the number of rows that makes the sample and the working set cost about the same."""
    return int(1.2 * (n_samples * n_samples * n_features) ** (1 / 3))


def draw_sample(
    signs: Array, upper: Array, size: int, kinds: Iterable[float] = (-1.0, 1.0)
) -> tuple[Array, Array]:
    """Return evenly spread rows, and the factor on their bounds. A rare class gets extra rows."""
    classes = [((signs == sign) & (upper > 0.0)).nonzero()[0] for sign in kinds]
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


def band_from(sample: Problem, solution: Solution) -> tuple[Band, float]:
    """Return a band that should hold every row on the wrong side, and the share of rows in it.

    Sampling error moves the margin past about √(features × rows that pull) rows of the sample.
    """
    rows, signs, lower, upper, _ = sample
    radius, reach = relative_norms(rows)
    distances = np.abs(signs - solution.scores - solution.intercept) / reach
    pulls = solution.alpha / np.where(upper > 0.0, upper, 1.0)
    n_free = int(np.count_nonzero((lower < solution.alpha) & (solution.alpha < upper)))
    count = min(
        n_free + int(_CAUTION * np.sqrt(len(rows.centre) * (pulls @ pulls + 1.0))), len(signs) - 1
    )
    width = float(np.partition(distances, count)[count])
    return Band(solution.weights, solution.intercept, width, radius**2), count / len(signs)


def survey(problem: Problem, tau: float, band: Band) -> tuple[WorkingSet, Array]:
    """Read the rows once. Also return each row's group, which is `N_GROUPS` if it is near."""
    rows, signs, _, upper, _ = problem
    groups, near, scores, sums, totals, loss = _survey(rows, signs, upper, tau, band)
    return WorkingSet(
        take(rows, near), signs[near], upper[near], scores, sums, totals, loss
    ), groups


def reduced_problem(
    found: WorkingSet, tau: float, band: Band, fit_intercept: bool
) -> tuple[Problem, Array]:
    """Return the problem on the near rows and the groups' mean rows, and multipliers to start.

    The means are not pinned, so the problem is feasible however poor the band was.
    """
    means = found.sums / np.where(found.totals > 0.0, found.totals, 1.0)[:, None]
    dense = isinstance(found.near, np.ndarray)
    X = (
        np.concatenate([found.near, means])
        if dense
        else sp.vstack([found.near, sp.csr_array(means)], "csr")
    )
    signs = np.concatenate([found.signs, np.resize(GROUP_SIGNS, len(means))])
    upper = np.concatenate([found.upper, found.totals])
    problem = Problem(as_rows(X, False, dense), signs, -tau * upper, upper, fit_intercept)
    scores = np.concatenate([found.scores, means @ band.weights])
    return problem, follow_margins(*problem[1:], upper, scores)[0]


def spread(problem: Problem, groups: Array, found: WorkingSet, alpha: Array) -> Array:
    """Return multipliers for all rows from those of the reduced problem."""
    shares = alpha[-N_GROUPS:] / np.where(found.totals > 0.0, found.totals, 1.0)
    return _spread(problem.lower, problem.upper, groups, alpha, shares)


@fast_jit
def _survey(
    rows: Rows, signs: Array, upper: Array, tau: float, band: Band
) -> tuple[Array, Array, Array, Array, Array, float]:
    n_samples = len(signs)
    groups, near, near_scores = (
        np.empty(n_samples, np.uint8),
        np.empty(n_samples + 1, np.uint32),
        np.empty(n_samples + 1),
    )
    sums, totals = np.zeros((N_GROUPS, len(band.weights))), np.zeros(N_GROUPS)
    index, factors, scores = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK), np.empty(_BLOCK)
    n_near, loss = 0, 0.0
    for start in range(0, n_samples, _BLOCK):
        size = min(_BLOCK, n_samples - start)
        for k in range(size):
            index[k] = start + k
        project(rows, index[:size], band.weights, scores)
        for k in range(size):
            i = np.uintp(start + k)
            u = 1.0 - signs[i] * (scores[k] + band.intercept)
            loss += upper[i] * max(u, -tau * u)
            inside = u * u <= band.width**2 * (rows.norms[i] * (0.75 / band.mean_norm) + 0.25)
            inside &= upper[i] > 0.0
            groups[i] = N_GROUPS if inside else 2 * (signs[i] > 0.0) + (u > 0.0)
            near[n_near], near_scores[n_near] = i, scores[k]
            n_near += inside
        for group in range(N_GROUPS):
            count, total = 0, 0.0
            for k in range(size):
                i = np.uintp(start + k)
                index[count], factors[count] = i, upper[i]
                count += groups[i] == group
            for k in range(count):
                total += factors[k]
            totals[group] += total
            add_rows(rows, index[:count], factors, sums[group])
    return groups, near[:n_near], near_scores[:n_near], sums, totals, loss


@fast_jit
def _spread(lower: Array, upper: Array, groups: Array, reduced: Array, shares: Array) -> Array:
    alpha, n_near = np.empty(len(groups)), 0
    for i in range(len(groups)):
        near = groups[i] == N_GROUPS
        value = reduced[n_near] if near else shares[groups[i] % N_GROUPS] * upper[i]
        # Rounding must not lift a whole group off its bound.
        alpha[i] = lower[i] if value <= lower[i] + 1e-14 * upper[i] else min(value, upper[i])
        n_near += near
    return alpha
