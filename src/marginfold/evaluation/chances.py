"""How good the probabilities were on rows that a classifier had not seen."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from marginfold.models.threshold import rarer
from marginfold.runtime.arrays import Array
from marginfold.tuning.folds import Truth
from marginfold.tuning.metrics import RANKING

# Past this many probabilities, an evenly thinned sample gives the ranking's figures.
_MOST_VALUES = 1 << 20


@dataclass(frozen=True)
class Chances:
    """The class codes and probabilities of every `step`th of `n_rows` rows, and the loss of all."""

    truth: Array
    probabilities: Array
    n_rows: int
    loss: float
    step: int = 1

    @classmethod
    def of(cls, truth: Array, probabilities: Array) -> "Chances":
        """Take the rows whose truth is not -1."""
        truth, probabilities = truth[truth >= 0], probabilities[truth >= 0]
        own = np.maximum(probabilities[np.arange(len(truth)), truth], np.finfo(float).eps)
        return cls(truth, probabilities, len(truth), -float(np.log(own).sum()))

    def __add__(self, other: "Chances") -> "Chances":
        step, n_rows = max(self.step, other.step), self.n_rows + other.n_rows
        while n_rows * self.probabilities.shape[1] > _MOST_VALUES * step:
            step *= 2
        parts = [
            (c.truth[:: step // c.step], c.probabilities[:: step // c.step]) for c in (self, other)
        ]
        truth, probabilities = map(np.concatenate, zip(*parts, strict=True))
        return Chances(truth, probabilities, n_rows, self.loss + other.loss, step)

    @cached_property
    def ranked(self) -> list[int]:
        """The classes whose ranking counts: the rarer of two, or else all that occur."""
        counts = np.bincount(self.truth, minlength=self.probabilities.shape[1])
        if np.count_nonzero(counts) < 2:
            return []
        return [rarer(counts)] if len(counts) == 2 else np.flatnonzero(counts).tolist()

    @cached_property
    def figures(self) -> dict[str, float]:
        """AUC and average precision, as means over `ranked`, and the log-loss. NaN is undefined."""
        each = [
            (self.probabilities[None, :, k, None], Truth(1 * (self.truth == k), 2))
            for k in self.ranked
        ]
        means = {
            name: float(np.mean([score(*one) for one in each] or math.nan))
            for name, score in RANKING.items()
        }
        return means | {"log_loss": self.loss / self.n_rows if self.n_rows else math.nan}
