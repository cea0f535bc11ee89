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
    Traces,
    convolve,
    features_at,
    n_bands,
    n_features,
    normal_of,
    traces_of,
)
from marginfold.models.checks import require, require_count, require_finite, require_indices
from marginfold.runtime.arrays import Array

# A frame whose linear value is lower is surely background.
_GATE = -0.5
_ROWS_AT_ONCE = 2048
# Quiet moments are judged on so many frames, and have at least this share of the usual power.
_FRAMES_FOR_QUIET, _LEAST_QUIET = 1024, 1e-3


@dataclass(frozen=True, eq=False)
class Reference:
    """What counts as normal: the training recordings' `level` and `power`, or each block's own.

    A block's power includes its events. With no limit, the noise of one that has none would be
    magnified until it looked like them. So its own power is held between the two `ratios` to its
    quiet moments that training showed, though never raised above that of training.
    """

    level: Array
    power: Array
    own_level: bool
    ratios: Array | None = None

    def __post_init__(self) -> None:
        require_finite("the normal levels", self.level, (None,))
        require_finite("the normal powers", self.power, (None, len(self.level)))
        require(self.power.min() > 0.0, "normal powers above 0")
        if self.ratios is not None:
            require_finite("the ratios of the powers", self.ratios, (2, *self.power.shape))

    def quiet(self, tape: Tape) -> Array:
        """Return the power of a block's quiet moments, in each band of each channel."""
        some = tape.bands.powers[:, :, tape.frames[:: len(tape.frames) // _FRAMES_FOR_QUIET + 1]]
        rank = some.shape[2] * 2 // 5
        return np.partition(some, rank)[:, :, rank] + _LEAST_QUIET * self.power

    def normal(self, tape: Tape) -> Normal:
        """Return what a block is compared with."""
        level, power = normal_of(tape.bands, tape.frames)
        level = level if self.own_level else self.level
        if self.ratios is None:
            return Normal(level, self.power)
        least, most = self.ratios * self.quiet(tape)
        return Normal(level, power.clip(np.minimum(least, self.power), most))

    def traces(self, tape: Tape) -> Traces:
        """Return the traces of a block."""
        return traces_of(tape.bands, self.normal(tape))


@dataclass(frozen=True, eq=False)
class Plane:
    """A linear SVM on the features of a frame, whose value is positive at an event."""

    weights: Array
    intercept: float

    def values(self, tape: Tape, traces: Traces) -> Array:
        """Return the value of every frame."""
        return convolve(traces, self.weights)[tape.frames] + np.float32(self.intercept)


@dataclass(frozen=True, eq=False)
class Verifier:
    """A kernel SVM on some `columns` of the features, each multiplied by its factor.

    It looks at the peaks of the linear values and at one frame in `every`, and what it adds there
    is interpolated.
    """

    columns: Array
    factors: Array
    classifier: Any
    every: int

    def __post_init__(self) -> None:
        require_finite("the verifier's factors", self.factors, self.columns.shape)
        require_count("the verifier's stride", self.every, 1)

    def values(self, tape: Tape, traces: Traces, linear: Array) -> Array:
        """Judge the frames that the plane does not rule out. The others keep their value."""
        doubtful, rises = linear > _GATE, np.diff(linear, prepend=-np.inf, append=-np.inf) > 0
        are_peaks = rises[:-1] & ~rises[1:]
        seen = np.flatnonzero(doubtful & (are_peaks | (tape.places // tape.hop % self.every == 0)))
        if not len(seen):
            return linear
        parts = np.array_split(tape.frames[seen], len(seen) // _ROWS_AT_ONCE + 1)
        rows = (features_at(traces, frames, self.columns) * self.factors for frames in parts)
        added = np.concatenate([self.classifier.decision_function(X) for X in rows]) - linear[seen]
        values, frames = linear.copy(), np.flatnonzero(doubtful)
        # Frames of different hills are moved far apart, so that each follows its own.
        apart = np.cumsum(np.where(doubtful, 1, len(linear)))
        values[frames] += np.interp(apart[frames], apart[seen], added)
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
        require_finite("the factors of the evidence", self.factors, self.rule.failures.shape[:1])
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
            verified = self.verifier.values(tape, traces, linear)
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
