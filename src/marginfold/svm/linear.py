"""The rows of a linear SVM in their quickest form, and the way back to coefficients."""

import numpy as np

from marginfold.rows.build import as_rows, products_of
from marginfold.rows.records import DenseRows, Rows, SparseRows
from marginfold.runtime.arrays import Array, Matrix
from marginfold.svm.certificate import read_rows
from marginfold.svm.problem import Settings, Solution
from marginfold.svm.solve import Solver

_MOST_ROWS_FOR_PRODUCTS = 2000
_LARGEST_NORM = 1e100


class LinearSpace:
    """Training rows, shared by all classes, folds and grid points.

    Few wide rows are replaced by their products, which is the linear kernel.
    """

    def __init__(self, X: Matrix, fit_intercept: bool, n_solves: int = 1) -> None:
        self.fit_intercept = fit_intercept
        self.source = as_rows(X, fit_intercept)
        if not self.source.norms.max() < _LARGEST_NORM:
            raise ValueError("X holds values beyond 1e50, whose products overflow. Rescale it.")
        self._gram = products_of(self.source) if _suits_products(self.source, n_solves) else None
        self.rows: Rows = self._gram or self.source

    def solver(self, settings: Settings) -> Solver:
        """Return a new solver, for one thread."""
        return Solver(self.rows, settings)

    def warm_point(self, signs: Array, coef: Array, dual_coef: Array) -> tuple[Array, Array]:
        """Return α and w, in the form that the rows use, from a fitted model's coefficients."""
        if self.rows is self.source:
            return dual_coef * signs, np.array(coef, np.float64)
        return dual_coef * signs, np.concatenate([dual_coef, self.rows.data @ dual_coef])

    def hyperplane(self, solution: Solution) -> tuple[Array, float]:
        """Return w and b for the caller's own, uncentred rows."""
        coef, centre = solution.weights, self.source.centre
        if self.rows is not self.source:
            factors = coef[: len(solution.alpha)]
            coef = read_rows(self.source, np.ones(len(factors)), factors, np.zeros(len(centre)))[1]
            if self.rows is self._gram and isinstance(self.source, SparseRows):
                coef, centre = coef - factors.sum() * self.source.mean, centre + self.source.mean
        return coef, solution.intercept - float(coef @ centre)


def _suits_products(rows: DenseRows | SparseRows, n_solves: int) -> bool:
    n_samples, n_features = len(rows.norms), len(rows.centre)
    # Sparse products cost a sweep for every other row, with no help from matrix multiplication.
    most_rows = 600 * n_solves if isinstance(rows, DenseRows) else 100 * n_solves**0.4
    if not (n_samples <= min(n_features, most_rows, _MOST_ROWS_FOR_PRODUCTS) and n_features > 48):
        return False
    if isinstance(rows, SparseRows):
        sizes = np.sort(np.abs(rows.data[:: len(rows.data) // 512 + 1]))
        return len(sizes) > 0 and bool(rows.norms.max() <= 1e6 * sizes[len(sizes) // 2] ** 2)
    # Products add the columns up, so the small ones would be lost beside a huge one.
    step = n_samples // 8 + 1, n_features // 512 + 1
    sizes = np.abs(rows.data[:: step[0], :: step[1]] - rows.centre[:: step[1]]).max(axis=0)
    sizes = np.sort(sizes[sizes > 0.0])
    return not len(sizes) or bool(
        rows.norms.max() <= 1e5 * n_features * sizes[len(sizes) // 2] ** 2
    )
