"""Scores of predicted numbers, from sums that add up over blocks of rows.

Each named one equals scikit-learn's scorer of that name.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from marginfold.rows.moments import Moments
from marginfold.runtime.arrays import Array


@dataclass(frozen=True)
class Errors:
    """The target's moments, and each candidate's weighted sums of r, |r| and r²."""

    n_rows: int
    target: Moments
    sums: Array

    @classmethod
    def of(cls, predicted: Array, y: Array, weights: Array | None) -> "Errors":
        """Measure predictions shaped (n_candidates, n_rows)."""
        r, weights = y - predicted, np.ones(len(y)) if weights is None else weights
        sums = [np.einsum("cr,r->c", terms, weights) for terms in (r, np.abs(r), r * r)]
        return cls(len(y), Moments.of(y[:, None], weights), np.array(sums))

    def __add__(self, other: "Errors") -> "Errors":
        return Errors(
            self.n_rows + other.n_rows, self.target + other.target, self.sums + other.sums
        )

    def mean(self, signed: float = 0.0, absolute: float = 0.0, squared: float = 0.0) -> Array:
        """Return the mean of signed × r + absolute × |r| + squared × r², or NaN for no rows."""
        return np.array([signed, absolute, squared]) @ self.sums / (self.target.count[0] or np.nan)


ErrorScore = Callable[[Errors], Array]


@dataclass(frozen=True)
class Pinball:
    """Minus the mean pinball loss of a quantile."""

    quantile: float

    def __call__(self, errors: Errors) -> Array:
        """Score each candidate."""
        return -errors.mean(signed=self.quantile - 0.5, absolute=0.5)


def r2(errors: Errors) -> Array:
    """Return R². It is undefined for one row, and 1 or 0 for a target that does not vary."""
    squared, variance = errors.mean(squared=1.0), errors.target.variance[0]
    if errors.n_rows < 2:
        return np.full(len(squared), np.nan)
    return 1.0 - squared / variance if variance else 1.0 * (squared == 0.0)


def _squared(errors: Errors) -> Array:
    return -errors.mean(squared=1.0)


def _root_squared(errors: Errors) -> Array:
    return -np.sqrt(errors.mean(squared=1.0))


def _absolute(errors: Errors) -> Array:
    return -errors.mean(absolute=1.0)


ERROR_SCORES: dict[str, ErrorScore] = {
    "r2": r2,
    "neg_mean_squared_error": _squared,
    "neg_root_mean_squared_error": _root_squared,
    "neg_mean_absolute_error": _absolute,
}


def error_score(scoring: Any) -> ErrorScore | None:
    """Return the formula for a `scoring`, if it has one."""
    if isinstance(scoring, Pinball):
        return scoring
    return ERROR_SCORES.get(scoring) if isinstance(scoring, str) else None
