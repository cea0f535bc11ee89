"""The tuned average inside the Auto estimators, on simulated rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_circles, make_friedman1
from sklearn.metrics import log_loss, recall_score

import marginfold
from marginfold.estimators.blend import pieces
from marginfold.estimators.blend.classifier import BlendClassifier
from marginfold.estimators.blend.regressor import BlendRegressor
from marginfold.models.blend import Average, Cells


def hidden_xor(n_rows, n_noise=10, seed=0):
    X = np.random.default_rng(seed).normal(size=(n_rows, 2 + n_noise))
    return X, (X[:, 0] * X[:, 1] > 0).astype(int)


def members(model):
    decider = model.model_.decider
    return decider.deciders if isinstance(decider, Average) else [decider]


def test_it_finds_the_columns_that_matter_among_noise():
    model = BlendClassifier().fit(*hidden_xor(500))
    assert model.score(*hidden_xor(2000, seed=1)) > 0.93
    assert model.feature_importances_[:2].sum() > 0.8
    assert model.cv_results_["share"].sum() == pytest.approx(1.0)
    assert model.dual_gap_.max() <= 1e-4


def test_a_linear_truth_keeps_the_linear_svm():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 8))
    model = BlendClassifier().fit(X, X @ np.arange(8) / 5 + rng.logistic(size=1000) > 0)
    assert model.best_params_["kernel"] == "linear"
    assert np.corrcoef(model.coef_[0], np.arange(8))[0, 1] > 0.97


def test_noise_gets_no_confidence():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1140, 96)), rng.integers(2, size=1140)
    chances = BlendClassifier().fit(X[:140], y[:140]).predict_proba(X[140:])
    assert log_loss(y[140:], chances) < 0.75


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
def test_a_named_kernel_draws_a_circle(kernel):
    X, y = make_circles(400, noise=0.08, factor=0.5, random_state=0)
    model = BlendClassifier(kernel).fit(X[:200] / X.std(), y[:200])
    assert set(model.cv_results_["param_kernel"]) == {kernel}
    assert model.score(X[200:] / X.std(), y[200:]) > 0.97


def test_ordered_grades_are_told_apart_in_pairs():
    X = np.random.default_rng(0).normal(size=(2000, 8))
    y = np.digitize(X.sum(axis=1), [-2.4, -0.7, 0.7, 2.4])
    model = BlendClassifier("linear").fit(X[:1000], y[:1000])
    assert model.best_params_["multi_class"] == "ovo"
    assert model.score(X[1000:], y[1000:]) > 0.93


@pytest.mark.parametrize("seed", range(12))
def test_awkward_rows_give_answers_that_agree(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_classes = rng.integers(6, 60), rng.integers(2, 6)
    X = rng.normal(size=(n_rows, rng.integers(1, 5))).round(rng.integers(0, 2))
    X *= rng.random(X.shape[1]) < 0.7
    y = np.append(np.arange(n_classes), rng.integers(2, size=n_rows - n_classes))
    groups = rng.integers(3, size=n_rows) if seed % 3 == 0 else None
    X = sparse.csr_array(X) if seed % 2 else X
    model = BlendClassifier().fit(X, y, rng.uniform(0.1, 3, n_rows), groups)
    chances = model.predict_proba(X)
    assert_allclose(chances.sum(axis=1), 1.0)
    assert_allclose(chances[np.arange(n_rows), model.predict(X)], chances.max(axis=1))
    assert np.isfinite(BlendRegressor().fit(X, y, groups=groups).predict(X)).all()


def test_threads_and_absent_rows_change_nothing():
    X, y = hidden_xor(300, 3)
    expected = BlendClassifier(n_jobs=1).fit(X[:250], y[:250]).decision_function(X)
    model = BlendClassifier(n_jobs=3).fit(X, y, sample_weight=np.arange(300) < 250)
    assert_array_equal(model.decision_function(X), expected)


def test_balanced_weights_and_a_scorer_are_heeded():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 3))
    y = X[:, 0] + rng.logistic(size=800) > 3
    plain = BlendClassifier(scoring="roc_auc").fit(X, y)
    assert 0.6 < plain.best_score_ < 0.9
    balanced = BlendClassifier(class_weight="balanced").fit(X, y)
    assert recall_score(y, balanced.predict(X)) > recall_score(y, plain.predict(X)) + 0.3


@pytest.mark.parametrize("n_classes", [2, 4])
def test_cells_are_about_as_good_as_one_model_and_are_saved(n_classes, monkeypatch, tmp_path):
    X, y = hidden_xor(2500, 1)
    y += 2 * ((X[:, 0] > 1.0) & (X[:, 1] > 0.0)) * (n_classes > 2)  # Most cells lack this class.
    whole = BlendClassifier().fit(X[:1500], y[:1500]).score(X[1500:], y[1500:])
    monkeypatch.setattr(pieces, "_LARGE_CELL", 200)
    model = BlendClassifier().fit(X[:1500], y[:1500])
    assert isinstance(members(model)[0], Cells)
    assert model.score(X[1500:], y[1500:]) > whole - 0.02
    marginfold.save_model(model, tmp_path / "model")
    loaded = marginfold.load_model(tmp_path / "model")
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_allclose(model.predict_proba(X[7:8]), model.predict_proba(X)[7:8], atol=1e-6)


def test_regression_is_accurate_and_its_interval_covers(tmp_path):
    X, y = make_friedman1(4000, noise=1.0, random_state=0)
    X, y = (X - 0.5) / X.std(), 1e6 + 1e3 * y
    model = BlendRegressor().fit(X[:800], y[:800])
    assert np.std(model.predict(X[800:]) - y[800:]) < 1.2e3
    low, high = model.predict_interval(X[800:]).T
    assert 0.87 < np.mean((low <= y[800:]) & (y[800:] <= high)) < 0.94
    marginfold.save_model(model, tmp_path / "model")
    loaded = marginfold.load_model(tmp_path / "model")
    assert_array_equal(loaded.predict_interval(X, 0.5), model.predict_interval(X, 0.5))
    with pytest.raises(ValueError, match="coverage"):
        model.predict_interval(X, 90)


def test_a_regressor_scores_in_the_units_of_its_target():
    X, y = make_friedman1(300, noise=1.0, random_state=0)
    model = BlendRegressor(scoring="neg_mean_absolute_error").fit(X, 100 * y)
    assert 70 < -model.best_score_ < 170


def test_detail_that_only_neighbours_show_is_learnt():
    X = np.random.default_rng(0).random((7500, 2))
    y = np.sin(45 * X[:, 0]) * np.sin(45 * X[:, 1]) + 3 * (X[:, 0] - 0.5) > 0
    assert BlendClassifier().fit(X[:6000], y[:6000]).score(X[6000:], y[6000:]) > 0.95
