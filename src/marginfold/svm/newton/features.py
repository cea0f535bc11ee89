"""The Newton system with one unknown for each feature, and one for the intercept."""

from typing import Any, NamedTuple

import numpy as np

from marginfold.rows.operations import add_multiple, add_row, set_multiple
from marginfold.rows.records import DenseRows, SparseRows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import for_record, inner_jit
from marginfold.svm.newton import cholesky
from marginfold.svm.newton.systems import (
    CHANGES,
    SIGMA,
    Members,
    Request,
    change_members,
    find_direction,
    no_members,
)

_BLOCK = 128


class FeatureSystem(NamedTuple):
    """`moments` is Σ zᵢzᵢᵀ over the members, with zᵢ = (xᵢ, 1). `block` is scratch space."""

    members: Members
    moments: Array
    factor: Array
    block: Array


def feature_system(n_samples: int, n_features: int) -> FeatureSystem:
    """Return a system with no free rows."""
    moments, factor = np.zeros((2, n_features + 1, n_features + 1))
    return FeatureSystem(no_members(n_samples), moments, factor, np.zeros((_BLOCK, n_features + 1)))


@for_record(find_direction, FeatureSystem)
def _direction(
    system: FeatureSystem, rows: Any, request: Request, out: Array, stop: Array
) -> tuple[float, int]:
    n_features = len(out)
    n_read = _follow(system, rows, request, stop)
    step = system.block[0]
    set_multiple(-1.0, request.gradient, step)
    step[n_features] = request.imbalance
    cholesky.solve(system.factor, step[: n_features + request.fit_intercept])
    set_multiple(1.0, step[:n_features], out)
    return (step[n_features] if request.fit_intercept else 0.0), n_read


@inner_jit
def _follow(system: FeatureSystem, rows: Any, request: Request, stop: Array) -> int:
    """Bring the moments and the factor up to date, from only the rows that changed if possible."""
    members, state, free, size = (
        system.members,
        system.members.state,
        request.free,
        len(system.factor),
    )
    n_entering, n_leaving = change_members(members, free)
    n_changes = n_entering + n_leaving
    # Subtraction leaves rounding errors behind, so start afresh once that adds little to the cost.
    if n_changes >= len(free) or state[CHANGES] > 16 * len(free):
        for j in range(size):
            system.moments[j, j:] = 0.0
        _add_moments(rows, free, 1.0, system, stop)
        state[CHANGES] = state[SIGMA] = 0.0
    else:
        if 12 * n_changes > size or state[SIGMA] != request.sigma:
            state[SIGMA] = 0.0
        for index, sign in (
            (members.entering[:n_entering], 1.0),
            (members.leaving[:n_leaving], -1.0),
        ):
            _add_moments(rows, index, sign, system, stop)
            for i in index:
                if state[SIGMA] > 0.0:
                    _copy_row(rows, i, np.sqrt(request.sigma), system.block[0])
                    vector = system.block[0, : size - 1 + request.fit_intercept]
                    state[SIGMA] *= cholesky.update(system.factor, len(free) * 0, vector, sign)
    if state[SIGMA] == 0.0:
        for j in range(size):
            set_multiple(request.sigma, system.moments[j, j:], system.factor[j, j:])
            # With no free row the intercept has no curvature, so pretend that there is one.
            system.factor[j, j] += 1.0 if j < size - 1 else request.sigma * (len(free) == 0)
        cholesky.factorise(system.factor, size - 1 + request.fit_intercept, system.block[0])
        state[SIGMA] = request.sigma * (len(free) > 0)
    return min(n_changes, len(free))


@inner_jit
def _copy_row(rows: Any, i: int, factor: float, out: Array) -> None:
    out[:] = 0.0
    add_row(rows, i, factor, out)
    out[-1] = factor


def _add_moments(rows: Any, index: Array, sign: float, system: FeatureSystem, stop: Array) -> None:
    raise NotImplementedError("Only compiled code can call this.")


@for_record(_add_moments, DenseRows)
def _add_dense(
    rows: DenseRows, index: Array, sign: float, system: FeatureSystem, stop: Array
) -> None:
    for start in range(0, len(index), _BLOCK):
        if stop[0]:
            return
        block = system.block[: min(_BLOCK, len(index) - start)]
        for k in range(len(block)):
            _copy_row(rows, index[start + k], 1.0, block[k])
        if len(block) > 2:
            cholesky.add_outer_products(sign, block, system.moments)
            continue
        for k in range(len(block)):
            for j in range(block.shape[1]):
                add_multiple(sign * block[k, j], block[k, j:], system.moments[j, j:])


@for_record(_add_moments, SparseRows)
def _add_sparse(
    rows: SparseRows, index: Array, sign: float, system: FeatureSystem, stop: Array
) -> None:
    for i in index:
        if stop[0]:
            return
        end = rows.indptr[i + 1]
        for first in range(rows.indptr[i], end):
            target, value = system.moments[rows.indices[first]], sign * rows.data[first]
            for k in range(first, end):  # The indices are sorted, so this is the upper triangle.
                target[rows.indices[k]] += value * rows.data[k]
            target[-1] += value
        system.moments[-1, -1] += sign
