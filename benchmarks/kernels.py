"""Time RBF SVMs beside scikit-learn's SVC (LIBSVM) and scikit-learn-intelex's, on two threads.

Every side has its own default for many classes: ours is each against the rest, and the peers' is
every pair. SVC cannot use a second thread within a fit. Kernels see dense, standardised columns,
or simulated ones as they are drawn. Peers run in child processes, so that a slow one can be
stopped; ">" marks its time, and the ratio, as a lower bound.
"""

import multiprocessing
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import sklearn.svm
from harness import data_sets, header, row, run_studies, standardised, summary, timed, within
from joblib import parallel_config
from scipy import ndimage
from sklearn.datasets import load_digits, make_classification
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, LeaveOneOut, StratifiedKFold

from marginfold import SVMClassifier, SVMClassifierCV
from marginfold.rows.kernel.functions import KernelFunction
from marginfold.rows.kernel.prediction import kernel_sums

Sets = Iterator[tuple[str, np.ndarray, np.ndarray]]
THREADS = 2
OURS = {"kernel": "rbf", "n_jobs": THREADS}
PEERS = ("intelex", "SVC")
CS = np.logspace(-2, 3, 10)
# What a child process may spend on imports and a first, untimed fit.
START_UP = 1.0
# A peer is stopped after this many seconds, or this many times our time if that is longer.
PEER_LIMIT, TARGET_RATIO = 5.0, 4.0
# Above this many rows SVC is many times slower than intelex, and would only be waited for.
MOST_ROWS_FOR_SVC = 4000
PINBALL_LIMIT = 10.0
ACCURACY = 1e-4


def real_sets(options: Namespace, most_rows: int) -> Sets:
    """Yield the real sets, each cut to at most `most_rows` by a seeded draw."""
    for name, X, y in data_sets(options.data / "tabular", options.only):
        X, y = subsample(X, y, most_rows)
        yield name, standardised(X), y
    if not options.only or "pendigits" in options.only:
        digits = np.load(options.data / "signals" / "pendigits.npz")
        X, y = subsample(digits["X"], np.unique(digits["y"], return_inverse=True)[1], most_rows)
        yield "pendigits", standardised(X.reshape(len(y), -1)), y


def subsample(X: Any, y: np.ndarray, size: int) -> tuple[Any, np.ndarray]:
    kept = np.sort(np.random.default_rng(0).permutation(len(y))[:size])
    return X[kept], y[kept]


def sequences(n_rows: int, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Simulate 60 letters out of four, as three indicators each. Classes but 0 have a motif."""
    rng = np.random.default_rng(1)
    y, motifs = rng.integers(n_classes, size=n_rows), rng.integers(4, size=(n_classes, 60))
    in_motif = (rng.random((n_rows, 60)) < 0.6) & (abs(np.arange(60) - 30) < 5) & (y > 0)[:, None]
    letters = np.where(in_motif, motifs[y], rng.integers(4, size=(n_rows, 60)))
    return np.eye(4, 3)[letters].reshape(n_rows, -1), y


def images(n_rows: int, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Simulate 28 × 28 pixels, mostly 0, by distorting scikit-learn's small digits."""
    rng, digits = np.random.default_rng(1), load_digits()
    drawn, X = rng.integers(len(digits.target), size=n_rows), np.empty((n_rows, 28, 28))
    for image, small in zip(X, digits.images[drawn], strict=True):
        turn = np.eye(2) / 2.5 + rng.normal(0, 0.04, (2, 2))
        offset = 3.5 - 13.5 * turn.sum(axis=1) + rng.normal(0, 0.3, 2)
        ndimage.affine_transform(small, turn, offset, output=image, order=1)
    return np.clip(X.reshape(n_rows, -1) - 5, 0, 8) / 8, digits.target[drawn] % n_classes


def clusters(n_rows: int, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    X, y = make_classification(n_rows, n_features, n_informative=30, random_state=1)
    return standardised(X), y


def wide_sets(options: Namespace) -> Sets:
    for make, *sizes in [
        (sequences, 3000, 2),
        (sequences, 3000, 3),
        (images, 4000, 2),
        (images, 4000, 10),
        (clusters, 4000, 784),
        (clusters, 6000, 100),
    ]:
        if not options.only or make.__name__ in options.only:
            X, y = make(*sizes)
            yield f"simulated {make.__name__} of {X.shape[1]} features", X, y


def peer(name: str, **params: Any) -> Any:
    if name == "SVC":
        return sklearn.svm.SVC(**params)
    import sklearnex.svm  # Its thread pool must start in the child process.

    return sklearnex.svm.SVC(**params)


def fastest_peer(work: Callable[[str], float], n_rows: int, limit: float) -> tuple[str, float]:
    """Return the name and the seconds of the faster peer, or ">" and the limit."""
    who = ">"
    for name in PEERS if n_rows <= MOST_ROWS_FOR_SVC else PEERS[:1]:
        seconds = within(limit + START_UP, partial(work, name))
        if seconds is not None and seconds < limit:
            who, limit = name, seconds
    return who, limit


def dual_objective(X: np.ndarray, model: Any) -> float:
    """Compute it for a model of two classes, outside its solver."""
    vectors, beta, gamma = X[model.support_], model.dual_coef_[0], 1.0 / (X.shape[1] * X.var())
    parts = [slice(at, at + 500) for at in range(0, len(beta), 500)]
    squares = sum(beta[part] @ rbf_kernel(vectors[part], vectors, gamma) @ beta for part in parts)
    return np.abs(beta).sum() - 0.5 * squares


def peer_fit(X: np.ndarray, y: np.ndarray, C: float, tol: float, name: str) -> float:
    peer(name).fit(X[:4], [0, 1, 0, 1])
    return timed(lambda: peer(name, C=C, tol=tol).fit(X, y), 0.3)[0]


def loosest_tolerance(X: np.ndarray, y: np.ndarray, C: float) -> float:
    """Return the peers' default, or a looser one that still comes within `ACCURACY`.

    Only the dual is tested, which is lenient: our fit also proves its primal to be that close.
    """
    wanted = (1.0 - ACCURACY) * dual_objective(X, SVMClassifier(C, tol=1e-5, **OURS).fit(X, y))
    good = dual_objective(X, peer(PEERS[0], C=C, tol=1e-2).fit(X, y)) >= wanted
    return 1e-2 if good else 1e-3


def time_fits(sets: Sets) -> None:
    header("Data", "Shape", "Classes", "C", "Ours, ms", "Faster peer", "tol", "Its ms", "Ratio")
    ratios = {}
    for name, X, y in sets:
        shape, n_classes = "{:,} × {}".format(*X.shape), y.max() + 1
        for C in (1.0, 100.0):
            seconds = timed(partial(SVMClassifier(C, **OURS).fit, X, y), 0.5)[0]
            limit, tol = max(PEER_LIMIT, TARGET_RATIO * seconds), 1e-3
            if n_classes == 2:  # With more, the sides solve different problems.
                tol = within(limit, partial(loosest_tolerance, X, y, C)) or tol
            who, theirs = fastest_peer(partial(peer_fit, X, y, C, tol), len(X), limit)
            ratio = ratios[f"{name}, {n_classes} classes, C = {C:g}"] = theirs / seconds
            row(name, shape, n_classes, C, seconds * 1e3, who, tol, theirs * 1e3, ratio)
    summary(ratios)


def fit(options: Namespace) -> None:
    """One fit, on up to 10,000 rows of each real set."""
    time_fits(real_sets(options, 10_000))


def many_features(options: Namespace) -> None:
    """One fit, on simulated sets of 100 to 784 features."""
    time_fits(wide_sets(options))


def pinball_fit(X: np.ndarray, y: np.ndarray, C: float) -> float:
    return timed(partial(SVMClassifier(C, tau=0.5, **OURS).fit, X, y), 0.6)[0]


def pinball(options: Namespace) -> None:
    """tau = 0.5 on up to 12,000 rows, as a multiple of a hinge fit plus a pass over the matrix."""
    header("Data", "Rows", "C", "Hinge, ms", "Pass, ms", "Pinball, ms", "Multiple")
    multiples = []
    for name, X, y in real_sets(options, 12_000):
        function, ones = KernelFunction("rbf", 1.0 / X.shape[1]), np.ones((1, len(X)))
        one_pass = timed(partial(kernel_sums, function, X, ones, X, THREADS))[0]
        for C in (1.0, 100.0):
            hinge = timed(partial(SVMClassifier(C, **OURS).fit, X, y))[0]
            own = within(PINBALL_LIMIT, partial(pinball_fit, X, y, C))
            mark, own = (">", PINBALL_LIMIT) if own is None else ("", own)
            multiples.append(own / (hinge + one_pass))
            times = hinge * 1e3, one_pass * 1e3, own * 1e3
            row(name, f"{len(X):,}", C, *times, f"{mark}{multiples[-1]:.1f}")
    print(f"\nGeometric mean {np.exp(np.log(multiples).mean()):.3g}; worst {max(multiples):.3g}.")


def peer_predict(X: np.ndarray, y: np.ndarray, name: str) -> float:
    return timed(partial(peer(name).fit(X, y).predict, X))[0]


def predict(options: Namespace) -> None:
    """Predict the training rows, at most 5,000 of them, with each side's own model at C = 1."""
    header("Data", "Rows", "Ours, ms", "Faster peer", "Its ms", "Ratio")
    ratios = {}
    for name, X, y in real_sets(options, 5000):
        seconds = timed(partial(SVMClassifier(**OURS).fit(X, y).predict, X))[0]
        who, theirs = fastest_peer(partial(peer_predict, X, y), len(X), PEER_LIMIT)
        ratios[name] = theirs / seconds
        row(name, f"{len(X):,}", seconds * 1e3, who, theirs * 1e3, ratios[name])
    summary(ratios)


def peer_search(X: Any, y: Any, grid: Any, cv: Any, name: str) -> float:
    """SVC gets a process for each of our threads, and intelex has threads. Neither refits."""
    n_jobs = THREADS if name == "SVC" else 1
    search = GridSearchCV(peer(name), grid, cv=cv, refit=False, n_jobs=n_jobs)
    with parallel_config("multiprocessing"):
        peer(name).fit(X[:4], [0, 1, 0, 1])
        return timed(partial(search.fit, X, y))[0]


def search(options: Namespace) -> None:
    """Five folds of 10 values of C by 5 of gamma, on up to 2,000 rows. Peers' is 5 × one fold."""
    header("Data", "Rows", "Ours, s", "Faster peer", "Its s", "Ratio")
    ratios, cv = {}, StratifiedKFold(5, shuffle=True, random_state=0)
    for name, X, y in real_sets(options, 2000):
        gammas = np.logspace(-1, 1, 5) / X.shape[1]
        ours = SVMClassifierCV(CS, taus=[0], gammas=gammas, cv=cv, **OURS)
        seconds = timed(partial(ours.fit, X, y))[0]
        work = partial(peer_search, X, y, {"C": CS, "gamma": gammas}, [next(cv.split(X, y))])
        who, theirs = fastest_peer(work, len(X), max(PEER_LIMIT, TARGET_RATIO * seconds / 5))
        ratios[name] = 5 * theirs / seconds
        row(name, f"{len(X):,}", seconds, who, 5 * theirs, ratios[name])
    summary(ratios)


def leave_one_out(options: Namespace) -> None:
    """10 values of C on 1,000 rows. The peer fits every 100th fold, and its time is scaled up."""
    header("Data", "Ours, s", "GridSearchCV(SVC), s", "Ratio")
    ratios = {}
    for name, X, y in real_sets(options, 1000):
        if len(X) < 1000:
            continue
        gamma, folds = 1.0 / X.shape[1], list(LeaveOneOut().split(X))[::100]
        ours = SVMClassifierCV(CS, taus=[0], gammas=[gamma], cv="loo", **OURS)
        seconds = timed(partial(ours.fit, X, y))[0]
        theirs = 100 * peer_search(X, y, {"C": CS, "gamma": [gamma]}, folds, "SVC")
        ratios[name] = theirs / seconds
        row(name, seconds, theirs, ratios[name])
    summary(ratios)


def peak_memory() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def added_memory(X: np.ndarray, y: np.ndarray, cache_size: float) -> float:
    SVMClassifier(**OURS).fit(*subsample(X, y, 2000))
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak to the present size.
    before = peak_memory()
    SVMClassifier(cache_size=cache_size, **OURS).fit(X, y)
    return peak_memory() - before


def memory(options: Namespace) -> None:
    """The peak memory that a fit adds, in a fresh process, on simulated rows. Needs Linux."""
    header("Shape", "X, MiB", "cache_size", "Added, MiB")
    for shape in (50_000, 20), (50_000, 100), (6000, 100):
        X, y = make_classification(*shape, n_informative=5, class_sep=3, random_state=0)
        for size in (64, 512):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                added = pool.apply(added_memory, (X, y, size))
            row("{:,} × {}".format(*shape), X.nbytes / 2**20, size, added)


if __name__ == "__main__":
    X, y = make_classification(2000, 40, n_informative=9, n_classes=3, random_state=0)
    for rows in (X, 1.0 * (X > 1.5)):  # Compile.
        SVMClassifierCV(2, taus=[0], gammas=2, cv=2, **OURS).fit(rows, y).predict(rows)
    SVMClassifierCV(3, taus=[0], gammas=1, cv="loo", **OURS).fit(X[:500], y[:500])
    studies = fit, many_features, pinball, predict, search, leave_one_out, memory
    run_studies(__doc__, *studies, n_threads=THREADS)
