"""The least-squares SVM in closed form, for all problems at once.

    minimise ½‖w‖² + C Σ weightᵢ rᵢ²,  where rᵢ = tᵢ − w·xᵢ − b

With dᵢ = 1 / (2C weightᵢ), its multipliers solve (K + diag d)β + b = t with Σβ = 0, and rᵢ = dᵢβᵢ.
Each solver yields a result for each of `Cs`.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit
from marginfold.runtime.tasks import check_stop
from marginfold.svm.newton.cholesky import factorise_and_invert
from marginfold.svm.problem import relative_gap


class Ridge(NamedTuple):
    """`coef` has a column for each problem: β on a kernel, or w on the features.

    `left_out` holds the values of the rows `tests`, each from a fit to all the other rows.
    """

    coef: Array
    intercept: Array
    gap: float
    left_out: Array


def ridge_on_kernel(
    K: Array, targets: Array, weights: Array, Cs: Iterable[float], tests: Array
) -> Iterator[Ridge]:
    """Solve with a square of the rows. It is quickest if `tests` are the last of them."""
    first, right = tests.min(initial=len(K)), np.column_stack([np.ones(len(K)), targets])
    for C in Cs:
        ridges = 0.5 / (C * weights)
        solved, root = _solve(K, ridges, right, len(K) - first)
        sums = solved[:, 0]
        intercept = sums @ targets / sums.sum()
        beta = solved[:, 1:] - np.outer(sums, intercept)
        fitted, rest = K @ beta, ridges[:, None] * beta
        gaps = (0.5 / ridges) @ np.square(targets - intercept - fitted - rest)
        duals = (beta * (targets - 0.5 * (fitted + rest))).sum(axis=0)
        diagonal = _row_squares(root)[tests - first]
        leverages = 1 - ridges[tests] * (diagonal - sums[tests] ** 2 / sums.sum())
        left_out = _left_out(targets[tests], rest[tests], leverages)
        yield Ridge(beta, intercept, max(map(relative_gap, gaps, duals)), left_out)


def ridge_on_features(
    X: Array, targets: Array, weights: Array, Cs: Iterable[float], tests: Array
) -> Iterator[Ridge]:
    """Solve with a square of the features."""
    centre, mean = (weights @ values / weights.sum() for values in (X, targets))
    roots = np.sqrt(weights)[:, None]
    design, wanted = X - centre, (targets - mean) * roots
    design *= roots
    square, right, tested = design.T @ design, design.T @ wanted, design[tests]
    for C in Cs:
        coef, root = _solve(square, 0.5 / C, right, len(square))
        rest = wanted - design @ coef
        gaps = 0.5 * np.square(coef - 2 * C * (design.T @ rest)).sum(axis=0)
        primals = 0.5 * np.square(coef).sum(axis=0) + C * np.square(rest).sum(axis=0)
        leverages = _row_squares(tested @ root) + weights[tests] / weights.sum()
        left_out = _left_out(targets[tests], rest[tests] / roots[tests], leverages)
        gap = max(map(relative_gap, gaps, primals - gaps))
        yield Ridge(coef, mean - centre @ coef, gap, left_out)


def _left_out(targets: Array, residuals: Array, leverages: Array) -> Array:
    """A lone row has a leverage of 1, and no residual."""
    return targets - residuals / np.maximum(1 - leverages, 1e-12)[:, None]


def _row_squares(matrix: Array) -> Array:
    return np.einsum("ij,ij->i", matrix, matrix)


def _solve(matrix: Array, added: Array | float, right: Array, n_last: int) -> tuple[Array, Array]:
    """With `added` on the diagonal, return the solution, and U: the inverse's last block is UUᵀ."""
    check_stop()
    factor, root = np.array(matrix, order="C"), np.zeros((n_last, n_last))
    factor[np.diag_indices(len(factor))] += added
    _factorise(factor, root)
    return cho_solve((factor.T, True), right, check_finite=False), root


@fast_jit
def _factorise(matrix: Array, corner: Array) -> None:
    factorise_and_invert(matrix, corner)
