"""How a regressor fared on rows that it had not seen, as sums that add up block by block."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from marginfold.evaluation.estimate import N_POOLS
from marginfold.evaluation.interval import Z, scatter_of_units, shared_training_factor
from marginfold.rows.moments import Moments
from marginfold.runtime.arrays import Array
from marginfold.tuning.structure import Units

COVERAGE = 0.9


def answers_of(model: Any, X: Any) -> Array:
    """Return for each row the prediction, the ends of its interval, and the training mean."""
    return answers_on(model.regressor_, model.target_mean_, model.prepare(X))


def answers_on(regressor: Any, mean: float, rows: Any) -> Array:
    """Do the same for prepared rows."""
    ends = regressor.predict_interval(rows, COVERAGE)
    return np.column_stack([regressor.predict(rows), ends, np.full(len(ends), mean)])


@dataclass(frozen=True)
class Errors:
    """Sums over labelled rows, and the figures that follow from them.

    Pairs are the model's, then that of always answering with the training mean: the `sizes` of the
    errors, and in `pools` their squares, which the rows of each pool of related rows follow.
    """

    truth: Moments
    sizes: Array
    n_covered: int
    pools: Array
    in_sequence: bool
    cross_validated: bool

    @classmethod
    def of(
        cls, truth: Array, answers: Array, units: Units | None = None, cross_validated: bool = False
    ) -> "Errors":
        """Compare the true values with what `answers_of` gave."""
        errors = answers[:, [0, 3]] - truth[:, None]
        numbers, in_sequence = units or Units(np.arange(len(truth)))
        pool = (numbers % N_POOLS).astype(np.intp)
        return cls(
            Moments.of(truth[:, None]),
            np.abs(errors).sum(axis=0),
            int(np.sum((answers[:, 1] <= truth) & (truth <= answers[:, 2]))),
            np.array([np.bincount(pool, w, N_POOLS) for w in (*errors.T**2, None)], float),
            in_sequence,
            cross_validated,
        )

    def __add__(self, other: "Errors") -> "Errors":
        return Errors(
            self.truth + other.truth,
            self.sizes + other.sizes,
            self.n_covered + other.n_covered,
            self.pools + other.pools,
            self.in_sequence or other.in_sequence,
            self.cross_validated,
        )

    @property
    def n_rows(self) -> int:
        """The number of rows that were counted."""
        return int(self.pools[2].sum())

    @property
    def rmse(self) -> Array:
        """The root mean squared error of the model, and of the mean."""
        return np.sqrt(self.pools[:2].sum(axis=1) / self.n_rows)

    @property
    def mae(self) -> Array:
        """The mean absolute error of each."""
        return self.sizes / self.n_rows

    @property
    def r2(self) -> Array:
        """The share of the variance that each explains, or NaN if the truth does not vary."""
        return 1 - self.rmse**2 / (float(self.truth.variance[0]) or math.nan)

    @property
    def coverage(self) -> float:
        """The share of the true values that lay inside their intervals."""
        return self.n_covered / self.n_rows

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% interval for the RMSE. It is even in the logarithm, as squares are skewed."""
        ratio = math.exp(self._margin(self.pools[0] / (self.pools[0].sum() or 1.0)) / 2)
        return float(self.rmse[0] / ratio), float(self.rmse[0] * ratio)

    @property
    def beats_the_mean(self) -> bool:
        """Whether the model's lead over the mean, on the same rows, is more than chance."""
        gains = (self.pools[1] - self.pools[0]) / (self.pools[1].sum() or 1.0)
        return bool(gains.sum() > self._margin(gains))

    def _margin(self, parts: Array) -> float:
        """Return half of a 95% interval for a sum that has one part in each pool."""
        parts, sizes = parts[self.pools[2] > 0], self.pools[2, self.pools[2] > 0]
        variance = scatter_of_units(parts - parts.sum() * sizes / sizes.sum(), self.in_sequence)
        if self.cross_validated:
            variance *= shared_training_factor(len(sizes), self.in_sequence)
        return Z * math.sqrt(variance)


@dataclass(frozen=True)
class HeldOutNumbers:
    """The true values of some `rows`, and the `answers_of` models that had not seen them."""

    rows: Array
    truth: Array
    answers: Array
    units: Units | None = None

    @cached_property
    def estimate(self) -> Errors:
        """The sums of the errors."""
        return Errors.of(self.truth, self.answers, self.units, cross_validated=True)
