"""The Newton system by conjugate gradients, for data too large to factorise.

The preconditioner follows the scale of the columns, which is what defeats coordinate descent. It
uses only a small share of the diagonal, since the whole would spoil the identity in the Hessian.
"""

from typing import Any, NamedTuple

import numpy as np

from marginfold.rows.operations import add_multiple, add_rows, project, set_multiple, sum_products
from marginfold.rows.records import DenseRows, SparseRows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import for_record, inner_jit
from marginfold.svm.newton.systems import Equations, find_direction, weight_of

_MAX_STEPS = 500
_SHARE_OF_DIAGONAL = 0.01
_ACCURACY = 0.01


class IterativeSystem(NamedTuple):
    """Scratch space: five vectors of the features and the intercept, and one of the rows."""

    vectors: Array
    moves: Array
    row_weights: Array


def iterative_system(n_samples: int, n_features: int, row_weights: Array) -> IterativeSystem:
    """Return the scratch space."""
    return IterativeSystem(np.empty((5, n_features + 1)), np.empty(n_samples), row_weights)


@for_record(find_direction, IterativeSystem)
def _direction(
    system: IterativeSystem, rows: Any, equations: Equations, out: Array, stop: Array
) -> tuple[float, int]:
    vectors, size = system.vectors, len(equations.free)
    scales, step, residual = vectors[0], vectors[1], vectors[2]
    search, product = vectors[3], vectors[4]
    scales[:] = step[:] = search[:] = 0.0
    _add_squares(rows, equations.free, scales)
    for j in range(len(out)):
        scales[j] = 1.0 / (1.0 + _SHARE_OF_DIAGONAL * equations.sigma * scales[j])
    scales[-1] = equations.fit_intercept / (equations.sigma * (1.0 + _SHARE_OF_DIAGONAL * size))
    set_multiple(-1.0, equations.gradient, residual)
    residual[-1] = equations.imbalance

    before, gain, n_steps = np.inf, 0.0, 0
    while n_steps < _MAX_STEPS and not stop[0]:
        current = 0.0
        for j in range(len(step)):
            current += scales[j] * residual[j] ** 2
        for j in range(len(step)):
            search[j] = scales[j] * residual[j] + current / before * search[j]
        _multiply(system, rows, equations, search, product)
        curvature = sum_products(search, product)
        if not curvature > 0.0:
            break
        add_multiple(current / curvature, search, step)
        add_multiple(-current / curvature, product, residual)
        before, gain, n_steps = current, gain + current**2 / curvature, n_steps + 1
        # Nash and Sofer's rule: stop when a step gains much less than the average so far.
        if n_steps * current**2 / curvature <= _ACCURACY * gain:
            break
    set_multiple(1.0, step[:-1], out)
    return step[-1], 2 * n_steps * size


@inner_jit
def _multiply(
    system: IterativeSystem, rows: Any, equations: Equations, vector: Array, out: Array
) -> None:
    moves = system.moves[: len(equations.free)]
    project(rows, equations.free, vector, moves)
    set_multiple(1.0, vector, out)
    # With no free row the intercept has no curvature, so pretend that there is one.
    total = 0.0 if len(moves) else equations.sigma * vector[-1]
    for k in range(len(moves)):
        moves[k] = equations.sigma * weight_of(system, equations.free[k]) * (moves[k] + vector[-1])
        total += moves[k]
    add_rows(rows, equations.free, moves, out)
    out[-1] = total


def _add_squares(rows: Any, index: Array, out: Array) -> None:
    raise NotImplementedError("Only compiled code can call this.")


@for_record(_add_squares, DenseRows)
def _add_dense_squares(rows: DenseRows, index: Array, out: Array) -> None:
    for i in index:
        for j in range(len(rows.centre)):
            out[j] += (rows.data[i, j] - rows.centre[j]) ** 2


@for_record(_add_squares, SparseRows)
def _add_sparse_squares(rows: SparseRows, index: Array, out: Array) -> None:
    for i in index:
        for k in range(rows.indptr[i], rows.indptr[i + 1]):
            out[rows.indices[k]] += rows.data[k] ** 2
