"""How an event detector fared on recordings that it had not seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaincinv

from marginfold.estimators.events.detector import EventDetector
from marginfold.estimators.events.reading import Marked
from marginfold.evaluation.estimate import Estimate
from marginfold.evaluation.interval import scatter_of_units, shared_training_factor, wilson
from marginfold.events.axis import DISTANCE, TIME
from marginfold.events.marks import UNNAMED, Events
from marginfold.events.outcome import Outcome, f1_of, outcomes_of
from marginfold.events.parts import Part, deal, holds_out_recordings, n_marks_in
from marginfold.events.scan import Scan, scan_samples
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.runtime.tasks import map_tasks
from marginfold.tables.text import counted, look_up
from marginfold.tuning.structure import Units

_N_FOLDS = 5
# A single recording counts as so many stretches, in each of which errors may go together.
_N_STRETCHES = 10
# Until some errors have been seen, they are taken to come in so many at a time.
_USUAL_CLUMP = 2.0
# What false alarms are counted for, and its size in seconds, metres or samples.
_PER = {TIME: ("hour", 3600.0), DISTANCE: ("kilometre", 1000.0)}
_PER_SAMPLES = "million samples", 1e6


class AlarmRate(NamedTuple):
    """`n` false alarms: `rate` for each `unit`, with a 95% `interval`."""

    n: int
    unit: str
    rate: float
    interval: tuple[float, float]


class Recall(Estimate):
    """The share of marks that were found.

    An accuracy's interval imagines a group that is wholly wrong. With hundreds of marks in each of
    a few recordings that would say nothing, so here only the misses that were seen widen it.
    """

    @property
    def interval(self) -> tuple[float, float]:
        found, sizes = self.pools[:, self.pools[1] > 0]
        variance = self.n_rows * self.accuracy * (1 - self.accuracy)
        n = self.n_rows / _clump(found, sizes, variance, self.in_sequence)
        if self.cross_validated:
            n /= shared_training_factor(n, self.in_sequence)
        return wilson(self.accuracy, n)


def _clump(counts: Array, sizes: Array, variance: float, in_sequence: bool) -> float:
    """Return how many errors come together: the variance between units over that by chance."""
    scatter = scatter_of_units(counts - counts.sum() * sizes / sizes.sum(), in_sequence)
    return max(1.0, (scatter + _USUAL_CLUMP) / (variance + 1.0))


@dataclass(frozen=True)
class EventEstimate:
    """Figures for events. Their intervals allow for errors that go together within a recording.

    Attributes
    ----------
    outcomes : list of Outcome
        The recordings, or stretches of one.
    classes : array
        The model's labels.
    folds : str
        What was held out, if the figures come from the models of folds.
    """

    outcomes: list[Outcome]
    classes: Array
    folds: str = ""

    @property
    def found(self) -> Estimate:
        """The marks. Its "accuracy" is the share found."""
        are_found = np.concatenate([outcome.are_found for outcome in self.outcomes])
        verdicts, units = np.array(["missed", "found"]), self._units(lambda one: one.marks)
        return Recall.of(verdicts, np.ones(len(are_found)), are_found, units, bool(self.folds))

    @property
    def naming(self) -> Estimate:
        """The classes of the marks that were found. Marks with no labels say nothing of those."""
        if len(self.classes) > 1 and not any(set(o.marks.label) - {UNNAMED} for o in self.outcomes):
            return Estimate.empty(self.classes)
        truth = self._codes(lambda one: one.marks.take(one.owners[one.owners >= 0]))
        named = self._codes(lambda one: one.scan.events.take(one.owners >= 0))
        units = self._units(lambda one: one.scan.events.take(one.owners >= 0))
        return Estimate.of(self.classes, truth, named, units, bool(self.folds))

    @property
    def n_marks(self) -> int:
        """The number of marks."""
        return sum(len(outcome.marks.start) for outcome in self.outcomes)

    @property
    def f1(self) -> float:
        """The F1 of events, classes aside."""
        return f1_of(self.outcomes)

    def by_class(self) -> dict[str, Array]:
        """Count each class's `marked`, `missed` and `false_alarms`, and give its `f1`."""
        parts: dict[str, Callable[[Outcome], Events]] = {
            "marked": lambda one: one.marks,
            "missed": lambda one: one.missed,
            "false_alarms": lambda one: one.false_alarms,
        }
        size = len(self.classes) + 1
        counts = {k: np.bincount(self._codes(v) + 1, minlength=size)[1:] for k, v in parts.items()}
        called = np.bincount(self._codes(lambda one: one.scan.events), minlength=size - 1)
        right = self.naming.confusion.diagonal()
        return counts | {"f1": 2 * right / np.maximum(called + counts["marked"], 1)}

    @property
    def false_alarms(self) -> AlarmRate:
        """Poisson's interval, widened by how much the rate differs between recordings."""
        quantity, spacing = self.outcomes[0].scan.axis.spacing
        unit, size = _PER.get(quantity, _PER_SAMPLES)
        searched = np.array([outcome.scan.n_searched for outcome in self.outcomes], float)
        extent = max(searched.sum(), 1.0) * (spacing if quantity in _PER else 1.0) / size
        units = self._units(lambda one: one.false_alarms)
        shares = np.ones(_N_STRETCHES) if len(searched) == 1 else searched + 1e-9
        counts = np.bincount(units.numbers, minlength=len(shares))
        n = int(counts.sum())
        clump = _clump(counts, shares, n, units.in_sequence) * self._shared_training(units)
        low = gammaincinv(n / clump, 0.025) if n else 0.0
        high = gammaincinv(n / clump + 1, 0.975)
        return AlarmRate(n, unit, n / extent, (low * clump / extent, high * clump / extent))

    def _shared_training(self, units: Units) -> float:
        return shared_training_factor(self.n_marks, units.in_sequence) if self.folds else 1.0

    def _codes(self, part: Callable[[Outcome], Events]) -> Array:
        labels = [str(label) for outcome in self.outcomes for label in part(outcome).label]
        return look_up(labels, [str(label) for label in self.classes])

    def _units(self, part: Callable[[Outcome], Events]) -> Units:
        if len(self.outcomes) > 1:
            counts = [len(part(outcome).start) for outcome in self.outcomes]
            return Units(np.repeat(np.arange(len(counts)), counts))
        scan = self.outcomes[0].scan
        shares = (part(self.outcomes[0]).centre - scan.first) / (scan.last - scan.first + 1)
        return Units(
            (shares * _N_STRETCHES).astype(int).clip(0, _N_STRETCHES - 1), in_sequence=True
        )


def judge_scans(
    detector: EventDetector, scans: Sequence[Scan], events: Any, notes: list[str]
) -> EventEstimate:
    """Compare what a fitted detector found in whole recordings with their marks."""
    outcomes = outcomes_of(scans, events, detector.model_.tolerance, notes)
    return EventEstimate(outcomes, detector.classes_)


def cross_scan(detector: EventDetector, marked: Marked) -> EventEstimate:
    """Scan each fold with a model that was tuned and fitted without it.

    `detector` has been fitted to all of `marked`, and its tolerance counts for every fold.
    """
    folds = deal(marked.parts, _N_FOLDS)
    counts = [n_marks_in(fold) for fold in folds]
    if sum(counts) - max(counts) < 2:
        raise InputError(f"{counted(sum(counts), 'mark')} are too few to hold any out for a test.")
    shared = detector, marked, folds
    found = map_tasks(_held_out, shared, range(len(folds)), detector.n_jobs, share=1.0)
    what = "whole recordings" if holds_out_recordings(marked.parts) else "stretches of a recording"
    outcomes = [outcome for own in found for outcome in own]
    return EventEstimate(outcomes, marked.classes, f"{len(folds)} folds of {what}")


def _held_out(shared: tuple[EventDetector, Marked, list[list[Part]]], k: int) -> list[Outcome]:
    detector, marked, folds = shared
    others = [part for j, fold in enumerate(folds) if j != k for part in fold]
    model, outcomes = detector.model_of(marked._replace(parts=others)), []
    for name, axis, samples, marks in folds[k]:
        scan = Scan.of([part for part, _ in scan_samples(model, name, axis, [samples], None)])
        marks = marks._replace(label=marked.classes[marks.label])
        outcomes.append(Outcome.of(scan, marks, detector.model_.tolerance))
    return outcomes
