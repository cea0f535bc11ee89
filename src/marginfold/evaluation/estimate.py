"""Held-out scores for every row, and the figures that follow from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from marginfold.evaluation.interval import accuracy_interval
from marginfold.runtime.arrays import Array


@dataclass(frozen=True)
class Estimate:
    """How each row fared under a model that had not seen it.

    Attributes
    ----------
    classes : array of shape (n_classes,)
        The sorted labels.
    y : array of shape (n_samples,)
        The true class of each row.
    scores : array of shape (n_samples, n_classes)
        Held-out scores, with two columns for two classes; -inf for a class that the fold lacked.
    groups : array of shape (n_samples,) or None
        The groups that the folds kept together, copies included.
    n_folds : int
        The number of outer folds.
    n_copies : int
        The rows that are copies of an earlier one.
    """

    classes: Array
    y: Array
    scores: Array
    groups: Array | None = None
    n_folds: int = 1
    n_copies: int = 0

    @cached_property
    def predictions(self) -> Array:
        """The held-out class of each row."""
        return self.classes[self.scores.argmax(axis=1)]

    @cached_property
    def confusion(self) -> Array:
        """Counts of rows, by true class and then by predicted class."""
        n = len(self.classes)
        cells = np.searchsorted(self.classes, self.y) * n + self.scores.argmax(axis=1)
        return np.bincount(cells, minlength=n * n).reshape(n, n)

    @property
    def counts(self) -> Array:
        """The number of rows in each class."""
        return self.confusion.sum(axis=1)

    @property
    def accuracy(self) -> float:
        """The share of rows predicted rightly."""
        return float(self.confusion.trace() / self.counts.sum())

    @cached_property
    def interval(self) -> tuple[float, float]:
        """A 95% interval for the accuracy."""
        return accuracy_interval(self.predictions == self.y, self.groups, self.n_folds > 1)

    @property
    def shown_interval(self) -> tuple[float, float]:
        """The interval rounded outwards to 0.1%, so that it never reads as certainty."""
        low, high = self.interval
        return float(np.floor(low * 1e3)) / 1e3, float(np.ceil(high * 1e3)) / 1e3

    @property
    def recalls(self) -> Array:
        """The share of each class that was recognised."""
        return self.confusion.diagonal() / self.counts

    @property
    def balanced_accuracy(self) -> float:
        """The mean of the recalls."""
        return float(self.recalls.mean())

    @property
    def majority_accuracy(self) -> float:
        """The accuracy of always answering with the largest class."""
        return float(self.counts.max() / self.counts.sum())

    @property
    def uneven(self) -> bool:
        """Whether the classes differ enough in size for accuracy alone to mislead."""
        return bool(self.counts.max() >= 1.5 * self.counts.min())
