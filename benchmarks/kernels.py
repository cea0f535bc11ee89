"""Time RBF SVMs beside scikit-learn's SVC (LIBSVM) and scikit-learn-intelex's, on two threads.

Many classes are fitted one against one on every side. Peers run in child processes, so that a
slow one can be stopped; ">" marks its time, and the ratio, as a lower bound.
"""

import multiprocessing
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import sklearn.svm
from harness import arguments, data_sets, header, row, summary, timed, within
from joblib import parallel_config
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, LeaveOneOut, StratifiedKFold
from sklearn.preprocessing import scale

from marginfold import SVMClassifier, SVMClassifierCV
from marginfold.rows.kernel.functions import KernelFunction
from marginfold.rows.kernel.prediction import kernel_sums

Sets = Iterator[tuple[str, np.ndarray, np.ndarray]]
OURS = {"kernel": "rbf", "multi_class": "ovo", "n_jobs": 2}
PEERS = ("intelex", "SVC")
CS = np.logspace(-2, 3, 10)
# What a child process may spend on imports and a first, untimed fit.
START_UP = 2.0
PINBALL_LIMIT = 15.0


def all_sets(folder: Path, only: list[str]) -> Sets:
    yield from data_sets(folder / "tabular", only)
    if not only or "pendigits" in only:
        digits = np.load(folder / "signals" / "pendigits.npz")
        X, y = (
            digits["X"].reshape(len(digits["y"]), -1),
            np.unique(digits["y"], return_inverse=True)[1],
        )
        yield "pendigits", scale(X), y
    if not only or "simulated" in only:
        X, y = make_classification(5000, 800, n_informative=40, random_state=0)
        yield "simulated", scale(X), y


def peer(name: str, **params: Any) -> Any:
    if name == "SVC":
        return sklearn.svm.SVC(**params)
    import sklearnex.svm  # Its thread pool must start in the child process.

    return sklearnex.svm.SVC(**params)


def run_peers(work: Callable[[str], tuple[Any, ...]], limit: float) -> dict[str, tuple[Any, ...]]:
    """Return the results, which begin with a time, of the peers that might be the faster."""
    results = {}
    for name in PEERS:
        if (result := within(1.1 * limit + START_UP, partial(work, name))) is not None:
            results[name], limit = result, min(limit, result[0])
    return results


def fastest(results: dict[str, tuple[Any, ...]], limit: float) -> tuple[str, float]:
    name = min(results, key=lambda name: results[name][0], default=None)
    return (">", limit) if name is None else (name, results[name][0])


def dual_objective(X: np.ndarray, support: np.ndarray, coefs: np.ndarray) -> float:
    """Sum the dual objectives of binary problems, each a row of yα on the support vectors."""
    total, gamma = 0.0, 1.0 / (X.shape[1] * X.var())
    for coef in coefs:
        vectors, beta = X[support[coef != 0.0]], coef[coef != 0.0]
        total += np.abs(beta).sum()
        for at in range(0, len(beta), 500):
            part = slice(at, at + 500)
            total -= 0.5 * beta[part] @ rbf_kernel(vectors[part], vectors, gamma) @ beta
    return total


def peer_coefs(model: Any, y: np.ndarray) -> np.ndarray:
    """Unpack LIBSVM's layout of dual coefficients into one row for each pair of classes."""
    labels, packed = y[model.support_], model.dual_coef_
    pairs = combinations(range(len(model.classes_)), 2)
    return np.array([packed[b - 1] * (labels == a) + packed[a] * (labels == b) for a, b in pairs])


def our_coefs(model: SVMClassifier) -> np.ndarray:
    return model.dual_coef_.toarray() if hasattr(model, "pairs_") else model.dual_coef_


def peer_fit(X: np.ndarray, y: np.ndarray, C: float, name: str) -> tuple[float, Any, Any]:
    peer(name).fit(X[:4], [0, 1, 0, 1])
    seconds, model = timed(lambda: peer(name, C=C).fit(X, y), 0.6)
    return seconds, model.support_, peer_coefs(model, y)


def fit(sets: Sets) -> None:
    """One fit. Our tolerance is the default, or tighter until our dual objective is as good."""
    header("Data", "Shape", "C", "tol", "Ours, ms", "Faster peer", "Its ms", "Ratio")
    ratios = {}
    for name, X, y in sets:
        for C in (1.0, 100.0):
            seconds, model = timed(partial(SVMClassifier(C, **OURS).fit, X, y), 0.6)
            limit = max(8.0, 3.0 * seconds)
            results = run_peers(partial(peer_fit, X, y, C), limit)
            who, theirs = fastest(results, limit)
            wanted = dual_objective(X, *results[who][1:]) if results else -np.inf
            while results and dual_objective(X, model.support_, our_coefs(model)) < wanted * (
                1 - 1e-11
            ):
                tighter = SVMClassifier(C, tol=model.tol / 3, **OURS)
                seconds, model = timed(partial(tighter.fit, X, y), 0.6)
            ratios[f"{name}, C = {C:g}"] = theirs / seconds
            shape = "{:,} × {}".format(*X.shape)
            row(
                name,
                shape,
                C,
                f"{model.tol:.0e}",
                seconds * 1e3,
                who,
                theirs * 1e3,
                theirs / seconds,
            )
    summary(ratios)


def pinball_fit(X: np.ndarray, y: np.ndarray, C: float) -> float:
    return timed(partial(SVMClassifier(C, tau=0.5, **OURS).fit, X, y))[0]


def pinball(sets: Sets) -> None:
    """A fit at tau = 0.5, as a multiple of a hinge fit plus one pass over the kernel matrix."""
    header("Data", "C", "Hinge, ms", "Pass, ms", "Pinball, ms", "Multiple")
    multiples = []
    for name, X, y in sets:
        function, ones = KernelFunction("rbf", 1.0 / X.shape[1]), np.ones((1, len(X)))
        one_pass = timed(partial(kernel_sums, function, X, ones, X, 2))[0]
        for C in (1.0, 100.0):
            hinge = timed(partial(SVMClassifier(C, **OURS).fit, X, y))[0]
            own = within(PINBALL_LIMIT, partial(pinball_fit, X, y, C))
            mark, own = (">", PINBALL_LIMIT) if own is None else ("", own)
            multiples.append(own / (hinge + one_pass))
            row(name, C, hinge * 1e3, one_pass * 1e3, own * 1e3, f"{mark}{multiples[-1]:.1f}")
    print(f"\nGeometric mean {np.exp(np.log(multiples).mean()):.3g}; worst {max(multiples):.3g}.")


def peer_predict(X: np.ndarray, y: np.ndarray, name: str) -> tuple[float]:
    return (timed(partial(peer(name).fit(X, y).predict, X))[0],)


def predict(sets: Sets) -> None:
    """Predict the training rows, at most 10,000 of them, with each side's own model at C = 1."""
    header("Data", "Rows", "Ours, ms", "Faster peer", "Its ms", "Ratio")
    ratios = {}
    for name, X, y in sets:
        X, y = subsample(X, y, 10_000)
        seconds = timed(partial(SVMClassifier(**OURS).fit(X, y).predict, X), 0.3)[0]
        # SVC needs over 10 ns for each kernel value, so it can win only on small sets.
        names = PEERS if len(X) <= 4000 else PEERS[:1]
        results = {who: within(60, partial(peer_predict, X, y, who)) for who in names}
        who, theirs = fastest(results, np.inf)
        ratios[name] = theirs / seconds
        row(name, f"{len(X):,}", seconds * 1e3, who, theirs * 1e3, ratios[name])
    summary(ratios)


def subsample(X: np.ndarray, y: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    kept = np.sort(np.random.default_rng(0).permutation(len(y))[:size])
    return X[kept], y[kept]


def peer_search(X: Any, y: Any, grid: Any, cv: Any, name: str) -> tuple[float, float]:
    """SVC gets two processes. intelex has two threads of its own. Neither has to refit."""
    search = GridSearchCV(peer(name), grid, cv=cv, refit=False, n_jobs=2 if name == "SVC" else 1)
    with parallel_config("multiprocessing"):
        peer(name).fit(X[:4], [0, 1, 0, 1])
        return timed(partial(search.fit, X, y))[0], search.best_score_


def search(sets: Sets) -> None:
    """Five folds, 10 values of C by 5 of gamma, on the sets of up to 10,000 rows.

    From 4,000 rows, the peers fit one fold and their time is scaled up.
    """
    header("Data", "Ours, s", "Best score", "Faster peer", "Its s", "Its score", "Ratio")
    ratios, cv = {}, StratifiedKFold(5, shuffle=True, random_state=0)
    for name, X, y in sets:
        if len(X) > 10_000:
            continue
        gammas = np.logspace(-1, 1, 5) / X.shape[1]
        ours = SVMClassifierCV(CS, taus=[0], gammas=gammas, cv=cv, **OURS)
        seconds = timed(partial(ours.fit, X, y), 1.0)[0]
        folds = list(cv.split(X, y))[: 5 if len(X) < 4000 else 1]
        limit = max(10.0, 3.0 * seconds * len(folds))
        results = run_peers(partial(peer_search, X, y, {"C": CS, "gamma": gammas}, folds), limit)
        who, theirs = fastest(results, limit)
        theirs *= 5 / len(folds)
        ratios[name], score = theirs / seconds, results[who][1] if results and folds[1:] else ""
        row(name, seconds, ours.best_score_, who, theirs, score, ratios[name])
    summary(ratios)


def leave_one_out(sets: Sets) -> None:
    """10 values of C on 1,000 rows. The peer fits every 50th fold, and its time is scaled up."""
    header("Data", "Ours, s", "GridSearchCV(SVC), s", "Ratio")
    ratios = {}
    for name, X, y in sets:
        if len(X) < 1000:
            continue
        X, y = subsample(X, y, 1000)
        gamma, folds = 1.0 / X.shape[1], list(LeaveOneOut().split(X))[::50]
        ours = SVMClassifierCV(CS, taus=[0], gammas=[gamma], cv="loo", **OURS)
        seconds = timed(partial(ours.fit, X, y), 1.0)[0]
        theirs = 50 * peer_search(X, y, {"C": CS, "gamma": [gamma]}, folds, "SVC")[0]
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


def memory(sets: Sets) -> None:
    """The peak memory that a fit adds, in a fresh process, on about 50,000 rows. Needs Linux."""
    header("Data", "X, MiB", "cache_size", "Added, MiB")
    wide = make_classification(50_000, 100, n_informative=5, class_sep=3, random_state=0)
    for name, X, y in [*sets, ("simulated, 100 features", *wide)]:
        for size in (64, 512) if len(X) > 45_000 else ():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                row(name, X.nbytes / 2**20, size, pool.apply(added_memory, (X, y, size)))


STUDIES = {
    study.__name__: study for study in (fit, pinball, predict, search, leave_one_out, memory)
}

if __name__ == "__main__":
    args = arguments(__doc__, STUDIES)
    X, y = make_classification(2000, 40, n_informative=9, n_classes=3, random_state=0)
    for rows in (X, 1.0 * (X > 1.5)):  # Compile.
        SVMClassifierCV(2, taus=[0], gammas=2, cv=2, **OURS).fit(rows, y).predict(rows)
    for study in args.studies:
        STUDIES[study](all_sets(args.data, args.only))
