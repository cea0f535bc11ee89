"""The kinds of stored rows.

`norms` holds each row's squared distance from the mean row when the intercept is free, and from
the origin otherwise. A free intercept absorbs any shift, so the smaller norms are valid.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from marginfold.runtime.arrays import Array


class DenseRows(NamedTuple):
    """Row i is `data[i] - centre`. `data` is the caller's float32 or float64 array, in place."""

    data: Array
    centre: Array
    norms: Array


class SparseRows(NamedTuple):
    """CSR rows, from which `centre` has been subtracted; it is zero outside full columns.

    Subtracting the remaining `mean` would fill the rows in, so it stays implicit. `shifts[i]` is
    its product with row i.
    """

    data: Array
    indices: Array
    indptr: Array
    centre: Array
    mean: Array
    norms: Array
    shifts: Array


class GramRows(NamedTuple):
    """Rows known by their products alone.

    A vector in their space has 2n entries: its coefficients on the rows, then its products with
    them. Sums and multiples of such vectors need no special care.
    """

    data: Array
    norms: Array


Rows: TypeAlias = DenseRows | SparseRows | GramRows


def relative_norms(rows: Rows) -> tuple[float, Array]:
    """Return a typical norm, and how far each row's margin moves beside a typical row's.

    The second is at least 1/2, as the intercept moves all rows alike.
    """
    mean = float(rows.norms.sum()) / len(rows.norms) or 1.0
    return mean**0.5, np.sqrt(rows.norms * (0.75 / mean) + 0.25)
