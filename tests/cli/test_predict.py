"""`marginfold predict`: one row out for each row in, however the new file is laid out."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from people_table import HEADER, as_frame, as_text, changed, people, save
from sklearn.datasets import dump_svmlight_file

from marginfold import load_model

NEW = people(12, seed=1)


@pytest.fixture
def train(command, tmp_path):
    def run(text, options=""):
        save(tmp_path, text)
        return command(f"train data.csv -o m --method ho-kashyap {options}")

    return run


@pytest.fixture
def predict(command, tmp_path):
    def run(text, options="", status=0):
        save(tmp_path, text, "new.csv")
        result = command(f"predict m new.csv {options}", status)
        result.frame = pd.read_csv(io.StringIO(result.out)) if status == 0 else None
        return result

    return run


def test_output_equals_the_python_model(train, predict, command):
    train(as_text(people()))
    model, frame = load_model("m"), as_frame(NEW)
    result = predict(as_text(NEW))
    assert list(result.frame) == [
        "id",
        "prediction",
        "score_malade",
        "probability_bénin",
        "probability_malade",
        "familiarity",
    ]
    assert result.frame["id"].tolist() == frame["id"].tolist()
    assert result.frame["prediction"].tolist() == model.predict(frame).tolist()
    np.testing.assert_allclose(result.frame["score_malade"], model.decision_function(frame))
    score = f"12 labelled rows: {model.score(frame, frame['label']):.1%}"
    assert score in result.err
    assert score in command("predict m new.csv -o out.csv").out
    assert Path("out.csv").read_bytes() == result.out.encode("utf-8-sig")


def test_other_layouts_give_the_same_rows(train, predict):
    train(as_text(people()))
    expected = predict(as_text(NEW)).frame
    commas = changed(NEW, amount=lambda cell: cell.replace(".", ","), city=str.upper)
    names = ["extra", *(f" {name.title()}" for name in HEADER[-2::-1])]
    shuffled = "Title\n" + as_text([["x", *row[-2::-1]] for row in commas], names, delimiter=";")
    result = predict(shuffled.encode("utf-16"))
    assert result.frame.to_numpy().tolist() == expected.to_numpy().tolist()
    assert "Accuracy" not in result.err
    pd.testing.assert_frame_equal(predict(as_text(NEW[:1])).frame, expected[:1])
    pd.testing.assert_frame_equal(predict(as_text(NEW, None), "--header no").frame, expected)
    assert "--header no" in predict(as_text(NEW, None), status=1).err


def test_gaps_and_new_values(train, predict):
    train(as_text(people()))
    rows = [["a", "", "", "Rome", "", "", ""], ["b", "1", "2", "Rome", "", "", "new"], NEW[0]]
    result = predict(as_text(rows))
    assert result.frame["id"].tolist() == ["a", "b", "1"]
    assert "such as 'Rome', in 2 of the rows" in result.err
    assert "2 labelled rows" in result.err
    assert "not among the model's classes" in result.err


def test_missing_column_is_named_and_the_old_output_stays(train, predict, tmp_path):
    train(as_text(people()))
    old = save(tmp_path, "old", "out.csv")
    text = as_frame(NEW).drop(columns=["city", "amount"]).to_csv(index=False)
    assert "lacks the columns 'amount', 'city'" in predict(text, "-o out.csv", 1).err
    assert old.read_text() == "old"
    assert "also an input" in predict(text, "-o m", 1).err


def test_no_header_with_or_without_the_class(train, predict):
    train(as_text([[row[-1], *row[:-1]] for row in people()], None), "--target 1")
    labelled = predict(as_text([[row[-1], *row[:-1]] for row in NEW], None))
    assert predict(as_text([row[:-1] for row in NEW], None)).out == labelled.out
    assert len(labelled.frame) == 12
    assert "has 3 columns" in predict("1,2,3\n", status=1).err


def test_ambiguous_cells_are_read_as_in_training(train, predict):
    rows = changed(
        people(),
        visit=lambda cell: "/".join(cell.split("-")[::-1]),
        amount=lambda cell: cell.replace(".", ","),
        Größe=lambda cell: cell.replace(".", ","),
    )
    train(as_text(rows, delimiter=";"))
    ambiguous = as_text(
        [["1", "1,234", "1.234", "Zürich", "01/02/2024", "true", ""]], delimiter=";"
    )
    plain = as_text([["1", "1.234", "1234.0", "Zürich", "2024-02-01", "true", ""]])
    assert predict(ambiguous).out == predict(plain).out


def test_a_habit_does_not_overrule_the_separator(train, predict):
    train(as_text(people()))
    row = ["1", "1,234", "7", "Zürich", "2024-02-01", "true", ""]
    assert "--decimal" in predict(as_text([row], delimiter=";"), status=1).err


def test_marks_for_missing_values_also_hold_in_python(train):
    train(as_text(people()), "--missing -999 --missing unknown")
    model, frame = load_model("m"), as_frame(NEW)
    marked = frame.assign(amount=-999, city=pd.Categorical(["unknown"] * len(frame)))
    expected = model.decision_function(frame.assign(amount=np.nan, city=None))
    np.testing.assert_array_equal(model.decision_function(marked), expected)


def test_long_ids_from_a_workbook_keep_their_digits(train, command):
    train(as_text(people()))
    as_frame(NEW).assign(id=123_456_789_012_000).to_excel("new.xlsx", index=False)
    assert command("predict m new.xlsx").out.splitlines()[1].startswith("123456789012000,")


def test_many_blocks_equal_one(train, predict, monkeypatch):
    train(as_text(people()))
    text = as_text(people(2000, seed=2))
    whole = predict(text)
    monkeypatch.setattr("marginfold.io.delimited_rows._BLOCK_BYTES", 1)
    in_blocks = predict(text)
    pd.testing.assert_frame_equal(in_blocks.frame, whole.frame)
    assert in_blocks.err == whole.err


def test_names_and_labels_stay_text(train, predict):
    kinds = [("a", "=1+1"), ("b", "-1")] * 25 + [("c", "\x1b[2J")] * 4
    rows = [[f"@{i};x", *kind] for i, kind in enumerate(kinds)]
    text = as_text(rows, ["+id", "x", "y"])
    trained = train(text)
    assert "\x1b" not in trained.out
    assert r"\x1b[2J" in trained.out
    header, *out = csv.reader(io.StringIO(predict(text).out))
    assert (header[0], out[0][0]) == ("'+id", "'@0;x")
    assert {row[1] for row in out} == {"'=1+1", "-1", "\x1b[2J"}


def test_libsvm_rows_narrower_or_wider_than_training(train, predict):
    rng = np.random.default_rng(0)
    X = rng.random((80, 12)) * (rng.random((80, 12)) < 0.2)
    file = io.BytesIO()
    dump_svmlight_file(X, X[:, :6].sum(axis=1) > 0.5, file, zero_based=False)
    train(file.getvalue())
    expected = load_model("m").decision_function(np.eye(12)[[1]] * 0.5)
    for line in ("0 2:0.5\n", "0 2:0.5 99:7\n"):
        np.testing.assert_allclose(predict(line).frame["score_1"], expected)
    assert "from 0" in predict("0 0:1\n", status=1).err
    assert "trained on LIBSVM rows" in predict("a,b\n1,2\n", status=1).err


def test_windows(command):
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    X = np.sin(np.arange(32) * (0.5 + y[:, None, None])) + rng.normal(0, 0.2, (40, 2, 32))
    np.savez("w.npz", X=X, y=y)
    np.savez("short.npz", X=X[:, :, :20])
    command("train w.npz -o m --method ho-kashyap --features bands,descriptors --channels complex")
    assert load_model("m").features_.families == ["bands", "descriptors"]
    assert "40 labelled rows: 100.0%" in command("predict m w.npz -o out.csv").out
    assert "Wrote 40 rows" in command("predict m short.npz -o out.csv").out
    np.savez("long.npz", X=np.tile(X, 5))
    assert "160 samples" in command("predict m long.npz", status=1).err
