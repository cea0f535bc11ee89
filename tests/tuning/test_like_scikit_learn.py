"""What splitters and scorers are given, and which rows count, is as in GridSearchCV."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.datasets import make_classification
from sklearn.metrics import accuracy_score, f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict

from marginfold import HoKashyapClassifier, HoKashyapClassifierCV, SVMClassifier, SVMClassifierCV

X, Y = make_classification(90, 5, n_informative=3, n_classes=3, flip_y=0.1, random_state=0)
WEIGHTS = np.random.default_rng(0).integers(0, 4, 90) * 1.0
both_methods = pytest.mark.parametrize("method", ["SVM", "Ho-Kashyap"])


def searches(method, cv=3, scoring=None, **shared):
    if method == "SVM":
        ours = SVMClassifierCV([0.02, 3.0], cv=cv, scoring=scoring, tol=1e-10, **shared)
        plain, grid = SVMClassifier(tol=1e-10, **shared), {"C": [0.02, 3.0]}
    else:
        ours = HoKashyapClassifierCV(3, alphas=[0], cv=cv, scoring=scoring, **shared)
        plain = HoKashyapClassifier(stop_when_separated=False, **shared)
        grid = {"max_iter": [1, 2, 3]}
    return ours, GridSearchCV(plain, grid, cv=cv, scoring=scoring, error_score="raise")


def assert_same_scores(ours, theirs, *data, **options):
    scores = [
        model.fit(*data, **options).cv_results_["mean_test_score"] for model in (ours, theirs)
    ]
    np.testing.assert_allclose(*scores, atol=1e-12)


class ByWeekday:
    def split(self, X, y, groups=None):
        assert X.index.equals(y.index)
        for days in ((0, 1), (2, 3)):
            held_out = X.index.day_of_week.isin(days)
            yield np.flatnonzero(~held_out), np.flatnonzero(held_out)

    def get_n_splits(self, X=None, y=None, groups=None):
        return 2


def late_accuracy(model, X, y):
    return np.average(model.predict(X) == y.loc[X.index], weights=y.index.day_of_year)


@both_methods
def test_splitters_and_scorers_see_the_index(method):
    days = pd.date_range("2024-01-01", periods=90)
    frame, y = pd.DataFrame(X, days, list("abcde")), pd.Series(Y, days)
    assert_same_scores(*searches(method, ByWeekday(), late_accuracy), frame, y)


@both_methods
@pytest.mark.parametrize("wanted", [True, False])
@pytest.mark.parametrize("own_score", [True, False])
def test_scores_take_weights_as_requested(method, wanted, own_score):
    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(accuracy_score).set_score_request(sample_weight=wanted)
        ours, theirs = searches(method, scoring=None if own_score else scorer)
        theirs.estimator.set_fit_request(sample_weight=True)
        if own_score:
            ours.set_score_request(sample_weight=wanted)
            theirs.estimator.set_score_request(sample_weight=wanted)
        assert_same_scores(ours, theirs, X, Y, sample_weight=WEIGHTS)


@both_methods
@pytest.mark.parametrize("scoring", ["accuracy", "f1_macro", "jaccard_macro"])
@pytest.mark.parametrize("y", [Y, Y + (X[:, 0] > 1) * (3 - Y)], ids=["3 classes", "4 classes"])
def test_a_class_of_weight_zero_still_counts_in_scores(method, scoring, y):
    assert_same_scores(*searches(method, 3, scoring, class_weight={1: 0}), X, y)


@both_methods
def test_leave_one_out_also_scores_a_class_of_weight_zero(method):
    ours, theirs = searches(method, "loo", "f1_macro", class_weight={0: 0})
    last = theirs.estimator.set_params(
        **{name: axis[-1] for name, axis in theirs.param_grid.items()}
    )
    expected = f1_score(Y, cross_val_predict(last, X, Y, cv=LeaveOneOut()), average="macro")
    assert ours.fit(X, Y).cv_results_["mean_test_score"][-1] == pytest.approx(expected)
    assert ours.n_splits_ == len(Y)
