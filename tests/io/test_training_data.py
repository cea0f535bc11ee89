"""Which rows and columns are learnt from, and what the user is told of the rest."""

import numpy as np
import pandas as pd
import pytest
from people_table import HEADER, as_text, people, save
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from marginfold.io.options import ReadOptions
from marginfold.io.training_data import read_training_data

N = 60
RNG = np.random.default_rng(0)


def read(path, **options):
    return read_training_data(path, ReadOptions(**options))


def with_column(tmp_path, name, values, **options):
    columns = {name: values, "x": np.random.default_rng(1).normal(size=N)}
    frame = pd.DataFrame({"label": np.repeat(["a", "b"], N // 2), **columns})
    return read(save(tmp_path, frame[[*columns, "label"]].to_csv(index=False)), **options)


IDS = {
    "": np.arange(N),
    "n": RNG.permutation(N) + 100,
    "t": np.arange(N) / 10,
    "PatientID": np.repeat(np.arange(N // 4), 4),
    "case no": RNG.integers(10**6, size=N),
    "time (s)": np.cumsum(np.random.default_rng(2).random(N)),
    "ticker": np.cumsum(RNG.integers(1, 99, N)),
    "who": [f"person {i}" for i in RNG.permutation(N)],
    "when": pd.date_range("2024-01-01", periods=N, freq="7h"),
    "id": [*range(N - 1), "7b"],
}
FEATURES = {
    "area": RNG.integers(10**6, size=N),
    "dose": np.tile(np.arange(10), N // 10),
    "lipid": RNG.integers(5, size=N),
    "mass index": RNG.normal(25, 3, N),
    "sorted": np.sort(RNG.normal(size=N)),
    "clock": [f"{h}:{m:02}" for h, m in RNG.integers(24, size=(N, 2))],
    "rooms": RNG.choice(["1", "2", "3 or more"], N),
}


@pytest.mark.parametrize("name", IDS)
def test_id_is_left_out_and_reported(tmp_path, name):
    data = with_column(tmp_path, name, IDS[name])
    assert list(data.X) == ["x"]
    assert data.layout.ids == [name or "column 1"]
    assert f"Left out {name or 'column 1'!r}" in data.notes[-1]


@pytest.mark.parametrize("name", FEATURES)
def test_measurement_is_kept(tmp_path, name):
    assert list(with_column(tmp_path, name, FEATURES[name]).X) == [name, "x"]


def test_second_copy_of_the_class(tmp_path):
    codes = np.repeat([7, 3], N // 2)
    assert list(with_column(tmp_path, "label_code", codes).X) == ["x"]
    assert list(with_column(tmp_path, "truth", np.repeat(["a", "b"], N // 2)).X) == ["x"]
    assert "'valve' gives the class away" in with_column(tmp_path, "valve", codes).notes[-1]


def test_options_overrule(tmp_path):
    assert list(with_column(tmp_path, "n", IDS["n"], keep=["N"], drop=["2"]).X) == ["n"]
    coded = with_column(tmp_path, "dose", FEATURES["dose"], category=["dose"], missing=["0"])
    assert list(coded.X["dose"].cat.categories) == list("123456789")
    marked = with_column(tmp_path, "dose", FEATURES["dose"], missing=["9"])
    assert marked.X["dose"].isna().sum() == 6


def test_class_in_any_column_and_groups(tmp_path):
    rows = people()
    data = read(save(tmp_path, as_text(rows)), target="MEMBER", group="4", drop=["visit,amount"])
    assert list(data.X) == ["Größe", "label"]
    assert data.y.tolist() == [row[5] for row in rows]
    assert len(set(zip(data.groups, (row[3] for row in rows), strict=True))) == 3


def test_rows_without_a_label_are_counted(tmp_path):
    rows = people()
    rows[0][-1], rows[4][-1] = "", "?"
    data = read(save(tmp_path, as_text(rows)))
    assert data.row_names[:4].tolist() == [2, 3, 4, 6]
    assert "Left out 2 rows with no label." in data.notes


@pytest.mark.parametrize(
    ("written", "classes"),
    [
        (["+1", "-1", "1.0"], [-1, 1]),
        (["None", "crack", "null"], ["None", "crack", "null"]),
        (["+", "-"], ["+", "-"]),
        (["EU", "NA"], ["EU", "NA"]),
        (["yes", "no", "NA"], ["no", "yes"]),
        (["Aa", "aa", "AA"], ["AA", "Aa", "aa"]),
        (["01", "02"], ["01", "02"]),
        (["0.2", "0.7"], ["0.2", "0.7"]),
    ],
)
def test_labels(tmp_path, written, classes):
    rows = [[i * 7 % 5, label] for i, label in enumerate(written * 6)]
    assert np.unique(read(save(tmp_path, as_text(rows, ["x", "y"]))).y).tolist() == classes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "amount", "task": "classify"}, "'amount' looks continuous"),
        ({"target": "visit"}, "too few of each"),
        ({"target": "nope"}, "no column 'nope'; its columns are 'id', 'Größe'"),
        ({"group": "Größe"}, "empty in data row 4"),
        ({"group": "label", "target": "label"}, "is the class"),
        ({"keep": ["city"], "drop": ["city"]}, "both used and left out"),
        ({"drop": HEADER[1:-1]}, "no column to learn from"),
        ({"sheet": "Data"}, "--sheet does not apply"),
        ({"encoding": "klingon"}, "not an encoding"),
    ],
)
def test_mistakes(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        read(save(tmp_path, as_text(people())), **options)


def test_limits_on_classes(tmp_path):
    with pytest.raises(ValueError, match="only the class 'a'"):
        read(save(tmp_path, "x,y\n1,a\n2,a\n"), task="classify")
    with pytest.raises(ValueError, match="1,001 classes, past the limit of 1,000"):
        read(save(tmp_path, as_text([[i % 7, f"c{i // 2}"] for i in range(2002)], ["x", "y"])))


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm(tmp_path, zero_based):
    X = sparse.csr_array(np.eye(6)[[0, 1, 2, 3, 4, 5, 5, 2]] * [1, 2, 3, 4, 5, 6.5])
    y, path = np.array([1, -1] * 4), tmp_path / "rows.txt"
    dump_svmlight_file(X.toarray(), y, str(path), zero_based=zero_based, comment="Simulated")
    data = read(save(tmp_path, path.read_text().replace("\n", "\r\n").encode("utf-8-sig")))
    assert sparse.issparse(data.X)
    np.testing.assert_array_equal(data.X.toarray(), X.toarray())
    np.testing.assert_array_equal(data.y, y)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 99999999999:1", "index past the limit"),
        ("1 2:x", "not a numeric label and index:value pairs"),
        ("1 2:nan", "not finite"),
        ("1 3:1 2:1", "sorted"),
    ],
)
def test_libsvm_fault_names_its_line(tmp_path, line, message):
    with pytest.raises(ValueError, match=f"Line 7 .*{message}"):
        read(save(tmp_path, "1 1:1\n-1 2:1\n" * 3 + line + "\n1 1:2\n"))
