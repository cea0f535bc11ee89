"""The rows of a kernel SVM, as a kernel matrix."""

from collections.abc import Sequence

import numpy as np

from marginfold.rows.build import gram_rows
from marginfold.rows.kernel.cache import stored, training_kernels
from marginfold.rows.kernel.functions import KernelFunction
from marginfold.rows.kernel.matrix import ComputedKernel, Kernel, KernelSubset
from marginfold.rows.records import GramRows, KernelVectors
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.cores import core_count
from marginfold.runtime.errors import InputError
from marginfold.svm.certificate import squared_norms
from marginfold.svm.grid import rounded
from marginfold.svm.kernel_solver import KernelSolver
from marginfold.svm.problem import Problem, Settings, Solution
from marginfold.svm.rounding import EPSILON, is_tight, sum_error, worst_gap
from marginfold.svm.row_solver import RowSolver
from marginfold.svm.smo.ascent import NOT_POSITIVE
from marginfold.svm.smo.steps import INDEFINITE_BEYOND
from marginfold.svm.solve import Solver
from marginfold.svm.space import Plane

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
    if any(k.norm_range[0] < -INDEFINITE_BEYOND * k.norm_range[1] for k in kernels):
        raise InputError(NOT_POSITIVE)
    # Where nothing is kept, the solvers that can run at once divide the shared part among them.
    spare = shared // (2 * core_count() - 1) if isinstance(kernels[0], ComputedKernel) else 0
    return [KernelSpace(kernel, fit_intercept, own, n_solves, spare) for kernel in kernels]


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
    """A `Space` of a kernel matrix. Each solver may hold `n_values` kernel values of its own.

    SMO may hold `n_spare` more.
    """

    def __init__(
        self, kernel: Kernel, fit_intercept: bool, n_values: int, n_solves: int, n_spare: int = 0
    ) -> None:
        self.kernel, self.fit_intercept, self.n_values = kernel, fit_intercept, n_values
        self.n_solves, self.n_spare = n_solves, n_spare

    @property
    def has_gram(self) -> bool:
        """Whether a solver has room for the whole matrix and its factorisation."""
        return 2 * len(self.kernel.norms) ** 2 <= self.n_values

    def gram(self) -> GramRows:
        """Compute the whole matrix."""
        rows = self.kernel.every_row
        return gram_rows(self.kernel.square(rows)[:, : len(rows)])

    def solver(self, settings: Settings) -> Solver:
        if settings.solver in ("auto", "smo"):
            gram = self.gram if settings.solver == "auto" and self.has_gram else None
            n_values = self.n_values + self.n_spare
            return KernelSolver(self.kernel, self.fit_intercept, settings, n_values, gram)
        if not self.has_gram:
            needed = 2 * len(self.kernel.norms) ** 2 * 8 / 2**20 / _SOLVER_SHARE
            raise InputError(
                f"solver={settings.solver!r} needs the whole kernel matrix, and so a cache_size "
                f"over {needed:,.0f}. Use solver='auto'."
            )
        return RowSolver(self.gram(), settings)

    def subset(self, index: Array) -> "KernelSpace":
        kernel: Kernel = KernelSubset(self.kernel, index)
        # A small copy is read much faster than rows and columns scattered over the whole.
        most = (
            _MOST_ROWS_COPIED if self.n_solves >= _SOLVES_WORTH_A_COPY else _MOST_ROWS_COPIED // 3
        )
        if len(index) <= most and 2 * len(index) ** 2 <= self.n_values:
            kernel = stored(kernel)
        return KernelSpace(kernel, self.fit_intercept, self.n_values, self.n_solves, self.n_spare)

    def warm_weights(self, coef: Array, beta: Array) -> Array:
        return np.concatenate([beta, self.kernel.times(beta)])

    def hyperplane(self, solution: Solution) -> tuple[Array, float]:
        return solution.weights[: len(solution.beta)], solution.intercept

    def keep(self, problem: Problem, solution: Solution, settings: Settings) -> Plane:
        """Take v for w if it is good enough, and score the rows afresh if rounding may matter."""
        n_rows, beta = len(solution.beta), solution.beta
        if solution.weights is not solution.dual_weights:  # w may use every row.
            solver = KernelSolver(self.kernel, self.fit_intercept, settings, 0, None)
            sparser = solver.certify(problem, beta.copy(), solution.dual_weights, 0.0)
            if sparser.relative_gap <= max(solution.relative_gap, settings.tol):
                solution = sparser._replace(n_iter=solution.n_iter, n_passes=solution.n_passes)
        coef, intercept = self.hyperplane(solution)
        roots = np.sqrt(np.abs(self.kernel.norms))
        size = float(np.abs(coef) @ roots)
        same = solution.weights is solution.dual_weights
        apart = 0.0 if same else EPSILON**0.5 * float(np.abs(coef - solution.beta) @ roots)

        def bound(w: Array, v: Array, share: float) -> tuple[float, float, float]:
            errors = share * (size * roots + abs(intercept))
            squares = squared_norms(KernelVectors(self.kernel.norms), w, v)
            return worst_gap(problem, solution.beta, w[n_rows:] + intercept, errors, squares, apart)

        # The solver's products were carried from step to step, and so have gathered rounding. Many
        # rows share the charge for it, so their mean error counts: a third of the bound for one.
        drift = sum_error(np.count_nonzero(coef) / 9 + solution.n_iter)
        found = bound(solution.weights, solution.dual_weights, self.kernel.error + drift)
        if not is_tight(found[2], solution, settings.tol):
            w = self.warm_weights(coef, coef)
            v = self.warm_weights(coef, solution.beta) if apart else w
            # Terms of both signs keep a running sum, and so its rounding, small.
            n_terms = int(np.count_nonzero(coef)) if problem.total else 1
            found = bound(w, v, self.kernel.error + sum_error(n_terms))
        return Plane.of(solution, coef, intercept, found)

    def values(self, coef: Array, index: Array, rows: Array) -> Array:
        used, (targets, places) = coef.nonzero()[0], np.unique(rows, return_inverse=True)
        return self.kernel.sums(index[used], coef[used], targets)[places]

    def default_Cs(self, row_weights: Array, count: int) -> Array:
        typical = float(np.average(self.kernel.norms, weights=row_weights)) or 1.0
        return rounded((np.geomspace(*_RANGE_OF_C, count) if count > 1 else np.ones(1)) / typical)

    def is_brief(self, n_problems: int) -> bool:
        return len(self.kernel.norms) ** 2 * n_problems * self.kernel.cost <= _BRIEF_COST

    def is_responsive(self) -> bool:
        return False  # The size of a working set does not bound SMO's steps on it.

    def leave_one_out_is_cheap(self, n_problems: int, n_candidates: int) -> bool:
        return len(self.kernel.norms) ** 2 * n_problems * n_candidates <= _CHEAP_LEAVE_ONE_OUT
