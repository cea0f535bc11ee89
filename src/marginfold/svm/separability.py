"""Decide whether a hard margin exists, by linear programming."""

import numpy as np
import scipy.sparse as sp

from marginfold.rows.build import take
from marginfold.rows.records import Rows
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.errors import InputError
from marginfold.runtime.tasks import check_stop
from marginfold.svm.problem import Problem


class NotSeparableError(InputError):
    """No hyperplane separates the classes, so there is no hard margin."""

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message or "The classes are not separable, so C=inf has no solution. Use a finite C."
        )


def check_separable(rows: Rows, problem: Problem, beta: Array) -> None:
    """Raise `NotSeparableError` unless a hyperplane separates the rows that count.

    A few rows often settle it. If the classes overlap, the rows cancel when weighted by `beta`,
    and so a sample drawn with those weights is inseparable once it has twice the dimension.
    """
    counted = np.flatnonzero(problem.lower < problem.upper)
    keys = np.abs(beta[counted]) / np.random.default_rng(0).exponential(size=len(counted))
    order, size = counted[np.argsort(-keys, kind="stable")], 100
    while True:
        check_stop()
        index = order[:size]
        if not is_separable(take(rows, index), problem.targets[index], problem.fit_intercept):
            raise NotSeparableError
        if size >= len(order):
            return
        size *= 3


def is_separable(X: Matrix, signs: Array, fit_intercept: bool) -> bool:
    """Say whether yᵢ(w·xᵢ + b) ≥ 1 has a solution."""
    from scipy.optimize import linprog  # Slow to import, and seldom needed.

    matrix = sp.csr_array(X)
    if fit_intercept:
        matrix = sp.hstack([matrix, np.ones((len(signs), 1))], format="csr")
    # The solver's tolerances are absolute, so give every column the same size.
    largest = abs(matrix).max(axis=0).toarray().ravel()
    used = np.flatnonzero(largest)
    if not len(used):
        return False
    matrix = sp.diags_array(signs) @ matrix[:, used] @ sp.diags_array(1.0 / largest[used])
    # Maximise the least margin over a box. Unlike a test of feasibility this always has an
    # optimum, and the answer can be checked.
    constraints = sp.hstack([-matrix, np.ones((len(signs), 1))])
    cost = np.append(np.zeros(len(used)), -1.0)
    best = linprog(
        cost, constraints, np.zeros(len(signs)), bounds=(-1.0, 1.0), method="highs-ipm"
    ).x
    return best is not None and bool((matrix @ best[:-1] > 1e-12).all())
