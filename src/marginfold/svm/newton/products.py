"""The Newton system with one unknown for each free row, for rows known by their products K.

With p = −g + Σ_F eᵢxᵢ, the system is (K_FF + diag(1/σcᵢ)) e + q = X_F g, and Σ eᵢ = −s.
"""

from typing import NamedTuple

import numpy as np

from marginfold.rows.operations import add_multiple, add_rows, project, set_multiple
from marginfold.rows.records import GramRows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import for_record, inner_jit
from marginfold.svm.newton import cholesky
from marginfold.svm.newton.systems import (
    COUNT,
    SIGMA,
    Equations,
    Members,
    change_members,
    find_direction,
    no_members,
    weight_of,
)


class ProductSystem(NamedTuple):
    """`factor` belongs to the members, in their order. `before` and `vectors` are scratch space."""

    members: Members
    factor: Array
    before: Array
    vectors: Array
    row_weights: Array


def product_system(n_samples: int, row_weights: Array) -> ProductSystem:
    """Return a system with no free rows."""
    factor, before = np.empty((n_samples, n_samples)), np.empty(n_samples, np.uint32)
    return ProductSystem(
        no_members(n_samples), factor, before, np.empty((2, n_samples)), row_weights
    )


@for_record(find_direction, ProductSystem)
def _direction(
    system: ProductSystem, rows: GramRows, equations: Equations, out: Array, stop: Array
) -> tuple[float, int]:
    size = len(equations.free)
    _follow(system, rows, equations)
    free, unknowns, ones = (
        system.members.rows[:size],
        system.vectors[0, :size],
        system.vectors[1, :size],
    )
    project(rows, free, equations.gradient, unknowns)
    cholesky.solve(system.factor, unknowns)
    step = equations.imbalance / equations.sigma if equations.fit_intercept else 0.0
    if equations.fit_intercept and size:
        ones[:] = 1.0
        cholesky.solve(system.factor, ones)
        excess, response = equations.imbalance, 0.0
        for k in range(size):
            excess += unknowns[k]
            response += ones[k]
        step = excess / response
        add_multiple(-step, ones, unknowns)
    set_multiple(-1.0, equations.gradient, out)
    add_rows(rows, free, unknowns, out)
    return step, size


@inner_jit
def _follow(system: ProductSystem, rows: GramRows, equations: Equations) -> None:
    """Bring the factor up to date, by deleting and appending rows if few have changed."""
    members, factor, ridge = system.members, system.factor, 1.0 / equations.sigma
    size = int(members.state[COUNT])
    for k in range(size):
        system.before[k] = members.rows[k]
    n_entering, n_leaving = change_members(members, equations.free)
    free = members.rows[: len(equations.free)]
    if members.state[SIGMA] == equations.sigma and n_entering + n_leaving <= 2 + size // 12:
        for place in range(size - 1, -1, -1):
            if not members.marks[system.before[place]]:
                _delete(factor, place, system.vectors[0, :size])
                size -= 1
        while size < len(free):
            products, own = rows.data[free[size]], ridge / weight_of(system, free[size])
            if not _append(factor, products, free[: size + 1], own, system.vectors[0]):
                break
            size += 1
        if size == len(free):
            return
    for j in range(len(free)):
        products, row, others = rows.data[free[j]], factor[j, j:], free[j:]
        for k in range(len(others)):
            row[k] = products[others[k]]
        row[0] += ridge / weight_of(system, free[j])
    cholesky.factorise(factor, len(free), system.vectors[0])
    members.state[SIGMA] = equations.sigma


@inner_jit
def _delete(factor: Array, place: int, scratch: Array) -> None:
    size = len(scratch)
    set_multiple(1.0, factor[place, place:size], scratch[place:])
    cholesky.update(factor, place + 1, scratch, 1.0)
    for j in range(place):
        row = factor[j, place:size]
        for k in range(len(row) - 1):
            row[k] = row[k + 1]
    for j in range(place, size - 1):
        set_multiple(1.0, factor[j + 1, j + 1 : size], factor[j, j:])


@inner_jit
def _append(factor: Array, products: Array, free: Array, ridge: float, scratch: Array) -> bool:
    """Add the last of `free` to the factor, unless rounding would swamp its pivot."""
    size = len(free) - 1
    for k in range(size):
        scratch[k] = products[free[k]]
    cholesky.solve_transposed(factor, scratch[:size])
    pivot = diagonal = products[free[size]] + ridge
    for k in range(size):
        factor[k, size] = scratch[k]
        pivot -= scratch[k] ** 2
    factor[size, size] = np.sqrt(abs(pivot))
    return pivot > 1e-12 * diagonal
