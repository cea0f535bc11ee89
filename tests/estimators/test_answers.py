"""Familiarity, reasons and thresholds of the Auto estimators, on simulated data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import precision_score, recall_score, roc_auc_score

import marginfold as mf
from marginfold.evaluation import chances
from marginfold.models.threshold import Tradeoff
from marginfold.rows.distances import distances


def customers(n, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 3)) + 10, columns=["age", "debt", "noise"])
    frame["plan"] = rng.choice(["a", "b", "c"], n)
    odds = 2 * (frame["age"] - frame["debt"]) + 2 * (frame["plan"] == "c") - 4
    return frame, np.where(rng.logistic(size=n) < odds, "left", "stayed")


def tones(n, cycles, seed=0):
    rng = np.random.default_rng(seed)
    y = np.resize(cycles, n)
    phases = y[:, None, None] * np.linspace(0, 2 * np.pi, 128) + rng.uniform(0, 7, (n, 2, 1))
    return np.sin(phases) + 0.1 * rng.normal(size=phases.shape), y


@pytest.fixture(scope="module")
def linear():
    return mf.AutoClassifier("linear").fit(*customers(1500))


@pytest.fixture(scope="module")
def on_windows():
    return mf.AutoClassifier("linear").fit(*tones(60, [3, 5, 9]))


@given(st.integers(0, 999))
def test_distances_equal_scipys(seed):
    rng = np.random.default_rng(seed)
    X, P = (rng.normal(size=(n, 9)) * (rng.random((n, 9)) < 0.4) for n in (7, 5))
    wanted, sizes = cdist(X, P, "cityblock"), np.add.outer(abs(X).sum(1), abs(P).sum(1))
    assert np.allclose(distances(X, P.T), wanted, atol=1e-5)
    relative = distances(sparse.csr_array(X), sparse.csr_array(P.T))
    assert np.allclose(relative * sizes, wanted, atol=1e-5)
    wide = (sparse.csr_array(np.pad(rows, ((0, 0), (0, 900)))) for rows in (X, P))
    assert np.allclose(distances(next(wide), next(wide).T.tocsr()), relative, atol=1e-6)


def test_familiarity_is_a_p_value(linear):
    found = linear.familiarity(customers(4000, seed=1)[0])
    assert 0 < found.min() < found.max() <= 1
    for rate in (0.01, 0.1, 0.5):
        assert np.mean(found <= rate) == pytest.approx(rate, rel=0.1, abs=0.01)


def test_related_rows_do_not_vouch_for_each_other():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 8)).repeat(4, axis=0) + 0.05 * rng.normal(size=(480, 8))
    model = mf.AutoClassifier("linear").fit(X[:240], X[:240, 0] > 0, groups=np.arange(240) // 4)
    assert 0.35 < model.familiarity(X[240:]).mean() < 0.65


def test_a_row_is_doubted_for_most_of_its_cells_but_not_for_one(linear):
    new = customers(4, seed=1)[0]
    new.iloc[1, 0], new.iloc[2, :3], new.iloc[3] = -999, new.iloc[2, :3] * 1000, None
    found = linear.assess(new)
    assert (found.familiarity > 0).tolist() == [True, True, False, False]
    assert found.familiarity[1] < 0.05
    assert "other units" in found.doubts[2]
    assert "empty" in found.doubts[3]
    assert np.array_equal(found.answers, linear.decision_function(new))


@pytest.mark.parametrize(
    ("change", "doubt"),
    [
        (lambda x: x, ""),
        (lambda x: 0 * x, "channel 1 is flat"),
        (lambda x: 0 * x + 0.1, "channel 1 is flat"),
        (lambda x: x / 1000, "channel 1 is flat"),
        (lambda x: x * np.nan, "channel 1 is empty"),
        (lambda x: x * 1000, "channel 1 is on another scale"),
        (lambda x: x + 1000, "channel 1 is on another scale"),
        (lambda x: np.minimum(x, 0.5), "channel 1 is saturated"),
        (lambda x: np.random.default_rng(0).normal(size=x.shape), "channel 1 is noise"),
        (lambda x: np.random.default_rng(0).uniform(-1, 1, x.shape), "channel 1 is noise"),
    ],
)
def test_the_fault_of_a_channel_is_named(on_windows, change, doubt):
    X = tones(30, [3, 5, 9], seed=1)[0]
    X[:, 1] = change(X[:, 1])
    found = on_windows.assess(X)
    assert set(found.doubts) == {doubt}
    assert set(found.familiarity == 0) == {bool(doubt)}


def test_a_class_that_training_lacked_is_unfamiliar(on_windows):
    X, y = tones(80, [3, 5, 7, 9], seed=1)
    assert roc_auc_score(y != 7, on_windows.familiarity(X)) > 0.98
    assert on_windows.explain(X[:1], 1)["column"][0].startswith("channel ")


def test_linear_effects_add_up_to_the_score(linear):
    new = customers(50, seed=1)[0]
    new.loc[0, "debt"] = np.nan
    found, scores = linear.explain(new, None), linear.decision_function(new)
    assert set(found["column"]) == set(new)
    assert np.ptp(np.sign(scores) * found.groupby("row")["effect"].sum() - scores) < 1e-9
    first = linear.explain({"age": 13.0, "debt": 10.0, "noise": 12.0, "plan": "a"}, 2)
    assert first[["column", "value"]].to_numpy().tolist() == [["age", 13.0], ["plan", "a"]]
    assert np.sign(first["effect"]).tolist() == [1, -1]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", [mf.AutoClassifier, mf.AutoRegressor])
def test_an_effect_is_what_removing_the_column_does(kind, form, kernel):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 8)) * (rng.random((150, 8)) < 0.3)
    model = kind(kernel).fit(form(X), X[:, :3].argmax(axis=1))
    found = model.explain(form(X[:3]), None).set_index(["row", "column"])["effect"]
    for row, j in np.ndindex(3, 8):
        pair, effect = X[[row, row]], found.get((row, f"feature {j + 1}"), 0.0)
        pair[1, j] = X[:, j].mean() if form is np.asarray else 0.0
        scores = model.assess(form(pair)).answers.reshape(2, -1)
        assert effect == pytest.approx((scores[0] - scores[1])[scores[0].argmax()], abs=0.01)


@pytest.mark.parametrize("options", [{}, {"method": "ho-kashyap"}, {"select": True}])
@pytest.mark.parametrize(
    ("aim", "metric"), [("precision", precision_score), ("recall", recall_score)]
)
def test_a_threshold_meets_its_aim_on_new_rows(aim, metric, options):
    model = mf.AutoClassifier("linear", **options, **{aim: 0.9}).fit(*customers(2000))
    new, y = customers(8000, seed=1)
    answers = model.predict(new)
    assert metric(y, answers, pos_label="left") == pytest.approx(0.9, abs=0.05)
    assert np.array_equal(answers == "left", model.predict_proba(new)[:, 0] > model.threshold_)
    assert np.array_equal(answers == "left", model.decision_function(new) < 0)
    assert model.predict_proba(new)[:, 0].mean() == pytest.approx(np.mean(y == "left"), abs=0.02)


@given(st.integers(0, 999))
def test_each_cut_gives_the_precision_and_recall_that_it_claims(seed):
    rng = np.random.default_rng(seed)
    scores, codes, weights = rng.integers(9, size=40) * 1.0, np.arange(40) % 2, rng.random(40)
    found = Tradeoff.of(scores[:, None], codes, weights, np.bincount(codes, weights))
    hits = codes == found.rare
    for cut, precision, recall in zip(found.cuts, found.precisions, found.recalls, strict=True):
        called = scores * (2 * found.rare - 1) > cut
        assert precision == pytest.approx(np.average(hits[called], weights=weights[called]))
        assert recall == pytest.approx(np.average(called[hits], weights=weights[hits]))


def test_aims_that_cannot_be_met_are_refused():
    X = np.random.default_rng(0).normal(size=(300, 2))
    for options, n_classes, message in [
        ({"precision": 0.99}, 2, "out of reach. On held-out rows the best is 0."),
        ({"recall": 0.5}, 3, "needs two classes"),
        ({"recall": 80}, 2, "recall"),
        ({"recall": 0.5, "precision": 0.5}, 2, "only one"),
    ]:
        with pytest.raises(ValueError, match=message):
            mf.AutoClassifier("linear", **options).fit(X, np.resize(range(n_classes), 300))


def test_selected_features_give_probabilities_for_many_classes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 5))
    y = (2 * X + rng.gumbel(size=X.shape))[:, :3].argmax(axis=1)
    model = mf.AutoClassifier(select=True).fit(X[:300], y[:300])
    found = model.predict_proba(X[300:])
    assert np.array_equal(found.argmax(axis=1), model.predict(X[300:]))
    assert found.max(axis=1).mean() == pytest.approx(model.score(X[300:], y[300:]), abs=0.07)


def test_figures_of_many_blocks_come_from_a_bounded_sample(monkeypatch):
    rng = np.random.default_rng(0)
    shares = rng.random(20_000)
    truth, given = (rng.random(20_000) < shares) * 1, np.column_stack([1 - shares, shares])
    monkeypatch.setattr(chances, "_MOST_VALUES", 10_000)
    first, *rest = map(chances.Chances.of, np.split(truth, 20), np.split(given, 20))
    summed, whole = sum(rest, first), chances.Chances.of(truth, given)
    assert summed.probabilities.size <= 10_100
    assert summed.figures == pytest.approx(whole.figures, abs=0.02)
    assert summed.figures["log_loss"] == pytest.approx(whole.figures["log_loss"])
