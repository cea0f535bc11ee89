"""Real workers: a killed one, and searches on joblib's Dask backend."""

import os

import dask.array as da
import joblib
import numpy as np
import pytest
from ending import EndingIn
from linear_reference import clouds

from marginfold import AutoClassifier, HoKashyapClassifierCV, SVMClassifier, SVMClassifierCV
from marginfold.estimators.blend import pieces
from marginfold.evaluation.nested import fit_and_estimate
from marginfold.evaluation.outer_folds import outer_folds
from marginfold.runtime.tasks import map_tasks
from marginfold.tables.dataset import Dataset


def three_classes(n=3000):
    X, signs = clouds(n, 12)
    return X, np.where(signs > 0, 2, X[:, 0] > 0)


@pytest.fixture
def sent(client, monkeypatch):
    """The size of each thing that is scattered, and the number of tasks."""
    log = {"bytes": [], "tasks": 0}
    scatter, submit = client.scatter, client.submit

    def logged_scatter(data, **options):
        assert options["broadcast"]
        log["bytes"].append(data.nbytes)
        return scatter(data, **options)

    def logged_submit(function, item, *parts, **options):
        log["tasks"] += 1
        log["largest task"] = max(len(item), log.get("largest task", 0))
        return submit(function, item, *parts, **options)

    monkeypatch.setattr(client, "scatter", logged_scatter)
    monkeypatch.setattr(client, "submit", logged_submit)
    return log


@pytest.mark.parametrize(
    "model",
    [
        SVMClassifier(),
        SVMClassifierCV([0.01, 1.0], taus=[0, 0.2], cv=3),
        HoKashyapClassifierCV(max_iter=20, cv=3),
    ],
    ids=["classes", "folds and refit", "Ho-Kashyap"],
)
def test_searches_are_equal_and_send_the_rows_once(client, sent, model):
    X, y = three_classes()
    local = model.fit(X, y).decision_function(X)
    with joblib.parallel_config("dask", client=client):
        model.fit(X, y)
    np.testing.assert_array_equal(model.decision_function(X), local)
    assert sent["tasks"] >= 3
    assert sent["bytes"].count(X.nbytes) == 1
    assert sent["largest task"] < X.nbytes / 4


def test_cells_are_equal_and_are_tasks(client, sent, monkeypatch):
    monkeypatch.setattr(pieces, "_LARGE_CELL", 200)
    X, y = three_classes(1000)
    local = AutoClassifier("rbf").fit(X, y).decision_function(X)
    with joblib.parallel_config("dask", client=client):
        model = AutoClassifier("rbf").fit(X, y)
    np.testing.assert_array_equal(model.decision_function(X), local)
    assert sent["tasks"] >= 6 + 8


def test_outer_folds_are_equal_and_send_the_rows_once(client, sent):
    data = Dataset(*three_classes())
    chain = EndingIn(SVMClassifierCV([0.01, 1.0], taus=[0], cv=2))
    _, local = fit_and_estimate(chain, data, outer_folds(data))
    with joblib.parallel_config("dask", client=client):
        _, remote = fit_and_estimate(chain, data, outer_folds(data))
    np.testing.assert_array_equal(remote.scores, local.scores)
    assert (sent["tasks"], sent["bytes"].count(data.X.nbytes)) == (6, 1)


def test_the_default_model_runs_on_the_cluster(client, sent):
    X, y = three_classes(600)
    local = AutoClassifier().fit(X, y)
    with joblib.parallel_config("dask", client=client):
        remote = AutoClassifier().fit(X, y)
    assert sent["tasks"] > 1
    np.testing.assert_array_equal(remote.predict_proba(X), local.predict_proba(X))


def test_tasks_run_elsewhere_on_current_data_and_raise_here(client):
    values = np.zeros(10_000)
    with joblib.parallel_config("dask", client=client):
        assert os.getpid() not in map_tasks(lambda *_: os.getpid(), None, [0, 1])
        assert map_tasks(np.take, values, [0, 1]) == [0, 0]
        values[1] = 7
        assert map_tasks(np.take, values, [0, 1]) == [0, 7]
        with pytest.raises(IndexError):
            map_tasks(np.take, values, [0, 10_000])


def test_killing_a_worker_gives_the_same_model(doomed, tmp_path):
    X, signs = clouds(24_000, 5)
    reads = tmp_path / "reads"

    def dying(block, block_id=None):
        if block_id[0] == 9:
            with reads.open("a") as file:
                file.write(".")
            if reads.read_text() == "..":
                os._exit(1)
        return block

    rows, labels = da.from_array(X, (2000, 5)), da.from_array(signs, 2000)
    calm = SVMClassifier().fit(rows, labels)
    upset = SVMClassifier().fit(rows.map_blocks(dying, meta=X[:0]), labels)
    assert len(reads.read_text()) > upset.n_passes_ == calm.n_passes_
    np.testing.assert_array_equal(upset.coef_, calm.coef_)
    np.testing.assert_array_equal(upset.intercept_, calm.intercept_)


def test_losing_the_only_copy_of_the_rows_gives_the_same_results(doomed, tmp_path, monkeypatch):
    client = doomed
    values, died, scatter = np.arange(10_000.0), tmp_path / "died", client.scatter
    holder = next(iter(client.nthreads()))

    def to_one_worker(data, **options):  # As Dask's memory manager leaves it.
        return scatter(data, **(options if died.exists() else {"workers": [holder], "hash": False}))

    def dying(values, item):
        if item == 2 and not died.exists():
            died.touch()
            os._exit(1)
        return values[item]

    monkeypatch.setattr(client, "scatter", to_one_worker)
    with joblib.parallel_config("dask", client=client, workers=[holder], allow_other_workers=True):
        assert map_tasks(dying, values, range(6)) == list(range(6))
    assert died.exists()
