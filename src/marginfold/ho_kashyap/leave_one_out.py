"""Exact leave-one-out for the Ho–Kashyap rule, from one factorisation.

Let u be the left-out row of the basis, S the ridge's shrinkage, and z the sums of the other rows'
targets. The fit without the row equals the fit in which its target is its own fitted value s. So
s = u·S(z + su), that is s = u·Sz / (1 − h) with the leverage h = u·Su.

A row with u·u = 1 is alone in some direction, and with no ridge that formula is 0/0. But then
u·z = 0, so s = −u·Dz / u·Du with D = S × costs. That holds for every ridge, and with none it
gives the shortest weights.
"""

from itertools import pairwise

import numpy as np

from marginfold.ho_kashyap.basis import Basis, orthonormal_basis
from marginfold.ho_kashyap.iteration import advance, start_lanes
from marginfold.ho_kashyap.training import Rule, first_targets, trajectory
from marginfold.runtime.arrays import Array, Matrix

MAX_ROWS = 20_000

_LANES_PER_BLOCK = 96
_LANES_PER_REGISTER = 8
_ALONE = 1e-10
_NEARLY_ALONE = 1e-6
_MAX_REFITS = 32


def row_blocks(n_rows: int, n_problems: int) -> list[slice]:
    """Cut the rows into blocks that are left out together: an even number, to suit two cores."""
    n_blocks = 2 * -(-n_rows * n_problems // (2 * _LANES_PER_BLOCK))
    unit = _LANES_PER_REGISTER if n_problems == 1 else 1
    edges = unit * np.linspace(0, -(-n_rows // unit), n_blocks + 1).round().astype(int)
    return [slice(*pair) for pair in pairwise(np.unique(np.minimum(edges, n_rows)).tolist())]


def rows_to_refit(basis: Basis) -> Array:
    """Mark the rows whose fold must be factorised afresh.

    Rounding hides whether a row is alone in a direction or is a far outlier along it, and their
    folds differ. Outliers are few, whereas wide data or rare categories leave many rows alone.
    """
    slack = _slack(basis.factors.vectors)
    n_rows, rank = basis.factors.vectors.shape
    doubtful = (slack < _NEARLY_ALONE) & (rank < n_rows)
    return doubtful & (slack > _ALONE) if doubtful.sum() > _MAX_REFITS else doubtful


def left_out_values(basis: Basis, positive: Array, alpha: float, rule: Rule, block: slice) -> Array:
    """Return decision values shaped (max_iter, n_rows, n_problems) for a block of basis rows."""
    factors, n_problems = basis.factors, positive.shape[1]
    rows = np.arange(block.start, block.stop)
    n_lanes = len(rows) * n_problems
    # Spare lanes repeat the first ones, to fill the last vector register.
    padded = np.arange(n_lanes + -n_lanes % _LANES_PER_REGISTER) % n_lanes
    left_out, problems = rows[padded // n_problems], padded % n_problems

    targets = first_targets(basis, positive)[:, problems]
    targets[left_out, np.arange(len(padded))] = 0
    own = factors.vectors[left_out].T
    shrinkage = basis.shrinkage(np.full(len(padded), alpha))
    probe = _probes(own, shrinkage, factors.costs[:, None] * shrinkage, alpha / basis.total_weight)
    # Dividing by the root of the row's weight makes the recorded values decision values.
    lanes = start_lanes(factors, targets, shrinkage, (probe / own[0], own * own[0]))
    n_done, history = advance(
        factors, lanes, rule.learning_rate, rule.max_iter, watch=False, record=True
    )
    values = history[:, 0, :n_lanes].reshape(n_done, len(rows), n_problems)
    if n_done == rule.max_iter:
        return values
    return values[np.minimum(np.arange(rule.max_iter), n_done - 1)]


def refitted_values(
    X: Matrix, weights: Array, positive: Array, alpha: float, rule: Rule, row: int
) -> Array:
    """Return decision values shaped (max_iter, n_problems) for a row of X, by a real refit."""
    basis = orthonormal_basis(X, np.where(np.arange(len(weights)) == row, 0.0, weights))
    expressed = basis.express(X[row : row + 1])[0]
    values = np.empty((rule.max_iter, positive.shape[1]))
    for iterations, coordinates in trajectory(basis, positive, np.array([alpha]), rule, 100):
        values[iterations] = expressed @ coordinates[:, :, 0]
    return values


def _slack(rows: Array) -> Array:
    return 1 - np.einsum("ij,ij->i", rows, rows)


def _probes(own: Array, shrinkage: Array, damped_costs: Array, ridge: float) -> Array:
    slack = _slack(own.T)
    alone = slack <= _ALONE
    curvature = (damped_costs * own**2).sum(axis=0)
    numerators = np.where(alone, -damped_costs, shrinkage) * own
    # 1 − h is written as a sum of positive terms, so that a small ridge loses no digits.
    return numerators / np.where(alone, curvature, slack + ridge * curvature)
