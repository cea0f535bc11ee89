"""A fitted event detector: a linear finder, a rule that decodes its scores, and a namer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from marginfold.events.decoding import Candidates, Path, Peaks, Scores
from marginfold.events.sensor import Sensor
from marginfold.events.tape import Framing, Tape
from marginfold.features.traces import (
    Normal,
    Trace,
    convolve,
    features_at,
    n_bands,
    n_features,
    normal_of,
    traces_of,
)
from marginfold.models.channels import Channels
from marginfold.models.checks import require, require_finite, require_indices
from marginfold.runtime.arrays import Array

# A frame whose linear value is lower is surely background.
GATE = -0.5
_ROWS_AT_ONCE = 2048
# With fewer events in a block, their median is no guide to what is usual there.
_ENOUGH_EVENTS = 9
# Neighbours further than so many frames away are all just far.
_FAR_FRAMES = 180


@dataclass(frozen=True, eq=False)
class Reference:
    """What counts as normal: the training recordings' `level` and `power`, or each block's own.

    A block's own power is at least `power`, or the noise of a quiet recording would be magnified.
    """

    level: Array
    power: Array
    own_level: bool
    own_power: bool

    def __post_init__(self) -> None:
        require_finite("the normal levels", self.level, (None,))
        require_finite("the normal powers", self.power, (None, len(self.level)))
        require(self.power.min() > 0.0, "normal powers above 0")

    def traces(self, tape: Tape) -> list[Trace]:
        """Return the traces of a block."""
        own = normal_of(tape.bands, tape.frames)
        power = np.maximum(own.power, self.power) if self.own_power else self.power
        return traces_of(tape.bands, Normal(own.level if self.own_level else self.level, power))


@dataclass(frozen=True, eq=False)
class Plane:
    """A linear SVM on the features of a frame, whose value is positive at an event."""

    weights: Array
    intercept: float

    def values(self, tape: Tape, traces: list[Trace]) -> Array:
        """Return the value of every frame."""
        return convolve(traces, self.weights)[tape.frames] + np.float32(self.intercept)


@dataclass(frozen=True, eq=False)
class Verifier:
    """A kernel SVM on some `columns` of the features, each multiplied by its factor."""

    columns: Array
    factors: Array
    classifier: Any

    def __post_init__(self) -> None:
        require_finite("the verifier's factors", self.factors, self.columns.shape)

    def values(self, traces: list[Trace], frames: Array, linear: Array) -> Array:
        """Judge the frames that the plane does not rule out. The others keep their value."""
        values, doubtful = linear.copy(), np.flatnonzero(linear > GATE)
        for at in range(0, len(doubtful), _ROWS_AT_ONCE):
            own = doubtful[at : at + _ROWS_AT_ONCE]
            rows = features_at(traces, frames[own])[:, self.columns] * self.factors
            values[own] = self.classifier.decision_function(rows)
        return values


def mixed(linear: Array, verified: Array, share: float) -> Array:
    """Return the scores of frames: the two values in their shares, smoothed a little."""
    values = np.pad(linear + np.float32(share) * (verified - linear), 1, "edge")
    return (values[:-2] + 2 * values[1:-1] + values[2:]) / 4


@dataclass(frozen=True, eq=False)
class Finder:
    """Says where events are. `factors` × evidence + `bias` are the log-odds of a candidate.

    The verifier has a `share` of each score. There is none where the plane is as good alone.
    """

    framing: Framing
    reference: Reference
    plane: Plane
    verifier: Verifier | None
    share: float
    rule: Peaks | Path
    factors: Array
    bias: float
    threshold: float

    def __post_init__(self) -> None:
        hop, n_channels = self.framing.hop, len(self.framing.centre)
        require(self.reference.power.shape == (n_bands(hop), n_channels), "a power for each band")
        require_finite("the finder's weights", self.plane.weights, (n_features(hop, n_channels),))
        require_finite("the factors of the evidence", self.factors, (self.rule.n_measures,))
        if self.verifier is not None:
            require_indices("the verifier's columns", self.verifier.columns, len(self.plane.weights))

    def scores(self, tape: Tape, traces: list[Trace]) -> Scores:
        """Score every frame."""
        linear = verified = self.plane.values(tape, traces)
        if self.verifier is not None:
            verified = self.verifier.values(traces, tape.frames, linear)
        return Scores(tape.places, mixed(linear, verified, self.share))

    def probabilities(self, candidates: Candidates) -> Array:
        """Return the chance that each candidate is an event."""
        return expit(self.factors @ candidates.evidence + self.bias)


@dataclass(frozen=True, eq=False)
class Namer:
    """Says which of `classes` an event is. One class needs no `classifier`.

    If `relative`, an event is also compared with the median event of its block. `lengths` are the
    classes' usual ones, in samples. A stretch is split where its class changes for longer than
    `patience` frames.
    """

    classes: Array
    lengths: Array
    classifier: Any = None
    relative: bool = False
    patience: float = np.inf

    def __post_init__(self) -> None:
        require_finite("the classes' lengths", self.lengths, self.classes.shape)
        known = [0] if self.classifier is None else self.classifier.classes_.tolist()
        require(set(known) <= set(range(len(self.classes))), "a classifier of its classes")

    def chances(self, rows: Array) -> Array:
        """Return the probability of each class for some rows of features."""
        chances = np.zeros((len(rows), len(self.classes)))
        if self.classifier is None:
            chances[:, 0] = 1.0
        elif len(rows):
            chances[:, self.classifier.classes_] = self.classifier.predict_proba(rows)
        return chances


def peak_rows(tape: Tape, traces: list[Trace], places: Array, hop: int, relative: bool) -> Array:
    """Describe all the events of a block: their features, and their distances from each other."""
    nearest = (tape.places + hop / 2).searchsorted(places).clip(max=len(tape.frames) - 1)
    rows = features_at(traces, tape.frames[nearest])
    far = _FAR_FRAMES * hop
    steps = np.diff(places, prepend=-np.inf, append=np.inf).clip(1, far)
    if len(places) >= _ENOUGH_EVENTS:
        steps[[0, -1]] = np.median(steps)
    steps = np.log(steps)
    rows = np.column_stack([rows, steps[:-1], steps[1:], np.diff(steps)])
    if relative and len(places) >= _ENOUGH_EVENTS:
        rows -= np.median(rows, axis=0)
    return rows


@dataclass(frozen=True, eq=False)
class EventModel:
    """`gap` and `tolerance` are in samples: what is merged, and how near to its mark a find is."""

    sensor: Sensor
    health: Channels
    finder: Finder
    namer: Namer
    gap: float
    tolerance: float

    def __post_init__(self) -> None:
        counts = len(self.sensor.channels), len(self.health.low), len(self.finder.framing.centre)
        require(len(set(counts)) == 1, "its parts to agree on the channels")

    @property
    def lengths(self) -> dict[str, float]:
        """The window, the gap and the tolerance in the unit of the training positions."""
        samples = {
            "window": self.finder.framing.window,
            "gap": self.gap,
            "tolerance": self.tolerance,
        }
        return {name: count * abs(self.sensor.axis.step) for name, count in samples.items()}
