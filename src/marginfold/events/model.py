"""A fitted event detector: the finder that scores frames and decodes the scores, and the namer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from marginfold.events.decoding import Candidates, Path, Peaks, Scores
from marginfold.events.health import Health
from marginfold.events.namer import Namer, Sighting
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
from marginfold.models.checks import require, require_finite, require_indices
from marginfold.runtime.arrays import Array

# A frame whose linear value is lower is surely background.
GATE = -0.5
_ROWS_AT_ONCE = 2048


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

    def normal(self, tape: Tape) -> Normal:
        """Return what a block is compared with."""
        own = normal_of(tape.bands, tape.frames)
        power = np.maximum(own.power, self.power) if self.own_power else self.power
        return Normal(own.level if self.own_level else self.level, power)

    def traces(self, tape: Tape) -> list[Trace]:
        """Return the traces of a block."""
        return traces_of(tape.bands, self.normal(tape))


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
            require_indices(
                "the verifier's columns", self.verifier.columns, len(self.plane.weights)
            )

    def sight(self, tape: Tape) -> Sighting:
        """Return the traces of a block, with all its frames as the places."""
        normal, are_peaks = self.reference.normal(tape), isinstance(self.rule, Peaks)
        return Sighting(tape, traces_of(tape.bands, normal), normal.level, tape.places, are_peaks)

    def scores(self, sighting: Sighting) -> Scores:
        """Score every frame."""
        tape, traces = sighting.tape, sighting.traces
        linear = verified = self.plane.values(tape, traces)
        if self.verifier is not None:
            verified = self.verifier.values(traces, tape.frames, linear)
        return Scores(tape.places, mixed(linear, verified, self.share))

    def probabilities(self, candidates: Candidates) -> Array:
        """Return the chance that each candidate is an event."""
        return expit(self.factors @ candidates.evidence + self.bias)


@dataclass(frozen=True, eq=False)
class EventModel:
    """`gap` and `tolerance` are in samples: what is merged, and how near to its mark a find is."""

    sensor: Sensor
    health: Health
    finder: Finder
    namer: Namer
    gap: float
    tolerance: float

    def __post_init__(self) -> None:
        counts = (
            len(self.sensor.channels),
            len(self.health.roughest),
            len(self.finder.framing.centre),
        )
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
