"""The outline of any number of samples, in a fixed amount of memory, for drawing."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from marginfold.events.grid import Samples

# More channels than this cannot be read in one figure.
MOST_CHANNELS = 8


class Envelope:
    """The `low` and `high` of the first channels in bins of `width` places, from `first`.

    The bins double in width whenever the samples run past the last. An empty bin is NaN.
    """

    def __init__(self, n_bins: int = 2048) -> None:
        self.n_bins, self.width, self.first = n_bins, 1, 0
        self.low = self.high = np.zeros((0, n_bins))

    def add(self, samples: Samples) -> None:
        """Take in samples that follow those so far."""
        places, values = samples.places, samples.values[:MOST_CHANNELS]
        if not len(places):
            return
        if not len(self.low):
            self.first = int(places[0])
            self.low, self.high = np.full((2, len(values), self.n_bins), np.nan)
        while places[-1] - self.first >= self.width * self.n_bins:
            self._halve()
        bins = (places - self.first) // self.width
        starts = np.flatnonzero(np.diff(bins, prepend=-1))
        for ends, extreme in ((self.low, np.fmin), (self.high, np.fmax)):
            own = bins[starts]
            ends[:, own] = extreme(ends[:, own], extreme.reduceat(values, starts, axis=1))

    def _halve(self) -> None:
        for ends, extreme in ((self.low, np.fmin), (self.high, np.fmax)):
            ends[:, : self.n_bins // 2] = extreme(ends[:, ::2], ends[:, 1::2])
            ends[:, self.n_bins // 2 :] = np.nan
        self.width *= 2

    def line(self) -> Samples:
        """Return a line that passes through both extremes of each bin, and breaks at gaps."""
        places = self.first + self.width * np.arange(self.n_bins) + (self.width - 1) / 2
        values = np.stack([self.low, self.high], axis=-1).reshape(len(self.low), 2 * self.n_bins)
        return Samples(places.repeat(2), values)


class Sketch(NamedTuple):
    """The envelope of a whole recording, and a way to go through its samples again."""

    envelope: Envelope
    samples: Callable[[], Iterable[Samples]]

    @classmethod
    def of(cls, samples: Samples) -> "Sketch":
        """Sketch a recording that is in memory."""
        envelope = Envelope()
        envelope.add(samples)
        return cls(envelope, [samples].copy)

    def close_ups(self, spans: list[tuple[float, float]], n_bins: int) -> list[Envelope]:
        """Return the envelopes between pairs of places, from one pass that stops after the last."""
        envelopes = [Envelope(n_bins) for _ in spans]
        for samples in self.samples() if spans else ():
            for envelope, span in zip(envelopes, spans, strict=True):
                envelope.add(samples.take(slice(*samples.places.searchsorted(span))))
            if len(samples.places) and samples.places[-1] >= max(end for _, end in spans):
                break
        return envelopes
