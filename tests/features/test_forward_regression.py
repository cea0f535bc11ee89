"""OFRSelector, held to greedy least squares and to simulated probes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from marginfold import OFRSelector
from marginfold.features import forward_regression
from marginfold.features.forward_regression import probe_chance


def residual(X, target, roots=1.0):
    design = (np.c_[np.ones(len(X)), X].T * roots).T
    target = (target.T * roots).T
    return target - design @ np.linalg.lstsq(design, target)[0]


def greedy(X, y, weights, count):
    taken = []
    for _ in range(count):
        rest = [j for j in range(X.shape[1]) if j not in taken]
        errors = [np.sum(residual(X[:, [*taken, j]], y, np.sqrt(weights)) ** 2) for j in rest]
        taken.append(rest[np.argmin(errors)])
    return taken


def data(n_rows, n_features, seed=0, n_classes=2):
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % n_classes
    X = rng.normal(size=(n_rows, n_features)) + rng.normal(size=(n_rows, 1))
    X[:, :n_classes] += 2 * np.eye(n_classes)[y]
    return X, y


@given(
    st.sampled_from([(20, 30), (30, 12), (60, 8)]),
    st.sampled_from([np.asarray, sparse.csr_array, np.float32]),
    st.booleans(),
    st.integers(0, 999),
)
def test_ranking_is_greedy_least_squares(shape, storage, weighted, seed):
    X, y = data(*shape, seed)
    rng = np.random.default_rng(seed)
    X = np.float32((X + 10) * 10.0 ** rng.integers(-2, 3, X.shape[1])).astype(float)
    weights = rng.choice([0, 1, 2, 3], len(y)) if weighted else np.ones(len(y))
    found = OFRSelector(n_features_to_select=5).fit(storage(X), y, weights)
    assert found.ranking_.tolist() == greedy(X, y, weights, 5)


@pytest.mark.parametrize("step", [1, 4])
def test_probe_chance_matches_simulation(step):
    rng = np.random.default_rng(0)
    taken = rng.normal(size=(12, step - 1))
    target = residual(taken, np.arange(12) % 2)
    probes = residual(taken, rng.normal(size=(12, 60_000)))
    cosines = (target @ probes) ** 2 / (target @ target) / (probes**2).sum(axis=0)
    for level in (0.02, 0.2, 0.5):
        assert probe_chance(level, 12, step) == pytest.approx(np.mean(cosines > level), abs=0.006)
    best_of_three = cosines.reshape(-1, 3).max(axis=1)
    assert probe_chance(0.3, 12, step, 3) == pytest.approx(np.mean(best_of_three > 0.3), abs=0.01)


@pytest.mark.parametrize("shape", [(40, 20), (100, 20)])
def test_risk_builds_up_and_stops_the_selection(shape):
    X, y = data(*shape)
    full = OFRSelector(risk=1).fit(X, y)
    errors = np.array([np.sum(residual(X[:, full.ranking_[:k]], y) ** 2) for k in range(21)])
    chances = [probe_chance(1 - errors[k] / errors[k - 1], len(y), k) for k in range(1, 21)]
    np.testing.assert_allclose(full.risks_, 1 - np.cumprod(1 - np.array(chances)), atol=1e-10)
    kept = OFRSelector(risk=0.3).fit(X, y).ranking_
    assert 1 < len(kept) < 20
    assert kept.tolist() == full.ranking_[full.risks_ <= 0.3].tolist()


def test_wide_noise_yields_few_features():
    for seed in range(5):
        X, y = np.random.default_rng(seed).normal(size=(72, 3000)), np.arange(72) % 2
        assert OFRSelector().fit(X, y).get_support().sum() <= 2


@pytest.mark.parametrize("n_rows", [16, 200])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_constant_and_collinear_columns_are_skipped(n_rows, storage):
    X, y = data(n_rows, 3)
    X = np.c_[np.full(n_rows, 0.1), X, X[:, 0], X[:, 1] - X[:, 2], np.zeros(n_rows)]
    kept = OFRSelector(risk=1).fit(storage(X), y).ranking_
    assert len(kept) == 3
    assert not {0, 4, 6} & set(kept)
    assert OFRSelector().fit(storage(X[:, [0, 6]]), y).ranking_.tolist() == [0]
    assert OFRSelector(risk=1).fit(storage(np.c_[X, y]), y).ranking_.tolist() == [7]


@pytest.mark.parametrize("n_rows", [20, 200])
def test_a_large_offset_changes_nothing(n_rows):
    X, y = data(n_rows, 8)
    near, far = (OFRSelector(risk=1).fit(X + offset, y) for offset in (0, 1e9))
    np.testing.assert_array_equal(near.ranking_, far.ranking_)


def test_many_classes_keep_the_union():
    X, y = data(90, 15, n_classes=3)
    each = [OFRSelector().fit(X, y == label) for label in range(3)]
    union = np.any([one.get_support() for one in each], axis=0)
    np.testing.assert_array_equal(OFRSelector().fit(X, y).get_support(), union)
    four = OFRSelector(n_features_to_select=4).fit(X, y)
    assert four.ranking_[:3].tolist() == [one.ranking_[0] for one in each]
    assert four.transform(X).shape == (90, 4)


def test_mistakes_are_named(monkeypatch):
    X, y = data(20, 10)
    with pytest.raises(ValueError, match="risk must be"):
        OFRSelector(risk=2).fit(X, y)
    with pytest.raises(ValueError, match="X has 10 feature"):
        OFRSelector(n_features_to_select=11).fit(X, y)
    monkeypatch.setattr(forward_regression, "MAX_BASIS_VALUES", 100)
    with pytest.raises(ValueError, match="At most 4 features"):
        OFRSelector(risk=1).fit(X, y)


@parametrize_with_checks([OFRSelector()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
