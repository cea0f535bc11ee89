"""Every parameter of every public estimator, and of `svm_path`, has an effect."""

import inspect
import io
import threading
from contextlib import redirect_stdout
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from linear_reference import clouds
from sklearn.base import is_classifier

import marginfold as mf
from marginfold.tables.layout import TableLayout
from marginfold.tables.text import Spelling

X, SIGNS = clouds(300, 6, share=0.3)
X = X + 1.0
THREE = np.where(SIGNS > 0, 2, X[:, 0] > 1)
MANY = clouds(2000, 6)[0]
WINDOWS = np.random.default_rng(0).normal(size=(20, 2, 32))
FRAME = (
    pd.DataFrame(X).add_prefix("x").assign(note=np.resize(["a dent", "a crack", "no dent"], 300))
)


class Change(NamedTuple):
    """A value for a parameter, the others that it needs, and where its effect shows."""

    value: object
    given: dict = {}  # noqa: RUF012
    shows_in: str = "answers"


RBF, POLY = {"kernel": "rbf"}, {"kernel": "poly", "coef0": 1.0}
SOLVING = {
    "fit_intercept": Change(False),
    "solver": Change("dcd", shows_in="work"),
    "tol": Change(0.1, shows_in="work"),
    "max_iter": Change(2, shows_in="work"),
}
SVM = SOLVING | {
    "kernel": Change("rbf"),
    "degree": Change(2, POLY),
    "coef0": Change(3.0, POLY),
    "screening": Change(False, {"solver": "dcd", "tol": 1e-9}, "work"),
    "cache_size": Change(0.1, RBF | {"solver": "newton"}, "refusal"),
    "n_jobs": Change(3, {"kernel": "rbf", "n_jobs": 1}, "threads"),
}
WEIGHED = {"class_weight": Change({1: 5.0})}
CLASSES = WEIGHED | {"multi_class": Change("ovo"), "loss": Change("squared_hinge")}
ONE_SETTING = {
    "C": Change(0.001),
    "gamma": Change(2.0, RBF),
    "warm_start": Change(True, shows_in="work"),
}
NUMBERS = {"quantile": Change(0.9), "n_jobs": Change(3, RBF | {"n_jobs": 1}, "threads")}
GRID = {"Cs": Change([0.001]), "gammas": Change([2.0], RBF)}
LINKED = {"probability": Change(True)}
SEARCH = {"cv": Change(2, shows_in="scores"), "scoring": Change("f1_macro", shows_in="scores")}
HO_KASHYAP = {"max_iter": Change(1), "learning_rate": Change(0.9)} | WEIGHED
ON_WINDOWS = {
    "channels": Change("complex"),
    "channel_names": Change(["x", "y"], shows_in="names"),
    "n_jobs": Change(3, {"n_jobs": 1}, "threads"),
}
RAW = {
    "columns": Change(["x0", "x1"]),
    "drop": Change(["x0"]),
    "text": Change(["note"], shows_in="inputs"),
    "features": Change(mf.SignalFeatures(families="bands"), {"features": mf.SignalFeatures()}),
    "rate": Change(50.0, {"features": mf.SignalFeatures()}, "names"),
    "layout": Change(
        TableLayout(list(FRAME), None, spelling=Spelling(missing=["a dent", "a crack"])),
        shows_in="inputs",
    ),
    "n_jobs": Change(3, {"n_jobs": 1}, "threads"),
}
CHANGES = {
    "AutoClassifier": RAW
    | WEIGHED
    | {
        "kernel": Change("poly"),
        "scoring": Change("f1_macro", shows_in="scores"),
        "precision": Change(0.6, shows_in="threshold"),
        "recall": Change(0.99, shows_in="threshold"),
        "taus": Change([0.3]),
        "method": Change("ho-kashyap"),
        "select": Change(True),
    },
    "AutoRegressor": RAW
    | {"kernel": Change("poly"), "scoring": Change("neg_max_error", shows_in="scores")},
    "NoveltyDetector": RAW | {"false_alarms": Change(0.2), "normal": Change(1)},
    "SVMClassifier": SVM | CLASSES | ONE_SETTING | {"tau": Change(0.3)},
    "SVMClassifierCV": LINKED | SVM | CLASSES | SEARCH | GRID | {"taus": Change([0.3])},
    "SVMRegressor": SVM | NUMBERS | ONE_SETTING | {"epsilon": Change(0.7)},
    "SVMRegressorCV": SVM
    | NUMBERS
    | SEARCH
    | GRID
    | {"epsilons": Change([0.7]), "scoring": Change("neg_max_error", shows_in="scores")},
    "OneClassSVM": {name: SVM[name] for name in ("degree", "coef0", "n_jobs")}
    | {
        "kernel": Change("laplacian"),
        "gamma": Change(2.0),
        "nu": Change(0.1),
        "tol": Change(0.1),
        "max_iter": Change(1, {"gamma": 1.0, "nu": 0.05}),
        "shrinking": Change(False, shows_in="gap"),
        "cache_size": Change(0.05, shows_in="gap"),
        "verbose": Change(True, shows_in="printing"),
    },
    "svm_path": SOLVING
    | WEIGHED
    | {
        "Cs": Change([0.001, 0.01]),
        "taus": Change([0.3]),
        "sample_weight": Change(np.arange(300) % 3),
        "screening": Change(False, shows_in="work"),
        "shrinking": Change(False, {"solver": "dcd"}, "work"),
    },
    "HoKashyapClassifier": HO_KASHYAP
    | {"alpha": Change(100.0), "stop_when_separated": Change(False, {"max_iter": 1000}, "work")},
    "HoKashyapClassifierCV": HO_KASHYAP
    | LINKED
    | SEARCH
    | {
        "alphas": Change([100.0]),
        "stopping": Change("first_rise", {"scoring": lambda fit, X, y: abs(fit.n_iter_ - 3)}),
        "n_jobs": Change(3, {"n_jobs": 1}, "threads"),
    },
    "OFRSelector": {"risk": Change(1e-12), "n_features_to_select": Change(1)},
    "FourierDescriptors": ON_WINDOWS | {"n_descriptors": Change(3), "taper": Change(0.5)},
    "SignalFeatures": ON_WINDOWS
    | {"families": Change("bands"), "rate": Change(50.0, shows_in="names")},
}
QUICK = {
    "SVMClassifierCV": {"Cs": [0.3, 1.0], "gammas": [0.1], "cv": 3},
    "SVMRegressorCV": {"Cs": [0.3, 1.0], "epsilons": [0.1], "gammas": [0.1], "cv": 3},
    "svm_path": {"Cs": [0.9, 1.0]},
    "HoKashyapClassifier": {"max_iter": 20},
    "HoKashyapClassifierCV": {"max_iter": 20, "cv": 3},
}


def observe(name, params, what):
    if name == "svm_path":
        path = mf.svm_path(X, SIGNS, **params)
        return path.coefs if what == "answers" else np.r_[path.n_iter, path.n_screened]
    estimator = getattr(mf, name)(**params)
    rows = WINDOWS if "channels" in estimator.get_params() or "features" in params else X
    if what == "threads":
        return threads_at_work(estimator, rows)
    if what == "threshold":
        return np.array(estimator.fit(X, SIGNS).threshold_)
    if rows is X and hasattr(estimator, "prepare"):
        rows = FRAME
    if what == "gap":  # Another way to the same optimum stops at another gap.
        return 1e9 * estimator.fit(MANY).dual_gap_
    with redirect_stdout(io.StringIO()) as printed:
        for _ in range(2):  # A warm start shows in the second fit.
            estimator.fit(rows, THREE[: len(rows)])
    if what == "printing":
        return np.array(len(printed.getvalue()))
    if what == "work":
        results = getattr(estimator, "cv_results_", {})
        return np.r_[
            estimator.n_iter_, getattr(estimator, "n_passes_", 0), results.get("screened", [])
        ]
    if what == "scores":
        return estimator.cv_results_["mean_test_score"]
    if what == "inputs":
        return estimator.prepare(rows[:1]).shape[1] * np.ones(1)
    if what == "names":
        names = getattr(estimator, "feature_names", None) or estimator.get_feature_names_out
        return np.array([len(feature) for feature in names()])
    methods = ("decision_function", "transform", "predict")
    return next(getattr(estimator, name) for name in methods if hasattr(estimator, name))(rows)


def threads_at_work(estimator, rows):
    """Count the threads that start on work too large to be done on the caller's."""
    started, start = [], threading.Thread.start
    rows = np.tile(rows, (3, 1)) if rows.ndim == 2 else np.tile(rows, (400, 1, 4))
    if rows.ndim == 2 and not is_classifier(estimator):  # One problem shares out only its kernel.
        rows = clouds(1000, 400)[0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threading.Thread, "start", lambda own: started.append(own) or start(own))
        estimator.fit(rows, np.resize(THREE, len(rows)))
        if hasattr(estimator, "transform"):
            estimator.transform(rows)
    return np.array(len(started))


def test_every_parameter_is_covered():
    public = {name: getattr(mf, name) for name in mf.__all__}
    fitting = {name: one for name, one in public.items() if hasattr(one, "fit")}
    del fitting["EventDetector"]  # It takes recordings, and tests/events tries its parameters.
    for name, one in (fitting | {"svm_path": mf.svm_path}).items():
        assert set(CHANGES[name]) == set(inspect.signature(one).parameters) - {"X", "y"}, name


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "parameter"), [(name, parameter) for name in CHANGES for parameter in CHANGES[name]]
)
def test_the_parameter_has_an_effect(name, parameter):
    value, given, shows_in = CHANGES[name][parameter]
    params = QUICK.get(name, {}) | given
    before = observe(name, params, shows_in)
    if shows_in == "refusal":
        with pytest.raises(ValueError, match=parameter):
            observe(name, params | {parameter: value}, shows_in)
        return
    after = observe(name, params | {parameter: value}, shows_in)
    assert before.shape != after.shape or not np.allclose(before, after, atol=1e-3)
