"""The system of `products`, by conjugate gradients, for data too large to factorise.

The iterates keep Σ eᵢ = −s. That also removes the mean of the free rows, which is what would
spoil the conditioning of sparse rows.
"""

from typing import Any, NamedTuple

import numpy as np

from marginfold.rows.operations import add_multiple, add_rows, project, set_multiple, sum_products
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import for_record
from marginfold.svm.newton.systems import Request, find_direction

_MAX_STEPS = 200
_ACCURACY = 0.1


class IterativeSystem(NamedTuple):
    """Scratch space: five vectors on the rows, and one on the features."""

    vectors: Array
    image: Array


def iterative_system(n_samples: int, n_features: int) -> IterativeSystem:
    """Return the scratch space."""
    return IterativeSystem(np.empty((5, n_samples)), np.empty(n_features))


@for_record(find_direction, IterativeSystem)
def _direction(
    system: IterativeSystem, rows: Any, request: Request, out: Array, stop: Array
) -> tuple[float, int]:
    free, ridge, size = request.free, 1.0 / request.sigma, len(request.free)
    set_multiple(-1.0, request.gradient, out)
    if size == 0:
        return (request.imbalance * ridge if request.fit_intercept else 0.0), 0
    vectors, image = system.vectors, system.image
    scales, residual, search = vectors[0, :size], vectors[1, :size], vectors[2, :size]
    product, unknowns = vectors[3, :size], vectors[4, :size]

    total = 0.0
    for k in range(size):
        scales[k] = 1.0 / (rows.norms[free[k]] + ridge)
        total += scales[k]
    set_multiple(-request.imbalance / total if request.fit_intercept else 0.0, scales, unknowns)
    add_rows(rows, free, unknowns, out)
    project(rows, free, out, residual)
    for k in range(size):
        residual[k] = -residual[k] - ridge * unknowns[k]
    search[:] = 0.0

    step, before, n_read = 0.0, np.inf, size
    for _ in range(_MAX_STEPS):
        mean = sum_products(residual, scales) / total if request.fit_intercept else 0.0
        step += mean
        error = current = curvature = 0.0
        for k in range(size):
            residual[k] -= mean
            error += residual[k] ** 2
            current += scales[k] * residual[k] ** 2
            curvature += (residual[k] + ridge * unknowns[k]) ** 2
        # The residual is the error in the free rows' margins. This bound on it makes the
        # direction one of descent, and nearly as good as the exact one.
        decrement = ridge * sum_products(out, out) + curvature
        if error <= _ACCURACY**2 * decrement or stop[0]:
            break
        for k in range(size):
            search[k] = scales[k] * residual[k] + current / before * search[k]
        image[:] = 0.0
        add_rows(rows, free, search, image)
        project(rows, free, image, product)
        add_multiple(ridge, search, product)
        length = current / sum_products(search, product)
        add_multiple(length, search, unknowns)
        add_multiple(-length, product, residual)
        add_multiple(length, image, out)
        before, n_read = current, n_read + 2 * size
    return step, n_read
