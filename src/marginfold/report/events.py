"""The reports of `train --events` and `scan`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from marginfold.estimators.events.detector import EventDetector
from marginfold.evaluation.events import EventEstimate
from marginfold.events.envelope import Sketch
from marginfold.events.marks import Events, all_events
from marginfold.events.scan import Scan
from marginfold.io.marks import spelled
from marginfold.report import sections
from marginfold.report.canvas import shortened
from marginfold.report.markup import Markup, figure, section, table, tag, tiles
from marginfold.report.outcomes import draw_confusion
from marginfold.report.page import write_page
from marginfold.report.sections import NOTHING
from marginfold.report.traces import CloseUp, draw_close_ups, draw_recording
from marginfold.runtime.arrays import Array
from marginfold.tables.text import counted, rounded

_N_RECORDINGS, _N_LANES, _N_CLOSE_UPS, _N_STRETCHES = 8, 8, 6, 30
# A close-up shows this many windows to each side of its event, in this many dots.
_WINDOWS_AROUND, _DOTS = 2, 512
_GALLERIES = {
    "Worst misses": "The marks that lie furthest from any event that was found.",
    "Worst false alarms": "The surest events that have no mark. Check whether one was overlooked.",
    "Clearest events": "The surest of each class in turn.",
    "Least certain events": "Those nearest to the threshold.",
}
_LEGEND = (
    "Events are blue, above the signal, and any marks orange, below it. A percentage is the chance "
    "that there is an event, of whatever class."
)


class _Searched(NamedTuple):
    """A whole recording's scan and, if it was marked, its marks and the errors."""

    scan: Scan
    marks: Events | None = None
    missed: Events | None = None
    false_alarms: Events | None = None

    @property
    def errors(self) -> dict[str, Events]:
        named = {"missed": self.missed, "false alarms": self.false_alarms}
        return {name: events for name, events in named.items() if events is not None}


class _Pick(NamedTuple):
    """One event or mark of a recording, for a close-up."""

    searched: _Searched
    event: Events


@dataclass(frozen=True)
class EventsPage:
    """What both reports have: a title, a sketch of each recording, the notes and the summary."""

    title: str
    detector: EventDetector
    sketches: Mapping[Any, Sketch]
    notes: Sequence[str]
    summary: Sequence[str]

    def write_training(
        self, path: Path, estimate: EventEstimate | None, tests: Mapping[str, EventEstimate]
    ) -> None:
        """Write what models found in recordings that they had not seen."""
        how = "Each part was searched by a model that was tuned and fitted without it."
        parts = [_outcome("Events in new data", how, estimate)] if estimate else []
        for name, test in tests.items():
            parts.append(_outcome(f"Separate recordings: {name}", "By the saved model.", test))
        self._write(path, "train", parts, _by_recording(estimate) if estimate else [])

    def write_scan(self, path: Path, scans: Sequence[Scan], estimate: EventEstimate | None) -> None:
        """Write what the detector found."""
        if estimate is None:
            self._write(path, "scan", [], [_Searched(scan) for scan in scans])
        else:
            outcome = _outcome("Beside the marks", "By the saved model.", estimate)
            self._write(path, "scan", [outcome], _by_recording(estimate))

    def _write(
        self, path: Path, command: str, outcomes: list[Markup], searched: list[_Searched]
    ) -> None:
        channels = counted(len(self.detector.channels_), "channel")
        size = f"{counted(len(self.sketches), 'recording')} of {channels}"
        write_page(
            path,
            self.title,
            sections.header(command, self.title, size, self.notes),
            sections.summary(self.summary),
            *outcomes,
            self._recordings(searched),
            *self._galleries(_picks(searched)),
            _unsearched([one.scan for one in searched]),
        )

    def _recordings(self, searched: list[_Searched]) -> Markup:
        content: list[Markup] = []
        for one in sorted(searched, key=_interest, reverse=True)[:_N_RECORDINGS]:
            scan, envelope = one.scan, self.sketches[one.scan.name].envelope
            drawn = scan, envelope, self.detector.channels_, _lanes(scan.events), one.errors
            content += [tag("h3", scan.name), figure("The recording", draw_recording, *drawn)]
        hint = "The first channels, each on its own scale, and below them the events that were "
        hint += "found. What is grey was not searched."
        if len(searched) > _N_RECORDINGS:
            hint += f" Of {len(searched):,} recordings, these have the most errors, or else events."
        return section("The recordings", hint, *content) if content else NOTHING

    def _galleries(self, picks: Mapping[str, list[_Pick]]) -> list[Markup]:
        close_ups = self._close_ups([pick for own in picks.values() for pick in own])
        parts = []
        for title, own in picks.items():
            if shown := [close_ups[id(pick)] for pick in own]:
                unit = shown[0].scan.axis.unit or "the recording's unit"
                hint = f"{_GALLERIES[title]} {_LEGEND} Distances from the middle are in {unit}."
                drawing = figure(title, draw_close_ups, shown, self.detector.channels_)
                parts.append(section(title, hint, drawing))
        return parts

    def _close_ups(self, picks: list[_Pick]) -> dict[int, CloseUp]:
        """Go through each recording once for all its picks."""
        reach, found = _WINDOWS_AROUND * self.detector.model_.finder.framing.window, {}
        for name, sketch in self.sketches.items():
            own = [pick for pick in picks if pick.searched.scan.name == name]
            spans = [(pick.event.start[0] - reach, pick.event.end[0] + reach) for pick in own]
            for pick, span, envelope in zip(
                own, spans, sketch.close_ups(spans, _DOTS), strict=True
            ):
                scan, marks, *_ = pick.searched
                found[id(pick)] = CloseUp(_title(pick), *span, envelope, scan, marks)
        return found


def _outcome(title: str, how: str, estimate: EventEstimate) -> Markup:
    alarms, naming, figures = estimate.false_alarms, estimate.naming, {}
    if estimate.n_marks:
        low, high = estimate.found.shown_interval
        figures[f"found ({low:.1%} – {high:.1%})"] = f"{estimate.found.accuracy:.1%}"
    between = " – ".join(map(rounded, alarms.interval))
    figures[f"false alarms per {alarms.unit} ({between})"] = rounded(alarms.rate)
    confusion = NOTHING
    if len(estimate.classes) > 1 and naming.n_rows:
        low, high = naming.shown_interval
        figures[f"right class ({low:.1%} – {high:.1%})"] = f"{naming.accuracy:.1%}"
        drawn = draw_confusion, naming.confusion, naming.classes
        confusion = figure("Confusion among the marks that were found", *drawn)
    hint = f"{how} In brackets are 95% intervals. Classes count among the marks that were found."
    return section(title, hint, tiles(figures), confusion)


def _by_recording(estimate: EventEstimate) -> list[_Searched]:
    """Join the stretches of a recording that were held out in turn."""
    parts: dict[Any, list[Any]] = {}
    for outcome in sorted(estimate.outcomes, key=lambda outcome: outcome.scan.first):
        parts.setdefault(outcome.scan.name, []).append(outcome)
    return [
        _Searched(
            Scan.of([outcome.scan for outcome in own]),
            *(all_events([getattr(one, kind) for one in own]) for kind in _Searched._fields[1:]),
        )
        for own in parts.values()
    ]


def _interest(one: _Searched) -> tuple[bool, int, int]:
    n_errors = sum(len(events.start) for events in one.errors.values())
    return not one.scan.n_searched, n_errors, len(one.scan.events.start)


def _lanes(events: Events) -> dict[str, Events]:
    """Give the commonest classes a lane each, and the others one together."""
    labels, counts = np.unique(events.label, return_counts=True)
    common = labels[np.sort(np.argsort(-counts, kind="stable")[:_N_LANES])]
    lanes = {str(label): events.take(events.label == label) for label in common}
    if len(common) < len(labels):
        lanes["other classes"] = events.take(~np.isin(events.label, common))
    return lanes or {"events": events}


def _picks(searched: list[_Searched]) -> dict[str, list[_Pick]]:
    """Choose the close-ups, under the titles of `_GALLERIES`."""
    misses, alarms, clearest, doubtful = _GALLERIES
    found = [(one, one.scan.events) for one in searched]
    picks = {clearest: _clearest(found)}
    if not any(one.errors for one in searched):
        return picks | {doubtful: _first([(one, own, own.probability) for one, own in found])}
    missed, false = ([(one, one.errors[kind]) for one in searched] for kind in searched[0].errors)
    return {
        misses: _first([(one, own, -_distances(own, one.scan.events)) for one, own in missed]),
        alarms: _first([(one, own, -own.probability) for one, own in false]),
    } | picks


def _first(ranked: list[tuple[_Searched, Events, Array]]) -> list[_Pick]:
    """Return those of least rank, over all recordings."""
    picks = [
        (ranks[k], _Pick(one, events.take(slice(k, k + 1))))
        for one, events, ranks in ranked
        for k in np.argsort(ranks, kind="stable")[:_N_CLOSE_UPS]
    ]
    return [pick for _, pick in sorted(picks, key=lambda pair: pair[0])[:_N_CLOSE_UPS]]


def _clearest(found: list[tuple[_Searched, Events]]) -> list[_Pick]:
    """Choose within each recording, and then among those."""
    picks = [pick for one, own in found for pick in _first([(one, own, _in_turns(own))])]
    ranks = _in_turns(all_events([pick.event for pick in picks])) if picks else np.zeros(0)
    return [picks[k] for k in np.argsort(ranks)[:_N_CLOSE_UPS]]


def _in_turns(events: Events) -> Array:
    """Rank the surest of each class first, then the second surest of each, and so on."""
    order = np.lexsort((-events.probability, events.label))
    labels, turns = events.label[order], np.empty(len(order))
    turns[order] = np.arange(len(order)) - labels.searchsorted(labels)
    return turns - events.probability


def _distances(marks: Events, events: Events) -> Array:
    centres = np.concatenate([[-np.inf], np.sort(events.centre), [np.inf]])
    after = centres.searchsorted(marks.centre)
    return np.minimum(centres[after] - marks.centre, marks.centre - centres[after - 1])


def _title(pick: _Pick) -> str:
    scan, event = pick.searched.scan, pick.event
    position = spelled(scan.axis.positions(event.start).tolist()[0])
    # A mark's probability is 1.
    chance = f", {event.probability[0]:.0%}" if event.probability[0] < 1 else ""
    place = position[:23] if scan.axis.dated else position
    return f"{shortened(event.label[0], 24)}{chance}\n{shortened(scan.name, 14)} at {place}"


def _unsearched(scans: Sequence[Scan]) -> Markup:
    doubts = [(scan, doubt) for scan in scans for doubt in scan.doubts]
    longest = sorted(doubts, key=lambda pair: pair[1].start - pair[1].end)[:_N_STRETCHES]
    rows = (
        [scan.name, *map(spelled, scan.axis.positions([start, end]).tolist()), reason]
        for scan, (start, end, reason) in longest
    )
    hint = "Nothing is known of events in these stretches."
    hint += f" They are the longest of {len(doubts):,}." * (len(doubts) > len(longest))
    stretches = table(["Recording", "From", "To", "Why"], rows)
    return section("Not searched", hint, stretches) if doubts else NOTHING
