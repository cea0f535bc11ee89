"""Share the pieces of one compiled loop with idle threads.

A piece takes microseconds, too few to go through Python. So the loop posts its pieces on the
process's one board and works through them, while any thread in `serve` takes what it can. The
pieces depend on the input alone, and so the result does not depend on who takes them.
"""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import in_place_jit, inner_jit, intrinsic

MOST_PIECES = 8

_OWNERS, _CODE, _ARGUMENTS, _COUNT, _LEFT, _UNFINISHED, _FRONT, _BACK = range(8)
_BOARD = np.zeros(8, np.int64)
# Unlike an address, a named symbol lets Numba cache the code that uses it.
binding.add_symbol("marginfold_board", _BOARD.ctypes.data)
# A thread that waits must give way, since the one that it waits for may need its core.
_SYSTEM = ctypes.CDLL("kernel32" if sys.platform == "win32" else None)
_YIELD = _SYSTEM.SwitchToThread if sys.platform == "win32" else _SYSTEM.sched_yield
binding.add_symbol("marginfold_give_way", ctypes.cast(_YIELD, ctypes.c_void_p).value)
_give_way = types.ExternalFunction("marginfold_give_way", types.int32())
_WORD = ir.IntType(64)
_PIECE = ir.FunctionType(ir.VoidType(), [_WORD] * 3)


def in_pieces(function: Callable[..., None]) -> Callable[[int, tuple[Any, ...]], None]:
    """Compile `function(piece, count, *arguments)` as `inner_jit` does.

    Compiled code calls the result with `(count, arguments)`. No two pieces may write to one place.
    """
    body: Any = inner_jit(function)

    @intrinsic
    def run(_: Any, count: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
            stored = cgutils.alloca_once_value(builder, values[1])
            entry = ir.Function(builder.module, _PIECE, builder.module.get_unique_name("piece"))
            entry.linkage = "internal"
            inner = ir.IRBuilder(entry.append_basic_block())
            given = cgutils.unpack_tuple(
                inner, inner.load(inner.inttoptr(entry.args[2], stored.type))
            )
            kinds = types.int64, types.int64, *arguments
            _call(context, inner, body, kinds, [*entry.args[:2], *given])
            inner.ret_void()
            addresses = [builder.ptrtoint(pointer, _WORD) for pointer in (entry, stored)]
            _call(context, builder, _share, (types.int64,) * 3, [*addresses, values[0]])

        return types.none(types.int64, arguments), generate

    return run


def _call(context: Any, builder: Any, function: Any, kinds: tuple[Any, ...], values: Any) -> None:
    function.compile(kinds)
    compiled = function.overloads[kinds]
    context.add_linking_libs([compiled.library])
    context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, values)


@inner_jit
def piece_count(size: int, least: int) -> int:
    """Return how many pieces of at least `least` to cut: a power of two, as cores come in those."""
    count = 1
    while count < MOST_PIECES and size >= 2 * count * least:
        count *= 2
    return count


@inner_jit
def piece_of(piece: int, count: int, size: int) -> slice:
    """Return one of `count` even parts of a range. They start at multiples of eight."""
    step = (size + 8 * count - 1) // (8 * count) * 8
    return slice(min(piece * step, size), min((piece + 1) * step, size))


@inner_jit
def _share(code: int, arguments: int, count: int) -> None:
    if count > 1 and _add(_OWNERS, 1) == 0:
        _write(_CODE, code)
        _write(_ARGUMENTS, arguments)
        _write(_COUNT, count)
        _write(_UNFINISHED, count)
        _write(_FRONT, 0)
        _write(_BACK, count - 1)
        _write(_LEFT, count)
        while _read(_UNFINISHED):
            _take_piece(_FRONT, 1)
    else:
        for piece in range(count):
            _run(code, piece, count, arguments)
    if count > 1:
        _add(_OWNERS, -1)


@inner_jit
def _take_piece(end: int, step: int) -> None:
    """Threads that keep to their own end find their last pieces' data in their own caches."""
    # The board cannot change hands while a piece is unfinished, so claim one before reading it.
    if _read(_LEFT) > 0 and _add(_LEFT, -1) > 0:
        _run(_read(_CODE), _add(end, step), _read(_COUNT), _read(_ARGUMENTS))
        _add(_UNFINISHED, -1)
    else:
        _give_way()


@in_place_jit
def serve(done: Array) -> None:
    """Take pieces until `done[0]` is set."""
    while not done[0]:
        _take_piece(_BACK, -1)


def _slot(builder: Any, number: Any) -> Any:
    name, module = "marginfold_board", builder.module
    board = module.globals.get(name) or ir.GlobalVariable(module, _WORD, name)
    return builder.gep(board, [number])


def _atomic(operation: str) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.atomic_rmw(operation, _slot(builder, values[0]), values[1], "seq_cst")

    return intrinsic(lambda _, slot, value: (types.int64(types.int64, types.int64), generate))


# Both return what the slot held before.
_add, _write = _atomic("add"), _atomic("xchg")


@intrinsic
def _read(_: Any, slot: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.load_atomic(_slot(builder, values[0]), "seq_cst", 8)

    return types.int64(types.int64), generate


@intrinsic
def _run(_: Any, code: Any, piece: Any, count: Any, arguments: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> None:
        builder.call(builder.inttoptr(values[0], _PIECE.as_pointer()), values[1:])

    return types.none(*[types.int64] * 4), generate
