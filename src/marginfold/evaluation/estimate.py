"""How a classifier fared on rows that it had not seen, as counts that add up block by block."""

from dataclasses import dataclass, replace

import numpy as np

from marginfold.evaluation.chances import Chances
from marginfold.evaluation.interval import effective_size, shared_training_factor, wilson
from marginfold.runtime.arrays import Array
from marginfold.tuning.structure import Units

# Units are pooled by their number or hash. Pools are as independent of each other as units are.
N_POOLS = 4093


@dataclass(frozen=True)
class Estimate:
    """Counts of answers, and the figures that follow from them.

    Attributes
    ----------
    classes : array of shape (n_classes,)
        The sorted labels.
    confusion : array of shape (n_classes, n_classes)
        Counts of rows, by true class and then by predicted class.
    pools : array of shape (2, n_pools)
        The right rows and all the rows of each pool of related rows.
    in_sequence : bool
        Whether each pool is a stretch of rows that follows the last.
    n_unknown : int
        The rows whose label is none of the classes. They count as wrong.
    cross_validated : bool
        Whether the answers came from models of folds, which stand in for the model of all rows.
    chances : Chances or None
        The probabilities, if the model gave any.
    """

    classes: Array
    confusion: Array
    pools: Array
    in_sequence: bool
    n_unknown: int
    cross_validated: bool
    chances: Chances | None = None

    @classmethod
    def of(
        cls,
        classes: Array,
        truth: Array,
        predicted: Array,
        units: Units | None = None,
        cross_validated: bool = False,
    ) -> "Estimate":
        """Count positions in `classes`, with a truth of -1 for none."""
        n = len(classes)
        cells = np.bincount((truth.astype(np.intp) + 1) * n + predicted, minlength=(n + 1) * n)
        pools = np.zeros((2, N_POOLS), int)
        if units is not None:
            pool = (units.numbers % N_POOLS).astype(np.intp)
            pools[:] = [np.bincount(p, minlength=N_POOLS) for p in (pool[truth == predicted], pool)]
        confusion, n_unknown = cells[n:].reshape(n, n), int(cells[:n].sum())
        in_sequence = units is not None and units.in_sequence
        return cls(classes, confusion, pools, in_sequence, n_unknown, cross_validated)

    @classmethod
    def empty(cls, classes: Array) -> "Estimate":
        """Return the counts of no rows."""
        return cls.of(classes, np.zeros(0, int), np.zeros(0, int))

    def with_chances(self, truth: Array, probabilities: Array | None) -> "Estimate":
        """Add the probabilities of the rows that were counted."""
        if probabilities is None:
            return self
        return replace(self, chances=Chances.of(truth, probabilities))

    def __add__(self, other: "Estimate") -> "Estimate":
        ours, theirs = self.chances, other.chances
        return replace(
            self,
            confusion=self.confusion + other.confusion,
            pools=self.pools + other.pools,
            in_sequence=self.in_sequence or other.in_sequence,
            n_unknown=self.n_unknown + other.n_unknown,
            chances=ours + theirs if ours and theirs else ours or theirs,
        )

    @property
    def counts(self) -> Array:
        """The number of rows in each class."""
        return self.confusion.sum(axis=1)

    @property
    def n_rows(self) -> int:
        """The number of rows that were counted."""
        return int(self.confusion.sum()) + self.n_unknown

    @property
    def accuracy(self) -> float:
        """The share of rows predicted rightly."""
        return float(self.confusion.trace() / self.n_rows)

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% interval for the accuracy: Wilson's, at the effective number of rows."""
        n = effective_size(self.confusion.trace(), self.n_rows, self.pools, self.in_sequence)
        if self.cross_validated:
            n /= shared_training_factor(n, self.in_sequence)
        return wilson(self.accuracy, n)

    @property
    def shown_interval(self) -> tuple[float, float]:
        """The interval rounded outwards to 0.1%, so that it never reads as certainty."""
        low, high = self.interval
        return float(np.floor(low * 1e3)) / 1e3, float(np.ceil(high * 1e3)) / 1e3

    @property
    def recalls(self) -> Array:
        """The share of each class that was recognised, or NaN if it had no rows."""
        return self.confusion.diagonal() / np.where(self.counts > 0, self.counts, np.nan)

    @property
    def precisions(self) -> Array:
        """The share of each answer that was right, or NaN if it was never given."""
        called = self.confusion.sum(axis=0)
        return self.confusion.diagonal() / np.where(called > 0, called, np.nan)

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that had rows."""
        return float(np.nanmean(self.recalls))

    @property
    def majority_accuracy(self) -> float:
        """The accuracy of always answering with the largest class."""
        return float(self.counts.max() / self.n_rows)

    @property
    def uneven(self) -> bool:
        """Whether the classes differ enough in size for accuracy alone to mislead."""
        return bool(self.counts.max() >= 1.5 * self.counts.min())
