"""`probability=True`: a link that is fitted to the winner's held-out scores."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss, make_scorer
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict

import marginfold as mf
from marginfold.estimators import trials
from marginfold.tuning.calibration import link_terms


def simulated(n_rows, n_classes, seed=0):
    """Return rows, labels drawn from a softmax, and the true probabilities."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    true = softmax(1.5 * X[:, :n_classes] + np.linspace(0, 1, n_classes), axis=1)
    return X, (true.cumsum(axis=1) < rng.random((n_rows, 1))).sum(axis=1), true


def svm(**options):
    return mf.SVMClassifierCV(**{"Cs": [0.03, 1.0], "probability": True} | options)


def rule(**options):
    return mf.HoKashyapClassifierCV(8, probability=True, **options)


MODELS = {
    "folds": svm(cv=4),
    "loo": svm(cv="loo"),
    "pairs": svm(cv=4, multi_class="ovo"),
    "pairs loo": svm(cv="loo", multi_class="ovo"),
    "kernel": svm(cv=3, kernel="rbf", gammas=[0.05, 0.2]),
    "growing grid": svm(cv=3, Cs=3),
    "rule": rule(cv=4),
    "rule loo": rule(cv="loo"),
}


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", MODELS)
def test_probabilities_are_near_the_truth_and_agree_with_the_answers(name, n_classes, tmp_path):
    model = clone(MODELS[name]).fit(*simulated(300, n_classes)[:2])
    X, y, true = simulated(3000, n_classes, seed=1)
    found, scores = model.predict_proba(X), model.decision_function(X)
    assert log_loss(y, found) < 1.1 * log_loss(y, true)
    assert np.array_equal(found.argmax(axis=1), model.predict(X))
    odds = np.column_stack([0 * scores, scores]) if n_classes == 2 else scores
    assert np.allclose(found, softmax(odds, axis=1))
    mf.save_model(model, tmp_path / "m")
    assert np.array_equal(mf.load_model(tmp_path / "m").predict_proba(X), found)


@pytest.mark.parametrize("cv", [KFold(4), LeaveOneOut()])
@pytest.mark.parametrize("tuned", [svm(tol=1e-9), rule()])
def test_the_link_is_that_of_real_refits(tuned, cv):
    X, y, _ = simulated(60, 3)
    model = clone(tuned).set_params(cv=cv).fit(X, y)
    values = cross_val_predict(
        model._plain(model.best_params_), X, y, cv=cv, method="decision_function"
    )
    _, scale, bias = link_terms(values, y, np.ones(len(y)))
    assert np.allclose(
        [model.model_.link.scale, *model.model_.link.bias], [scale, *bias], atol=1e-2
    )


def test_the_search_is_the_same_and_the_result_no_worse_than_a_wrapper():
    X, y, _ = simulated(400, 3)
    linked, plain = svm(cv=5).fit(X, y), svm(cv=5, probability=False).fit(X, y)
    assert np.array_equal(*(m.cv_results_["mean_test_score"] for m in (linked, plain)))
    assert not hasattr(plain, "predict_proba")
    assert not hasattr(clone(plain), "predict_proba")
    wrapped, (X, y, _) = CalibratedClassifierCV(plain).fit(X, y), simulated(3000, 3, seed=1)
    assert log_loss(y, linked.predict_proba(X)) <= log_loss(y, wrapped.predict_proba(X))


def test_a_sample_of_many_rows_gives_nearly_the_same_link(monkeypatch):
    X, y, _ = simulated(4000, 2)
    whole = svm(cv=3).fit(X, y).predict_proba(X)
    monkeypatch.setattr(trials, "_MOST_ROWS_KEPT", 1000)
    assert 0 < np.abs(svm(cv=3).fit(X, y).predict_proba(X) - whole).mean() < 0.03


def test_weights_move_the_odds_and_a_class_without_weight_is_absent():
    X, y, _ = simulated(900, 3)
    weights = np.array([1.0, 4.0, 0.0])[y]
    share = weights[y == 1].sum() / weights.sum()
    for model in (
        svm().fit(X, y, sample_weight=weights, groups=np.arange(900) // 9),
        svm(class_weight={0: 1, 1: 4, 2: 0}).fit(X, y),
    ):
        found = model.predict_proba(X)
        assert found.shape == (900, 2)
        assert np.average(found[:, 1], weights=weights) == pytest.approx(share, abs=0.02)


def test_a_class_of_one_row_and_rows_with_no_signal_give_finite_odds():
    X, y, _ = simulated(80, 2)
    for cv in (KFold(4), "loo"):
        found = svm(cv=cv).fit(X, np.r_[2, y[1:]]).predict_proba(X)
        assert np.isfinite(found).all()
        assert found[:, 2].mean() < 0.1
    assert np.allclose(svm(cv=4).fit(0 * X, y).predict_proba(X)[:, 1], y.mean(), atol=0.03)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_scorers_may_ask_for_probabilities(n_classes):
    X, y, _ = simulated(200, n_classes)
    forms = [
        "neg_log_loss",
        make_scorer(log_loss, greater_is_better=False, response_method="predict_proba"),
        lambda model, X, y: -log_loss(y, model.predict_proba(X)),
    ]
    first, *others = (svm(scoring=s).fit(X, y).cv_results_["mean_test_score"] for s in forms)
    assert np.allclose(others, first)
    assert rule(scoring="roc_auc_ovr").fit(X, y).best_score_ > 0.75
    with pytest.raises(ValueError, match="probability=True"):
        svm(scoring="neg_brier_score", probability=False).fit(X, y)
