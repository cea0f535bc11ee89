"""Decide which kernel values to keep, within `cache_size`, for classes, folds and grid points.

With few features, computing a value is about as quick as reading it from memory, so a cache would
only cost its own allocation. Values are kept where the estimated costs say that it pays.
"""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from marginfold.rows.build import read_only
from marginfold.rows.kernel.functions import Formula, KernelFunction
from marginfold.rows.kernel.matrix import (
    COST_OF_LANES,
    COST_OF_READING,
    COST_WORTH_KEEPING,
    CalledKernel,
    ComputedKernel,
    Kernel,
    StoredKernel,
    new_block,
)
from marginfold.rows.kernel.points import as_points, choose_storage, first_copies
from marginfold.rows.kernel.products import add_stored, finish_block, gather
from marginfold.rows.lanes import padded
from marginfold.runtime.arrays import Array, Matrix

# For each value: the first touch of a new page, an exponential, and a read that misses the cache.
_COST_OF_ALLOCATING, _COST_OF_FORMULA, _COST_OF_MAIN_MEMORY = 4.0, 0.5 * COST_OF_LANES, 0.8
# That of 100 features. From there on most rows are support vectors, and even one solve reads the
# matrix several times.
_COST_OF_MANY_FEATURES = 2.0 * COST_OF_LANES
# The first matrix takes about 1 MiB, and the second 10 MiB.
_ALWAYS_STORED, _ROWS_IN_PROCESSOR_CACHE = 400, 1100
# One solve on few rows reads each value about once, and a triangle costs half of that. With more
# rows it reads a smaller share, so the values must be dearer.
_ROWS_STORED_FOR_COST = 600
_ROWS_AT_ONCE = 256


def training_kernels(
    functions: Sequence[KernelFunction], X: Matrix, n_values: int, n_solves: int
) -> list[Kernel]:
    """Return the matrices of functions that differ in gamma, keeping at most `n_values` values.

    Each is expected to serve `n_solves` solves.
    """
    kernel, n_rows = functions[0].kernel, X.shape[0]
    if functions[0].is_precomputed:
        return [StoredKernel(X)]
    whole = n_rows * padded(n_rows)
    if callable(kernel):
        # Its rounding may vary with the block, so rows cached on demand would not be repeatable.
        called = CalledKernel(kernel, X)
        return [stored(called) if whole <= n_values else called]

    formulas = [function.formula for function in functions]
    points = as_points(X, choose_storage(X, formulas))
    originals = first_copies(points)
    computed = [ComputedKernel(formula, points, originals) for formula in formulas]
    cost = computed[0].cost
    kernels: list[Kernel] = list(computed)
    if len(functions) > 1 and cost >= COST_WORTH_KEEPING * COST_OF_LANES:
        plain = ComputedKernel(Formula(formulas[0].measure), points, originals)
        shared = stored(plain) if whole <= n_values else CachedKernel(plain, n_values)
        kernels, n_values = [FinishedKernel(shared, one) for one in computed], n_values - whole
    pays = storing_pays(n_rows, cost, n_solves)
    has_many_features = cost >= _COST_OF_MANY_FEATURES
    if (pays or has_many_features) and whole * len(functions) <= n_values:
        return [stored(one) for one in kernels]
    if pays and has_many_features and len(functions) == 1:
        return [CachedKernel(kernels[0], n_values)]
    return kernels


def storing_pays(n_rows: int, cost: float, n_solves: int) -> bool:
    """Say whether to keep values of this cost. Reading a large matrix is slow, from main memory."""
    reading = COST_OF_READING if n_rows <= _ROWS_IN_PROCESSOR_CACHE else _COST_OF_MAIN_MEMORY
    is_small = n_rows <= max(_ALWAYS_STORED, _ROWS_STORED_FOR_COST * cost)
    return is_small or (cost - reading) * n_solves > _COST_OF_ALLOCATING


def stored(kernel: Kernel) -> StoredKernel:
    """Compute the whole matrix."""
    return StoredKernel(kernel.square(kernel.every_row), kernel.originals, kernel.error)


class CachedKernel(Kernel):
    """Keeps whole rows as they are first asked for, until it is full. Threads may share it.

    Solvers go round their rows in cycles, so dropping old rows would not raise the hit rate.
    """

    def __init__(self, kernel: Kernel, n_values: int) -> None:
        self.kernel, self.norms, self.originals = kernel, kernel.norms, kernel.originals
        n_rows, self.error = len(self.norms), kernel.error
        capacity = min(n_rows, n_values // padded(n_rows))
        self.cost = COST_OF_READING + kernel.cost * (1.0 - capacity / n_rows)
        self.matrix = new_block(capacity, n_rows)
        self._readable = read_only(self.matrix)
        self._slots, self._n_used = np.full(n_rows, -1), 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return CachedKernel, (self.kernel, self.matrix.size)

    def prepare(self, sources: Array) -> None:
        if self._n_used == len(self.matrix):
            return
        for start in range(0, len(sources), _ROWS_AT_ONCE):
            batch = sources[start : start + _ROWS_AT_ONCE]
            with self._lock:
                # −2 marks a row that a thread is filling. Others compute it for themselves.
                first = self._n_used
                new = batch[self._slots[batch] == -1][: len(self.matrix) - first]
                self._slots[new], self._n_used = -2, first + len(new)
            if len(new):
                self.kernel.block(new, self.every_row, self.matrix[first : first + len(new)])
                self._slots[new] = np.arange(first, first + len(new))

    def fill(self, sources: Array, targets: Array, out: Array, first_column: int) -> None:
        slots = self._slots[sources]
        missing = (slots < 0).nonzero()[0]
        if len(missing) == len(sources):
            return self.kernel.fill(sources, targets, out, first_column)
        gather(self._readable, np.maximum(slots, 0), targets, out, first_column)
        if len(missing):
            values = new_block(len(missing), len(targets))
            self.kernel.fill(sources[missing], targets, values, 0)
            out[missing, first_column : first_column + values.shape[1]] = values

    def add(self, sources: Array, weights: Array, targets: Array, out: Array, first: int) -> None:
        slots = self._slots[sources]
        if slots.min() >= 0:
            add_stored(self._readable, slots, weights, targets, out, first)
        else:
            super().add(sources, weights, targets, out, first)


class FinishedKernel(Kernel):
    """One gamma's values, from the measures that all gammas share."""

    def __init__(self, shared: Kernel, kernel: ComputedKernel) -> None:
        self.shared, self.formula = shared, kernel.formula
        self.norms, self.originals, self.error = kernel.norms, kernel.originals, kernel.error
        self.cost = shared.cost + _COST_OF_FORMULA

    def prepare(self, sources: Array) -> None:
        self.shared.prepare(sources)

    def fill(self, sources: Array, targets: Array, out: Array, first_column: int) -> None:
        self.shared.fill(sources, targets, out, first_column)
        finish_block(self.formula, out[: len(sources)], first_column, len(targets))
