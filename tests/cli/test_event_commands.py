import io
import json
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from marginfold import load_model
from marginfold.cli.main import main
from marginfold.features.simulator import simulate_rail_track
from marginfold.io import delimited_rows

CHANNELS = ["R1", "X1", "X3"]


def track(seed, name):
    recording, marks = simulate_rail_track(60, seed, name)
    labels = np.where(marks.label.str.contains("joint"), "joint", "=other")
    return recording[["distance_m", *CHANNELS]].round(3), marks.assign(label=labels)


TODAY, TODAYS_MARKS = track(3, "today")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Train once, on two recordings whose names look like numbers, and test on a third."""
    folder = tmp_path_factory.mktemp("events")
    (folder / "runs").mkdir()
    (first, marks), (second, more) = track(1, "1"), track(2, "2")
    first.to_csv(folder / "runs" / "001.csv.gz", index=False)
    second.to_parquet(folder / "runs" / "002.parquet")
    TODAY.to_csv(folder / "today.csv", index=False)
    pd.concat([marks, more, TODAYS_MARKS]).to_csv(folder / "runs" / "marks.csv", index=False)
    line = "train @runs --events @runs/marks.csv --test @today.csv -o @model --report @train.html"
    words = [word.replace("@", f"{folder}/") for word in line.split()]
    with redirect_stdout(io.StringIO()) as out:
        assert main([*words, "--json", "--window", "320mm", "--threshold", "0.5"]) == 0
    return folder, json.loads(out.getvalue())


@pytest.fixture
def scan(trained, command, tmp_path):
    (tmp_path / "model").write_bytes((trained[0] / "model").read_bytes())
    TODAY.to_csv("today.csv", index=False)
    return lambda line, status=0: command(f"scan model {line}", status)


def test_training_gives_an_estimate_and_a_report(trained):
    folder, record = trained
    assert (record["n_recordings"], record["channels"]) == (2, CHANNELS)
    assert (record["window"], record["threshold"]) == pytest.approx((0.32, 0.5))
    assert record["false_alarms_per"] == "kilometre"
    assert record["interval"][0] < record["found"] <= record["interval"][1]
    assert min(record["f1"], record["test"]["f1"]) > 0.8
    assert record["test"]["n_marks"] == len(TODAYS_MARKS)
    page = (folder / "train.html").read_text("utf-8")
    assert all(title in page for title in ("The recordings", "Separate recordings: today.csv"))


def test_scan_finds_what_python_does_in_any_format_and_block_size(scan, monkeypatch):
    expected = load_model("model").predict({"today": TODAY})
    expected = expected.assign(label=expected.label.replace("=other", "'=other"))
    TODAY.iloc[:, ::-1].assign(note="ok").to_csv("today.txt", index=False, sep=";", decimal=",")
    TODAY.to_parquet("today.parquet")
    monkeypatch.setattr(delimited_rows, "_BLOCK_BYTES", 50_000)
    for name in ("today.csv", "today.txt", "today.parquet"):
        found = pd.read_csv(io.StringIO(scan(name).out))
        assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)


def test_scan_scores_marks_as_the_test_did_and_draws_the_errors(scan, trained, tmp_path):
    TODAYS_MARKS.to_parquet("marks.parquet")
    record = json.loads(scan("today.csv --events marks.parquet -o found.csv --json").out)
    assert all(record[key] == value for key, value in trained[1]["test"].items() if key != "file")

    wrong = TODAYS_MARKS[1:].assign(label="<b>")
    pd.concat([wrong, wrong[:1].assign(start=0.5, end=0.8)]).to_csv("wrong.csv", index=False)
    assert (
        "not among the model's classes" in scan("today.csv --events wrong.csv --report r.html").err
    )
    page = (tmp_path / "r.html").read_text("utf-8")
    assert all(text in page for text in ("Worst misses", "Worst false alarms", "today at 0.5"))
    assert "&lt;b&gt;" in page


def test_a_dead_stretch_is_never_nothing_found(scan, tmp_path):
    TODAY.assign(X1=TODAY.X1.mask(TODAY.distance_m > 30, 0)).to_csv("half.csv", index=False)
    result = scan("half.csv -o found.csv --report r.html")
    assert "channel 'X1' is flat" in result.err
    assert "of 1 recording that could be searched" in result.out
    assert "Not searched" in (tmp_path / "r.html").read_text("utf-8")

    TODAY.assign(X1=0).to_csv("dead.csv", index=False)
    assert "Nothing could be searched" in scan("dead.csv -o none.csv", 1).err
    assert not (tmp_path / "none.csv").exists()


def test_a_quiet_recording_gives_just_the_header(scan):
    TODAY[TODAY.distance_m < 1.5].to_csv("quiet.csv", index=False)
    result = scan("quiet.csv")
    assert result.out == "recording,start,end,label,probability\n"
    assert "Found 0 events in 1 recording." in result.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict model today.csv", "apply it with marginfold scan"),
        ("scan rows.model today.csv", "does not find events"),
        ("scan model slow.csv", "but the model needs a sample every 0.005 m"),
        ("scan model today.csv --events other.csv", "'tomorrow', which no recording matches"),
        ("scan model today.csv --events far.csv", "lies outside the recording"),
        ("scan model today.csv --json", "--json needs -o"),
        ("train today.csv -o m --gap 1", "--gap needs --events"),
        ("train today.csv -o m --events marks.csv --select", "does not apply with --events"),
        ("train today.csv -o m --events marks.csv --window 2s", "positions are no time"),
        ("train today.csv -o m --events marks.csv --test slow.csv", "no marks for 'slow'"),
        ("train today.csv -o marks.csv --events marks.csv", "is also an input"),
    ],
)
def test_mistakes_are_named(scan, command, tmp_path, request, line, message):
    kept = request.config.rootpath / "tests/io/models/version1/table.model"
    (tmp_path / "rows.model").write_bytes(kept.read_bytes())
    TODAY[::4].to_csv("slow.csv", index=False)
    TODAYS_MARKS.to_csv("marks.csv", index=False)
    TODAYS_MARKS.assign(recording="tomorrow").to_csv("other.csv", index=False)
    TODAYS_MARKS.assign(start=900, end=901).to_csv("far.csv", index=False)
    assert message in command(line, 1).err


def test_a_bad_time_is_named_though_training_had_no_times(tmp_path, capsys):
    kept = Path(__file__).parents[1] / "io" / "models" / "version2"
    frame = pd.read_csv(kept / "points.csv")
    frame.assign(time=["about 0", *map(str, frame.index[1:])]).to_csv(tmp_path / "a.csv")
    assert main(["scan", str(kept / "points.model"), str(tmp_path / "a.csv")]) == 1
    assert "'about 0'" in capsys.readouterr().err
