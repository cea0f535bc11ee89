"""From marked recordings to an `EventModel`."""

from marginfold.estimators.events.designs import Overrules
from marginfold.estimators.events.finding import fit_finder
from marginfold.estimators.events.naming import fit_namer
from marginfold.estimators.events.reading import Marked
from marginfold.events.decoding import Peaks
from marginfold.events.health import learn_health
from marginfold.events.model import EventModel
from marginfold.events.parts import deal, n_marks_in
from marginfold.runtime.errors import InputError
from marginfold.runtime.progress import portion

_N_FOLDS = 5


def fit_events(marked: Marked, given: Overrules) -> EventModel:
    """Fit the finder, the namer, and the gauges of a working sensor."""
    parts = [part.sound() for part in marked.parts]
    parts = [part for part in parts if len(part.samples.places)]
    if n_marks_in(parts) < 2:
        raise InputError("Fewer than two marks lie where every channel has values.", "drop")
    share = 1.0 if len(marked.classes) == 1 else 0.6
    with portion(share):
        found = fit_finder(deal(parts, _N_FOLDS), given)
    with portion(1.0 - share):
        namer = fit_namer(found, marked.classes)
    finder = found.finder
    gap = finder.rule.gap if isinstance(finder.rule, Peaks) else given.gap or 0.0
    # The background counts by itself too, as a recording with no events is not a faulty one.
    quiet = [
        part.samples.take(~part.marks.cover(part.samples.places, finder.framing.window / 4))
        for part in parts
    ]
    quiet = [samples for samples in quiet if len(samples.places) >= finder.framing.stretch]
    health = learn_health([*(part.samples for part in parts), *quiet], finder.framing.stretch)
    return EventModel(marked.sensor, health, finder, namer, gap, found.tolerance)
