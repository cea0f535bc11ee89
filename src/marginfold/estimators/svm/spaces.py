"""Choose the form of the training rows: as they are, or as a kernel matrix."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from marginfold.estimators.svm.kernels import as_kernel_matrix
from marginfold.rows.kernel.functions import KernelFunction
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.tasks import map_tasks
from marginfold.svm.kernel_space import kernel_spaces
from marginfold.svm.linear import LinearSpace
from marginfold.svm.space import Space

# Multiplications that take about a millisecond.
_BRIEF_PRODUCTS = 2e7


class SpaceOptions(NamedTuple):
    """The checked parameters that shape a space."""

    function: KernelFunction
    fit_intercept: bool
    solver: str
    cache_size: float


def make_spaces(
    X: Matrix,
    options: SpaceOptions,
    gammas: Sequence[float] | Array,
    n_solves: int,
    n_jobs: int | None,
) -> Sequence[Space]:
    """Return one space for each gamma, each expected to serve `n_solves` solves."""
    if options.function.is_linear and options.solver != "smo":
        return [LinearSpace(X, options.fit_intercept, n_solves)]
    # Storing a matrix is long work, which keeps to `n_jobs` as a task.
    brief = X.shape[0] * X.size <= _BRIEF_PRODUCTS and not callable(options.function.kernel)
    return map_tasks(partial(_by_products, options, n_solves), X, [gammas], n_jobs, brief=brief)[0]


def _by_products(
    options: SpaceOptions, n_solves: int, X: Matrix, gammas: Sequence[float] | Array
) -> Sequence[Space]:
    function = options.function
    if function.is_linear:
        return [LinearSpace(X, options.fit_intercept, n_solves, options.cache_size)]
    X = as_kernel_matrix(X, options.fit_intercept) if function.is_precomputed else X
    functions = [function._replace(gamma=gamma) for gamma in gammas]
    return kernel_spaces(functions, X, options.fit_intercept, options.cache_size, n_solves)
