"""The one way that functions are compiled.

Compiled functions are serial and release the GIL; `tasks` runs them on threads. Numba's own
`parallel=True` can abort under threads or fork.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. Infinities and NaN keep their meaning.
REORDER = {"reassoc", "contract", "nsz"}


def _compile(function: Function, **options: Any) -> Function:
    options.update(nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No cache folder is writable: compile in each process.
        return cast(Function, numba.njit(**options)(function))


def jit(function: Function) -> Function:
    """Compile with exact floating-point order."""
    return _compile(function)


def fast_jit(function: Function) -> Function:
    """Compile, letting sums be reordered."""
    return _compile(function, fastmath=REORDER)
