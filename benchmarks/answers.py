"""Probabilities and familiarity: how good they are, and what they cost.

python benchmarks/answers.py DATA [link rare faults real unseen cost] [--only NAME ...]
"""

import argparse
import contextlib
import io
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from harness import header, load, row, run_studies, standardised
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline

import marginfold as mf
from marginfold.cli.main import main
from marginfold.evaluation.outer_folds import outer_folds
from marginfold.io.options import ReadOptions
from marginfold.io.training_data import read_training_data
from marginfold.models.attributes import with_model
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import Dataset, take_rows
from marginfold.tables.encoder import ColumnEncoder

MOST_ROWS = 2000
TIMED = "bank", "magic", "a9a", "pendigits", "motor", "sms_spam_c"


def files(options: argparse.Namespace, *folders: str) -> Iterator[Path]:
    for path in sorted(p for folder in folders for p in (options.data / folder).iterdir()):
        wanted = not options.only or any(name in path.name for name in options.only)
        if wanted and ".t." not in path.name:
            yield path


def data_sets(options: argparse.Namespace, *folders: str) -> Iterator[tuple[str, Dataset]]:
    """Yield the sets that `train` classifies with no option."""
    for path in files(options, *folders):
        with contextlib.suppress(InputError):
            data = read_training_data(path, ReadOptions(task="classify"))
            outer_folds(data)
            yield path.name, data


def seconds(work: Callable[..., Any], *arguments: Any) -> float:
    """Return the least processor time of three runs."""
    times = []
    for _ in range(3):
        start = time.process_time()
        work(*arguments)
        times.append(time.process_time() - start)
    return min(times)


class Quick(mf.AutoClassifier):
    """Familiarity does not depend on the classifier, so a rough one will do."""

    def _fit_final(self, final: Any, data: Any) -> Any:
        return mf.SVMClassifier(C=1e-4, tol=0.5).fit(data.X, data.y)


def link(options: argparse.Namespace) -> None:
    """Test log-loss over CalibratedClassifierCV's, and time over that of the search alone."""
    header("Set", "Our log-loss", "Its log-loss", "Ours / its", "Time")
    ratios = []
    for path in files(options, "tabular"):
        X, y = load(path)
        X = standardised(X)
        size = min(MOST_ROWS, 2 * len(y) // 3)
        X, X_new, y, y_new = train_test_split(X, y, train_size=size, stratify=y, random_state=0)
        plain, linked = (mf.SVMClassifierCV(probability=p, n_jobs=1) for p in (False, True))
        slower = seconds(linked.fit, X, y) / seconds(plain.fit, X, y)
        models = linked, CalibratedClassifierCV(plain).fit(X, y)
        ours, theirs = (log_loss(y_new, model.predict_proba(X_new)) for model in models)
        ratios.append((ours / theirs, slower))
        row(path.name, ours, theirs, *ratios[-1])
    row("Geometric mean", "", "", *np.exp(np.log(ratios).mean(axis=0)))


def rare(options: argparse.Namespace) -> None:
    """Nested AUC of `train` on bank.csv, and of logistic regression on the same folds."""
    path = options.data / "asfound" / "bank.csv"
    header("Left out", "Ours", "Logistic regression")
    for dropped in ([], ["duration"]):
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.redirect_stdout(io.StringIO()) as out,
        ):
            drops = (f"--drop={name}" for name in dropped)
            main(["train", str(path), "-o", f"{folder}/m", "--json", *drops])
        data = read_training_data(path, ReadOptions(drop=dropped))
        folds, scores = outer_folds(data), []
        for train, test in folds.splits:
            peer = make_pipeline(ColumnEncoder(), LogisticRegression(max_iter=1000))
            peer.fit(data.X.iloc[train], data.y[train])
            scores.append(peer.decision_function(data.X.iloc[test]))
        theirs = roc_auc_score(data.y[folds.rows], np.concatenate(scores))
        row("".join(dropped), json.loads(out.getvalue())["auc"], theirs)


def faults(options: argparse.Namespace) -> None:
    """Share withheld of 200 simulated faults of each kind."""
    header("Set", "Fault", "Withheld, %")
    for name, data in data_sets(options, "signals"):
        rng = np.random.default_rng(0)
        some = rng.permutation(len(data.y))[:MOST_ROWS]
        model, X = Quick(n_jobs=1).fit(data.X[some], data.y[some]), data.X[rng.choice(some, 200)]
        noise, over_time = rng.normal(size=X.shape), {"axis": (0, 2), "keepdims": True}
        kinds = {
            "zeros": 0 * X,
            "constant": 0 * X + X.mean(),
            "unit noise": noise,
            "matched noise": X.mean(**over_time) + X.std(**over_time) * noise,
            "× 1,000": 1000 * X,
            "÷ 1,000": X / 1000,
            "one flat": X * (np.arange(X.shape[1]) > 0)[:, None],
            "clipped": np.minimum(X, np.quantile(X, 0.6, axis=2, keepdims=True)),
        }
        for kind, windows in kinds.items():
            row(name, kind, 100 * np.mean(model.familiarity(windows) == 0))


def real(options: argparse.Namespace) -> None:
    """Real held-out rows that are withheld, by default and with --unknown 0.05."""
    header("Set", "Rows", "By default, %", "At 0.05, %")
    shares = []
    for name, data in data_sets(options, "signals", "tabular", "asfound", "sparse"):
        folds, found = outer_folds(data), []
        for train, test in folds.splits:
            train = np.sort(np.random.default_rng(0).permutation(train)[:MOST_ROWS])
            model = Quick(n_jobs=1).fit(
                take_rows(data.X, train), data.y[train], groups=folds.structure.take(train)
            )
            found.append(model.familiarity(take_rows(data.X, test)))
        known = np.concatenate(found)
        shares.append((100 * np.mean(known == 0), 100 * np.mean(known <= 0.05)))
        row(name, len(known), *shares[-1])
    row("Mean", "", *np.mean(shares, axis=0))


def unseen(options: argparse.Namespace) -> None:
    """AUC of familiarity for each class that training lacks, against held-out known ones."""
    header("Set", "Mean", "Least")
    for name, data in data_sets(options, "signals"):
        if len(data.y) > 100 or len(np.unique(data.y)) < 3:
            continue
        aucs = []
        for label in np.unique(data.y):
            known, own = np.flatnonzero(data.y != label), []
            for train, test in StratifiedKFold(5).split(known, data.y[known]):
                model = Quick(n_jobs=1).fit(data.X[known[train]], data.y[known[train]])
                rows = np.r_[known[test], np.flatnonzero(data.y == label)]
                own.append(roc_auc_score(data.y[rows] != label, model.familiarity(data.X[rows])))
            aucs.append(np.mean(own))
        row(name, np.mean(aucs), min(aucs))


def cost(options: argparse.Namespace) -> None:
    """Time of `marginfold predict`, once loaded, over that with no probability or familiarity."""
    header("Set", "Kernel", "The command", "`assess` over `predict`")
    chosen = argparse.Namespace(data=options.data, only=options.only or TIMED)
    for path in files(chosen, "signals", "tabular", "asfound", "sparse"):
        data = read_training_data(path, ReadOptions())
        some = np.random.default_rng(0).permutation(len(data.y))[:MOST_ROWS]
        for kernel in ("auto", "linear"):
            model = mf.AutoClassifier(kernel, layout=data.layout, n_jobs=1)
            model.fit(take_rows(data.X, some), data.y[some])
            final = with_model(model.classifier_, replace(model.classifier_.model_, link=None))
            bare = with_model(
                model, replace(model.model_, final=final, familiarity=None, channels=None)
            )
            ratio = _command_seconds(model, path) / _command_seconds(bare, path)
            in_python = seconds(model.assess, data.X) / seconds(model.predict, data.X)
            row(path.name, kernel, ratio, in_python)


def _command_seconds(model: Any, path: Path) -> float:
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        mf.save_model(model, f"{folder}/m")
        return seconds(main, ["predict", f"{folder}/m", str(path), "-o", f"{folder}/out.csv"])


if __name__ == "__main__":
    run_studies(__doc__, link, rare, faults, real, unseen, cost, n_threads=1)
