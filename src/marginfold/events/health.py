"""Find the stretches of a recording in which nothing can be said, and why."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_dilation, binary_erosion

from marginfold.events.grid import Samples
from marginfold.events.tape import Block, Framing
from marginfold.models.channels import FAULTS, PATTERN, PINNED, SWING, Channels, gauges
from marginfold.models.checks import require_finite
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit

_NO_SAMPLES, _TOO_SHORT = "there are no samples", "too few samples lie between gaps"
_TOO_ROUGH = "the signal is far rougher than any in training"
# So many times the roughest stretch of training, in most channels and in three stretches running.
_ROUGHER = 3.0
# So many samples beside an empty stretch may be wild, or lie on a line to a wild one.
_SUSPECT = 12
# A channel that has rested at an extreme for this share of a stretch has few levels, and may again.
_COARSE = 0.25
# If no channel moves in more of the training stretches than this, stillness is normal.
_MOST_DEAD = 0.2


class Doubt(NamedTuple):
    """A stretch that was not searched, with both ends included."""

    start: int
    end: int
    reason: str


@dataclass(frozen=True, eq=False)
class Health:
    """The gauges of a working sensor, and each channel's largest mean step within a stretch."""

    channels: Channels
    roughest: Array

    def __post_init__(self) -> None:
        require_finite("the channels' roughness", self.roughest, (len(self.channels.low),))


def learn_health(recordings: Sequence[Samples], length: int) -> Health:
    """Every stretch counts, however wild, since events are the wild ones."""
    cut = (_stretches(np.ascontiguousarray(samples.values), length) for samples in recordings)
    measures = [(gauges(stretches), roughness) for stretches, roughness in cut]
    found, roughness = map(np.concatenate, zip(*measures, strict=True))
    swings = found[:, :, SWING].max(axis=1)
    if np.mean(swings == 0.0) < _MOST_DEAD:
        found, swings = found[swings > 0.0], swings[swings > 0.0]
    plainest = float(found[:, :, PATTERN:].sum(axis=(1, 2)).min())
    channels = Channels(found.min(axis=0), found.max(axis=0), plainest, float(swings.min()))
    return Health(channels, roughness.max(axis=0))


@fast_jit
def _stretches(values: Array, length: int) -> tuple[Array, Array]:
    """Return centred stretches shaped (n, n_channels, length), and each one's mean step.

    The last may overlap the one before it.
    """
    n_channels, n_samples = values.shape
    length = min(length, n_samples)
    cut = np.empty((-(-n_samples // length), n_channels, length))
    roughness = np.empty(cut.shape[:2])
    for k in range(len(cut)):
        for c in range(n_channels):
            own, total, steps = values[c, min(k * length, n_samples - length) :], 0.0, 0.0
            for t in range(length):
                total += own[t]
            for t in range(length - 1):
                steps += abs(own[t + 1] - own[t])
            for t in range(length):
                cut[k, c, t] = own[t] - total / length
            roughness[k, c] = steps / length
    return cut, roughness


def examine(
    block: Block, framing: Framing, health: Health, names: Sequence[str]
) -> tuple[Samples, list[Doubt]]:
    """Return the block's sound samples, and the doubts among those that it answers for."""
    samples, reasons = block.samples, {"": 0}
    verdicts = np.zeros(len(samples.places), np.int32)

    def blame(which: Array | slice, reason: str) -> None:
        verdicts[which] = reasons.setdefault(reason, len(reasons))

    def around(which: Array, reach: int) -> Array:
        """A fault begins and ends within the stretches next to those that it fills."""
        return binary_dilation(which, iterations=reach).repeat(framing.stretch)[: len(verdicts)]

    stretches, roughness = _stretches(np.ascontiguousarray(samples.values), framing.stretch)
    are_rough = np.mean(roughness > _ROUGHER * health.roughest, axis=1) > 0.5
    if are_rough.any():
        blame(around(binary_erosion(are_rough), 2), _TOO_ROUGH)
    faults = health.channels.faults(stretches)
    faults[faults[:, 0].any(axis=1)] = False  # What is empty is found sample by sample.
    is_whole = stretches.shape[2] == framing.stretch
    faults[:, FAULTS.index("is saturated")] &= is_whole & (
        health.channels.high[:, PINNED] < _COARSE
    )
    for fault in np.flatnonzero(faults.any(axis=(0, 2)))[::-1]:
        for which, subject in _subjects(faults[:, fault].T, names):
            blame(around(which, 1), f"{subject} {FAULTS[fault]}")
    for which, subject in _subjects(np.isnan(samples.values), names):
        which = binary_dilation(which, iterations=_SUSPECT)
        blame(which, f"{subject} {FAULTS[0]}, or far outside its range")

    if len(reasons) == 1 and framing.long_runs(samples.places) == [slice(0, len(verdicts))]:
        return samples, []
    sound = np.flatnonzero(verdicts == 0)
    blame(sound if framing.long_runs(samples.places) else slice(None), _TOO_SHORT)
    for run in framing.long_runs(samples.places[sound]):
        verdicts[sound[run]] = 0
    doubts = _doubts(block, verdicts, list(reasons))
    return samples.take(verdicts == 0 if verdicts.any() else slice(None)), doubts


def joined_doubts(doubts: Sequence[Doubt]) -> list[Doubt]:
    """Join the doubts that touch, under the reason that holds longest."""
    groups: list[list[Doubt]] = []
    for doubt in doubts:
        if not groups or groups[-1][-1].end + 1 < doubt.start:
            groups.append([])
        groups[-1].append(doubt)

    def reason_of(group: list[Doubt]) -> str:
        lengths: Counter[str] = Counter()
        for start, end, reason in group:
            lengths[reason] += (end - start + 1) * (reason != _TOO_SHORT)
        return lengths.most_common(1)[0][0]

    return [Doubt(group[0].start, group[-1].end, reason_of(group)) for group in groups]


def _subjects(marks: Array, names: Sequence[str]) -> list[tuple[Array, str]]:
    """Name the channels that `marks` has in its rows. Later entries overrule earlier ones."""
    found = [(marks[c], f"channel {names[c]!r}") for c in np.flatnonzero(marks.any(axis=1))[::-1]]
    return [*found, (marks.min(axis=0), "every channel")] if len(found) > 1 else found


def _doubts(block: Block, verdicts: Array, reasons: list[str]) -> list[Doubt]:
    places = block.samples.places
    first, stop = places.searchsorted(block.span)
    own, verdicts = np.append(places[first:stop], block.span.stop), verdicts[first:stop]
    gaps = np.flatnonzero(np.diff(own) > 1)
    starts = np.union1d(
        np.flatnonzero(np.diff(verdicts, prepend=-1)), gaps[gaps + 1 < len(verdicts)] + 1
    )
    ends = np.append(starts[1:], len(verdicts)) - 1
    doubts = [Doubt(int(own[i]) + 1, int(own[i + 1]) - 1, _NO_SAMPLES) for i in gaps]
    doubts += [
        Doubt(int(own[a]), int(own[b]), reasons[verdicts[a]])
        for a, b in zip(starts, ends, strict=True)
        if verdicts[a]
    ]
    return joined_doubts(sorted(doubts))
