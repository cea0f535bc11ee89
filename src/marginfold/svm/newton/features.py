"""The Newton system with one unknown for each feature, and one for the intercept."""

from typing import Any, NamedTuple

import numpy as np

from marginfold.rows.operations import add_row, set_multiple
from marginfold.rows.records import DenseRows, SparseRows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import ZERO, for_record, inner_jit
from marginfold.svm.newton import cholesky
from marginfold.svm.newton.systems import (
    CHANGES,
    SIGMA,
    Equations,
    Members,
    change_members,
    find_direction,
    no_members,
    weight_of,
)

_BLOCK = 128


class FeatureSystem(NamedTuple):
    """`moments` is Σ cᵢzᵢzᵢᵀ over the members, with zᵢ = (xᵢ, 1). `block` is scratch space."""

    members: Members
    moments: Array
    factor: Array
    block: Array
    row_weights: Array


def feature_system(n_samples: int, n_features: int, row_weights: Array) -> FeatureSystem:
    """Return a system with no free rows."""
    size = n_features + 1
    moments, factor, block = (
        np.zeros((size, size)),
        np.zeros((size, size)),
        np.zeros((_BLOCK, size)),
    )
    return FeatureSystem(no_members(n_samples), moments, factor, block, row_weights)


@for_record(find_direction, FeatureSystem)
def _direction(
    system: FeatureSystem, rows: Any, equations: Equations, out: Array, stop: Array
) -> tuple[float, int]:
    n_features = len(out)
    n_read = _follow(system, rows, equations, stop)
    step = system.block[0]
    set_multiple(-1.0, equations.gradient, step)
    step[n_features] = equations.imbalance
    cholesky.solve(system.factor, step[: n_features + equations.fit_intercept])
    set_multiple(1.0, step[:n_features], out)
    return (step[n_features] if equations.fit_intercept else 0.0), n_read


@inner_jit
def _follow(system: FeatureSystem, rows: Any, equations: Equations, stop: Array) -> int:
    """Bring the moments and the factor up to date, from only the rows that changed if possible."""
    members, free, sigma = system.members, equations.free, equations.sigma
    state, size = members.state, len(system.factor) - 1 + equations.fit_intercept
    n_entering, n_leaving = change_members(members, free)
    entering, leaving = members.entering[:n_entering], members.leaving[:n_leaving]
    n_changes = n_entering + n_leaving
    # Subtraction leaves rounding errors behind, so start afresh once that adds little to the cost.
    afresh = n_changes >= len(free) or state[CHANGES] > 16 * len(free)
    if afresh:
        for j in range(len(system.moments)):
            system.moments[j, j:] = 0.0
        state[CHANGES] = 0.0
    _add_moments(rows, free if afresh else entering, 1.0, system, stop)
    _add_moments(rows, leaving[: 0 if afresh else n_leaving], -1.0, system, stop)

    updated = state[SIGMA] == sigma and not afresh and n_changes <= 2 + size // 24
    updated = updated and _update_factor(system, rows, entering, sigma, size, stop)
    updated = updated and _update_factor(system, rows, leaving, -sigma, size, stop)
    # With no free row the intercept has no curvature, so pretend that there is one.
    if not updated and not _factorise(system, sigma, sigma if len(free) == 0 else 0.0, size):
        # Squaring the rows has lost the small directions. Rotating them in one by one does not.
        _factorise(system, 0.0, 1e-18 * sigma, size)
        _update_factor(system, rows, free, sigma, size, stop)
    state[SIGMA] = sigma if len(free) else 0.0
    return min(n_changes, len(free))


@inner_jit
def _factorise(system: FeatureSystem, sigma: float, damping: float, size: int) -> bool:
    last = len(system.factor) - 1
    for j in range(last + 1):
        set_multiple(sigma, system.moments[j, j:], system.factor[j, j:])
        system.factor[j, j] += 1.0 if j < last else damping
    return cholesky.factorise(system.factor, size, system.block[0])


@inner_jit
def _update_factor(
    system: FeatureSystem, rows: Any, index: Array, weight: float, size: int, stop: Array
) -> bool:
    """Add weight × cᵢzᵢzᵢᵀ to the factorised matrix for each row. Say whether that went well."""
    vector = system.block[0]
    for i in index:
        vector[:], root = 0.0, np.sqrt(abs(weight) * weight_of(system, i))
        add_row(rows, i, root, vector)
        vector[-1] = root
        if stop[0] or not cholesky.update(system.factor, ZERO, vector[:size], np.sign(weight)):
            return False
    return True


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
            row, copy = rows.data[index[start + k]], block[k]
            for j in range(len(row)):
                copy[j] = row[j] - rows.centre[j]
            copy[len(row)] = 1.0
            weight = weight_of(system, index[start + k])
            if weight != 1.0:
                set_multiple(np.sqrt(weight), copy, copy)
        cholesky.add_outer_products(sign, block, system.moments, ZERO, len(system.moments))


@for_record(_add_moments, SparseRows)
def _add_sparse(
    rows: SparseRows, index: Array, sign: float, system: FeatureSystem, stop: Array
) -> None:
    for i in index:
        if stop[0]:
            return
        end, weight = rows.indptr[i + 1], sign * weight_of(system, i)
        for first in range(rows.indptr[i], end):
            target, value = system.moments[rows.indices[first]], weight * rows.data[first]
            for k in range(first, end):  # The indices are sorted, so this is the upper triangle.
                target[rows.indices[k]] += value * rows.data[k]
            target[-1] += value
        system.moments[-1, -1] += weight
