"""Say which kind of event was found, from up to three descriptions of it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from marginfold.events.tape import Tape
from marginfold.features.traces import FRAMES_IN_WINDOW, Traces, features_at
from marginfold.models.checks import require, require_finite
from marginfold.runtime.arrays import Array

# The samples around an event; the finder's features; and those less the block's median event's.
SAMPLES, FEATURES, RELATIVE = DESCRIPTIONS = "samples", "features", "relative"
# With fewer events in a block, their median is no guide to what is usual there.
_ENOUGH_EVENTS = 9
# Neighbours further than so many frames away are all just far.
_FAR_FRAMES = 170
_LEAST_CHANCE = 1e-4


class Sighting(NamedTuple):
    """A block as the finder saw it, and some `places` there. If peaks, they are all its events."""

    tape: Tape
    traces: Traces
    level: Array
    places: Array
    are_peaks: bool

    def describe(self, description: str, which: Array) -> Array:
        """Return a window, or a row of features, for each of the places `which`."""
        tape, hop = self.tape, self.tape.hop
        nearest = (tape.places + hop / 2).searchsorted(self.places).clip(max=len(tape.frames) - 1)
        if description == SAMPLES:
            middles = tape.frames[nearest] * hop + (self.places - tape.places[nearest]).clip(
                -hop, hop
            )
            length = FRAMES_IN_WINDOW * hop
            at = middles[which, None].astype(int) + np.arange(length) + (hop - length) // 2
            return tape.signal[:, at].transpose(1, 0, 2) - self.level[:, None]
        if not self.are_peaks:
            return features_at(self.traces, tape.frames[nearest[which]])
        rows = np.hstack(
            [features_at(self.traces, tape.frames[nearest]), self._rhythm()], dtype="f"
        )
        if description == RELATIVE and len(rows) >= _ENOUGH_EVENTS:
            rows -= np.sort(rows, axis=0)[len(rows) // 2]
        return rows[which]

    def _rhythm(self) -> Array:
        """Return the distances to the last and the next event and their ratio, as logarithms."""
        steps = np.diff(self.places, prepend=-np.inf, append=np.inf)
        steps = np.log(steps.clip(1, _FAR_FRAMES * self.tape.hop))
        if len(self.places) >= _ENOUGH_EVENTS:
            steps[[0, -1]] = np.median(steps)
        return np.column_stack([steps[:-1], steps[1:], np.diff(steps)])


@dataclass(frozen=True, eq=False)
class Namer:
    """A classifier for each description that is used, and its share. One class needs none.

    `priors` and `lengths` are the classes' shares of the marks, and their usual lengths in samples.
    A stretch is split where its class changes for longer than `patience` frames.
    """

    classes: Array
    priors: Array
    lengths: Array
    classifiers: dict[str, Any] = field(default_factory=dict)
    shares: dict[str, float] = field(default_factory=dict)
    patience: float = np.inf

    def __post_init__(self) -> None:
        require_finite("the classes' priors", self.priors, self.classes.shape)
        require_finite("the classes' lengths", self.lengths, self.classes.shape)
        require(
            set(self.classifiers) == set(self.shares) <= set(DESCRIPTIONS), "known descriptions"
        )
        for classifier in self.classifiers.values():
            known = set(classifier.classes_.tolist()) <= set(range(len(self.classes)))
            require(known, "classifiers of its classes")

    def chances(self, sighting: Sighting, which: Array) -> Array:
        """Return the probability of each class at the places `which`."""
        odds = np.zeros((len(sighting.places[which]), len(self.classes)))
        if not (len(odds) and self.classifiers):
            return odds + self.priors
        for description, classifier in self.classifiers.items():
            own = np.zeros_like(odds)
            own[:, classifier.classes_] = classifier.predict_proba(
                sighting.describe(description, which)
            )
            odds += self.shares[description] * np.log(own + _LEAST_CHANCE)
        return softmax(odds, axis=1)
