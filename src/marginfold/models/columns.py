"""The columns that a model was fitted on, and the checks of rows against them.

scikit-learn's checks take longer than a whole small fit, so input that is plainly valid goes
round them. Everything else goes through them, and gets their conversions and messages, in which
`user` is the estimator's name.
"""

import math
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from marginfold.models.checks import require_array, require_count
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.errors import InputError
from marginfold.runtime.lazy import refuse_lazy

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_LARGEST = 1e150


@dataclass(frozen=True, eq=False)
class Columns:
    """How many columns there were, and their names if they had any."""

    count: int
    names: Array | None = None

    def __post_init__(self) -> None:
        require_count("the number of columns", self.count, 1)
        if self.names is not None:
            require_array("the columns' names", self.names, (self.count,), "O")

    def new_rows(self, X: Any, user: str, gaps: bool = False) -> Matrix:
        """Return float rows with these columns, dense in any order or CSR, as `training_rows`."""
        if plain := _plain_rows(X):
            rows, names = plain
            same_names = names == ([] if self.names is None else self.names.tolist())
            if same_names and rows.shape[1] == self.count:
                return rows
        refuse_lazy(user, X)
        return validate_data(self._witness(user), X, reset=False, **_as_rows(X, gaps))

    def compare(self, X: Any, user: str) -> None:
        """Check the number and the names of the columns of X, and not its values."""
        validate_data(self._witness(user), X, reset=False, skip_check_array=True)

    def _witness(self, user: str) -> Any:
        witness = _witness_class(user)()
        witness.n_features_in_, witness.feature_names_in_ = self.count, self.names
        return witness


def training_rows(X: Any, user: str, gaps: bool = False) -> tuple[Matrix, Columns]:
    """Return finite float rows, C-ordered or canonical CSR, and their columns.

    Input that is already so is not copied, and the caller's input never changes. With `gaps`,
    dense rows may hold NaN.
    """
    if plain := _plain_rows(X):
        X, names = plain
        columns = Columns(X.shape[1], np.array(names, dtype=object) if names else None)
    else:
        refuse_lazy(user, X)
        X, columns = _validated(X, user, **_as_rows(X, gaps))
        values = X if isinstance(X, np.ndarray) else X.data
        if values.size and float(np.fmax.reduce(abs(values), axis=None)) > _LARGEST:
            raise InputError(f"X has values beyond {_LARGEST:g}, whose squares overflow. Scale it.")
    if isinstance(X, np.ndarray):
        return np.ascontiguousarray(X), columns
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X, columns


def columns_of(X: Any, user: str) -> Columns:
    """Return the second axis of any input, without reading its values."""
    return _validated(X, user, skip_check_array=True)[1]


def _as_rows(X: Any, gaps: bool) -> dict[str, Any]:
    finite = "allow-nan" if gaps and not issparse(X) else True
    return {"accept_sparse": "csr", "dtype": _FLOATS, "ensure_all_finite": finite}


def _validated(X: Any, user: str, **how: Any) -> tuple[Any, Columns]:
    witness = _witness_class(user)()
    X = validate_data(witness, X, **how)
    return X, Columns(int(witness.n_features_in_), vars(witness).get("feature_names_in_"))


@cache
def _witness_class(user: str) -> type:
    """scikit-learn keeps the columns on an estimator, and names its class in messages."""
    return type(user, (BaseEstimator,), {})


def _plain_rows(X: Any) -> tuple[Matrix, list[str]] | None:
    """Return the float rows and any column names of input that is plainly valid."""
    names: list[str] = []
    if "pandas" in sys.modules and type(X) is sys.modules["pandas"].DataFrame:
        names, dtypes = X.columns.tolist(), set(X.dtypes.tolist())
        numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes)
        are_named = len({name for name in names if type(name) is str}) == len(names)
        if not (numeric and names and (are_named or names == list(range(len(names))))):
            return None
        names = names if are_named else []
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
