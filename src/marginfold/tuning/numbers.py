"""Check a numeric target and its weights."""

from typing import Any

import numpy as np

from marginfold.runtime.errors import InputError
from marginfold.tuning.targets import Targets, label_vector, weight_vector

# Errors are squared, and so are multipliers, which follow the target's scale.
_LARGEST = 1e100


def check_target(y: Any, n_rows: int, sample_weight: Any = None) -> Targets:
    """Return targets with no classes, whose labels and codes are y in float64."""
    labels = label_vector(y, n_rows)
    try:
        labels = labels.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"y must hold a number for each row: {error}.") from error
    if not np.abs(labels).max() <= _LARGEST:
        if np.isfinite(labels).all():
            raise InputError(f"y has values beyond {_LARGEST:g}, whose squares overflow. Scale it.")
        raise InputError("Input y contains NaN or infinity. Remove the rows with no target.")
    return Targets(labels, np.zeros(0), labels, check_weights(sample_weight, n_rows), None, False)


def check_weights(sample_weight: Any, n_rows: int) -> Any:
    """Return None, or a weight for each row, of which one at least is positive."""
    weights = None if sample_weight is None else weight_vector(sample_weight, n_rows)
    if weights is not None and not weights.any():
        raise InputError("Every weight is zero. At least one row needs a positive weight.")
    return weights
