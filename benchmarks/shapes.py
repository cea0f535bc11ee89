"""Time the linear SVM beside LinearSVC on simulated inputs of many kinds, worst ratio first.

Both sides use their default settings. The searches cover the same 20 values of C on five folds.
"""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from harness import header, row, run_studies, summary, timed, within
from linear import GRID
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC

from marginfold import SVMClassifier, SVMClassifierCV

KINDS = ("dense", "sparse", "wide", "float32", "frame", "unscaled", "duplicated", "rare")


def simulate(kind: str, n_samples: int, n_classes: int) -> tuple[Any, np.ndarray]:
    """Return correlated clouds, in the named form."""
    rng = np.random.default_rng(n_samples + n_classes)
    y = rng.permutation(n_samples) % n_classes
    if kind == "rare":
        y = (rng.permutation(n_samples) < max(5, n_samples // 100)) * 1
    if kind == "sparse":
        columns = rng.zipf(1.3, (n_samples, 20)) % 5000
        columns[:, :4] = (columns[:, :4] + 37 * y[:, None]) % 5000
        rows = np.repeat(np.arange(n_samples, dtype=np.int32), 20)
        entries = np.full(columns.size, 0.1), (rows, columns.ravel().astype(np.int32))
        return sp.csr_matrix(entries, (n_samples, 5000)), y
    n_features = 2000 if kind == "wide" else 24
    X = rng.normal(size=(n_samples, n_features)) + rng.normal(size=(n_samples, 1))
    X += rng.normal(size=(n_classes, n_features))[y] * 2.0 / np.sqrt(n_features)
    if kind == "unscaled":
        X = X * np.logspace(-2, 4, n_features) + 100.0
    if kind == "duplicated":
        repeats = rng.integers(0, n_samples // 3, n_samples)
        X, y = X[repeats], y[repeats]
    return {"float32": np.float32, "frame": pd.DataFrame}.get(kind, np.asarray)(X), y


def inputs(sizes: tuple[int, ...], only: list[str]) -> Iterator[tuple[str, Any, np.ndarray]]:
    """Yield every kind at every size, with 2 and 26 classes, unless it is too large."""
    for n_samples in sizes:
        for kind in only or KINDS:
            many = kind != "rare" and (n_samples < 10**6 or kind == "dense")
            for n_classes in (2, 26)[: 1 + many] if kind != "wide" or n_samples < 10**6 else ():
                yield (
                    f"{kind}, {n_samples:,} rows, {n_classes} classes",
                    *simulate(kind, n_samples, n_classes),
                )


def rank(cases: Iterator[tuple[str, Any, Any]]) -> None:
    """Time each pair of calls. A peer is cut short at 2 s, or at three times our time."""
    results = {}
    for name, ours, theirs in cases:
        first = timed(ours, 1e-9)[0]
        seconds = timed(ours, 0.05)[0] if first < 4.0 or len(results) < 8 else first
        limit = max(2.0, 3.0 * seconds)
        peer = within(limit, lambda theirs=theirs: timed(theirs, 0.05)[0])
        results[name] = (peer or limit) / seconds, seconds, peer is None
    header("Input", "Ours (ms)", "Ratio", "Lower bound")
    for name, (ratio, seconds, cut_short) in sorted(results.items(), key=lambda item: item[1]):
        row(name, seconds * 1e3, ratio, cut_short)
    summary({name: result[0] for name, result in results.items()})


def fit(args: Any) -> None:
    """One fit."""
    cases = inputs((100, 10_000, 1_000_000), args.only)
    rank(
        (name, partial(SVMClassifier().fit, X, y), partial(LinearSVC().fit, X, y))
        for name, X, y in cases
    )


def tune(args: Any) -> None:
    """A search, with both cores on our side."""
    ours, theirs = SVMClassifierCV(GRID, taus=[0], cv=5), GridSearchCV(LinearSVC(), {"C": GRID})
    cases = inputs((130, 10_000), args.only)
    rank(
        (name, partial(ours.fit, X, y), partial(theirs.fit, X, y))
        for name, X, y in cases
        if len(y) * X.shape[1] < 10**7 or sp.issparse(X)
    )


def predict(args: Any) -> None:
    """Prediction for all rows, and for one."""

    def cases() -> Iterator[tuple[str, Any, Any]]:
        for name, X, y in inputs((100, 10_000, 1_000_000), args.only):
            models = [
                model.fit(X[:100], np.arange(100) % (y.max() + 1))
                for model in (SVMClassifier(), LinearSVC(max_iter=5))
            ]
            yield name, *(partial(model.predict, X) for model in models)
            if len(y) == 100:
                yield (
                    name.replace("100 rows", "one row"),
                    *(partial(model.predict, X[:1]) for model in models),
                )

    rank(cases())


def cores(_: Any) -> None:
    """The default search on two cores against one."""
    header("Input", "One core (s)", "Gain")
    for n_samples, n_classes in ((140, 2), (1000, 2), (10_000, 2), (10_000, 26), (200_000, 2)):
        X, y = simulate("dense", n_samples, n_classes)
        SVMClassifierCV().fit(X[:2000], y[:2000])
        one, two = (timed(partial(SVMClassifierCV(n_jobs=n).fit, X, y), 0.5)[0] for n in (1, 2))
        row(f"{n_samples:,} rows, {n_classes} classes", one, one / two)


STUDIES = (fit, tune, predict, cores)

if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.filterwarnings("ignore", "The (number of unique classes|least populated class)")
    run_studies(__doc__, *STUDIES, n_threads=None)
