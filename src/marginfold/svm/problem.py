"""The one problem that every solver solves, and its solution.

With targets t, residuals rᵢ = tᵢ − w·xᵢ − b, and b not penalised:

    dual    D = Σ gᵢ(βᵢ) − ½‖v‖²,  v = Σ βᵢxᵢ,  lowerᵢ ≤ βᵢ ≤ upperᵢ,  Σ βᵢ = total
    primal  P = ½‖w‖² + total × b + Σ max over βᵢ of [gᵢ(βᵢ) − βᵢ(w·xᵢ + b)]
    where   gᵢ(β) = tᵢβ − ε|β| − ½ diagonalᵢ β²

Without an intercept, b = 0 and the sum is free. A held-out row has the bounds [0, 0], and a
screened row [a, a]. Targets are of the order of 1, as tolerances and first guesses assume.
"""

from typing import NamedTuple

import numpy as np

from marginfold.runtime.arrays import Array


class Loss(NamedTuple):
    """What a row of weight 1 adds to the problem. `losses` makes them.

    Its β lies in [−fall × C, rise × C], its diagonal is softness / C, and it adds share × C to
    the total. A loss has an epsilon or a softness, never both.
    """

    C: float
    rise: float = 1.0
    fall: float = 0.0
    epsilon: float = 0.0
    softness: float = 0.0
    share: float = 0.0
    # The targets are ±1, and `rise` and `fall` change places for a row of −1.
    mirrored: bool = False
    # Stretching a plane that separates the classes removes the loss, whose slope is constant.
    stretches: bool = False
    # No row may be inside the margin, so there may be no solution.
    hard: bool = False


class Problem(NamedTuple):
    """A loss on some targets with their weights. The rows belong to the solver.

    `capacity` is the sum of the multipliers' ranges, or of 1 / diagonal if there is one.
    `null_objective` is the least P with w = 0.
    """

    targets: Array
    lower: Array
    upper: Array
    diagonal: Array
    total: float
    fit_intercept: bool
    row_weights: Array
    loss: Loss
    capacity: float
    null_objective: float


class Solution(NamedTuple):
    """A primal point and feasible multipliers, with their certificate. Also a warm start.

    `weights` is w and `dual_weights` is v, in the form that the rows use. `scores` is w·xᵢ for
    every row, held out or not, unless a path was asked for fewer. Both it and `intercept` refer to
    the rows as stored, centred.
    """

    beta: Array
    weights: Array
    dual_weights: Array
    scores: Array
    intercept: float
    dual: float
    gap: float
    n_iter: int = 0
    n_passes: float = 0.0
    n_screened: int = 0

    @property
    def relative_gap(self) -> float:
        """(P − D) / |P|, which is 1 while a hard margin is violated."""
        return relative_gap(self.gap, self.dual)


def relative_gap(gap: float, dual: float) -> float:
    """Return the gap as a share of the objective, at most 1."""
    return gap / max(abs(dual + gap), gap) if 0.0 < gap < np.inf else min(gap, 1.0)


class Settings(NamedTuple):
    """How to solve. `max_iter` counts Newton steps and coordinate sweeps."""

    tol: float = 1e-4
    max_iter: int = 100_000
    solver: str = "auto"
    screening: bool = True
    shrinking: bool = True


class Round(NamedTuple):
    """What a solver is asked to do before the next check of the gap. `number` counts from 0.

    `move` is how far the margins are expected to be from their optimum: 1 or more if unknown.
    `n_iter` counts the steps so far.
    """

    number: int
    tol: float
    max_iter: int
    move: float
    shrinking: bool
    n_iter: int


class Step(NamedTuple):
    """A solver's answer, not yet certified: β is within its bounds, but Σβ may be a little off.

    `settled` says that the solver thinks it has converged, or can get no further.
    """

    beta: Array
    weights: Array
    intercept: float
    n_iter: int
    n_passes: float
    settled: bool = True
