"""Pair what was found with what was marked."""

import numpy as np

from marginfold.events.marks import Events
from marginfold.runtime.arrays import Array

# The share of their joint extent that an event and its mark must have in common.
OVERLAP = 0.5
# An event is compared with so many marks on each side of it.
_NEIGHBOURS = 3


def match(found: Events, marks: Events, tolerance: float, overlap: float = OVERLAP) -> Array:
    """Return the number of each event's mark, or -1. A mark goes to its most probable event.

    Short events are widened to three times the `tolerance`. So two points overlap by half just if
    they are within it.
    """
    owners = np.full(len(found.start), -1)
    if not len(marks.start):
        return owners
    near = marks.centre.searchsorted(found.centre)[:, None] + np.arange(-_NEIGHBOURS, _NEIGHBOURS)
    near = near.clip(0, len(marks.start) - 1)
    (start, end), (first, last) = _widened(found, tolerance), _widened(marks, tolerance)
    common = np.minimum(end[:, None], last[near]) - np.maximum(start[:, None], first[near])
    shares = common / (
        np.maximum(end[:, None], last[near]) - np.minimum(start[:, None], first[near])
    )
    shares[shares < overlap - 1e-9] = 0.0
    waiting = np.argsort(-found.probability, kind="stable")
    while len(waiting := waiting[(owners[waiting] < 0) & shares[waiting].any(axis=1)]):
        wanted, winners = np.unique(near[waiting, shares[waiting].argmax(axis=1)], True)
        owners[waiting[winners]] = wanted
        shares[np.isin(near, wanted)] = 0.0
    return owners


def _widened(events: Events, tolerance: float) -> tuple[Array, Array]:
    half = np.maximum(events.end - events.start + 1, 3 * tolerance) / 2
    return events.centre - half, events.centre + half
