"""`marginfold train`, and how any command ends."""

import json
import queue
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from people_table import as_frame, as_text, people, save
from sklearn import metrics
from sklearn.base import clone

from marginfold import load_model
from marginfold.runtime.progress import advance


@pytest.fixture(autouse=True)
def data(tmp_path):
    return save(tmp_path, as_text(people()))


@pytest.mark.parametrize("method", ["svm", "ho-kashyap"])
@pytest.mark.parametrize("select", ["", "--select"])
def test_model_applies_to_a_data_frame(command, method, select):
    record = json.loads(command(f"train data.csv -o m --json --method {method} {select}").out)
    assert (record["n_samples"], record["classes"]) == (60, ["bénin", "malade"])
    assert 0.7 < record["interval"][0] < record["accuracy"] <= record["interval"][1]
    assert ("C" in record["settings"][0]) == (method == "svm")
    assert ("n_features" in record["settings"][0]) == bool(select)
    new = as_frame(people(seed=1))
    assert load_model("m").score(new, new["label"]) > 0.8


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
def test_kernel_learns_a_curved_boundary(command, kernel):
    X = np.random.default_rng(0).uniform(-2, 2, (90, 2))
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": X.prod(axis=1) > 0}).to_csv("x.csv", index=False)
    record = json.loads(command(f"train x.csv -o m --json --kernel {kernel}").out)
    assert record["accuracy"] > 0.8
    assert {record["kernel"], *load_model("m").cv_results_["param_kernel"]} == {kernel}


def test_the_default_says_what_it_tried_and_chose(command):
    X = np.random.default_rng(0).uniform(-2, 2, (90, 2))
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": X.prod(axis=1) > 0}).to_csv("x.csv", index=False)
    record = json.loads(command("train x.csv -o m --json").out)
    tried = record["candidates"]
    assert record["kernel"] == tried[0]["kernel"] != "linear" == tried[-1]["kernel"]
    assert sum(one["share"] for one in tried) == pytest.approx(1)
    summary = command("train x.csv -o m").out
    assert all(one["title"] in summary and f"{-one['score']:#.4g}" in summary for one in tried)


def test_taus(command):
    command("train data.csv -o m --taus 0.3 0")
    assert set(load_model("m").classifier_.cv_results_["param_tau"]) == {0, 0.3}


def test_rare_class(command):
    rng, y = np.random.default_rng(0), np.arange(300) % 10 == 0
    pd.DataFrame({"x": rng.normal(y), "z": rng.normal(size=300), "y": y}).to_csv("x.csv")
    summary = command("train x.csv -o m").out
    assert "largest class scores 90.0%" in summary
    assert "not clearly better" in summary
    assert "recall" in summary
    options = "--class-weight balanced"
    assert json.loads(command(f"train x.csv -o m --json {options}").out)["recalls"][1] > 0.5
    assert load_model("m").classifier_.scoring == "balanced_accuracy"


@pytest.mark.parametrize("rare", ["a", "z"])
@pytest.mark.parametrize("select", ["", "--select"])
def test_score_of_one_class_is_that_of_the_rarer(command, rare, select):
    y = np.arange(100) % 10 == 0
    x = np.random.default_rng(0).normal(y * 0.5)
    pd.DataFrame({"x": x, "y": np.where(y, rare, "m")}).to_csv("x.csv")
    command(f"train x.csv -o m --method ho-kashyap --scoring f1 {select}")
    tuned = load_model("m").classifier_
    # The common class would score about 0.95.
    assert (tuned.classifiers_[0] if select else tuned).best_score_ < 0.5


@pytest.mark.parametrize("name", ["f1", "precision", "recall", "average_precision"])
def test_a_saved_model_refits_with_scikit_learns_score(command, name):
    rare = np.arange(100) % 5 == 0
    frame = pd.DataFrame(
        {"x": np.random.default_rng(0).normal(rare), "y": np.where(rare, "a", "m")}
    )
    frame.to_csv("x.csv", index=False)
    command(f"train x.csv -o m --scoring {name}")
    method = "decision_function" if name == "average_precision" else "predict"
    options = {"zero_division": 0} if method == "predict" else {}
    scorer = metrics.make_scorer(
        getattr(metrics, f"{name}_score"), pos_label="a", response_method=method, **options
    )
    ours, theirs = (
        clone(load_model("m")).set_params(**change).fit(frame, frame["y"]).classifier_.cv_results_
        for change in ({}, {"scoring": scorer})
    )
    np.testing.assert_allclose(ours["mean_test_score"], theirs["mean_test_score"])


def drifting(seed):
    """A random walk, with labels in ten runs that have nothing to do with it."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(1000, 20)).cumsum(axis=0)).add_prefix("x")
    return frame.assign(y=np.repeat(rng.permutation(10) % 2, 100))


def test_a_log_gets_blocks_and_scores_chance(command):
    drifting(0).to_csv("x.csv", index=False)
    record = json.loads(command("train x.csv -o m --json").out)
    assert "contiguous blocks with gaps" in record["folds"]
    assert record["interval"][0] < 0.5 < record["interval"][1]
    assert record["accuracy"] < 0.7


def test_an_order_tests_on_the_future(command):
    rng = np.random.default_rng(0)
    day, x = rng.permutation(400), rng.normal(size=400)
    # The rule turns over for the last quarter, which a model of the past cannot know.
    frame = pd.DataFrame({"day": day, "x": x, "y": (x > 0) ^ (day >= 300)})
    frame.to_csv("x.csv", index=False)
    record = json.loads(command("train x.csv -o m --json --order day --method ho-kashyap").out)
    assert "tested on the future, by 'day'" in record["folds"]
    assert (record["n_held_out"], record["n_features"]) == (200, 1)
    assert record["accuracy"] < 0.65  # Shuffled folds would give 0.75.
    assert "the future" in command("compare x.csv --order day").out
    frame.assign(y=day >= 390).to_csv("x.csv", index=False)
    assert "too little past" in command("train x.csv -o m --order day", status=1).err


def test_a_separate_file_gets_the_figures_of_predict(command):
    for seed, name in enumerate(["x.csv", "new.csv"]):
        drifting(seed).to_csv(name, index=False)
    train = "train x.csv -o m --method ho-kashyap --test new.csv"
    lines = command(train).out.replace("new.csv, ", "").splitlines()
    assert lines[-7:-1] == command("predict m new.csv -o out.csv").out.splitlines()[1:]
    figures, new = json.loads(command(f"{train} --json").out)["test"], drifting(1)
    assert figures["accuracy"] == load_model("m").score(new, new["y"])
    assert np.ptp(figures["interval"]) > 0.3  # Ten runs say little.


def test_a_bad_test_file_costs_neither_the_model_nor_its_summary(command):
    as_frame(people(seed=1)).drop(columns="label").to_csv("new.csv", index=False)
    result = command("train data.csv -o m --test new.csv", status=1)
    assert "no row labelled" in result.err
    assert "Accuracy on new data" in result.out
    assert len(load_model("m").classes_) == 2


def test_a_column_that_gives_the_class_alone_is_named(command):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["a", "fee", "c"])
    frame.assign(y=frame["fee"] > 0).to_csv("x.csv", index=False)
    assert "Column 'fee' alone gives" in command("train x.csv -o m").out


def test_sorted_noise_with_row_numbers_scores_chance(command):
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(100, 3)), columns=list("abc"))
    frame.assign(y=np.repeat([0, 1], 50)).to_csv("x.csv")
    assert json.loads(command("train x.csv -o m --json").out)["interval"][0] < 0.5
    assert json.loads(command("train x.csv -o m --json --keep 1").out)["accuracy"] > 0.9


def test_groups_and_report(command, tmp_path):
    summary = command("train data.csv -o m --group city --report r.html").out
    assert "each of 3 groups kept whole" in summary
    assert "malade" in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train none.csv -o m", "none.csv: No such file"),
        ("train data.csv -o ./data.csv", "also an input"),
        ("train data.csv -o m --report m", "another output"),
        ("train data.csv -o no/m", "does not exist"),
        ("train data.csv -o m --target amount --task classify", "looks continuous"),
        ("train data.csv -o m --target city --scoring f1", "needs two classes, not 3"),
        ("train data.csv -o m --method ho-kashyap --kernel rbf", "needs --method svm"),
        ("train data.csv -o m --method ho-kashyap --taus 1", "needs --method svm"),
        ("train data.csv -o m --taus -1", "--taus must be a number in [0, inf)"),
        ("train data.csv -o m --channels complex", "apply to sensor windows"),
        ("train data.csv -o m --test none.csv", "none.csv: No such file"),
        ("train data.csv -o m --test data.csv", "is the training data"),
        ("train data.csv -o m --jobs 0", "must not be 0"),
        ("predict data.csv data.csv", "not a marginfold model"),
    ],
)
def test_mistake_gets_one_sentence_and_loses_nothing(command, data, line, message):
    before = data.read_bytes()
    result = command(line, status=1)
    assert message in result.err.splitlines()[-1]
    assert result.out == ""
    assert list(data.parent.iterdir()) == [data]
    assert data.read_bytes() == before


def test_usage_error_is_one_line(command):
    assert command("train data.csv", status=2).err.count("\n") == 1


def test_interrupt_keeps_the_old_model(command, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("marginfold.estimators.auto.base.AutoEstimator.fit", interrupt)
    model = save(tmp_path, "old", "m")
    assert command("train data.csv -o m", status=130).err.endswith("marginfold: interrupted.\n")
    assert model.read_text() == "old"


def test_help_imports_nothing_heavy():
    line = [sys.executable, "-X", "importtime", "-m", "marginfold", "train", "--help"]
    result = subprocess.run(line, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "--target" in result.stdout
    assert "argparse" in imported
    assert not imported & {"numpy", "pandas", "pyarrow", "sklearn", "numba"}


def test_compiling_is_announced_once(capsys):
    import numba

    from marginfold.cli.progress import progress

    with progress("Working"):
        assert numba.njit(lambda: 1)() + numba.njit(lambda: 2)() == 3
    assert capsys.readouterr().err.count("Compiling") == 1


def test_redirected_progress_moves_by_itself_with_the_time_left(monkeypatch):
    from marginfold.cli import progress

    lines = queue.Queue()
    monkeypatch.setattr(progress, "tell", lines.put)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0.01)
    with progress.progress("Working"):
        assert lines.get(timeout=30).endswith("so far")
        advance(0.25)
        while "so far" in (line := lines.get(timeout=30)):
            pass
    assert re.fullmatch(r"Working: 25% after \d+ s, about \d+ s left", line)
