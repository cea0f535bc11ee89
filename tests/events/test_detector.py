import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from event_recordings import knocks, several, tones
from sklearn.base import clone

from marginfold import EventDetector, load_model, save_model
from marginfold.estimators.events import scoring
from marginfold.evaluation.events import judge_scans
from marginfold.events import tape
from marginfold.events.recording import Recording

NEW, TRUTH = knocks(9)


@pytest.fixture(scope="module")
def points():
    return EventDetector().fit(*several(knocks))


@pytest.fixture(scope="module")
def intervals():
    return EventDetector().fit(*several(tones))


@pytest.fixture(scope="module")
def timed():
    recording, marks = knocks(0)
    recording.insert(0, "time", np.arange(len(recording)) / 100)
    return EventDetector(0.64).fit(recording, marks.assign(start=marks.start / 100))


def judged(detector, recording, marks):
    return judge_scans(detector, detector.scan(recording), marks, [])


def in_chunks(frame, size):
    return Recording(0, lambda: (frame[at : at + size] for at in range(0, len(frame), size)))


def test_keeping_traces_between_passes_changes_nothing(points, monkeypatch):
    monkeypatch.setattr(scoring, "_KEPT_SERIES", 0)
    anew = EventDetector().fit(*several(knocks))
    pd.testing.assert_frame_equal(anew.predict(NEW), points.predict(NEW), check_exact=True)


def test_points_are_found_and_named(points):
    found = points.predict({"new": NEW})
    assert list(found) == ["recording", "start", "end", "label", "probability"]
    assert found.label.tolist() == TRUTH.label.tolist()
    assert set(found.recording) == {"new"}
    assert (found.start == found.end).all()
    assert np.abs(found.start - TRUTH.start).max() <= 8
    assert found.probability.between(points.threshold_, 1).all()


def test_one_frame_may_hold_several_recordings(points):
    recordings = {"b": NEW, "a": knocks(3)[0]}
    stacked = pd.concat([frame.assign(recording=name) for name, frame in recordings.items()])
    pd.testing.assert_frame_equal(points.predict(stacked), points.predict(recordings))


def test_intervals_are_found_with_their_ends(intervals):
    recording, marks = tones(9)
    found = intervals.predict(recording)
    assert found.label.tolist() == marks.label.tolist()
    assert np.abs(found[["start", "end"]] - marks[["start", "end"]]).mean().max() < 25


def test_classes_that_adjoin_are_told_apart():
    detector = EventDetector().fit(*several(tones, pause=(0, 0, 400)))
    estimate = judged(detector, *tones(9, pause=(0, 0, 400)))
    assert estimate.f1 > 0.95
    assert estimate.naming.accuracy == 1


def test_a_recording_may_be_all_events():
    recording, marks = tones(0, pause=(0,))
    recording = recording.assign(sample=recording.index)[300 : marks.end.max()]
    assert judged(EventDetector().fit(recording, marks), recording, marks).f1 > 0.9


def test_points_and_intervals_may_be_mixed():
    def mixed(seed, name="a"):
        recording, marks = tones(seed, name=name, pause=(500,))
        at = marks.end.to_numpy()[:-1:2] + 250
        for place in at:
            recording.loc[place - 20 : place + 20, "x"] += 9 * np.hanning(41)
        clicks = pd.DataFrame({"recording": name, "start": at, "label": 2})
        return recording, pd.concat([marks, clicks])

    detector = EventDetector().fit(*several(mixed, "abc"))
    found = detector.predict(mixed(9)[0])
    assert ((found.start == found.end) == (found.label == 2)).all()
    assert judged(detector, *mixed(9)).by_class()["f1"].min() > 0.9


def test_a_verifier_passes_over_what_was_not_marked():
    def one_kind(seed, name="a"):
        recording, marks = knocks(seed, 30_000, name)
        flips = np.random.default_rng(seed).random(len(marks)) < 0.5
        for place in marks.start[flips]:
            recording.loc[place - 20 : place + 20, "y"] *= -1
        return recording * [1, 2], marks[~flips].drop(columns="label")

    detector = EventDetector(window=64).fit(*several(one_kind))
    assert detector.model_.finder.verifier is not None
    assert detector.score(*one_kind(9)) > 0.95


@pytest.mark.filterwarnings("error")
def test_a_quiet_recording_has_no_events(points, intervals):
    noise = np.random.default_rng(1).normal(size=(30_000, 2))
    assert len(points.predict(noise)) == len(intervals.predict(noise[:, 0])) == 0


@pytest.mark.parametrize(("name", "make"), [("points", knocks), ("intervals", tones)])
def test_chunks_threads_and_saving_change_nothing(name, make, request, tmp_path):
    detector, recording = request.getfixturevalue(name), make(5, 220_000)[0]
    recording.iloc[70_000:70_500] = np.nan
    whole = detector.scan(recording)[0]
    save_model(detector, tmp_path / "m")
    other = load_model(tmp_path / "m").set_params(n_jobs=1).scan(in_chunks(recording, 7001))[0]
    pd.testing.assert_frame_equal(whole.found(), other.found(), check_exact=True)
    assert whole.doubts == other.doubts
    assert len(whole.doubts) == 1


@pytest.mark.parametrize(("name", "make"), [("points", knocks), ("intervals", tones)])
def test_no_event_is_lost_or_doubled_between_blocks(name, make, request, monkeypatch):
    detector, recording = request.getfixturevalue(name), make(5, 60_000)[0]
    whole = detector.predict(recording)
    monkeypatch.setattr(tape, "_LEAST_BLOCK_FRAMES", 520)
    monkeypatch.setattr(tape, "_BLOCK_SAMPLES", 8000)
    cut = detector.predict(recording)
    assert cut.label.tolist() == whole.label.tolist()
    assert np.abs(cut.start - whole.start).max() <= detector.window_ / 4


def test_memory_does_not_grow_with_the_recording(points):
    def peak(n_copies):
        tracemalloc.start()
        for _ in points.set_params(n_jobs=1).stream(Recording(0, lambda: [NEW] * n_copies)):
            pass
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(170) < 1.3 * peak(40)


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda part: part * 0, "every channel is flat"),
        (lambda part: part * [1, np.nan], "channel 'y' is empty"),
        (lambda part: part * 12, "rougher|another scale"),
        (lambda part: part * 1e4, "every channel is"),
    ],
)
def test_a_faulty_stretch_is_reported(points, damage, reason):
    recording = NEW.copy()
    recording[4000:7200] = damage(recording[4000:7200])
    with pytest.warns(UserWarning, match=f"recording 0 was not searched.*({reason})"):
        found = points.predict(recording)
    doubts = points.scan(recording)[0].unsearched()
    assert 3600 < doubts.start.min() <= 4000
    assert 7190 <= doubts.end.max() < 7600
    assert len(doubts) == 1
    assert not found.start.between(4000, 7200).any()
    assert len(found) <= np.sum(~TRUTH.start.between(4000, 7200))
    assert len(found) >= np.sum(~TRUTH.start.between(3600, 7600))


def test_an_offset_and_a_code_for_missing_change_nothing(points):
    recording = NEW + 30.0
    recording.loc[[150, 5000], "x"] = -9999
    assert points.predict(recording).label.tolist() == TRUTH.label.tolist()


ROWS = np.arange(len(NEW))
START = pd.Timestamp("2024-05-01 12:00", tz="Europe/Paris")
JITTERED = (ROWS + np.random.default_rng(0).uniform(-0.45, 0.45, len(ROWS))) / 100


@pytest.mark.parametrize(
    ("recording", "seconds"),
    [
        (NEW.assign(time=ROWS / 100 + 50), lambda at: at - 50),
        (NEW.assign(time=JITTERED).drop(ROWS[::17]), lambda at: at),
        (NEW.assign(time_ms=ROWS * 10)[["y", "time_ms", "x"]], lambda at: at / 1000),
        (NEW.assign(time=ROWS / 100 + 1e6 * (ROWS > 6000)), lambda at: at % 1e6),
        (NEW.assign(time=200 - ROWS / 100), lambda at: 200 - at),
        (NEW.loc[ROWS.repeat(3)].assign(time=np.arange(3 * len(NEW)) / 300), lambda at: at),
        (
            NEW.set_axis(START + pd.to_timedelta(ROWS * 10, "ms")),
            lambda at: (at - START).dt.total_seconds(),
        ),
        (NEW.to_numpy().T, lambda at: at / 100),
    ],
)
@pytest.mark.filterwarnings("ignore:.*there are no samples")
def test_positions_come_back_as_they_were_given(timed, recording, seconds):
    np.testing.assert_allclose(seconds(timed.predict(recording).start), TRUTH.start / 100, atol=0.1)


def test_recordings_that_do_not_fit_are_named(timed):
    for recording, message in [
        (NEW[::2].assign(time=ROWS[::2] / 100), "has 50 samples a second, but the model needs 100"),
        (NEW[["x"]], "lacks the column 'y'"),
        (
            np.random.default_rng(0).normal(size=(99, 4)),
            "has 4 channels, but the model was trained on 2",
        ),
        (NEW[:0], "has no samples"),
        (NEW.astype(object).assign(x="high"), "'high'.*not a number"),
    ]:
        with pytest.raises(ValueError, match=message):
            timed.predict(recording)
    with pytest.raises(ValueError, match="has 50 samples a second"):
        timed.predict(NEW, rate=50)


@pytest.mark.parametrize("per_sample", [1, 0.01])
def test_with_a_rate_marks_may_be_samples_or_seconds(per_sample):
    recording, marks = knocks(0)
    detector = EventDetector(64 * per_sample, 100).fit(
        recording.to_numpy(), marks.start * per_sample
    )
    found = detector.predict(NEW.to_numpy())
    np.testing.assert_allclose(found.start / per_sample, TRUTH.start, atol=8)
    assert set(found.label) == {"event"}


def test_columns_that_are_no_signal_are_left_out():
    recording, marks = knocks(0)
    flags = np.isin(recording.index, marks.start).astype(int)
    recording = recording.assign(sample=recording.index, t=recording.index / 100, site=7, hit=flags)
    with pytest.warns(UserWarning, match=r"'sample' \(time.*'site' \(never.*'hit' \(a copy"):
        detector = EventDetector(0.64).fit(recording, marks.start / 100)
    assert detector.channels_ == ["x", "y"]
    assert detector.window_ == pytest.approx(0.64)


def test_thinned_recordings_and_lost_marks_are_told():
    recordings, marks = several(knocks)
    recordings["a"] = recordings["a"].assign(time=ROWS)
    recordings["a"].loc[marks.start.iloc[0] - 30 : marks.start.iloc[0] + 30, "y"] = np.nan
    recordings["b"] = recordings["b"].assign(time=ROWS)[::2]
    assert EventDetector().read(recordings, marks).notes == [
        "Thinned 'a' to 0.5 samples a second, like the slowest recording.",
        "Cannot learn from 1 mark where a channel has no values.",
    ]


def test_a_rare_class_may_be_far_stronger_than_the_rest():
    recording, marks = knocks(0)
    for place in marks.start[::12]:
        recording.loc[place - 20 : place + 20] *= 200
    marks.loc[::12, "label"] = "crash"
    assert EventDetector(64).fit(recording, marks).score(recording, marks) > 0.9


@pytest.mark.filterwarnings("ignore:Not used as channels")
def test_every_parameter_has_its_effect():
    recording, marks = knocks(0)
    recording = recording.assign(a=2.0 * recording.index + 1, b=1.0 * recording.index)
    given = {"window": 48, "threshold": 0.01, "gap": 900, "tolerance": 11}
    detector = EventDetector(order="b", drop=["y"], **given).fit(recording, marks.start)
    assert {name: getattr(detector, f"{name}_") for name in given} == given
    assert detector.channels_ == ["x"]
    assert detector.predict(recording).start.diff().min() >= 899
    recording, marks = tones(0, pause=(200,))
    merging = EventDetector(160, gap=400).fit(recording, marks.drop(columns="label"))
    assert len(merging.predict(recording)) == 1
    for bad in ({"window": 0}, {"threshold": 2}, {"rate": -1}, {"window": 2e4}, {"n_jobs": 0}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            EventDetector(**bad).fit(recording, marks)


def test_a_fit_does_not_depend_on_threads(intervals):
    alone, recording = clone(intervals).set_params(n_jobs=1).fit(*several(tones)), tones(9)[0]
    pd.testing.assert_frame_equal(alone.predict(recording), intervals.predict(recording))


@pytest.mark.parametrize("n_marks", [2, 3, 5])
def test_a_few_marks_are_enough(n_marks):
    recording, marks = knocks(0)
    stop = marks.start[n_marks] - 50
    with warnings.catch_warnings(action="error"):
        detector = EventDetector().fit(recording[:stop], marks[:n_marks])
    assert judged(detector, recording[:stop], marks[:n_marks]).found.accuracy == 1
    with pytest.raises(ValueError, match="At least two marks"):
        detector.fit(recording, marks[:1])
