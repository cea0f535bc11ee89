"""The shared search, held to GridSearchCV on a family that is simple enough to trust."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import config_context
from sklearn.datasets import make_classification
from sklearn.metrics import (
    average_precision_score,
    f1_score,
    get_scorer,
    make_scorer,
    matthews_corrcoef,
    roc_auc_score,
)
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    cross_val_predict,
    cross_validate,
)

from marginfold.estimators.base import MarginClassifier
from marginfold.estimators.trials import Tunable
from marginfold.estimators.tuned import Tuned
from marginfold.models.attributes import with_model
from marginfold.models.classes import Classes
from marginfold.models.classifier import ClassifierModel
from marginfold.models.columns import Columns
from marginfold.models.deciders import Planes, linear_values
from marginfold.tuning.folds import Truth
from marginfold.tuning.grid import Grid
from marginfold.tuning.held_out import HeldOutScores, Need
from marginfold.tuning.metrics import named_metric
from marginfold.tuning.results import ranks, standings
from marginfold.tuning.search import Family, NoCandidateError

ALPHAS = (300.0, 30.0, 0.1)


def ridge(X, targets, weights, alpha):
    Z = np.c_[X, np.ones(len(X))]
    signs = np.array([targets.signs(problem) for problem in range(targets.n_problems)])
    solution = np.linalg.solve(
        Z.T * weights @ Z + alpha * np.eye(Z.shape[1]), Z.T * weights @ signs.T
    )
    return solution[:-1].T, solution[-1]


def ridge_model(data, alpha):
    planes = Planes(*ridge(data.X, data.targets, data.targets.weights(), alpha))
    return ClassifierModel(data.columns, planes, Classes(data.targets.classes))


class Ridge(MarginClassifier):
    def __init__(self, alpha=1.0, class_weight=None):
        self.alpha, self.class_weight = alpha, class_weight

    def fit(self, X, y, sample_weight=None):
        self.model_ = ridge_model(self._training_set(X, y, sample_weight), self.alpha)
        return self


class Ridges(Family):
    leave_one_out_is_cheap = True

    def __init__(self, X, targets, alphas):
        self.X, self.targets, self.grid = X, targets, {"alpha": np.array(alphas)}

    def values(self, weights, test):
        models = (ridge(self.X, self.targets, weights, alpha) for alpha in self.grid["alpha"])
        return np.array([linear_values(self.X, *model, test) for model in models])

    def held_out(self, fold, need):
        values = self.values(self.targets.weights(fold.train), fold.test)
        yield HeldOutScores(fold, slice(1, None), values[1:], None, {"fold": fold.number})
        yield HeldOutScores(fold, np.array([0]), values[:1])

    def leave_one_out(self, need):
        weights, rows = self.targets.weights(), np.arange(len(self.X))
        values = [self.values(weights * (rows != row), [row]) for row in weights.nonzero()[0]]
        yield HeldOutScores(None, slice(None), np.concatenate(values, axis=1))


class RidgeCV(MarginClassifier, Tuned):
    def __init__(self, alphas=ALPHAS, cv="auto", scoring=None, class_weight=None, n_jobs=None):
        self.alphas, self.cv, self.scoring = alphas, cv, scoring
        self.class_weight, self.n_jobs = class_weight, n_jobs

    def _method(self, data):
        family = Ridges(data.X, data.targets, self.alphas)
        return Tunable(
            Grid(family.grid), lambda _: family, lambda p: ridge_model(data, **p), self._plain
        )

    def _plain(self, params):
        return Ridge(**params, class_weight=self.class_weight)


def data(n_classes=2):
    shares = [0.25] * (n_classes - 1)
    X, y = make_classification(
        70, 6, n_informative=4, n_classes=n_classes, flip_y=0.2, weights=shares, random_state=1
    )
    return X, y, np.random.default_rng(0).integers(0, 4, len(y))


def small_weights(estimator, X, y, sample_weight=None):
    return estimator.score(X, y, sample_weight) - 0.01 * np.abs(estimator.coef_).sum()


BINARY = ["f1", "precision", "recall", "roc_auc", "average_precision"]
BINARY += [make_scorer(f1_score, pos_label=0)]
ANY = [None, "balanced_accuracy", "f1_macro", "f1_weighted", "matthews_corrcoef", small_weights]
ANY += ["precision_macro", "recall_macro", "jaccard_macro"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("n_classes", "scoring"), [(2, name) for name in BINARY + ANY] + [(3, name) for name in ANY]
)
def test_results_equal_grid_search(n_classes, scoring, weighted):
    X, y, weights = data(n_classes)
    fit = {"sample_weight": weights} if weighted else {}
    class_weight = "balanced" if weighted else None
    ours = RidgeCV(cv=3, scoring=scoring, class_weight=class_weight).fit(X, y, **fit)
    theirs = GridSearchCV(
        Ridge(class_weight=class_weight), {"alpha": ALPHAS}, cv=3, scoring=scoring
    ).fit(X, y, **fit)
    assert ours.cv_results_.pop("fold")[1:].tolist() == [1, 1]
    assert set(ours.cv_results_) == {key for key in theirs.cv_results_ if "time" not in key}
    for key in set(ours.cv_results_) - {"params"}:
        np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=1e-12)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert ours.best_params_ == theirs.best_params_
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X))


@pytest.mark.parametrize("scoring", ["accuracy", "balanced_accuracy", "f1", "roc_auc"])
def test_leave_one_out_scores_the_pooled_rows(scoring):
    X, y, _ = data()
    results = RidgeCV(cv="loo", scoring=scoring).fit(X, y).cv_results_
    values = cross_val_predict(Ridge(0.1), X, y, cv=LeaveOneOut(), method="decision_function")
    planes = Planes(np.ones((1, 1)), np.zeros(1))
    identity = with_model(Ridge(), ClassifierModel(Columns(1), planes, Classes(np.unique(y))))
    expected = get_scorer(scoring)(identity, values[:, None], y)
    assert results["mean_test_score"][-1] == pytest.approx(expected)
    assert "split0_test_score" not in results


@pytest.mark.parametrize(
    ("options", "groups", "n_splits"),
    [
        ({}, None, 70),
        ({"scoring": "f1_macro"}, None, 70),
        ({"scoring": "roc_auc"}, None, 5),
        ({"scoring": small_weights}, None, 5),
        ({"class_weight": "balanced"}, None, 5),
        ({}, np.arange(70) // 5, 5),
        ({}, np.arange(70) % 3, 3),
        ({"cv": 4}, np.arange(70) // 5, 4),
        ({"cv": "loo"}, np.arange(70) // 5, 14),
    ],
)
def test_number_of_folds(options, groups, n_splits):
    X, y, _ = data()
    assert RidgeCV(**options).fit(X, y, groups=groups).n_splits_ == n_splits


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_weightless_rows_are_absent_from_automatic_folds(class_weight):
    X, y, weights = data(3)
    kept = weights > 0
    full = RidgeCV(class_weight=class_weight).fit(X, y, weights)
    cut = RidgeCV(class_weight=class_weight).fit(X[kept], y[kept], weights[kept])
    np.testing.assert_allclose(*(fit.cv_results_["mean_test_score"] for fit in (full, cut)))


@pytest.mark.parametrize("y", [[0] * 9 + [1], [1] * 9 + [0], [0] * 5 + [2] * 4 + [1]])
def test_a_class_that_a_fold_lacks_is_never_predicted(y):
    X = np.array(y, float)[:, None]
    model = RidgeCV(cv=[(range(9), [9]), (range(1, 9), [0])], alphas=[0.01]).fit(X, y)
    assert model.cv_results_["split0_test_score"] == [0]
    assert model.cv_results_["split1_test_score"] == [1]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
def test_folds_without_a_score_are_left_out_of_the_mean():
    X, y = data()[0], np.arange(70) < 3
    results = RidgeCV(scoring="roc_auc").fit(X, y).cv_results_
    folds = np.array([results[f"split{number}_test_score"] for number in range(5)])
    assert np.isnan(folds).all(axis=1).sum() == 2
    np.testing.assert_allclose(results["mean_test_score"], np.nanmean(folds, axis=0))


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(-1, 2), st.integers(1, 3)), min_size=1),
    st.booleans(),
)
def test_quick_metrics_equal_scikit_learns_on_ties_and_missing_classes(rows, weighted):
    codes, values, weights = np.array(rows).T
    weights = weights * 0.5 if weighted else None
    macro = partial(f1_score, average="macro")
    for name, metric, n_classes, outcomes in [
        ("roc_auc", roc_auc_score, 2, values * 1.0),
        ("average_precision", average_precision_score, 2, values * 1.0),
        ("f1", f1_score, 2, values % 2),
        ("f1_macro", macro, 3, values % 3),
        ("matthews_corrcoef", matthews_corrcoef, 3, values % 3),
    ]:
        quick = named_metric(name, Truth(codes % n_classes, n_classes, weights), n_classes == 2)
        shaped = outcomes[None, :, None] if quick.need is Need.VALUES else outcomes[None]
        expected = metric(codes % n_classes, outcomes, sample_weight=weights)
        np.testing.assert_allclose(quick.formula(shaped, quick.truth), expected, atol=1e-12)


def test_the_label_1_is_positive_even_when_it_comes_first():
    X, y, _ = data()
    ours = RidgeCV(cv=3, scoring="f1").fit(X, y + 1)
    theirs = GridSearchCV(Ridge(), {"alpha": ALPHAS}, cv=3, scoring="f1").fit(X, y + 1)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)


def test_failed_candidates_are_never_chosen():
    X, y, _ = data()
    model = RidgeCV(alphas=[np.nan, 1.0], cv=3).fit(X, y)
    assert model.best_index_ == 1
    assert model.cv_results_["rank_test_score"].tolist() == [2, 1]
    with pytest.raises(NoCandidateError, match="No candidate"):
        RidgeCV(alphas=[np.nan], cv=3).fit(X, y)


def test_ties_within_rounding_go_to_the_first():
    scores = np.array([np.nan, 0.1, 0.3, 0.1 + 0.2, -1.0])
    assert standings(scores, np.zeros((len(scores), 1))).argmin() == 2
    assert ranks(scores).tolist() == [5, 3, 1, 1, 4]


def test_a_scorer_sees_the_data_frame():
    X, y, _ = data()
    frame = pd.DataFrame(X, columns=list("abcdef"))

    def on_large_a(estimator, X, y):
        return estimator.score(X[X["a"] > 0], y[X["a"] > 0])

    ours = RidgeCV(cv=3, scoring=on_large_a).fit(frame, y)
    theirs = GridSearchCV(Ridge(), {"alpha": ALPHAS}, cv=3, scoring=on_large_a).fit(frame, y)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)


@pytest.mark.parametrize(
    "scoring", [make_scorer(lambda y, p: np.mean(y == p)), lambda model, X, y: model.score(X, y)]
)
def test_a_scorer_without_weights_warns(scoring):
    X, y, weights = data()
    with pytest.warns(UserWarning, match="does not take sample_weight"):
        RidgeCV(cv=3, scoring=scoring).fit(X, y, weights)


def test_groups_and_weights_are_routed():
    X, y, weights = data()
    groups = np.arange(70) % 6
    with config_context(enable_metadata_routing=True):
        model = RidgeCV(cv="loo", scoring="jaccard").set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=False)
        params = {"groups": groups, "sample_weight": weights}
        found = cross_validate(model, X, y, cv=GroupKFold(2), params=params, return_estimator=True)
    train, _ = next(GroupKFold(2).split(X, y, groups))
    direct = model.fit(X[train], y[train], weights[train], groups[train])
    assert found["estimator"][0].n_splits_ == 3
    assert found["estimator"][0].best_score_ == direct.best_score_


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize(
    ("options", "groups", "message"),
    [
        ({"cv": 1}, None, "cv must be"),
        ({"cv": "five"}, None, "cv must be"),
        ({"cv": []}, None, "holds out no row"),
        ({"cv": [([0, 1], [70])]}, None, "does not index"),
        ({"cv": KFold(3)}, np.arange(70) % 7, "both sides"),
        ({"cv": 4}, np.arange(70) % 3, "only 3"),
        ({}, np.zeros(70), "one group"),
        ({}, np.zeros(3), "groups has shape"),
        ({}, [np.nan, *range(69)], "missing"),
        ({}, [None] + ["a"] * 69, "missing"),
        ({"scoring": "best"}, None, "scoring must be"),
        ({"scoring": f1_score}, None, "make_scorer"),
        ({"scoring": "neg_log_loss"}, None, "probabilities"),
        ({"scoring": small_weights, "cv": "loo"}, None, "Use k-fold"),
        ({"n_jobs": 0}, None, "n_jobs"),
    ],
)
def test_mistakes_are_named(options, groups, message):
    X, y, _ = data()
    with pytest.raises(ValueError, match=message):
        RidgeCV(**options).fit(X, y, groups=groups)
