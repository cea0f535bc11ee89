import numpy as np
import scipy.sparse as sp

from marginfold.runtime.arrays import Array
from marginfold.svm.out_of_core.records import GROUP, RESIDUAL, STANDS_FOR, TARGET, WEIGHT, Survey
from marginfold.svm.problem import Loss
from marginfold.svm.working_set import N_GROUPS, WorkingSet, group_rates

# A group keeps enough of its weight and its loss for its mean to stay on its side of the margin.
_MOST_TAKEN = 0.9
# What is left of a group, as a share of all weight, when subtraction has in truth emptied it.
_EMPTY = 1e-13


def group_sums(found: Survey) -> Array:
    """Return the sums by group alone."""
    return found.sums.reshape(-1, N_GROUPS, found.sums.shape[1]).sum(axis=0)


def bound(found: Survey, near: Array) -> WorkingSet:
    """Return the working set whose dual objective is a lower bound. `near` is centred."""
    groups = found.facts[:, GROUP].astype(np.intp)
    return _working_set(found.sums, near, groups, found.facts[:, TARGET], found.facts[:, WEIGHT])


def estimate(found: Survey, near: Array, plane: Array, loss: Loss) -> WorkingSet:
    """Return the working set whose objective is close to that of all the rows."""
    sums, groups = group_sums(found), found.facts[:, GROUP].astype(np.intp) % N_GROUPS
    weights, totals = found.facts[:, WEIGHT].copy(), sums[:, -2:-1]
    # Each row's and each group's distances from the margins.
    margins = np.unique([-loss.epsilon, loss.epsilon])
    distances = np.abs(found.facts[:, RESIDUAL, None] - margins)
    spans = (
        np.abs(sums[:, -1:] - sums[:, :-1] @ plane[:, None] - totals * margins) + _EMPTY * totals
    )
    order = distances.min(axis=1).argsort()
    for group in range(N_GROUPS):
        rows = order[groups[order] == group]
        extra = found.facts[rows, STANDS_FOR] - weights[rows]
        room = _MOST_TAKEN * (totals[group] - weights[rows].sum())
        span = _MOST_TAKEN * (spans[group] - weights[rows] @ distances[rows])
        stays = ((extra[:, None] * distances[rows]).cumsum(axis=0) <= span).all(axis=1)
        weights[rows] += extra * ((extra.cumsum() <= room) & stays)
    return _working_set(sums, near, groups, found.facts[:, TARGET], weights)


def _working_set(
    sums: Array, near: Array, groups: Array, targets: Array, weights: Array
) -> WorkingSet:
    taken = sp.csc_array((weights, groups, np.arange(len(near) + 1)), (len(sums), len(near)))
    rest = sums - np.column_stack([taken @ near, taken.sum(axis=1), taken @ targets])
    return WorkingSet(near, targets, weights, rest[rest[:, -2] > _EMPTY * sums[:, -2].sum()])


def gradient(found: Survey, plane: Array, loss: Loss) -> Array:
    """Return a subgradient of the objective of all the rows, at the surveyed plane."""
    return np.append(plane[:-1], 0.0) - group_rates(loss) @ group_sums(found)[:, :-1]
