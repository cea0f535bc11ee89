"""The one problem that every solver solves, and its solution.

With uᵢ = 1 − yᵢ(w·xᵢ + b), and b not penalised:

    primal  P = ½‖w‖² + Σ max(upperᵢ uᵢ, lowerᵢ uᵢ)
    dual    D = Σ αᵢ − ½‖v‖²,  v = Σ αᵢyᵢxᵢ,  lowerᵢ ≤ αᵢ ≤ upperᵢ,  Σ αᵢyᵢ = 0

Without an intercept, b = 0 and the last constraint goes. The bounds say everything else: hinge
[0, C], pinball [−τC, C], hard margin [0, ∞), a held-out row [0, 0], and a screened row [a, a].
"""

from typing import Any, NamedTuple

import numpy as np

from marginfold.runtime.arrays import Array


class Problem(NamedTuple):
    """Rows, their signs (±1, float64), and the bounds on their multipliers."""

    rows: Any
    signs: Array
    lower: Array
    upper: Array
    fit_intercept: bool


class Solution(NamedTuple):
    """A primal point and feasible multipliers, with their certificate. Also a warm start.

    `weights` is w and `dual_weights` is v, in the form that the rows use. `scores` is w·xᵢ for
    every row, held out or not. Both it and `intercept` refer to the rows as stored, centred.
    """

    alpha: Array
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
        """(P − D) / P, which is 1 while a hard margin is violated."""
        return self.gap / (self.dual + self.gap) if 0.0 < self.gap < np.inf else min(self.gap, 1.0)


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
    `n_iter` and `n_passes` count the work so far.
    """

    number: int
    tol: float
    null_objective: float
    max_iter: int
    move: float
    shrinking: bool
    n_iter: int
    n_passes: float


class Step(NamedTuple):
    """A solver's answer, not yet certified: α is within its bounds, but Σαy may be a little off.

    `settled` says that the solver thinks it has converged, or can get no further.
    """

    alpha: Array
    weights: Array
    intercept: float
    n_iter: int
    n_passes: float
    settled: bool = True


def bounds(row_weights: Array, C: float, tau: float) -> tuple[Array, Array]:
    """Return the lower and upper bounds for the pinball loss with these parameters."""
    if np.inf == C:
        return np.zeros(len(row_weights)), np.where(row_weights > 0.0, np.inf, 0.0)
    return row_weights * (-tau * C), row_weights * C
