"""`train` and `predict` on a numeric target, and on normal rows alone. All data are simulated."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file

from marginfold import load_model
from marginfold.io.options import ReadOptions
from marginfold.io.targets import column_of, read_target

RNG = np.random.default_rng(0)


def wear(seed, n_rows=300):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"load": rng.normal(size=n_rows), "steel": rng.choice(list("ab"), n_rows)})
    depth = 50 + 10 * np.sin(2 * frame["load"]) + 5 * (frame["steel"] == "a")
    return frame.assign(depth=depth + rng.normal(size=n_rows))


def healthy(seed, n_rows=600):
    a, noise = np.random.default_rng(seed).normal(size=(2, n_rows))
    return pd.DataFrame({"a": a, "valve": 1, "b": 100 * (a + 0.2 * noise)})


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (RNG.normal(size=50), "regress"),
        (RNG.integers(1, 8, 500) / 2, "regress"),
        (RNG.poisson(9, 4000), "regress"),
        (RNG.integers(18, 90, 3000), "regress"),
        (RNG.integers(10_000, size=25), "regress"),
        (RNG.integers(3, 9, 500), "classify"),
        (RNG.integers(26, size=3000), "classify"),
        (np.arange(1600) % 100, "classify"),
        (np.arange(40) % 2 + 0.5, "classify"),
        ([*map(str, np.arange(200) % 20), "other"], "classify"),
        (["ok"] * 20, "novelty"),
    ],
)
def test_the_target_shows_the_task(values, task):
    assert read_target(column_of(values), ReadOptions(), "y").task == task


def test_a_number_gets_nested_errors_and_intervals(command):
    wear(0).to_csv("x.csv", index=False, sep=";", decimal=",")
    (new := wear(1)).to_csv("new.csv", index=False)
    result = command("train x.csv -o m --json --test new.csv")
    record = json.loads(result.out)
    assert "predicted as a quantity" in result.err
    assert record["interval"][0] < record["rmse"] < record["interval"][1] < 1.6
    assert record["baseline"]["rmse"] == pytest.approx(wear(0)["depth"].std(), rel=0.02)

    printed = command("predict m new.csv -o out.csv").out.splitlines()
    out, truth = pd.read_csv("out.csv"), new["depth"]
    assert list(out)[:3] == ["prediction", "low", "high"]
    np.testing.assert_allclose(out[["low", "high"]], load_model("m").predict_interval(new))
    scorers = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    expected = [scorer(truth, out["prediction"]) for scorer in scorers]
    assert [record["test"][name] for name in ("rmse", "mae", "r2")] == pytest.approx(expected)
    assert 0.84 < record["test"]["coverage"] == truth.between(out["low"], out["high"]).mean() < 0.96

    summary = command("train x.csv -o m --test new.csv --report r.html").out
    assert "\n".join(printed[1:]) in summary.replace("new.csv, ", "")
    assert "Predicted against true" in Path("r.html").read_text("utf-8")
    new.drop(columns="depth").to_csv("new.csv", index=False)
    assert "RMSE" not in command("predict m new.csv").err


def test_a_number_that_only_a_patient_gives_away_is_not_learnt(command):
    patient = RNG.permutation(np.repeat(np.arange(40), 6))
    values = RNG.normal(size=(40, 4))[patient] + RNG.normal(0, 0.01, (240, 4))
    pd.DataFrame(values, columns=list("abcy")).assign(patient_id=patient).to_csv(
        "x.csv", index=False
    )
    assert "not clearly lower" in command("train x.csv -o m --target y").out


def test_windows_and_libsvm_rows_regress(command):
    y = RNG.uniform(1, 3, 80)
    X = y[:, None, None] * np.sin(np.arange(32) + RNG.uniform(0, 6, (80, 1, 1)))
    np.savez("x.npz", X=X, y=y)
    dump_svmlight_file(np.c_[y + RNG.normal(0, 0.05, 80), RNG.normal(size=80)], y, "x.libsvm")
    for name in ("x.npz", "x.libsvm"):
        assert json.loads(command(f"train {name} -o m --json --report r.html").out)["r2"] > 0.9
        assert "RMSE on 80 labelled rows" in command(f"predict m {name}").err


def test_the_task_can_be_named(command):
    wear(0, 90).assign(depth=lambda frame: frame["depth"] // 10).to_csv("x.csv", index=False)
    assert "accuracy" in json.loads(command("train x.csv -o m --json").out)
    assert "rmse" in json.loads(command("train x.csv -o m --json --task regress").out)
    refused = command("train x.csv -o m --task regress --select", status=1)
    assert "--select belongs to --task classify" in refused.err
    assert "'steel' holds 'b'" in command("train x.csv -o m --task regress --target steel", 1).err


@pytest.mark.parametrize(("label", "option"), [({"state": "ok"}, ""), ({}, "--task novelty")])
def test_normal_rows_alone(command, label, option):
    healthy(0).assign(**label).to_csv("x.csv", index=False)
    assert json.loads(command(f"train x.csv -o m --json {option}").out)["false_alarms"] < 0.02
    faults = pd.DataFrame({"a": [1.5, 999_999, 0], "valve": [1, 1, 0], "b": [-150, 0, 0]})
    pd.concat([faults, healthy(1, 3000)]).to_csv("new.csv", index=False)
    command("predict m new.csv -o out.csv")
    out = pd.read_csv("out.csv")
    assert ((out["score_unusual"] > 0) == (out["prediction"] == "unusual")).all()
    assert out["prediction"][:3].tolist() == ["unusual"] * 3
    assert np.mean(out["prediction"][3:] == "normal") > 0.98
    (1000 * healthy(1)).to_csv("new.csv", index=False)
    assert ",normal" not in command("predict m new.csv").out.replace("\n", ",")


def test_other_labels_only_test_the_detector(command):
    broken = healthy(1, 700).assign(b=lambda frame: frame["b"] + 300, label="broken")
    frame = pd.concat([healthy(0).assign(label="ok"), broken]).sample(frac=1, random_state=0)
    frame.to_csv("x.csv", index=False)
    assert "labelled 'broken' count as normal" in command("train x.csv -o m --task novelty").err
    options = "--normal OK --false-alarms 0.1 --json --report r.html"
    record = json.loads(command(f"train x.csv -o m {options}").out)
    assert record["counts"] == [600, 700]
    assert 0.05 < record["false_alarms"] < 0.15
    assert record["caught"] > 0.95
    assert "of 700 other rows" in command("predict m x.csv").err
    assert "has no label 'fine'" in command("train x.csv -o m --normal fine", status=1).err


def test_unlabelled_windows_show_a_dead_channel(command):
    X = RNG.normal(size=(140, 2, 32))
    np.savez("x.npz", X=X[:100])
    np.savez("new.npz", X=X[100:] * [[1], [0]])
    command("train x.npz -o m --task novelty --report r.html")
    command("predict m new.npz -o out.csv")
    assert set(pd.read_csv("out.csv")["prediction"]) == {"unusual"}
