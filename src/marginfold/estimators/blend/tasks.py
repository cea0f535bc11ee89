"""What a blend is to predict, classes or a number, behind one interface."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from marginfold.estimators.svm.multi_class import binary_splits, pick
from marginfold.models.classes import Classes
from marginfold.models.link import Link
from marginfold.runtime.arrays import Array
from marginfold.svm.losses import hinge, least_squares, squared_hinge
from marginfold.svm.problem import Loss
from marginfold.tuning.calibration import Calibration, Prior, calibrate, fit_line
from marginfold.tuning.targets import Targets


class LossFamily(NamedTuple):
    """A loss for each C, with the parameters by which results name it."""

    params: dict[str, str | float]
    at: Callable[[float], Loss]


SQUARED = LossFamily({"loss": "squared"}, least_squares)


class Task(Protocol):
    """Targets for every row. `weights` have a mean of 1, and none is zero."""

    targets: Targets
    weights: Array
    units: Link  # From the values that are fitted to those that the user knows.
    codes: Array | None  # The rows' classes, if there are any.
    pairs: Classes | None  # The classes as pairs, if those are worth a try.
    losses: Sequence[LossFamily]
    # Kernel ridge must allow for this much noise, as a share of the signal.
    least_ridge: float
    # Multiples of the C that a learnt ridge stands for, if they are worth trying on few rows too.
    steps_of_C: Sequence[float]
    # A cell of this many rows costs about as much for each row as a boosted model does.
    rows_in_cell: int
    # Ridges for a view of few rows, as shares of its kernel's variance.
    ridges_of_views: Sequence[float]

    def kernel_losses(self, error: float) -> Sequence[LossFamily]:
        """Return the losses for a kernel whose ridge regression has this mean squared error."""
        return self.losses

    def problems(self, rows: Array, paired: bool) -> list[tuple[Array | None, Array]]:
        """Return, for each problem, which of the rows take part (None: all), and their targets."""

    def columns(self, rows: Array) -> Array:
        """Return the targets of some rows, with a column for each problem against the rest."""
        return np.column_stack([own for _, own in self.problems(rows, False)])

    def calibrate(self, scores: Array, rows: Array, prior: Prior) -> Calibration:
        """Fit held-out scores of these rows to their truth."""


class Classification(Task):
    """Classes, with the pinball loss at `taus` if those are given."""

    # Labels with no noise would take the ridge to zero, where a few hard rows decide the weights.
    least_ridge = 0.05
    steps_of_C = ()
    units = Link(1.0, np.zeros(1))
    rows_in_cell = 3300
    ridges_of_views = (0.01,)  # A choice among several, on few rows, was worse than none.
    # The squared hinge gives better probabilities than the hinge, but costs several times as much
    # if many rows are inside the margins: more than about this number.
    _FEW_INSIDE = 2500
    # Pairs grow as the square of the classes.
    _MOST_CLASSES_IN_PAIRS = 30

    def __init__(self, targets: Targets, taus: Sequence[float] | None = None) -> None:
        self.targets, self.codes = targets, targets.codes
        self.weights = targets.weights() / targets.weights().mean()
        few = 2 < len(targets.classes) <= self._MOST_CLASSES_IN_PAIRS
        self.pairs = Classes(targets.classes, paired=True) if few else None
        squared = LossFamily({"loss": "squared_hinge", "tau": 0.0}, squared_hinge)
        hinges = [
            LossFamily({"loss": "hinge", "tau": t}, partial(hinge, tau=t)) for t in taus or (0.0,)
        ]
        self.losses, self._taus = hinges if taus else [squared, *hinges], taus

    def kernel_losses(self, error: float) -> Sequence[LossFamily]:
        if self._taus:
            return self.losses
        inside = error * len(self.weights) * self.targets.n_problems
        return self.losses[:1] if inside <= self._FEW_INSIDE else self.losses[1:]

    def problems(self, rows: Array, paired: bool) -> list[tuple[Array | None, Array]]:
        own = self.targets._replace(codes=self.targets.codes[rows])
        splits = binary_splits(own, "ovo" if paired else "ovr")
        parts = [split.rows(own, pick(self.weights, rows)) for split in splits]
        return [(part, split.signs(own, part)) for split, part in zip(splits, parts, strict=True)]

    def calibrate(self, scores: Array, rows: Array, prior: Prior) -> Calibration:
        return calibrate(scores, self.targets.codes[rows], self.weights[rows], prior)


class Regression(Task):
    """A number, in units of its own spread about its mean."""

    codes = pairs = None
    losses = (SQUARED,)
    # Enough for a factorisation to be accurate, and for SMO to converge.
    least_ridge = 2e-3
    steps_of_C = (0.4, 1.0, 2.5)
    rows_in_cell = 330  # Every row is a support vector.
    ridges_of_views = (1e-4, 0.01, 0.1, 1.0)

    def __init__(self, targets: Targets) -> None:
        y, weights = targets.labels, targets.weights()
        mean = np.average(y, weights=weights, keepdims=True)
        spread = float(np.sqrt(np.average(np.square(y - mean), weights=weights))) or 1.0
        self.targets, self.weights = targets, weights / weights.mean()
        self.units, self.y = Link(spread, mean), (y - mean) / spread

    def problems(self, rows: Array, paired: bool) -> list[tuple[Array | None, Array]]:
        return [(None, self.y[rows])]

    def calibrate(self, scores: Array, rows: Array, prior: Prior) -> Calibration:
        return fit_line(scores, self.y[rows], self.weights[rows], prior)
