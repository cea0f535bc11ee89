"""Fit the classifier that says which kind of event was found."""

from typing import Any, NamedTuple

import numpy as np

from marginfold.estimators.auto.classifier import AutoClassifier
from marginfold.estimators.events.finding import Found
from marginfold.estimators.events.rules import adjoin
from marginfold.estimators.events.scoring import rows_at
from marginfold.events.decoding import Peaks
from marginfold.events.model import Namer, peak_rows
from marginfold.events.scan import VOTE_EVERY
from marginfold.runtime.arrays import Array
from marginfold.runtime.progress import portion

# The classifier trains on about so many rows at most, and the rarer classes keep all of theirs.
_MOST_ROWS = 2400
# Where marks adjoin, a change of class must last this share of a short mark.
_LASTING = 0.4


class _Examples(NamedTuple):
    X: Array
    marks: Array
    folds: Array


def fit_namer(found: Found, classes: Array) -> Namer:
    """Learn the classes from the features that the finder has made already."""
    marks = found.reel.marks
    sizes = marks.end - marks.start
    lengths = np.array(
        [
            np.median(sizes[own] if (own := marks.label == k).any() else sizes)
            for k in range(len(classes))
        ]
    )
    if len(classes) == 1:
        return Namer(classes, lengths)
    if not isinstance(found.finder.rule, Peaks):
        classifier = _classifier(_within_marks(found), marks.label)
        return Namer(classes, lengths, classifier, patience=_patience(found))
    counts = np.bincount(marks.label)
    has_usual = counts.max() > counts.sum() / 2
    namers = []
    for relative in (False, True)[: 1 + has_usual]:
        with portion(1 / (1 + has_usual)):
            classifier = _classifier(_at_peaks(found, relative), marks.label)
        namers.append(Namer(classes, lengths, classifier, relative))
    return max(namers, key=lambda namer: namer.classifier.best_score_)


def _at_peaks(found: Found, relative: bool) -> _Examples:
    parts, order = [], found.places.argsort(kind="stable")
    for strip in found.reel.strips:
        tape, places = strip.tape, found.places[order] - strip.shift
        seen = slice(
            places.searchsorted(tape.places[0] - found.finder.framing.hop),
            places.searchsorted(tape.places[-1] + found.finder.framing.hop),
        )
        if (own := strip.span.holds(places[seen])).any():
            traces = found.finder.reference.traces(tape)
            rows = peak_rows(tape, traces, places[seen], found.finder.framing.hop, relative)
            parts.append((rows[own], order[seen][own], np.full(own.sum(), strip.fold)))
    return _Examples(*map(np.concatenate, zip(*parts, strict=True)))


def _within_marks(found: Found) -> _Examples:
    """Take frames from all over each mark, and no more from a long one than from a usual one."""
    reel = found.reel
    firsts, stops = reel.places.searchsorted([reel.marks.start, reel.marks.end + 1])
    count = max(3, min(np.median(stops - firsts) // VOTE_EVERY, _MOST_ROWS // len(firsts)))
    shares = (np.arange(count) + 0.5) / count
    drawn = (firsts[:, None] + shares * (stops - firsts)[:, None]).astype(int)
    frames, where = np.unique(drawn.clip(max=len(reel.places) - 1), return_index=True)
    X = rows_at(reel, found.finder.reference, frames)
    return _Examples(X, where // len(shares), reel.folds[frames])


def _patience(found: Found) -> float:
    """Split a stretch by its classes only if marks of different classes adjoin."""
    marks, hop = found.reel.marks, found.finder.framing.hop
    short = np.quantile(marks.end - marks.start, 0.25) / hop
    return float(_LASTING * max(short, VOTE_EVERY)) if adjoin(marks, hop) else np.inf


def _classifier(examples: _Examples, labels: Array) -> Any:
    """Hold out whole folds, but mark by mark for a class that only one fold has."""
    y = labels[examples.marks]
    counts, rng = np.bincount(y), np.random.default_rng(0)
    caps = np.arange(1, counts.max() + 1)
    cap = caps[np.minimum(counts, caps[:, None]).sum(axis=1) <= max(_MOST_ROWS, len(counts))][-1]
    kept = np.sort(
        np.concatenate([rng.permutation(np.flatnonzero(y == k))[:cap] for k in np.unique(y)])
    )
    weights = (counts / np.maximum(np.minimum(counts, cap), 1))[y]
    is_spread = np.array([len(np.unique(examples.folds[y == k])) > 1 for k in range(len(counts))])
    groups = np.where(is_spread[y], -1 - examples.folds, examples.marks)
    return AutoClassifier().fit(examples.X[kept], y[kept], weights[kept], groups[kept])
