"""Sensor windows: accuracy and speed beside aeon's MiniRocket, and scaling.

aeon needs its own environment, since it pins NumPy and Numba. Its accuracies and its bundled sets
are cached in the temporary folder, so that only `speed` needs it a second time.
"""

import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
from harness import arguments, header, row, summary, timed
from joblib import Memory
from sklearn.base import clone
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline

from marginfold import FourierDescriptors, SignalFeatures, SVMClassifier
from marginfold.cli.arguments import build_parser
from marginfold.cli.tasks import make_model
from marginfold.features.simulator import simulate_rail_defects
from marginfold.tables.dataset import Dataset
from marginfold.tables.scaler import Scaler
from marginfold.tuning.structure import find_structure

SIX = (
    "rail_corrugation",
    "motor_itsc",
    "libras",
    "basic_motions",
    "robot_failures_lp1",
    "robot_failures_lp5",
)
# The families were chosen on those six, these three and the simulated bearings, not the rest.
ALSO_SEEN = ("ArrowHead", "GunPoint", "OSULeaf")
UNSEEN = ("ItalyPowerDemand", "ACSF1", "JapaneseVowels", "PickupGestureWiimoteZ")
cached = Memory(Path(tempfile.gettempdir()) / "marginfold-benchmarks", verbose=0).cache


def signal_sets(args, names):
    for name in names:
        if not args.only or name in args.only:
            arrays = np.load(args.data / "signals" / f"{name}.npz")
            yield name, arrays["X"], arrays["y"], arrays.get("groups")


@cached
def bundled(name):
    """Return the training and test parts of a set that comes with aeon, at one length."""
    from aeon import datasets

    folder = Path(datasets.__file__).parent / "data" / name
    stem = f"{name}_eq" if (folder / f"{name}_eq_TRAIN.ts").exists() else name
    parts = [datasets.load_from_ts_file(str(folder / f"{stem}_{p}.ts")) for p in ("TRAIN", "TEST")]
    return tuple(np.concatenate(arrays) for arrays in zip(*parts, strict=True))


def five_folds(y, groups=None, seed=0):
    kind = StratifiedKFold if groups is None else StratifiedGroupKFold
    return list(kind(5, shuffle=True, random_state=seed).split(y, y, groups))


def linear_model(X, y):
    """Return what `marginfold train` builds with `--kernel linear`."""
    args = build_parser().parse_args(["train", "windows.npz", "-o", "model", "--kernel=linear"])
    return make_model(Dataset(X, y), args)


def our_accuracy(X, y, groups, splits):
    right = []
    for train, test in splits:
        related = find_structure(X[train], y[train], None if groups is None else groups[train])
        model = linear_model(X, y).fit(X[train], y[train], groups=related)
        right.extend(model.predict(X[test]) == y[test])
    return float(np.mean(right))


@cached
def rocket_accuracy(X, y, splits):
    from aeon.classification.convolution_based import MiniRocketClassifier

    X = np.pad(X, [(0, 0), (0, 0), (0, max(0, 9 - X.shape[2]))], "edge")  # It needs nine samples.
    right = []
    for train, test in splits:
        model = MiniRocketClassifier(random_state=0).fit(X[train], y[train])
        right.extend(model.predict(X[test]) == y[test])
    return float(np.mean(right))


def accuracy_table(cases):
    """Print each case's accuracy over its splits, for both sides."""
    header("Set", "Shape", "Features", "marginfold", "MiniRocket")
    pairs = []
    for name, X, y, groups, splits in cases:
        pairs.append((our_accuracy(X, y, groups, splits), rocket_accuracy(X, y, splits)))
        width = len(SignalFeatures().fit(X).get_feature_names_out())
        row(name, " x ".join(map(str, X.shape)), width, *(f"{a:.3f}" for a in pairs[-1]))
    row("Mean", "", "", *(f"{mean:.3f}" for mean in np.mean(pairs, axis=0)))


def accuracy(args):
    """Three shuffles of five folds, since one shuffle moves the mean by about a point."""
    accuracy_table(
        (name, X, y, groups, [s for seed in range(3) for s in five_folds(y, groups, seed)])
        for name, X, y, groups in signal_sets(args, SIX)
    )


def bearings(n_windows=200, n_times=2048):
    """Simulate a bearing's vibration: a fault's knocks, at its own rate, ring a resonance."""
    rng = np.random.default_rng(0)
    y, t = np.arange(n_windows) % 4, np.arange(n_times)
    X = rng.normal(size=(n_windows, 1, n_times))
    for window, fault in zip(X[:, 0], y, strict=True):
        turn = rng.uniform(380, 420)
        window += np.sin(2 * np.pi * t / turn + rng.uniform(0, 7))
        since = (t + rng.uniform(0, turn)) % (turn / (1, 2.3, 3.6, 5.4)[fault])
        window += (fault > 0) * 3 * np.exp(-since / 12) * np.sin(rng.uniform(1.1, 1.3) * since)
        window *= rng.lognormal(0, 0.2)
    return X, y


def other_signals(args):
    def cases(sets):
        for name, (X, y) in sets.items():
            if not args.only or name in args.only:
                yield name, X, y, None, five_folds(y)

    unseen = {name: bundled(name) for name in UNSEEN}
    accuracy_table(cases(unseen | {"simulated rail defects": simulate_rail_defects()}))
    seen = {name: bundled(name) for name in ALSO_SEEN}
    accuracy_table(cases(seen | {"simulated bearings": bearings()}))


def pendigits(args):
    """The published test part, by other writers. A third of the rest keeps MiniRocket short."""
    arrays = np.load(args.data / "signals" / "pendigits.npz")
    split = np.flatnonzero(arrays["is_test"] == 0)[::3], np.flatnonzero(arrays["is_test"])
    accuracy_table([("pendigits", arrays["X"], arrays["y"], None, [split])])


def fit_and_predict_times(model, X, y, train, test):
    rows, labels, batch = X[train], y[train], X[test]
    clone(model).fit(rows, labels).predict(batch)  # Compile.
    fit, fitted = timed(lambda: clone(model).fit(rows, labels), 0.15)
    return np.array([fit, timed(lambda: fitted.predict(batch), 0.05)[0]])


def speed(args):
    """Fit four folds and predict the fifth. MiniRocket gets the faster of one and two threads."""
    from aeon.classification.convolution_based import MiniRocketClassifier

    header("Set", "Fit, ms", "MiniRocket", "Ratio", "Predict, ms", "MiniRocket", "Ratio")
    fits, predictions = {}, {}
    for name, X, y, groups in signal_sets(args, SIX):
        case = X, y, *five_folds(y, groups)[0]
        ours = fit_and_predict_times(
            make_pipeline(SignalFeatures(), Scaler(), SVMClassifier()), *case
        )
        rockets = (MiniRocketClassifier(random_state=0, n_jobs=n) for n in (1, 2))
        peer = np.min([fit_and_predict_times(rocket, *case) for rocket in rockets], axis=0)
        fits[name], predictions[name] = peer / ours
        row(name, *np.transpose([1e3 * ours, 1e3 * peer, peer / ours]).ravel())
    summary(fits)
    summary(predictions)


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


STUDIES = {f.__name__: f for f in (accuracy, other_signals, pendigits, speed, scaling, traces)}

if __name__ == "__main__":
    options = arguments(__doc__, STUDIES)
    for study in options.studies:
        STUDIES[study](options)
