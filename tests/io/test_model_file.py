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
from sklearn import config_context
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import marginfold
from marginfold import HoKashyapClassifier, HoKashyapClassifierCV, load_model, save_model
from marginfold.cli.main import main
from marginfold.io.model_file import VERSION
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
    text = json.dumps(encode(value, []), allow_nan=False)
    assert repr(decode(json.loads(text), [], VERSION)) == repr(value)


def test_arrays_survive():
    values = [np.ma.masked_less([1.0, 2.0], 2), np.array([None, "a"]), sparse.csr_array(np.eye(2))]
    arrays = []
    assert repr(decode(encode(values, arrays), arrays, VERSION)) == repr(values)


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
    odd.class_weight = len
    for model, message in [
        (HoKashyapClassifier(), "not fitted"),
        (make_pipeline(HoKashyapClassifier()).fit(X, Y), "not a Pipeline"),
        (odd, "HoKashyapClassifier.class_weight"),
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
        (b'"version": 2', b'"version": 3'),
        (b'"HoKashyapClassifier"', b'"Path"'),
        (b'"learning_rate"', b'"momentum"'),
        (b'"coef"', b'"__class__"'),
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
    methods = ("decision_function", "transform", "predict")
    apply = next(getattr(model, name) for name in methods if hasattr(model, name))
    np.testing.assert_allclose(apply(kept["X"]), kept["result"], atol=1e-5)


@pytest.mark.parametrize("expected", sorted(KEPT.glob("*/*.expected.csv")), ids=lambda p: p.name)
def test_kept_chain_gives_its_predictions(expected, tmp_path):
    model = str(expected).replace("expected.csv", "model")
    source = {"a table": "table.csv", "LIBSVM rows": "rows.libsvm", "sensor windows": "windows.npz"}
    data = expected.with_name(source[load_model(model).layout.holds])
    assert main(["predict", model, str(data), "-o", str(tmp_path / "out.csv")]) == 0
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "out.csv"), pd.read_csv(expected), atol=1e-4
    )


@pytest.mark.parametrize("expected", sorted(KEPT.glob("*/*.found.csv")), ids=lambda p: p.name)
def test_kept_detector_finds_its_events(expected, tmp_path):
    model, data = (str(expected).replace("found.csv", suffix) for suffix in ("model", "csv"))
    assert main(["scan", model, data, "-o", str(tmp_path / "out.csv")]) == 0
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "out.csv"), pd.read_csv(expected), atol=1e-3
    )


def stored_estimators(node, model):
    """Pair the estimators of a version 1 document with those that were loaded from it."""
    yield node, model
    for name, part in node["fitted"].items():
        parts, loaded = part, getattr(model, name)
        if not isinstance(part, list):
            parts, loaded = [part], [loaded]
        for one, own in zip(parts, loaded, strict=True):
            if isinstance(one, dict) and one["type"] == "estimator":
                yield from stored_estimators(one, own)


def contents(path):
    with zipfile.ZipFile(path) as archive:
        document = json.loads(archive.read("model.json"))
        members = (archive.read(f"{number}.npy") for number in range(document["n_arrays"]))
        return document, [np.load(io.BytesIO(member)) for member in members]


@pytest.mark.parametrize("kept", sorted(KEPT.glob("version1/*.model")), ids=lambda p: p.name)
def test_version_1_keeps_every_attribute_also_when_saved_again(kept, tmp_path):
    document, arrays = contents(kept)
    save_model(load_model(kept), tmp_path / "again")
    for loaded in (load_model(kept), load_model(tmp_path / "again")):
        for node, estimator in stored_estimators(document["model"], loaded):
            for name, stored in node["fitted"].items():
                if '"estimator"' not in json.dumps(stored):
                    found, expected = getattr(estimator, name), decode(stored, arrays, 1)
                    if sparse.issparse(found):
                        found, expected = found.toarray(), expected.toarray()
                    np.testing.assert_equal(found, expected)


def damaged(array):
    for axis, length in enumerate(array.shape):
        if length:
            yield array.take(range(length // 2), axis)
    if array.size and array.dtype.kind == "i":
        yield np.full_like(array, 10**6)
        yield np.full_like(array, -1)


@pytest.mark.parametrize("resaved", [False, True])
@pytest.mark.parametrize("kept", sorted(KEPT.glob("version1/*.model")), ids=lambda p: p.name)
def test_parts_that_disagree_are_refused(kept, resaved, path):
    if resaved:
        save_model(load_model(kept), path)
    else:
        path.write_bytes(kept.read_bytes())
    whole, (document, arrays) = path.read_bytes(), contents(path)
    # The ranks and the counts of a search are whole numbers, but index nothing.
    for number, array in enumerate(arrays):
        for wrong in damaged(array):
            if wrong.shape == array.shape and number in numbers_in_results(document):
                continue
            member = io.BytesIO()
            np.save(member, wrong)
            path.write_bytes(whole)
            rewrite(path, f"{number}.npy", lambda _, member=member: member.getvalue())
            with pytest.raises(ValueError, match="damaged"):
                load_model(path)


def numbers_in_results(node):
    if isinstance(node, dict) and "rank_test_score" in node.get("keys", ()):
        return {value["number"] for value in node["values"] if isinstance(value, dict)}
    parts = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return set().union(*map(numbers_in_results, parts))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["libsvm", "windows", "table"])
def test_a_chain_ignores_the_setting_for_transformers_output(name):
    folder = KEPT / "version1"
    rows = {
        "libsvm": sparse.csr_array(np.eye(12)),
        "windows": np.load(folder / "windows.npz")["X"],
        "table": pd.read_csv(folder / "table.csv"),
    }[name]
    model = load_model(folder / f"{name}.model")
    expected = model.decision_function(rows)
    with config_context(transform_output="pandas"):
        np.testing.assert_array_equal(model.decision_function(rows), expected)
