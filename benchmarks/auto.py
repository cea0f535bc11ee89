"""AutoClassifier and AutoRegressor beside LightGBM, histogram boosting and random forests.

Usage: python benchmarks/auto.py DATA [STUDY ...] [--only NAME ...]
"""

import json
import statistics
import subprocess
import sys
import time
import warnings
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from harness import header, row, run_studies, summary, timed
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.utils import _safe_indexing

from marginfold import AutoClassifier, AutoRegressor
from marginfold.io.options import ReadOptions
from marginfold.io.training_data import read_training_data

FEW_ROWS, MANY_ROWS, MOST_TEST_ROWS = 2000, 10_000, 10_000
SEARCH = {"num_leaves": [7, 31, 127], "n_estimators": [100, 300]}
LARGE = {"n_estimators": 600, "num_leaves": 127, "learning_rate": 0.05, "verbose": -1}
# Test parts, second copies of a set, and free text, which the peers cannot read.
SKIPPED = (".t.", "mushrooms.libsvm", "Raisin_Dataset.xlsx", "sms_spam")
TARGETS = {"SomervilleHappinessSurvey2015": "D"}


def tables(args, *folders):
    """Yield each set's name, its rows for us and for the peers, and its target."""
    for path in (path for folder in folders for path in sorted((args.data / folder).iterdir())):
        name = path.name.split(".")[0]
        if not any(part in path.name for part in SKIPPED) and name in (args.only or [name]):
            data = read_training_data(path, ReadOptions(target=TARGETS.get(name)))
            numeric = path.parent.name == "regression"
            y = np.asarray(data.y, float) if numeric else np.unique(data.y, return_inverse=True)[1]
            yield name, data.X, for_trees(data.X), y


def for_trees(X):
    """Return rows with plain names, whose categories stay categories."""
    if not isinstance(X, pd.DataFrame):
        return sparse.csr_matrix(X) if sparse.issparse(X) else X
    words = {name: "category" for name in X if X[name].dtype.kind not in "iufb"}
    return X.astype(words).set_axis([f"x{k}" for k in range(X.shape[1])], axis=1)


def as_array(X):
    if isinstance(X, pd.DataFrame):
        return X.apply(lambda c: c.cat.codes if c.dtype == "category" else c).to_numpy(float)
    return X.toarray() if sparse.issparse(X) else X


def splits(y, most_rows):
    """Train on three quarters, or `most_rows`. A small set is split several times."""
    size, strata = min(most_rows, len(y) * 3 // 4), y if y.dtype.kind == "i" else None
    for seed in range(1 if size > FEW_ROWS else min(8, 2 + 2000 // len(y))):
        rows = np.arange(len(y))
        train, test = train_test_split(rows, train_size=size, stratify=strata, random_state=seed)
        yield train, test[:MOST_TEST_ROWS] if size <= FEW_ROWS else test


def fitted(model, X, y, rows):
    """Return the fitted model, and the seconds that `fit` took."""
    X, y, start = _safe_indexing(X, rows), y[rows], time.perf_counter()
    return model.fit(X, y), time.perf_counter() - start


def quality(model, X, y, split):
    """Return the accuracy in percent, the log-loss and the time."""
    model, seconds = fitted(model, X, y, split[0])
    chances, truth = model.predict_proba(_safe_indexing(X, split[1])), y[split[1]]
    accuracy = 100 * np.mean(chances.argmax(axis=1) == truth)
    return accuracy, log_loss(truth, chances, labels=model.classes_), seconds


def boosting_search():
    """Return the search with its folds side by side, which is faster than threads within a fit."""
    return GridSearchCV(LGBMClassifier(verbose=-1, n_jobs=1), SEARCH, n_jobs=-1)


def few_rows(args):
    """Accuracy in percent with at most 2,000 training rows, and our log-loss over LightGBM's."""
    header("Set", "Ours", "LightGBM", "Histogram boosting", "Random forest", "Log-loss")
    found = []
    for name, X, theirs, y in tables(args, "tabular", "asfound", "large"):
        dense = as_array(theirs)
        sides = (
            (AutoClassifier(), X),
            (LGBMClassifier(verbose=-1), theirs),
            (HistGradientBoostingClassifier(random_state=0), dense),
            (RandomForestClassifier(random_state=0, n_jobs=-1), dense),
        )
        each = [[quality(*side, y, split) for side in sides] for split in splits(y, FEW_ROWS)]
        accuracies, losses, _ = np.mean(each, axis=0).T
        found.append([*accuracies, losses[0] / losses[1]])
        row(name, *found[-1])
    *accuracies, ratios = np.transpose(found)
    row("Mean", *(f"{a.mean():.2f}" for a in accuracies), statistics.geometric_mean(ratios))


def search_time(args):
    """`fit` on at most 2,000 rows, beside LightGBM's five-fold search over six settings."""
    header("Set", "Ours, s", "Search, s", "Ratio")
    ratios = {}
    for name, X, theirs, y in tables(args, "tabular", "asfound", "large"):
        train, _ = next(splits(y, FEW_ROWS))
        ours = min(fitted(AutoClassifier(), X, y, train)[1] for _ in range(3))
        search = boosting_search()
        if not ratios:
            fitted(search, theirs, y, train)  # Starts the worker processes.
        peer = fitted(search, theirs, y, train)[1]
        ratios[name] = peer / ours
        row(name, ours, peer, ratios[name])
    summary(ratios)


def many_rows(args):
    """Three quarters of each set of 10,000 rows or more, beside 600 trees of 127 leaves."""
    header("Set", "Rows", "Ours, %", "LightGBM, %", "Ours, s", "LightGBM, s", "Time ratio")
    for name, X, theirs, y in tables(args, "tabular", "large"):
        if len(y) >= MANY_ROWS:
            split = next(splits(y, len(y)))
            fitted(AutoClassifier(), X, y, split[0][:FEW_ROWS])  # Compiles.
            ours = quality(AutoClassifier(), X, y, split)
            peer = quality(LGBMClassifier(**LARGE), theirs, y, split)
            accuracies = (f"{side[0]:.2f}" for side in (ours, peer))
            row(name, f"{len(split[0]):,}", *accuracies, ours[2], peer[2], ours[2] / peer[2])


def whole_command(args):
    """All of `train` on magic04, in a new process, beside the search alone on the same rows."""
    path = args.data / "tabular" / "magic04.csv.gz"
    with TemporaryDirectory() as scratch:
        line = [sys.executable, "-m", "marginfold", "train", path, "-o", f"{scratch}/m", "--json"]
        run = partial(subprocess.run, line, capture_output=True, check=True)
        run()  # Compiles.
        seconds, done = timed(run)
    data = read_training_data(path, ReadOptions())
    peer, _ = timed(lambda: boosting_search().fit(for_trees(data.X), data.y))
    header("Estimate, %", "`train`, s", "Search, s")
    row(100 * json.loads(done.stdout)["accuracy"], seconds, peer)


def errors(X, theirs, y, split, peer):
    """Return our RMSE and time over the peer's, and what our 90% interval covers, in percent."""
    train, test = split
    ours, seconds = fitted(AutoRegressor(), X, y, train)
    peer, peer_seconds = fitted(peer, theirs, y, train)
    X, theirs, y = (_safe_indexing(whole, test) for whole in (X, theirs, y))
    ratio = root_mean_squared_error(y, ours.predict(X))
    ratio /= root_mean_squared_error(y, peer.predict(theirs))
    low, high = ours.predict_interval(X).T
    return ratio, seconds / peer_seconds, 100 * np.mean((low <= y) & (y <= high))


def regression(args):
    """RMSE over LightGBM's: its defaults on at most 2,000 rows, or 600 trees on three quarters."""
    header("Set", "RMSE, few rows", "Covered, %", "RMSE, all rows", "Covered, %", "Time ratio")
    ratios = []
    for name, *data in tables(args, "regression"):
        y = data[-1]
        each = [errors(*data, split, LGBMRegressor(verbose=-1)) for split in splits(y, FEW_ROWS)]
        few = np.mean(each, axis=0)
        whole = errors(*data, next(splits(y, len(y))), LGBMRegressor(**LARGE))
        ratios.append((few[0], whole[0]))
        row(name, few[0], few[2], whole[0], whole[2], whole[1])
    means = [statistics.geometric_mean(own) for own in zip(*ratios, strict=True)]
    row("Geometric mean", means[0], "", means[1], "", "")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    run_studies(
        __doc__, few_rows, search_time, many_rows, whole_command, regression, n_threads=None
    )
