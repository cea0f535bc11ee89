import numpy as np
import pandas as pd
import pytest

from marginfold import load_model
from marginfold.cli.main import main
from marginfold.features.simulator import CHANNEL_NAMES, simulate_rail_defects


def run(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("windows")
    X, y = simulate_rail_defects(80)
    np.savez(folder / "train.npz", X=X, y=y, channels=CHANNEL_NAMES)
    options = "--method", "ho-kashyap", "--features", "descriptors,levels", "--channels", "complex"
    assert run("train", folder / "train.npz", "-o", folder / "model", *options) == 0
    return folder


def test_the_model_file_holds_the_whole_chain(trained, tmp_path):
    X, y = simulate_rail_defects(40, seed=1)
    model = load_model(trained / "model")
    assert model.features_.families_ == ["descriptors", "levels"]
    assert model.feature_names()[0] == "R1 + i X1: descriptor 1, real part"
    assert model.score(X, y) > 0.8

    frame = pd.DataFrame(np.hstack(X).T, columns=CHANNEL_NAMES)
    frame = frame.assign(pass_=np.repeat(np.arange(40) + 100, 100)).iloc[:, ::-1]
    frame.to_csv(tmp_path / "new.csv", index=False)
    output = tmp_path / "out.csv"
    assert (
        run("predict", trained / "model", tmp_path / "new.csv", "--window", "pass_", "-o", output)
        == 0
    )
    written = pd.read_csv(output)
    assert list(written["pass_"]) == list(range(100, 140))
    assert list(written["prediction"]) == list(model.predict(X))


def test_shorter_windows_are_answered(trained, tmp_path):
    X, y = simulate_rail_defects(20, seed=1)
    np.savez(tmp_path / "short.npz", X=X[:, :, 3:97])
    assert run("predict", trained / "model", tmp_path / "short.npz", "-o", tmp_path / "o.csv") == 0
    assert np.mean(pd.read_csv(tmp_path / "o.csv")["prediction"] == y) > 0.7


def test_a_recording_for_each_class(command, tmp_path):
    time, rng = np.arange(3000) / 500, np.random.default_rng(0)
    waves = {name: np.sin(2 * np.pi * hertz * time) for name, hertz in (("ok", 50), ("worn", 120))}
    (tmp_path / "runs").mkdir()
    for name, wave in waves.items():
        frame = pd.DataFrame({"time": time, "x": wave + rng.normal(0, 0.3, 3000)})
        frame.to_csv(f"runs/{name}.csv", index=False)
    trained = command("train runs -o m --features bands --method ho-kashyap --report r.html")
    assert "contiguous blocks with gaps" in trained.out
    assert " Hz" in load_model("m").feature_names()[0]
    assert "Their spectra" in (tmp_path / "r.html").read_text("utf-8")

    today = np.where(time < 3, waves["ok"], waves["worn"]) + rng.normal(0, 0.3, 3000)
    pd.DataFrame({"time": time, "x": today}).to_csv("today.csv", index=False)
    command("predict m today.csv -o out.csv --unknown 0")
    found = pd.read_csv("out.csv")
    assert (found.start.iloc[0], found.end.iloc[-1]) == (0, time[-1])
    assert set(found.prediction[found.end < 3]) == {"ok"}
    assert set(found.prediction[found.start >= 3]) == {"worn"}
