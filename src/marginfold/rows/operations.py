"""The row operations that compiled solvers use, each with a body for each kind of rows."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from marginfold.rows.records import DenseRows, GramRows, KernelVectors, Rows, SparseRows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import for_record, inner_jit
from marginfold.runtime.pieces import in_pieces, piece_count, piece_of

# Fewer entries are read before another thread could help. Narrower strips defeat reading ahead.
ENTRIES_IN_PIECE, _COLUMNS_IN_PIECE = 1 << 16, 256


def vector_size(rows: Rows) -> int:
    """Return the number of entries of a weight vector for these rows."""
    return 2 * len(rows.norms) if isinstance(rows, GramRows) else len(rows.centre)


def dot(rows: Rows, i: int, vector: Array) -> float:
    """Return xᵢ·vector."""
    raise NotImplementedError("Only compiled code can call this.")


def add_row(rows: Rows, i: int, factor: float, vector: Array) -> None:
    """Add factor × xᵢ to `vector`."""
    raise NotImplementedError("Only compiled code can call this.")


def add_rows(rows: Rows, index: Array, factors: Array, vector: Array) -> None:
    """Add factors[k] × row index[k] to `vector`, for each k."""
    raise NotImplementedError("Only compiled code can call this.")


def inner(rows: Rows, first: Array, second: Array) -> float:
    """Return the product of two weight vectors."""
    raise NotImplementedError("Only compiled code can call this.")


def project(rows: Rows, index: Array, vector: Array, out: Array) -> None:
    """Set out[k] to the product of row index[k] with `vector`."""
    raise NotImplementedError("Only compiled code can call this.")


def refresh(rows: Rows, vector: Array) -> None:
    """Remove the rounding errors that a vector has gathered in any redundant part."""
    raise NotImplementedError("Only compiled code can call this.")


def shift(rows: Rows, i: int) -> float:
    """Return the product of row i with the part of the mean row that was not subtracted."""
    raise NotImplementedError("Only compiled code can call this.")


def mean_product(rows: Rows, vector: Array) -> float:
    """Return the product of `vector` with the part of the mean row that was not subtracted."""
    raise NotImplementedError("Only compiled code can call this.")


def mean_norm(rows: Rows) -> float:
    """Return the squared length of the part of the mean row that was not subtracted."""
    raise NotImplementedError("Only compiled code can call this.")


def add_mean(rows: Rows, factor: float, vector: Array) -> None:
    """Add factor × the part of the mean row that was not subtracted to `vector`."""
    raise NotImplementedError("Only compiled code can call this.")


def prefetch(rows: Rows, i: int) -> None:
    """Start loading row i into the processor's cache."""
    raise NotImplementedError("Only compiled code can call this.")


@inner_jit
def sum_products(first: Array, second: Array) -> float:
    """Return first·second."""
    total = 0.0
    for j in range(len(first)):
        total += first[j] * second[j]
    return total


@inner_jit
def add_multiple(factor: float, source: Array, target: Array) -> None:
    """Add factor × source to `target`."""
    for j in range(len(source)):
        target[j] += factor * source[j]


@inner_jit
def set_multiple(factor: float, source: Array, target: Array) -> None:
    """Set `target` to factor × source. Slice assignment takes seconds to compile."""
    for j in range(len(source)):
        target[j] = factor * source[j]


@intrinsic
def _touch(_: Any, address: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        pointer = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        builder.call(function, [pointer, word(0), word(3), word(1)])

    return types.void(types.uintp), generate


@inner_jit
def _load_start(array: Array, n_lines: int) -> None:
    # The hardware follows on by itself. A fixed count spares a mispredicted branch.
    for line in range(n_lines):
        _touch(array.ctypes.data + np.uintp(64 * line))  # type: ignore[call-arg]


@for_record(dot, DenseRows)
def _dense_dot(rows: DenseRows, i: int, vector: Array) -> float:
    row, centre, total = rows.data[i], rows.centre, 0.0
    for j in range(len(row)):
        total += (row[j] - centre[j]) * vector[j]
    return total


@for_record(add_row, DenseRows)
def _dense_add_row(rows: DenseRows, i: int, factor: float, vector: Array) -> None:
    row, centre = rows.data[i], rows.centre
    for j in range(len(row)):
        vector[j] += factor * (row[j] - centre[j])


@for_record(add_rows, DenseRows)
def _dense_add_rows(rows: DenseRows, index: Array, factors: Array, vector: Array) -> None:
    least = max(ENTRIES_IN_PIECE // (len(index) + 1), _COLUMNS_IN_PIECE)
    _add_strips(piece_count(len(rows.centre), least), (rows, index, factors, vector))


@in_pieces
def _add_strips(
    piece: int, count: int, rows: DenseRows, index: Array, factors: Array, vector: Array
) -> None:
    data, strip, n_fours = rows.data, piece_of(piece, count, len(rows.centre)), len(index) // 4 * 4
    centre, out = rows.centre[strip], vector[strip]
    for k in range(0, n_fours, 4):
        a, b = data[index[k]][strip], data[index[k + 1]][strip]
        c, d = data[index[k + 2]][strip], data[index[k + 3]][strip]
        p, q, r, s = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
        for j in range(len(centre)):
            z = centre[j]
            out[j] += p * (a[j] - z) + q * (b[j] - z) + r * (c[j] - z) + s * (d[j] - z)
    for k in range(n_fours, len(index)):
        a, p = data[index[k]][strip], factors[k]
        for j in range(len(centre)):
            out[j] += p * (a[j] - centre[j])


@for_record(project, DenseRows)
def _dense_project(rows: DenseRows, index: Array, vector: Array, out: Array) -> None:
    count = piece_count(len(index) * len(rows.centre), ENTRIES_IN_PIECE)
    _project_runs(count, (rows, index, vector, out))


@in_pieces
def _project_runs(
    piece: int, count: int, rows: DenseRows, index: Array, vector: Array, out: Array
) -> None:
    run = piece_of(piece, count, len(index))
    index, out = index[run], out[run]
    # Four rows at a time share the loads of the vector and hide the latency of the sums.
    data, centre, n_fours = rows.data, rows.centre, len(index) // 4 * 4
    for k in range(0, n_fours, 4):
        a, b, c, d = data[index[k]], data[index[k + 1]], data[index[k + 2]], data[index[k + 3]]
        sum_a = sum_b = sum_c = sum_d = 0.0
        for j in range(len(centre)):
            sum_a += (a[j] - centre[j]) * vector[j]
            sum_b += (b[j] - centre[j]) * vector[j]
            sum_c += (c[j] - centre[j]) * vector[j]
            sum_d += (d[j] - centre[j]) * vector[j]
        out[k], out[k + 1], out[k + 2], out[k + 3] = sum_a, sum_b, sum_c, sum_d
    for k in range(n_fours, len(index)):
        out[k] = dot(rows, index[k], vector)


@for_record(prefetch, DenseRows)
def _dense_prefetch(rows: DenseRows, i: int) -> None:
    _load_start(rows.data[i], 6)


@for_record(dot, SparseRows)
def _sparse_dot(rows: SparseRows, i: int, vector: Array) -> float:
    total = 0.0
    for k in range(rows.indptr[i], rows.indptr[i + 1]):
        total += rows.data[k] * vector[rows.indices[k]]
    return total


@for_record(add_row, SparseRows)
def _sparse_add_row(rows: SparseRows, i: int, factor: float, vector: Array) -> None:
    for k in range(rows.indptr[i], rows.indptr[i + 1]):
        vector[rows.indices[k]] += factor * rows.data[k]


@for_record(shift, SparseRows)
def _sparse_shift(rows: SparseRows, i: int) -> float:
    return rows.shifts[i]


@for_record(mean_product, SparseRows)
def _sparse_mean_product(rows: SparseRows, vector: Array) -> float:
    return sum_products(rows.mean, vector)


@for_record(mean_norm, SparseRows)
def _sparse_mean_norm(rows: SparseRows) -> float:
    return sum_products(rows.mean, rows.mean)


@for_record(add_mean, SparseRows)
def _sparse_add_mean(rows: SparseRows, factor: float, vector: Array) -> None:
    add_multiple(factor, rows.mean, vector)


@for_record(prefetch, SparseRows)
def _sparse_prefetch(rows: SparseRows, i: int) -> None:
    values, indices = rows.data[rows.indptr[i] :], rows.indices[rows.indptr[i] :]
    if len(rows.data) > 32 * len(rows.norms):
        _load_start(values, 10)
        _load_start(indices, 5)
    else:
        _load_start(values, 3)
        _load_start(indices, 2)


@for_record(dot, GramRows)
def _gram_dot(rows: GramRows, i: int, vector: Array) -> float:
    return vector[len(rows.norms) + i]


@for_record(add_row, GramRows)
def _gram_add_row(rows: GramRows, i: int, factor: float, vector: Array) -> None:
    vector[i] += factor
    add_multiple(factor, rows.data[i], vector[len(rows.norms) :])


@for_record(inner, GramRows, KernelVectors)
def _gram_inner(rows: GramRows, first: Array, second: Array) -> float:
    return sum_products(first[: len(rows.norms)], second[len(rows.norms) :])


@for_record(refresh, GramRows)
def _gram_refresh(rows: GramRows, vector: Array) -> None:
    products = vector[len(rows.norms) :]
    products[:] = 0.0
    for i in range(len(products)):
        if vector[i] != 0.0:
            add_multiple(vector[i], rows.data[i], products)


@for_record(refresh, DenseRows, SparseRows)
def _no_refresh(rows: Rows, vector: Array) -> None:
    """Do nothing: no part is redundant."""


@for_record(prefetch, GramRows)
def _no_prefetch(rows: GramRows, i: int) -> None:
    """Do nothing: a product is one look-up, and most rows are never added."""


@for_record(inner, DenseRows, SparseRows)
def _plain_inner(rows: Rows, first: Array, second: Array) -> float:
    return sum_products(first, second)


@for_record(project, SparseRows, GramRows)
def _plain_project(rows: Rows, index: Array, vector: Array, out: Array) -> None:
    for k in range(len(index)):
        out[k] = dot(rows, index[k], vector)


@for_record(add_rows, SparseRows, GramRows)
def _plain_add_rows(rows: Rows, index: Array, factors: Array, vector: Array) -> None:
    for k in range(len(index)):
        add_row(rows, index[k], factors[k], vector)


@for_record(shift, DenseRows, GramRows)
def _no_shift(rows: Rows, i: int) -> float:
    return 0.0


@for_record(mean_product, DenseRows, GramRows)
def _no_mean_product(rows: Rows, vector: Array) -> float:
    return 0.0


@for_record(mean_norm, DenseRows, GramRows)
def _no_mean_norm(rows: Rows) -> float:
    return 0.0


@for_record(add_mean, DenseRows, GramRows)
def _no_add_mean(rows: Rows, factor: float, vector: Array) -> None:
    """Do nothing: no part is left."""
