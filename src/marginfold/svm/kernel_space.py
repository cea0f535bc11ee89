"""The rows of a kernel SVM, which offer what `LinearSpace` does."""

from collections.abc import Sequence

import numpy as np

from marginfold.rows.build import gram_rows
from marginfold.rows.kernel.cache import stored, training_kernels
from marginfold.rows.kernel.matrix import Kernel, KernelFunction, KernelSubset
from marginfold.rows.records import GramRows
from marginfold.runtime.arrays import Array, Matrix
from marginfold.svm.kernel_solver import KernelSolver, without_data
from marginfold.svm.problem import Settings, Solution
from marginfold.svm.smo.ascent import NOT_POSITIVE
from marginfold.svm.smo.steps import INDEFINITE_BEYOND
from marginfold.svm.solve import Solver

# The share of the cache for a solver's own square of the matrix. The rest is for shared values.
_SOLVER_SHARE = 0.25
_MOST_ROWS_COPIED, _SOLVES_WORTH_A_COPY = 1024, 100
_BRIEF_COST = 500_000
_CHEAP_LEAVE_ONE_OUT = 2e6
_MOST_PINBALL_LOSS = 1e4
_RANGE_OF_C = 0.1, 300.0


def kernel_spaces(
    functions: Sequence[KernelFunction],
    X: Matrix,
    fit_intercept: bool,
    cache_size: float,
    n_solves: int,
) -> list["KernelSpace"]:
    """Return a space for each function. They differ in gamma, and share `cache_size` MiB."""
    n_values = cache_size * 2**20 / 8
    own, shared = int(_SOLVER_SHARE * n_values), int((1.0 - _SOLVER_SHARE) * n_values)
    kernels = training_kernels(functions, X, shared, n_solves)
    if any(k.norms.min() < -INDEFINITE_BEYOND * k.norms.max() for k in kernels):
        raise ValueError(NOT_POSITIVE)
    return [KernelSpace(kernel, fit_intercept, own, n_solves) for kernel in kernels]


def worth_pinball(count: int, n_rows: int) -> Array:
    """Mark the default values of C at which to try the pinball loss as well as the hinge.

    Its free rows, and so its cost, grow with C × rows, while its gain is on few, noisy rows.
    """
    if count <= 10 or n_rows <= 300:
        return np.ones(count, bool)
    cheap = np.geomspace(*_RANGE_OF_C, count) * n_rows <= _MOST_PINBALL_LOSS
    marked = np.zeros(count, bool)
    marked[max(np.count_nonzero(cheap) - 1, 0) :: -3] = True
    return marked


class KernelSpace:
    """A kernel matrix, shared by all classes, folds and values of C and τ.

    Each solver may hold `n_values` kernel values of its own.
    """

    def __init__(self, kernel: Kernel, fit_intercept: bool, n_values: int, n_solves: int) -> None:
        self.kernel, self.fit_intercept, self.n_values = kernel, fit_intercept, n_values
        self.rows, self.n_solves = without_data(kernel), n_solves

    @property
    def has_gram(self) -> bool:
        """Whether a solver has room for the whole matrix and its factorisation."""
        return 2 * len(self.kernel.norms) ** 2 <= self.n_values

    def gram(self) -> GramRows:
        """Compute the whole matrix."""
        rows = self.kernel.every_row
        return gram_rows(self.kernel.square(rows)[:, : len(rows)])

    def solver(self, settings: Settings) -> Solver:
        """Return a new solver, for one thread."""
        if settings.solver in ("auto", "smo"):
            gram = self.gram if settings.solver == "auto" and self.has_gram else None
            return KernelSolver(self.kernel, self.fit_intercept, settings, self.n_values, gram)
        if not self.has_gram:
            needed = 2 * len(self.kernel.norms) ** 2 * 8 / 2**20 / _SOLVER_SHARE
            raise ValueError(
                f"solver={settings.solver!r} needs the whole kernel matrix, and so a cache_size "
                f"over {needed:,.0f}. Use solver='auto'."
            )
        return Solver(self.gram(), settings)

    def subset(self, index: Array) -> "KernelSpace":
        """Return the space of some of the rows, whose numbers rise."""
        kernel: Kernel = KernelSubset(self.kernel, index)
        # A small copy is read much faster than rows and columns scattered over the whole.
        most = (
            _MOST_ROWS_COPIED if self.n_solves >= _SOLVES_WORTH_A_COPY else _MOST_ROWS_COPIED // 3
        )
        if len(index) <= most and 2 * len(index) ** 2 <= self.n_values:
            kernel = stored(kernel)
        return KernelSpace(kernel, self.fit_intercept, self.n_values, self.n_solves)

    def warm_point(self, signs: Array, coef: Array, dual_coef: Array) -> tuple[Array, Array]:
        """Return α and w from a fitted model's coefficients on the rows."""
        return dual_coef * signs, np.concatenate([dual_coef, self.kernel.times(dual_coef)])

    def hyperplane(self, solution: Solution) -> tuple[Array, float]:
        """Return w, as coefficients on the rows, and b."""
        return solution.weights[: len(solution.alpha)], solution.intercept

    def values(self, coef: Array, index: Array, rows: Array) -> Array:
        """Return w·x for any `rows`, where w has these coefficients on the rows `index`."""
        used, (targets, places) = coef.nonzero()[0], np.unique(rows, return_inverse=True)
        return self.kernel.sums(index[used], coef[used], targets)[places]

    def default_Cs(self, row_weights: Array, count: int) -> Array:
        """Return `count` values of C, evenly spaced in their logarithm, to three figures."""
        typical = float(np.average(self.kernel.norms, weights=row_weights)) or 1.0
        values = np.geomspace(*_RANGE_OF_C, count) if count > 1 else [1.0]
        return np.unique([float(f"{value / typical:.3g}") for value in values])

    def is_brief(self, n_problems: int) -> bool:
        """Say whether a fit is too short to be worth a thread."""
        return len(self.kernel.norms) ** 2 * n_problems * self.kernel.cost <= _BRIEF_COST

    def leave_one_out_is_cheap(self, n_problems: int, n_candidates: int) -> bool:
        """Say whether leave-one-out takes about a second at most."""
        return len(self.kernel.norms) ** 2 * n_problems * n_candidates <= _CHEAP_LEAVE_ONE_OUT
