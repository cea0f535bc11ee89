"""Probabilities, thresholds, reasons and withheld answers in the commands, on simulated data."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

TRAIN = "train x.csv -o m --kernel linear"


def simulated(n=800, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 2)).round(3) + 10, columns=["age", "debt"])
    frame["=plan"] = rng.choice(["a", "b"], n)
    odds = 2 * (frame["age"] - frame["debt"]) - 4
    return frame.assign(label=np.where(rng.logistic(size=n) < odds, "yes", "no"))


@pytest.fixture
def predict(command):
    simulated().to_csv("x.csv", index=False)

    def run(frame, options=""):
        frame.to_csv("new.csv", index=False)
        result = command(f"predict m new.csv {options}")
        return pd.read_csv(io.StringIO(result.out)), result.err

    return run


def test_a_rare_class_leads_the_summary_and_its_figures_are_scikit_learns(command, predict):
    out = command(f"{TRAIN} --recall 0.9 --report r.html").out
    assert out.index("AUC on new data") < out.index("at a threshold of 0.") < out.index("Accuracy")
    assert "Precision against recall" in Path("r.html").read_text("utf-8")
    table, _ = predict(new := simulated(seed=1))
    record = json.loads(command(f"{TRAIN} --recall 0.9 --json --test new.csv").out)
    assert record["recall"] == pytest.approx(0.9, abs=0.05)
    assert record["rare_class"] == "yes"
    y, given = new["label"] == "yes", table["probability_yes"]
    assert np.array_equal(table["prediction"] == "yes", given > record["threshold"])
    wanted = [score(y, given) for score in (roc_auc_score, average_precision_score, log_loss)]
    names = ("auc", "average_precision", "log_loss")
    assert [record["test"][name] for name in names] == pytest.approx(wanted)


def test_a_precision_out_of_reach_saves_nothing(command):
    simulated().drop(columns=["age", "debt"]).assign(x=simulated(seed=1)["age"]).to_csv("x.csv")
    error = command(f"{TRAIN} --precision 0.95 --target label", status=1).err
    assert "the best is" in error
    assert not Path("m").exists()


@pytest.mark.parametrize("target", ["label", "age"])
def test_far_rows_keep_their_place_and_lose_their_answer(command, predict, target):
    simulated().assign(fee=simulated(seed=2)["age"]).to_csv("x.csv", index=False)
    command(f"{TRAIN} --target {target}")
    new = simulated(seed=1).assign(fee=simulated(seed=3)["age"])
    new.loc[[3, 7], ["age", "debt", "fee"]] *= 1000
    table, err = predict(new)
    assert np.flatnonzero(table["prediction"].isna()).tolist() == [3, 7]
    assert np.flatnonzero(table["familiarity"] == 0).tolist() == [3, 7]
    assert "Withheld 2 answers" in err
    assert "2 rows, first '4': most of its numbers" in err
    assert predict(new, "--unknown 0")[0]["prediction"].notna().all()
    assert 0.06 < predict(new, "--unknown 0.1")[0]["prediction"].isna().mean() < 0.14
    for option in ("--unknown 5", "--unknown -1", "--explain 0"):
        assert option.split()[0] in command(f"predict m new.csv {option}", status=1).err


def test_reasons_name_the_columns_and_stay_text(command, predict):
    command(TRAIN)
    new = pd.DataFrame({"age": [13.5, 10.5, 1e4], "debt": [10.4, 7.0, 1e4], "=plan": "a"})
    table, _ = predict(new, "--explain 4")
    assert table["reason_1"][:2].tolist() == ["age = 13.5", "debt = 7"]
    assert table.loc[0, "effect_1"] > 0 > table.loc[0, "effect_2"]
    assert table.loc[0, "reason_3"] == "'=plan = a"
    assert table["reason_4"].isna().all()
    assert table.loc[2, "reason_1":].isna().all()
