"""Fit the SVMs that score frames, and score each frame by those that have not seen it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from marginfold.estimators.events.reel import Reel, Strip
from marginfold.estimators.svm.plain import SVMClassifier
from marginfold.events.model import Plane, Reference, Verifier
from marginfold.features.traces import Traces, features_at, n_features
from marginfold.runtime.arrays import Array
from marginfold.runtime.tasks import map_tasks

EVENT, BACKGROUND, UNCLEAR = 1, 0, -1
# In frames: so near to a point is the event, and from so far on the background.
_AT, _AWAY = 1.5, 3.5
# The SVM trains on so many values, and between so many rows.
_VALUES, _LEAST_ROWS, _MOST_ROWS = 1 << 21, 2000, 8000
# The verifier's rows and columns, which bound its time. A little blur lets in easier background.
_HARD_ROWS, _VERIFIER_COLUMNS, _BLUR = 2000, 128, 0.3
# Besides the peaks, it looks at one frame in so many.
_EVERY_AT_PEAKS, _EVERY_ON_PATH = 8, 2
# Its width over the mean distance, and its C. Tuning them gained nothing.
_GAMMA, _C = 0.7, 2.0
# Held-out scores hardly change below this gap.
_TOL = 1e-2
# Traces take about 120 bytes for a frame of a channel. Those of so many are kept between passes.
_KEPT_SERIES = 1 << 19


class Rows(NamedTuple):
    """The features of some frames, with their truth and their folds."""

    X: Array
    is_event: Array
    folds: Array

    @property
    def spread(self) -> Array:
        """Each feature's deviation, raised so that one that hardly varies is not magnified."""
        return self.X.std(axis=0) + 0.01

    def without(self, fold: int) -> "Rows":
        """Return the rows of the other folds."""
        return Rows(*(part[self.folds != fold] for part in self))


class Linear(NamedTuple):
    """For each fold the plane that has not seen it, and their values for all frames."""

    strength: float
    planes: dict[int, Plane]
    values: Array


class Verified(NamedTuple):
    """The rows that verifiers learn from, and their held-out values for all frames."""

    rows: Rows
    values: Array


def frame_targets(reel: Reel, as_peaks: bool) -> Array:
    """Say of each frame whether it is at a mark's middle or, unless `as_peaks`, within a mark."""
    hop, marks = reel.framing.hop, reel.marks
    middles = marks._replace(start=marks.centre, end=marks.centre)
    at = middles.cover(reel.places, _AT * hop)
    if not as_peaks:
        return np.where(at | marks.cover(reel.places), EVENT, BACKGROUND)
    return np.where(
        at, EVENT, np.where(middles.cover(reel.places, _AWAY * hop), UNCLEAR, BACKGROUND)
    )


class Scoring:
    """The SVMs of one design: of each fold for held-out values, and of all frames for the model."""

    def __init__(self, reel: Reel, reference: Reference, as_peaks: bool) -> None:
        self.reel, self.reference, self.targets = reel, reference, frame_targets(reel, as_peaks)
        self.every = _EVERY_AT_PEAKS if as_peaks else _EVERY_ON_PATH
        self.folds = np.unique(reel.folds).tolist()
        sizes = np.cumsum([strip.tape.bands.powers[0].size for strip in reel.strips])
        kept = reel.strips[: sizes.searchsorted(_KEPT_SERIES)]
        self._kept = [reference.traces(strip.tape) for strip in kept]
        width = n_features(reel.framing.hop, len(reel.framing.centre))
        n_rows = np.clip(_VALUES // width, _LEAST_ROWS, _MOST_ROWS)
        self.rows = self._draw(n_rows // 3, n_rows, np.zeros(len(self.targets)))

    def _traced(self) -> Iterator[tuple[Strip, slice, Traces]]:
        """Yield each strip with the numbers of its own frames, and its traces."""
        kept = iter(self._kept)
        for strip, span in self.reel.numbered():
            yield strip, span, next(kept, ()) or self.reference.traces(strip.tape)

    def _draw(self, n_events: int, n_rows: int, priorities: Array) -> Rows:
        """Draw frames of events at random, and of the background by their blurred `priorities`."""
        rng = np.random.default_rng(0)
        events = rng.permutation(np.flatnonzero(self.targets == EVENT))[:n_events]
        others = np.flatnonzero(self.targets == BACKGROUND)
        ranks = np.argsort(rng.normal(0.0, _BLUR, len(others)) - priorities[others])
        frames = np.sort(np.append(events, others[ranks[: n_rows - len(events)]]))
        rows = []
        for strip, span, traces in self._traced():
            own = frames[slice(*frames.searchsorted([span.start, span.stop]))] - span.start
            rows.append(features_at(traces, strip.frames[own]))
        return Rows(np.vstack(rows), self.targets[frames] == EVENT, self.reel.folds[frames])

    def linear(self, strengths: Sequence[float]) -> list[Linear]:
        """Return the planes of the folds at each strength, with their held-out values."""
        jobs = [(fold, strength) for strength in strengths for fold in self.folds]
        fitted = iter(map_tasks(_plane_without, self.rows, jobs, share=0.7))
        found = [
            Linear(
                strength, {k: next(fitted) for k in self.folds}, np.empty(len(self.targets), "f")
            )
            for strength in strengths
        ]
        for strip, span, traces in self._traced():
            for _, planes, values in found:
                values[span] = planes[strip.fold].values(strip.tape, traces)[strip.own]
        return found

    def verified(self, linear: Linear) -> Verified | None:
        """Fit kernel SVMs to the events and the likeliest false alarms, if each fold has both."""
        rows = self._draw(_HARD_ROWS * 2 // 5, _HARD_ROWS, linear.values)
        if any(len(np.unique(rows.without(fold).is_event)) < 2 for fold in self.folds):
            return None
        fitted = map_tasks(
            _verifier_without, (rows, self.every), list(linear.planes.items()), share=0.4
        )
        verifiers, values = dict(zip(linear.planes, fitted, strict=True)), linear.values.copy()
        for strip, span, traces in self._traced():
            own = linear.planes[strip.fold].values(strip.tape, traces)
            values[span] = verifiers[strip.fold].values(strip.tape, traces, own)[strip.own]
        return Verified(rows, values)


def fit_plane(rows: Rows, strength: float) -> Plane:
    """Weigh the events and the background alike. `strength` is C for each, times the features."""
    X, counts = rows.X, np.bincount(rows.is_event, minlength=2)
    if not counts.all():
        return Plane(np.zeros(X.shape[1]), 1.0 if counts[1] else -1.0)
    mean, spread = X.mean(axis=0), rows.spread
    svm = SVMClassifier(C=strength / X.shape[1], loss="squared_hinge", tol=_TOL)
    svm.fit((X - mean) / spread, rows.is_event, 1.0 / counts[rows.is_event.astype(int)])
    weights = svm.coef_[0].astype(float) / spread
    return Plane(weights, float(svm.intercept_[0] - mean @ weights))


def fit_verifier(rows: Rows, plane: Plane, every: int) -> Verifier:
    """Let each feature count in the kernel's distance as much as it does in the plane."""
    columns = np.sort(np.argsort(-np.abs(plane.weights) * rows.spread)[:_VERIFIER_COLUMNS])
    factors = np.abs(plane.weights[columns])
    X = rows.X[:, columns] * factors
    gamma = _GAMMA / (np.abs(X - X.mean(axis=0)).sum(axis=1).mean() or 1.0)
    svm = SVMClassifier(
        C=_C,
        loss="squared_hinge",
        kernel="laplacian",
        gamma=gamma,
        class_weight="balanced",
        tol=_TOL,
    )
    return Verifier(columns, factors, svm.fit(X, rows.is_event), every)


def _plane_without(rows: Rows, job: tuple[int, float]) -> Plane:
    return fit_plane(rows.without(job[0]), job[1])


def _verifier_without(shared: tuple[Rows, int], job: tuple[int, Plane]) -> Verifier:
    (rows, every), (fold, plane) = shared, job
    return fit_verifier(rows.without(fold), plane, every)
