"""The bound of `forces` for many folds at once, with multipliers from Douglas–Rachford splitting.

The rows near the margin take up a force f on the row x by changes δ in their β, which cost
−r·δ + ½‖Σ δⱼxⱼ − f x‖². Each step solves for δ as if it had no bounds, with a factorisation that
all folds share, and then clips it. Every clipped δ gives a valid bound, whether rows tie or not.
Arrays have a column for each fold.
"""

import math
from typing import NamedTuple

import numpy as np

from marginfold.rows.build import take
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit
from marginfold.runtime.tasks import check_stop
from marginfold.svm.leave_one_out.forces import padded_gap, pushes
from marginfold.svm.leave_one_out.near import Near, extended, near_rows, reaches, stiffness
from marginfold.svm.leave_one_out.tableau import Folds, Optimum
from marginfold.svm.leave_one_out.twins import describe_folds, merge_twins
from marginfold.svm.problem import Problem, Solution
from marginfold.svm.row_solver import RowSolver

# Rows for each feature, besides those on the margin, and steps. Few folds need the second try.
_TRIES = (2, 20), (8, 50)
# Fewer folds do not pay for a factorisation.
FEWEST_FOLDS = 8
# Longer steps than the plain 1 converge sooner; 2 would not converge.
_RELAXATION = 1.6
# A batch stays in the processor's cache, and is copied when this share of its folds is left.
_VALUES_IN_BATCH, _SHARE_LEFT = 1 << 17, 0.7


class _Batch(NamedTuple):
    """Folds, each with its place among the near rows or −1, the force to aim for, and its row.

    `state` is the unclipped δ less its drift, and `changes` is the clipped δ. `pushed` and `taken`
    are their sums of near rows.
    """

    number: Array
    places: Array
    force: Array
    z: Array
    state: Array
    changes: Array
    pushed: Array
    taken: Array


def moves_by_splitting(
    solver: RowSolver, problem: Problem, solution: Solution, folds: Array, enough: Array
) -> Array:
    """Return a bound on each fold's move. Work on it ends once it is under its row's `enough`."""
    rows, fit_intercept, enough = solver.rows, problem.fit_intercept, enough[folds]
    residuals = problem.targets - solution.scores - solution.intercept
    alone = Optimum(solution.beta, residuals, problem.lower, problem.upper, problem.diagonal, 0.0)
    optimum, leaders = merge_twins(rows, problem.targets, alone)
    counted = (optimum.lower < optimum.upper).nonzero()[0]
    distances, steps = np.abs(residuals[counted]), stiffness(rows, alone)
    n_free, moves, near = np.count_nonzero(distances < 1e-9), np.full(len(folds), np.inf), None
    forces = solution.beta[folds] + pushes(solution, folds)
    for per_feature, n_steps in _TRIES:
        pending = ((moves >= enough) & (forces != 0.0)).nonzero()[0]
        if len(pending) < FEWEST_FOLDS:
            break
        order = (distances / reaches(rows, near)[counted] if near else distances).argsort()
        index = counted[order[: n_free + per_feature * (len(solution.weights) + 4)]]
        near, start = near_rows(rows, index, steps[index], fit_intercept), optimum.of(index)
        described = describe_folds(optimum, alone, folds, leaders[folds], rows.norms)
        places = np.full(len(residuals), -1)
        places[index] = np.arange(len(index))
        size = max(_VALUES_IN_BATCH // len(index), 32)
        for first in range(0, len(pending), size):
            chosen = pending[first : first + size]
            z = extended(take(rows, folds[chosen]), fit_intercept).T.copy()
            zeros = *np.zeros((2, len(index), len(chosen))), *np.zeros((2, *z.shape))
            batch = _Batch(chosen, places[described.rows[chosen]], forces[chosen], z, *zeros)
            for _ in range(n_steps):
                check_stop()
                _step(near, start, described, batch)
                found = _bound(near, start, described, batch, padded_gap(solution))
                moves[batch.number] = np.fmin(moves[batch.number], found)
                left = (moves[batch.number] >= enough[batch.number]).nonzero()[0]
                if not len(left):
                    break
                if len(left) < _SHARE_LEFT * len(found):
                    batch = _Batch(*(part.take(left, axis=-1) for part in batch))
    return moves


def _step(near: Near, start: Optimum, folds: Folds, batch: _Batch) -> None:
    """Take one step, in place."""
    lacking = batch.force * batch.z - batch.taken
    shift = near.inverse @ (batch.taken - batch.pushed - lacking)  # In w and b.
    lacking[: near.n_features] += shift[: near.n_features]
    batch.pushed[:] += _RELAXATION * lacking
    _move_and_clip(start, near.steps, folds, batch, near.Z @ shift)
    batch.taken[:] = near.Z.T @ batch.changes


@fast_jit
def _move_and_clip(
    start: Optimum, steps: Array, folds: Folds, batch: _Batch, scores: Array
) -> None:
    for j in range(len(steps)):
        state, changes, moved, step = batch.state[j], batch.changes[j], scores[j], steps[j]
        low, high = start.lower[j] - start.beta[j], start.upper[j] - start.beta[j]
        drift = step * start.residuals[j]
        for k in range(len(state)):
            state[k] += _RELAXATION * (changes[k] - state[k] - step * moved[k])
            new = state[k] + drift if state[k] + drift > low else low
            changes[k] = new if new < high else high
    for k, j in enumerate(batch.places):  # A fold's own row has room only for twins.
        if j >= 0:
            fold, beta = batch.number[k], start.beta[j]
            new = max(batch.changes[j, k], folds.lower[fold] - beta)
            batch.changes[j, k] = min(new, folds.upper[fold] - beta)


def _bound(near: Near, start: Optimum, folds: Folds, batch: _Batch, gap: float) -> Array:
    """With an intercept, the force is whatever the changes add up to, which keeps Σβ."""
    beta = folds.beta[batch.number]
    force = batch.taken[-1] if len(batch.z) > near.n_features else batch.force
    missed = batch.taken - force * batch.z
    cost = (math.sqrt(gap) + np.sqrt(0.5 * np.einsum("ij,ij->j", missed, missed))) ** 2
    cost, lever = np.abs(cost - start.residuals @ batch.changes), (force - beta) * np.sign(beta)
    usable = lever > 1e-3 * np.abs(batch.force)
    return np.where(usable, cost, np.inf) / np.where(usable, lever, 1.0) * (1.0 + 1e-6) + 1e-7
