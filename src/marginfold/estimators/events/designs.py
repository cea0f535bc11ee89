"""The windows worth trying for some marks, and how near to a mark an event may lie."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from marginfold.estimators.events.rules import adjoin
from marginfold.events.parts import Part, fullest
from marginfold.features.traces import FRAMES_IN_WINDOW
from marginfold.runtime.arrays import Array

MOST_HOP = 4096
# Frames in a usual interval, if it is found by its middle and if by a path.
_FRAMES_AS_PEAK, _FRAMES_AS_PATH = (10, 20), (8, 16, 32)
_MOST_HOPS = 8
# Peaks give every interval of a class one length, so they must beat a path by this much.
_HANDICAP = 0.02


class Overrules(NamedTuple):
    """What the user has set, with lengths in samples."""

    window: float | None = None
    threshold: float | None = None
    gap: float | None = None
    tolerance: float | None = None


class Design(NamedTuple):
    """The choices that are made before the final fit."""

    hop: int
    as_peaks: bool
    own_level: bool = True
    own_power: bool = True


def _spacing(parts: Sequence[Part]) -> float:
    """Return the usual distance between marks, or a recording's length if each has one."""
    steps = np.concatenate([np.diff(part.marks.centre) for part in parts])
    sizes = [len(part.samples.places) for part in parts]
    return float(np.median(steps[steps > 0] if (steps > 0).any() else sizes))


def loosest_tolerance(parts: Sequence[Part], given: Overrules) -> float:
    """Return half the distance between points. Intervals alone need none."""
    if given.tolerance is not None:
        return given.tolerance
    lengths = np.concatenate([part.marks.end - part.marks.start for part in parts])
    if not np.median(lengths):
        return _spacing(parts) / 2
    return 0.0 if lengths.all() else float(np.median(lengths)) / 2


def designs_for(parts: Sequence[Part], given: Overrules) -> list[Design]:
    """List those of each kind in the order of their windows."""
    lengths = np.concatenate([part.marks.end - part.marks.start for part in parts])
    usual = float(np.median(lengths))
    if usual:
        designs = [Design(round(usual / n), False) for n in _FRAMES_AS_PATH]
        designs += [Design(round(usual / n), True) for n in _FRAMES_AS_PEAK]
        finest = designs[len(_FRAMES_AS_PATH) - 1]
        if adjoin(fullest(parts).marks, finest.hop):
            designs = [finest]  # Where the class changes matters, which no trial would see.
    else:
        size = np.median([len(part.samples.places) for part in parts])
        n_hops = int(np.log2(np.clip(min(_spacing(parts) / 8, size / 64), 2, MOST_HOP))) + 1
        powers = np.unique(np.linspace(0, n_hops - 1, _MOST_HOPS).round())[::-1]
        designs = [Design(2 ** int(power), True) for power in powers]
    if given.window is not None:
        designs = [d._replace(hop=round(given.window / FRAMES_IN_WINDOW)) for d in designs]
    return list(dict.fromkeys(d._replace(hop=min(max(d.hop, 1), MOST_HOP)) for d in designs))


def with_neighbours(designs: list[Design], merits: Array) -> Array:
    """Let the next windows count too. Of many that tie, the middle one is the safest."""
    kinds, blurred = np.array([design.as_peaks for design in designs]), merits.copy()
    for kind in np.unique(kinds):
        padded = np.pad(merits[kinds == kind], 1, "edge")
        blurred[kinds == kind] = np.convolve(padded, [0.2, 0.6, 0.2], "valid")
    return blurred - _HANDICAP * (kinds & ~kinds.all())
