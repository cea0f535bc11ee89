"""Fit the linear SVM that scores frames, and score each frame by one that has not seen it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from marginfold.estimators.events.reel import Reel
from marginfold.estimators.svm.plain import SVMClassifier
from marginfold.events.model import Plane, Reference
from marginfold.features.traces import features_at, n_features
from marginfold.runtime.arrays import Array
from marginfold.runtime.tasks import map_tasks

EVENT, BACKGROUND, UNCLEAR = 1, 0, -1
# In frames: so near to a point is the event, and from so far on the background.
_AT, _AWAY = 1.0, 4.0
# The SVM trains on so many values, and between so many rows.
_VALUES, _LEAST_ROWS, _MOST_ROWS = 1 << 21, 2000, 8000
# Held-out scores hardly change below this gap.
_TOL = 1e-2


class Rows(NamedTuple):
    """The features of some of a reel's `frames`."""

    frames: Array
    X: Array


def frame_targets(reel: Reel, as_peaks: bool) -> Array:
    """Say of each frame whether it is at a mark's middle or, unless `as_peaks`, within a mark."""
    hop, marks = reel.framing.hop, reel.marks

    def within(start: Array, end: Array) -> Array:
        return np.sort(start).searchsorted(reel.places, "right") > np.sort(end).searchsorted(
            reel.places
        )

    at = within(marks.centre - _AT * hop, marks.centre + _AT * hop)
    if not as_peaks:
        return np.where(at | within(marks.start, marks.end), EVENT, BACKGROUND)
    near = within(marks.centre - _AWAY * hop, marks.centre + _AWAY * hop)
    return np.where(at, EVENT, np.where(near, UNCLEAR, BACKGROUND))


def draw_frames(reel: Reel, targets: Array, scores: Array | None = None) -> Array:
    """Draw frames of events and of the background, and with `scores` the likeliest false alarms."""
    width = n_features(reel.framing.hop, len(reel.framing.centre))
    n_rows, rng = np.clip(_VALUES // width, _LEAST_ROWS, _MOST_ROWS), np.random.default_rng(0)
    events = rng.permutation(np.flatnonzero(targets == EVENT))[: n_rows // 3]
    others = rng.permutation(np.flatnonzero(targets == BACKGROUND))
    drawn = [events, others[: n_rows - len(events)]]
    if scores is not None:
        rest = others[len(drawn[1]) :]
        drawn.append(
            rest[np.argsort(-scores[rest], kind="stable")[: min(len(events), n_rows // 8)]]
        )
    return np.sort(np.concatenate(drawn))


def rows_at(reel: Reel, reference: Reference, frames: Array) -> Rows:
    """Compute the features of some frames, given in order."""
    rows = []
    for strip, span in reel.numbered():
        if len(own := frames[slice(*frames.searchsorted([span.start, span.stop]))] - span.start):
            rows.append(
                features_at(reference.traces(strip.tape), strip.tape.frames[strip.own][own])
            )
    return Rows(frames, np.vstack(rows))


def fit_plane(X: Array, is_event: Array, strength: float) -> Plane:
    """Weigh the events and the background alike. `strength` is C for each, times the features."""
    counts = np.bincount(is_event, minlength=2)
    if not counts.all():
        return Plane(np.zeros(X.shape[1]), 1.0 if counts[1] else -1.0)
    mean, spread = X.mean(axis=0, dtype=float), X.std(axis=0) + 0.01
    svm = SVMClassifier(C=strength / X.shape[1], loss="squared_hinge", tol=_TOL)
    svm.fit((X - mean) / spread, is_event, sample_weight=1.0 / counts[is_event.astype(int)])
    weights = svm.coef_[0] / spread
    return Plane(weights, float(svm.intercept_[0] - mean @ weights))


def held_out_scores(
    reel: Reel, reference: Reference, targets: Array, rows: Rows, strengths: Sequence[float]
) -> Array:
    """Return an array shaped (n_strengths, n_frames)."""
    jobs = [(fold, strength) for fold in np.unique(reel.folds) for strength in strengths]
    shared = rows.X, targets[rows.frames] == EVENT, reel.folds[rows.frames]
    planes = dict(zip(jobs, map_tasks(_without_fold, shared, jobs, share=0.7), strict=True))
    scores = np.empty((len(strengths), len(reel.places)), np.float32)
    for strip, span in reel.numbered():
        traces = reference.traces(strip.tape)
        for out, strength in zip(scores, strengths, strict=True):
            out[span] = planes[strip.fold, strength].scores(strip.tape, traces).values[strip.own]
    return scores


def _without_fold(shared: tuple[Array, Array, Array], job: tuple[int, float]) -> Plane:
    (X, is_event, folds), (fold, strength) = shared, job
    return fit_plane(X[folds != fold], is_event[folds != fold], strength)
