"""Cholesky factors RᵀR = H, in the upper triangle of a C-ordered array's leading block."""

from typing import Any

import numpy as np
from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from marginfold.rows.operations import add_multiple, set_multiple, sum_products
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import inner_jit
from marginfold.runtime.pieces import in_pieces, piece_count, piece_of

# A pivot this small beside its diagonal entry is rounding. Raising it only damps the step.
_SMALLEST_PIVOT = 1e-15
# Below this, a pivot has too few digits left for Newton steps to converge quickly.
_RELIABLE_PIVOT = 1e-11
# The rows of R that are finished together, and the fewest columns and products worth a piece.
_PANEL, _LEAST_STRIP, _WORK_IN_PIECE = 32, 128, 1 << 19
_LOWER, _TRANSPOSE, _NO_TRANSPOSE, _NOT_UNIT = ord("L"), ord("T"), ord("N"), ord("N")


def _routine(module: str, name: str, n_arguments: int) -> Any:
    # Unlike a ctypes pointer, a named symbol lets Numba cache the caller.
    symbol = f"marginfold_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.{module}", name))
    return types.ExternalFunction(symbol, types.void(*[types.voidptr] * n_arguments))


_gemm = _routine("cython_blas", "dgemm", 13)
_syrk = _routine("cython_blas", "dsyrk", 10)
_potrf = _routine("cython_lapack", "dpotrf", 5)
_potri = _routine("cython_lapack", "dpotri", 5)
_trtri = _routine("cython_lapack", "dtrtri", 6)


@intrinsic
def _pointer(_: Any, value: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.bitcast(cgutils.alloca_once_value(builder, arguments[0]), cgutils.voidptr_t)

    return types.voidptr(value), generate


pointer: Any = _pointer


@inner_jit
def add_outer_products(factor: float, block: Array, matrix: Array, first: int, size: int) -> None:
    """Add factor × blockᵀblock to a matrix's upper triangle, in columns `first` to `size`."""
    work = len(block) * (size - first) ** 2
    count = min(piece_count(work, _WORK_IN_PIECE), piece_count(size - first, _LEAST_STRIP))
    _add_strips(count, (factor, block, matrix, first, size))


@in_pieces
def _add_strips(
    piece: int, count: int, factor: float, block: Array, matrix: Array, first: int, size: int
) -> None:
    """Each strip of columns has the same area."""
    left = first + int((size - first) * np.sqrt(piece / count))
    right = first + int((size - first) * np.sqrt((piece + 1) / count))
    if len(block) <= 8:
        for j in range(first, right):
            _add_column_products(factor, block, j, max(j, left), matrix[j, max(j, left) : right])
        return
    width, above = pointer(np.int32(right - left)), pointer(np.int32(left - first))
    depth, stride = pointer(np.int32(len(block))), pointer(np.int32(matrix.shape[1]))
    plain, turned = pointer(np.uint8(_NO_TRANSPOSE)), pointer(np.uint8(_TRANSPOSE))
    scale, one = pointer(np.float64(factor)), pointer(np.float64(1.0))
    own, out = block[0, left:].ctypes, matrix[left, left:].ctypes
    _syrk(pointer(np.uint8(_LOWER)), plain, width, depth, scale, own, stride, one, out, stride)
    rest, out = block[0, first:].ctypes, matrix[first, left:].ctypes
    _gemm(plain, turned, width, above, depth, scale, own, stride, rest, stride, one, out, stride)


@inner_jit
def _add_column_products(factor: float, block: Array, j: int, left: int, out: Array) -> None:
    """Add factor × the products of column j with the columns from `left` on."""
    n_fours = len(block) // 4 * 4
    for k in range(0, n_fours, 4):
        a, b, c, d = block[k, left:], block[k + 1, left:], block[k + 2, left:], block[k + 3, left:]
        p, q = factor * block[k, j], factor * block[k + 1, j]
        r, s = factor * block[k + 2, j], factor * block[k + 3, j]
        for i in range(len(out)):
            out[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i]
    for k in range(n_fours, len(block)):
        add_multiple(factor * block[k, j], block[k, left : left + len(out)], out)


@inner_jit
def factorise(factor: Array, size: int, scales: Array) -> bool:
    """Overwrite H with R, and say whether it is accurate. `scales` is scratch space.

    LAPACK would give up at a pivot that is lost to rounding, and could not share its work.
    """
    reliable = True
    for j in range(size):
        scales[j] = abs(factor[j, j])
    for top in range(0, size, _PANEL):
        end = min(top + _PANEL, size)
        for j in range(top, end):
            row = factor[j, j:end]
            _add_column_products(-1.0, factor[top:j], j, j, row)
            pivot, least = row[0], max(_SMALLEST_PIVOT * scales[j], 1e-300)
            reliable &= pivot > _RELIABLE_PIVOT * scales[j]
            # The rest of a lost pivot's row is rounding too, and a division would blow it up.
            scales[j] = 1.0 / np.sqrt(pivot) if pivot > least else 0.0
            set_multiple(scales[j], row, row)
            row[0] = np.sqrt(max(abs(pivot), least))
        if end < size:
            _finish_rows(piece_count(size - end, _LEAST_STRIP), (factor, top, end, size, scales))
            add_outer_products(-1.0, factor[top:end], factor, end, size)
    return reliable


@in_pieces
def _finish_rows(
    piece: int, count: int, factor: Array, top: int, end: int, size: int, scales: Array
) -> None:
    strip = piece_of(piece, count, size - end)
    for j in range(top, end):
        row = factor[j, end:][strip]
        _add_column_products(-1.0, factor[top:j], j, end + strip.start, row)
        set_multiple(scales[j], row, row)


@inner_jit
def invert(matrix: Array) -> None:
    """Overwrite a symmetric matrix that is clearly positive definite with its inverse."""
    lower, size = pointer(np.uint8(_LOWER)), pointer(np.int32(len(matrix)))
    _potrf(lower, size, matrix.ctypes, size, pointer(np.int32(0)))
    _potri(lower, size, matrix.ctypes, size, pointer(np.int32(0)))
    _mirror(matrix, len(matrix))


@inner_jit
def factorise_and_invert(matrix: Array, corner: Array) -> None:
    """Overwrite a clearly positive definite H with R, and zeros in `corner` with the end of R⁻¹."""
    lower, size = pointer(np.uint8(_LOWER)), pointer(np.int32(len(matrix)))
    _potrf(lower, size, matrix.ctypes, size, pointer(np.int32(0)))
    first, size = len(matrix) - len(corner), pointer(np.int32(len(corner)))
    for i in range(len(corner)):
        for j in range(i, len(corner)):
            corner[i, j] = matrix[first + i, first + j]
    if len(corner):
        plain = pointer(np.uint8(_NOT_UNIT))
        _trtri(lower, plain, size, corner.ctypes, size, pointer(np.int32(0)))


@inner_jit
def _mirror(matrix: Array, size: int) -> None:
    """Copy the upper triangle to the lower, in strips that fit the processor's cache."""
    for first in range(0, size, 8):
        for i in range(first + 1, size):
            for j in range(first, min(first + 8, i)):
                matrix[i, j] = matrix[j, i]


@inner_jit
def solve_transposed(factor: Array, vector: Array) -> None:
    """Overwrite `vector` with the solution of Rᵀx = vector."""
    size = len(vector)
    for j in range(size):
        vector[j] /= factor[j, j]
        add_multiple(-vector[j], factor[j, j + 1 : size], vector[j + 1 :])


@inner_jit
def solve(factor: Array, vector: Array) -> None:
    """Overwrite `vector` with the solution of Hx = vector."""
    size = len(vector)
    solve_transposed(factor, vector)
    for j in range(size - 1, -1, -1):
        known = sum_products(factor[j, j + 1 : size], vector[j + 1 :])
        vector[j] = (vector[j] - known) / factor[j, j]


@inner_jit
def update(factor: Array, start: int, vector: Array, sign: float) -> bool:
    """Make R the factor of H + sign × vector vectorᵀ, for a vector that is zero before `start`.

    Overwrites `vector`. Returns False, with R spoilt, if a subtraction loses too many digits.
    """
    size = len(vector)
    for j in range(start, size):
        if vector[j] == 0.0:
            continue
        slope = vector[j] / factor[j, j]
        growth = 1.0 + sign * slope * slope
        if not growth > 1e-9:
            return False
        shrink = 1.0 / np.sqrt(growth)
        row, rest = factor[j, j:size], vector[j:]
        for k in range(len(row)):
            above, entry = row[k], rest[k]
            row[k] = (above + sign * slope * entry) * shrink
            rest[k] = (entry - slope * above) * shrink
    return True
