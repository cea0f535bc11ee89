"""Model files: exact round trips, clear refusals, and the files of earlier releases."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import marginfold
from marginfold import HoKashyapClassifier, HoKashyapClassifierCV, load_model, save_model
from marginfold.cli.main import main
from marginfold.io.model_values import CLASSES, decode, encode

KEPT = Path(__file__).parent / "models"
X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["a", "b", "é"])
Y = np.array(["p", "q", "r"], object)[np.arange(30) % 3]


@pytest.fixture
def path(tmp_path):
    save_model(HoKashyapClassifier().fit(X, Y), tmp_path / "m")
    return tmp_path / "m"


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, change(content) if member == name else content)


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
        lambda inner: (
            st.lists(inner) | st.tuples(inner) | st.dictionaries(st.integers() | st.text(), inner)
        ),
        max_leaves=8,
    )
)
def test_plain_values_survive_strict_json(value):
    assert repr(decode(json.loads(json.dumps(encode(value, []), allow_nan=False)), [])) == repr(
        value
    )


def test_arrays_survive():
    values = [np.ma.masked_less([1.0, 2.0], 2), np.array([None, "a"]), sparse.csr_array(np.eye(2))]
    arrays = []
    assert repr(decode(encode(values, arrays), arrays)) == repr(values)


def test_round_trip_keeps_parameters_and_results(tmp_path):
    model = HoKashyapClassifierCV(max_iter=5, cv=KFold(3), class_weight={"p": 2.0}).fit(X, Y)
    save_model(model, tmp_path / "m")
    loaded = load_model(tmp_path / "m")
    assert loaded.get_params() == {**model.get_params(), "cv": "<KFold, not saved>"}
    np.testing.assert_equal(loaded.cv_results_, model.cv_results_)
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


def test_every_public_estimator_can_be_saved():
    public = [name for name in marginfold.__all__ if hasattr(getattr(marginfold, name), "fit")]
    assert set(public) <= set(CLASSES)


def test_what_cannot_be_saved_leaves_the_old_file(path):
    before, odd = path.read_bytes(), HoKashyapClassifier().fit(X, Y)
    odd.coef_ = len
    for model, message in [
        (HoKashyapClassifier(), "not fitted"),
        (make_pipeline(HoKashyapClassifier()).fit(X, Y), "not a Pipeline"),
        (odd, "HoKashyapClassifier.coef_"),
    ]:
        with pytest.raises(ValueError, match=message):
            save_model(model, path)
    assert path.read_bytes() == before


def test_every_cut_is_refused(path):
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"cut short|not a marginfold model"):
            load_model(path)


def test_a_changed_byte_is_refused_or_harmless(path):
    whole, expected = path.read_bytes(), load_model(path).decision_function(X)
    n_refused = 0
    for at in range(0, len(whole), 5):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        try:
            model = load_model(path)
        except ValueError:
            n_refused += 1
        else:
            np.testing.assert_array_equal(model.decision_function(X), expected)
    assert n_refused > len(whole) / 10


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"version": 1', b'"version": 2'),
        (b'"HoKashyapClassifier"', b'"Path"'),
        (b'"learning_rate"', b'"momentum"'),
        (b'"coef_"', b'"__class__"'),
    ],
)
def test_newer_file_is_refused(path, old, new):
    rewrite(path, "model.json", lambda content: content.replace(old, new))
    with pytest.raises(ValueError, match="needs a newer release"):
        load_model(path)


def test_pickled_array_is_refused(path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([None]), allow_pickle=True)
    rewrite(path, "0.npy", lambda _: pickled.getvalue())
    with pytest.raises(ValueError, match="damaged"):
        load_model(path)


@pytest.mark.parametrize("expected", sorted(KEPT.glob("*/*.expected.npz")), ids=lambda p: p.name)
def test_kept_estimator_gives_its_results(expected):
    model, kept = load_model(str(expected).replace("expected.npz", "model")), np.load(expected)
    apply = getattr(model, "decision_function", None) or model.transform
    np.testing.assert_allclose(apply(kept["X"]), kept["result"], atol=1e-5)


@pytest.mark.parametrize("expected", sorted(KEPT.glob("*/*.expected.csv")), ids=lambda p: p.name)
def test_kept_chain_gives_its_predictions(expected, tmp_path):
    model = str(expected).replace("expected.csv", "model")
    source = {"table": "table.csv", "libsvm": "rows.libsvm", "windows": "windows.npz"}
    data = expected.with_name(source[load_model(model).layout["kind"]])
    assert main(["predict", model, str(data), "-o", str(tmp_path / "out.csv")]) == 0
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "out.csv"), pd.read_csv(expected), atol=1e-4
    )
