"""The kinds of stored rows.

`norms` holds each row's squared distance from the mean row when the intercept is free, and from
the origin otherwise. A free intercept absorbs any shift, so the smaller norms are valid.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numba.extending import register_jitable

from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit


class DenseRows(NamedTuple):
    """Row i is `data[i] - centre`. `data` is the caller's float32 or float64 array, in place."""

    data: Array
    centre: Array
    norms: Array


class SparseRows(NamedTuple):
    """CSR rows, from which `centre` has been subtracted; it is zero outside full columns.

    Subtracting the remaining `mean` would fill the rows in, so it stays implicit. `shifts[i]` is
    its product with row i. Rows that are not `centred` have them too, for coordinate descent.
    """

    data: Array
    indices: Array
    indptr: Array
    centre: Array
    mean: Array
    norms: Array
    shifts: Array
    centred: bool


class GramRows(NamedTuple):
    """Rows known by their products alone.

    A vector in their space has 2n entries: its coefficients on the rows, then its products with
    them. Sums and multiples of such vectors need no special care.
    """

    data: Array
    norms: Array


class KernelVectors(NamedTuple):
    """The vectors of `GramRows` whose products are not at hand. `inner` is their only operation."""

    norms: Array


Rows: TypeAlias = DenseRows | SparseRows | GramRows


def relative_norms(rows: Rows) -> tuple[float, Array]:
    """Return a typical norm, and each row's reach."""
    return _relative(rows.norms)


@fast_jit
def _relative(norms: Array) -> tuple[float, Array]:
    mean, reach = 0.0, np.empty(len(norms))
    for i in range(len(norms)):
        mean += norms[i]
    mean = mean / len(norms) if mean > 0.0 else 1.0
    for i in range(len(norms)):
        reach[i] = np.sqrt(squared_reach(norms[i] / mean))
    return np.sqrt(mean), reach


@register_jitable
def squared_reach(relative_norm: Any) -> Any:
    """Return the square of how far a row's margin moves beside a typical row's.

    It is at least 1/4, as the intercept moves all rows alike.
    """
    return 0.75 * relative_norm + 0.25
