"""Choose the form of the training rows: as they are, or as a kernel matrix."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, cast

from marginfold.estimators.svm.kernels import as_kernel_matrix
from marginfold.rows.kernel.functions import KernelFunction
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.errors import InputError
from marginfold.runtime.tasks import map_tasks
from marginfold.svm.kernel_space import KernelSpace, kernel_spaces
from marginfold.svm.linear import LinearSpace
from marginfold.svm.smo.ascent import NOT_POSITIVE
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


def uncentred_space(
    X: Matrix, function: KernelFunction, cache_size: float, n_jobs: int | None
) -> KernelSpace:
    """Return a space with an intercept whose rows keep their origin, as one class needs."""
    if function.is_precomputed and X.diagonal().min() < 0.0:
        raise InputError(NOT_POSITIVE)
    options = SpaceOptions(function, True, "auto", cache_size)
    return cast(KernelSpace, make_spaces(X, options, [function.gamma], 1, n_jobs)[0])


def _by_products(
    options: SpaceOptions, n_solves: int, X: Matrix, gammas: Sequence[float] | Array
) -> Sequence[Space]:
    function = options.function
    if function.is_linear:
        return [LinearSpace(X, options.fit_intercept, n_solves, options.cache_size)]
    X = as_kernel_matrix(X, options.fit_intercept) if function.is_precomputed else X
    functions = [function._replace(gamma=gamma) for gamma in gammas]
    return kernel_spaces(functions, X, options.fit_intercept, options.cache_size, n_solves)
