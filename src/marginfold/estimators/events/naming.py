"""Fit the classifiers that say which kind of event was found."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from marginfold.estimators.auto.classifier import AutoClassifier
from marginfold.estimators.events.finding import Found
from marginfold.estimators.events.rules import adjoin
from marginfold.events.decoding import Peaks
from marginfold.events.namer import FEATURES, RELATIVE, SAMPLES, Namer
from marginfold.events.scan import VOTE_EVERY
from marginfold.runtime.arrays import Array
from marginfold.runtime.tasks import map_tasks

# A classifier trains on about so many examples at most, and the rarer classes keep all of theirs.
_MOST_EXAMPLES = 1200
# A description's share falls by this power of its held-out loss. A small one is not worth its time.
_POWER, _LEAST_SHARE = 4, 0.3
# Weights only partly undo that thinning, as the rare classes tend to be those that matter.
_RESTORED = 0.5
# Losses below this differ by chance.
_SMALL_LOSS = 0.03
# Where marks adjoin, a change of class must last this share of a short mark.
_LASTING = 0.2


class _Examples(NamedTuple):
    """Places on the reel, in order, with the number of each one's mark. Not all are `used`."""

    places: Array
    marks: Array
    used: Array


def fit_namer(found: Found, classes: Array) -> Namer:
    """Fit the default classifier to each description, and weigh them by their held-out loss."""
    marks, hop = found.reel.marks, found.finder.framing.hop
    sizes, counts = marks.end - marks.start, np.bincount(marks.label, minlength=len(classes))
    lengths = [np.median(sizes[marks.label == k] if n else sizes) for k, n in enumerate(counts)]
    namer = Namer(classes, counts / counts.sum(), np.array(lengths))
    if np.count_nonzero(counts) == 1:
        return namer

    are_peaks = isinstance(found.finder.rule, Peaks)
    places, owners = _at_peaks(found) if are_peaks else _within_marks(found)
    examples = _Examples(places, owners, _thinned(marks.label[owners]))
    has_usual = are_peaks and counts.max() > counts.sum() / 2
    descriptions = [SAMPLES, FEATURES, RELATIVE][: 2 + has_usual]
    fitted = map_tasks(_classifier, (found, examples), descriptions, share=1.0)
    merits = np.array([_SMALL_LOSS - classifier.best_score_ for classifier in fitted]) ** -_POWER
    if has_usual:  # The two rows of features say much the same.
        merits[1 + merits[1:].argmin()] = 0.0
    kept = np.flatnonzero(merits >= _LEAST_SHARE * merits.sum())
    short = max(np.quantile(sizes, 0.25) / hop, VOTE_EVERY)
    return replace(
        namer,
        classifiers={descriptions[k]: fitted[k] for k in kept},
        shares={descriptions[k]: float(merits[k] / merits[kept].sum()) for k in kept},
        patience=float(_LASTING * short) if adjoin(marks, hop) else np.inf,
    )


def _at_peaks(found: Found) -> tuple[Array, Array]:
    order = found.places.argsort(kind="stable")
    return found.places[order], order


def _within_marks(found: Found) -> tuple[Array, Array]:
    """Take places from all over each mark, and no more from a long one than from a usual one."""
    marks = found.reel.marks
    sizes = marks.end - marks.start
    n_votes = np.median(sizes) / found.finder.framing.hop / VOTE_EVERY
    count = max(3, round(min(n_votes, _MOST_EXAMPLES / len(sizes))))
    steps = np.arange(count) + np.random.default_rng(0).random((len(sizes), 1))
    places = marks.start[:, None] + steps / count * sizes[:, None]
    order = places.argsort(axis=None, kind="stable")
    return places.ravel()[order].round(), order // count


def _thinned(y: Array) -> Array:
    """Say which examples to keep, so that no class has more than any other needs to lose."""
    counts, used = np.bincount(y), np.zeros(len(y), bool)
    caps = np.arange(1, min(counts.max(), _MOST_EXAMPLES) + 1)
    cap = caps[np.minimum(counts, caps[:, None]).sum(axis=1) <= _MOST_EXAMPLES][-1]
    for k in np.flatnonzero(counts):
        used[np.random.default_rng(k).permutation(np.flatnonzero(y == k))[:cap]] = True
    return used


def _described(found: Found, examples: _Examples, description: str) -> Iterator[tuple[Array, ...]]:
    """Yield for each block its used examples' descriptions, marks and folds."""
    for strip in found.reel.strips:
        places, hop = examples.places - strip.shift, strip.tape.hop
        seen = slice(*places.searchsorted(strip.tape.places[[0, -1]] + [-hop, hop]))
        if (own := strip.span.holds(places[seen]) & examples.used[seen]).any():
            sighting = found.finder.sight(strip.tape)._replace(places=places[seen])
            marks = examples.marks[seen][own]
            yield sighting.describe(description, own), marks, np.full(len(marks), strip.fold)


def _classifier(shared: tuple[Found, _Examples], description: str) -> AutoClassifier:
    """Hold out whole folds, but mark by mark for a class that only one fold has."""
    found, examples = shared
    X, marks, folds = map(np.concatenate, zip(*_described(*shared, description), strict=True))
    labels = found.reel.marks.label
    y = labels[marks]
    weights = (np.bincount(labels[examples.marks])[y] / np.bincount(y)[y]) ** _RESTORED
    is_spread = np.array([len(np.unique(folds[y == k])) > 1 for k in range(y.max() + 1)])
    return AutoClassifier().fit(X, y, weights, np.where(is_spread[y], -1 - folds, marks))
