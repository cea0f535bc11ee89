"""What a scan found, beside what was marked."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from marginfold.events.marks import Events, marks_by_recording, place_marks
from marginfold.events.matching import match
from marginfold.events.scan import Scan
from marginfold.runtime.arrays import Array


class Outcome(NamedTuple):
    """A scan beside its recording's marks. `owners` has each event's mark, or -1."""

    scan: Scan
    marks: Events
    owners: Array

    @classmethod
    def of(cls, scan: Scan, marks: Events, tolerance: float) -> "Outcome":
        """Pair the events with the marks."""
        return cls(scan, marks, match(scan.events, marks, tolerance))

    @property
    def are_found(self) -> Array:
        """Whether each mark was found."""
        return np.isin(np.arange(len(self.marks.start)), self.owners)

    @property
    def missed(self) -> Events:
        """The marks that were not found."""
        return self.marks.take(~self.are_found)

    @property
    def false_alarms(self) -> Events:
        """The events that have no mark."""
        return self.scan.events.take(self.owners < 0)


def outcomes_of(
    scans: Sequence[Scan], events: Any, tolerance: float, notes: list[str]
) -> list[Outcome]:
    """Pair the scans of whole recordings with the marks that a user gave."""
    tables = marks_by_recording(events, [scan.name for scan in scans], notes)
    return [
        Outcome.of(scan, place_marks(table, scan.axis, scan.last, scan.name), tolerance)
        for scan, table in zip(scans, tables, strict=True)
    ]


def f1_of(outcomes: Sequence[Outcome]) -> float:
    """Return twice the marks found, over all marks and all events. Classes play no part."""
    owners = np.concatenate([outcome.owners for outcome in outcomes])
    n_marks = sum(len(outcome.marks.start) for outcome in outcomes)
    return float(2 * np.sum(owners >= 0) / max(len(owners) + n_marks, 1))
