import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from marginfold.evaluation.outer_folds import outer_folds
from marginfold.io.options import ReadOptions
from marginfold.io.training_data import read_training_data
from marginfold.io.windows.reader import read_windows

SIGNALS = np.random.default_rng(0).normal(size=(2, 1300)).round(3)
TIME = np.arange(1300) / 100
WINDOWS = SIGNALS[:, :1280].reshape(80, 1, 32)


def read(path, **options):
    return read_training_data(path, ReadOptions(**options))


def save(path, frame):
    path.parent.mkdir(exist_ok=True, parents=True)
    frame.to_csv(path, index=False)
    return path


def recording(k):
    return pd.DataFrame({"time": TIME, "x": SIGNALS[k]})


def table():
    return pd.concat([recording(0).assign(state="good"), recording(1).assign(state="worn")])


@pytest.fixture
def files(tmp_path):
    for k, name in enumerate(["good", "worn"]):
        save(tmp_path / "files" / f"{name}.csv.gz", recording(k))
    return tmp_path / "files"


def test_every_form_of_a_recording_for_each_class_gives_the_same_windows(tmp_path, files):
    (tmp_path / "typed").mkdir()
    for k, name in enumerate(["good", "worn"]):
        save(tmp_path / "folders" / name / "monday.csv", recording(k))
        recording(k).to_parquet(tmp_path / "typed" / f"{name}.parquet")
    np.savez(tmp_path / "both.npz", X=SIGNALS, y=["good", "worn"], fs=100)
    sources = [
        (files, {}),
        (tmp_path / "folders", {}),
        (tmp_path / "both.npz", {}),
        (save(tmp_path / "timed.csv", table()), {}),
        (save(tmp_path / "named.csv", table().assign(run=table().state)), {"window": "run"}),
        (save(tmp_path / "bare.csv", table()[["x", "state"]]), {"rate": 100.0}),
        (tmp_path / "timed.csv", {"window": "0.32s"}),
        (tmp_path / "typed", {"window": "32"}),
    ]
    for path, options in sources:
        data = read(path, **options)
        assert_array_equal(data.X, WINDOWS)
        assert list(data.y) == ["good"] * 40 + ["worn"] * 40
        assert (data.layout.rate, data.in_sequence) == (100, True)
        again = read_windows(path, ReadOptions(), data.layout)
        assert list(again.y) == ["good"] * 41 + ["worn"] * 41


def test_folds_are_blocks_with_gaps_though_neighbours_are_not_alike(files):
    for train, test in outer_folds(read(files)).splits:
        for own in (test[test < 40], test[test >= 40]):
            assert np.all(np.diff(own) == 1)
            assert np.abs(train[train // 40 == own[0] // 40][:, None] - own).min() > 1


def test_with_enough_recordings_each_is_held_out_whole(tmp_path):
    thirds = [table().iloc[start : start + 400] for start in (0, 400, 800, 1300, 1700, 2100)]
    runs = pd.concat(third.assign(time=TIME[:400]) for third in thirds)
    data = read(save(tmp_path / "runs.csv", runs), window="50")
    assert list(data.groups) == list(np.repeat(range(6), 8))
    assert not data.in_sequence


def test_prediction_says_where_each_window_lies_and_spans_no_pause(tmp_path, files):
    frame = recording(0)[:100].assign(time=np.r_[TIME[:40], 600 + TIME[:60]])
    data = read_windows(save(tmp_path / "today.csv", frame), ReadOptions(), read(files).layout)
    assert list(data.ids["start"]) == ["0", "0.08", "600", "600.28"]
    assert list(data.ids["end"]) == ["0.31", "0.39", "600.31", "600.59"]
    assert_array_equal(data.X[3, 0], SIGNALS[0, 68:100])
    assert data.y is None


def test_a_slow_table_or_one_that_is_said_to_be_stays_a_table(tmp_path):
    assert not read(save(tmp_path / "fast.csv", table()), window="none").has_windows
    slow = table().assign(time=pd.date_range("2024-01-01", periods=2600, freq="s"))
    assert not read(save(tmp_path / "slow.csv", slow)).has_windows


@pytest.mark.parametrize(
    ("edit", "window", "message"),
    [
        (lambda f: f, "5000", "no recording or run of one class is that long"),
        (lambda f: f[["x", "state"]], "2s", "is 2s, but the recordings' positions are no time"),
        (lambda f: f.assign(state=list("ab") * 1300), "64", "must stay the same for long runs"),
    ],
)
def test_what_cannot_be_cut_is_explained(tmp_path, edit, window, message):
    with pytest.raises(ValueError, match=message):
        read(save(tmp_path / "runs.csv", edit(table())), window=window)


def test_short_files_side_by_side_are_no_classes(tmp_path):
    for k in range(5):
        save(tmp_path / f"w{k}.csv", recording(0)[:50])
    with pytest.raises(ValueError, match="must hold a folder for each class"):
        read(tmp_path)
