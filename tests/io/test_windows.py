import re
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from marginfold.io.options import ReadOptions
from marginfold.io.windows import folder as windows_folder
from marginfold.io.windows.reader import holds_windows, read_windows

X = np.random.default_rng(0).normal(size=(6, 2, 10)).round(2)
Y = np.repeat(["good", "worn"], 3)
CHANNELS = ["left", "right"]


def read(path, layout=None, **options):
    return read_windows(path, ReadOptions(**options), layout)


def long_frame():
    return pd.DataFrame(
        {
            "run": np.repeat([f"w{i}" for i in range(6)], 10),
            "at": np.arange(60) * 0.5,
            "left": X[:, 0].ravel(),
            "right": X[:, 1].ravel(),
            "state": np.repeat(Y, 10),
        }
    )


@pytest.fixture
def save_long(tmp_path):
    def save(frame, **options):
        frame.to_csv(tmp_path / "long.csv", index=False, **options)
        return tmp_path / "long.csv"

    return save


@pytest.fixture
def save_npz(tmp_path):
    def save(**changes):
        arrays = {"X": X, "y": Y, "channels": CHANNELS} | changes
        np.savez(tmp_path / "data.npz", **{k: v for k, v in arrays.items() if v is not None})
        return tmp_path / "data.npz"

    return save


def save_folder(root, columns=("at", "left", "right"), frame=None, **options):
    for (state, run), rows in (long_frame() if frame is None else frame).groupby(["state", "run"]):
        (root / state).mkdir(parents=True, exist_ok=True)
        rows[list(columns)].to_csv(root / state / f"{run}.csv", index=False, **options)
    return root


@pytest.fixture
def folder(tmp_path):
    return save_folder(tmp_path / "classes")


def assert_clean(data, channels=CHANNELS):
    assert_array_equal(data.X, X)
    assert list(data.y) == list(Y)
    assert data.channels == channels


def test_any_form_trains_and_any_form_is_predicted(save_npz, save_long, folder):
    sources = [(save_npz(), {}), (folder, {}), (save_long(long_frame()), {"window": "run"})]
    for path, options in sources:
        assert holds_windows(path, ReadOptions(**options))
        data = read(path, **options)
        assert_clean(data)
        for other, its_options in sources:
            assert_array_equal(read(other, data.layout, **its_options).X, X)


def test_tables_are_not_windows(tmp_path, save_long):
    assert not holds_windows(save_long(long_frame()), ReadOptions())
    long_frame().to_parquet(tmp_path / "part.parquet")
    assert not holds_windows(tmp_path, ReadOptions())


@given(st.permutations(range(60)), st.sampled_from(["at", None]))
def test_the_order_of_rows_does_not_matter(tmp_path_factory, rows, order):
    path = tmp_path_factory.mktemp("long") / "long.csv"
    long_frame().iloc[rows].to_csv(path, index=False)
    data = read(path, window="run", order=order)
    assert_array_equal(data.X[np.argsort(data.row_names)], X)


JITTER = np.random.default_rng(1).uniform(0, 0.2, 60)
MOMENTS = pd.date_range("2024-03-01 23:59:59", periods=60, freq="300ms")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", np.tile(np.arange(10), 6)),
        ("u", 1.7e9 + np.arange(60) + JITTER),
        ("distance", -(JITTER**3).cumsum()),
        ("odometer", (JITTER**3).cumsum()),
        ("time_s", np.arange(60) // 4),
        ("when", MOMENTS),
        ("clock", MOMENTS.strftime("%H:%M:%S.%f")),
        ("state code", np.repeat([0, 1], 30)),
        ("remark", list("abc") * 20),
    ],
)
def test_what_is_no_signal_is_no_channel(save_long, name, values):
    path = save_long(long_frame().drop(columns="at").assign(**{name: values}))
    data = read(path, window="run", target="state")
    assert_clean(data)
    assert repr(name) in data.notes[0]


@pytest.mark.parametrize("times", [MOMENTS, MOMENTS.strftime("%H:%M:%S.%f")])
def test_dates_and_times_of_day_give_the_order_across_midnight(save_long, times):
    backwards = np.arange(60).reshape(6, 10)[:, ::-1].ravel()
    path = save_long(long_frame().assign(at=times).iloc[backwards])
    assert_clean(read(path, window="run", order="at"))


def test_signals_with_names_like_time_are_channels(save_long):
    path = save_long(long_frame().rename(columns={"left": "T", "right": "position"}))
    assert_clean(read(path, window="run"), ["T", "position"])


def test_keep_drop_and_group(save_long, save_npz):
    path = save_long(long_frame().assign(rig=np.repeat(list("ababab"), 10)))
    data = read(path, window="run", group="rig", keep=["at"], drop=["left"])
    assert data.channels == ["at", "right"]
    assert list(data.groups) == [0, 1] * 3
    data = read(
        save_npz(rig=[5, 5, 7, 7, 9, 9], kind=Y[::-1]), group="rig", target="kind", drop=["left"]
    )
    assert_array_equal(data.X, X[:, 1:])
    assert (list(data.groups), list(data.y)) == ([0, 0, 1, 1, 2, 2], list(Y[::-1]))


def test_a_label_may_be_written_once_and_a_window_may_have_none(save_long):
    frame = long_frame()
    frame.loc[(frame.index % 10 > 0) | (frame.run == "w0"), "state"] = None
    data = read(save_long(frame), window="run")
    assert_array_equal(data.X, X[1:])
    assert "Left out 1 window(s) with no label." in data.notes


def test_prediction_matches_columns_by_name(save_long, folder):
    layout = read(save_long(long_frame()), window="run", order="at").layout
    frame = long_frame().assign(extra=1)[["extra", "right", "at", "left", "run"]]
    data = read(save_long(frame.rename(columns=str.upper), sep=";", decimal=","), layout)
    assert_array_equal(data.X, X)
    assert data.y is None
    assert list(data.ids["RUN"]) == [f"w{i}" for i in range(6)]
    assert_array_equal(read(folder / "worn" / "w4.csv", layout).X, X[4:5])
    loose = read(folder / "good", layout)
    assert (loose.y, list(loose.ids["file"])) == (None, ["w0.csv", "w1.csv", "w2.csv"])


@pytest.mark.parametrize(
    "style",
    [
        {"sep": ";", "decimal": ","},
        {"sep": "\t", "encoding": "utf-16"},
        {"encoding": "utf-8-sig", "lineterminator": "\r\n"},
        {"quoting": 1},
    ],
)
def test_folders_as_people_save_them(tmp_path, style):
    assert_clean(read(save_folder(tmp_path, **style)))


def test_files_like_the_first_are_not_examined_again(folder, monkeypatch):
    for path in folder.rglob("*.csv"):
        path.write_text(f"Recording {path.stem}\n{path.read_text()}")
    path = folder / "worn" / "w4.csv"
    swapped = pd.read_csv(path, skiprows=1)[["at", "right", "left"]]
    path.write_text(f"Recording\n{swapped.to_csv(index=False)}")
    spy = Mock(wraps=windows_folder.open_cells)
    monkeypatch.setattr(windows_folder, "open_cells", spy)
    assert_clean(read(folder))
    assert spy.call_count == 2


def test_a_folder_without_headers(tmp_path):
    data = read(save_folder(tmp_path, header=False))
    assert_clean(data, None)
    assert_array_equal(read(tmp_path / "good" / "w1.csv", data.layout).X, X[1:2])


def test_files_of_one_folder_may_differ_in_form(folder):
    path = folder / "worn" / "w4.csv"
    frame = pd.read_csv(path)[["right", "at", "left"]].rename(columns=str.title).assign(remark="ok")
    path.write_text("Rig 7, nights\n\n" + frame.to_csv(index=False, sep="\t") + "\n\n")
    for clutter in ("good/.DS_Store", "good/._w0.csv", "worn/Thumbs.db", "worn/README.txt"):
        (folder / clutter).write_bytes(b"\0\5")
    data = read(folder)
    assert_clean(data)
    assert "'worn/README.txt'" in data.notes[0]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text.replace("right", "up"), "w4.csv has the columns 'at', 'left', 'up'"),
        (lambda text: re.sub(r"21.0,.*?,", "21.0,x1,", text), "'x1' in data row 3 of worn/w4.csv"),
        (lambda text: "", "w4.csv is empty"),
    ],
)
def test_a_faulty_file_is_named(folder, edit, message):
    path = folder / "worn" / "w4.csv"
    path.write_text(edit(path.read_text()))
    with pytest.raises(ValueError, match=message):
        read(folder)


@pytest.mark.parametrize(
    ("edit", "options", "message"),
    [
        (lambda f: f.assign(run=list("abc") * 20), {}, "'state' must have one value in a window"),
        (lambda f: f.assign(run=f.run.mask(f.index == 7)), {}, "Data row 8 .* nothing in 'run'"),
        (lambda f: f.assign(at=[1, 0] * 30), {"order": "at"}, "'at' repeats a value"),
        (lambda f: f.assign(at="x"), {"order": "at"}, "needs a number or a time"),
        (lambda f: f.assign(run=range(60)), {}, "has one row"),
        (lambda f: f[["run", "at", "state"]], {}, "no column that is a signal: 'at'"),
        (lambda f: f, {"order": "at", "keep": ["at"]}, "cannot make 'at' a channel"),
    ],
)
def test_a_faulty_long_table_is_explained(save_long, edit, options, message):
    with pytest.raises(ValueError, match=message):
        read(save_long(edit(long_frame())), **{"window": "run"} | options)


def test_archives_as_people_save_them(save_npz):
    assert_clean(read(save_npz(y=Y.astype("S")[:, None], channels=np.array(CHANNELS, "S"))))
    assert_clean(read(save_npz(X=None, x=X.astype(">f8"))))
    assert read(save_npz(y=np.repeat([-1.0, 1.0], 3))).y.tolist() == [-1] * 3 + [1] * 3
    assert read(save_npz(X=X[:, 0], channels=None)).X.shape == (6, 1, 10)
    paired = read(save_npz(X=X[:, :1] + 1j * X[:, 1:], channels=["z"]))
    assert_clean(paired, ["z real", "z imaginary"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": None}, "no array 'y', only 'X', 'channels'"),
        ({"y": Y.astype(object)}, "holds Python objects"),
        ({"y": np.eye(6)}, "one value for each of the 6 windows"),
        ({"X": X.transpose(0, 2, 1)}, r"looks like \(windows, samples, channels\)"),
        ({"X": np.ones((6, 100, 3)), "channels": None}, "looks like"),
        ({"X": X.astype(str)}, "must be numbers"),
        ({"X": np.where(X[2, 1, 4] == X, np.inf, X)}, "'3' is infinite in channel 'right' at .* 5"),
        ({"X": X * [[1], [np.nan]]}, "6 windows in which a channel is mostly empty, first .*right"),
        ({"fs": 0}, "'fs' .* must be samples a second"),
        ({"fs": [50] * 5 + [100]}, "one sample rate, but '1' has 50 Hz and '6' has 100 Hz"),
        ({"channels": ["a", "a"]}, "2 different names"),
        ({"groups": [1, 1, np.nan, 2, 2, 2]}, "Window 3 .* has no group"),
    ],
)
def test_a_faulty_archive_is_explained(save_npz, changes, message):
    with pytest.raises(ValueError, match=message):
        read(save_npz(**changes))


def test_a_cut_archive_is_refused(save_npz):
    path = save_npz()
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match="damaged, cut short"):
        read(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": np.tile(X, 5)}, "about 50 samples, .* at most 10; to cut them, give --window 10"),
        ({"channels": ["left", "up"]}, r"lacks the channel\(s\) 'right'; it has 'left', 'up'"),
        ({"X": X[:, :1], "channels": None}, r"has 1 channel\(s\), but the model needs 2"),
    ],
)
def test_windows_that_differ_from_the_models(save_npz, changes, message):
    layout = read(save_npz()).layout
    assert_clean(read(save_npz(X=X[:, ::-1], channels=["Right", "Left"]), layout))
    with pytest.raises(ValueError, match=message):
        read(save_npz(**changes), layout)


@settings(max_examples=10)
@given(st.lists(st.integers(7, 10), min_size=6, max_size=6), st.integers(0, 5), st.booleans())
def test_unequal_lengths_and_gaps_are_nan_in_every_form(tmp_path_factory, lengths, broken, blank):
    root, frame = tmp_path_factory.mktemp("ragged"), long_frame()
    expected = np.where(np.arange(10) < np.c_[lengths][:, None], X, np.nan)[:, :, : max(lengths)]
    expected[broken, :, 3] = frame.loc[10 * broken + 3, CHANNELS] = np.nan
    frame = frame[(frame.index % 10 < np.repeat(lengths, 10)) & (frame.left.notna() | blank)]
    frame.to_csv(root / "long.csv", index=False)
    np.savez(root / "padded.npz", X=expected, y=Y)
    sources = [save_folder(root / "classes", frame=frame), root / "padded.npz", root / "long.csv"]
    for path, window in zip(sources, [None, None, "run"], strict=True):
        data = read(path, window=window)
        assert_array_equal(data.X, expected)
        assert_array_equal(read(path, data.layout).X, expected)


def test_a_window_with_an_empty_channel_is_left_out_of_training_only(save_npz):
    path = save_npz(X=np.where((np.arange(6) == 1)[:, None, None] & [[False], [True]], np.nan, X))
    data = read(path)
    assert_array_equal(data.X, np.delete(X, 1, axis=0))
    assert "Left out 1 window in which a channel is mostly empty" in data.notes[0]
    assert len(read(path, data.layout).X) == 6


def test_a_total_below_a_longer_file_is_no_sample(folder):
    path = folder / "worn" / "w4.csv"
    path.write_text(path.read_text() + "Total,1,1\n")
    assert_clean(read(folder))


@pytest.mark.parametrize(
    ("name", "values", "rate"),
    [
        ("time", np.arange(60) / 50, 50),
        ("Time (ms)", np.arange(60) * 4, 250),
        ("time", np.where(np.arange(60) == 13, np.nan, np.arange(60) / 50), 50),
        ("t", np.tile(np.arange(10) / 8, 6), 8),
        ("when", MOMENTS, 3.3333),
        ("clock", MOMENTS.strftime("%H:%M:%S.%f"), 3.3333),
        ("time", np.arange(60), None),
        ("distance", np.arange(60) / 50, None),
    ],
)
def test_a_time_column_gives_the_rate(save_long, name, values, rate):
    path = save_long(long_frame().assign(**{name: values}))
    assert read(path, window="run", target="state").layout.rate == rate
    assert read(path, window="run", target="state", rate=7.0).layout.rate == 7


@pytest.mark.parametrize(
    "arrays", [{"fs": 200}, {"Sample_Rate": [200.0] * 6}, {"t": np.arange(10) / 200}]
)
def test_an_archive_gives_the_rate(save_npz, arrays):
    layout = read(save_npz(**arrays)).layout
    assert layout.rate == 200
    assert_clean(read(save_npz(), layout))
    assert_clean(read(save_npz(rate=100), layout, rate=200.0))
    with pytest.raises(ValueError, match=r"rate of 100 Hz, but the model was trained at 200 Hz"):
        read(save_npz(rate=100), layout)


def test_a_clock_with_no_unit_must_keep_its_step(save_long):
    layout = read(save_long(long_frame()), window="run", rate=30.0).layout
    assert_clean(read(save_long(long_frame()), layout))
    with pytest.raises(ValueError, match=r"'at' takes steps of 2, and in training 0\.5"):
        read(save_long(long_frame().assign(at=np.arange(60) * 2)), layout)


def test_windows_at_different_rates_are_refused(save_long):
    path = save_long(long_frame().assign(time=np.arange(60) / np.repeat([10, 20], 30)))
    with pytest.raises(ValueError, match=r"one sample rate, but 'w.' has 10 Hz and 'w.' has 20"):
        read(path, window="run", target="state", drop=["at"])
