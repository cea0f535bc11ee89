"""The rows of a linear SVM in their quickest form, and the way back to coefficients."""

import math

import numpy as np

from marginfold.rows.build import as_rows, products_of, take
from marginfold.rows.kernel.functions import LINEAR_PRODUCTS
from marginfold.rows.products import values_and_sizes, values_of
from marginfold.rows.records import DenseRows, Rows, SparseRows
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.errors import InputError
from marginfold.svm.certificate import certify, read_rows, squared_norms
from marginfold.svm.grid import default_Cs
from marginfold.svm.kernel_space import kernel_spaces
from marginfold.svm.path import MOVE_FOR_NEW_LOSS
from marginfold.svm.problem import Problem, Settings, Solution
from marginfold.svm.rounding import ROUNDING_ALONE, is_tight, rough_gap, sum_error, worst_gap
from marginfold.svm.row_solver import RowSolver
from marginfold.svm.solve import Solver, solve
from marginfold.svm.space import Plane

_MOST_ROWS_FOR_PRODUCTS = 2000
_LARGEST_NORM = 1e100
# A fit of this many entries takes about a millisecond, and a leave-one-out of this work a second.
_BRIEF_ENTRIES, _CHEAP_LEAVE_ONE_OUT = 40_000, 3e5
# With so many, a pass and a factorisation each take about a millisecond.
_RESPONSIVE_ENTRIES, _RESPONSIVE_FEATURES = 2_000_000, 400


class LinearSpace:
    """A `Space` of the rows as they are, centred if there is an intercept.

    Few wide rows are replaced by their products, and SMO, given a `cache_size`, knows only those.
    """

    def __init__(
        self, X: Matrix, fit_intercept: bool, n_solves: int = 1, cache_size: float | None = None
    ) -> None:
        self.X, self.fit_intercept, self.n_solves = X, fit_intercept, n_solves
        self.source, self.cache_size = as_rows(X, fit_intercept), cache_size
        self._largest_norm = self.source.norms.item(self.source.norms.argmax())
        if not self._largest_norm < _LARGEST_NORM:
            raise InputError("X holds values beyond 1e50, whose products overflow. Rescale it.")
        # The part of the mean row that was not subtracted.
        self._mean = np.zeros(X.shape[1])
        if isinstance(self.source, SparseRows) and fit_intercept:
            self._mean = self.source.mean
        self._mean_norm = _length(self._mean)
        self.rows: Rows = self.source
        self._kernel = None
        if cache_size is not None:
            centred = take(self.source, np.arange(X.shape[0]))
            [self._kernel] = kernel_spaces(
                [LINEAR_PRODUCTS], centred, fit_intercept, cache_size, n_solves
            )
        elif _suits_products(self.source, n_solves):
            self.rows = products_of(self.source)
        self._by_products = self._kernel is not None or self.rows is not self.source

    def solver(self, settings: Settings) -> Solver:
        return self._kernel.solver(settings) if self._kernel else RowSolver(self.rows, settings)

    def subset(self, index: Array) -> "LinearSpace":
        return LinearSpace(self.X[index], self.fit_intercept, self.n_solves, self.cache_size)

    def warm_weights(self, coef: Array, beta: Array) -> Array:
        if self._kernel:
            return self._kernel.warm_weights(coef, beta)
        if self._by_products:
            return np.concatenate([beta, self.rows.data @ beta])
        return np.array(coef, np.float64)

    def hyperplane(self, solution: Solution) -> tuple[Array, float]:
        coef, centre = solution.weights, self.source.centre
        if self._by_products:
            factors = coef[: len(solution.beta)]
            coef = read_rows(self.source, factors, np.zeros(len(centre)))[1]
            if self._kernel is None:
                coef, centre = coef - factors.sum() * self._mean, centre + self._mean
        return coef, solution.intercept - float(coef.dot(centre))

    def keep(self, problem: Problem, solution: Solution, settings: Settings) -> Plane:
        """Read the caller's rows again if rounding may matter, and go on with them if it did."""
        coef, intercept = self.hyperplane(solution)
        radius, beta = math.sqrt(self._largest_norm) + self._mean_norm, solution.beta
        size, offset = _length(coef), _length(self.source.centre)
        if self._by_products:
            size += radius * float(np.abs(solution.weights[: len(beta)]).sum())
        # Products are carried from step to step, and so gather rounding.
        share = sum_error(max(self.X.shape) * (1 + self._by_products * solution.n_iter))
        error = share * (1.0 + abs(solution.intercept) + size * (radius + offset))
        vector_error = sum_error(1) * radius * math.sqrt(len(beta)) * _length(beta)
        gap = rough_gap(problem, solution, error, vector_error)
        if is_tight(gap, solution, settings.tol):
            return Plane.of(solution, coef, intercept, (1.0, solution.dual, gap))

        plane = self._measured(problem, solution, coef, intercept)
        if self._by_products and plane.gap > max(
            settings.tol, ROUNDING_ALONE, 2 * solution.relative_gap
        ):
            start = certify(self.source, problem, beta.copy(), coef.copy(), 0.0)
            solver = RowSolver(self.source, settings._replace(solver="auto"))
            better = solve(
                solver, problem, start._replace(n_iter=solution.n_iter), MOVE_FOR_NEW_LOSS
            )
            intercept = better.intercept - float(better.weights @ self.source.centre)
            other = self._measured(problem, better, better.weights, intercept)
            plane = other if other.gap < plane.gap else plane
        return plane

    def _measured(
        self, problem: Problem, solution: Solution, coef: Array, intercept: float
    ) -> Plane:
        beta, source = solution.beta, self.source
        values, sizes = values_and_sizes(self.X, coef)
        errors = sum_error(source.data.size / len(beta)) * (sizes + abs(intercept))
        v = read_rows(source, beta, coef)[1] if self._by_products else solution.dual_weights
        squares = squared_norms(source, coef, v)
        vector_error = sum_error(1) * float(
            np.abs(beta) @ (np.sqrt(source.norms) + self._mean_norm)
        )
        bound = worst_gap(problem, beta, values + intercept, errors, squares, vector_error)
        return Plane.of(solution, coef, intercept, bound)

    def values(self, coef: Array, index: Array, rows: Array) -> Array:
        return values_of(self.source, rows, coef)

    def default_Cs(self, row_weights: Array, count: int) -> Array:
        return default_Cs(self.X, row_weights, self.fit_intercept, count)

    def is_brief(self, n_problems: int) -> bool:
        return self.source.data.size * n_problems <= _BRIEF_ENTRIES and self.X.shape[1] <= 100

    def is_responsive(self) -> bool:
        small = self.source.data.size <= _RESPONSIVE_ENTRIES
        return small and self.X.shape[1] <= _RESPONSIVE_FEATURES and self._kernel is None

    def leave_one_out_is_cheap(self, n_problems: int, n_candidates: int) -> bool:
        n_samples, n_features = self.X.shape
        work = n_samples * min(n_samples, n_features + 10) ** 1.5 * n_problems**0.5
        return bool(work <= _CHEAP_LEAVE_ONE_OUT)


def _length(vector: Array) -> float:
    return math.sqrt(vector.dot(vector))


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
