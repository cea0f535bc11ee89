"""Gather held-out values, shaped (n_candidates, n_rows), from one binary problem at a time."""

import numpy as np

from marginfold.estimators.svm.multi_class import BinarySplit
from marginfold.models.classes import Coupling, Votes
from marginfold.runtime.arrays import Array
from marginfold.tuning.held_out import Need


def new_tally(
    shape: tuple[int, int], n_problems: int, has_pairs: bool, need: Need
) -> "_Scores | _Winner | _PairScores":
    """Return the smallest tally whose outcomes meet the need. Two classes make one problem."""
    if has_pairs:
        return _PairScores(shape, n_problems, pair_rule(need))
    return _Winner(shape) if need < Need.VALUES and n_problems > 1 else _Scores(shape, n_problems)


def pair_rule(need: Need) -> type[Votes | Coupling]:
    """Return what makes the scores of classes from the values of pairs."""
    return Coupling if need is Need.ODDS else Votes


class _Scores:
    """Keeps the values of each class against the rest."""

    def __init__(self, shape: tuple[int, int], n_problems: int) -> None:
        self.scores = np.zeros((*shape, n_problems))

    def add(self, values: Array, split: BinarySplit) -> None:
        self.scores[:, :, min(split.positive, self.scores.shape[2] - 1)] = values

    def outcomes(self) -> Array:
        return self.scores


class _Winner:
    """Keeps only the best class so far, so that memory does not grow with the classes."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.best, self.codes = np.full(shape, -np.inf), np.zeros(shape, np.intp)

    def add(self, values: Array, split: BinarySplit) -> None:
        self.codes[values > self.best] = split.positive
        np.maximum(self.best, values, out=self.best)

    def outcomes(self) -> Array:
        return self.codes


class _PairScores:
    """Keeps the votes of pairs."""

    def __init__(
        self, shape: tuple[int, int], n_classes: int, rule: type[Votes | Coupling]
    ) -> None:
        self.shape, self.votes = shape, rule(shape[0] * shape[1], n_classes)

    def add(self, values: Array, split: BinarySplit) -> None:
        self.votes.add(values.reshape(-1, 1), np.array([split]))

    def outcomes(self) -> Array:
        return self.votes.scores().reshape(*self.shape, -1)
