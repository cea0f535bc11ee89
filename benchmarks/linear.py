"""Time linear SVM fits and five-fold searches beside their peers."""

import tracemalloc
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import linear_peers as peers
import numpy as np
from harness import data_sets, header, row, run_studies, summary, timed, within
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.svm import SVC, LinearSVC

from marginfold import SVMClassifier, SVMClassifierCV

CELLS = list(product((0.0, 0.5), (0.01, 1.0, 100.0)))
CELL_NAMES = [f"τ={tau:g}, C={C:g}" for tau, C in CELLS]
GRID = np.logspace(-4, 2, 20)


def simulated(n_samples: int, n_features: int, dtype: type = np.float64) -> tuple[Any, np.ndarray]:
    """Return two overlapping normal clouds."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, n_samples)
    X = rng.standard_normal((n_samples, n_features), dtype)
    X += (y[:, None] * 2.0 / np.sqrt(n_features)).astype(dtype)
    return X, y


def sets_of(args: Any, *folders: str) -> Iterator[tuple[str, Any, np.ndarray]]:
    """Yield two-class sets."""
    for folder in folders:
        for name, X, y in data_sets(args.data / folder, args.only):
            yield name, X, peers.two_classes(y)


def our_time(
    X: Any, signs: np.ndarray, C: float, tau: float, **options: Any
) -> tuple[float, float]:
    """Return our time to the optimum, and the optimal objective."""
    exact = peers.ours(signs, C, tau, 1e-7, **options).fit(X, signs)
    best = peers.objective(exact, X, signs, C, tau)
    return peers.time_to_optimum(peers.ours, X, signs, C, tau, best, np.inf, **options), best


def against_peers(sets: Iterator[tuple[str, Any, np.ndarray]], target: float) -> None:
    """Print our milliseconds and the ratio to the fastest peer in each cell."""
    header("Set", *CELL_NAMES)
    ratios = {}
    for name, X, signs in sets:
        X, cells = peers.with_constant(X), []
        for (tau, C), cell in zip(CELLS, CELL_NAMES, strict=True):
            seconds, best = our_time(X, signs, C, tau)
            fastest = limit = max(peers.PATIENCE, target * seconds)
            for peer in [peers.rehline] if tau else [peers.liblinear, peers.rehline, peers.snap_ml]:
                fastest = min(fastest, peers.time_to_optimum(peer, X, signs, C, tau, best, fastest))
            ratio = ratios[f"{name}, {cell}"] = fastest / seconds
            figure, milliseconds = (float(f"{value:.2g}") for value in (ratio, seconds * 1e3))
            cells.append(f"{'>' * (fastest == limit)}{figure:,g}x ({milliseconds:g})")
        row(name, *cells)
    summary(ratios)


def tabular(args: Any) -> None:
    """One fit on the tabular sets."""
    against_peers(sets_of(args, "tabular"), 20)


def sparse(args: Any) -> None:
    """One fit on the sparse and wide sets."""
    against_peers(sets_of(args, "sparse"), 2)


def many_features(_: Any) -> None:
    """One fit on 10,000 simulated rows of 800 features."""
    X, y = simulated(10_000, 800)
    against_peers(iter([("simulated", X, peers.two_classes(y))]), 2)


def intercept(args: Any) -> None:
    """The time with a free intercept, over the time with a constant column."""
    header("Set", *CELL_NAMES)
    gains = {}
    for name, X, signs in sets_of(args, "tabular", "sparse"):
        extended = peers.with_constant(X)
        costs = [
            our_time(X, signs, C, tau, fit_intercept=True)[0] / our_time(extended, signs, C, tau)[0]
            for tau, C in CELLS
        ]
        gains |= {f"{name}, {cell}": 1 / cost for cell, cost in zip(CELL_NAMES, costs, strict=True)}
        row(name, *costs)
    summary(gains)


def libsvm(args: Any) -> None:
    """The free intercept against SVC at its default tolerance, on 10,000 rows or more."""
    header("Set", *CELL_NAMES[:3])
    for name, X, signs in sets_of(args, "tabular", "sparse"):
        if len(signs) < 10_000:
            continue
        cells = []
        for _, C in CELLS[:3]:
            seconds = our_time(X, signs, C, 0.0, fit_intercept=True)[0]
            limit = max(peers.PATIENCE, 100 * seconds)
            result = within(limit, partial(timed, partial(SVC(C=C, kernel="linear").fit, X, signs)))
            cells.append(f"{result[0] / seconds:,.0f}x" if result else f">{limit / seconds:,.0f}x")
        row(name, *cells)


def grid_search_time(X: Any, y: np.ndarray, limit: float) -> tuple[float, str]:
    """Return the time of the five-fold search that users run today, and ">" if it was cut short."""
    search = GridSearchCV(LinearSVC(loss="hinge"), {"C": GRID})
    result = within(limit, lambda: timed(partial(search.fit, X, y), 1e-9)[0])
    return (result, "") if result else (limit, ">")


def search(args: Any) -> None:
    """Five folds and 20 values of C, on one thread."""
    header("Set", "Ours (ms)", "Ratio")
    ratios = {}
    for name, X, signs in sets_of(args, "tabular", "sparse"):
        model = SVMClassifierCV(GRID, taus=[0], cv=5, n_jobs=1).fit(X, signs)
        seconds = timed(partial(model.fit, X, signs))[0]
        theirs, mark = grid_search_time(X, signs, max(peers.PATIENCE, 20 * seconds))
        ratios[name] = theirs / seconds
        row(name, seconds * 1e3, f"{mark}{ratios[name]:.1f}x")
    summary(ratios)


def defaults(args: Any) -> None:
    """Default settings on both sides, with the accuracy on a held-out quarter."""
    header("Set", "Ratio to LinearSVC()", "Our accuracy", "Its accuracy")
    ratios = {}
    for name, X, signs in sets_of(args, "tabular", "sparse"):
        X, X_test, y, y_test = train_test_split(X, signs, random_state=0, stratify=signs)
        SVMClassifier().fit(X, y)
        seconds, model = timed(partial(SVMClassifier().fit, X, y))
        theirs, peer = timed(partial(LinearSVC().fit, X, y))
        ratios[name] = theirs / seconds
        row(name, ratios[name], model.score(X_test, y_test), peer.score(X_test, y_test))
    summary(ratios)


def scale(_: Any) -> None:
    """Time and extra memory on 2,000,000 x 50 simulated float32 rows, and on a tenth of them."""
    header("Rows", "Seconds", "Passes", "Extra memory / X")
    X, y = simulated(2_000_000, 50, np.float32)
    for n_samples in (200_000, 2_000_000):
        fit = partial(SVMClassifier().fit, X[:n_samples], y[:n_samples])
        fit()
        seconds, model = timed(fit, 1.5)
        tracemalloc.start()
        fit()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        row(f"{n_samples:,}", seconds, model.n_passes_, peak / X[:n_samples].nbytes)


STUDIES = (tabular, sparse, many_features, intercept, libsvm, search, defaults, scale)

if __name__ == "__main__":
    run_studies(__doc__, *STUDIES, n_threads=1)
