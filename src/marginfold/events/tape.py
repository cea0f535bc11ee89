"""Cut a stream of samples into blocks, and turn a block into frames of which none spans a gap."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from marginfold.events.grid import Samples, joined, runs_of
from marginfold.features.traces import FRAMES_IN_WINDOW, REACH, Bands, split_bands
from marginfold.models.checks import require, require_count, require_finite
from marginfold.runtime.arrays import Array

# A run between gaps needs so many frames to be searched.
LEAST_FRAMES = FRAMES_IN_WINDOW // 4
# A block sees this far into its neighbours: the features' reach, and then the events next door.
_MARGIN_FRAMES = 256
# A block is long enough to show what is normal, and to make Python's share of the time small.
_LEAST_BLOCK_FRAMES, _BLOCK_SAMPLES, _MOST_BLOCK_SERIES = 4096, 1 << 17, 1 << 17
# Fewer samples cannot show whether a sensor works.
_LEAST_STRETCH = 128


class Span(NamedTuple):
    """The places from `first` to under `stop`."""

    first: int
    stop: int

    def holds(self, places: Array) -> Array:
        """Say which places are in it."""
        return (places >= self.first) & (places < self.stop)


class Block(NamedTuple):
    """Some samples. It answers for those in its `span`, and only sees the others."""

    samples: Samples
    span: Span


class Tape(NamedTuple):
    """A block's runs, each mirrored at its ends, as one `signal` and in `bands`.

    `frames` are those that are not mirror images, and `places` the samples at their middles.
    """

    hop: int
    signal: Array
    bands: Bands
    frames: Array
    places: Array


@dataclass(frozen=True, eq=False)
class Framing:
    """A frame for every `hop` samples. `centre` and `spread` fit the channels into float32."""

    hop: int
    centre: Array
    spread: Array

    def __post_init__(self) -> None:
        require_count("the hop", self.hop, 1)
        require_finite("the channels' centres", self.centre, (None,))
        require_finite("the channels' spreads", self.spread, self.centre.shape)
        require(self.spread.min() > 0.0, "spreads above 0")

    @property
    def window(self) -> int:
        """The length of a window, in samples."""
        return FRAMES_IN_WINDOW * self.hop

    @property
    def stretch(self) -> int:
        """The number of samples over which the sensor's health is judged."""
        return max(self.window, _LEAST_STRETCH)

    def blocks(self, stream: Iterable[Samples]) -> Iterator[Block]:
        """Yield blocks whose ends depend on the number of samples alone. The last is no stub."""
        n_frames = min(_BLOCK_SAMPLES // self.hop, _MOST_BLOCK_SERIES // len(self.centre))
        size, margin = (
            -(-frames * self.hop // self.stretch) * self.stretch
            for frames in (max(n_frames, _LEAST_BLOCK_FRAMES), _MARGIN_FRAMES)
        )
        held: list[Samples] = []
        lead = n_held = 0
        for part in stream:
            held.append(part)
            n_held += len(part.places)
            while n_held >= lead + size + size // 2:
                samples, stop = joined(held), lead + size
                places = samples.places
                yield Block(
                    samples.take(slice(stop + margin)), Span(*places[[lead, stop]].tolist())
                )
                held, lead = [samples.take(slice(stop - margin, None))], margin
                n_held = len(held[0].places)
        if n_held:
            samples = joined(held)
            yield Block(samples, Span(int(samples.places[lead]), int(samples.places[-1]) + 1))

    def long_runs(self, places: Array) -> list[slice]:
        """Return the runs without gaps that are long enough to search."""
        return [run for run in runs_of(places) if run.stop - run.start >= LEAST_FRAMES * self.hop]

    def tape(self, samples: Samples) -> Tape | None:
        """Return the frames of samples that have no NaN, or None if no run is long enough."""
        hop, pieces, frames, places, n_before = self.hop, [], [], [], 0
        for run in self.long_runs(samples.places):
            first, last = samples.places[[run.start, run.stop - 1]]
            values = samples.values[:, run] - self.centre[:, None]
            values *= 1.0 / self.spread[:, None]
            pads = REACH * hop + first % hop, REACH * hop + (-last - 1) % hop
            pieces.append(np.pad(values.astype(np.float32), ((0, 0), pads), "symmetric"))
            own = np.arange(first // hop, last // hop + 1)
            frames.append(own - own[0] + n_before + REACH)
            places.append((own * hop + hop // 2).clip(first, last))
            n_before += len(own) + 2 * REACH
        if not pieces:
            return None
        signal = np.hstack(pieces)
        return Tape(
            hop, signal, split_bands(signal, hop), np.concatenate(frames), np.concatenate(places)
        )
