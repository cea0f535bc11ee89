"""What computes a decision value for each row and binary problem: planes, or a kernel expansion."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from marginfold.models.checks import (
    require,
    require_count,
    require_finite,
    require_indices,
    require_matrix,
)
from marginfold.rows.kernel.functions import KernelFunction
from marginfold.rows.kernel.prediction import kernel_sums
from marginfold.runtime.arrays import Array, Matrix

_VALUES_PER_BLOCK = 1 << 17


class Decider(Protocol):
    """Any record that gives decision values."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of problems and of features."""

    def values(self, X: Matrix, n_jobs: int | None) -> Array:
        """Return the values of checked rows, shaped (n_samples, n_problems)."""


@dataclass(frozen=True, eq=False)
class Support:
    """Those of `n_rows` training rows that have a multiplier, and its value in each problem."""

    n_rows: int
    rows: Array
    dual_coef: Matrix

    def __post_init__(self) -> None:
        require_count("n_rows", self.n_rows)
        require_indices("the support", self.rows, self.n_rows)
        require_matrix("dual_coef", self.dual_coef, (None, len(self.rows)))


@dataclass(frozen=True, eq=False)
class Planes:
    """w·x + b for each problem. An SVM that was fitted in memory also keeps its support."""

    coef: Array
    intercept: Array
    support: Support | None = None

    def __post_init__(self) -> None:
        require_finite("coef", self.coef, (None, None))
        require_finite("the intercept", self.intercept, self.coef.shape[:1])
        if self.support is not None:
            require(self.support.dual_coef.shape[0] == len(self.coef), "dual_coef for each plane")

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of problems and of features."""
        return len(self.coef), self.coef.shape[1]

    def values(self, X: Matrix, n_jobs: int | None) -> Array:
        """Return the values of checked rows, shaped (n_samples, n_problems)."""
        return linear_values(X, self.coef, self.intercept)


@dataclass(frozen=True, eq=False)
class Expansion:
    """Σ βᵢK(xᵢ, x) + b over the support. A precomputed kernel has no `vectors`."""

    function: KernelFunction
    vectors: Matrix | None
    support: Support
    intercept: Array

    def __post_init__(self) -> None:
        function = self.function
        require(function.is_known and not function.is_linear, "a kernel that has an expansion")
        require(0.0 <= function.gamma < math.inf, "a finite gamma that is not negative")
        require(math.isfinite(function.coef0), "a finite coef0")
        require_count("the degree", function.degree)
        require_finite("the intercept", self.intercept, self.support.dual_coef.shape[:1])
        if function.is_precomputed:
            require(self.vectors is None, "no support vectors for a precomputed kernel")
        else:
            shape = len(self.support.rows), None
            require_matrix("the support vectors", self.vectors, shape, single=True)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of problems and of features."""
        n_features = self.support.n_rows if self.vectors is None else self.vectors.shape[1]
        return len(self.intercept), n_features

    @property
    def gamma(self) -> float | None:
        """The kernel's gamma, if it has one."""
        return self.function.gamma if self.function.has_gamma else None

    def values(self, X: Matrix, n_jobs: int | None) -> Array:
        """Return the values of checked rows, shaped (n_samples, n_problems)."""
        vectors = self.support.rows if self.vectors is None else self.vectors
        sums = kernel_sums(self.function, vectors, self.support.dual_coef, X, n_jobs)
        return sums + self.intercept


def linear_values(X: Matrix, coef: Array, intercept: Array, rows: Array | None = None) -> Array:
    """Return `X[rows] @ coef.T + intercept`, summed in float64, copying only small blocks of X."""
    if rows is None and (X.dtype == np.float64 or X.size <= _VALUES_PER_BLOCK):
        values = X @ coef.T
    else:
        dense = isinstance(X, np.ndarray)
        # SciPy would copy weights that are not in this order for every block.
        weights = coef.T if dense else np.ascontiguousarray(coef.T)
        values = np.empty((X.shape[0] if rows is None else len(rows), len(coef)))
        step = max(16, _VALUES_PER_BLOCK * X.shape[0] // max(1, X.size))
        for start in range(0, len(values), step):
            block = slice(start, start + step)
            part = X[block if rows is None else rows[block]]
            values[block] = part.astype(np.float64, copy=False) @ weights
    values += intercept
    return values
