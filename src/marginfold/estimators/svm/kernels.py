"""Check the kernel's parameters, and turn words for gamma into numbers."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from marginfold.rows.kernel.functions import KERNELS, KernelFunction
from marginfold.rows.moments import pooled_variance
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.errors import InputError
from marginfold.runtime.parameters import check_count, check_number
from marginfold.svm.grid import column_spreads, rounded

_ROWS_CHECKED_FOR_SYMMETRY = 200


def check_kernel(kernel: Any, degree: Any, coef0: Any) -> KernelFunction:
    """Return the kernel function, with gamma still to be set."""
    if not KernelFunction(kernel).is_known:
        names = ", ".join(map(repr, KERNELS))
        raise InputError(f"kernel must be one of {names} or a function, not {kernel!r}.")
    return KernelFunction(
        kernel, 1.0, check_count("degree", degree, 0), check_number("coef0", coef0)
    )


def check_gamma(name: str, gamma: Any) -> float | str:
    """Return "scale", "auto" or a number."""
    if not isinstance(gamma, str):
        return check_number(name, gamma, 0.0)
    if gamma not in ("scale", "auto"):
        raise InputError(f"{name} must be 'scale', 'auto' or a number, not {gamma!r}.")
    return gamma


def gamma_value(
    gamma: float | str, function: KernelFunction, X: Matrix, sample_weight: Array | None
) -> float:
    """Give the words scikit-learn's meanings, with a weight counting as repeats of its row."""
    if not isinstance(gamma, str):
        return gamma
    if gamma == "auto":
        return 1.0 / X.shape[1]
    variance = pooled_variance(X, sample_weight)
    return (
        1.0 / (X.shape[1] * function.typical_measure(np.array(variance))) if variance > 0.0 else 1.0
    )


def gamma_grid(gammas: Any, function: KernelFunction, X: Matrix, weights: Array) -> Array:
    """Return the values of gamma to search, in rising order."""
    if isinstance(gammas, Integral):
        return _default_gammas(check_count("gammas", gammas), function, X, weights)
    if isinstance(gammas, str) or not np.iterable(gammas) or not (gammas := list(gammas)):
        raise InputError(f"gammas must be a count or a list of values, not {gammas!r}.")
    return np.unique(
        [gamma_value(check_gamma("Each of gammas", g), function, X, weights) for g in gammas]
    )


def _default_gammas(count: int, function: KernelFunction, X: Matrix, weights: Array) -> Array:
    """Spread values around the one that makes gamma times the kernel's measure about 1."""
    spread = function.typical_measure(column_spreads(X, weights, function.formula.decays)) or 1.0
    factors = function.gamma_span ** np.linspace(-1.0, 1.0, count) if count > 1 else np.ones(1)
    return rounded(factors / spread)


def as_kernel_matrix(X: Matrix, fit_intercept: bool) -> Array:
    """Check the training input of kernel="precomputed", and return it as dense float64."""
    if X.shape[0] != X.shape[1]:
        raise InputError(
            f"A precomputed kernel must be a square matrix, but X is {X.shape[0]}x{X.shape[1]}."
        )
    matrix = np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64)
    step = len(matrix) // _ROWS_CHECKED_FOR_SYMMETRY + 1
    sample = matrix[::step, ::step]
    if np.abs(sample - sample.T).max() > 1e-5 * np.abs(sample).max():
        raise InputError("A precomputed kernel must be symmetric, but X is not.")
    if fit_intercept and matrix.diagonal().min() < 0.0:
        # With an intercept, adding a constant changes no score, and may make the matrix definite.
        return matrix + 2.0 * max(matrix.max(), -matrix.min())
    return matrix
