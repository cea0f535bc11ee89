"""The columns of a frame without pandas' wrappers, which cost more than a small column's work."""

from typing import Any

import numpy as np
import pandas as pd


def plain_columns(frame: pd.DataFrame) -> list[Any]:
    """Return each column as a NumPy array or, if it has one of pandas' types, as that array."""
    dtypes = set(frame.dtypes.tolist())
    if len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype):
        return list(frame.to_numpy().T)
    return [c.to_numpy() if isinstance(c.dtype, np.dtype) else c.array for _, c in frame.items()]
