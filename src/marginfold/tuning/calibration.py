"""Fit held-out scores to the truth: a factor for each of some models, and a bias for each class.

With one model and two classes this is Platt's sigmoid. Scores are shaped (n_models, n_rows,
n_scores), with one score for two classes or for a number.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from marginfold.runtime.arrays import Array

_MOST_STEPS = 50
# Newton's method stops when less than this is left to gain, in nats over all rows.
_CLOSE_ENOUGH = 1e-3
# Keeps the biases of classes with no rows finite, and the system regular.
_TINY_RIDGE = 1e-2
# No real decision value is this low.
_NEVER = -1e30
# Values that differ by less than this share of their size, in single precision, are one value.
_ROUNDING = 1e-6


class Calibration(NamedTuple):
    """`factors` are not negative. `losses` holds each row's log-loss or squared error."""

    factors: Array
    bias: Array
    losses: Array


class Prior(NamedTuple):
    """In nats: `ridge` × factor² / 2 spreads the weight, and `charges` × factors holds it back."""

    ridge: float = 0.0
    charges: Array | float = 0.0


def calibrate(scores: Array, codes: Array, weights: Array, prior: Prior = Prior()) -> Calibration:  # noqa: B008
    """Minimise the log-loss of softmax(Σ factor × scores + bias).

    As in Platt's method, the classes together count two more rows that are of no class in
    particular, so that a few rows that are all right do not give certainty.
    """
    n_models, n_rows, n_scores = scores.shape
    n_classes, rows = max(n_scores, 2), np.arange(n_rows)
    doubts = (2.0 / n_classes / (np.bincount(codes, minlength=n_classes) + 2.0))[codes]
    truth = np.tile(doubts / (n_classes - 1), (n_classes, 1))
    truth[codes, rows] = 1.0 - doubts
    truth = truth[-n_scores:]  # The first of two classes has a score of 0.
    scores = np.ascontiguousarray(scores.transpose(0, 2, 1))
    flat = scores.reshape(n_models, -1)

    def evaluate(numbers: Array) -> tuple[float, Array, Array]:
        odds = (numbers[:n_models] @ flat).reshape(n_scores, -1) + numbers[n_models:, None]
        top = np.maximum(odds.max(axis=0), 0.0 if n_scores == 1 else -np.inf)
        totals = top + np.log(
            np.exp(odds - top).sum(axis=0) + (np.exp(-top) if n_scores == 1 else 0)
        )
        return float(weights @ (totals - (truth * odds).sum(axis=0))), odds - totals, totals

    def derivatives(log_shares: Array) -> tuple[Array, Array]:
        shares = np.exp(log_shares)
        excess, weighted = (shares - truth) * weights, shares * weights
        tilted, means = scores * weighted, np.vstack([(scores * shares).sum(axis=1), shares])
        hessian = -(means * weights) @ means.T
        hessian[:n_models, :n_models] += tilted.reshape(n_models, -1) @ flat.T
        hessian[:n_models, n_models:] += tilted.sum(axis=2)
        hessian[n_models:, :n_models] = hessian[:n_models, n_models:].T
        hessian[n_models:, n_models:] += np.diag(weighted.sum(axis=1))
        return np.append(flat @ excess.ravel(), excess.sum(axis=1)), hessian

    numbers = np.zeros(n_models + n_scores)
    ridges, charges = np.full(len(numbers), _TINY_RIDGE), np.zeros(len(numbers))
    ridges[:n_models], charges[:n_models] = prior.ridge + 1e-12, prior.charges
    best, log_shares, totals = evaluate(numbers)
    for _ in range(_MOST_STEPS):
        gradient, hessian = derivatives(log_shares)
        gradient += ridges * numbers + charges
        step = _bounded_step(hessian + np.diag(ridges), gradient, numbers, n_models)
        if -gradient @ step < _CLOSE_ENOUGH:
            break
        for length in 0.5 ** np.arange(30):
            trial = numbers + length * step
            loss, *found = evaluate(trial)
            if (loss := loss + trial @ (0.5 * ridges * trial + charges)) <= best:
                best, numbers, (log_shares, totals) = loss, trial, found
                break
    losses = -log_shares[codes, rows] if n_scores > 1 else np.where(codes, -log_shares[0], totals)
    return Calibration(numbers[:n_models], numbers[n_models:], losses)


class LinkTerms(NamedTuple):
    """scale × values + bias are log-odds. `values` are those given, made finite."""

    values: Array
    scale: float
    bias: Array


def link_terms(values: Array, codes: Array, weights: Array) -> LinkTerms:
    """Calibrate one model's values, of any scale, and hugely negative for a class not learnt."""
    known = values > _NEVER
    values = np.where(known, values, values.min(initial=0.0, where=known)).astype(np.float64)
    if not len(values):
        return LinkTerms(values, 1.0, np.zeros(values.shape[1]))
    # The ridges of `calibrate` suit numbers of about 1.
    centre = np.average(values, axis=0, weights=weights)
    spread = float((values - centre).std())
    spread = spread if spread > _ROUNDING * np.abs(centre).max() else np.inf
    found = calibrate((values - centre)[None] / spread, codes, weights / weights.mean())
    scale = float(found.factors[0] / spread)
    return LinkTerms(values, scale, found.bias - scale * centre)


def own_probabilities(values: Array, codes: Array, weights: Array | None) -> Array:
    """Return the probabilities of held-out rows, under a link that is fitted to those very rows."""
    terms = link_terms(values, codes, np.ones(len(codes)) if weights is None else weights)
    return probabilities(terms.scale * terms.values + terms.bias)


def probabilities(log_odds: Array) -> Array:
    """Return a column for each class."""
    return (
        expit(np.hstack([-log_odds, log_odds])) if log_odds.shape[1] == 1 else softmax(log_odds, 1)
    )


def fit_line(values: Array, y: Array, weights: Array, prior: Prior = Prior()) -> Calibration:  # noqa: B008
    """Minimise the squared error of Σ factor × values + bias, as a normal likelihood."""
    design = np.vstack([values[:, :, 0], np.ones(len(y))])
    n_models, weighted = len(values), design * weights
    noise = min(np.average(np.square(design[:-1] - y), 1, weights)) + 1e-12
    hessian = weighted @ design.T / noise + np.diag([prior.ridge + 1e-9] * n_models + [0.0])
    gradient = np.append(prior.charges + np.zeros(n_models), 0.0) - weighted @ y / noise
    numbers = _bounded_step(hessian, gradient, np.zeros(n_models + 1), n_models)
    return Calibration(numbers[:-1], numbers[-1:], np.square(numbers @ design - y))


def _bounded_step(hessian: Array, gradient: Array, numbers: Array, n_factors: int) -> Array:
    """Return Newton's step, holding at zero, one after another, the factors that would pass it."""
    free, step = np.ones(len(numbers), bool), np.zeros(len(numbers))
    while True:
        step[~free] = -numbers[~free]
        right = gradient[free] + hessian[free][:, ~free] @ step[~free]
        step[free] = -np.linalg.solve(hessian[free][:, free], right)
        ends = (numbers + step)[:n_factors]
        if ends.min() >= 0.0:
            return step
        free[ends.argmin()] = False
