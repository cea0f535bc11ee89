"""Search a stream of samples for events, a few blocks at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from marginfold.events.axis import Axis
from marginfold.events.decoding import Path, Scores, best_path
from marginfold.events.grid import Samples
from marginfold.events.health import Doubt, examine, joined_doubts
from marginfold.events.marks import Events, all_events
from marginfold.events.model import EventModel
from marginfold.events.namer import Namer, Sighting
from marginfold.events.tape import Block, Span
from marginfold.runtime.arrays import Array
from marginfold.runtime.tasks import map_tasks, thread_count

# Within a stretch, every so many frames vote on its class.
VOTE_EVERY = 2
# An event that has gone on for so many frames is decided in parts, which are merged again.
_MOST_UNDECIDED = 1 << 15
_NO_EVENTS = Events(np.zeros(0), np.zeros(0), np.zeros(0, int), np.zeros(0))


class Scan(NamedTuple):
    """What was found in a recording, or a part of it, from the place `first` to `last`."""

    name: Any
    axis: Axis
    first: int
    last: int
    events: Events
    doubts: list[Doubt]

    @classmethod
    def of(cls, parts: Sequence["Scan"]) -> "Scan":
        """Join the parts of one recording."""
        events = all_events([part.events for part in parts])
        doubts = joined_doubts([doubt for part in parts for doubt in part.doubts])
        return parts[0]._replace(last=parts[-1].last, events=events, doubts=doubts)

    @property
    def n_searched(self) -> int:
        """The number of samples that are in no doubt."""
        return self.last - self.first + 1 - sum(d.end - d.start + 1 for d in self.doubts)

    def warning(self) -> str:
        """Say how much was not searched, and where the longest such stretch is."""
        start, end, reason = max(self.doubts, key=lambda doubt: doubt.end - doubt.start)
        first, last = self.axis.positions([start, end])
        share = 1.0 - self.n_searched / (self.last - self.first + 1)
        where = f"from {first} to {last}, {reason}"
        if len(self.doubts) > 1:
            where = f"in the longest of {len(self.doubts):,} stretches, {where}"
        return f"{100 * share:.3g}% of recording {self.name!r} was not searched: {where}."

    def found(self) -> pd.DataFrame:
        """Return the events: `recording`, `start`, `end`, `label` and `probability`."""
        return self.events.frame(self.name, self.axis)

    def unsearched(self) -> pd.DataFrame:
        """Return the stretches in doubt: `recording`, `start`, `end` and `reason`."""
        start, end, reasons = (np.array([d[k] for d in self.doubts]) for k in range(3))
        frame = Events(start, end, reasons.astype(str), start).frame(self.name, self.axis)
        return frame.drop(columns="probability").rename(columns={"label": "reason"})


class _Votes(NamedTuple):
    """Scores of frames, and each one's chances for the classes, or zeros if it has no vote."""

    scores: Scores
    chances: Array

    def take(self, which: slice) -> "_Votes":
        return _Votes(self.scores.take(which), self.chances[which])


class _Searched(NamedTuple):
    block: Block
    doubts: list[Doubt]
    peaks: Events = _NO_EVENTS
    votes: _Votes | None = None


def scan_samples(
    model: EventModel, name: Any, axis: Axis, stream: Iterable[Samples], n_jobs: int | None
) -> Iterator[tuple[Scan, Samples]]:
    """Yield what is settled after each block, with that block's samples."""
    blocks, stretches = model.finder.framing.blocks(stream), _Stretches(model)
    searched = (
        one
        for batch in iter(lambda: list(islice(blocks, 2 * thread_count(n_jobs))), [])
        for one in map_tasks(_search, model, batch, n_jobs, local=True)
    )
    following = next(searched, None)
    while (current := following) is not None:
        following, (samples, (first, stop)) = next(searched, None), current.block
        events = current.peaks
        if isinstance(model.finder.rule, Path):
            events = stretches.add(current.votes, is_last=following is None)
        events = _as_marked(events, model.namer, samples.places[-1])
        own = samples.take(slice(*samples.places.searchsorted([first, stop])))
        yield Scan(name, axis, first, stop - 1, events, current.doubts), own


def _as_marked(events: Events, namer: Namer, last: int) -> Events:
    """Give events their labels, and make points of those whose class is marked with points."""
    are_points, middles = namer.lengths[events.label] == 0.0, events.centre.round()
    start, end = (np.where(are_points, middles, side).clip(0, last) for side in events[:2])
    return Events(start, end, namer.classes[events.label], events.probability)


def _search(model: EventModel, block: Block) -> _Searched:
    finder = model.finder
    sound, doubts = examine(block, finder.framing, model.health, model.sensor.channels)
    if (tape := finder.framing.tape(sound)) is None:
        return _Searched(block, doubts)
    sighting = finder.sight(tape)
    scores = finder.scores(sighting)
    if isinstance(finder.rule, Path):
        votes = _votes(model.namer, sighting, scores, finder.rule.level, block.span)
        return _Searched(block, doubts, votes=votes)
    return _Searched(block, doubts, _peaks(model, sighting, scores, block.span))


def _peaks(model: EventModel, sighting: Sighting, scores: Scores, span: Span) -> Events:
    finder, namer = model.finder, model.namer
    candidates = finder.rule.decode(scores, finder.framing.hop)
    chances = finder.probabilities(candidates)
    places, chances = (part[chances >= finder.threshold] for part in (candidates.start, chances))
    own = span.holds(places)
    codes = namer.chances(sighting._replace(places=places), own).argmax(axis=1)
    half = np.round(namer.lengths[codes] / 2)
    return Events(places[own] - half, places[own] + half, codes, chances[own])


def _votes(namer: Namer, sighting: Sighting, scores: Scores, level: float, span: Span) -> _Votes:
    """The frame at which the scores rise above the level votes too, so every stretch has a vote."""
    above, own = scores.values > level, span.holds(scores.places)
    votes = scores.places // sighting.tape.hop % VOTE_EVERY == 0
    votes = own & above & (votes | np.diff(above, prepend=False))
    chances = np.zeros((len(votes), len(namer.classes)))
    chances[votes] = namer.chances(sighting, votes)
    return _Votes(scores.take(own), chances[own])


class _Stretches:
    """Decodes the frames of one recording as they come. It holds back what may still change."""

    def __init__(self, model: EventModel) -> None:
        self.model, self.hop = model, model.finder.framing.hop
        nothing = Scores(np.zeros(0, np.int64), np.zeros(0, np.float32))
        self.held = _Votes(nothing, np.zeros((0, len(model.namer.classes))))
        self.open = _NO_EVENTS

    def add(self, votes: _Votes | None, is_last: bool) -> Events:
        """Return the events that are now settled."""
        both = self.held
        if votes is not None:
            scores = Scores(*map(np.concatenate, zip(both.scores, votes.scores, strict=True)))
            both = _Votes(scores, np.vstack([both.chances, votes.chances]))
        settled = len(both.chances) if is_last else self._settled(both.scores)
        self.held = both.take(slice(settled, None))
        events = all_events([self.open, *self._decode(both.take(slice(settled)))])
        events = _merged(events, max(self.model.gap, 1.0))
        stop = len(events.start) - (not is_last)
        self.open = events.take(slice(max(stop, 0), None))
        return events.take(slice(max(stop, 0)))

    def _settled(self, scores: Scores) -> int:
        rule, n_frames = self.model.finder.rule, len(scores.places)
        assert isinstance(rule, Path)
        if not n_frames:
            return 0
        run = scores.runs(self.hop)[-1]
        settled = run.start + rule.states(scores.values[run])[1]
        return n_frames if n_frames - settled > _MOST_UNDECIDED else settled

    def _decode(self, votes: _Votes) -> Iterator[Events]:
        finder, namer, places = self.model.finder, self.model.namer, votes.scores.places
        candidates = finder.rule.decode(votes.scores, self.hop)
        chances = finder.probabilities(candidates)
        for k in np.flatnonzero(chances >= finder.threshold):
            start, end = candidates.start[k], candidates.end[k]
            own = slice(places.searchsorted(start), places.searchsorted(end, "right"))
            cost, free = namer.patience / VOTE_EVERY, np.zeros(len(namer.classes))
            codes = best_path(np.ascontiguousarray(votes.chances[own]), cost, free)[0]
            changes = np.flatnonzero(np.diff(codes)) + 1
            cuts = places[own][changes] - self.hop // 2
            labels = codes[np.append(0, changes)]
            yield Events(
                np.append(start, cuts), np.append(cuts - 1, end), labels, chances[[k] * len(labels)]
            )


def _merged(events: Events, gap: float) -> Events:
    """Join the neighbours of one class that are at most `gap` apart."""
    if len(events.start) < 2:
        return events
    apart = (events.start[1:] - events.end[:-1] > gap) | (np.diff(events.label) != 0)
    firsts = np.flatnonzero(np.append(True, apart))
    end, best = (np.maximum.reduceat(part, firsts) for part in (events.end, events.probability))
    return Events(events.start[firsts], end, events.label[firsts], best)
