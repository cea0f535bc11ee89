"""Time the Ho–Kashyap rule, feature selection and the comparison, and test the paper's claims."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from harness import data_sets, header, load, row, run_studies, standardised, timed
from scipy import sparse
from sklearn.linear_model import RidgeClassifier, lars_path, orthogonal_mp
from sklearn.model_selection import GridSearchCV, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import marginfold
from marginfold import HoKashyapClassifierCV, OFRSelector
from marginfold.evaluation.comparison.study import compare
from marginfold.features.simulator import simulate_rail_defects
from marginfold.tables.dataset import Dataset
from marginfold.tuning.splits import stratified_splits

N_ITER = 1000


def separable(n_rows, n_features):
    """Simulated rows on which the iteration never settles, so that none of it is skipped."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    return X, (X @ rng.normal(size=n_features) > 0).astype(int)


def numpy_curve(X, y):
    """The held-out accuracy at each iteration, by a refit without each row."""
    Z = np.c_[np.ones(len(X)), X] * (2 * y - 1)[:, None]
    right = np.zeros(N_ITER)
    for left_out in range(len(Z)):
        train = np.delete(Z, left_out, axis=0)
        inverse, B = np.linalg.pinv(train), np.ones(len(train))
        for iteration in range(N_ITER):
            W = inverse @ B
            errors = train @ W - B
            B += 0.5 * (errors + np.abs(errors))
            right[iteration] += Z[left_out] @ W > 0
    return right / len(Z)


def curve(args):
    X, y = separable(140, 15)
    HoKashyapClassifierCV(2).fit(X, y)
    with threadpool_limits(1):
        theirs, expected = timed(partial(numpy_curve, X, y), 2)
    header("Threads", "marginfold, ms", "NumPy refits, ms", "Ratio")
    for n_jobs in (1, 2):
        ours, model = timed(partial(HoKashyapClassifierCV(cv="loo", n_jobs=n_jobs).fit, X, y), 1)
        np.testing.assert_allclose(model.cv_results_["mean_test_score"], expected)
        row(n_jobs, ours * 1e3, theirs * 1e3, theirs / ours)


def rate(args):
    header("Rows", "Threads", "Seconds", "GFLOP/s", "Matrix product", "Share", "Peak MB")
    square = np.random.default_rng(0).normal(size=(2000, 2000))
    for n_rows, n_jobs in [(500, 2), (1000, 2), (2000, 2), (2000, 1)]:
        X, y = separable(n_rows, 50)
        HoKashyapClassifierCV(2, cv="loo").fit(X, y)
        with threadpool_limits(n_jobs):
            best = 2 * len(square) ** 3 / timed(partial(np.dot, square, square), 0.7)[0] / 1e9
        fit = partial(HoKashyapClassifierCV(cv="loo", n_jobs=n_jobs).fit, X, y)
        tracemalloc.start()
        seconds, _ = timed(fit)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        ours = 4 * n_rows**2 * 51 * N_ITER / seconds / 1e9
        row(n_rows, n_jobs, seconds, ours, best, f"{ours / best:.0%}", peak)


def selection(args):
    X, y = load(args.data / "sparse" / "leukemia.csv.gz")
    target = y - y.mean()
    unit = X / np.linalg.norm(X, axis=0)
    header("Method", "ms", "Ratio")
    ours, _ = timed(partial(OFRSelector(n_features_to_select=20).fit, X, y), 0.5)
    row("OFRSelector", ours * 1e3, 1.0)
    for order in "CF":
        columns = np.asarray(unit, order=order)
        peers = {
            "orthogonal_mp": partial(orthogonal_mp, columns, target, n_nonzero_coefs=20),
            "lars_path": partial(lars_path, columns, target, max_iter=20),
        }
        for name, work in peers.items():
            theirs, _ = timed(work, 0.5)
            row(f"{name}, {order} order", theirs * 1e3, theirs / ours)


def grid_search_study(X, y, cv, n_jobs):
    """The soft-margin column: each class's features and C, on all rows and in five folds."""
    for train, test in [(slice(None), slice(None)), *stratified_splits(y)]:
        for label in range(y.max() + 1):
            grid = {"C": np.logspace(-3, 2, 20)}
            search = GridSearchCV(SVC(kernel="linear"), grid, cv=cv, n_jobs=n_jobs)
            model = make_pipeline(StandardScaler(), OFRSelector(), search)
            model.fit(X[train], y[train] == label).decision_function(X[test])


def rail_comparison():
    windows, labels = simulate_rail_defects()
    X = marginfold.FourierDescriptors(channels="complex").fit_transform(windows)
    y = np.unique(labels, return_inverse=True)[1]
    work = partial(compare, marginfold.AutoClassifier(), Dataset(X, y), select=True)
    work()
    return X, y, timed(work, 2)[0]


def comparison(args):
    X, y, ours = rail_comparison()
    header("Peer's inner folds", "Processes", "All five methods, s", "Peer, one method, s", "Ratio")
    for name, cv, n_jobs in [("five", 5, 1), ("five", 5, 2), ("leave-one-out", LeaveOneOut(), 2)]:
        theirs, _ = timed(partial(grid_search_study, X, y, cv, n_jobs))
        row(name, n_jobs, ours, theirs, theirs / ours)


def claims(args):
    """Nested five-fold accuracy, with the same outer folds for every method."""
    rates = (0.1, 0.5, 0.9)
    names = [f"Early stopping, rate {rate}" for rate in rates]
    header("Set", "Rows", "Least squares", *names, "Soft margin", "Difference ± 2 s.e.")
    models = [marginfold.HoKashyapClassifier(1)]
    models += [HoKashyapClassifierCV(learning_rate=rate) for rate in rates]
    models += [marginfold.SVMClassifierCV(taus=[0])]
    for name, X, y in data_sets(args.data / "tabular", args.only):
        X = standardised(X)
        right = np.zeros((len(models), len(y)))
        for train, test in stratified_splits(y):
            for outcomes, model in zip(right, models, strict=True):
                outcomes[test] = model.fit(X[train], y[train]).predict(X[test]) == y[test]
        gains = 100 * (right[2] - right[-1])
        difference = f"{gains.mean():+.1f} ± {2 * gains.std() / np.sqrt(len(y)):.1f}"
        row(name, f"{len(y):,}", *(f"{100 * share:.1f}" for share in right.mean(1)), difference)


def simulated(kind, n_rows, n_classes):
    """Noisy linear classes on 30 dense columns, 3,000 wide ones or 300 sparse ones."""
    rng = np.random.default_rng(1)
    if kind == "sparse":
        X = sparse.random_array((n_rows, 300), density=0.03, rng=rng, format="csr")
    else:
        X = rng.normal(size=(n_rows, 3000 if kind == "wide" else 30))
    scores = X @ rng.normal(size=(X.shape[1], n_classes))
    scores += 0.3 * scores.std() * rng.normal(size=scores.shape)
    y = scores.argmax(axis=1)
    if kind == "1% positive":
        y = scores[:, 0] > np.quantile(scores[:, 0], 0.99)
    elif kind == "duplicated":
        X, y = np.repeat(X[::10], 10, axis=0), np.repeat(y[::10], 10)
    elif kind == "unscaled":
        X = (X + 5) * 10.0 ** rng.integers(-3, 4, 30)
    elif kind == "data frame":
        X = pd.DataFrame(X).add_prefix("x")
    return X.astype(np.float32) if kind == "float32" else X, y


def shapes(args):
    """Milliseconds on many kinds of input, beside one least-squares solve by scikit-learn."""
    header("Input", "Rows", "Classes", "RidgeClassifier", "OFR", "Fit", "Iterations", "Search")
    cases = [(kind, 100, k) for kind in ("dense", "wide") for k in (2, 26)]
    cases += [(kind, 10_000, k) for kind in ("dense", "sparse") for k in (2, 26)]
    cases += [(kind, 10_000, 2) for kind in ("data frame", "unscaled", "duplicated", "1% positive")]
    plain = marginfold.HoKashyapClassifier().fit(*separable(20, 2))
    for kind, n_rows, n_classes in [*cases, ("float32", 1_000_000, 2)]:
        X, y = simulated(kind, n_rows, n_classes)
        models = RidgeClassifier(), OFRSelector(), plain, HoKashyapClassifierCV()
        *times, search = (1e3 * timed(partial(model.fit, X, y))[0] for model in models)
        row(kind, f"{n_rows:,}", n_classes, *times, plain.n_iter_, search)


if __name__ == "__main__":
    run_studies(__doc__, curve, rate, selection, comparison, claims, shapes, n_threads=None)
