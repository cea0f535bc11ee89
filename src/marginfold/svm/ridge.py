"""The least-squares SVM in closed form, for all problems at once.

    minimise ½‖w‖² + C Σ weightᵢ rᵢ²,  where rᵢ = tᵢ − w·xᵢ − b

With dᵢ = 1 / (2C weightᵢ), its multipliers solve (K + diag d)β + b = t with Σβ = 0, and rᵢ = dᵢβᵢ.
Each solver yields a result for each of `Cs`.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit
from marginfold.runtime.tasks import check_stop
from marginfold.svm.newton.cholesky import invert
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
    """Solve with a square of the rows."""
    for C in Cs:
        ridges = 0.5 / (C * weights)
        inverse = _inverse(K, ridges)
        sums = inverse.sum(axis=1)
        intercept = sums @ targets / sums.sum()
        beta = inverse @ (targets - intercept)
        fitted, rest = K @ beta, ridges[:, None] * beta
        gaps = (0.5 / ridges) @ np.square(targets - intercept - fitted - rest)
        duals = (beta * (targets - 0.5 * (fitted + rest))).sum(axis=0)
        leverages = 1 - ridges * (inverse.diagonal() - sums**2 / sums.sum())
        left_out = _left_out(targets[tests], rest[tests], leverages[tests])
        yield Ridge(beta, intercept, max(map(relative_gap, gaps, duals)), left_out)


def ridge_on_features(
    X: Array, targets: Array, weights: Array, Cs: Iterable[float], tests: Array
) -> Iterator[Ridge]:
    """Solve with a square of the features."""
    centre, mean = (np.average(values, 0, weights) for values in (X, targets))
    roots = np.sqrt(weights)[:, None]
    design, wanted = (X - centre) * roots, (targets - mean) * roots
    square, right, tested = design.T @ design, design.T @ wanted, design[tests]
    for C in Cs:
        inverse = _inverse(square, 0.5 / C)
        coef = inverse @ right
        rest = wanted - design @ coef
        gaps = 0.5 * np.square(coef - 2 * C * (design.T @ rest)).sum(axis=0)
        primals = 0.5 * np.square(coef).sum(axis=0) + C * np.square(rest).sum(axis=0)
        leverages = np.einsum("ij,ij->i", tested @ inverse, tested) + weights[tests] / weights.sum()
        left_out = _left_out(targets[tests], rest[tests] / roots[tests], leverages)
        gap = max(map(relative_gap, gaps, primals - gaps))
        yield Ridge(coef, mean - centre @ coef, gap, left_out)


def _left_out(targets: Array, residuals: Array, leverages: Array) -> Array:
    """A lone row has a leverage of 1, and no residual."""
    return targets - residuals / np.maximum(1 - leverages, 1e-12)[:, None]


def _inverse(matrix: Array, added: Array | float) -> Array:
    check_stop()
    out = np.array(matrix, order="C")
    out[np.diag_indices(len(out))] += added
    _invert(out)
    return out


@fast_jit
def _invert(matrix: Array) -> None:
    invert(matrix)
