"""`train` and `predict` on folders of Parquet files."""

import json
import socket

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from marginfold import SVMClassifier, load_model
from marginfold.cli.main import main
from marginfold.io import folder_data, parquet_folder
from marginfold.io.options import ReadOptions
from marginfold.io.parquet_folder import open_folder
from marginfold.tables.text import Spelling


def simulated(n=3000):
    rng = np.random.default_rng(0)
    size, colour = rng.normal(size=n), rng.choice(["red", "green", "blue"], n)
    label = np.where(size + (colour == "red") + 0.5 * rng.normal(size=n) > 0.3, "yes", "no")
    noise = np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n))
    columns = {"size": 1e6 + 100 * size, "noise": noise, "colour": colour, "label": label}
    frame = pd.DataFrame({"site": rng.integers(12, size=n), **columns}).sort_values("label")
    return frame.reset_index(drop=True).rename_axis("id").reset_index()


def write(frame, folder, ends=(700, 700, 2500)):
    folder.mkdir()
    for k, (start, stop) in enumerate(zip((0, *ends), (*ends, len(frame)), strict=True)):
        frame[start:stop].to_parquet(folder / f"part-{k}.parquet", row_group_size=400)
    (folder / "_SUCCESS").touch()
    return folder


def command(capsys, *words, status=0):
    found = main(list(map(str, words)))
    out, err = capsys.readouterr()
    assert found == status, err
    return out + err if status else out


def test_train_and_predict_agree_with_the_rows_in_memory(client, tmp_path, capsys):
    frame, model = simulated(), tmp_path / "model"
    frame.loc[5, "label"] = None
    folder, on = write(frame, tmp_path / "data"), ["--scheduler", client.scheduler.address]
    found = json.loads(
        command(capsys, "train", folder, "-o", model, "--drop", "site", "--json", *on)
    )
    assert (found["n_samples"], found["classes"]) == (2999, ["no", "yes"])
    assert abs(found["n_held_out"] - 600) < 10
    assert sum(found["counts"]) == found["n_held_out"]
    assert found["interval"][0] < 0.865 < found["interval"][1] < 0.92
    assert found["auc"] > 0.92
    assert found["log_loss"] < 0.35
    assert "Left out 1 row with no label." in found["notes"]

    chain, labelled = load_model(model), frame.dropna(subset="label")
    assert list(chain.preparation_.kinds_) == ["size", "noise", "colour"]
    exact = SVMClassifier(**found["settings"][0], tol=1e-9)
    exact.fit(chain.prepare(labelled), labelled["label"])
    scores = exact.decision_function(chain.prepare(frame)), chain.decision_function(frame)
    assert np.corrcoef(scores)[0, 1] > 0.9999  # The link only scales and shifts them.

    frame.loc[[7, 2900], "colour"] = "mauve"
    frame.to_parquet(tmp_path / "one.parquet")
    assert main(["predict", str(model), str(tmp_path / "one.parquet")]) == 0
    from_file = capsys.readouterr()
    assert main(["predict", str(model), str(write(frame, tmp_path / "new")), *on]) == 0
    from_folder = capsys.readouterr()
    assert from_folder.err == from_file.err
    assert "'mauve', in 2 of the rows" in from_folder.err
    one, many = (pd.read_csv(pa.BufferReader(r.out.encode())) for r in (from_file, from_folder))
    pd.testing.assert_frame_equal(one, many)
    assert one["familiarity"].mean() == pytest.approx(0.5, abs=0.06)


def test_groups_stay_whole_and_the_summary_names_the_split(client, tmp_path, capsys):
    frame = simulated()
    frame.drop(columns="id").to_parquet(tmp_path / "data", partition_cols=["label"], index=False)
    options = "--group", "site", "--scoring", "f1", "--scheduler", client.scheduler.address
    out = command(capsys, "train", tmp_path / "data", "-o", tmp_path / "model", *options)
    n_held_out = int(out.split("from one held-out split of ")[1].split()[0])
    sizes = frame["site"].value_counts().to_numpy()
    assert n_held_out in sizes[:, None, None] + sizes[:, None] + sizes
    assert "groups kept whole" in out


@pytest.mark.parametrize(
    "option", ["--kernel rbf", "--method ho-kashyap", "--select", "--report r.html"]
)
def test_what_needs_all_rows_is_refused_before_reading(option, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/unread.parquet").touch()
    err = command(capsys, "train", "data", "-o", "model", *option.split(), status=1)
    assert option.split()[0] in err
    assert "cannot run on a folder of Parquet files" in err


def test_an_unreachable_scheduler_is_named(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("marginfold.distributed.cluster._SECONDS_TO_CONNECT", 0.3)
    folder = write(simulated(), tmp_path / "data")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        err = command(
            capsys, "train", folder, "-o", tmp_path / "m", "--scheduler", address, status=1
        )
    assert f"Cannot reach a Dask scheduler at {address}" in err


def test_pieces_hold_each_row_once_whatever_the_types(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_folder, "_CELLS_IN_TABLE", 1)
    monkeypatch.setattr(parquet_folder, "_CELLS_IN_PIECE", 1000)
    monkeypatch.setattr(parquet_folder, "_MOST_CELLS_IN_PIECE", 2000)
    frame = simulated()
    folder = write(frame, tmp_path / "data")
    frame[:700].astype({"id": float})[frame.columns[::-1]].to_parquet(folder / "part-0.parquet")
    found = open_folder(folder, ReadOptions(), Spelling())
    tables = [table for piece in found.pieces() for table in found.reader.tables(piece)]
    assert np.concatenate([table.numbers("id") for table in tables]).tolist() == list(range(3000))
    assert np.concatenate([table.rows for table in tables]).tolist() == list(range(1, 3001))


def test_a_stray_or_damaged_file_is_named(tmp_path):
    folder = write(simulated(), tmp_path / "data")
    simulated().drop(columns="noise").to_parquet(folder / "stray.parquet")
    with pytest.raises(ValueError, match=r"stray\.parquet is not part of the same table.*'noise'"):
        open_folder(folder, ReadOptions(), Spelling())
    (folder / "stray.parquet").write_bytes(b"PAR1")
    with pytest.raises(ValueError, match=r"stray\.parquet is damaged"):
        open_folder(folder, ReadOptions(), Spelling())


def test_the_sample_misses_no_rare_class_or_column(in_process, tmp_path, monkeypatch):
    monkeypatch.setattr(folder_data, "_ROWS_IN_SAMPLE", 100)
    frame = simulated().assign(flag=0.0)
    frame.loc[1001, "flag"], frame.loc[2001, "label"] = 1.0, "rare"
    folder = open_folder(write(frame, tmp_path / "data"), ReadOptions(), Spelling())
    data = folder_data.sample_of(folder)[0]
    assert len(data.y) < 150
    assert set(data.y) == {"no", "rare", "yes"}
    assert list(data.X) == ["site", "size", "noise", "colour", "flag"]


def test_a_numeric_target_is_regressed(client, tmp_path, capsys):
    frame, model = simulated().drop(columns=["label", "site"]), tmp_path / "model"
    noise = np.random.default_rng(1).normal(size=len(frame))
    frame["target"] = 1e4 + (frame["size"] - 1e6) / 20 + 3 * (frame["colour"] == "red") + noise
    frame.loc[5, "target"] = np.nan
    folder, on = write(frame, tmp_path / "data"), ["--scheduler", client.scheduler.address]
    found = json.loads(command(capsys, "train", folder, "-o", model, "--json", *on))
    assert (found["task"], found["n_samples"]) == ("regress", 2999)
    assert found["interval"][0] < 1 < found["interval"][1] < 1.2
    assert load_model(model).target_mean_ == pytest.approx(frame["target"].mean(), rel=1e-9)
    assert "RMSE on 2,999" in command(capsys, "predict", model, folder, "-o", tmp_path / "o", *on)
    out = pd.read_csv(tmp_path / "o")
    assert 0.87 < frame["target"].between(out["low"], out["high"]).mean() < 0.93
    refused = command(capsys, "train", folder, "-o", model, "--task", "novelty", *on, status=1)
    assert "needs one file" in refused
