"""What candidates make of rows that they were not trained on."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.tuning.folds import Fold


class Need(IntEnum):
    """The least that a scorer must know of each held-out row. More will always do."""

    CORRECT = 0  # Booleans, shaped (n_candidates, n_rows).
    CLASS = 1  # Predicted class codes, of the same shape.
    VALUES = 2  # Decision values, shaped (n_candidates, n_rows, n_problems).
    ODDS = 3  # The same for a link: pairs of classes are coupled, and do not vote.


class HeldOutScores(NamedTuple):
    """The outcomes of some candidates on all the held-out rows of one fold.

    For leave-one-out `fold` is None, and the rows are all those of positive weight, in order.
    A candidate that could not be fitted is marked in `failed`, or has NaN among its values.
    Candidates that are all the same model may share one row of outcomes.
    """

    fold: Fold | None
    candidates: slice | Array
    outcomes: Array  # In one of the forms of `Need`.
    failed: Array | None = None
    # Numbers, one for each candidate, whose means over the folds join `cv_results_`.
    details: dict[str, Array] | None = None


def predicted_codes(values: Array) -> Array:
    """Return the winning class, from decision values whose last axis runs over the problems."""
    if values.shape[-1] == 1:
        return (values[..., 0] > 0).view(np.int8)
    return values.argmax(axis=-1)


def reduce_outcomes(outcomes: Array, codes: Array, need: Need) -> Array:
    """Keep of `outcomes` only what is needed. `codes` are the true classes of their rows."""
    if need < Need.VALUES and outcomes.ndim == 3:
        outcomes = predicted_codes(outcomes)
    if need is Need.CORRECT and outcomes.dtype != bool:
        outcomes = outcomes == codes.astype(outcomes.dtype)
    return outcomes


class KeptValues(NamedTuple):
    """The decision values of some candidates on some held-out rows, kept for a link."""

    candidates: Array
    rows: Array
    values: Array


def winners(scores: Array) -> Array:
    """Return the position of each row's class, from what `decision_function` gave."""
    return predicted_codes(scores.reshape(len(scores), -1))
