"""Default grids reach the settings that the data need, and ties go to a model that works."""

import numpy as np
import pytest
from hard_for_grids import drowned_by_noise, narrow_gap, rare_and_far, small_difference
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_iris, load_wine, make_classification
from sklearn.metrics import make_scorer, roc_auc_score
from sklearn.preprocessing import scale

from marginfold import HoKashyapClassifierCV, SVMClassifierCV
from marginfold.svm.grid import covering_Cs, default_Cs


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n", [150, 3000])
@pytest.mark.parametrize("problem", [drowned_by_noise, small_difference])
def test_a_faint_direction_that_tells_the_class_is_found(problem, n, storage):
    X, y = problem(n)
    assert SVMClassifierCV().fit(storage(X), y).score(*problem(2000, seed=1)) > 0.92


@pytest.mark.parametrize(
    ("X", "y"),
    [
        load_iris(return_X_y=True),
        load_wine(return_X_y=True),
        load_breast_cancer(return_X_y=True),
        make_classification(500, 30, n_redundant=10, random_state=0),
        (small_difference(500)[0], np.arange(500) % 2),
    ],
)
def test_ordinary_data_keep_their_range(X, y):
    X, weights = scale(X), np.ones(len(y))
    Cs = default_Cs(X, weights, True, 20)
    assert covering_Cs(Cs, X, y, weights, True) is Cs


def fine_stripes(n):
    X = np.random.default_rng(0).random((n, 1))
    return X, (X[:, 0] * 40).astype(int) % 2


@pytest.mark.parametrize(
    ("data", "options", "name"),
    [(narrow_gap(500), {}, "C"), (fine_stripes(400), {"kernel": "rbf", "Cs": 4}, "gamma")],
)
def test_a_grid_grows_while_its_edge_is_best_and_scores_as_if_given(data, options, name):
    model = SVMClassifierCV(cv=3, tol=1e-9, **options).fit(*data)
    values = np.unique(model.cv_results_[f"param_{name}"])
    assert len(values) > {"C": 20, "gamma": 5}[name]
    assert values[0] < model.best_params_[name] < values[-1]
    axes = {
        f"{axis}s": np.unique(model.cv_results_[f"param_{axis}"]) for axis in model.best_params_
    }
    given = SVMClassifierCV(cv=3, tol=1e-9, **options | axes).fit(*data)
    assert given.cv_results_["params"] == model.cv_results_["params"]
    for key in ("mean_test_score", "split2_test_score"):
        np.testing.assert_allclose(model.cv_results_[key], given.cv_results_[key], atol=0.01)


def test_gamma_also_grows_downwards_up_to_a_limit():
    X, y = drowned_by_noise(40)
    model = SVMClassifierCV([1.0], kernel="rbf", cv=2, scoring=lambda fit, X, y: -fit.gamma_)
    gammas = model.fit(X, y).cv_results_["param_gamma"]
    assert model.gamma_ == gammas[0] == pytest.approx(gammas[-5] / 3**5, rel=0.02)


def test_values_that_were_given_never_grow():
    model = SVMClassifierCV([1e-6, 1e-3], cv=3).fit(*narrow_gap(500))
    assert (model.C_, len(model.cv_results_["params"])) == (1e-3, 2)


RANKING = [
    "roc_auc",
    "average_precision",
    make_scorer(roc_auc_score, response_method="decision_function", max_fpr=0.5),
    lambda model, X, y: roc_auc_score(y, model.decision_function(X)),
]


@pytest.mark.parametrize("scoring", RANKING)
@pytest.mark.parametrize(
    "model",
    [
        SVMClassifierCV(),
        SVMClassifierCV(5, kernel="rbf"),
        HoKashyapClassifierCV(5, alphas=[1e6, 0]),
    ],
    ids=["linear", "rbf", "Ho-Kashyap"],
)
def test_a_tie_in_ranking_goes_to_a_model_that_finds_the_class(model, scoring):
    X, y = rare_and_far(200)
    assert model.set_params(scoring=scoring).fit(X, y).score(X, y) == 1
    assert model.cv_results_["rank_test_score"][model.best_index_] == 1
