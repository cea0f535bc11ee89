"""Kernel matrices behind two operations: a block of values, and weighted sums of rows.

Row numbers are int64 arrays. Every kind of matrix sums in the order of the sources, with the same
rounding, so a stored value and a computed one can stand in for each other.
"""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from marginfold.rows.build import read_only
from marginfold.rows.kernel.functions import PRODUCT, Formula
from marginfold.rows.kernel.points import FAR, Points
from marginfold.rows.kernel.products import (
    Weights,
    add_products,
    add_stored,
    aligned_empty,
    fill_block,
    gather,
    mirror,
    new_panel,
)
from marginfold.rows.lanes import WIDTH, padded
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.errors import InputError
from marginfold.runtime.tasks import map_tasks, thread_count

# Costs are rough nanoseconds on one core. Only their ratios matter.
COST_OF_READING = 0.25
# Arithmetic is this much dearer, against memory, on a processor without AVX-512.
COST_OF_LANES = 1.0 if WIDTH == 32 else 3.0
# From here on, a value costs more than copying it across the diagonal or out of a cache.
COST_WORTH_KEEPING = 1.5
# Starting threads takes a fifth of this, and Ctrl-C should be seen within the second.
_COST_OF_THREADS, _COST_BETWEEN_STOPS = 600_000, 40_000_000
_MOST_IN_PART = 1 << 15
# A tile's sources stay in the processor's cache, and so do its values until they are mirrored.
_COLUMNS_IN_STRIP, _ROWS_IN_TILE = 128, 256
_VALUES_IN_TILE = 1 << 18


class Kernel(ABC):
    """The products of the training rows in the kernel's space. `norms` is the diagonal.

    `originals[i]` is the first row known to equal row i; None if no rows are known to be equal.
    `error` is the rounding of a typical value, as a share of the root of its two norms.
    """

    norms: Array
    cost: float  # Of one value.
    originals: Array | None = None
    error: float = 0.0

    @abstractmethod
    def fill(self, sources: Array, targets: Array, out: Array, first_column: int) -> None:
        """Write K[sources, targets] into `out` from `first_column` on.

        It may write finite values in the columns that follow, up to a whole number of lanes.
        """

    def add(self, sources: Array, weights: Array, targets: Array, out: Array, first: int) -> None:
        """Add weights @ K[sources, targets] to the vector `out` from `first` on, likewise."""
        height = max(16, _VALUES_IN_TILE // len(targets))
        columns = np.arange(len(targets))
        for start in range(0, len(sources), height):
            batch = slice(start, start + height)
            tile = read_only(self.block(sources[batch], targets))
            add_stored(tile, np.arange(len(tile)), weights[batch], columns, out, first)

    def in_lanes(self) -> Array | None:
        """Return the whole matrix, read-only, if it is stored with rows of whole lanes."""
        return None

    def prepare(self, sources: Array) -> None:  # noqa: B027
        """Take note that these rows are about to be read."""

    def block(self, sources: Array, targets: Array, out: Array | None = None) -> Array:
        """Return K[sources, targets], with finite columns added up to a whole number of lanes."""
        block = new_block(len(sources), len(targets)) if out is None else out
        self.prepare(sources)
        in_parts(
            lambda a, b: self.fill(sources, targets[a:b], block, a),
            len(targets),
            self.cost * len(sources),
        )
        return block

    def square(self, rows: Array, out: Array | None = None) -> Array:
        """Return `block(rows, rows)`. If values are dear, compute one triangle and mirror it."""
        if self.cost < COST_WORTH_KEEPING:
            return self.block(rows, rows, out)
        square = new_block(len(rows), len(rows)) if out is None else out
        self.prepare(rows)

        def fill_strip(start: int, stop: int) -> None:
            for top in range(0, stop, _ROWS_IN_TILE):
                bottom = min(top + _ROWS_IN_TILE, stop)
                self.fill(rows[top:bottom], rows[start:stop], square[top:], start)
                mirror(square, top, min(bottom, start), start, stop)

        in_parts(fill_strip, len(rows), 0.5 * self.cost * len(rows), _COLUMNS_IN_STRIP)
        return square

    def sums(self, sources: Array, weights: Array, targets: Array) -> Array:
        """Return weights @ K[sources, targets]. `targets` must be in rising order."""
        out = np.zeros(padded(len(targets)))
        if len(sources) and len(targets):
            self.prepare(sources)
            in_parts(
                lambda a, b: self.add(sources, weights, targets[a:b], out, a),
                len(targets),
                self.cost * len(sources),
            )
        return out[: len(targets)]

    def many_sums(self, sources: Array, weights: Array, targets: Array) -> Array:
        """Return `sums` for each row of `weights`, reading the values once.

        BLAS rounds by the shape of a product, so its strips are the same on any number of threads.
        """
        out = np.zeros((len(weights), len(targets)))
        width = padded(_VALUES_IN_TILE // (len(sources) + _ROWS_IN_TILE) + 1)
        self.prepare(sources)

        def add_strips(first: int, last: int) -> None:
            values = new_block(len(sources), width)
            for start in range(first * width, last * width, width):
                strip = targets[start : start + width]
                self.fill(sources, strip, values, 0)
                out[:, start : start + width] = weights @ values[:, : len(strip)]

        in_parts(add_strips, -(-len(targets) // width), self.cost * len(sources) * width)
        return out

    def times(self, vector: Array) -> Array:
        """Return K @ vector. Equal rows are read once."""
        if self.originals is not None:
            vector = np.bincount(self.originals, vector, len(vector))
        sources = vector.nonzero()[0]
        return self.sums(sources, vector[sources], self.every_row)

    @cached_property
    def norm_range(self) -> tuple[float, float]:
        """The least and the largest norm."""
        return self.norms.item(self.norms.argmin()), self.norms.item(self.norms.argmax())

    @cached_property
    def every_row(self) -> Array:
        """The numbers 0 to n − 1."""
        return np.arange(len(self.norms))


class ComputedKernel(Kernel):
    """Values are computed when they are asked for."""

    def __init__(self, formula: Formula, points: Points, originals: Array | None) -> None:
        self.formula, self.points, self.originals = formula, points, originals
        self.cost = cost_of_value(points)
        with np.errstate(over="ignore"):
            largest = formula.gamma * points.sizes[points.sizes.argmax()]
            # An exponent's rounding grows with the rows' sizes, and a power's with its degree.
            typical = np.minimum(formula.gamma * points.sizes, FAR).sum() / len(points.sizes)
            lost = 1.0 + typical if formula.decays else formula.degree
            self.norms, self.error = np.ones(len(points.sizes)), lost * sys.float_info.epsilon
            if formula.measure == PRODUCT:
                self.norms = (formula.gamma * points.sizes + formula.coef0) ** formula.degree
                largest = (4.0 * largest + abs(formula.coef0)) ** formula.degree
        if not largest < (1e100 if formula.measure == PRODUCT else 1e300):
            raise InputError("The kernel's values overflow. Scale the features, or lower gamma.")

    def fill(self, sources: Array, targets: Array, out: Array, first_column: int) -> None:
        points, panel = self.points, new_panel(self.points)
        fill_block(self.formula, points, sources, points, targets, panel, out, first_column)

    def add(self, sources: Array, weights: Array, targets: Array, out: Array, first: int) -> None:
        one_sum = Weights(weights, np.arange(len(sources)), np.array([0, len(sources)]))
        points, panel = self.points, new_panel(self.points)
        add_products(
            self.formula, points, sources, points, targets, panel, one_sum, out[None], first
        )


class StoredKernel(Kernel):
    """The whole matrix is in memory, perhaps with spare columns."""

    cost = COST_OF_READING

    def __init__(self, matrix: Array, originals: Array | None = None, error: float = 0.0) -> None:
        self.matrix, self.originals, self.error = read_only(matrix), originals, error
        self.norms = matrix.diagonal().copy()

    def in_lanes(self) -> Array | None:
        return self.matrix if self.matrix.shape[1] == padded(len(self.matrix)) else None

    def fill(self, sources: Array, targets: Array, out: Array, first_column: int) -> None:
        gather(self.matrix, sources, targets, out, first_column)

    def add(self, sources: Array, weights: Array, targets: Array, out: Array, first: int) -> None:
        add_stored(self.matrix, sources, weights, targets, out, first)


class CalledKernel(Kernel):
    """Values come from the user's function."""

    def __init__(self, function: Callable[[Matrix, Matrix], Matrix], X: Matrix) -> None:
        self.function, self.X = function, X
        self.cost = 20.0 + 0.05 * X.size / X.shape[0]
        parts = (X[start : start + 64] for start in range(0, X.shape[0], 64))
        self.norms = np.concatenate([call(function, part, part).diagonal() for part in parts])

    def fill(self, sources: Array, targets: Array, out: Array, first_column: int) -> None:
        block = out[: len(sources), first_column : first_column + padded(len(targets))]
        block[:, : len(targets)] = call(self.function, self.X[sources], self.X[targets])
        block[:, len(targets) :] = 0.0


class KernelSubset(Kernel):
    """The kernel matrix of some of the rows, whose numbers rise."""

    def __init__(self, whole: Kernel, index: Array) -> None:
        self.whole, self.index, self.cost, self.norms = whole, index, whole.cost, whole.norms[index]
        self.error = whole.error
        if whole.originals is not None:
            _, first, group = np.unique(whole.originals[index], True, True)
            self.originals = first[group]

    def prepare(self, sources: Array) -> None:
        self.whole.prepare(self.index[sources])

    def fill(self, sources: Array, targets: Array, out: Array, first_column: int) -> None:
        self.whole.fill(self.index[sources], self.index[targets], out, first_column)

    def add(self, sources: Array, weights: Array, targets: Array, out: Array, first: int) -> None:
        self.whole.add(self.index[sources], weights, self.index[targets], out, first)


def call(function: Callable[[Matrix, Matrix], Matrix], A: Matrix, B: Matrix) -> Array:
    """Return `function(A, B)` as a checked float64 array."""
    values = function(A, B)
    values = np.asarray(values.toarray() if sparse.issparse(values) else values, np.float64)
    if values.shape != (A.shape[0], B.shape[0]):
        raise InputError(
            f"The kernel function returned shape {values.shape} for {A.shape[0]} and {B.shape[0]} "
            "rows. It must take two matrices and return one value for each pair of their rows."
        )
    if not np.isfinite(values).all():
        raise InputError("The kernel function returned NaN or infinity.")
    return values


def cost_of_value(points: Points) -> float:
    """Estimate the cost of computing one kernel value."""
    n_stored = len(points.values) / len(points.sizes)
    return COST_OF_LANES * (0.35 + n_stored * (0.017 if points.is_dense else 0.05))


def new_block(n_rows: int, n_columns: int) -> Array:
    """Allocate a matrix whose rows are whole lanes."""
    return aligned_empty(n_rows * padded(n_columns)).reshape(n_rows, padded(n_columns))


def worth_threads(cost: float) -> bool:
    """Say whether work of this cost repays starting threads."""
    return cost >= _COST_OF_THREADS


def parts_of(count: int, cost_each: float, n_threads: int, most: int) -> list[tuple[int, int]]:
    """Cut items into even ranges of whole lanes, short enough for Ctrl-C to be seen in time."""
    n_threads = n_threads if worth_threads(count * cost_each) else 1
    longest = min(most, _COST_BETWEEN_STOPS / cost_each)
    size = padded(math.ceil(count / (n_threads * math.ceil(count / (n_threads * longest)))))
    return [(start, min(start + size, count)) for start in range(0, count, size)]


def in_parts(
    work: Callable[[int, int], object], count: int, cost_each: float, most: int = _MOST_IN_PART
) -> None:
    """Call `work(start, stop)` on ranges that cover `count` items, on this task's threads."""
    if not worth_threads(count * cost_each):
        work(0, count)
        return
    # The parts write to shared memory. From inside a task, they are never sent to a cluster.
    map_tasks(_map_ranges, work, [parts_of(count, cost_each, thread_count(None), most)[::-1]])


def _map_ranges(work: Callable[[int, int], object], ranges: list[tuple[int, int]]) -> None:
    map_tasks(_run_range, work, ranges)


def _run_range(work: Callable[[int, int], object], bounds: tuple[int, int]) -> None:
    work(*bounds)
