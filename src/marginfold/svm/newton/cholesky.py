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

# A pivot this small beside its diagonal entry is rounding. Raising it only damps the step.
_SMALLEST_PIVOT = 1e-15
# Below this, a pivot has too few digits left for Newton steps to converge quickly.
_RELIABLE_PIVOT = 1e-11
# Below this size, a library call costs more than it saves.
_LIBRARY_SIZE = 64
_LOWER, _NO_TRANSPOSE, _NOT_UNIT = ord("L"), ord("N"), ord("N")


def _routine(module: str, name: str, n_arguments: int) -> Any:
    # Unlike a ctypes pointer, a named symbol lets Numba cache the caller.
    symbol = f"marginfold_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.{module}", name))
    return types.ExternalFunction(symbol, types.void(*[types.voidptr] * n_arguments))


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
def add_outer_products(factor: float, block: Array, matrix: Array) -> None:
    """Add factor × blockᵀblock to the upper triangle of a square matrix."""
    if len(block) <= 8:
        for j in range(len(matrix)):
            _add_column_products(factor, block, j, matrix[j, j:])
        return
    size, count = pointer(np.int32(len(matrix))), pointer(np.int32(len(block)))
    lower, plain = pointer(np.uint8(_LOWER)), pointer(np.uint8(_NO_TRANSPOSE))
    scale, one = pointer(np.float64(factor)), pointer(np.float64(1.0))
    _syrk(lower, plain, size, count, scale, block.ctypes, size, one, matrix.ctypes, size)


@inner_jit
def _add_column_products(factor: float, block: Array, j: int, out: Array) -> None:
    """Add factor × the products of column j with itself and the columns after it."""
    n_fours = len(block) // 4 * 4
    for k in range(0, n_fours, 4):
        a, b, c, d = block[k, j:], block[k + 1, j:], block[k + 2, j:], block[k + 3, j:]
        p, q, r, s = factor * a[0], factor * b[0], factor * c[0], factor * d[0]
        for i in range(len(out)):
            out[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i]
    for k in range(n_fours, len(block)):
        add_multiple(factor * block[k, j], block[k, j : j + len(out)], out)


@inner_jit
def factorise(factor: Array, size: int, diagonal: Array) -> bool:
    """Overwrite H with R, and say whether it is accurate. `diagonal` is scratch space.

    The library works on the upper triangle, so the lower one keeps a copy of H in case it fails.
    """
    for j in range(size):
        diagonal[j] = factor[j, j]
    if size >= _LIBRARY_SIZE:
        _library_factorise(factor, size)
        if _pivots_exceed(factor, size, diagonal, _SMALLEST_PIVOT):
            return _pivots_exceed(factor, size, diagonal, _RELIABLE_PIVOT)
        for j in range(size):
            factor[j, j] = diagonal[j]
            for i in range(j + 1, size):
                factor[j, i] = factor[i, j]
    for j in range(size):
        row = factor[j, j:size]
        _add_column_products(-1.0, factor[:j], j, row)
        pivot = row[0]
        if not pivot > _SMALLEST_PIVOT * abs(diagonal[j]):
            # The rest of the row is rounding too, and would be blown up by the division.
            set_multiple(0.0, row, row)
            pivot = max(abs(pivot), _SMALLEST_PIVOT * abs(diagonal[j]), 1e-300)
        row[0] = pivot
        set_multiple(1.0 / np.sqrt(pivot), row, row)
    return _pivots_exceed(factor, size, diagonal, _RELIABLE_PIVOT)


@inner_jit
def _library_factorise(factor: Array, size: int) -> None:
    _mirror(factor, size)
    order, stride = pointer(np.int32(size)), pointer(np.int32(factor.shape[1]))
    _potrf(pointer(np.uint8(_LOWER)), order, factor.ctypes, stride, pointer(np.int32(0)))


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
def _pivots_exceed(factor: Array, size: int, diagonal: Array, share: float) -> bool:
    # The library leaves a failed pivot, which is not positive, on the diagonal.
    n_small = 0
    for j in range(size):
        n_small += not factor[j, j] > np.sqrt(share * abs(diagonal[j]))
    return n_small == 0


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
