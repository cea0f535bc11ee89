"""The comparison table, held to plain scikit-learn loops, and to chance on noise."""

import json

import numpy as np
import pandas as pd
import pytest
from ending import EndingIn
from numba.core import event
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from marginfold import AutoClassifier, HoKashyapClassifierCV, OFRSelector, SVMClassifierCV
from marginfold.cli.main import main
from marginfold.estimators.per_class import PerClassClassifier
from marginfold.evaluation.comparison import shortcuts
from marginfold.evaluation.comparison.result import Comparison, MethodResult, table_column
from marginfold.evaluation.comparison.study import compare
from marginfold.evaluation.nested import HeldOut, fit_and_estimate
from marginfold.evaluation.outer_folds import outer_folds
from marginfold.ho_kashyap import basis
from marginfold.runtime.clock import work_time
from marginfold.tables.dataset import Dataset
from marginfold.tuning.structure import given_structure

MODEL = AutoClassifier()


def three_classes(n_rows=36):
    """Class "a" lies apart, and the other two overlap."""
    y = np.arange(n_rows) % 3
    X = np.random.default_rng(0).normal(size=(n_rows, 3))
    X[:, :2] += np.array([[9, 0], [0, 1], [0, 0]])[y]
    return X, np.array(["a", "b", "c"])[y]


def test_noise_scores_chance_unless_the_papers_protocol_is_used():
    scores = {"nested": [], "paper": []}
    for seed in range(4):
        data = Dataset(np.random.default_rng(seed).normal(size=(140, 96)), np.arange(140) % 2)
        for protocol, found in scores.items():
            tuned = compare(MODEL, data, select=True, protocol=protocol).methods[2:]
            found += [method.held_out[-1] for method in tuned]
    standard_error = 0.5 / np.sqrt(4 * 140)
    assert abs(np.mean(scores["nested"]) - 0.5) < 2 * standard_error
    assert np.mean(scores["paper"]) > 0.5 + 3.5 * standard_error


@pytest.mark.parametrize("select", [False, True])
@pytest.mark.parametrize("groups", [None, np.arange(36) // 4])
def test_nested_columns_equal_the_estimates_of_train(select, groups):
    data = Dataset(*three_classes(), groups)
    methods = compare(MODEL, data, select=select).methods
    for method, tuned in [
        (methods[2], HoKashyapClassifierCV()),
        (methods[3], SVMClassifierCV(taus=[0])),
    ]:
        classifier = PerClassClassifier(OFRSelector(), tuned) if select else tuned
        model, held_out = fit_and_estimate(EndingIn(classifier), data, outer_folds(data))
        np.testing.assert_allclose(method.answers.scores, held_out.scores, atol=1e-9)
        np.testing.assert_array_equal(method.model.predict(data.X), model.predict(data.X))
        assert method.held_out[-1] == held_out.estimate.accuracy
        assert method.training[-1] == model.score(data.X, data.y)


@pytest.mark.parametrize("groups", [None, np.arange(21) // 3])
def test_the_papers_protocol_equals_refits_with_fixed_choices(groups):
    X, y = three_classes(21)
    X[y == "b", 1] += 9
    comparison = compare(MODEL, Dataset(X, y, groups), select=True, protocol="paper")
    folds = list(LeaveOneGroupOut().split(X, y, np.arange(21) if groups is None else groups))
    for method in comparison.methods:
        whole, rows = method.model.classifier_, method.model.prepare(X)
        fitted, kept = whole.classifiers_[1], whole.features_[1]
        plain = fitted._plain(fitted.best_params_) if hasattr(fitted, "cv") else clone(fitted)
        if hasattr(plain, "tol"):
            plain.set_params(tol=1e-10)
        expected = cross_val_predict(
            plain, rows[:, kept], y == "b", cv=folds, method="decision_function"
        )
        np.testing.assert_allclose(method.answers.scores[:, 1], expected, atol=1e-2)
    assert comparison.how_estimated.startswith("Optimistic")


def test_the_clock_stands_still_while_compiling():
    with event.trigger_event("numba:compiler_lock"):
        assert work_time() == work_time()


def test_rows_of_the_table():
    scores = np.array([[1, -1, -1], [1, 2, -1], [-3, -2, -1], [-1, 1, -1.0]])
    codes = np.array([0, 1, 2, 0])
    assert table_column(scores, codes).tolist() == [0.5, 0.75, 0.75, 0.25, 0.75]
    scores[0, 1] = np.nan
    assert np.isnan(table_column(scores, codes)).tolist() == [False, True, False, True, True]


@pytest.mark.parametrize(
    ("errors", "groups", "words"),
    [
        ([10, 12, 14], None, "The differences are within noise"),
        ([30, 0, 30], None, "Best: m (1), at 100.0%, ahead"),
        ([0, 2, 30], None, "Best: m (0), at 100.0%, but within noise of m (1)."),
        ([30, 0, 30], np.arange(100) // 10, "The differences are within noise"),
    ],
)
def test_verdict(errors, groups, words):
    classes, rows, y, methods = np.arange(2), np.arange(100), np.arange(100) % 2, []
    units = given_structure(groups, 100).units()
    for number, count in enumerate(errors):
        answers = HeldOut(classes, rows, y, np.eye(2)[y ^ (rows < count)], units)
        column = np.array([answers.estimate.accuracy])
        methods.append(MethodResult("", ("m", number), column, column, "", answers, None, [], 0))
    assert words in Comparison(classes, methods, "nested", 100, 1, None, 5, "").verdict


def test_data_too_large_for_one_method_still_compare_the_others(monkeypatch):
    monkeypatch.setattr(basis, "MAX_RANK", 2)
    methods = compare(MODEL, Dataset(*three_classes())).methods
    assert [method.missing for method in methods if method.estimate is None] == [
        "too large",
        "not separable",
        "too large",
    ]
    with pytest.raises(ValueError, match="at most 5,000 rows"):
        compare(MODEL, Dataset(*three_classes(5001)), protocol="paper")


@pytest.fixture
def table(tmp_path):
    X, y = three_classes()
    y[::6] = "b"
    X[::6, 0] -= 9
    pd.DataFrame(X, columns=["u", "v", "w"]).assign(label=y).to_csv(tmp_path / "t.csv", index=False)
    return str(tmp_path / "t.csv")


def test_command_prints_the_table(table, capsys):
    assert main(["compare", table]) == 0
    lines = capsys.readouterr().out.splitlines()
    rows = {line.split("  ")[0]: line for line in lines}
    assert "not separable" not in rows["a against the rest"]
    assert "not separable" in rows["b against the rest"]
    assert "100.0" in rows["a (6 rows)"]
    assert "Always answering with the largest class scores 50.0%." in lines
    assert "noise" in lines[-1]


def test_command_prints_json(table, capsys):
    assert main(["compare", table, "--select", "--protocol", "paper", "--json"]) == 0
    record = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert record["optimistic"]
    assert record["selected"][0][0] == "u"
    hard = record["methods"]["hard_margin"]
    assert (hard["training"], hard["missing"]) == ([1.0, None, None, None, None], "not separable")
    assert [chosen["class"] for chosen in record["methods"]["pinball"]["settings"]] == list("abc")


def test_shortcuts_on_text_are_what_the_output_says(monkeypatch):
    monkeypatch.setattr(shortcuts, "_LEAST_RANK", 20)
    monkeypatch.setattr(shortcuts, "_COMMON_COLUMNS", 5)
    present = np.random.default_rng(0).random((90, 40)) < np.repeat([0.05, 0.5], [35, 5])
    found = compare(MODEL, Dataset(sparse.csr_array(1.0 * present), 1 * present[:, -1]))
    _, _, rule, soft, pinball = (method.model.classifier_ for method in found.methods)
    assert rule.coef_[0].nonzero()[0].tolist() == list(range(found.n_features))[-5:]
    assert "only the 5 commonest features" in found.how_estimated
    largest = pinball.cv_results_["param_C"].max()
    assert largest < soft.cv_results_["param_C"].max()
    assert f"only up to C = {largest:g}." in found.how_estimated
