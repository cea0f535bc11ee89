"""The least-squares SVM in closed form, for all problems at once.

    minimise ½‖w‖² + Σ rᵢ² / (2dᵢ),  where rᵢ = tᵢ − w·xᵢ − b

Its multipliers solve (K + diag d)β + b = t with Σβ = 0, and rᵢ = dᵢβᵢ. `ridges` are the dᵢ.
"""

from typing import NamedTuple

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit
from marginfold.svm.newton.cholesky import invert
from marginfold.svm.problem import relative_gap


class Ridge(NamedTuple):
    """`coef` has a column for each problem: β on a kernel, or w on the features.

    On a kernel, `left_out` holds each row's values from a fit to all the others.
    """

    coef: Array
    intercept: Array
    gap: float
    left_out: Array | None = None


def ridge_on_kernel(K: Array, targets: Array, ridges: Array) -> Ridge:
    """Solve with a square of the rows."""
    inverse = _inverse(K, ridges)
    sums = inverse.sum(axis=1)
    intercept = sums @ targets / sums.sum()
    beta = inverse @ (targets - intercept)
    fitted, scaled = K @ beta, ridges[:, None] * beta
    gaps = (0.5 / ridges) @ np.square(targets - intercept - fitted - scaled)
    duals = (beta * (targets - 0.5 * (fitted + scaled))).sum(axis=0)
    # The intercept is fitted again without the row too. A lone row says nothing of itself.
    pivots = inverse.diagonal() - sums**2 / sums.sum()
    left_out = targets - beta / pivots[:, None] if len(K) > 1 else 0.0 * targets
    return Ridge(beta, intercept, max(map(relative_gap, gaps, duals)), left_out)


def ridge_on_features(X: Array, targets: Array, ridges: Array) -> Ridge:
    """Solve with a square of the features."""
    centre, mean = (np.average(values, 0, 1 / ridges) for values in (X, targets))
    roots = ridges[:, None] ** -0.5
    design, wanted = (X - centre) * roots, (targets - mean) * roots
    coef = _inverse(design.T @ design, np.ones(len(centre))) @ (design.T @ wanted)
    rest = wanted - design @ coef
    gaps = 0.5 * np.square(coef - design.T @ rest).sum(axis=0)
    primals = 0.5 * (np.square(coef).sum(axis=0) + np.square(rest).sum(axis=0))
    return Ridge(coef, mean - centre @ coef, max(map(relative_gap, gaps, primals - gaps)))


def _inverse(matrix: Array, added: Array) -> Array:
    out = np.array(matrix, order="C")
    out[np.diag_indices(len(out))] += added
    _invert(out)
    return out


@fast_jit
def _invert(matrix: Array) -> None:
    invert(matrix)
