"""The frames of the training recordings at one hop, end to end, each block in its fold."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from marginfold.events.marks import Events, all_events
from marginfold.events.model import Reference
from marginfold.events.parts import Part, excerpts, n_marks_in
from marginfold.events.tape import Framing, Span, Tape
from marginfold.features.traces import normal_of
from marginfold.runtime.arrays import Array
from marginfold.runtime.tasks import check_stop

_FRAMES_IN_PIECE, _LEAST_PIECES = 256, 24
# Beyond this hop it is the samples that take the time, and not the frames.
_CHEAP_HOP = 32
# A band counts as having at least this share of a channel's variance.
_LEAST_POWER = 1e-8
# A block may be this many times as busy as the busiest of training, and still set its own power.
_BUSIER = 2.0


class Strip(NamedTuple):
    """One block's frames, and its `span`. Adding `shift` to their places puts them on the reel."""

    fold: int
    span: Span
    tape: Tape
    shift: int

    @property
    def own(self) -> Array:
        """Which frames the block answers for."""
        return self.span.holds(self.tape.places)

    @property
    def frames(self) -> Array:
        """The numbers of those frames on the tape."""
        return self.tape.frames[self.own]


class Reel(NamedTuple):
    """`places` and `folds` are those of all the strips' own frames.

    Where the reel holds excerpts, its background stands for `weight` times as much as its marks do.
    """

    framing: Framing
    strips: list[Strip]
    places: Array
    folds: Array
    marks: Events
    weight: float

    def numbered(self) -> Iterator[tuple[Strip, slice]]:
        """Yield each strip with the numbers of its own frames."""
        at = 0
        for strip in self.strips:
            check_stop()
            yield strip, slice(at, at := at + int(strip.own.sum()))

    def reference(self, own_level: bool, own_power: bool) -> Reference:
        """Return the median block's normal, and for `own_power` how far blocks differ."""
        normals = [normal_of(strip.tape.bands, strip.tape.frames) for strip in self.strips]
        levels, powers = (np.array(each, float) for each in zip(*normals, strict=True))
        powers += _LEAST_POWER
        shared = Reference(np.median(levels, axis=0), np.median(powers, axis=0), own_level)
        if not own_power:
            return shared
        ratios = powers / [shared.quiet(strip.tape) for strip in self.strips]
        return replace(shared, ratios=np.array([ratios.min(axis=0), _BUSIER * ratios.max(axis=0)]))


def wind(folds: Sequence[Sequence[Part]], framing: Framing, n_series: int) -> Reel | None:
    """Take up to about `n_series` frames of one channel. With no marks among them, return None."""
    hop, whole = framing.hop, [part for fold in folds for part in fold]
    n_frames = n_series // len(framing.centre) * _CHEAP_HOP // max(hop, _CHEAP_HOP)
    parts = excerpts(
        whole, _FRAMES_IN_PIECE * hop, max(n_frames // _FRAMES_IN_PIECE, _LEAST_PIECES)
    )
    numbers = [k for k, fold in enumerate(folds) for _ in fold]
    apart = 2 * max(part.samples.places[-1] for part in whole) + _FRAMES_IN_PIECE * hop
    strips, marks = [], []
    for j, (fold, part) in enumerate(zip(numbers, parts, strict=True)):
        shift = int(j * apart)
        for block in framing.blocks([part.samples]):
            if (tape := framing.tape(block.samples)) is not None:
                strips.append(Strip(fold, block.span, tape, shift))
        marks.append(
            part.marks._replace(start=part.marks.start + shift, end=part.marks.end + shift)
        )
    kept = all_events(marks)
    if len({strip.fold for strip in strips}) < 2 or len(kept.start) < 2:
        return None
    places = [strip.tape.places[strip.own] + strip.shift for strip in strips]
    of_frames = np.repeat([strip.fold for strip in strips], [len(own) for own in places])
    sizes = [sum(len(part.samples.places) for part in some) for some in (whole, parts)]
    weight = sizes[0] / sizes[1] * len(kept.start) / n_marks_in(whole)
    return Reel(framing, strips, np.concatenate(places), of_frames, kept, max(weight, 1.0))
