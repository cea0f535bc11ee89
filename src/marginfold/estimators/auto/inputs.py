"""Bring whatever users pass as X into one of three forms: a pandas frame, an array, sparse rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from marginfold.models.columns import Columns
from marginfold.models.composite import Steps
from marginfold.runtime.errors import InputError
from marginfold.runtime.lazy import refuse_lazy
from marginfold.tables.encoder import ColumnEncoder


def as_rows(X: Any, user: str) -> Any:
    """Return X unchecked. A dict is one row or some columns, and a list of dicts is some rows."""
    refuse_lazy(user, X)
    if isinstance(X, pd.DataFrame) and not len(X):
        raise InputError(f"X has no rows, but {user} needs some.")
    if isinstance(X, pd.DataFrame) or sparse.issparse(X):
        return X
    if isinstance(X, pd.Series) and X.index.inferred_type == "string" and X.dtype == object:
        return as_rows(X.to_dict(), user)  # A row that was taken from a frame.
    if hasattr(X, "collect"):
        raise InputError(f"{user} needs the rows in memory; call .collect() on a lazy frame.")
    if hasattr(X, "to_pandas"):  # Polars and Arrow, which need not be installed.
        return as_rows(X.to_pandas(), user)
    if isinstance(X, Mapping):
        return pd.DataFrame(X if any(np.ndim(cell) for cell in X.values()) else [X])
    if isinstance(X, list) and X and isinstance(X[0], Mapping):
        return pd.DataFrame(X)
    if isinstance(X, list | tuple) and len(shapes := {np.shape(row) for row in X}) > 1:
        raise InputError(
            f"Rows must have one shape, but these have {sorted(shapes)[:4]}. "
            "If they are windows of unequal lengths, make each a NumPy array."
        )
    values = np.asarray(X)
    has_text = values.dtype.kind in "OUT" and any(isinstance(v, str) for v in values.flat)
    return pd.DataFrame(values).infer_objects() if has_text and values.ndim <= 2 else values


def frame_columns(X: Any) -> Columns | None:
    """Return the columns of a frame as scikit-learn reports them, with names if all are text."""
    if not isinstance(X, pd.DataFrame):
        return None
    names = X.columns.tolist()
    are_text = all(isinstance(name, str) for name in names)
    return Columns(len(names), np.array(names, object) if are_text else None)


def rows_for(steps: Steps, X: Any, user: str) -> Any:
    """Return new rows in the form that the first of some fitted steps takes."""
    if steps.features is not None:
        return X
    if not isinstance(steps.preparation, ColumnEncoder):
        return steps.columns.new_rows(as_rows(X, user), user, gaps=True)
    rows = as_rows(X, user)
    if isinstance(rows, pd.DataFrame) and not isinstance(X, np.ndarray):
        return rows
    if sparse.issparse(rows) or rows.shape[1:] != (steps.columns.count,):
        raise InputError(
            f"This {user} was fitted on a data frame, so it needs one, or a dense array of all "
            f"its {steps.columns.count} columns; X is a {type(X).__name__} of shape {rows.shape}."
        )
    steps.columns.compare(X, user)  # Warns that the names are missing.
    return pd.DataFrame(np.asarray(rows), columns=steps.columns.names)
