"""Score rows that no fit learns from, as GridSearchCV does.

They are those of a class whose weight is 0, and those of weight 0 where scores ignore weights.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.tuning.folds import Fold
from marginfold.tuning.held_out import HeldOutScores, Need
from marginfold.tuning.search import Family
from marginfold.tuning.targets import Targets


def without_untrained(fold: Fold, fitted: Targets, scored: Targets) -> Fold:
    """Keep, of a fold's training rows, those that have a weight in a fit."""
    train = fold.train[fitted.sample_weights()[fold.train] > 0.0]
    return fold._replace(train=train, absent=scored.truth().absent(train))


class WithUntrained(Family):
    """A family that was made for the targets `fitted`, answering for the targets `scored`."""

    def __init__(self, family: Family, fitted: Targets, scored: Targets) -> None:
        self.family, self.grid, self.brief = family, family.grid, family.brief
        self.left_out_values_are_free = family.left_out_values_are_free
        self.places, self.n_classes = (
            scored.classes.searchsorted(fitted.classes),
            len(scored.classes),
        )
        self.trained, self.rows = fitted.sample_weights() > 0.0, scored.truth().present()

    def failure(self) -> Exception:
        """Return the family's own error."""
        return self.family.failure()

    def tasks(self, folds: list[Fold]) -> Sequence[Any]:
        """Pair each of the family's tasks with its fold."""
        return [(fold, task) for fold in folds for task in self._tasks_of(fold)]

    def held_out(self, task: Any, need: Need) -> Iterator[HeldOutScores]:
        """Yield values in which a class that was never fitted loses to all others."""
        fold, own_task = task
        for block in self.family.held_out(own_task, max(need, Need.VALUES)):
            yield block._replace(fold=fold, outcomes=self._widened(block.outcomes))

    def leave_one_out(self, need: Need) -> Iterator[HeldOutScores]:
        """Leaving out an untrained row changes nothing, so the fit to all rows answers for it."""
        trained, need = self.trained[self.rows], max(need, Need.VALUES)
        whole = Fold(0, self.rows[trained], self.rows[~trained], np.zeros(0, int))
        n_problems = len(self.places) if len(self.places) > 2 else 1
        untrained = np.empty((self.n_candidates, len(whole.test), n_problems))
        for task in self.family.tasks([whole]) if len(whole.test) else ():
            for block in self.family.held_out(task, need):
                untrained[block.candidates] = block.outcomes
        for block in self.family.leave_one_out(need):
            values = np.empty((len(block.outcomes), len(self.rows), n_problems))
            values[:, trained], values[:, ~trained] = block.outcomes, untrained[block.candidates]
            yield block._replace(outcomes=self._widened(values))

    def _tasks_of(self, fold: Fold) -> Sequence[Any]:
        absent = np.flatnonzero(np.isin(self.places, fold.absent))
        return self.family.tasks([fold._replace(absent=absent)])

    def _widened(self, values: Array) -> Array:
        if len(self.places) == self.n_classes:
            return values
        wide = np.full((*values.shape[:2], self.n_classes), -np.inf)
        wide[:, :, self.places] = values if values.shape[2] > 1 else values * [-1.0, 1.0]
        return wide
