"""Events in recordings: beside wfdb's XQRS and a sliding MiniRocket, and on a very long recording.

aeon needs its own environment, since it pins NumPy and Numba. Its scores are cached in the
temporary folder, so that `sliding` needs it only the first time.
"""

import itertools
import tempfile
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import header, in_turns, row, run_studies, summary, timed
from joblib import Memory
from scipy.ndimage import uniform_filter1d
from scipy.signal import find_peaks
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from marginfold import EventDetector
from marginfold.evaluation.events import EventEstimate, judge_scans
from marginfold.events.marks import Events
from marginfold.events.matching import match
from marginfold.events.outcome import Outcome
from marginfold.events.recording import Recording

PATIENTS = ("106", "118", "119", "201", "203", "208", "209", "223")
# For each set: seconds between samples, how near a point must be found, and the peer's windows.
SLIDING = {
    "potholes": (0.2, 2.0, (2.0, 4.0, 8.0)),
    "driving": (0.02, 0.0, (1.5, 3.0, 6.0)),
    "skab": (1.0, 0.0, (60.0, 120.0, 240.0)),
}
cached = Memory(Path(tempfile.gettempdir()) / "marginfold-benchmarks", verbose=0).cache
warnings.filterwarnings("ignore", "[\\d.]+% of recording")


def load(data, name):
    folder = data / "recordings"
    recordings = {p.name.split(".")[0]: pd.read_csv(p) for p in sorted((folder / name).iterdir())}
    return recordings, pd.read_csv(folder / f"{name}_events.csv", dtype={"recording": str})


def some(recordings, marks, names):
    return {name: recordings[name] for name in names}, marks[marks.recording.isin(names)]


def folds(name, names):
    """Potholes are trips against routes. Otherwise every third recording is in a fold."""
    return [names[:5], names[5:]] if name == "potholes" else [names[k::3] for k in range(3)]


def outcomes(detector, recordings, marks, tolerance):
    """Scan, and match within a tolerance that is given in the recordings' unit."""
    judged = judge_scans(detector, detector.scan(recordings), marks, [])
    return [Outcome.of(o.scan, o.marks, tolerance / o.scan.axis.step) for o in judged.outcomes]


def spans(start, end):
    return Events(np.asarray(start, float), np.asarray(end, float), start, np.ones(len(start)))


def tally(pairs, tolerance):
    """Count, in some pairs of events and marks, twice the matches and all the events and marks."""
    n_right = sum(np.sum(match(found, marks, tolerance) >= 0) for found, marks in pairs)
    return 2 * n_right, sum(len(found.start) + len(marks.start) for found, marks in pairs)


def f1(tallies):
    return tallies[..., 0] / tallies[..., 1]


def heartbeats(args):
    """mitdb on unseen patients, within 150 ms. XQRS reads the first lead, and we read both."""
    from wfdb.processing import xqrs_detect

    recordings, marks = load(args.data, "mitdb")
    unseen, truth = some(recordings, marks, [name for name in recordings if name not in PATIENTS])
    detector = EventDetector().fit(*some(recordings, marks, PATIENTS))
    fit_time = timed(lambda: detector.fit(*some(recordings, marks, PATIENTS)))[0]
    estimate = EventEstimate(outcomes(detector, unseen, truth, 54), detector.classes_)
    leads = [frame.iloc[:, 1].to_numpy() / 200.0 for frame in unseen.values()]
    (ours, _), (theirs, beats) = in_turns(
        lambda: detector.predict(unseen),
        lambda: [xqrs_detect(x, 360, verbose=False) for x in leads],
        budget=6.0,
    )
    pairs = [(spans(at, at), o.marks) for at, o in zip(beats, estimate.outcomes, strict=True)]
    n_samples, by_class = sum(map(len, leads)), estimate.by_class()["f1"]
    header("Method", "F1", *(f"F1 of {label}" for label in detector.classes_), "Samples/s", "Fit s")
    row("EventDetector", f"{estimate.f1:.4f}", *map(float, by_class), n_samples / ours, fit_time)
    row(
        "XQRS",
        f"{f1(np.array(tally(pairs, 54))):.4f}",
        *[""] * len(by_class),
        n_samples / theirs,
        "",
    )
    summary({"mitdb": theirs / ours})


def sliding(args):
    """Event F1 on held-out recordings, classes aside.

    The peer's window, smoothing, merging and threshold for a fold are those that do best on the
    other folds' held-out scores. "In hindsight" they are those that do best on all the folds.
    """
    header("Set", "EventDetector", "Sliding MiniRocket", "In hindsight")
    for name, (step, tolerance, windows) in SLIDING.items():
        if args.only and name not in args.only:
            continue
        recordings, marks = load(args.data, name)
        held = []
        for test in folds(name, list(recordings)):
            train = [other for other in recordings if other not in test]
            detector = EventDetector().fit(*some(recordings, marks, train))
            held += outcomes(detector, *some(recordings, marks, test), tolerance)
        tried = [rocket_scores(args.data, name, round(window / step)) for window in windows]
        tallies = np.array(
            [
                [
                    tally([(decode(*own), truth) for *own, truth in fold], tolerance / step)
                    for fold in found
                ]
                for found in tried
                for decode in decoders(marks, step)
            ]
        )
        totals = tallies.sum(axis=1)
        chosen = f1(totals[:, None] - tallies).argmax(axis=0)
        theirs = f1(tallies[chosen, np.arange(len(chosen))].sum(axis=0)), f1(totals).max()
        estimate = EventEstimate(held, np.unique(marks.label))
        row(name, estimate.f1, *map(float, theirs))


@cached
def rocket_scores(data, name, length):
    """Return by fold each recording's window middles, scores and marks."""
    from aeon.transformations.collection.convolution_based import MiniRocket

    (recordings, marks), step, cut = load(data, name), SLIDING[name][0], {}
    for key, frame in recordings.items():
        frame = frame.replace(-100, np.nan).bfill()
        grid = np.arange(frame.time.iloc[0], frame.time.iloc[-1], step)
        x = np.array([np.interp(grid, frame.time, frame[c]) for c in frame.columns[1:]], np.float32)
        own = marks[marks.recording == key].sort_values("start")
        own = spans(*((own[side].to_numpy() - grid[0]) / step for side in ("start", "end")))
        at = np.arange(0, len(grid), max(1, length // 8))
        x = np.pad(x, ((0, 0), (length // 2, length)), "symmetric")
        near = (at[:, None] >= own.start - length / 8) & (at[:, None] <= own.end + length / 8)
        cut[key] = at, np.stack([x[:, i : i + length] for i in at]), near.any(axis=1), own
    found = []
    for test in folds(name, list(recordings)):
        X, y = (np.concatenate([cut[k][j] for k in cut if k not in test]) for j in (1, 2))
        order = np.random.default_rng(0).permutation(len(y))
        kept = np.append(order[y[order]][:1000], order[~y[order]][:2000])
        ridge = RidgeClassifierCV(np.logspace(-1, 5, 10), class_weight="balanced")
        model = make_pipeline(MiniRocket(random_state=0), StandardScaler(with_mean=False), ridge)
        model.fit(X[kept], y[kept])
        found.append([(cut[k][0], model.decision_function(cut[k][1]), cut[k][3]) for k in test])
    return found


def decoders(marks, step):
    """Yield ways to turn scores into events: peaks, or for intervals runs of some length."""
    usual = float((marks.end - marks.start).median()) / step
    for level, width, least in itertools.product(np.linspace(-1, 1, 21), (1, 3, 7, 15), (2, 4, 8)):

        def decode(at, scores, level=level, width=width, least=least):
            smooth = uniform_filter1d(scores, width)
            if not usual:
                peaks = at[find_peaks(smooth, level, distance=least)[0]]
                return spans(peaks, peaks)
            edges = np.diff(smooth > level, prepend=False, append=False).nonzero()[0]
            start, end = at[edges[::2]], at[edges[1::2] - 1]
            return spans(start, end).take(end - start >= usual * least / 16)

        yield decode


def long_recording(args):
    """The unseen patients of mitdb over and over, streamed. Memory is the peak of allocations."""
    recordings, marks = load(args.data, "mitdb")
    detector = EventDetector().fit(*some(recordings, marks, PATIENTS))
    chunks = [f.drop(columns="sample") for name, f in recordings.items() if name not in PATIENTS]

    def scan(n_samples):
        count = round(n_samples / len(chunks[0]))
        recording = Recording("long", lambda: itertools.islice(itertools.cycle(chunks), count))
        return sum(len(part.found()) for part, _ in detector.stream(recording))

    scan(1e6)
    header("Samples", "Events", "Seconds", "Peak MB")
    for n_samples in (10**7, 10**8):
        seconds, n_events = timed(lambda n=n_samples: scan(n))
        tracemalloc.start()
        scan(n_samples)
        row(f"{n_samples:,}", n_events, seconds, tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()


if __name__ == "__main__":
    run_studies(__doc__, heartbeats, sliding, long_recording, n_threads=None)
