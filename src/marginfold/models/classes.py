"""The classes of a model, and how the values of its binary problems become their scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from marginfold.models.checks import require, require_array, rises
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import jit

# Sums of larger odds could overflow.
_MOST_LOG_ODDS = 600.0


@dataclass(frozen=True, eq=False)
class Classes:
    """Sorted labels. Each is set against the rest or, if `paired`, against each other one."""

    labels: Array
    paired: bool = False

    def __post_init__(self) -> None:
        require_array("the classes", self.labels, (None,), "biufUSOmM")
        require(len(self.labels) > 1 + self.paired, "two classes, and three for pairs")
        require(rises(self.labels), "its classes in order, each once")

    @property
    def n_problems(self) -> int:
        """The number of binary problems. Two classes make one."""
        count = len(self.labels)
        return count * (count - 1) // 2 if self.paired or count == 2 else count

    @property
    def n_scores(self) -> int:
        """The number of scores of a row. Two classes share one."""
        return 1 if len(self.labels) == 2 else len(self.labels)

    @cached_property
    def pairs(self) -> Array | None:
        """Each problem's positive and negative class: (1, 0), (2, 0), …, (2, 1), …"""
        return np.column_stack(np.triu_indices(len(self.labels), 1)[::-1]) if self.paired else None

    def scores(self, values: Array) -> Array:
        """Return a score for each class, or for the second of two, from the problems' values."""
        if self.pairs is None:
            return values
        return Votes(len(values), len(self.labels)).add(values, self.pairs).scores()

    def coupled(self, values: Array) -> Array:
        """Return each class's log-probability from the values of the pairs."""
        assert self.pairs is not None
        return Coupling(len(values), len(self.labels)).add(values, self.pairs).scores()


class Coupling:
    """Log-probabilities from pairs, by the rule of Price and others (1995).

    A margin of 1 is taken for odds of e², which a link then corrects.
    """

    def __init__(self, n_rows: int, n_classes: int) -> None:
        self.against = np.zeros((n_rows, n_classes))

    def add(self, values: Array, pairs: Array) -> "Coupling":
        """Count values shaped (n_rows, n_pairs), for pairs given as (positive, negative)."""
        _add_odds(np.ascontiguousarray(values), np.array(pairs, int), self.against)
        return self

    def scores(self) -> Array:
        """Return an array shaped (n_rows, n_classes)."""
        return -np.log1p(self.against)


class Votes:
    """Class scores from pairs: the pairs won, plus under a third that grows with the margins.

    This is the rule of scikit-learn's `OneVsOneClassifier`, so the margins only break ties.
    """

    def __init__(self, n_rows: int, n_classes: int) -> None:
        self.wins, self.margins = np.zeros((2, n_rows, n_classes))

    def add(self, values: Array, pairs: Array) -> "Votes":
        """Count values shaped (n_rows, n_pairs), for pairs given as (positive, negative)."""
        _count(np.ascontiguousarray(values), np.array(pairs, int), self.wins, self.margins)
        return self

    def scores(self) -> Array:
        """Return an array shaped (n_rows, n_classes)."""
        return self.wins + self.margins / (3.0 * (np.abs(self.margins) + 1.0))


@jit
def _count(values: Array, pairs: Array, wins: Array, margins: Array) -> None:
    for i in range(len(values)):
        for k in range(len(pairs)):
            positive, negative, value = pairs[k, 0], pairs[k, 1], values[i, k]
            wins[i, positive] += value > 0.0
            wins[i, negative] += value <= 0.0
            margins[i, positive] += value
            margins[i, negative] -= value


@jit
def _add_odds(values: Array, pairs: Array, against: Array) -> None:
    for i in range(len(values)):
        for k in range(len(pairs)):
            odds = np.exp(min(max(2.0 * values[i, k], -_MOST_LOG_ODDS), _MOST_LOG_ODDS))
            against[i, pairs[k, 0]] += 1.0 / odds
            against[i, pairs[k, 1]] += odds
