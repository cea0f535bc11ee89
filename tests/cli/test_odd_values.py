"""The commands name stray cells, and give no answers from a column that is useless throughout."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file

from marginfold import load_model

TRAIN = "train data -o m --method ho-kashyap"


def simulated(n=200, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=n), "rate": rng.integers(10, 90, n)})
    label = np.where(frame["x"] > 0, 1, 2)
    return frame.assign(colour=rng.choice(["red", "blue"], n), label=label)


def as_csv(frame):
    frame.to_csv("data", index=False)


def as_libsvm(frame):
    dump_svmlight_file(frame[["x", "rate"]].fillna(0), frame["label"], "data", zero_based=False)


@pytest.mark.parametrize(("write", "name"), [(as_csv, "x"), (as_libsvm, "feature 1")])
def test_wild_cell_is_named_in_training_and_prediction(command, write, name):
    frame = simulated()
    frame.loc[16, "x"] = 999_999
    write(frame)
    note = f"Column {name!r} has 1 stray value, first 999999 in data row 17"
    assert note in command(TRAIN).err
    assert note in command("predict m data").err


CHANGES = {
    "is empty in every row": lambda x: x * np.nan,
    "runs from [2-4]": lambda x: 1000 * x + 5000,
    "runs from 1[0-4]": lambda x: x + 14,
}


@pytest.mark.parametrize(("write", "name"), [(as_csv, "x"), (as_libsvm, "feature 1")])
@pytest.mark.parametrize("message", CHANGES)
def test_useless_column_stops_the_command(command, write, name, message):
    write(simulated())
    command(TRAIN)
    new = simulated(20, seed=1)
    write(new.assign(x=CHANGES[message](new["x"])))
    result = command("predict m data", status=1)
    assert pd.Series(result.err).str.contains(f"{name!r} {message}.*ran from -2.398 to 2.002")[0]
    assert result.out == ""
    command("predict m data -o out.csv", status=1)
    assert not Path("out.csv").exists()


def test_few_rows_get_no_answer_from_such_a_column(command):
    as_csv(simulated())
    command(TRAIN)
    results = []
    for x in (np.nan, 5000):
        as_csv(simulated(19, seed=1).assign(x=x))
        results.append(command("predict m data"))
        assert "Column 'x'" in results[-1].err
    assert results[0].out == results[1].out


def test_percent_sign_on_one_side_only(command):
    plain = simulated()
    percent = plain.assign(rate=plain["rate"].map("{}%".format))
    for training, new in [(percent, plain), (plain, percent)]:
        as_csv(training)
        command(TRAIN)
        as_csv(new)
        err = command("predict m data", status=1).err
        assert "from 10 to 89" in err
        assert "from 0.1 to 0.89" in err


def test_what_training_saw_is_no_fault(command):
    frame = simulated()
    frame.loc[:7, "rate"] += 5000
    frame.loc[10:, "colour"] = None
    as_csv(frame)
    command(TRAIN)
    as_csv(simulated(30, seed=1).assign(rate=5050, colour=None))
    assert "Column" not in command("predict m data").err


def test_empty_category_stops_the_command(command):
    as_csv(simulated())
    command(TRAIN)
    as_csv(simulated().assign(colour=None))
    assert "'colour' is empty in every row" in command("predict m data", status=1).err


def test_windows_with_a_wild_sample_or_another_unit(command):
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    X = np.sin(np.arange(32) * (0.5 + y[:, None, None])) + rng.normal(0, 0.2, (40, 2, 32))
    wild = X.copy()
    wild[4, 1, 9] = 999_999
    np.savez("w.npz", X=wild, y=y, channels=["left", "right"])
    trained = command("train w.npz -o m --method ho-kashyap --features quantiles")
    assert "Channel 'right' is far from the others in 1 window: '5'" in trained.err
    np.savez("w.npz", X=X, channels=["left", "right"])
    answers = pd.read_csv(io.StringIO(command("predict m w.npz").out))
    assert answers["prediction"].tolist() == y.tolist()
    for factor, fault in ((0, "flat"), (np.nan, "empty"), (1000, "on another scale")):
        np.savez("w.npz", X=X * [[1], [factor]], channels=["left", "right"])
        result = command("predict m w.npz")
        assert f"40 rows, first '1': channel 'right' is {fault}" in result.err
        assert pd.read_csv(io.StringIO(result.out))["prediction"].isna().sum() == 40


def test_refit_in_python_uses_the_same_columns(command):
    frame = simulated().assign(grade=np.arange(200) % 3)
    as_csv(frame)
    command(f"{TRAIN} --drop rate --category grade")
    model = load_model("m")
    again = clone(model).fit(frame, frame["label"])
    assert again.feature_names().tolist() == model.feature_names().tolist()
    assert "grade = 2" in again.feature_names()


def test_a_bug_is_not_passed_off_as_bad_input(command, monkeypatch):
    as_csv(simulated())
    monkeypatch.setattr("marginfold.io.roles.find_ids", lambda *_: np.zeros(2) + np.zeros(3))
    err = command(TRAIN, status=70).err
    assert "Traceback" in err
    assert "This is a bug in marginfold" in err


def test_bad_input_gets_its_remedy_and_on_request_a_traceback(command, monkeypatch):
    Path("data").write_text(
        "x,label\n" + "".join(f"{i * 7 % 23},{i % 2}\n" for i in range(30)) + "x,1"
    )
    err = command(TRAIN, status=1).err
    assert err.endswith("is not a number. Correct it, or use --missing, --drop or --category.\n")
    assert "Traceback" not in err
    monkeypatch.setenv("MARGINFOLD_TRACEBACK", "1")
    assert "Traceback" in command(TRAIN, status=1).err
