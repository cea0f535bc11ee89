"""What records demand of their fields. Compiled code trusts them, so none may be skipped."""

from itertools import zip_longest
from typing import Any

import numpy as np
from scipy import sparse

# The length of each axis, or None for any.
Shape = tuple[int | None, ...]

_FLOATS = np.dtype(np.float64), np.dtype(np.float32)


def require(holds: Any, what: str) -> None:
    """Raise unless something holds of a model."""
    if not holds:
        raise ValueError(f"A fitted model needs {what}.")


def require_count(name: str, value: Any, low: int = 0) -> None:
    """Demand a whole number that is at least `low`."""
    if type(value) is not int or value < low:
        require(False, f"{name} to be a whole number of at least {low}, not {value!r}")


def require_array(name: str, values: Any, shape: Shape, kinds: str = "f") -> None:
    """Demand an array of this shape, whose type is of one of NumPy's `kinds`."""
    if type(values) is not np.ndarray or values.dtype.kind not in kinds:
        require(False, f"{name} to be an array of the kind {kinds!r}")
    if values.shape != shape and shape != (None,) * values.ndim:
        _require_shape(name, values.shape, shape)


def require_finite(name: str, values: Any, shape: Shape, single: bool = False) -> None:
    """Demand an array of finite float64, or with `single` also of float32."""
    require_array(name, values, shape)
    finite = np.count_nonzero(np.isfinite(values)) == values.size
    if not finite or values.dtype not in _FLOATS[: 1 + single]:
        require(False, f"{name} to hold finite numbers in float64")


def require_matrix(name: str, values: Any, shape: Shape, single: bool = False) -> None:
    """Demand what `require_finite` does, of an array or a CSR matrix."""
    if isinstance(values, np.ndarray):
        require_finite(name, values, shape, single)
        return
    require(sparse.issparse(values) and values.format == "csr", f"{name} to be dense or CSR")
    _require_shape(name, values.shape, shape)
    require_finite(name, values.data, values.indices.shape, single)
    values.check_format(full_check=True)


def require_indices(name: str, values: Any, limit: int) -> None:
    """Demand strictly rising places among `limit` things."""
    require_array(name, values, (None,), "iu")
    if len(values) and not (values[0] >= 0 and values[-1] < limit and rises(values)):
        require(False, f"{name} to rise, from 0 to under {limit}")


def rises(values: Any) -> bool:
    """Say whether each value is greater than the one before."""
    return bool(np.count_nonzero(values[1:] > values[:-1]) == len(values) - 1)


def _require_shape(name: str, found: tuple[int, ...], shape: Shape) -> None:
    for length, wanted in zip_longest(found, shape, fillvalue=-1):
        if length != wanted and (wanted is not None or length < 0):
            require(False, f"{name} to have the shape {shape}, not {found}")
