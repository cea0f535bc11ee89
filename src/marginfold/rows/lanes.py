"""`Lanes`: a fixed number of float64 values that compiled code keeps in vector registers.

LLVM does not vectorise exp, an argmax or a product whose sums stay in registers, and kernel SVMs
spend their time on those three. `+ - * /` work on lanes, and a number stands for lanes that all
hold it. Nothing is reordered, so a lane's result depends on that lane's inputs alone.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import lower_builtin, models, register_model, type_callable

from marginfold.runtime.jit import intrinsic

# Numba's cache is keyed on the processor that it compiles for, which need not be this one. Python
# allocates by the width, so it must follow the same features.
_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = codegen.get_host_cpu_features() if _FEATURES is None else _FEATURES
# Four sets of lanes fill half of the vector registers.
WIDTH = 32 if "+avx512f" in _FEATURES.split(",") else 8

_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
_TAG_MASK = 2**13 - 1
_SERIES = [math.log(2) ** k / math.factorial(k) for k in range(1, 13)]


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def padded(count: int) -> int:
    """Round up to a whole number of lanes."""
    return -(-count // WIDTH) * WIDTH


def _spread(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    vector = ir.VectorType(value.type, WIDTH)(ir.Undefined)
    first = builder.insert_element(vector, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, vector, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Turn `emit(builder, *vectors)` into a Numba code generator that also takes numbers."""
    return lambda _, builder, __, values: emit(builder, *(_spread(builder, v) for v in values))


def _define_operator(function: Any, instruction: Callable[..., Any]) -> None:
    pairs = [(_lanes, _lanes), (_lanes, types.float64), (types.float64, _lanes)]
    type_callable(function)(lambda _: lambda a, b: _lanes if (a, b) in pairs else None)
    for pair in pairs:
        lower_builtin(function, *pair)(_lanewise(instruction))


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.bitcast(builder.gep(array.data, [values[1]]), _FLOATS.as_pointer())


def _fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    name = f"llvm.fmuladd.v{WIDTH}f64" if a.type == _FLOATS else "llvm.fmuladd.f64"
    kind = ir.FunctionType(a.type, [a.type] * 3)
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, [a, b, c])


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _exp2(builder: Any, x: Any) -> Any:
    # The floor keeps later products clear of subnormal numbers, which are slow.
    x = _maximum(builder, x, _FLOATS(-800.0))
    rounder = _FLOATS(1.5 * 2**52)  # Adding it leaves the nearest integer in the low bits.
    whole = builder.fadd(x, rounder)
    fraction = builder.fsub(x, builder.fsub(whole, rounder))
    # Two chains of Horner's rule keep the processor busy, with few enough registers.
    square, chains = builder.fmul(fraction, fraction), []
    for terms in (_SERIES[::2], _SERIES[1::2]):
        chains.append(_FLOATS(terms[-1]))
        for term in terms[-2::-1]:
            chains[-1] = _fma(builder, chains[-1], square, _FLOATS(term))
    value = _fma(builder, _fma(builder, chains[1], fraction, chains[0]), fraction, _FLOATS(1.0))
    exponent = builder.shl(builder.bitcast(whole, _INTEGERS), _INTEGERS(52))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTEGERS), exponent), _FLOATS)


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """Return lanes that all hold `number`."""
    return _lanes(types.float64), _lanewise(lambda _, value: value)


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """Return `array.flat[start : start + WIDTH]` of a C-ordered array, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return _lanes(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Set `array.flat[start : start + WIDTH]` of a C-ordered array, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=8)

    return types.none(array, types.intp, _lanes), generate


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a × b + c, which is a number if all three are."""
    if _lanes not in (a, b, c):
        return a(a, a, a), lambda _, builder, __, values: _fma(builder, *values)
    return _lanes(a, b, c), _lanewise(_fma)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Return the larger in each lane; `b` where either is NaN."""
    return _lanes(a, b), _lanewise(_maximum)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """Return the smaller in each lane; `b` where either is NaN."""
    return _lanes(a, b), _lanewise(lambda ir_, x, y: ir_.select(ir_.fcmp_ordered("<", x, y), x, y))


@intrinsic
def exp2(_: Any, x: Any) -> Any:
    """Return 2 to the power max(x, −800) for x under 1,000, to a few units in the last place."""
    return _lanes(_lanes), _lanewise(_exp2)


@intrinsic
def tag(_: Any, lanes: Any, start: Any) -> Any:
    """Overwrite the last bits of finite values with their positions, counted from `start`.

    A running `maximum` then carries its position along. `start` is a multiple of WIDTH under
    8,192, and the values keep eleven digits.
    """

    def emit(builder: Any, values: Any, first: Any) -> Any:
        kept = builder.and_(builder.bitcast(values, _INTEGERS), _INTEGERS(~_TAG_MASK))
        positions = builder.or_(first, _INTEGERS(list(range(WIDTH))))
        return builder.bitcast(builder.or_(kept, positions), _FLOATS)

    return _lanes(_lanes, types.int64), _lanewise(emit)


@intrinsic
def tag_of_largest(_: Any, lanes: Any) -> Any:
    """Return the position that `tag` wrote into the largest value."""

    def emit(builder: Any, values: Any) -> Any:
        while (half := values.type.count // 2) > 0:
            mask = ir.VectorType(ir.IntType(32), half)
            low = builder.shuffle_vector(values, values, mask(list(range(half))))
            high = builder.shuffle_vector(values, values, mask(list(range(half, 2 * half))))
            values = _maximum(builder, low, high)
        return builder.and_(builder.bitcast(values, ir.IntType(64)), ir.IntType(64)(_TAG_MASK))

    return types.int64(_lanes), _lanewise(emit)
