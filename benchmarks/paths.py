"""Measure safe screening, exact leave-one-out, and what the pinball loss is worth."""

from functools import partial
from itertools import product
from typing import Any

import linear_peers as peers
import numpy as np
from harness import data_sets, header, in_turns, row, run_studies, standardised, summary, timed
from linear import GRID, Sets, grid_search_time, halved, sets_of, simulated
from sklearn.model_selection import GridSearchCV, LeaveOneOut, ShuffleSplit, StratifiedKFold
from sklearn.svm import SVC

from marginfold import SVMClassifierCV, svm_path

CS = np.logspace(-3, 1, 100)
TAUS = (0.0, 0.1, 0.3, 0.5, 1.0)
SWITCH = True, False


def _large_sets(args: Any) -> Sets:
    yield from (found for found in sets_of(args, "tabular") if len(found[2]) >= 5000)
    if not args.only or "simulated" in args.only:
        yield from halved([("simulated", *simulated(20_000, 50))])


def screening(args: Any) -> None:
    """A path of 100 values of C on 5,000 rows or more, beside screening=False."""
    header("Set", "τ", "Ours (ms)", "Removed (%)", "Gain", "Largest change in objective")
    gains = {}
    for (name, X, signs), tau in product(_large_sets(args), (0.0, 0.5)):
        path = partial(svm_path, X, signs, Cs=CS, taus=[tau])
        path(Cs=CS[::3])
        (seconds, on), (slower, off) = in_turns(
            *(partial(path, screening=s) for s in SWITCH), budget=5.0
        )
        change = np.abs(_objectives(on, X, signs) / _objectives(off, X, signs) - 1).max()
        gains[f"{name}, τ={tau:g}"] = slower / seconds
        removed = 100 * on.n_screened.mean() / len(signs)
        row(name, tau, seconds * 1e3, removed, slower / seconds, f"{change:.0e}")
    summary(gains)


def kernel_screening(args: Any) -> None:
    """The same with the RBF kernel: a search on one split of 8,000 of the rows."""
    header("Set", "Ours (ms)", "Removed (%)", "Gain", "Largest change in score")
    gains = {}
    for name, X, signs in _large_sets(args):
        chosen = np.random.default_rng(0).permutation(len(signs))[:8000]
        X, signs, split = X[chosen], signs[chosen], ShuffleSplit(1, test_size=0.1, random_state=0)
        search = partial(SVMClassifierCV, taus=[0], kernel="rbf", gammas=1, cv=split, n_jobs=1)
        search(CS[:9]).fit(X, signs)
        (seconds, on), (slower, off) = in_turns(
            *(partial(search(CS, screening=s).fit, X, signs) for s in SWITCH), budget=5.0
        )
        change = np.abs(on.cv_results_["mean_test_score"] - off.cv_results_["mean_test_score"])
        gains[name], removed = slower / seconds, 100 * on.cv_results_["screened"].mean()
        row(name, seconds * 1e3, removed, gains[name], change.max())
    summary(gains)


def coordinate(args: Any) -> None:
    """The paper's experiment: gains over coordinate descent with no screening or shrinking."""
    header("Set", "Neither (s)", "Screening", "Shrinking", "Both", "Largest change in objective")
    gains = {}
    for name, X, signs in sets_of(args, "tabular"):
        if np.prod(X.shape) > 400_000 and not args.only:
            continue
        path = partial(svm_path, X, signs, Cs=CS, taus=TAUS, solver="dcd")
        path(Cs=CS[:3])
        switches = (False, False), (True, False), (False, True), (True, True)
        runs = [timed(partial(path, screening=a, shrinking=b), 1e-9) for a, b in switches]
        objectives = np.array([_objectives(result, X, signs) for _, result in runs])
        ratios = [runs[0][0] / seconds for seconds, _ in runs[1:]]
        gains[name] = ratios[-1]
        row(name, runs[0][0], *ratios, f"{np.abs(objectives / objectives[0] - 1).max():.0e}")
    summary(gains)


def _objectives(path: Any, X: Any, signs: np.ndarray) -> np.ndarray:
    scores = np.array([(X @ coefs.T).T for coefs in path.coefs])
    u = 1.0 - signs * (scores + path.intercepts[..., None])
    losses = np.maximum(u, -path.taus[:, None, None] * u).sum(axis=-1)
    return 0.5 * np.square(path.coefs).sum(axis=-1) + path.Cs * losses


def _leave_one_out(X: Any, y: np.ndarray) -> tuple[float, Any]:
    SVMClassifierCV(GRID[::10], taus=[0], cv="loo").fit(X[::10], y[::10])
    return timed(partial(SVMClassifierCV(GRID, taus=[0], cv="loo", n_jobs=1).fit, X, y), 0.3)


def few_rows(_: Any) -> None:
    """Leave-one-out over 20 values of C on 140 x 15 simulated rows."""
    X, y = simulated(140, 15)
    seconds, model = _leave_one_out(X, y)
    search = GridSearchCV(SVC(kernel="linear"), {"C": GRID}, cv=LeaveOneOut())
    theirs = timed(partial(search.fit, X, y))[0]
    apart = np.abs(search.cv_results_["mean_test_score"] - model.cv_results_["mean_test_score"])
    header("Ours (ms)", "GridSearchCV (s)", "Ratio", "Most rows on which the scores differ")
    row(seconds * 1e3, theirs, theirs / seconds, round(apart.max() * 140))


def leave_one_out(args: Any) -> None:
    """Our leave-one-out against a five-fold GridSearchCV of LinearSVC, on one thread."""
    header("Set", "Ours (s)", "Ratio", "Lower bound")
    ratios = {}
    for name, X, signs in sets_of(args, "tabular"):
        seconds = _leave_one_out(X, signs)[0]
        theirs, cut_short = grid_search_time(X, signs, max(peers.PATIENCE, 2 * seconds))
        ratios[name] = theirs / seconds
        row(name, seconds, ratios[name], cut_short)
    summary(ratios)


def pinball(args: Any) -> None:
    """Nested accuracy (%) on at most 1,000 rows, clean and with noise of half a deviation."""
    grids = {"hinge": [0], "pinball": [0.1, 0.5, 1], "0, 0.1": [0, 0.1], "all": [0, 0.1, 0.5, 1]}
    header("Set", *(f"{state}: {grid}" for state in ("Clean", "Noisy") for grid in grids))
    table, rng = [], np.random.default_rng(0)
    for name, X, y in data_sets(args.data / "tabular", args.only):
        chosen = rng.permutation(len(y))[:1000]
        X, y = standardised(X)[chosen], y[chosen]
        versions = X, X + 0.5 * rng.normal(size=X.shape)
        table.append([_nested(version, y, taus) for version in versions for taus in grids.values()])
        row(name, *(f"{score:.1f}" for score in table[-1]))
    row("Mean", *(f"{score:.2f}" for score in np.mean(table, axis=0)))


def _nested(X: np.ndarray, y: np.ndarray, taus: list[float]) -> float:
    n_right = 0
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        model = SVMClassifierCV(taus=taus, cv=5).fit(X[train], y[train])
        n_right += (model.predict(X[test]) == y[test]).sum()
    return 100.0 * n_right / len(y)


STUDIES = (screening, kernel_screening, coordinate, few_rows, leave_one_out, pinball)

if __name__ == "__main__":
    run_studies(__doc__, *STUDIES, n_threads=1)
