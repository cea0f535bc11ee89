"""Weighted sums of kernel values between support vectors and new rows."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from marginfold.rows.kernel.functions import DISTANCE, KernelFunction
from marginfold.rows.kernel.matrix import call, cost_of_value, parts_of, worth_threads
from marginfold.rows.kernel.points import as_points, choose_storage
from marginfold.rows.kernel.products import Weights, add_products, new_panel
from marginfold.rows.lanes import padded
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.tasks import map_tasks, thread_count

_VALUES_IN_PART = 1 << 20
_FEW_ROWS = 4


def kernel_sums(
    function: KernelFunction, vectors: Matrix, weights: Matrix, X: Matrix, n_jobs: int | None
) -> Array:
    """Return K(X, vectors) @ weights.T, in memory that does not grow with the rows of X.

    `weights` is dense or CSR. For "precomputed", `vectors` are the numbers of columns of X.
    """
    n_rows, n_vectors = X.shape[0], vectors.shape[0]
    if n_vectors == 0:
        return np.zeros((n_rows, weights.shape[0]))
    few = n_rows <= _FEW_ROWS and not (sparse.issparse(X) or sparse.issparse(vectors))
    if few and function.has_gamma and (formula := function.formula).decays:
        # Preparing the vectors for products would take longer than this one pass over them.
        metric = "cityblock" if formula.measure == DISTANCE else "sqeuclidean"
        return (weights @ np.exp(-function.gamma * cdist(vectors, X, metric))).T
    kind = _Computed if function.has_gamma else _Given
    sums = kind(function, vectors, weights)
    cost_each = sums.cost * n_vectors + X.size / n_rows
    most = _VALUES_IN_PART // sums.values_each + 1
    parts = parts_of(n_rows, cost_each, thread_count(n_jobs), most)
    brief = not worth_threads(n_rows * cost_each)
    return np.concatenate(map_tasks(_sum_part, (sums, X), parts, n_jobs, brief=brief))


def _sum_part(shared: tuple["_Computed | _Given", Matrix], part: tuple[int, int]) -> Array:
    sums, X = shared
    return sums.on(X[slice(*part)])


class _Computed:
    def __init__(self, function: KernelFunction, vectors: Matrix, weights: Matrix) -> None:
        self.formula = function.formula
        self.storage = choose_storage(vectors, [self.formula])
        self.points = as_points(vectors, self.storage)
        self.weights = _compress(weights)
        self.cost = cost_of_value(self.points) + 0.05 * len(self.weights.values) / vectors.shape[0]
        is_wide = sparse.issparse(vectors) and not self.storage.is_dense
        self.values_each = self.points.longest + 1 if is_wide else vectors.shape[1]

    def on(self, X: Matrix) -> Array:
        new, n_rows = as_points(X, self.storage), X.shape[0]
        sources = np.arange(len(self.points.sizes))
        out = np.zeros((len(self.weights.starts) - 1, padded(n_rows)))
        panel, targets = new_panel(new), np.arange(n_rows)
        add_products(self.formula, self.points, sources, new, targets, panel, self.weights, out, 0)
        return out[:, :n_rows].T


class _Given:
    def __init__(self, function: KernelFunction, vectors: Matrix, weights: Matrix) -> None:
        self.kernel, self.vectors, self.weights = function.kernel, vectors, weights
        self.cost, self.values_each = 20.0 if callable(self.kernel) else 1.0, vectors.shape[0]

    def on(self, X: Matrix) -> Array:
        values: Matrix = (
            call(self.kernel, X, self.vectors) if callable(self.kernel) else X[:, self.vectors]
        )
        return (self.weights @ (values.toarray() if sparse.issparse(values) else values).T).T


def _compress(weights: Matrix) -> Weights:
    if sparse.issparse(weights):
        return Weights(weights.data.copy(), weights.indices.astype(int), weights.indptr.astype(int))
    rows, columns = weights.nonzero()
    starts = rows.searchsorted(np.arange(len(weights) + 1))
    return Weights(weights[rows, columns], columns.copy(), starts)
