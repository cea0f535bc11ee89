"""A 95% interval for an accuracy, which widens when related rows succeed or fail together."""

import math

import numpy as np

from marginfold.runtime.arrays import Array

_Z = 1.959963984540054
# The squared miss of one imagined unit that is wholly right or wholly wrong.
_PRIOR = 0.25


def wilson(share: float, n: float) -> tuple[float, float]:
    """Return Wilson's 95% interval for a share of `n` independent rows."""
    centre = share + _Z**2 / (2 * n)
    reach = _Z * math.sqrt(share * (1 - share) / n + _Z**2 / (4 * n**2))
    shrink = 1 + _Z**2 / n
    low, high = (centre - reach) / shrink, (centre + reach) / shrink
    return min(share, max(0.0, low)), max(share, min(1.0, high))


def effective_size(n_right: int, n_rows: int, unit_right: Array, unit_rows: Array) -> float:
    """Divide the rows by the design effect: the variance between units over that between rows.

    Rows in none of the units stand alone. A few units with few errors cannot show that rows fail
    independently. The imagined unit makes them count as one row each, until errors say otherwise.
    """
    share, lone_rows = n_right / n_rows, n_rows - unit_rows.sum()
    lone_right = n_right - unit_right.sum()
    typical_size = (np.sum(unit_rows**2.0) + lone_rows) / n_rows
    between_units = (
        np.sum((unit_right - share * unit_rows) ** 2)
        + lone_right * (1 - share) ** 2
        + (lone_rows - lone_right) * share**2
        + _PRIOR * typical_size**2
    )
    between_rows = n_rows * share * (1 - share) + _PRIOR * typical_size
    return n_rows / max(1.0, float(between_units / between_rows))
