"""The one way that functions are compiled.

Compiled functions are serial and release the GIL; `tasks` and `pieces` run them on threads.
Numba's own `parallel=True` can abort under threads or fork.
"""

import copy
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import extending
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.cpu import CPUContext
from numba.core.pythonapi import PythonAPI

from marginfold.runtime.cache import CompileCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. Infinities and NaN keep their meaning.
REORDER = {"reassoc", "contract", "nsz"}
_COMMON: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Without reference counts, which cost an atomic operation for each array in each call.
_INNER: Any = {**_COMMON, "no_cpython_wrapper": True, "_nrt": False}
# A literal 0 has a type of its own, so a function that is passed one would compile twice.
ZERO = cast(int, np.intp(0))
# Callers leave out the first argument, Numba's typing context.
intrinsic: Callable[[Any], Any] = extending.intrinsic


class _Library(JITCodeLibrary):
    """Machine code that calls its own copies of other compiled functions.

    Each caller optimises its copy further, so the copies round differently. Left to Numba, all
    would use the first one loaded, and results would depend on what the process had run before.
    """

    def _finalize_final_module(self) -> None:
        copies = [f for f in self._final_module.functions if f.linkage.name == "linkonce_odr"]
        for function in copies:
            function.linkage = "internal"
        super()._finalize_final_module()
        for function in copies:  # Callers of this function still merge them.
            function.linkage = "linkonce_odr"


class _Results(PythonAPI):
    """Hands results to Python, and puts off a Ctrl-C that is waiting there.

    Numba runs Python code to look up a result's type, and crashes if that is interrupted.
    """

    def unserialize(self, structptr: Any) -> Any:
        builder = self.builder
        found = cgutils.alloca_once_value(builder, super().unserialize(structptr))
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(found))):
            self.err_clear()
            builder.store(super().unserialize(structptr), found)
            kind = ir.FunctionType(ir.VoidType(), [])
            again = cgutils.get_or_insert_function(builder.module, kind, "PyErr_SetInterrupt")
            builder.call(again, [])
        return builder.load(found)


class _Target(CPUContext):
    def get_python_api(self, builder: Any) -> _Results:
        return _Results(self, builder)


class _Compiler(Compiler):
    def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
        target = copy.copy(target)
        target.__class__ = _Target
        library = _Library(target.codegen(), "marginfold")
        library.enable_object_caching()
        super().__init__(typing, target, library, *rest)


def _compile(function: Function, **options: Any) -> Function:
    compiled: Any = numba.njit(**_COMMON, pipeline_class=_Compiler, **options)(function)
    with suppress(RuntimeError):  # No cache folder is writable: compile in each process.
        compiled._cache = CompileCache(function)
    return cast(Function, compiled)


def jit(function: Function) -> Function:
    """Compile with exact floating-point order."""
    return _compile(function, fastmath=False)


def fast_jit(function: Function) -> Function:
    """Compile, letting sums be reordered."""
    return _compile(function, fastmath=REORDER)


def inner_jit(function: Function) -> Function:
    """Like `fast_jit`, for a function that allocates nothing and that Python never calls.

    It may return an array only to other inner functions: any other caller would free it twice.
    """
    return cast(Function, numba.njit(**_INNER, fastmath=REORDER)(function))


def exact_inner_jit(function: Function) -> Function:
    """Like `inner_jit`, with exact floating-point order."""
    return cast(Function, numba.njit(**_INNER, fastmath=False)(function))


def in_place_jit(function: Function) -> Function:
    """Like `inner_jit`, but cached, and Python may call it too."""
    return _compile(function, fastmath=REORDER, _nrt=False)


def for_record(operation: Callable[..., Any], *records: type) -> Callable[[Function], Function]:
    """Make a function the compiled body of `operation` when its first argument is one of `records`.

    The records are named tuples. This is how one compiled loop serves several kinds of storage.
    The rules of `inner_jit` apply.
    """

    def register(function: Function) -> Function:
        def choose(record: Any, *_: Any) -> Function | None:
            return function if getattr(record, "instance_class", None) in records else None

        extending.overload(operation, jit_options={**_INNER, "fastmath": REORDER}, strict=False)(
            choose
        )
        return function

    return register
