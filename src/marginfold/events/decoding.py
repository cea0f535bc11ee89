"""From a score for each frame to events: the peaks of the scores, or the best path through them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from marginfold.events.grid import runs_of
from marginfold.models.checks import require, require_finite
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import jit

# The margin on the side of the background. Lower peaks are no candidates.
_FLOOR = -1.0
# An event may go on after a gap of up to so many frames.
_BRIDGED = 6


class Scores(NamedTuple):
    """The finder's `values` for frames at `places`."""

    places: Array
    values: Array

    def take(self, which: Array | slice) -> "Scores":
        """Return some of the frames."""
        return Scores(self.places[which], self.values[which])

    def runs(self, hop: int) -> list[slice]:
        """Return the runs of frames between the gaps that end an event."""
        return runs_of(self.places, _BRIDGED * hop)


class Candidates(NamedTuple):
    """Possible events: their ends in samples, and `evidence` shaped (n_measures, n)."""

    start: Array
    end: Array
    evidence: Array


@dataclass(frozen=True)
class Peaks:
    """An event at each peak that has no higher one within `gap` samples."""

    gap: float

    # The evidence of a candidate that is surely no event.
    failures = np.array([[_FLOOR]])

    def __post_init__(self) -> None:
        require(self.gap >= 0.0, "a gap that is not negative")

    def decode(self, scores: Scores, hop: int) -> Candidates:
        """Place each peak between frames, by the parabola through it and its neighbours."""
        values = scores.values.astype(float)
        joined = np.diff(scores.places) < 2 * hop
        before = np.append(-np.inf, np.where(joined, values[:-1], -np.inf))
        after = np.append(np.where(joined, values[1:], -np.inf), -np.inf)
        peaks = np.flatnonzero((values > _FLOOR) & (values > before) & (values >= after))
        heights, rise, fall = values[peaks], (values - before)[peaks], (values - after)[peaks]
        inner = np.isfinite(rise + fall)
        places = scores.places[peaks].astype(float)
        places[inner] += hop / 2 * (rise[inner] - fall[inner]) / (rise + fall)[inner]
        kept, lag = np.ones(len(peaks), bool), 1
        while (close := places[lag:] - places[:-lag] < self.gap).any():
            kept[lag:] &= ~close | (heights[lag:] > heights[:-lag])
            kept[:-lag] &= ~close | (heights[:-lag] >= heights[lag:])
            lag += 1
        return Candidates(places[kept].round(), places[kept].round(), heights[None, kept])


@dataclass(frozen=True)
class Path:
    """The stretches that gain most from scores above `level`, when each start and end has a `cost`.

    Being shorter than `short` or longer than `long`, in samples, speaks against a stretch.
    """

    level: float
    cost: float
    short: float
    long: float

    @property
    def failures(self) -> Array:
        """The evidence of candidates that are surely no events: a faint one, and a short one."""
        return np.array([[self.level, 0.0, 0.0], [self.level + 0.3, -1.0, 0.0]]).T

    def __post_init__(self) -> None:
        require_finite("the path's settings", np.array([self.level, self.cost]), (2,))
        require(0.0 < self.short <= self.long, "usual lengths that are in order")

    def states(self, values: Array) -> tuple[Array, int]:
        """Return 1 for the frames of a run in events, and how many no later frame can change."""
        gains = np.column_stack([np.zeros(len(values)), values - self.level])
        return best_path(gains, self.cost, np.array([0.0, -self.cost]))

    def decode(self, scores: Scores, hop: int) -> Candidates:
        """Return the stretches of every run."""
        firsts, stops = [np.zeros(0, int)], [np.zeros(0, int)]
        for run in scores.runs(hop):
            edges = np.diff(self.states(scores.values[run])[0], prepend=0, append=0)
            firsts.append(np.flatnonzero(edges > 0) + run.start)
            stops.append(np.flatnonzero(edges < 0) + run.start)
        first, stop = np.concatenate(firsts), np.concatenate(stops)
        sums = np.append(0.0, scores.values.cumsum(dtype=float))
        length = scores.places[stop - 1] - scores.places[first] + hop
        evidence = [
            (sums[stop] - sums[first]) / (stop - first),
            np.log(np.minimum(length / self.short, 1.0)),
            np.log(np.minimum(self.long / length, 1.0)),
        ]
        start, end = scores.places[first] - hop // 2, scores.places[stop - 1] + (hop - 1) // 2
        return Candidates(start.astype(float), end.astype(float), np.array(evidence))


@jit
def best_path(gains: Array, cost: float, initial: Array) -> tuple[Array, int]:
    """Return the states that maximise their `gains`, less a `cost` for each switch (Viterbi).

    Also return the number of frames up to the last at which every path is in state 0.
    """
    n_frames, n_states = gains.shape
    totals, settled = initial.copy(), 0
    sources = np.empty((n_frames, n_states), np.int64)
    best = 0
    for t in range(n_frames):
        switched, leader, n_switched = totals[best] - cost if t else -np.inf, best, 0
        best = 0
        for state in range(n_states):
            switches = totals[state] < switched
            sources[t, state] = leader if switches else state
            totals[state] = gains[t, state] + (switched if switches else totals[state])
            n_switched += switches
            best = state if totals[state] > totals[best] else best
        settled = t if leader == 0 and n_switched == n_states - 1 else settled
    path = np.empty(n_frames, np.int64)
    for t in range(n_frames - 1, -1, -1):
        path[t] = best
        best = sources[t, best]
    return path, settled
