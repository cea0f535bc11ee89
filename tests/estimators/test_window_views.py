from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from marginfold import AutoClassifier, AutoRegressor, SignalFeatures, load_model, save_model
from marginfold.estimators.auto import windows as of_windows
from marginfold.estimators.blend import pieces
from marginfold.features import batch


def bumps(n_windows, seed=0):
    """Simulate a wave packet on a random walk. Its place, from 0 to 1, is all that differs."""
    rng, t = np.random.default_rng(seed), np.arange(64)
    places = rng.random(n_windows)
    X = rng.normal(0, 0.3, (n_windows, 2, 64)).cumsum(axis=2)
    X[:, 1] += 2 * (-1) ** t * np.exp(-(((t - 12 - 40 * places[:, None]) / 3) ** 2))
    return X, places


X, PLACES = bumps(80)
NEW, NEW_PLACES = bumps(150, seed=1)
Y, NEW_Y = ((2 * places).astype(int) for places in (PLACES, NEW_PLACES))


@pytest.fixture(scope="module")
def model():
    return AutoClassifier(features=SignalFeatures(channel_names=["x", "y"])).fit(X, Y)


def test_views_see_the_position_that_the_families_miss(model):
    assert model.score(NEW, NEW_Y) > 0.9
    assert AutoClassifier("linear").fit(X, Y).score(NEW, NEW_Y) < 0.8
    assert model.best_params_["view"] != "signal features"
    assert model.dual_gap_.max() < 1e-9
    assert AutoRegressor().fit(X, PLACES).score(NEW, NEW_PLACES) > 0.8


def test_every_column_has_its_own_name_and_reasons_use_them(model):
    names = model.feature_names()
    assert len(set(names)) == len(names) == model.prepare(NEW[:1]).shape[1]
    reasons = model.explain(NEW[:8], n=1)["column"]
    assert reasons.mode()[0].startswith("y: ")
    assert "y: local quantile of curvature" in set(model.explain(NEW[:1], n=None)["column"])


def test_stretches_of_the_spectrum_are_named_in_hertz():
    names = AutoClassifier(rate=200).fit(X[:20, :1], Y[:20]).feature_names()
    extents = {name.split(" at ")[1] for name in names if "of spectrum" in name}
    assert {"0-100 Hz", "25-75 Hz", "87.5-100 Hz"} <= extents
    assert all(extent.endswith(" Hz") for extent in extents)


def test_blocks_threads_units_and_files_do_not_matter(model, tmp_path, monkeypatch):
    expected = model.decision_function(NEW)
    rescaled = AutoClassifier(n_jobs=1).fit(X * 1024, Y)
    assert_allclose(rescaled.decision_function(NEW * 1024), expected, atol=1e-3)
    save_model(model, tmp_path / "model")
    assert_array_equal(load_model(tmp_path / "model").decision_function(NEW), expected)
    monkeypatch.setattr(of_windows, "_VALUES_IN_BLOCK", 100_000)
    monkeypatch.setattr(batch, "_VALUES_PER_BLOCK", 10_000)
    assert_allclose(model.decision_function(NEW), expected, atol=1e-9)
    with pytest.raises(ValueError, match="'x' of window 140 "):
        model.predict(np.where(np.arange(150)[:, None, None] == 140, np.nan, NEW))


def test_one_wild_window_costs_little():
    wild = np.where(np.arange(len(X))[:, None, None] == 5, 1e12 * X, X)
    assert AutoClassifier().fit(wild, Y).score(NEW, NEW_Y) > 0.9


def test_related_windows_are_held_out_together():
    rng, groups = np.random.default_rng(0), np.arange(20).repeat(4)
    twins, labels = X[groups] + rng.normal(0, 0.01, X.shape), rng.permutation(20)[groups] % 2
    assert AutoClassifier().fit(twins, labels, groups=groups).best_score_ < -0.5


def test_many_windows_are_cut_into_cells_or_get_no_views(monkeypatch):
    monkeypatch.setattr(pieces, "_CELL_OF_VIEWS", 100)
    assert AutoClassifier().fit(NEW, NEW_Y).score(X, Y) > 0.9
    monkeypatch.setattr(of_windows, "_MOST_WINDOWS", 10)
    assert AutoClassifier().fit(X[:12], Y[:12]).model_.views is None


@pytest.mark.parametrize("shape", [(4, 1, 1), (4, 1, 2), (6, 3, 9), (5, 40, 17)])
@pytest.mark.parametrize("size", [1e-100, 1e100])
def test_awkward_windows_give_finite_answers(shape, size):
    windows, y = np.random.default_rng(0).normal(size=shape), np.arange(shape[0]) % 3
    windows[:, 1:2] = windows[:3, 2:] = 7.0
    model = AutoClassifier().fit(size * windows, y)
    assert_allclose(model.predict_proba(np.vstack([windows, size * windows])).sum(axis=1), 1)


@pytest.mark.parametrize(("part", "value"), [("channels", 2), ("settings", 0), ("weights", np.nan)])
def test_damaged_banks_are_refused(model, part, value):
    plan = model.model_.views.plan
    banks = plan.filters._replace(**{part: np.full_like(getattr(plan.filters, part), value)})
    with pytest.raises(ValueError, match="A fitted model needs"):
        replace(model.model_.views, plan=plan._replace(filters=banks))
