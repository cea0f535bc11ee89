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


def test_shorter_windows_are_refused(trained, tmp_path, capsys):
    np.savez(tmp_path / "short.npz", X=simulate_rail_defects(4)[0][:, :, :90])
    assert run("predict", trained / "model", tmp_path / "short.npz") == 1
    assert "have 90 samples, but the model needs 100" in capsys.readouterr().err
