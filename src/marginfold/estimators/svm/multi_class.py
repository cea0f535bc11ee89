"""Split classes into binary problems, and turn their decision values into class scores."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from marginfold.estimators.labels import Targets
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import jit

MULTI_CLASS = ("ovr", "ovo")


class BinarySplit(NamedTuple):
    """A class, as its code, against one other or, for None, against the rest."""

    positive: int
    negative: int | None = None

    def rows(self, targets: Targets, weights: Array) -> Array | None:
        """Return the rows that take part, or None for all of them."""
        if self.negative is None:
            return None
        takes_part = (targets.codes == self.positive) | (targets.codes == self.negative)
        return (takes_part & (weights > 0.0)).nonzero()[0]

    def signs(self, targets: Targets, rows: Array | None) -> Array:
        """Return ±1 for those rows."""
        return np.where(pick(targets.codes, rows) == self.positive, 1.0, -1.0)


def binary_splits(targets: Targets, multi_class: str) -> list[BinarySplit]:
    """Return the binary problems. Pairs are in the order (0, 1), (0, 2), …, the later positive."""
    if multi_class == "ovo" and targets.n_problems > 1:
        return [BinarySplit(b, a) for a, b in combinations(range(targets.n_problems), 2)]
    return [BinarySplit(targets.positive_class(k)) for k in range(targets.n_problems)]


def pick(values: Array, rows: Array | None) -> Array:
    """Return the entries of the rows that `BinarySplit.rows` gave."""
    return values if rows is None else values[rows]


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
