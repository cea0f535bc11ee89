"""A 95% interval for an accuracy, which widens when related rows succeed or fail together."""

import math

import numpy as np

from marginfold.runtime.arrays import Array

_Z = 1.959963984540054
# The squared miss of one imagined group that is wholly right or wholly wrong.
_PRIOR = 0.25
# Folds train on each other's test rows, so their errors go together and the variance exceeds that
# of independent rows. Without this factor, "95%" covers chance on pure noise about 85% of the time.
_SHARED_TRAINING = 1.5


def accuracy_interval(
    right: Array, groups: Array | None = None, cross_validated: bool = False
) -> tuple[float, float]:
    """Return Wilson's interval for the share of `right`, at the effective number of rows."""
    n: float = len(right)
    if groups is not None:
        codes = np.unique(groups, return_inverse=True)[1]
        n = effective_size(np.bincount(codes, right), np.bincount(codes))
    return wilson(float(np.mean(right)), n / (_SHARED_TRAINING if cross_validated else 1))


def wilson(share: float, n: float) -> tuple[float, float]:
    """Return Wilson's 95% interval for a share of `n` independent rows."""
    centre = share + _Z**2 / (2 * n)
    reach = _Z * math.sqrt(share * (1 - share) / n + _Z**2 / (4 * n**2))
    shrink = 1 + _Z**2 / n
    low, high = (centre - reach) / shrink, (centre + reach) / shrink
    return min(share, max(0.0, low)), max(share, min(1.0, high))


def effective_size(n_right: Array, sizes: Array) -> float:
    """Divide the rows by the design effect: the variance between groups over that between rows.

    A few groups with few errors cannot show that rows fail independently. The imagined group
    makes them count as one row each, until the errors say otherwise.
    """
    n_rows = float(sizes.sum())
    share, typical_size = n_right.sum() / n_rows, np.sum(sizes**2.0) / n_rows
    between_groups = np.sum((n_right - share * sizes) ** 2) + _PRIOR * typical_size**2
    between_rows = n_rows * share * (1 - share) + _PRIOR * typical_size
    return n_rows / max(1.0, float(between_groups / between_rows))
