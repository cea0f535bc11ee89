"""Bring a numeric target to the order of 1, as the solvers assume, and their answers back.

The scale is a power of two, so it rounds nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.svm.problem import Loss

# A median distance under this share of the mean one is the noise in equal targets.
_NEGLIGIBLE = 1e-9
_ROWS_IN_SAMPLE = 2000


class Units(NamedTuple):
    """A solver sees the target y as (y − centre) / scale."""

    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, y: Array, weights: Array | None, fit_intercept: bool) -> "Units":
        """Only an intercept can take up a centre."""
        centre, spread = centre_and_spread(y, weights, fit_intercept)
        return cls.near(spread, centre)

    @classmethod
    def near(cls, scale: float, centre: float = 0.0) -> "Units":
        """Round the scale up to a power of two."""
        return cls(centre, math.ldexp(1.0, math.frexp(scale)[1]))

    def targets(self, y: Array) -> Array:
        """Return targets for a solver."""
        return y if self == PLAIN else (y - self.centre) * (1.0 / self.scale)

    def loss(self, loss: Loss) -> Loss:
        """Return the loss that gives the same model. A squared loss scales as ‖w‖² does."""
        if self.scale == 1.0 or loss.softness:
            return loss
        return loss._replace(C=loss.C / self.scale, epsilon=loss.epsilon / self.scale)

    def values(self, values: Any) -> Any:
        """Return a solver's decision values, or its intercept, in the target's units."""
        return values if self == PLAIN else values * self.scale + self.centre


PLAIN = Units()


def centre_and_spread(y: Array, weights: Array | None, centred: bool) -> tuple[float, float]:
    """Return the median, or 0, and the median distance from it. Stray values move neither.

    Where most targets are equal the spread is the mean distance, and 1 where all are.
    """
    centre = _median(y, weights) if centred else 0.0
    distances = np.abs(y - centre)
    mean = float(distances.sum() / len(y) if weights is None else np.average(distances, 0, weights))
    median = _median(distances, weights)
    return centre, (median if median > _NEGLIGIBLE * mean else mean) or 1.0


def _median(values: Array, weights: Array | None) -> float:
    """Take the lower of two, so that a weight acts as repeats. A sample stands for many rows."""
    if weights is None:
        values = values[:: len(values) // _ROWS_IN_SAMPLE + 1]
        middle = (len(values) - 1) // 2
        return float(np.partition(values, middle)[middle])
    rows = weights.nonzero()[0]
    rows = rows[:: len(rows) // _ROWS_IN_SAMPLE + 1]
    order = rows[values[rows].argsort()]
    totals = weights[order].cumsum()
    return float(values[order[totals.searchsorted(0.5 * totals[-1])]])
