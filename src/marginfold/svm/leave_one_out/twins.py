"""Identical rows as one, and what leaving out one of them does to it."""

import numpy as np

from marginfold.rows.products import fingerprints
from marginfold.rows.records import Rows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit
from marginfold.svm.leave_one_out.tableau import Folds, Optimum

# A fold is the exact optimum for margins that differ from 1 by at most this share of the row's
# own effect on its score, and never by more than the second number.
_ACCURACY, _COARSEST = 1e-8, 3e-6


def merge_twins(rows: Rows, targets: Array, optimum: Optimum) -> tuple[Optimum, Array]:
    """Let the first of identical rows carry the β and bounds of all. Return it for each."""
    keys = fingerprints(rows) + 1j * (optimum.residuals + 4.0 * targets)
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    leaders = firsts[groups]
    beta, lower, upper = (
        np.bincount(leaders, part, len(targets))
        for part in (optimum.beta, optimum.lower, optimum.upper)
    )
    return optimum._replace(beta=beta, lower=lower, upper=upper), leaders


@fast_jit
def describe_folds(
    merged: Optimum, alone: Optimum, left_out: Array, leaders: Array, norms: Array
) -> Folds:
    """Return the folds of the rows `left_out`, whose `leaders` carry them in `merged`."""
    parts, scale = np.empty((4, len(left_out))), 0.0
    for norm in norms:
        scale += norm / len(norms)
    for k in range(len(left_out)):
        i, leader = left_out[k], leaders[k]
        beta, total = alone.beta[i], merged.beta[leader]
        # The twins keep their own room. The row's β stays, and its copy cancels it.
        fall = (total - merged.lower[leader]) - (beta - alone.lower[i])
        rise = (merged.upper[leader] - total) - (alone.upper[i] - beta)
        parts[0, k] = beta
        parts[1, k] = total - (fall if fall > 0.0 else 0.0)
        parts[2, k] = total + (rise if rise > 0.0 else 0.0)
        parts[3, k] = min(_ACCURACY * (abs(beta) * scale + 1e-6), _COARSEST)
    return Folds(leaders, parts[0], parts[1], parts[2], parts[3])
