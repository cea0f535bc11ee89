import numpy as np
import pytest
from event_recordings import knocks, several

from marginfold import EventDetector
from marginfold.evaluation.events import EventEstimate, cross_scan
from marginfold.events.axis import Axis
from marginfold.events.health import Doubt
from marginfold.events.marks import Events
from marginfold.events.outcome import Outcome
from marginfold.events.scan import Scan

SECONDS = Axis("time", "s", step=0.1)


def outcome(marked, found, labels="a", named="a", axis=SECONDS, doubts=()):
    def events(at, labels):
        at = np.array(at, float)
        return Events(at, at, np.resize(list(labels), len(at)), np.ones(len(at)))

    scan = Scan("r", axis, 0, 35_999, events(found, named), list(doubts))
    return Outcome.of(scan, events(marked, labels), 5)


def test_the_figures_are_those_counted_by_hand():
    one = outcome([100, 200, 300, 400], [101, 199, 350, 402, 900], "aabb", "abbba")
    estimate = EventEstimate([one], np.array(["a", "b"]))
    assert (estimate.found.accuracy, estimate.f1) == (0.75, 6 / 9)
    assert estimate.false_alarms[:3] == (2, "hour", pytest.approx(2.0))
    assert estimate.naming.confusion.tolist() == [[1, 1], [0, 1]]
    counts = {name: values.tolist() for name, values in estimate.by_class().items()}
    assert counts == {"marked": [2, 2], "missed": [0, 1], "false_alarms": [1, 1], "f1": [0.5, 0.4]}


def test_marks_with_no_labels_judge_no_classes():
    estimate = EventEstimate([outcome([100], [101], ["event"])], np.array(["a", "b"]))
    assert (estimate.f1, estimate.naming.n_rows) == (1, 0)


def test_false_alarms_count_for_the_distance_that_was_searched():
    axis, doubts = Axis("distance", "m", step=0.5), [Doubt(0, 15_999, "flat")]
    one = outcome([], [20_000, 30_000], axis=axis, doubts=doubts)
    assert EventEstimate([one], np.array(["a"])).false_alarms[:3] == (2, "kilometre", 0.2)


@pytest.mark.parametrize(("n_recordings", "spread"), [(1, 0.0), (4, 0.0), (4, 1.0), (12, 1.0)])
def test_intervals_cover_the_truth_when_recordings_differ(n_recordings, spread):
    rng, marks, covered, widths = np.random.default_rng(0), np.arange(1, 60) * 600, [], []
    for _ in range(150):
        outcomes = []
        for hardness in rng.gamma(2, 0.5, n_recordings) if spread else np.ones(n_recordings):
            alarms = np.sort(rng.integers(0, 60, rng.poisson(5 * hardness))) * 600 + 300
            hits = marks[rng.random(len(marks)) > 0.1 * hardness]
            outcomes.append(outcome(marks, np.sort(np.append(hits, alarms))))
        estimate = EventEstimate(outcomes, np.array(["a"]))
        (low, high), (fewest, most) = estimate.found.interval, estimate.false_alarms.interval
        covered.append([low <= 0.9 <= high, fewest <= 5 <= most])
        widths.append(high - low)
    assert np.mean(covered, axis=0).min() >= 0.92
    assert np.median(widths) < 0.25


def estimate_of(recordings, marks):
    detector = EventDetector(window=64).fit(recordings, marks)
    return cross_scan(detector, detector.read(recordings, marks))


def test_held_out_recordings_show_real_events():
    estimate = estimate_of(*several(knocks, "abc", n=6000))
    assert estimate.folds == "3 folds of whole recordings"
    assert estimate.f1 > 0.95
    assert estimate.naming.accuracy > 0.95


def test_marks_in_noise_get_a_poor_estimate():
    rng = np.random.default_rng(0)
    estimate = estimate_of(rng.normal(size=8000), np.sort(rng.integers(0, 8000, 25)))
    assert estimate.folds == "5 folds of stretches of a recording"
    assert estimate.n_marks == 25
    assert estimate.f1 < 0.2
