"""What the three ways to find a Newton direction have in common.

With g = w − v, s = Σβ − total and the free rows F, the direction (p, q) for (w, b) solves

    p + σ Σ_F cᵢxᵢ(xᵢ·p + q) = −g,    σ Σ_F cᵢ(xᵢ·p + q) = s,

where cᵢ is the row's weight for a loss with a diagonal, and otherwise 1.

`features` factorises this as it stands, and `iterative` solves it by conjugate gradients.
`products` factorises its form with one unknown on each free row.
"""

from typing import Any, NamedTuple

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import inner_jit


class Equations(NamedTuple):
    """The free rows, as row numbers, and the right-hand side."""

    free: Array
    gradient: Array
    imbalance: float
    sigma: float
    fit_intercept: bool


class Members(NamedTuple):
    """The rows that a factorisation stands for. It is kept between steps, solves and folds.

    `state` holds their number, the σ of the factor (0 if it is stale), and a count of changes.
    """

    rows: Array
    marks: Array
    entering: Array
    leaving: Array
    state: Array


COUNT, SIGMA, CHANGES = range(3)
_MEMBER, _FREE = 1, 2


def no_members(n_samples: int) -> Members:
    """Return an empty set of members."""
    lists = np.empty((3, n_samples), np.uint32)
    return Members(lists[0], np.zeros(n_samples, np.uint8), lists[1], lists[2], np.zeros(3))


@inner_jit
def weight_of(system: Any, i: int) -> float:
    """Return cᵢ. A system's `row_weights` are empty if it is always 1."""
    return system.row_weights[i] if len(system.row_weights) else 1.0


def find_direction(system: Any, rows: Any, equations: Equations, out: Array, stop: Array) -> Any:
    """Write p to `out`. Return q and the number of rows read."""
    raise NotImplementedError("Only compiled code can call this.")


@inner_jit
def change_members(members: Members, free: Array) -> tuple[int, int]:
    """Make the free rows the members. List the rows that enter and leave, and count both.

    Those that stay keep their order, and those that enter follow.
    """
    rows, marks = members.rows, members.marks
    n_entering = n_leaving = n_kept = 0
    for i in free:
        members.entering[n_entering] = i
        n_entering += marks[i] == 0
        marks[i] = _FREE
    for k in range(int(members.state[COUNT])):
        i = rows[k]
        if marks[i] == _FREE:
            rows[n_kept] = i
            n_kept += 1
        else:
            marks[i] = 0
            members.leaving[n_leaving] = i
            n_leaving += 1
    for k in range(n_entering):
        rows[n_kept + k] = members.entering[k]
    for i in free:
        marks[i] = _MEMBER
    members.state[COUNT] = len(free)
    members.state[CHANGES] += n_entering + n_leaving
    return n_entering, n_leaving
