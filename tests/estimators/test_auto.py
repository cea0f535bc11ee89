"""The Auto estimators take raw data of every kind, and judge a frame as `train` judges a file."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils.estimator_checks import parametrize_with_checks

from marginfold import AutoClassifier, AutoRegressor, NoveltyDetector, load_model, save_model
from marginfold.cli.main import main
from marginfold.estimators.auto import examples
from marginfold.tables.words import Vocabulary, find_texts

WORDS = np.array(["the", "pump", "was", "checked", "today", "and", "then", "left", "on", "again"])


def mixed(n_rows=150, seed=0):
    """A simulated table whose class shows in a number, a category and the words of a note."""
    rng = np.random.default_rng(seed)
    y = rng.choice(["good", "worn"], n_rows)
    signs = np.where(y == "worn", "rattles", "hums")
    frame = pd.DataFrame(
        {
            "part_id": rng.permutation(n_rows) + 1000,
            "owner": [f"Ann {'AEIOU'[i % 5]}. Smith{'x' * (i // 5)}" for i in range(n_rows)],
            "depth": 1e4 * rng.normal(y == "worn"),
            "shop": rng.choice(["north", "south", None], n_rows),
            "oiled": rng.random(n_rows) < 0.5,
            "fitted": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(300, size=n_rows), "D"),
            "log": [" ".join([*rng.choice(WORDS, 6), sign]) for sign in signs],
        }
    )
    frame.loc[::9, "depth"] = np.nan
    return frame, y


def rings(n_rows=300, seed=0):
    X = np.random.default_rng(seed).normal(size=(n_rows, 3))
    return X * [1, 1000, 1], np.hypot(X[:, 0], X[:, 1]) > 1.2


@pytest.fixture(scope="module")
def fitted():
    return AutoClassifier().fit(*mixed())


@parametrize_with_checks([AutoClassifier(), AutoRegressor(), NoveltyDetector(0.1)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_frame_is_judged_as_a_file_is(fitted, tmp_path):
    frame, y = mixed()
    assert list(fitted.left_out_) == ["part_id", "owner"]
    assert list(fitted.preparation_.kinds_.values()) == [
        "number",
        "category",
        "category",
        "date",
        "text",
    ]
    assert fitted.score(*mixed(seed=1)) > 0.97
    frame.assign(label=y).to_csv(tmp_path / "t.csv", index=False)
    assert main(["train", str(tmp_path / "t.csv"), "-o", str(tmp_path / "m")]) == 0
    trained, expected = load_model(tmp_path / "m"), fitted.decision_function(frame)
    np.testing.assert_allclose(trained.decision_function(frame), expected, atol=1e-3)
    refitted = clone(trained).fit(frame.assign(leak=y), y)
    np.testing.assert_allclose(refitted.decision_function(frame), expected, atol=1e-3)


def test_every_form_of_a_row_gets_the_same_answer(fitted, tmp_path):
    frame = mixed(20, seed=2)[0]
    expected = fitted.predict_proba(frame)
    save_model(fitted, tmp_path / "m")
    for model in (load_model(tmp_path / "m"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(model.predict_proba(frame.iloc[:, :1:-1]), expected)
    rows = frame.to_dict("records")
    np.testing.assert_allclose(fitted.predict_proba(rows), expected)
    np.testing.assert_allclose([fitted.predict_proba(row)[0] for row in rows], expected)
    with pytest.raises(ValueError, match="lacks the columns 'depth'"):
        fitted.predict({"log": "hums"})


def test_polars_gives_the_same_model_and_is_not_imported(fitted):
    code = "import sys, marginfold; marginfold.AutoClassifier; assert 'polars' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
    polars, (frame, y) = pytest.importorskip("polars"), mixed()
    table = polars.from_pandas(frame)
    model = AutoClassifier().fit(table, polars.Series(y))
    np.testing.assert_array_equal(model.predict_proba(table), fitted.predict_proba(frame))


def test_the_user_overrules_the_choice_of_columns():
    frame, y = mixed(60)

    def kinds(**options):
        return AutoClassifier("linear", **options).fit(frame, y).preparation_.kinds_

    assert kinds(columns=["Part Id", "log"]) == {"part_id": "number", "log": "text"}
    assert kinds(drop=["log", "fitted", "oiled"], text="shop") == {
        "depth": "number",
        "shop": "text",
    }
    with pytest.raises(ValueError, match="lacks the column 'width'"):
        kinds(drop=["width"])
    with pytest.raises(ValueError, match="drop names the columns of a data frame"):
        AutoClassifier(drop=["a"]).fit(*rings())
    with pytest.warns(UserWarning, match="list them in `columns`"):
        AutoClassifier().fit(frame[["part_id"]], y)


def test_a_repeating_id_is_the_group_but_an_array_keeps_its_columns(monkeypatch):
    rng, seen, find = np.random.default_rng(0), [], examples.find_structure
    monkeypatch.setattr(
        examples, "find_structure", lambda *a, **k: seen.append(find(*a, **k)) or seen[-1]
    )
    patient = rng.permutation(np.repeat(np.arange(30), 4))
    frame = pd.DataFrame({"patient_id": patient, "x": rng.normal(size=120)})
    assert AutoClassifier("linear").fit(frame, patient % 2).feature_names().tolist() == ["x"]
    assert len(AutoClassifier("linear").fit(frame.to_numpy(), patient % 2).feature_names()) == 2
    assert [structure.n_groups for structure in seen] == [30, 0]


def test_arrays_with_gaps_equal_frames_whatever_the_order_and_threads():
    (X, y), (new, truth) = rings(), rings(seed=1)
    X[::7, 2] = new[::5, 2] = np.nan
    model, order = AutoClassifier().fit(X, y), np.random.default_rng(0).permutation(len(y))
    assert model.best_params_["kernel"] != "linear"
    assert model.score(new, truth) > 0.93
    assert model.feature_names()[-1] == "feature 3 is missing"
    expected = model.decision_function(new)
    np.testing.assert_array_equal(
        AutoClassifier(n_jobs=1).fit(X, y).decision_function(new), expected
    )
    shuffled = AutoClassifier().fit(pd.DataFrame(X[order]), y[order])
    np.testing.assert_allclose(shuffled.decision_function(new), expected, atol=1e-3)


def test_sparse_rows_windows_and_a_list_of_texts():
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    counts = sparse.hstack([sparse.random(80, 500, 0.01, random_state=0), y[:, None]])
    waves = np.sin(np.arange(64) * (0.3 + y[:, None, None]) + rng.uniform(0, 6, (80, 2, 1)))
    texts = [" ".join([*rng.choice(WORDS, 6), "ab"[k] * 3]) for k in y]
    for X in (counts.tocsr(), waves, texts):
        assert AutoClassifier().fit(X[:60], y[:60]).score(X[60:], y[60:]) == 1


def test_words_are_scikit_learns_tf_idf():
    texts = list(dict.fromkeys(mixed()[0]["log"]))
    peer = TfidfVectorizer(sublinear_tf=True).fit(texts)
    new = ["pump pump hums", "nothing known", None]
    found = Vocabulary.of(pd.Categorical(texts)).features(pd.Categorical(new))
    np.testing.assert_allclose(found.toarray(), peer.transform([*new[:2], ""]).toarray())


@pytest.mark.parametrize(
    ("name", "pattern", "is_text"),
    [
        ("a", "seal leaks near {} again", True),
        ("a", "PUMP {} LEAKS AT THE LOWER SEAL", True),
        ("a", "泵的密封处漏水需要尽快更换{}", True),
        ("Title", "Leaking {}", True),
        ("a", "Braund, Mr. Owen {}", False),
        ("full name", "maria de la {}", False),
        ("a", "SN-{}-2024", False),
    ],
)
def test_sentences_are_text_and_names_are_not(name, pattern, is_text):
    cells = pd.Categorical([pattern.format("X" + "y" * i) for i in range(60)])
    assert find_texts({name: cells}) == [name] * is_text


def test_odd_frames_work_or_name_the_cause(fitted):
    frame, y = mixed(40)
    np.testing.assert_allclose(
        fitted.predict_proba(frame.iloc[1]), fitted.predict_proba(frame[1:2])
    )
    unnamed = pd.DataFrame({0: frame["depth"], 1: pd.arrays.SparseArray((y == "worn") * 1.0)})
    assert AutoClassifier(drop=[0]).fit(unnamed, y).score(unnamed, y) == 1
    for factor, message in [(1j, "complex numbers"), (1e200, "past the limit")]:
        with pytest.raises(ValueError, match=message):
            AutoClassifier().fit(frame[["depth"]] * factor, y)
    with pytest.raises(ValueError, match="no rows"):
        fitted.predict(frame[:0])
