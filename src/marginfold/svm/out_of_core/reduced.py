"""The two small problems that a survey gives.

In the bound, each kept row has its own weight and the others are merged by group. Its multipliers
spread back to feasible ones, so its dual objective is a lower bound for all the rows.

In the estimate, each kept row also takes from its group the weight of the rows that it stands for.
At the surveyed plane it has the true objective and gradient, and elsewhere nearly so. Its optimum
is the next plane to try. Once every row near the margin is kept, the two have the same optimum.
"""

import numpy as np
import scipy.sparse as sp

from marginfold.runtime.arrays import Array
from marginfold.svm.out_of_core.records import GROUP, RESIDUAL, STANDS_FOR, WEIGHT, Survey
from marginfold.svm.working_set import GROUP_SIGNS, N_GROUPS, WorkingSet

# A group keeps enough of its weight and its loss for its mean to stay on its side of the margin.
_MOST_TAKEN = 0.9
# What is left of a group, as a share of all weight, when subtraction has in truth emptied it.
_EMPTY = 1e-13


def group_sums(found: Survey) -> Array:
    """Return the sums by class and side alone."""
    return found.sums.reshape(-1, N_GROUPS, found.sums.shape[1]).sum(axis=0)


def bound(found: Survey, near: Array, plane: Array, C: float) -> WorkingSet:
    """Return the working set whose dual objective is a lower bound. `near` is centred."""
    groups = found.facts[:, GROUP].astype(np.intp)
    return _working_set(found.sums, near, groups, found.facts[:, WEIGHT], plane, C)


def estimate(found: Survey, near: Array, plane: Array, C: float) -> WorkingSet:
    """Return the working set whose objective is close to that of all the rows."""
    sums, groups = group_sums(found), found.facts[:, GROUP].astype(np.intp) % N_GROUPS
    weights, distances = found.facts[:, WEIGHT].copy(), np.abs(found.facts[:, RESIDUAL])
    spans = np.abs(sums[:, -1] - GROUP_SIGNS * (sums @ plane)) + _EMPTY * sums[:, -1]
    order = distances.argsort()
    for group in range(N_GROUPS):
        rows = order[groups[order] == group]
        extra = found.facts[rows, STANDS_FOR] - weights[rows]
        room = _MOST_TAKEN * (sums[group, -1] - weights[rows].sum())
        span = _MOST_TAKEN * (spans[group] - weights[rows] @ distances[rows])
        fits = (extra.cumsum() <= room) & ((extra * distances[rows]).cumsum() <= span)
        weights[rows] += extra * fits
    return _working_set(sums, near, groups, weights, plane, C)


def _working_set(
    sums: Array, near: Array, groups: Array, weights: Array, plane: Array, C: float
) -> WorkingSet:
    taken = sp.csc_array((weights, groups, np.arange(len(near) + 1)), (len(sums), len(near)))
    rest = sums - np.column_stack([taken @ near, taken.sum(axis=1)])
    rest[rest[:, -1] <= _EMPTY * sums[:, -1].sum()] = 0.0
    buckets = rest.reshape(-1, N_GROUPS, rest.shape[1])
    rest = C * buckets[buckets[:, :, -1].any(axis=1)].reshape(-1, rest.shape[1])
    signs, scores = GROUP_SIGNS[groups % N_GROUPS], near @ plane[:-1]
    return WorkingSet(near, signs, C * weights, scores, rest[:, :-1], rest[:, -1], np.nan)


def gradient(found: Survey, plane: Array, C: float, tau: float) -> Array:
    """Return a subgradient of the objective of all the rows, at the surveyed plane."""
    pulls = C * GROUP_SIGNS * [-tau, 1.0, -tau, 1.0]
    return np.append(plane[:-1], 0.0) - pulls @ group_sums(found)
