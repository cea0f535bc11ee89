"""Check rows and parameter values.

scikit-learn's checks take longer than a whole small fit, so input that is plainly valid goes
round them. Everything else goes through them, and gets their conversions and messages.
"""

import math
import sys
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.lazy import refuse_lazy

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_LARGEST = 1e150


def training_rows(estimator: Any, X: Any) -> Matrix:
    """Return finite float rows, C-ordered or canonical CSR, and record the columns seen.

    Input that is already so is not copied, and the caller's input never changes.
    """
    if plain := _plain_rows(X):
        X, names = plain
        estimator.n_features_in_ = X.shape[1]
        vars(estimator).pop("feature_names_in_", None)
        if names:
            estimator.feature_names_in_ = np.array(names, dtype=object)
    else:
        refuse_lazy(type(estimator).__name__, X)
        X = validate_data(estimator, X, accept_sparse="csr", dtype=_FLOATS)
        values = X if isinstance(X, np.ndarray) else X.data
        if values.size and float(max(values.max(), -values.min())) > _LARGEST:
            raise ValueError(f"X has values beyond {_LARGEST:g}, whose squares overflow. Scale it.")
    if isinstance(X, np.ndarray):
        return np.ascontiguousarray(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def new_rows(estimator: Any, X: Any) -> Matrix:
    """Return finite float rows, dense in any order or CSR, with the columns seen in `fit`."""
    state = vars(estimator)
    if "n_features_in_" not in state:
        raise not_fitted(estimator)
    if plain := _plain_rows(X):
        rows, names = plain
        same_names = names == list(state.get("feature_names_in_", ()))
        if same_names and rows.shape[1] == state["n_features_in_"]:
            return rows
    refuse_lazy(type(estimator).__name__, X)
    return validate_data(estimator, X, accept_sparse="csr", dtype=_FLOATS, reset=False)


def not_fitted(estimator: Any) -> NotFittedError:
    """Return the error for an estimator that is used before `fit`."""
    return NotFittedError(f"This {type(estimator).__name__} is not fitted yet. Call 'fit' first.")


def _plain_rows(X: Any) -> tuple[Matrix, list[str]] | None:
    """Return the float rows and any column names of input that is plainly valid."""
    names: list[str] = []
    if "pandas" in sys.modules and type(X) is sys.modules["pandas"].DataFrame:
        names, dtypes = X.columns.tolist(), set(X.dtypes.tolist())
        numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes)
        if not numeric or len({name for name in names if type(name) is str}) < max(1, len(names)):
            return None
        X = X.to_numpy(np.float32 if np.result_type(*dtypes) == np.float32 else np.float64)
    if type(X) is np.ndarray:
        values = X = X.astype(np.float64, order="C") if X.dtype.kind in "iub" else X
    elif type(X) in (csr_array, csr_matrix):
        values = X.data
    else:
        return None
    if X.ndim != 2 or 0 in X.shape or values.dtype not in _FLOATS:
        return None
    # A sum of squares is finite only if every term is. `einsum` overflows without a warning.
    finite = math.isfinite(np.einsum("ij,ij->" if values is X else "i,i->", values, values))
    return (X, names) if finite else None


def check_number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, ends: str = "[)"
) -> float:
    """Return a number that lies in an interval, whose brackets are `ends`."""
    if type(value) is float or (isinstance(value, Real) and not isinstance(value, bool)):
        number = float(value)
        above = number >= low if ends[0] == "[" else number > low
        below = number <= high if ends[1] == "]" else number < high
        if above and below and number != -math.inf:
            return number
    raise ValueError(
        f"{name} must be a number in {ends[0]}{low:g}, {high:g}{ends[1]}, not {value!r}."
    )


def check_numbers(
    name: str, values: Any, low: float = -math.inf, high: float = math.inf, ends: str = "[)"
) -> Array:
    """Return the distinct values of a grid in rising order, each checked as by `check_number`."""
    if isinstance(values, str) or not np.iterable(values) or len(values := list(values)) == 0:
        raise ValueError(f"{name} must be a list of one or more numbers, not {values!r}.")
    each = f"Each of {name}"
    return np.array(sorted({check_number(each, value, low, high, ends) for value in values}))


def check_count(name: str, value: Any, low: int = 1) -> int:
    """Return a whole number that is at least `low`."""
    whole = type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))
    if not whole or value < low:
        raise ValueError(f"{name} must be a whole number of at least {low}, not {value!r}.")
    return int(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return a string that is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def check_flag(name: str, value: Any) -> bool:
    """Return True or False."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_n_jobs(n_jobs: Any) -> int | None:
    """Return None, or a whole number other than 0."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    return None if n_jobs is None else int(n_jobs)
