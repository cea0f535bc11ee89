"""The estimator that finds events in long recordings."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Self

import pandas as pd
from sklearn.base import BaseEstimator

from marginfold.estimators.events.designs import MOST_HOP, Overrules
from marginfold.estimators.events.fit import fit_events
from marginfold.estimators.events.reading import Marked, read_marked
from marginfold.events.grid import Samples
from marginfold.events.model import EventModel
from marginfold.events.outcome import f1_of, outcomes_of
from marginfold.events.recording import Recording, as_recordings
from marginfold.events.scan import Scan, scan_samples
from marginfold.features.traces import FRAMES_IN_WINDOW
from marginfold.models.attributes import Fitted, View
from marginfold.runtime.errors import InputError
from marginfold.runtime.parameters import check_n_jobs, check_number
from marginfold.runtime.tasks import at_most, map_tasks
from marginfold.tables.layout import Layout


class EventDetector(BaseEstimator):
    """Learns from marked recordings, and finds such events in others.

    Lengths are in the unit of the recordings' positions, or in seconds if those are dates.

    Parameters
    ----------
    window : float, default=None
        The length that is seen in detail; four times as much to each side is seen coarsely.
        It is rounded to a multiple of 16 samples. None chooses it on held-out recordings.
    rate : float, default=None
        Samples a second, for recordings that have no column of times.
    threshold : float, default=None
        The least probability of an event that is reported. None gives the best held-out F1.
    gap : float, default=None
        Events closer together than this are one. None learns the merging.
    tolerance : float, default=None
        How far from a point mark an event may be found. None is half a window, or more if the
        marks are loose.
    order : str, default=None
        The column of positions. The default is the one, of those that count samples, time or
        distance, that holds the marks. With none, positions are sample numbers from 0, or seconds
        if there is a `rate` and all marks fit.
    drop : list of str, default=None
        Columns that are not to be channels.
    layout : Layout, default=None
        How the training files were laid out. `marginfold train` sets it for `marginfold scan`.
    n_jobs : int, default=None
        The number of threads. None uses every core. The result does not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted. Marks with no labels are all "event".
    channels_ : list of str
        The columns that are read.
    window_, threshold_, gap_, tolerance_ : float
        The values that were given or chosen.
    """

    model_ = Fitted(EventModel)
    classes_ = View("namer.classes")
    channels_ = View("sensor.channels")
    window_ = View("lengths", key="window")
    threshold_ = View("finder.threshold")
    gap_ = View("lengths", key="gap")
    tolerance_ = View("lengths", key="tolerance")

    def __init__(
        self,
        window: float | None = None,
        rate: float | None = None,
        *,
        threshold: float | None = None,
        gap: float | None = None,
        tolerance: float | None = None,
        order: str | None = None,
        drop: Sequence[str] | None = None,
        layout: Layout | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.window = window
        self.rate = rate
        self.threshold = threshold
        self.gap = gap
        self.tolerance = tolerance
        self.order = order
        self.drop = drop
        self.layout = layout
        self.n_jobs = n_jobs

    def fit(self, recordings: Any, events: Any) -> Self:
        """Choose the window, the merging and the threshold on held-out recordings, then fit to all.

        Parameters
        ----------
        recordings : DataFrame or array, or a dict or list of them
            A row for each sample and a column for each channel, with the positions in a column or
            the index. An array's longer axis is its samples. Those of a list are named 0, 1, ….
            One frame may hold several, which its column `recording` names.
        events : DataFrame
            A row for each mark: `recording`, `start`, `end` and `label`. Only `start` is needed
            for points of one class in one recording. A list or dict of positions serves too.

        Returns
        -------
        self
            The fitted estimator.
        """
        marked = self.read(recordings, events)
        for note in marked.notes:
            warnings.warn(note, UserWarning, stacklevel=2)
        self.model_ = self.model_of(marked)
        return self

    def read(self, recordings: Any, events: Any) -> Marked:
        """Return what `fit` is given, on one grid of samples, with notes on what was left out."""
        drop = [self.drop] if isinstance(self.drop, str) else self.drop or ()
        return read_marked(as_recordings(recordings), events, _rate(self.rate), self.order, drop)

    def model_of(self, marked: Marked) -> EventModel:
        """Return the record that `fit` would store for what `read` returned, or for part of it."""
        axis = marked.sensor.axis
        lengths = {
            name: check_number(name, value, 0, ends="[)" if name == "gap" else "()")
            / abs(axis.step)
            for name in ("window", "gap", "tolerance")
            if (value := getattr(self, name)) is not None
        }
        longest = max(len(part.samples.places) for part in marked.parts)
        if lengths.get("window", 0) > (most := min(longest, MOST_HOP * FRAMES_IN_WINDOW)):
            limit = "the longest recording has" if most == longest else "the limit is"
            raise InputError(f"window is {self.window}, but {limit} {axis.length(most)}.")
        if self.threshold is not None:
            lengths["threshold"] = check_number("threshold", self.threshold, 0, 1, "[]")
        with at_most(check_n_jobs(self.n_jobs)):
            return fit_events(marked, Overrules(**lengths))

    def predict(self, recordings: Any, rate: float | None = None) -> pd.DataFrame:
        """Find the events, and warn of any stretch that could not be searched.

        Parameters
        ----------
        recordings : DataFrame or array, or a dict or list of them
            As for `fit`. Channels are matched by name, or by position if either side has none.
        rate : float, default=None
            Their samples a second, if no column gives it and it differs from that of training.

        Returns
        -------
        DataFrame
            `recording`, `start`, `end`, `label`, and the `probability` that there is an event.
        """
        scans = self.scan(recordings, rate)
        for scan in scans:
            if scan.doubts:
                warnings.warn(scan.warning(), UserWarning, stacklevel=2)
        tables = [scan.found() for scan in scans]
        return pd.concat([t for t in tables if len(t)] or tables[:1], ignore_index=True)

    def score(self, recordings: Any, events: Any) -> float:
        """Return the F1 of the events that are found in marked recordings, classes aside."""
        return f1_of(outcomes_of(self.scan(recordings), events, self.model_.tolerance, []))

    def scan(self, recordings: Any, rate: float | None = None) -> list[Scan]:
        """Search each recording.

        Parameters
        ----------
        recordings : DataFrame or array, or a dict or list of them
            As for `predict`.
        rate : float, default=None
            As for `predict`.

        Returns
        -------
        list of Scan
            Each has `found()`, a frame of its events, and `unsearched()`, a frame of the stretches
            that were empty, dead or unfamiliar, with the reasons.
        """
        given = as_recordings(recordings)
        return map_tasks(self._scan_one, rate, given, self.n_jobs, share=1.0, local=True)

    def _scan_one(self, rate: float | None, recording: Recording) -> Scan:
        return Scan.of([part for part, _ in self.stream(recording, rate)])

    def stream(
        self, recording: Recording, rate: float | None = None
    ) -> Iterator[tuple[Scan, Samples]]:
        """Yield what is settled after each block of one recording, with the block's samples."""
        axis, samples = self.model_.sensor.read(recording, _rate(rate))
        return scan_samples(self.model_, recording.name, axis, samples, check_n_jobs(self.n_jobs))


def _rate(rate: Any) -> float | None:
    return None if rate is None else check_number("rate", rate, 0, ends="()")
