"""From marked recordings to an `EventModel`."""

import numpy as np

from marginfold.estimators.events.finding import Overrules, fit_finder
from marginfold.estimators.events.naming import fit_namer
from marginfold.estimators.events.reading import Marked
from marginfold.events.decoding import Peaks
from marginfold.events.health import stretches
from marginfold.events.model import EventModel
from marginfold.events.parts import Part, deal
from marginfold.models.channels import PATTERN, SWING, Channels, gauges
from marginfold.runtime.errors import InputError
from marginfold.runtime.progress import portion

_N_FOLDS = 3
# If no channel moves in more of the training stretches than this, stillness is normal.
_MOST_DEAD = 0.2


def fit_events(marked: Marked, given: Overrules) -> EventModel:
    """Fit the finder, the namer, and the gauges of a working sensor."""
    parts = [part.take(np.isfinite(part.samples.values.sum(axis=0))) for part in marked.parts]
    parts = [part for part in parts if len(part.samples.places)]
    if sum(len(part.marks.start) for part in parts) < 2:
        raise InputError("Fewer than two marks lie where every channel has values.", "drop")
    share = 1.0 if len(marked.classes) == 1 else 0.6
    with portion(share):
        found = fit_finder(deal(parts, _N_FOLDS), given)
    with portion(1.0 - share):
        namer = fit_namer(found, marked.classes)
    finder = found.finder
    gap = finder.rule.gap if isinstance(finder.rule, Peaks) else given.gap or 0.0
    health = _health(parts, finder.framing.stretch)
    return EventModel(marked.sensor, health, finder, namer, gap, found.tolerance)


def _health(parts: list[Part], length: int) -> Channels:
    """Every stretch counts, however wild, since events are the wild ones."""
    found = np.concatenate([gauges(stretches(part.samples.values, length)) for part in parts])
    swings = found[:, :, SWING].max(axis=1)
    if np.mean(swings == 0.0) < _MOST_DEAD:
        found, swings = found[swings > 0.0], swings[swings > 0.0]
    patterns = found[:, :, PATTERN:].sum(axis=(1, 2))
    return Channels(
        found.min(axis=0), found.max(axis=0), float(patterns.min()), float(swings.min())
    )
