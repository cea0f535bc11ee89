"""Count right predictions block by block, against labels as a new file spells them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from marginfold.runtime.arrays import Array
from marginfold.tables.text import look_up


@dataclass(frozen=True)
class Tally:
    """The labelled rows and the right predictions of each class, and labels of no class."""

    rows: Array
    right: Array
    n_unknown: int

    @classmethod
    def empty(cls, n_classes: int) -> "Tally":
        """Return the tally of no rows."""
        return cls(np.zeros(n_classes, int), np.zeros(n_classes, int), 0)

    @classmethod
    def of(cls, labels: Array, predicted: Array, classes: Array) -> "Tally":
        """Compare labels, in which None is missing, with positions in `classes`."""
        codes, distinct = pd.factorize(labels)
        truth = look_up(map(str, distinct), [str(label) for label in classes])[codes[codes >= 0]]
        rows = np.bincount(truth + 1, minlength=len(classes) + 1)
        right = np.bincount(truth[truth == predicted[codes >= 0]], minlength=len(classes))
        return cls(rows[1:], right, int(rows[0]))

    def __add__(self, other: "Tally") -> "Tally":
        n_unknown = self.n_unknown + other.n_unknown
        return Tally(self.rows + other.rows, self.right + other.right, n_unknown)

    @property
    def n_labelled(self) -> int:
        """The number of rows that had a label."""
        return int(self.rows.sum()) + self.n_unknown

    @property
    def accuracy(self) -> float:
        """The share of labelled rows predicted rightly."""
        return float(self.right.sum() / self.n_labelled)

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that occurred."""
        return float(np.mean(self.right[self.rows > 0] / self.rows[self.rows > 0]))
