"""Split classes into binary problems."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.tuning.targets import Targets

MULTI_CLASS = ("ovr", "ovo")
_SIGNS = np.array([-1.0, 1.0])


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
        return _SIGNS.take(pick(targets.codes, rows) == self.positive)


def problem_targets(split: BinarySplit, targets: Targets, rows: Array | None) -> Array:
    """Return the split's signs or, for a numeric target, its values.

    They are copied, since read-only or strided ones would make the solvers compile again.
    """
    return targets.codes.copy() if targets.is_numeric else split.signs(targets, rows)


def binary_splits(targets: Targets, multi_class: str) -> list[BinarySplit]:
    """Return the binary problems. Pairs are in the order (0, 1), (0, 2), …, the later positive."""
    if multi_class == "ovo" and targets.n_problems > 1:
        return [BinarySplit(b, a) for a, b in combinations(range(targets.n_problems), 2)]
    return [BinarySplit(targets.positive_class(k)) for k in range(targets.n_problems)]


def pick(values: Array, rows: Array | None) -> Array:
    """Return the entries of the rows that `BinarySplit.rows` gave."""
    return values if rows is None else values[rows]
