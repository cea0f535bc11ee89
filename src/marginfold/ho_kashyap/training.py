"""Run the rule on one training set: to its end, or keeping every iteration."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from marginfold.ho_kashyap.basis import Basis
from marginfold.ho_kashyap.iteration import STALLED, Lanes, advance, start_lanes
from marginfold.runtime.arrays import Array


class Rule(NamedTuple):
    """The settings of the iteration."""

    max_iter: int
    learning_rate: float


class Trained(NamedTuple):
    """One classifier for each problem, and how its training ended."""

    coef: Array
    intercept: Array
    n_iter: Array
    outcomes: list[str]  # "separated", "not separable", "converged" or "max_iter".


def train(basis: Basis, positive: Array, alpha: float, rule: Rule, stop_early: bool) -> Trained:
    """Train one classifier for each column of `positive`, which marks the rows of its class."""
    n_problems = positive.shape[1]
    lanes = _lanes(basis, positive, np.array([alpha]))
    coordinates = np.empty_like(lanes.sums)
    n_iter = np.full(n_problems, rule.max_iter)
    outcomes = np.empty(n_problems, dtype=object)

    def run(count: int, watch: bool) -> int:
        return advance(basis.factors, lanes, rule.learning_rate, count, watch=watch, record=False)[
            0
        ]

    n_done = 0
    if not stop_early:
        n_done = rule.max_iter - 1
        run(n_done, watch=False)
    running = np.arange(n_problems)
    while len(running):
        n_done += run(rule.max_iter - n_done, watch=True)
        # The step is the sum of the signed rows, each weighted by how far it falls short of its
        # margin. If that vanishes with no ridge, no direction is positive on every row.
        stalled = lanes.steps <= 2 * rule.learning_rate * STALLED * lanes.wrong
        outcomes[running] = "max_iter"
        outcomes[running[stalled]] = "converged" if alpha else "not separable"
        outcomes[running[lanes.wrong == 0]] = "separated"
        coordinates[:, running], n_iter[running] = lanes.coordinates, n_done
        going_on = (outcomes[running] == "max_iter") & (n_done < rule.max_iter)
        running, lanes = running[going_on], lanes.select(going_on)
    return Trained(*basis.model(coordinates), n_iter, outcomes.tolist())


def trajectory(
    basis: Basis, positive: Array, alphas: Array, rule: Rule, n_at_once: int
) -> Iterator[tuple[range, Array]]:
    """Yield runs of iterations, counted from 0, and their coordinates.

    These are shaped (n_iterations, rank, n_alphas, n_problems). Once the iteration has settled, a
    last item holds one set of coordinates for all the iterations that remain.
    """
    lanes = _lanes(basis, positive, alphas)
    for start in range(0, rule.max_iter, n_at_once):
        wanted = min(n_at_once, rule.max_iter - start)
        n_done, history = advance(
            basis.factors, lanes, rule.learning_rate, wanted, watch=False, record=True
        )
        history = history.reshape(n_done, -1, len(alphas), positive.shape[1])
        yield range(start, start + n_done), history
        if n_done < wanted:
            yield range(start + n_done, rule.max_iter), history[-1:]
            return


def first_targets(basis: Basis, positive: Array) -> Array:
    """Return the signs times margins of 1, scaled like the rows of the basis."""
    roots = basis.roots[:, None]
    return np.where(positive[basis.rows], roots, -roots)


def _lanes(basis: Basis, positive: Array, alphas: Array) -> Lanes:
    targets = np.tile(first_targets(basis, positive), len(alphas))
    shrinkage = np.repeat(basis.shrinkage(alphas), positive.shape[1], axis=1)
    return start_lanes(basis.factors, targets, shrinkage)
