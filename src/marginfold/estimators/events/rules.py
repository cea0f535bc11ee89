"""Choose on held-out scores how they become events: the merging, the odds and the threshold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from marginfold.events.decoding import Candidates, Path, Peaks
from marginfold.events.marks import Events
from marginfold.events.matching import OVERLAP, match
from marginfold.features.traces import FRAMES_IN_WINDOW
from marginfold.runtime.arrays import Array
from marginfold.tuning.calibration import Prior, calibrate

# In frames: the least and the greatest gap between peaks, and a pause that a path cannot see.
_GAPS, ADJOINING = (4.0, 64.0), 2
# A path's levels, and its costs for a switch as shares of the frames in a usual event.
_LEVELS, _COSTS = (0.0, -0.3, 0.3), (0.06, 0.02, 0.15)
# Looser and tighter overlaps count too, so that a few marks can tell rules apart.
_OVERLAPS = (0.25, 0.5, 0.7, 0.9)
# The same for points: each tolerance is half the last, and counts this much less.
_TIGHTER, _LEAST_TOLERANCE = 0.6, 6.0
# Three quarters of random guesses lie within about this share of the loosest tolerance, or more.
_BY_CHANCE = 0.5
# Imagined false alarms weigh this share of the events that were found.
_IMAGINED = 0.05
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
        """Return the mean of the average precision and the best F1, in loose and tight matches."""
        tests = [(self.tolerance, overlap) for overlap in _OVERLAPS]
        if not self.length:
            halvings = np.arange(max(1, np.log2(self.tolerance / _LEAST_TOLERANCE)))
            tests = [(self.tolerance / 2**k, OVERLAP) for k in halvings]
        ranks, n_marks, merits = found.evidence.sum(axis=0), len(self.marks.start), []
        for test in tests:
            hits = self.hits(found, ranks, *test)[np.argsort(-ranks, kind="stable")] >= 0
            right = hits.cumsum()
            called = right + self.weight * (~hits).cumsum()
            f1 = np.max(2 * right / (called + n_marks), initial=0.0)
            merits.append(((right / called)[hits].sum() / n_marks + f1) / 2)
        weights = None if self.length else _TIGHTER ** np.arange(len(tests))
        return float(np.average(merits, weights=weights))


def peak_rules(marks: Events, hop: int, gap: float | None) -> list[Peaks | Path]:
    """Return the gaps worth trying. First is a window, or a little under that of close marks."""
    if gap is not None:
        return [Peaks(gap)]
    close = 0.7 * np.quantile(np.diff(marks.centre), 0.05)
    usual = min(close, max(FRAMES_IN_WINDOW * hop, np.median(marks.end - marks.start)))
    wide = min(close, (1.5 if np.median(marks.end - marks.start) else 4) * usual)
    gaps = np.clip([usual, wide, 1.5 * usual, usual / 1.5], *np.multiply(_GAPS, hop))
    return [Peaks(gap) for gap in dict.fromkeys(gaps.tolist())]


def path_rules(marks: Events, hop: int) -> list[Peaks | Path]:
    """Return the levels and costs worth trying, the likeliest first."""
    lengths, pauses = np.maximum(marks.end - marks.start, hop), marks.start[1:] - marks.end[:-1]
    short, usual, long = np.quantile(lengths, [0.1, 0.4, 0.9]).tolist()
    usual = float(
        np.quantile(np.append(pauses[pauses > ADJOINING * hop], usual), 0.25).clip(max=usual)
    )
    long = np.inf if adjoin(marks, hop) else long
    return [Path(level, cost * usual / hop, short, long) for cost in _COSTS for level in _LEVELS]


def adjoin(marks: Events, hop: int) -> bool:
    """Say whether one kind of event often follows another with no background between them."""
    close = marks.start[1:] - marks.end[:-1] <= ADJOINING * hop
    return bool(np.sum(close & (np.diff(marks.label) != 0)) > 0.05 * len(close))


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
    stray = np.quantile(misses, 0.75) if len(misses) else np.inf
    if stray > _BY_CHANCE * truth.tolerance:  # Under a loose tolerance, guesses would look good.
        return min(truth.tolerance / 10, window / 2)
    return float(min(truth.tolerance, max(window / 2, 3.0 * stray)))


def odds_of(
    truth: Truth, found: Candidates, failures: Array, tolerance: float
) -> tuple[Array, float, float]:
    """Return the factors and bias of a candidate's log-odds, and the threshold with the best F1."""
    hits = truth.hits(found, found.evidence.sum(axis=0), tolerance) >= 0
    # Imagined candidates set the odds where the real ones are all right, or all wrong.
    n_imagined, success = failures.shape[1], np.eye(len(failures), 1)
    evidence = np.hstack([found.evidence, success, failures])
    weights = np.where(hits, 1.0, truth.weight)
    weights = np.r_[weights, 1.0, np.full(n_imagined, max(1.0, _IMAGINED * hits.sum()))]
    hits = np.r_[hits, True, np.zeros(n_imagined, bool)]
    fit = calibrate(evidence[:, :, None], hits.astype(int), weights, Prior(ridge=0.02))
    odds, bias = fit.factors @ evidence + fit.bias[0], float(fit.bias[0])
    cuts = np.linspace(-3.0, 2.0, 51)
    kept = [expit((odds - cut) / _BLUR) * weights for cut in cuts]
    f1 = [own[hits].sum() / (own.sum() + len(truth.marks.start)) for own in kept]
    return fit.factors, bias, float(expit(cuts[np.argmax(f1)]))
