"""Set a threshold on the scores of held-out normal rows, for a given rate of false alarms."""

import math

import numpy as np
from scipy.special import bdtr

from marginfold.runtime.arrays import Array

# The chance, over training sets, that false alarms come more than twice as often as was asked.
_RISK = 0.02


def alarm_threshold(scores: Array, rate: float) -> float:
    """Return the score that new normal rows exceed at about this rate, or less often."""
    n, falling = len(scores), np.sort(scores)[::-1]
    ranks = np.arange(math.floor(rate * (n + 1)))
    # The share of new rows beyond the k-th highest of n scores follows a beta distribution.
    if safe := np.count_nonzero(bdtr(ranks, n, min(1.0, 2 * rate)) <= _RISK):
        return float(falling[safe - 1])
    # Too few rows to see so far. Go on from the highest, as if the top quarter fell exponentially.
    top = falling[: n // 4 + 2]
    decay = np.mean(top[:-1] - top[-1]) if n > 1 else 0.0
    decay *= 1 + 1 / math.sqrt(len(top))  # Its own standard error.
    return float(falling[0] + decay * max(0.0, math.log(-math.log(_RISK) / (2 * rate * n))))
