"""Check a numeric target and its weights."""

from typing import Any, NamedTuple

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tuning.folds import Truth
from marginfold.tuning.targets import label_vector, row_weights, weight_vector

# Errors are squared, and so are multipliers, which follow the target's scale.
_LARGEST = 1e100


class Numbers(NamedTuple):
    """What `Targets` is to classes. `labels` are float64, and a row of weight zero is absent."""

    labels: Array
    sample_weight: Array | None

    @property
    def n_problems(self) -> int:
        """A number is one problem."""
        return 1

    def truth(self) -> Truth:
        """Return what folds and scores must know of the rows."""
        return Truth(self.labels, 0, self.sample_weight)

    def sample_weights(self, train: Array | None = None) -> Array:
        """Return a new array of every row's sample weight, zero outside the rows `train`."""
        return row_weights(len(self.labels), self.sample_weight, train)

    def weights(self, train: Array | None = None) -> Array:
        """Return the weights of a fit, which are the same."""
        return self.sample_weights(train)


def check_target(y: Any, n_rows: int, sample_weight: Any = None) -> Numbers:
    """Check the target and the weights of `n_rows` rows."""
    labels = label_vector(y, n_rows)
    try:
        labels = labels.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"y must hold a number for each row: {error}.") from error
    if not np.abs(labels).max() <= _LARGEST:
        if np.isfinite(labels).all():
            raise InputError(f"y has values beyond {_LARGEST:g}, whose squares overflow. Scale it.")
        raise InputError("Input y contains NaN or infinity. Remove the rows with no target.")
    weights = None if sample_weight is None else weight_vector(sample_weight, n_rows)
    if weights is not None and not weights.any():
        raise InputError("Every weight is zero. At least one row needs a positive weight.")
    return Numbers(labels, weights)
