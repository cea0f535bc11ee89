"""Searches on Dask data score as those in memory do."""

import itertools

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hard_for_grids import drowned_by_noise, narrow_gap, rare_and_far, small_difference
from hypothesis import given
from hypothesis import strategies as st
from linear_reference import clouds
from sklearn import config_context
from sklearn.metrics import cohen_kappa_score, make_scorer
from sklearn.model_selection import KFold, StratifiedKFold

from marginfold import SVMClassifierCV
from marginfold.distributed.folds import BlockFolds, Places, hash_groups, ranks_within, scheme_for
from marginfold.svm.out_of_core import passes

pytestmark = pytest.mark.usefixtures("in_process")
GRID = {"Cs": [1e-3, 1.0], "taus": [0, 0.2], "tol": 1e-9}


def lazy(*arrays):
    return [da.from_array(array, (1100, *array.shape[1:])) for array in arrays]


@pytest.mark.parametrize(
    ("n_classes", "options"),
    [
        (2, {"cv": 3}),
        (2, {"cv": KFold(3), "scoring": "roc_auc"}),
        (2, {"cv": 2, "scoring": "average_precision"}),
        (3, {"cv": 3, "scoring": "f1_macro", "class_weight": "balanced"}),
        (3, {"cv": KFold(2), "scoring": make_scorer(cohen_kappa_score)}),
    ],
)
def test_scores_and_model_equal_those_in_memory(n_classes, options):
    X, signs = clouds(5000, 4)
    y, weights = (signs > 0) * 1, np.random.default_rng(0).integers(0, 3, 5000) * 1.0
    if n_classes == 3:  # Unstratified folds lack this class.
        y[:900], X[:900, 0] = 2, X[:900, 0] + 4
    found = SVMClassifierCV(**GRID, **options).fit(*lazy(X, y, weights))
    exact = SVMClassifierCV(**GRID, **options).fit(X, y, weights)
    assert found.cv_results_["params"] == exact.cv_results_["params"]
    for key in ("split0_test_score", "split1_test_score", "mean_test_score"):
        np.testing.assert_allclose(found.cv_results_[key], exact.cv_results_[key], atol=1e-3)
    refit = found._plain(found.best_params_).fit(X, y, weights)
    np.testing.assert_allclose(found.coef_, refit.coef_, atol=1e-3)


def test_problems_wait_their_turn_when_memory_is_short(monkeypatch):
    X, signs = clouds(5000, 4)
    roomy = SVMClassifierCV(**GRID, cv=2).fit(*lazy(X, signs))
    monkeypatch.setattr(passes, "BYTES_IN_PASS", 600_000)
    cramped = SVMClassifierCV(**GRID, cv=2).fit(*lazy(X, signs))
    assert cramped.n_passes_ > roomy.n_passes_
    scores = [model.cv_results_["mean_test_score"] for model in (cramped, roomy)]
    np.testing.assert_allclose(*scores, atol=1e-3)


def test_groups_keep_a_leak_out_of_the_score():
    rng = np.random.default_rng(0)
    groups = rng.integers(40, size=3000)
    X, y, names = np.eye(40)[groups], groups % 2, groups.astype(str)
    model = SVMClassifierCV([1.0], taus=[0])
    assert model.fit(*lazy(X, y)).best_score_ == 1
    assert model.fit(*lazy(X, y), groups=lazy(names)[0]).best_score_ < 0.7


@pytest.mark.filterwarnings("ignore:The scoring")
def test_a_scorer_that_needs_the_rows_is_refused():
    with pytest.raises(ValueError, match="needs every held-out row"):
        SVMClassifierCV(scoring=lambda model, X, y: 0.0).fit(*lazy(*clouds(100, 2)))


@given(st.lists(st.integers(0, 3), min_size=20, max_size=60), st.integers(2, 5))
@pytest.mark.filterwarnings("ignore:The least populated")
def test_folds_are_those_of_scikit_learn_or_evenly_dealt(y, n_folds):
    numbers = {label: k for k, label in enumerate(dict.fromkeys(y))}
    labels = np.array([numbers[label] for label in y])
    places = Places(np.arange(len(y)), labels, ranks_within(labels), hash_groups(np.array(y)))

    def folds(cv, grouped=False):
        return BlockFolds(scheme_for(cv, grouped), np.bincount(labels)).of(places)

    for splitter in (KFold(n_folds), StratifiedKFold(n_folds)):
        for fold, (_, test) in enumerate(splitter.split(y, y)):
            assert np.flatnonzero(folds(splitter) == fold).tolist() == test.tolist()
    for label in numbers.values():
        assert np.ptp(np.bincount(folds("auto")[labels == label], minlength=5)) <= 1
        assert len(set(folds(n_folds, grouped=True)[labels == label])) == 1


@pytest.mark.parametrize("problem", [drowned_by_noise, small_difference])
def test_the_default_grid_reaches_a_faint_direction(problem):
    assert SVMClassifierCV().fit(*lazy(*problem(3000))).score(*problem(2000, seed=1)) > 0.93


def test_the_default_grid_grows_as_in_memory():
    X, signs = narrow_gap(3000)
    Cs = SVMClassifierCV(8, cv=2).fit(*lazy(X, signs)).cv_results_["param_C"]
    assert len(Cs) > 8
    assert (np.diff(Cs) > 0).all()


def test_a_tie_in_ranking_goes_to_a_model_that_finds_the_class():
    X, y = rare_and_far(2000)
    model = SVMClassifierCV(scoring="roc_auc").fit(*lazy(X, y))
    assert model.predict(X[y == 1]).mean() > 0.95


@pytest.mark.parametrize("class_weight", [None, {"a": 0}])
@pytest.mark.parametrize("weighted", [True, False])
def test_rows_that_no_fit_learns_from_are_scored_as_in_memory(class_weight, weighted):
    X, signs = clouds(3000, 4)
    y = np.where(X[:, 1] > 1, "a", np.where(signs > 0, "b", "c")).astype(np.dtypes.StringDType())
    weights = np.random.default_rng(0).integers(0, 3, 3000) * (1.0 + (X[:, 0] > 0))
    with config_context(enable_metadata_routing=True):
        model = SVMClassifierCV(**GRID, cv=3, class_weight=class_weight)
        model.set_score_request(sample_weight=weighted)
        exact = model.fit(X, y, weights).cv_results_["mean_test_score"]
        found = model.fit(lazy(X)[0], y, weights).cv_results_["mean_test_score"]
    np.testing.assert_allclose(found, exact, atol=1e-3)


def test_rows_that_change_order_are_refused_where_folds_follow_the_order():
    X, signs = clouds(3000, 3)
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=signs, group=np.arange(3000) % 50)
    seeds = itertools.count()
    shuffled = dd.from_pandas(frame, 3).map_partitions(
        lambda part: part.sample(frac=1, random_state=next(seeds)), meta=frame[:0]
    )
    rows, y, model = shuffled[list("abc")], shuffled["y"], SVMClassifierCV(**GRID)
    with pytest.raises(ValueError, match=r"changed order.*persist\(\)"):
        model.fit(rows, y)
    assert model.fit(rows, y, groups=shuffled["group"]).best_score_ > 0.7
    kept = shuffled.persist()
    assert model.fit(kept[list("abc")], kept["y"]).best_score_ > 0.7


@pytest.mark.parametrize(("n_classes", "scoring"), [(2, None), (3, "neg_log_loss")])
def test_probabilities_are_near_those_in_memory(n_classes, scoring):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3))
    y = (X + rng.gumbel(size=X.shape))[:, :n_classes].argmax(axis=1)
    options = {"Cs": [0.1], "cv": 3, "scoring": scoring, "probability": True}
    found, wanted = (SVMClassifierCV(**options).fit(*data) for data in (lazy(X, y), (X, y)))
    assert found.best_score_ == pytest.approx(wanted.best_score_, abs=0.03)
    difference = found.predict_proba(*lazy(X)).compute() - wanted.predict_proba(X)
    assert np.abs(difference).mean() < 0.02
