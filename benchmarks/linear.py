"""Time linear SVM fits and five-fold searches beside their peers."""

import tracemalloc
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, product
from typing import Any

import linear_peers as peers
import numpy as np
import scipy.sparse as sp
from harness import data_sets, header, in_turns, row, run_studies, summary, tf_idf, timed, within
from kernels import images
from sklearn.datasets import load_svmlight_files
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.svm import SVC, LinearSVC

from marginfold import SVMClassifier, SVMClassifierCV

Sets = Iterable[tuple[str, Any, np.ndarray]]
CELLS = list(product((0.0, 0.5), (0.01, 1.0, 100.0)))
CELL_NAMES = [f"τ={tau:g}, C={C:g}" for tau, C in CELLS]
TEXT_CS = 0.1, 1.0, 10.0
GRID = np.logspace(-4, 2, 20)


def simulated(n_samples: int, n_features: int, dtype: type = np.float64) -> tuple[Any, np.ndarray]:
    """Return two overlapping normal clouds."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, n_samples)
    X = rng.standard_normal((n_samples, n_features), dtype)
    X += (y[:, None] * 2.0 / np.sqrt(n_features)).astype(dtype)
    return X, y


def simulated_text(n_samples: int, n_words: int, seed: int = 0) -> tuple[Any, np.ndarray]:
    """Return the tf-idf of documents on 20 topics, whose words follow Zipf's law."""
    rng = np.random.default_rng(seed)
    y, lengths = rng.integers(0, 20, n_samples), rng.lognormal(4.6, 0.7, n_samples).astype(int) + 1
    rows, shares = np.repeat(np.arange(n_samples), lengths), 1.0 / (np.arange(n_words) + 3.0) ** 1.1
    ranks = rng.choice(n_words, len(rows), p=shares / shares.sum())
    # A word in ten comes from a topic, not always the document's, with ranks of its own.
    topics = np.where(rng.random(len(rows)) < 0.7, y[rows], rng.integers(0, 20, len(rows)))
    ranks = np.where(rng.random(len(rows)) < 0.1, (ranks + 100 * (topics + 1)) % n_words, ranks)
    entries = np.ones(len(rows)), (rows, rng.permutation(n_words)[ranks])
    return tf_idf(sp.csr_matrix(entries, (n_samples, n_words))), y


def simulated_integers(n_samples: int, n_features: int, seed: int = 0) -> tuple[Any, np.ndarray]:
    """Return correlated whole numbers from 0 to 15, and half of 26 clusters against half."""
    rng = np.random.default_rng(seed)
    clusters = rng.integers(0, 26, n_samples)
    X = 1.6 * rng.normal(size=(26, n_features))[clusters] + rng.normal(size=(n_samples, 1))
    X += rng.uniform(3, 9, n_features) + 1.4 * rng.normal(size=X.shape)
    return X.round().clip(0, 15), np.where(clusters < 13, 1.0, -1.0)


def texts(args: Any) -> Sets:
    """Yield 20 classes of text: all of 20 Newsgroups, and simulated documents."""
    if not args.only or "news20" in args.only:
        first, y, second, z = load_svmlight_files(sorted((args.data / "sparse").glob("news20*")))
        yield "news20", tf_idf(sp.vstack([first, second])), np.concatenate([y, z]).astype(int) - 1
    if not args.only or "simulated" in args.only:
        yield "simulated", *simulated_text(33_000, 76_000)


def halved(sets: Sets) -> Sets:
    """Yield each set with two classes."""
    return ((name, X, peers.two_classes(y)) for name, X, y in sets)


def sets_of(args: Any, *folders: str) -> Iterator[tuple[str, Any, np.ndarray]]:
    """Yield two-class sets. The peers crawl on raw columns, which would flatter us."""
    for folder in folders:
        for name, X, signs in halved(data_sets(args.data / folder, args.only)):
            if not sp.issparse(X) or abs(X).max() < 50:
                yield name, X, signs


def our_time(
    X: Any, signs: np.ndarray, C: float, tau: float, **options: Any
) -> tuple[float, float]:
    """Return our time to the optimum, and the optimal objective."""
    exact = peers.ours(signs, C, tau, 1e-7, **options).fit(X, signs)
    best = peers.objective(exact, X, signs, C, tau)
    return peers.time_to_optimum(peers.ours, X, signs, C, tau, best, np.inf, **options), best


def against_peers(
    sets: Sets, target: float, cells: Sequence[tuple[float, float]] = tuple(CELLS)
) -> None:
    """Print the ratio to the fastest peer in each cell, and sum up each loss."""
    header("Set", "τ", "C", "Ours (ms)", "Fastest peer", "Ratio", "Lower bound")
    ratios: dict[str, dict[str, float]] = {}
    for name, X, y in sets:
        X = peers.with_constant(X)
        for tau, C in cells:
            seconds, best = our_time(X, y, C, tau)
            fastest, winner = max(peers.PATIENCE, target * seconds), None
            rivals = [peers.liblinear, peers.rehline, peers.snap_ml]
            for peer in rivals[:1] if y.max() > 1 else [peers.rehline] if tau else rivals:
                if (theirs := peers.time_to_optimum(peer, X, y, C, tau, best, fastest)) < fastest:
                    fastest, winner = theirs, peer.__name__
            loss = ratios.setdefault("Pinball" if tau else "Hinge", {})
            loss[f"{name}, C={C:g}"] = fastest / seconds
            row(name, tau, C, seconds * 1e3, winner or "", fastest / seconds, winner is None)
    for title, own in ratios.items():
        summary(own, title)


def tabular(args: Any) -> None:
    """One fit on the tabular sets."""
    against_peers(sets_of(args, "tabular"), 20)


def sparse(args: Any) -> None:
    """One fit on the sparse and wide sets."""
    against_peers(sets_of(args, "sparse"), 2)


def text(args: Any) -> None:
    """One fit on text, with half of its classes against half."""
    against_peers(halved(texts(args)), 2.5, list(product((0.0, 0.5), TEXT_CS)))


def text_classes(args: Any) -> None:
    """One fit on text with 20 classes, each against the rest."""
    against_peers(texts(args), 4, list(product((0.0,), TEXT_CS)))


def text_search(args: Any) -> None:
    """Five folds and 20 values of C on text, on one thread."""
    against_grid_search(halved(texts(args)))


def text_pinball(args: Any) -> None:
    """A default pinball fit on text, over a hinge fit plus one pass."""
    header("Set", "τ", "C", "Hinge (ms)", "Pinball (ms)", "Cost")
    short = halved(data_sets(args.data / "sparse", ["sms_spam_counts"]))
    for name, X, signs in chain(halved(texts(args)), () if args.only else short):
        one_pass = timed(partial(X.dot, np.ones(X.shape[1])))[0]
        SVMClassifier().fit(X, signs)
        for C in TEXT_CS:
            fits = {tau: SVMClassifier(C, tau=tau, n_jobs=1).fit for tau in (0.0, 0.1, 0.5, 1.0)}
            times = {tau: timed(partial(fit, X, signs))[0] for tau, fit in fits.items()}
            hinge = times.pop(0.0)
            for tau, seconds in times.items():
                row(name, tau, C, hinge * 1e3, seconds * 1e3, seconds / (hinge + one_pass))


def small_C(_: Any) -> None:
    """One fit at C = 0.01 on simulated small integers."""
    shapes = (20_000, 16), (5000, 36), (60_000, 9), (8000, 64)
    sets = ((f"{n:,} x {d}", *simulated_integers(n, d, seed=d)) for n, d in shapes)
    against_peers(sets, 2, [(0.0, 0.01), (0.5, 0.01)])


def cores(_: Any) -> None:
    """One fit on 12,000 simulated rows of 784 features, on two cores against one."""
    header("Set", "C", "One core (ms)", "Gain", "Same result")
    sets = ("clouds", *simulated(12_000, 784)), ("images", *images(12_000, 2))
    gains = {}
    for (name, X, y), C in product(sets, (0.01, 1.0, 100.0)):
        SVMClassifier(C).fit(X, y)
        (one, first), (two, second) = in_turns(
            *(partial(SVMClassifier(C, n_jobs=n).fit, X, y) for n in (1, 2)), budget=3.0
        )
        gains[f"{name}, C={C:g}"] = one / two
        row(name, C, one * 1e3, one / two, np.array_equal(first.coef_, second.coef_))
    summary(gains)


def many_features(_: Any) -> None:
    """One fit on 10,000 simulated rows of 800 features."""
    X, y = simulated(10_000, 800)
    against_peers(halved([("simulated", X, y)]), 2)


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


def grid_search_time(X: Any, y: np.ndarray, limit: float) -> tuple[float, bool]:
    """Return the time of the five-fold search that users run, and whether it was cut short."""
    search = GridSearchCV(LinearSVC(loss="hinge"), {"C": GRID})
    result = within(limit, lambda: timed(partial(search.fit, X, y), 1e-9)[0])
    return result or limit, result is None


def against_grid_search(sets: Sets) -> None:
    """Print the ratio of a five-fold search to that of LinearSVC."""
    header("Set", "Ours (ms)", "Ratio", "Lower bound")
    ratios = {}
    for name, X, signs in sets:
        model = SVMClassifierCV(GRID, taus=[0], cv=5, n_jobs=1).fit(X, signs)
        seconds = timed(partial(model.fit, X, signs))[0]
        theirs, cut_short = grid_search_time(X, signs, max(peers.PATIENCE, 20 * seconds))
        ratios[name] = theirs / seconds
        row(name, seconds * 1e3, ratios[name], cut_short)
    summary(ratios)


def search(args: Any) -> None:
    """Five folds and 20 values of C, on one thread."""
    against_grid_search(sets_of(args, "tabular", "sparse"))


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


STUDIES = (
    *(tabular, sparse, small_C, many_features, cores, intercept, libsvm, search, defaults, scale),
    *(text, text_classes, text_search, text_pinball),
)

if __name__ == "__main__":
    run_studies(__doc__, *STUDIES, n_threads=1)
