"""Choose the form of the training rows: as they are, or as a kernel matrix."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from marginfold.estimators.svm.kernels import as_kernel_matrix
from marginfold.models.deciders import linear_values
from marginfold.rows.build import take
from marginfold.rows.kernel.matrix import KernelFunction
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.tasks import map_tasks
from marginfold.svm.grid import default_Cs
from marginfold.svm.kernel_space import KernelSpace, kernel_spaces
from marginfold.svm.linear import LinearSpace
from marginfold.svm.problem import Settings
from marginfold.svm.solve import Solver

_BRIEF_ENTRIES = 40_000
_BRIEF_PRODUCTS = 2e7
_CHEAP_LEAVE_ONE_OUT = 3e5
_LINEAR_KERNEL = KernelFunction("poly", gamma=1.0, degree=1)


class SpaceOptions(NamedTuple):
    """The checked parameters that shape a space."""

    function: KernelFunction
    fit_intercept: bool
    solver: str
    cache_size: float


def make_spaces(
    X: Matrix, options: SpaceOptions, gammas: Iterable[float], n_solves: int, n_jobs: int | None
) -> Sequence["Space"]:
    """Return one space for each gamma, each expected to serve `n_solves` solves."""
    if options.function.kernel == "linear" and options.solver != "smo":
        return [_Linear(X, options, n_solves)]
    # Storing a matrix is long work, which keeps to `n_jobs` as a task.
    work = partial(_kernel_spaces, X, options, gammas, n_solves)
    brief = X.shape[0] * X.size <= _BRIEF_PRODUCTS and not callable(options.function.kernel)
    return map_tasks(_call, work, [None], n_jobs, brief=brief)[0]


def _call(work: Callable[[], Sequence["Space"]], _: None) -> Sequence["Space"]:
    return work()


def _kernel_spaces(
    X: Matrix, options: SpaceOptions, gammas: Iterable[float], n_solves: int
) -> Sequence["Space"]:
    function = options.function
    if function.kernel == "linear":
        return [_LinearBySmo(X, options, n_solves)]
    X = as_kernel_matrix(X, options.fit_intercept) if function.kernel == "precomputed" else X
    functions = [function._replace(gamma=gamma) for gamma in gammas]
    return kernel_spaces(functions, X, options.fit_intercept, options.cache_size, n_solves)


class _Linear(LinearSpace):
    """A linear space with the further methods of `KernelSpace`."""

    def __init__(self, X: Matrix, options: SpaceOptions, n_solves: int) -> None:
        super().__init__(X, options.fit_intercept, n_solves)
        self.X, self.options, self.n_solves = X, options, n_solves

    def subset(self, index: Array) -> "_Linear":
        return type(self)(self.X[index], self.options, self.n_solves)

    def values(self, coef: Array, index: Array, rows: Array) -> Array:
        return linear_values(self.X, coef[None], np.zeros(1), rows)[:, 0]

    def default_Cs(self, row_weights: Array, count: int) -> Array:
        return default_Cs(self.X, row_weights, self.fit_intercept, count)

    def is_brief(self, n_problems: int) -> bool:
        return self.source.data.size * n_problems <= _BRIEF_ENTRIES and self.X.shape[1] <= 100

    def leave_one_out_is_cheap(self, n_problems: int, n_candidates: int) -> bool:
        n_samples, n_features = self.X.shape
        work = n_samples * min(n_samples, n_features + 10) ** 1.5 * n_problems**0.5
        return bool(work <= _CHEAP_LEAVE_ONE_OUT)


class _LinearBySmo(_Linear):
    """SMO works on the linear kernel of the centred rows."""

    def __init__(self, X: Matrix, options: SpaceOptions, n_solves: int) -> None:
        super().__init__(X, options, n_solves)
        centred, size = take(self.source, np.arange(X.shape[0])), options.cache_size
        (self._products,) = kernel_spaces(
            [_LINEAR_KERNEL], centred, self.fit_intercept, size, n_solves
        )
        self.rows = self._products.rows

    def solver(self, settings: Settings) -> Solver:
        return self._products.solver(settings)

    def warm_point(self, signs: Array, coef: Array, dual_coef: Array) -> tuple[Array, Array]:
        return self._products.warm_point(signs, coef, dual_coef)


Space: TypeAlias = _Linear | KernelSpace
