"""Marked recordings in memory, and the folds and excerpts that are cut from them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from marginfold.events.axis import Axis
from marginfold.events.grid import Samples
from marginfold.events.marks import Events
from marginfold.runtime.arrays import Array

# If one recording has more of the marks than this, the others cannot teach a model to find them.
_MOST_IN_ONE = 0.8
# Of an excerpt, so much goes to the marks at most, and the rest to the background.
_SHARE_OF_MARKS = 2 / 3
_SAMPLE = 100_000


class Part(NamedTuple):
    """A recording, or some of it, with its marks."""

    name: Any
    axis: Axis
    samples: Samples
    marks: Events

    def take(self, which: Array | slice) -> "Part":
        """Keep some samples, and the marks whose middles are among them."""
        places = self.samples.places
        kept = np.zeros(len(places) + 1, bool)
        kept[:-1][which] = True
        marks = self.marks.take(kept[places.searchsorted(self.marks.centre.round())])
        return self._replace(samples=self.samples.take(which), marks=marks)

    def sound(self) -> "Part":
        """Keep the samples at which every channel has a value."""
        are_whole = np.isfinite(self.samples.values.sum(axis=0))
        return self.take(slice(None) if are_whole.all() else are_whole)


def n_marks_in(parts: Sequence[Part]) -> int:
    """Count the marks."""
    return sum(len(part.marks.start) for part in parts)


def fullest(parts: Sequence[Part]) -> Part:
    """Return the part with the most marks."""
    return max(parts, key=lambda part: len(part.marks.start))


def sample_of(parts: Sequence[Part]) -> Array:
    """Return evenly spaced samples, enough to show each channel's range."""
    stride = sum(len(part.samples.places) for part in parts) // _SAMPLE + 1
    return np.hstack([part.samples.values[:, ::stride] for part in parts])


def holds_out_recordings(parts: Sequence[Part]) -> bool:
    """Say whether the folds are whole recordings. Otherwise they are stretches of one."""
    return len(fullest(parts).marks.start) <= _MOST_IN_ONE * n_marks_in(parts)


def deal(parts: Sequence[Part], n_folds: int) -> list[list[Part]]:
    """Return at most `n_folds` folds, with about as many marks of each class in each."""
    if not holds_out_recordings(parts):
        cut = fullest(parts)
        parts = [*(part for part in parts if part is not cut), *_stretches(cut, n_folds)]
    n_folds = min(n_folds, sum(len(part.marks.start) > 0 for part in parts))
    classes = np.unique(np.concatenate([part.marks.label for part in parts]))
    counts = np.array([(part.marks.label[:, None] == classes).sum(axis=0) for part in parts])
    shares = counts / counts.sum(axis=0)
    shares = np.column_stack([shares, 2 * counts.sum(axis=1) / counts.sum()])
    folds: list[list[Part]] = [[] for _ in range(n_folds)]
    loads = np.zeros((n_folds, shares.shape[1]))
    for j in np.argsort(-shares.max(axis=1), kind="stable"):
        k = np.lexsort([[len(fold) for fold in folds], loads @ shares[j]])[0]
        folds[k].append(parts[j])
        loads[k] += shares[j]
    return folds


def _stretches(part: Part, count: int) -> list[Part]:
    """Cut half-way between marks."""
    marks = part.marks
    ends = np.maximum.accumulate(marks.end)
    firsts = np.unique(np.linspace(0, len(ends), count + 1).round().astype(int))[1:-1]
    cuts = part.samples.places.searchsorted((ends[firsts - 1] + marks.start[firsts]) / 2)
    bounds = np.unique([0, *cuts, len(part.samples.places)])
    return [part.take(slice(a, b)) for a, b in pairwise(bounds)]


def excerpts(parts: Sequence[Part], piece: int, n_pieces: int) -> list[Part]:
    """Keep at most about `n_pieces` of `piece` samples: those around marks, then any others."""
    counts = [-(-len(part.samples.places) // piece) for part in parts]
    if sum(counts) <= n_pieces:
        return list(parts)
    offsets, spans = np.cumsum([0, *counts]), []
    for part, offset, count in zip(parts, offsets, counts, strict=False):
        ends = part.samples.places.searchsorted([part.marks.start, part.marks.end])
        near = (ends + np.array([[-piece // 8], [piece // 8]])) // piece
        spans.append(offset + near.clip(0, count - 1).T)
    rng, kept, n_kept = np.random.default_rng(0), np.zeros(offsets[-1], bool), 0
    for first, last in rng.permutation(np.vstack(spans)):
        n_kept += int(np.sum(~kept[first : last + 1]))
        kept[first : last + 1] = True
        if n_kept >= _SHARE_OF_MARKS * n_pieces:
            break
    kept[rng.permutation(np.flatnonzero(~kept))[: max(n_pieces - n_kept, n_pieces // 3)]] = True
    return [
        part.take(kept[offset : offset + count].repeat(piece)[: len(part.samples.places)])
        for part, offset, count in zip(parts, offsets, counts, strict=False)
    ]
