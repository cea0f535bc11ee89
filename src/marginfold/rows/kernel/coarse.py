"""Kernels on standardised rows that are rounded to a byte for each value.

Distances between bytes are exact, so they do not depend on the order of the sums, and a vector
instruction takes four to eight times as many of them as of float64.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from marginfold.rows.kernel.functions import DISTANCE, KernelFunction
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import in_place_jit, intrinsic

# A byte spans four deviations each way. The rounding adds under 0.01% to a column's variance.
_STEPS_IN_UNIT, _MIDDLE = 32, 128
# A tile's sums stay in registers, and each step reads `_LANES` bytes of its rows.
_TILE, _LANES = 4, 32
# The squares of so many columns fit 32 bits, and a band of such rows stays in the cache.
_COLUMNS, _BAND = 4096, 16


def as_bytes(X: Array) -> Array:
    """Round rows to the nearest of 256 levels."""
    levels = np.rint(X * _STEPS_IN_UNIT)
    levels += _MIDDLE
    return levels.clip(0, 255, out=levels).astype(np.uint8)


def coarse_kernel(function: KernelFunction, first: Array, second: Array) -> Array:
    """Return a kernel that decays, as float64, between two sets of rows from `as_bytes`."""
    formula = function.formula
    kind = np.uint8 if formula.measure == DISTANCE else np.int16
    a, b = _padded(first, kind), _padded(second, kind)
    sums = np.zeros((len(a), len(b)), np.float32)
    _add_distances(a, b, sums)
    sums *= np.float32(-formula.gamma / _STEPS_IN_UNIT**formula.measure)
    return np.exp(sums, out=sums)[: len(first), : len(second)].astype(np.float64)


def _padded(rows: Array, kind: type) -> Array:
    n_rows, width = rows.shape
    out = np.zeros((n_rows + -n_rows % _TILE, width + -width % _LANES), kind)
    out[:n_rows, :width] = rows
    return out


@intrinsic
def _tile(_: Any, a: Any, i: Any, b: Any, j: Any, start: Any, stop: Any) -> Any:
    """Sum over some columns, for each k of a tile: |a[i] − b[j + k]|, or in int16 its square.

    Numba's own loops take only as many bytes in a step as they have 32-bit sums.
    """
    word, is_square = ir.IntType(32), a.dtype == types.int16
    narrow, wide = (ir.VectorType(ir.IntType(bits), _LANES) for bits in (a.dtype.bitwidth, 32))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, i, b, j, start, stop = arguments
        a, b = (context.make_array(signature.args[0])(context, builder, one) for one in (a, b))

        def load(rows: Any, row: Any, column: Any) -> Any:
            at = builder.add(builder.mul(row, builder.extract_value(rows.shape, 1)), column)
            pointer = builder.bitcast(builder.gep(rows.data, [at]), narrow.as_pointer())
            return builder.load(pointer, align=1)

        def call(name: str, result: Any, *values: Any) -> Any:
            kind = ir.FunctionType(result, [value.type for value in values])
            name = f"llvm.{name}.v{_LANES}i32"
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

        def term(x: Any, z: Any) -> Any:
            if is_square:
                step = builder.sext(builder.sub(x, z), wide)
                return builder.mul(step, step)
            step = builder.sub(builder.zext(x, wide), builder.zext(z, wide))
            return call("abs", wide, step, cgutils.false_bit)

        sums = [cgutils.alloca_once_value(builder, ir.Constant(wide, None)) for _ in range(_TILE)]
        with cgutils.for_range_slice(builder, start, stop, start.type(_LANES)) as (column, _):
            own = load(a, i, column)
            for k, total in enumerate(sums):
                other = load(b, builder.add(j, j.type(k)), column)
                builder.store(builder.add(builder.load(total), term(own, other)), total)
        totals = [call("vector.reduce.add", word, builder.load(total)) for total in sums]
        return context.make_tuple(builder, signature.return_type, totals)

    return types.UniTuple(types.int32, _TILE)(a, i, b, j, start, stop), generate


@in_place_jit
def _add_distances(a: Array, b: Array, out: Array) -> None:
    for start in range(0, a.shape[1], _COLUMNS):
        stop = min(start + _COLUMNS, a.shape[1])
        for first in range(0, len(b), _BAND):
            for i in range(len(a)):
                for j in range(first, min(first + _BAND, len(b)), _TILE):
                    sums = _tile(a, i, b, j, start, stop)
                    for k in range(_TILE):
                        out[i, j + k] += np.float32(sums[k])
