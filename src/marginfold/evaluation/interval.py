"""A 95% interval for an accuracy, which widens when related rows succeed or fail together."""

import math

import numpy as np
from scipy.special import stdtrit

from marginfold.runtime.arrays import Array

Z = 1.959963984540054
# The squared miss of one imagined unit that is wholly right or wholly wrong.
_PRIOR = 0.25
# Errors may go together for longer than rows are alike, so stretches are also joined into so many.
_LONG_STRETCHES = (5, 10)


def wilson(share: float, n: float) -> tuple[float, float]:
    """Return Wilson's 95% interval for a share of `n` independent rows."""
    centre = share + Z**2 / (2 * n)
    reach = Z * math.sqrt(share * (1 - share) / n + Z**2 / (4 * n**2))
    shrink = 1 + Z**2 / n
    low, high = (centre - reach) / shrink, (centre + reach) / shrink
    return min(share, max(0.0, low)), max(share, min(1.0, high))


def effective_size(n_right: int, n_rows: int, units: Array, in_sequence: bool) -> float:
    """Divide the rows by the design effect: the variance between units over that between rows.

    `units` holds each one's right rows, and all its rows. Rows in none of them stand alone.
    A few units with few errors cannot show that rows fail independently. The imagined unit makes
    them count as one row each, until the errors say otherwise.
    """
    right, sizes = units[:, units[1] > 0]
    share, lone_right, lone_rows = n_right / n_rows, n_right - right.sum(), n_rows - sizes.sum()
    typical_size = (np.sum(sizes**2.0) + lone_rows) / n_rows
    between_units = (
        scatter_of_units(right - share * sizes, in_sequence)
        + lone_right * (1 - share) ** 2
        + (lone_rows - lone_right) * share**2
        + _PRIOR * typical_size**2
    )
    between_rows = n_rows * share * (1 - share) + _PRIOR * typical_size
    return n_rows / max(1.0, float(between_units / between_rows))


def scatter_of_units(misses: Array, in_sequence: bool) -> float:
    """Return the variance of a sum, from how far each unit's part is from what its size gives."""
    counts = [n for n in _LONG_STRETCHES if in_sequence and n <= len(misses)]
    joined = [np.bincount(np.arange(len(misses)) * n // len(misses), misses) for n in counts]
    return max(map(_scatter, [misses, *joined]))


def shared_training_factor(n: float, in_sequence: bool) -> float:
    """Return how much cross-validation adds to the variance of `n` independent rows.

    Folds train on each other's test rows, so their errors go together, and more so where few rows
    leave the model unstable. Long stretches already measure that part. The figures come from
    simulation: with no factor, "95%" covers chance on pure noise about 85% of the time.
    """
    return 1.5 if in_sequence else min(2.0, 1.5 + 50 / n)


def _scatter(misses: Array) -> float:
    """Return the sum of squares, raised as Student's t requires when there are few of them."""
    n = max(2, len(misses))
    return float(misses @ misses * n / (n - 1) * (stdtrit(n - 1, 0.975) / Z) ** 2)
