"""Choose on held-out scores how they become events: the merging, the odds and the threshold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from marginfold.events.decoding import Candidates, Path, Peaks
from marginfold.events.marks import Events
from marginfold.events.matching import OVERLAP, match
from marginfold.runtime.arrays import Array
from marginfold.tuning.calibration import Prior, calibrate

# Gaps between peaks, in frames.
_GAPS = (3, 5, 8, 12, 16, 24, 32, 48, 64)
# A path's levels, and its costs for a switch as shares of the frames in a usual event.
_LEVELS, _COSTS = (0.0, -0.3, 0.3), (0.06, 0.02, 0.15)
# Looser and tighter overlaps count too, so that a few marks can tell rules apart.
_OVERLAPS = (0.25, 0.5, 0.7)
# The same for points: each tolerance is half the last, and counts this much less.
_TIGHTER, _LEAST_TOLERANCE = 0.5, 3.0
# In log-odds. Counts are blurred by this, which centres the threshold in any empty range.
_BLUR = 0.5


class Truth(NamedTuple):
    """The marks of some held-out frames. One false alarm there stands for `weight` in all.

    A point is looked for within `tolerance` at most.
    """

    marks: Events
    tolerance: float
    weight: float

    @property
    def length(self) -> float:
        """The usual length of a mark, which is 0 for points."""
        return float(np.median(self.marks.end - self.marks.start))

    def hits(
        self, found: Candidates, ranks: Array, tolerance: float, overlap: float = OVERLAP
    ) -> Array:
        """Return each candidate's mark, or -1. A peak is given the usual length."""
        half = np.where(found.end > found.start, 0.0, self.length / 2)
        events = Events(found.start - half, found.end + half, ranks, ranks)
        return match(events, self.marks, tolerance, overlap)

    def merit(self, found: Candidates) -> float:
        """Return the average precision, over looser and tighter matches."""
        ranks = found.evidence.sum(axis=0)
        if self.length:
            tests = [(self.tolerance, overlap) for overlap in _OVERLAPS]
            weights: Array = np.ones(len(tests))
        else:
            halvings = np.arange(max(1, np.log2(self.tolerance / _LEAST_TOLERANCE)))
            tests, weights = (
                [(self.tolerance / 2**k, OVERLAP) for k in halvings],
                _TIGHTER**halvings,
            )
        order, precisions = np.argsort(-ranks, kind="stable"), []
        for test in tests:
            hits = self.hits(found, ranks, *test)[order] >= 0
            right, wrong = hits.cumsum(), self.weight * (~hits).cumsum()
            precisions.append((right / (right + wrong))[hits].sum() / len(self.marks.start))
        return float(np.average(precisions, weights=weights))


def peak_rules(marks: Events, hop: int, gap: float | None, thorough: bool) -> list[Peaks | Path]:
    """Return the gaps worth trying, the likeliest first: a little under that of close marks."""
    if gap is not None:
        return [Peaks(gap)]
    length = np.median(marks.end - marks.start)
    close = 0.7 * np.quantile(np.diff(marks.centre), 0.05) if len(marks.start) > 1 else np.inf
    likeliest = float(np.clip(close, _GAPS[0] * hop, max(16 * hop, length)))
    others = sorted((float(n * hop) for n in _GAPS), key=lambda gap: abs(np.log(gap / likeliest)))
    return [Peaks(gap) for gap in [likeliest, *others[: 4 * thorough]]]


def path_rules(marks: Events, hop: int, thorough: bool) -> list[Peaks | Path]:
    """Return the levels and costs worth trying, the likeliest first."""
    short, usual, long = np.quantile(np.maximum(marks.end - marks.start, hop), [0.1, 0.4, 0.9])
    return [
        Path(level, float(cost * usual / hop), float(short), float(long))
        for level in _LEVELS
        for cost in _COSTS[: 3 if thorough else 1]
    ]


def best_of(merits: Sequence[float], n_marks: int) -> int:
    """Return the first that is as good as the best, to within a part of its standard error."""
    best = max(merits)
    slack = 0.25 * np.sqrt(best * (1.0 - min(best, 1.0)) / n_marks) + 1e-3
    return next(k for k, merit in enumerate(merits) if merit >= best - slack)


def tolerance_of(truth: Truth, found: Candidates, window: int) -> float:
    """Return how near to a point is near enough: half a window, or as far as marks stray."""
    if truth.length:
        return truth.tolerance
    owners = truth.hits(found, found.evidence[0], truth.tolerance)
    misses = np.abs(found.start - truth.marks.start[owners])[owners >= 0]
    stray = 3.0 * np.quantile(misses, 0.75) if len(misses) else 0.0
    return float(min(truth.tolerance, max(window / 2, stray)))


def odds_of(truth: Truth, found: Candidates, tolerance: float) -> tuple[Array, float, float]:
    """Return the factors and bias of a candidate's log-odds, and the threshold with the best F1."""
    hits = truth.hits(found, found.evidence.sum(axis=0), tolerance) >= 0
    # Two imagined candidates, one on each margin, set the odds if all others are right or wrong.
    margins = np.zeros((len(found.evidence), 2))
    margins[0] = -1.0, 1.0
    evidence, hits = np.hstack([found.evidence, margins]), np.append(hits, [False, True])
    weights = np.where(hits, 1.0, truth.weight)
    fit = calibrate(evidence[:, :, None], hits.astype(int), weights, Prior(ridge=0.02))
    odds, bias = fit.factors @ evidence + fit.bias[0], float(fit.bias[0])
    cuts = np.linspace(-3.0, 2.0, 51)
    kept = [expit((odds - cut) / _BLUR * 2) * weights for cut in cuts]
    f1 = [own[hits].sum() / (own.sum() + len(truth.marks.start)) for own in kept]
    return fit.factors, bias, float(expit(cuts[np.argmax(f1)]))
