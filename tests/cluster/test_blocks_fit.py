"""Fits on Dask data have the optimum of fits in memory, and an honest certificate."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from dask.dataframe.io.parquet.arrow import ArrowDatasetEngine
from hypothesis import given, settings
from hypothesis import strategies as st
from linear_reference import clouds, objective, optimum
from sklearn.exceptions import ConvergenceWarning

from marginfold import (
    HoKashyapClassifier,
    HoKashyapClassifierCV,
    OFRSelector,
    SVMClassifier,
    SVMClassifierCV,
    load_model,
    save_model,
)
from marginfold.svm.out_of_core import passes

pytestmark = pytest.mark.usefixtures("in_process")
N = 40_000


def blocks(X, y, sizes=None):
    sizes = sizes or len(X) // 5 + 1
    return da.from_array(X, (sizes, -1)), da.from_array(y, (sizes,))


def awkward(kind):
    X, signs = clouds(N, 8, share=0.1 if kind == "w = 0" else 0.5, shift=0.7)
    rng = np.random.default_rng(1)
    if kind == "sorted":
        X, signs = X[signs.argsort()], np.sort(signs)
    elif kind == "identical rows":
        X = np.sign(X[:, :3])
    elif kind == "distinct rows on the margin":
        X = np.c_[(signs > 0) ^ (rng.random(N) < 0.1), X[:, 1:] > 0.3].astype(float)
    elif kind == "far and unscaled":
        X = X * np.logspace(-3, 4, 8) + 1e6
    elif kind == "separable":
        X = X + 2 * signs[:, None]
    elif kind == "rare categories":
        X = np.c_[X, np.eye(30)[np.minimum(rng.zipf(2.5, N), 30) - 1]]
    elif kind == "float32":
        X = X.astype(np.float32)
    return X, signs


def assert_certified(model, X, signs, best, weights=1.0):
    """The objective is within the reported gap of the optimum `best`."""
    own, least = (
        objective(X.astype(float), signs, w, b, model.C, model.tau, weights)
        for w, b in ((model.coef_[0], model.intercept_[0]), best)
    )
    assert own - least <= (model.dual_gap_[0] + 1e-9) * own
    assert model.dual_gap_[0] <= model.tol


KINDS = ["sorted", "identical rows", "distinct rows on the margin", "w = 0", "far and unscaled"]


@pytest.mark.parametrize("kind", [*KINDS, "separable", "rare categories", "float32"])
@pytest.mark.parametrize(("C", "tau"), [(1.0, 0.0), (1e-4, 0.5)])
def test_the_optimum_is_found_from_few_rows(kind, C, tau, monkeypatch):
    monkeypatch.setattr(passes, "BYTES_IN_PROBLEM", 0)
    n_kept, merge = [], passes.merge
    monkeypatch.setattr(passes, "merge", lambda p: n_kept.append(len(merge(p).kept)) or merge(p))
    X, signs = awkward(kind)
    model = SVMClassifier(C, tau=tau).fit(*blocks(X, signs, (0, 1, 9_999, 0, 25_000, 5_000, 0)))
    exact = SVMClassifier(C, tau=tau, tol=1e-8).fit(X.astype(float), signs)
    assert_certified(model, X, signs, (exact.coef_[0], exact.intercept_[0]))
    assert max(n_kept) < N / 19
    assert model.n_passes_ <= 12


@settings(max_examples=15)
@given(
    st.integers(0, 99), st.sampled_from([1e-3, 1, 100]), st.sampled_from([0, 0.3, 1]), st.booleans()
)
def test_weighted_fits_match_an_independent_solver(seed, C, tau, fit_intercept):
    X, signs = clouds(400, 4, seed, share=0.3)
    weights = np.random.default_rng(seed).integers(0, 4, 400) * 0.5
    model = SVMClassifier(C, tau=tau, fit_intercept=fit_intercept, class_weight={1: 3}, tol=1e-6)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passes, "_FEWEST_ROWS", 0)
        model.fit(*blocks(X + 1, signs), sample_weight=da.from_array(weights, 70))
    weights = weights * np.where(signs > 0, 3, 1)
    best = optimum(X + 1, signs, C, tau, weights, fit_intercept)
    assert_certified(model, X + 1, signs, best, weights)


def test_the_passes_reported_are_the_reads_made():
    X, signs = clouds(N, 5)
    reads = []
    rows, labels = blocks(X, signs)
    rows = rows.map_blocks(lambda block: reads.append(1) or block, meta=X[:0], name="counted")
    model = SVMClassifier().fit(rows, labels)
    assert len(reads) == model.n_passes_ * rows.numblocks[0]
    search = SVMClassifierCV(Cs=20, taus=[0]).fit(rows, labels)
    assert search.n_passes_ <= 2 * model.n_passes_ <= 8


def test_frames_with_many_classes_fit_predict_and_save(tmp_path):
    X, signs = clouds(6000, 3)
    names = np.where(signs > 0, "up", np.where(X[:, 0] > 0, "left", "right"))
    frame = pd.DataFrame(X, columns=list("abc")).assign(label=names).sort_values("label")
    lazy, columns = dd.from_pandas(frame, npartitions=11, sort=False), list("abc")
    options = {"class_weight": "balanced", "tol": 1e-9}
    model = SVMClassifier(**options).fit(lazy[columns], lazy["label"])
    exact = SVMClassifier(**options).fit(frame[columns], frame["label"])
    np.testing.assert_allclose(model.coef_, exact.coef_, atol=1e-3)
    assert model.feature_names_in_.tolist() == columns
    assert not hasattr(model, "support_")

    save_model(model, tmp_path / "model")
    model, some = load_model(tmp_path / "model"), lazy[lazy["label"] != "right"]
    for method in (model.predict, model.decision_function):
        found = method(some[columns])
        assert isinstance(found, da.Array)
        expected = method(some.compute()[columns])
        same = np.testing.assert_allclose if found.ndim == 2 else np.testing.assert_array_equal
        same(found.compute(), expected)
    assert model.score(lazy[columns], lazy["label"]) == pytest.approx(
        model.score(frame[columns], frame["label"])
    )
    with pytest.raises(ValueError, match="feature names"):
        model.predict(lazy[["c", "b", "a"]])


@pytest.mark.parametrize("form", ["columns cut", "labels in memory", "sparse", "unknown lengths"])
def test_every_form_of_input_gives_the_same_model(form):
    X, signs = clouds(3000, 4)
    rows, labels = blocks(X, signs)
    if form == "columns cut":
        rows, labels = rows.rechunk((500, 3)), labels.rechunk(777)
    elif form == "labels in memory":
        rows, labels = dd.from_dask_array(rows), signs.tolist()
    elif form == "sparse":
        rows = rows.map_blocks(sp.csr_matrix)
    else:
        rows, labels = rows[labels != 0], labels[labels != 0]
    model = SVMClassifier(tol=1e-9).fit(rows, labels)
    exact = SVMClassifier(tol=1e-9).fit(X, signs)
    np.testing.assert_allclose(model.decision_function(rows), exact.decision_function(X), atol=1e-3)


def test_bad_data_are_named_and_the_earlier_model_stays():
    X, signs = clouds(1000, 3)
    model = SVMClassifier().fit(X, signs)
    before, last = model.predict(X), np.arange(1000) == 999
    for message, rows, labels, weights in [
        ("X contains NaN", np.where(last[:, None], np.nan, X), signs, None),
        ("y contains NaN", X, np.where(last, np.nan, signs), None),
        ("continuous", X[:, :2], X[:, 0], None),
        ("only one class", X, signs * 0, None),
        ("Negative values", X, signs, np.where(last, -1.0, 1.0)),
        ("inconsistent numbers", X, signs[1:], None),
        ("beyond 1e50", X * 1e60, signs, None),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*blocks(rows, labels), sample_weight=weights)
    np.testing.assert_array_equal(model.predict(X), before)


def test_stopping_early_warns():
    with pytest.warns(ConvergenceWarning):
        SVMClassifier(max_iter=1).fit(*blocks(*clouds(N, 5)))


@pytest.mark.parametrize(
    "model",
    [
        SVMClassifier(kernel="rbf"),
        SVMClassifier(np.inf),
        SVMClassifier(multi_class="ovo"),
        SVMClassifier(warm_start=True),
        SVMClassifierCV(kernel="poly"),
        SVMClassifierCV(cv="loo"),
        SVMClassifierCV(cv=[([0], [1])]),
        HoKashyapClassifier(),
        HoKashyapClassifierCV(),
        OFRSelector(),
    ],
    ids=repr,
)
def test_what_needs_all_rows_refuses_without_reading_any(model):
    def never(block):
        raise AssertionError("A block was read.")

    rows = da.zeros((100, 3), chunks=(50, 3)).map_blocks(never, meta=np.zeros((0, 3)))
    with pytest.raises(ValueError, match="Dask"):
        model.fit(rows, rows[:, 0])


@pytest.mark.parametrize("step", ["none", "filter", "merge", "shuffle"])
def test_only_the_chosen_columns_are_read_and_rows_keep_their_labels(step, tmp_path, monkeypatch):
    X, signs = clouds(3000, 2)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(y=signs, key=np.arange(3000) % 7, note="x")
    dd.from_pandas(frame, 4).to_parquet(tmp_path, write_index=False)
    lazy, keys = dd.read_parquet(tmp_path), pd.DataFrame({"key": range(7), "name": "k"})
    lazy = {
        "none": lazy,
        "filter": lazy[lazy["key"] >= 0],
        "merge": lazy.merge(dd.from_pandas(keys, 2), on="key", broadcast=False),
        "shuffle": lazy.shuffle("key"),
    }[step]
    read, read_table = set(), ArrowDatasetEngine._read_table.__func__

    def watched(*args, **options):
        table = read_table(*args, **options)
        read.update(table.column_names)
        return table

    monkeypatch.setattr(ArrowDatasetEngine, "_read_table", classmethod(watched))
    model = SVMClassifier(tol=1e-9).fit(lazy[["a", "b"]], lazy["y"])
    exact = SVMClassifier(tol=1e-9).fit(X, signs)
    np.testing.assert_allclose(model.coef_, exact.coef_, atol=1e-3)
    assert model.score(lazy[["a", "b"]], lazy["y"]) == pytest.approx(
        exact.score(X, signs), abs=1e-3
    )
    assert len(model.predict(lazy[["a", "b"]]).compute()) == 3000
    assert read - {"key"} == {"a", "b", "y"}


def test_labels_may_come_from_another_frame_or_from_memory(tmp_path):
    X, signs = clouds(3000, 12)
    frame = pd.DataFrame(X).add_prefix("x")
    dd.from_pandas(frame, 6).to_parquet(tmp_path, write_index=False)
    rows, exact = (
        dd.read_parquet(tmp_path)[["x0", "x1"]],
        SVMClassifier(tol=1e-9).fit(X[:, :2], signs),
    )
    labels = pd.Series(signs, index=np.arange(3000) + 10_000)
    for y in (
        signs,
        dd.from_pandas(labels, 6),
        dd.from_pandas(labels, 1),
        da.from_array(signs, 500),
    ):
        for X_lazy in (rows, dd.from_pandas(frame[["x0", "x1"]], 6)):
            found = SVMClassifier(tol=1e-9).fit(X_lazy, y)
            np.testing.assert_allclose(found.coef_, exact.coef_, atol=1e-3)
