"""Sensor windows: accuracy beside published figures, speed beside aeon's, and scaling.

Only the studies of speed need aeon and PyTorch, in an environment of their own, since aeon pins
NumPy and Numba.
"""

import tracemalloc

import numpy as np
import pandas as pd
from harness import header, row, run_studies, summary, timed
from sklearn.base import clone
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from marginfold import AutoClassifier, FourierDescriptors, SVMClassifier
from marginfold.features.simulator import simulate_rail_defects
from marginfold.tables.scaler import Scaler

SIX = (
    "rail_corrugation",
    "motor_itsc",
    "libras",
    "basic_motions",
    "robot_failures_lp1",
    "robot_failures_lp5",
)
PEERS = ("MiniRocket", "MultiRocket-Hydra", "QUANT", "HIVE-COTE 2")
# Few and many windows, short and long ones, one channel and several.
TIMED = (
    "MoteStrain",
    "Wine",
    "GunPointAgeSpan",
    "Lightning7",
    "CricketX",
    "HouseTwenty",
    "Epilepsy",
    "JapaneseVowels",
    "ECG5000",
)
# No archive set here has many training windows, so this one borrows some from its test set.
BORROWED = {"ECG5000": 1400}
MOST_PREDICTED = 200


def archive_set(args, name):
    arrays = np.load(args.data / "archive" / f"{name}.npz")
    return [arrays[key] for key in ("X_train", "y_train", "X_test", "y_test")]


def shape_of(X):
    return " x ".join(map(str, X.shape))


def archive(args):
    """Test accuracy on the published splits, beside the published figures."""
    table = pd.read_csv(args.data / "archive" / "published.csv", index_col=0).sort_index()
    table = table.loc[args.only or table.index]
    header("Set", "Training windows", "marginfold", *PEERS)
    for name in table.index:
        X, y, *test = archive_set(args, name)
        table.loc[name, "marginfold"] = AutoClassifier().fit(X, y).score(*test)
        figures = table.loc[name, ["marginfold", *PEERS]]
        row(name, shape_of(X), *("" if np.isnan(one) else f"{one:.3f}" for one in figures))
    header("Peer", "Sets", "Its mean", "marginfold", "Lead, points", "Wins", "Losses")
    for peer in PEERS:
        theirs, ours = table[[peer, "marginfold"]].dropna().to_numpy(float).T
        if len(lead := 100 * (ours - theirs).round(5)):
            means = f"{theirs.mean():.3f}", f"{ours.mean():.3f}", f"{lead.mean():.1f}"
            row(peer, len(lead), *means, np.sum(lead > 0), np.sum(lead < 0))


def five_folds(y, groups=None, seed=0):
    kind = StratifiedKFold if groups is None else StratifiedGroupKFold
    return list(kind(5, shuffle=True, random_state=seed).split(y, y, groups))


def accuracy(args):
    """Three shuffles of five folds, since one shuffle moves the mean by about a point."""
    header("Set", "Windows", "Accuracy")
    means = []
    for name in args.only or SIX:
        arrays = np.load(args.data / "signals" / f"{name}.npz")
        X, y, groups, right = arrays["X"], arrays["y"], arrays.get("groups"), []
        for train, test in (fold for seed in range(3) for fold in five_folds(y, groups, seed)):
            related = None if groups is None else groups[train]
            model = AutoClassifier().fit(X[train], y[train], groups=related)
            right.extend(model.predict(X[test]) == y[test])
        means.append(np.mean(right))
        row(name, shape_of(X), f"{means[-1]:.3f}")
    row("Mean", "", f"{np.mean(means):.3f}")


def fit_and_predict_times(model, X, y, new, warming=slice(None)):
    clone(model).fit(X[warming], y[warming]).predict(new[warming])  # Compile.
    fit, fitted = timed(lambda: clone(model).fit(X, y), 0.5)
    return np.array([fit, timed(lambda: fitted.predict(new), 0.3)[0]])


def speed_table(args, n_jobs):
    """The peers get zeros for NaN, which they refuse."""
    from aeon.classification import convolution_based as aeon

    mini = aeon.MiniRocketClassifier(random_state=0, n_jobs=n_jobs)
    hydra = aeon.MultiRocketHydraClassifier(random_state=0, n_jobs=n_jobs)
    peers = PEERS[:2]
    header("Set", "Fit, ms", *peers, "Predict, ms", *peers)
    ratios = {}
    for name in args.only or TIMED:
        X, y, new, new_y = archive_set(args, name)
        lent = slice(len(new) - BORROWED.get(name, 0), None)
        X, y = np.concatenate([X, new[lent]]), np.concatenate([y, new_y[lent]])
        X, new = np.ascontiguousarray(X), np.ascontiguousarray(new[:MOST_PREDICTED])
        case = np.nan_to_num(X), y, np.nan_to_num(new)
        with threadpool_limits(n_jobs):
            ours = fit_and_predict_times(AutoClassifier(n_jobs=n_jobs), X, y, new)
            theirs = (
                fit_and_predict_times(mini, *case, np.s_[::4]),
                fit_and_predict_times(hydra, *case, np.s_[::4]),
            )
        ratios[name] = theirs / ours
        row(name, *np.vstack([1e3 * ours, ratios[name]]).T.ravel())
    for j, work in enumerate(("Fit", "Prediction")):
        for i, peer in enumerate(peers):
            summary({name: own[i, j] for name, own in ratios.items()}, f"{work} against {peer}")


def speed(args):
    """Our time with tuning, and each peer's over it, with two threads for every side."""
    speed_table(args, 2)


def one_thread(args):
    """The same with one thread."""
    speed_table(args, 1)


def scaling(args):
    """Memory is what NumPy allocates beyond the windows, the result included."""
    X, y = simulate_rail_defects(1000)
    model = make_pipeline(FourierDescriptors(channels="complex"), Scaler(), SVMClassifier()).fit(
        X, y
    )
    many = np.tile(X.astype(np.float32), (1000, 1, 1))
    header("Windows of 8 x 100", "Work", "Seconds", "Result, MB", "Other memory, MB")
    for n_windows in (100_000, 1_000_000):
        for name, work in (("descriptors", model[0].transform), ("predict", model.predict)):
            tracemalloc.start()  # Tracing is slow, so the time comes from another run.
            size = work(many[:n_windows]).nbytes
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            seconds = timed(lambda work=work, n=n_windows: work(many[:n]).shape, 0.5)[0]
            row(f"{n_windows:,}", name, seconds, size / 1e6, (peak - size) / 1e6)


def traces(args):
    """The descriptors' invariances on measured eddy-current traces."""
    X = np.load(args.data / "signals" / "eddy_current_sweep.npz")["X"]

    def describe(z):
        windows = np.stack([z.real, z.imag], axis=1)
        return FourierDescriptors(channels="complex").fit_transform(windows).view(complex)

    z = X[:, 0] + 1j * X[:, 1]
    plain = describe(z)
    changed = {
        "circular shift by 300": describe(np.roll(z, 300, axis=1)),
        "reversal": describe(z[:, ::-1]),
        "gain 1,000": describe(1000 * z),
        "offset 5 - 3i": describe(z + 5 - 3j),
        "rotation by 0.7, divided by exp(1.4i)": describe(z * np.exp(0.7j)) / np.exp(1.4j),
    }
    header("Change", "Largest relative difference")
    for name, values in changed.items():
        row(name, f"{np.max(np.abs(values - plain) / np.abs(plain)):.0e}")


if __name__ == "__main__":
    run_studies(__doc__, archive, accuracy, speed, one_thread, scaling, traces, n_threads=None)
