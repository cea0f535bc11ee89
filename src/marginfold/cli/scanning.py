"""Search files with a detector, block by block, for `scan` and for `train --test`."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from marginfold.estimators.events.detector import EventDetector
from marginfold.events.envelope import Envelope, Sketch
from marginfold.events.grid import Samples
from marginfold.events.recording import Recording
from marginfold.events.scan import Scan
from marginfold.io.options import ReadOptions
from marginfold.io.recordings import stream_recording
from marginfold.runtime.progress import divide


@dataclass
class Scanner:
    """Gathers a scan of each recording. Those hold their events only if `keeps_events`.

    If it `draws`, it also gathers what a report needs.
    """

    detector: EventDetector
    options: ReadOptions
    keeps_events: bool = True
    draws: bool = False
    scans: list[Scan] = field(default_factory=list)
    sketches: list[Sketch] = field(default_factory=list)
    counts: Counter[Any] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def run(self, files: Mapping[str, Path], take: Callable[[Scan], None] | None = None) -> None:
        """Search the files in turn, and let `take` have each part that has events."""
        sizes = np.array([path.stat().st_size for path in files.values()]) + 1
        portions = divide((sizes / sizes.sum()).tolist(), len(files))
        for (name, path), portion in zip(files.items(), portions, strict=True):
            with portion:
                recording = stream_recording(name, path, self.options, self.detector, self.notes)
                self.scans.append(Scan.of(self._kept(self._parts(recording), take)))

    def _parts(self, recording: Recording) -> Iterator[Scan]:
        envelope = Envelope()
        for part, samples in self.detector.stream(recording, self.options.rate):
            if self.draws:
                envelope.add(samples)
            yield part
        if self.draws:
            self.sketches.append(Sketch(envelope, partial(self._samples, recording)))

    def _samples(self, recording: Recording) -> Iterable[Samples]:
        return self.detector.model_.sensor.read(recording, self.options.rate)[1]

    def _kept(self, parts: Iterable[Scan], take: Callable[[Scan], None] | None) -> list[Scan]:
        """Count the events. A part with nothing to keep only moves the end of the one before."""
        kept: list[Scan] = []
        for part in parts:
            if take and len(part.events.start):
                take(part)
            self.counts.update(part.events.label.tolist())
            if not self.keeps_events:
                part = part._replace(events=part.events.take(np.zeros(0, int)))
            is_bare = kept and not part.doubts and not len(part.events.start)
            kept.append(kept.pop()._replace(last=part.last) if is_bare else part)
        return kept
