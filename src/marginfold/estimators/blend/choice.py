"""From held-out scores to the members of a blend and their shares."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from marginfold.estimators.blend.candidates import Candidate
from marginfold.estimators.blend.pieces import Fit
from marginfold.estimators.blend.tasks import Task
from marginfold.runtime.arrays import Array
from marginfold.svm.problem import Loss
from marginfold.tuning.calibration import Calibration, Prior

# In nats. It makes similar members share the weight, which a few rows cannot settle.
_SPREAD = 4.0
# Views err in different ways, so they gain more from sharing.
_SPREAD_OF_VIEWS = 30.0
# A learnt number flatters the held-out log-likelihood by about this much.
_FLATTERY = 1.0
# A member with less than this share is not worth its time.
_LEAST_SHARE = 0.08
# The linear SVM is kept unless it is worse by this many standard errors.
_CLEARLY = 1.0

# Scores calibrated values, given the numbers of their rows. Higher is better.
Judge = Callable[[Array, Array], float]


class Entry(NamedTuple):
    """One candidate at one loss, with its held-out scores and their fit to the truth."""

    candidate: Candidate
    loss: Loss
    params: dict[str, Any]
    scores: Array
    alone: Calibration
    merit: float
    fit: Fit | None = None  # To all rows, if that is known already.


class Choice(NamedTuple):
    """The result is Σ factor × the member's score + bias. `scores` are its held-out values."""

    members: list[Entry]
    factors: Array
    bias: Array
    scores: Array
    merit: float


def merit_of(values: Array, losses: Array, task: Task, held: Array, judge: Judge | None) -> float:
    """Return the user's score, or else minus the mean loss."""
    if judge is None:
        return -float(np.average(losses, weights=task.weights[held]))
    return judge(values, held)


def choose(finalists: list[Entry], task: Task, held: Array, judge: Judge | None) -> Choice:
    """Average the finalists, unless one alone is as good, and above all a linear one."""
    weights, n_rows = task.weights[held], len(task.weights)
    are_views = any(entry.candidate.view for entry in finalists)
    spread = _SPREAD_OF_VIEWS if are_views else _SPREAD

    def blend(members: list[Entry]) -> tuple[Choice, Calibration, float]:
        own = np.array([member.alone.factors[0] for member in members])
        scores = np.array([member.scores for member in members]) * own[:, None, None]
        charges = np.array([_FLATTERY * m.candidate.n_learnt * len(held) / n_rows for m in members])
        found = task.calibrate(scores, held, Prior(spread * (len(members) > 1), charges))
        shares = found.factors / (found.factors.sum() or 1.0)
        if len(members) > 1 and shares.min() < _LEAST_SHARE:
            return blend([member for k, member in enumerate(members) if k != shares.argmin()])
        if are_views:  # So strong a prior would also shrink the whole, and with it the confidence.
            found = task.calibrate(np.tensordot(shares, scores, 1)[None], held, Prior())
            found = found._replace(factors=found.factors * shares)
        values = np.tensordot(found.factors, scores, 1) + found.bias
        merit = merit_of(values, found.losses, task, held, judge)
        choice = Choice(members, found.factors * own, found.bias, values, merit)
        return choice, found, float(charges @ shares)

    mixed, found, flattery = blend(finalists)
    linear = [entry for entry in finalists if entry.candidate.function.is_linear]
    if linear and not are_views:
        simple, alone, _ = blend([max(linear, key=lambda entry: entry.merit)])
        gains = weights * (alone.losses - found.losses)
        if task.codes is None:  # Squared errors become nats of a normal likelihood.
            gains /= 2.0 * np.average(found.losses, weights=weights) + 1e-300
        as_good = gains.sum() - flattery <= _CLEARLY * np.sqrt(len(held)) * gains.std()
        if as_good if judge is None else simple.merit >= mixed.merit:
            mixed = simple
    singles = [blend([entry])[0] for entry in finalists] if judge is not None else []
    return max([mixed, *singles], key=lambda choice: choice.merit)
